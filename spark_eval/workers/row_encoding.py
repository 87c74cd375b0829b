"""How rows travel: from Spark to Python workers as one array of doubles, and between tasks as blobs."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from spark_eval.statistics.arrays import Array

DOUBLE_BITS = 53  # of an integer that a double holds exactly
Arrays = dict[str, Array]
Columns = dict[Any, Any]
"""A chunk of rows. By its SQL, each column is a NumPy array, or an Arrow array of lists."""
Name = TypeVar("Name")


@dataclass(frozen=True)
class BitFields(Generic[Name]):
    """Small integers that share a few words. Each has a word, a first bit and a number of bits."""

    places: dict[Name, tuple[str, int, int]]
    words: list[str]

    @classmethod
    def of(cls, bits_by_name: Mapping[Name, int], word_bits: int) -> BitFields[Name]:
        filled: list[int] = []
        places = {}
        for name, bits in sorted(bits_by_name.items(), key=lambda item: -item[1]):
            word = next((word for word, used in enumerate(filled) if used + bits <= word_bits), len(filled))
            if word == len(filled):
                filled.append(0)
            places[name] = (f"word_{word}", filled[word], bits)
            filled[word] += bits
        return cls(places, [f"word_{word}" for word in range(len(filled))])

    def written(self, values: Mapping[Name, Array], arrays: Arrays) -> Arrays:
        """`arrays` with these fields set in its words, which are of the smallest type that holds them."""
        kind, arrays = _unsigned(max(first + bits for _, first, bits in self.places.values())), dict(arrays)
        for name, field in values.items():
            word, first, _ = self.places[name]
            arrays[word] = field.astype(kind) << kind(first) | arrays.get(word, kind(0))
        return arrays

    def read(self, name: Name, arrays: Arrays, narrow: bool = False) -> Array:
        """A field, in the words' type. With `narrow`, in the smallest, which NumPy sorts fastest."""
        word, first, bits = self.places[name]
        values = arrays[word] >> arrays[word].dtype.type(first)
        values = values.astype(_unsigned(bits), copy=False) if narrow else values
        return values & values.dtype.type((1 << bits) - 1)


def _unsigned(bits: int) -> Any:
    return np.min_scalar_type((1 << bits) - 1).type


@dataclass(frozen=True)
class RowEncoding:
    """How a row's values are sent to Python workers: as one array of doubles.

    Spark 4 measures every column of an Arrow batch after each row, which costs more than writing the values.
    Values are identified by their SQL, so one that is needed twice is sent once.
    """

    numbers: list[str]
    integers: BitFields[str]  # those that share a double
    longs: list[str]  # 64-bit integers, which go among `integers` in two halves
    lists: list[str]  # each has a column of its own

    @classmethod
    def of(cls, numbers: Iterable[str], bits_by_sql: Mapping[str, int], lists: Iterable[str]) -> RowEncoding:
        """`bits_by_sql` has the integers: 64 for any long, and else at most DOUBLE_BITS."""
        longs = [sql for sql, bits in bits_by_sql.items() if bits == 64]
        small = {sql: bits for sql, bits in bits_by_sql.items() if bits < 64}
        for sql in longs:
            small |= {sql: DOUBLE_BITS, _high_bits(sql): 64 - DOUBLE_BITS}
        integers = BitFields.of(small, DOUBLE_BITS)
        return cls(list(dict.fromkeys(numbers)), integers, longs, list(dict.fromkeys(lists)))

    @property
    def sql(self) -> list[str]:
        words: dict[str, list[str]] = {word: [] for word in self.integers.words}
        for sql, (word, first, bits) in self.integers.places.items():
            words[word].append(f"shiftleft(bigint({sql}) & {(1 << bits) - 1}L, {first})")
        values = [*self.numbers, *(f"coalesce({' | '.join(parts)}, 0L)" for parts in words.values())]
        return [
            f"array({', '.join(f'double({sql})' for sql in values)}) AS row",
            *(f"{sql} AS list_{index}" for index, sql in enumerate(self.lists)),
        ]

    def read(self, batches: list[pa.RecordBatch]) -> Columns:
        # Each batch is transposed on its own, since it fits in the processor's cache.
        values = np.empty((len(self.numbers) + len(self.integers.words), sum(map(len, batches))))
        for batch, end in zip(batches, np.cumsum(list(map(len, batches))), strict=True):
            rows = batch.column(0).flatten().to_numpy(zero_copy_only=False)
            values[:, end - len(batch) : end] = rows.reshape(len(batch), -1).T
        columns: Columns = dict(zip(self.numbers, values, strict=False))
        words = dict(zip(self.integers.words, values[len(self.numbers) :].astype(np.int64), strict=True))
        columns |= {sql: self.integers.read(sql, words) for sql in self.integers.places}
        for sql in self.longs:
            columns[sql] |= columns[_high_bits(sql)] << DOUBLE_BITS
        for index, sql in enumerate(self.lists, start=1):
            columns[sql] = pa.concat_arrays([batch.column(index) for batch in batches])
        return columns


def _high_bits(sql: str) -> str:
    return f"shiftright({sql}, {DOUBLE_BITS})"


def concatenate_tables(parts: Sequence[Arrays]) -> Arrays:
    if len(parts) == 1:
        return dict(parts[0])
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([part[name] for part in parts if name in part]) for name in names}


def to_bytes(arrays: Mapping[str, Array]) -> bytes:
    """Serialize arrays as plain types, since the driver's NumPy may be another version than the workers'.

    All first bytes of an array's numbers come first, then all second bytes, and so on, as in Parquet's
    BYTE_STREAM_SPLIT. Similar numbers then give long runs, which Spark's shuffle compresses.
    """
    return pickle.dumps(
        {
            name: (array.dtype.str, array.shape, _as_bytes(np.ravel(array)).T.tobytes())
            for name, array in arrays.items()
        }
    )


def from_bytes(blob: bytes, without: str | None = None) -> Arrays:
    """The arrays of `to_bytes`, except one that is not needed."""
    arrays = {}
    for name, (kind, shape, content) in pickle.loads(blob).items():
        if name != without:
            arrays[name] = np.empty(shape, kind)
            places = _as_bytes(arrays[name].reshape(-1)).T
            for place, values in zip(
                places, np.frombuffer(content, np.uint8).reshape(places.shape), strict=True
            ):
                place[:] = values
    return arrays


def _as_bytes(values: Array) -> Array:
    """A view with a row for each number."""
    return values.view(np.uint8).reshape(len(values), values.itemsize)
