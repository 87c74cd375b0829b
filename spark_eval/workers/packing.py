"""The first step of the sorted pass: rows arrive from Spark, and are packed into blobs by score range.

Equal scores are always in the same range.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_eval.statistics.arrays import Array

WORD_BITS = 53  # what a double holds exactly
Columns = Mapping[str, Any]
"""By SQL: a NumPy array, or an Arrow array of lists."""


@dataclass(frozen=True)
class RowEncoding:
    """How a row's values are sent to Python workers: as one array of doubles.

    Spark 4 measures every column of an Arrow batch after each row, which costs more than writing the values.
    Values are identified by their SQL, so one that is needed twice is sent once.
    """

    numbers: list[str]
    words: list[dict[str, int]]  # small whole numbers that share a double, and the bits of each
    lists: list[str]  # each has a column of its own

    @classmethod
    def of(cls, numbers: Iterable[str], small: Mapping[str, int], lists: Iterable[str]) -> RowEncoding:
        """`small` gives the number of bits of each small integer, several of which are packed into one
        double.
        """
        words: list[dict[str, int]] = []
        for sql, bits in sorted(small.items(), key=lambda item: -item[1]):
            with_room = [word for word in words if sum(word.values()) + bits <= WORD_BITS]
            if with_room:
                with_room[0][sql] = bits
            else:
                words.append({sql: bits})
        return cls(list(dict.fromkeys(numbers)), words, list(dict.fromkeys(lists)))

    @property
    def sql(self) -> list[str]:
        values = ", ".join(f"double({sql})" for sql in [*self.numbers, *map(_word_sql, self.words)])
        return [
            f"array({values}) AS row",
            *(f"{sql} AS list_{index}" for index, sql in enumerate(self.lists)),
        ]

    def read(self, chunk: pa.Table) -> Columns:
        """Decode a table whose columns have one chunk each."""
        rows, *lists = (column.chunk(0) for column in chunk.columns)
        values = rows.flatten().to_numpy(zero_copy_only=False).reshape(len(rows), -1).T
        columns = dict(zip(self.lists, lists, strict=True)) | dict(zip(self.numbers, values, strict=False))
        for word, doubles in zip(self.words, values[len(self.numbers) :], strict=True):
            rest = doubles.astype(np.int64)
            for sql, bits in word.items():
                columns[sql] = rest & ((1 << bits) - 1)
                rest >>= bits
        return columns


def _word_sql(word: Mapping[str, int]) -> str:
    parts, first = [], 0
    for sql, bits in word.items():
        parts.append(f"shiftleft(bigint({sql}) & {(1 << bits) - 1}L, {first})")
        first += bits
    return f"coalesce({' | '.join(parts)}, 0L)"


Arrays = dict[str, Array]

NamedColumns = TypeVar("NamedColumns", bound=Any)
"""A NamedTuple of arrays of one length."""
CHUNK_BYTES = 32 << 20
MAX_HELD_BYTES = 256 << 20
FINGERPRINT_LIST = -1
CHECKSUM, MODEL, BUCKET = "checksum", "model", "bucket"


def to_bytes(arrays: Mapping[str, Array]) -> bytes:
    """Serialize arrays as plain types, since the driver's NumPy may be another version than the workers'."""
    return pickle.dumps({name: (a.dtype.str, a.shape, a.tobytes()) for name, a in arrays.items()})


def from_bytes(blob: bytes) -> Arrays:
    return {
        name: np.frombuffer(data, kind).reshape(shape)
        for name, (kind, shape, data) in pickle.loads(blob).items()
    }


def columns_of(kind: type[NamedColumns], tables: Arrays, name: str) -> NamedColumns:
    """The 2-D array `tables[name]` as a named tuple of its columns. A table that is absent has no rows."""
    return kind(*tables.get(name, np.zeros((0, len(kind._fields)))).T)


def rows_where(table: NamedColumns, rows: Array) -> NamedColumns:
    """Index every column with a mask or with positions."""
    return table._make(column[rows] for column in table)


@dataclass(frozen=True)
class ScoreList:
    """One list of scores to sort: a model's, or in a multiclass task a model's for one class."""

    column: str
    target: int | None = 1  # the target of a positive row; with None, a finite score is positive
    entry: int | None = None  # the score's place, if the column holds arrays
    model: int | None = None  # in long input, whose rows it takes
    is_logit: bool = False  # then curves show its sigmoid
    cuts: tuple[float, ...] = ()  # range r holds cuts[r - 1] <= score < cuts[r]
    tied_ranges: frozenset[int] = frozenset()  # those that hold a single, very common score


@dataclass(frozen=True)
class GroupLookup:
    """Finds each row's group in one slicing."""

    column: str | None  # None if there is just one group
    table: bytes  # the column's `codes`, and the `groups` that they stand for


