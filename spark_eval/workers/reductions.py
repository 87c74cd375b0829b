"""The work that Python workers do along with a sort: adding up the cells, and looking for repeated keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.measures import Measure
from spark_eval.workers.packing import BUCKET, GroupLookup, split_at
from spark_eval.workers.row_encoding import DOUBLE_BITS, Arrays, BitFields, Columns, concatenate_tables

CELL = "cell"
NULL_KEY = 0
"""The hash that stands for a null key."""


@dataclass(frozen=True)
class CellSums:
    """Adds up measures by cell. A row is taken for a cell of its own, so this only merges cells.

    Its arrays are CELL, which counts through group, cell key and bucket, and the `names` of each measure.
    """

    reduces_chunks: ClassVar[bool] = True

    measures: Sequence[tuple[Measure, Sequence[str]]]  # each with the columns of a row's parts
    slicings: Sequence[GroupLookup]
    cell_keys: GroupLookup
    buckets: int
    parts: int

    def names(self, index: int) -> list[str]:
        return [f"{index} {part}" for part in range(len(self.measures[index][1]))]

    def of_chunk(self, columns: Columns) -> Arrays:
        values = {
            name: columns[sql]
            for index, (_, sqls) in enumerate(self.measures)
            for name, sql in zip(self.names(index), sqls, strict=True)
        }
        size, rows = len(self.cell_keys.groups) * self.buckets, len(next(iter(values.values())))
        within = np.zeros(rows, dtype=np.intp) + self.cell_keys.places(columns) * self.buckets
        if self.buckets > 1:
            within += columns[BUCKET]
        # Several counts share a double, each with room for the largest cell, and so are added up at once.
        flags = [self.names(index)[0] for index, (measure, _) in enumerate(self.measures) if measure.is_flag]
        counts = BitFields.of(dict.fromkeys(flags, int(np.bincount(within).max()).bit_length()), DOUBLE_BITS)
        words = counts.written({name: values.pop(name) for name in flags}, {})
        words = {word: packed.astype(float) for word, packed in words.items()}
        by_slicing = []
        for slicing in self.slicings:
            cells = (slicing.groups[:, None] * size + np.arange(size)).ravel()
            into = slicing.places(columns) * size + within
            sums = {
                word: np.bincount(into, packed, len(cells)).astype(np.int64) for word, packed in words.items()
            }
            filled = np.flatnonzero(np.any(list(sums.values()), axis=0))  # One of the counts is of all rows.
            sums = {name: counts.read(name, sums) for name in flags} | self._merged(
                [values], into, len(cells)
            )
            by_slicing.append({name: by_cell[filled] for name, by_cell in ({CELL: cells} | sums).items()})
        return concatenate_tables(by_slicing)

    def in_parts(self, arrays: Arrays) -> dict[int, Arrays]:
        part = arrays[CELL] % self.parts
        order = np.argsort(part, kind="stable")
        starts = np.searchsorted(part[order], np.arange(1, self.parts))
        return split_at({name: values[order] for name, values in arrays.items()}, starts)

    def reduce(self, pieces: Sequence[Arrays]) -> Arrays:
        cells, into = np.unique(np.concatenate([piece[CELL] for piece in pieces]), return_inverse=True)
        return {CELL: cells} | self._merged(pieces, into, len(cells))

    def _merged(self, pieces: Sequence[Arrays], into: Array, size: int) -> Arrays:
        merged: Arrays = {}
        for index, (measure, _) in enumerate(self.measures):
            names = self.names(index)
            if names[0] not in pieces[0]:  # a count that `of_chunk` adds up itself
                continue
            parts = concatenate_tables([{name: piece[name] for name in names} for piece in pieces])
            merged |= zip(names, measure.merge(tuple(parts.values()), into, size), strict=True)
        return merged


@dataclass(frozen=True)
class RepeatedHashes:
    """Finds the hashes of keys that occur twice, and NULL_KEY. Each part gives at most `most` of them."""

    reduces_chunks: ClassVar[bool] = False

    column: str
    parts: int
    most: int

    def of_chunk(self, columns: Columns) -> Arrays:
        hashes = np.sort(columns[self.column])
        # Two copies show a repeat. More of them could overload the task that gets them.
        return {"hashes": np.delete(hashes, np.flatnonzero(hashes[2:] == hashes[:-2]))}

    def in_parts(self, arrays: Arrays) -> dict[int, Arrays]:
        edges = np.linspace(-(2.0**63), 2.0**63, self.parts + 1)[1:-1].astype(np.int64)
        return split_at(arrays, np.searchsorted(arrays["hashes"], edges))

    def reduce(self, pieces: Sequence[Arrays]) -> Arrays:
        hashes = np.sort(concatenate_tables(pieces)["hashes"])
        is_suspect = (hashes == NULL_KEY) | np.append(hashes[1:] == hashes[:-1], False)
        return {"hashes": np.unique(hashes[is_suspect])[: self.most]}
