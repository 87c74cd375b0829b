"""The first step of the sorted pass: rows arrive from Spark, and are packed into blobs by score range.

Equal scores are always in the same range.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.manifest import BUCKETS
from spark_eval.workers.row_encoding import Arrays, BitFields, Columns, RowEncoding, from_bytes, to_bytes

NamedColumns = TypeVar("NamedColumns", bound=Any)
"""A NamedTuple of arrays of one length."""
CHUNK_BYTES = 32 << 20
MAX_HELD_BYTES = 256 << 20
FINGERPRINT_LIST = -1
CHECKSUM, MODEL, BUCKET, POSITIVE_ROW = "checksum", "model", "bucket", "positive"
OFFSETS = "offsets"
BUCKET_BITS = (BUCKETS - 1).bit_length()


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

    @property
    def groups(self) -> Array:
        """The slicing's groups, in rising order."""
        return np.unique(from_bytes(self.table)["groups"])

    def places(self, columns: Columns) -> Array:
        """Each row's index into `groups`. It is kept in `columns`, since counting and sorting both need it.

        An unknown code gets the last one's. The table has then changed, which the driver finds out.
        """
        if self.column is None:
            return np.zeros(1, dtype=np.intp)
        if self not in columns:
            table = from_bytes(self.table)
            entries = pd.Index(table["codes"]).get_indexer(columns[self.column])
            columns[self] = np.searchsorted(self.groups, table["groups"])[entries]
        return np.asarray(columns[self])