@dataclass(frozen=True)
class SortPlan:
    """What one caller of the sorted pass wants sorted. Columns are named by their SQL."""

    score_lists: Sequence[ScoreList]
    groups: int
    lookups: Sequence[GroupLookup]
    weights: Sequence[str | None]  # None counts every row once
    target: str | None = None
    with_buckets: bool = False
    only: str | None = None  # is 1 in the rows to take


def pack(
    plans: Sequence[SortPlan], encoding: RowEncoding, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """For `mapInArrow`: turn one partition's rows into blobs, each with its list and its score range.

    Lists are numbered through all plans. A last blob holds the rows' fingerprint.
    """
    seen = np.zeros(2, dtype=np.int64)
    held: list[pa.RecordBatch] = []
    for chunk in _chunks(batches):
        # The socket to Spark can stall for good when it is full both ways, so read all first if that fits.
        if sum(batch.nbytes for batch in held) > MAX_HELD_BYTES:
            yield from held
            held = []
        columns = encoding.read(chunk)
        seen += (chunk.num_rows, columns[CHECKSUM].sum())
        for index, pieces in enumerate(
            list_pieces for plan in plans for list_pieces in pieces_of(plan, columns)
        ):
            held.append(_batch(index, pieces))
    yield from held
    if seen[0]:
        yield _batch(FINGERPRINT_LIST, {0: {"seen": seen}})


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Join small batches into tables of about CHUNK_BYTES."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes if batch.num_rows else 0
        if size >= CHUNK_BYTES:
            yield pa.Table.from_batches(held).combine_chunks()
            held, size = [], 0
    if size:
        yield pa.Table.from_batches(held).combine_chunks()


def pieces_of(plan: SortPlan, columns: Columns) -> Iterator[dict[int, Arrays]]:
    """For each score list, its rows by score range."""
    shared = {f"weight_{index}": columns[name] for index, name in enumerate(plan.weights) if name}
    if plan.with_buckets:
        shared[BUCKET] = columns[BUCKET].astype(np.uint8)
    for slicing, lookup in enumerate(plan.lookups):
        if lookup.column:
            table = from_bytes(lookup.table)
            places = pd.Index(table["codes"]).get_indexer(columns[lookup.column])
            shared[f"group_{slicing}"] = table["groups"][places]
    for score_list in plan.score_lists:
        yield _into_ranges(score_list, _rows_of(plan, score_list, columns, shared))


def _rows_of(plan: SortPlan, score_list: ScoreList, columns: Columns, shared: Arrays) -> Arrays:
    wanted = [columns[plan.only] == 1] if plan.only else []
    if score_list.model is not None:
        wanted.append(columns[MODEL] == score_list.model)
    selection = np.logical_and.reduce(wanted) if wanted else slice(None)
    given = columns[score_list.column]
    if score_list.entry is None:
        scores = given[selection]
    else:
        places = given.offsets.to_numpy()[:-1][selection] + score_list.entry
        scores = given.values.to_numpy(zero_copy_only=False).take(places, mode="clip")
    if plan.target is None or score_list.target is None:
        positive = np.isfinite(scores)
    else:
        positive = _has_target(columns[plan.target], score_list.target)[selection]
    return {"score": scores + 0.0, "positive": positive} | {
        name: values[selection] for name, values in shared.items()
    }


def _has_target(targets: Array | pa.ListArray, target: int) -> Array:
    if isinstance(targets, np.ndarray):
        return np.asarray(targets == target)
    matches_before = np.concatenate([[0], np.cumsum(targets.values.to_numpy(zero_copy_only=False) == target)])
    return np.asarray(np.diff(matches_before[targets.offsets.to_numpy()]) > 0)


def _into_ranges(score_list: ScoreList, rows: Arrays) -> dict[int, Arrays]:
    ranges = np.searchsorted(score_list.cuts, rows["score"], side="right").astype(np.uint16)
    order = np.argsort(ranges, kind="stable")
    rows = {name: values[order] for name, values in rows.items()}
    sizes = np.bincount(ranges)
    ends, pieces = np.cumsum(sizes), {}
    for number in np.flatnonzero(sizes).tolist():
        piece = {name: values[ends[number] - sizes[number] : ends[number]] for name, values in rows.items()}
        pieces[number] = _merge_ties(piece) if number in score_list.tied_ranges else piece
    return pieces


def _merge_ties(rows: Arrays) -> Arrays:
    """Merge rows that have the same score, label and groups, so that a common score does not overload one
    task.
    """
    frame = pd.DataFrame(rows).assign(count=1.0)
    merged = frame.groupby([name for name in rows if not name.startswith("weight_")], as_index=False).sum()
    return {name: merged[name].to_numpy(frame[name].dtype) for name in frame}


def _batch(score_list: int, pieces: Mapping[int, Arrays]) -> pa.RecordBatch:
    columns = [
        pa.array([score_list] * len(pieces), pa.int32()),
        pa.array(list(pieces), pa.int32()),
        pa.array([to_bytes(piece) for piece in pieces.values()], pa.binary()),
    ]
    return pa.RecordBatch.from_arrays(columns, ["list", "part", "blob"])
