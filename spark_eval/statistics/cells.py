"""Cells: one model's rows that share a group, a bucket and the task's cell keys, such as the label."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from spark_eval.statistics.arrays import Array, distinct_combinations, encode
from spark_eval.statistics.measures import Measure, MeasureParts

GROUP, BUCKET = "group", "bucket"
COPY = "copy"
"""A cell key for tasks that copy their rows. It is 0 for the original row, and only that counts as a row."""


@dataclass(frozen=True)
class CellMerger:
    """Merges finer cells into coarser ones: finer cell `rows[i]` goes into row `into[i]` of `keys`."""

    keys: pa.Table  # GROUP, BUCKET and the task's cell keys, sorted
    rows: Array
    into: Array

    @classmethod
    def of(cls, keys: pa.Table, rows: Array, groups: Array) -> CellMerger:
        """`keys` has the finer cells' BUCKET and cell keys. Its row `rows[i]` belongs to `groups[i]`."""
        keys = keys.take(rows)
        first, into = distinct_combinations([groups, *map(encode, keys.columns)])
        return cls(keys.take(first).add_column(0, GROUP, pa.array(groups[first])), rows, into)

    def merge(self, measure: Measure, parts: MeasureParts) -> MeasureParts:
        return measure.merge(tuple(part[self.rows] for part in parts), self.into, len(self.keys))

    def table(self, merged: Mapping[Measure, MeasureParts]) -> pa.Table:
        columns = dict(zip(self.keys.column_names, self.keys.columns, strict=True))
        for measure, parts in merged.items():
            if measure.columns[0] in columns:
                raise ValueError(f"Two terms are named {measure.term.name!r}. Give each a name of its own.")
            columns |= dict(zip(measure.columns, parts, strict=True))
        return pa.table(columns)


def of_whole_rows(cells: pa.Table) -> Array | slice:
    """An index that selects the cells of original rows, without a task's copies."""
    return cells[COPY].to_numpy() == 0 if COPY in cells.column_names else slice(None)


def parts_of(cells: pa.Table, measure: Measure) -> MeasureParts:
    return tuple(cells[column].to_numpy() for column in measure.columns)


def keys_of(cells: pa.Table, measures: Iterable[Measure]) -> pa.Table:
    """The columns that identify a cell within its group: BUCKET and the task's cell keys."""
    others = {GROUP, *(column for measure in measures for column in measure.columns)}
    return cells.select([name for name in cells.column_names if name not in others])