@dataclass(frozen=True)
class SortPlan:
    """What one caller of the sorted pass wants sorted. Columns are named by their SQL.

    A range's offsets are the weight in the ranges above it, and that in all. If they are few, each piece of
    rows carries its chunk's part of them. Otherwise the shuffled rows are read once more, to add them up.
    """

    score_lists: Sequence[ScoreList]
    groups: int
    lookups: Sequence[GroupLookup]
    weights: Sequence[str | None]  # None counts every row once
    target: str | None = None
    with_buckets: bool = False
    only: str | None = None  # is 1 in the rows to take
    slicings_with_offsets: int | None = None  # how many get them, from the first; None for all
    offsets_in_pieces: bool = False

    @property
    def groups_with_offsets(self) -> Array:
        lookups = self.lookups[: self.slicings_with_offsets]
        return np.concatenate([np.zeros(0, dtype=int), *(lookup.groups for lookup in lookups)])

    def weights_of(self, rows: Arrays, weighting: int) -> Array | None:
        """None if every row counts once."""
        return rows.get(f"weight_{weighting}" if self.weights[weighting] else "count")

    def totals(self, rows: Arrays, sizes: Array) -> Array:
        """The weight by range, weighting, one of `groups_with_offsets` and label. `sizes` are the ranges'."""
        fields, by_slicing = self.fields, [np.zeros((len(self.weights), len(sizes), 0))]
        positive = fields.read(POSITIVE_ROW, rows, narrow=True)
        for slicing, lookup in enumerate(self.lookups[: self.slicings_with_offsets]):
            width = 2 * len(lookup.groups)
            cells = np.repeat(np.arange(len(sizes)) * width, sizes) + positive
            if slicing in fields.places:
                cells += 2 * fields.read(slicing, rows, narrow=True).astype(np.intp)
            sums = [
                np.bincount(cells, self.weights_of(rows, weighting), len(sizes) * width)
                for weighting in range(len(self.weights))
            ]
            by_slicing.append(np.reshape(sums, (len(self.weights), len(sizes), width)))
        totals = np.moveaxis(np.concatenate(by_slicing, axis=-1), 0, 1)
        return totals.reshape(*totals.shape[:2], totals.shape[2] // 2, 2)

    @property
    def fields(self) -> BitFields[str | int]:
        """How a shuffled row holds its label, its bucket and, by slicing, the place of its group."""
        bits: dict[str | int, int] = {POSITIVE_ROW: 1}
        if self.with_buckets:
            bits[BUCKET] = BUCKET_BITS
        for slicing, lookup in enumerate(self.lookups):
            if lookup.column:
                bits[slicing] = (len(lookup.groups) - 1).bit_length()
        return BitFields.of(bits, 63)


def offsets_of(totals: Array) -> Array:
    """From `SortPlan.totals`, each range's offsets: on a new second axis, the weight above it and in all."""
    through = np.cumsum(totals[::-1], axis=0)[::-1]
    above = np.concatenate([through[1:], np.zeros_like(through[:1])])
    return np.stack([above, np.broadcast_to(through[0], above.shape)], axis=1)


class Reduction(Protocol):
    """Work that needs no sorting, and shares the sorted pass's scan and shuffle."""

    reduces_chunks: ClassVar[bool]  # whether `reduce` makes a partition's chunks smaller too

    def of_chunk(self, columns: Columns) -> Arrays: ...

    def in_parts(self, arrays: Arrays) -> dict[int, Arrays]:
        """Divide the arrays among the tasks that reduce them."""

    def reduce(self, pieces: Sequence[Arrays]) -> Arrays: ...


def pack(
    plans: Sequence[SortPlan],
    encoding: RowEncoding,
    batches: Iterable[pa.RecordBatch],
    reductions: Sequence[Reduction] = (),
) -> Iterator[pa.RecordBatch]:
    """For `mapInArrow`: turn one partition's rows into blobs, each with its list and its score range.

    Lists are numbered through all plans, and then the reductions. A last blob holds the rows' fingerprint.
    """
    seen = np.zeros(2, dtype=np.int64)
    held: list[pa.RecordBatch] = []
    numbered = dict(enumerate(reductions, start=sum(len(plan.score_lists) for plan in plans)))
    reduced: dict[int, Arrays] = {}
    for chunk in _chunks(batches):
        # The socket to Spark can stall for good when it is full both ways, so read all first if that fits.
        if sum(batch.nbytes for batch in held) > MAX_HELD_BYTES:
            yield from held
            held = []
        columns = encoding.read(chunk)
        seen += (len(columns[CHECKSUM]), columns[CHECKSUM].sum())
        by_list = (pieces for plan in plans for pieces in pieces_of(plan, columns))
        held += [_batch(number, pieces) for number, pieces in enumerate(by_list)]
        for number, reduction in numbered.items():
            arrays = reduction.of_chunk(columns)
            if not reduction.reduces_chunks:
                held.append(_batch(number, reduction.in_parts(arrays)))
            else:
                reduced[number] = reduction.reduce([reduced[number], arrays]) if number in reduced else arrays
    yield from held
    for number, arrays in reduced.items():
        yield _batch(number, numbered[number].in_parts(arrays))
    if seen[0]:
        yield _batch(FINGERPRINT_LIST, {0: {"seen": seen}})


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """Gather small batches into lists of about CHUNK_BYTES."""
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        size += batch.nbytes
        if size >= CHUNK_BYTES:
            yield held
            held, size = [], 0
    if held:
        yield held


def pieces_of(plan: SortPlan, columns: Columns) -> Iterator[dict[int, Arrays]]:
    """For each score list, its rows by score range. A row is a score, its weights and `plan.fields`."""
    shared = {f"weight_{index}": columns[name] for index, name in enumerate(plan.weights) if name}
    fields = plan.fields
    integers = {
        name: plan.lookups[name].places(columns) if isinstance(name, int) else columns[name]
        for name in fields.places.keys() - {POSITIVE_ROW}
    }
    shared = fields.written(integers, shared)
    for score_list in plan.score_lists:
        rows, positive = _rows_of(plan, score_list, columns, shared)
        yield _into_ranges(plan, score_list, fields.written({POSITIVE_ROW: positive}, rows))


def _rows_of(plan: SortPlan, score_list: ScoreList, columns: Columns, shared: Arrays) -> tuple[Arrays, Array]:
    """The list's scores with their part of `shared`, and whether each row is positive."""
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
    return {"score": scores + 0.0} | {name: values[selection] for name, values in shared.items()}, positive


def _has_target(targets: Array | pa.ListArray, target: int) -> Array:
    if isinstance(targets, np.ndarray):
        return np.asarray(targets == target)
    matches_before = np.concatenate([[0], np.cumsum(targets.values.to_numpy(zero_copy_only=False) == target)])
    return np.asarray(np.diff(matches_before[targets.offsets.to_numpy()]) > 0)


def _into_ranges(plan: SortPlan, score_list: ScoreList, rows: Arrays) -> dict[int, Arrays]:
    if score_list.cuts:  # Sorting takes half as long as a binary search for each score's range.
        order = np.argsort(rows["score"])
        rows = {name: values.take(order) for name, values in rows.items()}
    starts = np.searchsorted(rows["score"], score_list.cuts)
    pieces = {
        number: _merge_ties(piece) if number in score_list.tied_ranges else piece
        for number, piece in split_at(rows, starts).items()
    }
    if not (plan.offsets_in_pieces and score_list.cuts):
        return pieces
    offsets = offsets_of(plan.totals(rows, np.diff(starts, prepend=0, append=len(rows["score"]))))
    return {number: pieces.get(number, {}) | {OFFSETS: own[None]} for number, own in enumerate(offsets)}


def split_at(arrays: Arrays, starts: Array) -> dict[int, Arrays]:
    """As `np.split` on each array, with the pieces numbered and the empty ones left out."""
    edges = [0, *starts.tolist(), len(next(iter(arrays.values())))]
    return {
        number: {name: values[start:end] for name, values in arrays.items()}
        for number, (start, end) in enumerate(pairwise(edges))
        if start < end
    }


def _merge_ties(rows: Arrays) -> Arrays:
    """Merge rows that have the same score, label and groups, so that a common score does not overload one
    task.
    """
    frame = pd.DataFrame(rows).assign(count=1.0)
    merged = frame.groupby([name for name in rows if not name.startswith("weight_")], as_index=False).sum()
    return {name: merged[name].to_numpy(frame[name].dtype) for name in frame}


def _batch(score_list: int, pieces: Mapping[int, Arrays]) -> pa.RecordBatch:
    blobs = list(map(to_bytes, pieces.values()))
    # From a list of bytes, pyarrow would copy them again each time that its buffer grows.
    buffers = [None, *map(pa.py_buffer, (np.cumsum([0, *map(len, blobs)], dtype=np.int32), b"".join(blobs)))]
    columns = [
        pa.array([score_list] * len(pieces), pa.int32()),
        pa.array(list(pieces), pa.int32()),
        pa.Array.from_buffers(pa.binary(), len(blobs), buffers),
    ]
    return pa.RecordBatch.from_arrays(columns, ["list", "part", "blob"])
