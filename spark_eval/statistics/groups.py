"""Groups and cells. A group is one slice of one dataset, and metrics are reported by group.

A cell is one model's rows that share a group, a bucket and the task's cell keys, such as the label.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import FEWER_SLICES, MAX_DATASETS, MAX_SLICES
from spark_eval.base.stages import dataset_order
from spark_eval.base.values import object_array
from spark_eval.statistics.arrays import Array, distinct_combinations, encode, positions_in
from spark_eval.statistics.manifest import Manifest, SliceColumn
from spark_eval.statistics.measures import Measure, MeasureParts

ONLY_DATASET = "all"
DATASET, SLICING = "dataset", "slicing"


def values_column(column: SliceColumn) -> str:
    """The column of the table of groups that holds this slice column's values, as text."""
    return f"slice {column.name}"


class Grouping(NamedTuple):
    """Assigns the rows of some table to groups: row `rows[i]` belongs to group `groups[i]`.

    `table` has a row per group, sorted by dataset, slicing and values. Its columns are DATASET, SLICING (an
    index into the manifest's slicings) and a `values_column` for each slice column.
    """

    table: pa.Table
    rows: Array
    groups: Array


@dataclass(frozen=True)
class Groups:
    """A table of groups as arrays, with an entry per group."""

    datasets: list[str]
    dataset: Array  # a position in `datasets`
    slicing: Array  # a position in the manifest's slicings, where 0 is overall
    values: Array  # a tuple of texts

    @classmethod
    def of(cls, table: pa.Table, manifest: Manifest) -> Groups:
        datasets, slicing = table[DATASET].unique().to_pylist(), table[SLICING].to_numpy()
        values = object_array([()] * len(table))
        for position, columns in enumerate(manifest.slicings[1:], start=1):
            members = np.flatnonzero(slicing == position)
            texts = [table[values_column(column)].take(members).to_numpy() for column in columns]
            values[members] = object_array(list(zip(*texts, strict=True)))
        return cls(datasets, positions_in(table[DATASET], datasets), slicing, values)

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def overall(self) -> Array:
        """The overall group of each dataset."""
        return np.flatnonzero(self.slicing == 0)


def find_groups(texts: pa.Table, rows_of_slicings: Sequence[Array], manifest: Manifest) -> Grouping:
    """Group the rows of `texts`, which has DATASET and each `values_column`.

    Each slicing uses the rows given for it.
    """
    dataset = encode(texts[DATASET], dataset_order)
    _require_few_datasets(int(dataset.max()) + 1, manifest)
    codes = {
        column: encode(texts[values_column(column)], _order_of(column)) for column in manifest.slice_columns
    }
    examples, groups = [], []  # for each slicing: one row of each group, and the group of each row
    sizes: list[int] = []
    for slicing, rows in zip(manifest.slicings, rows_of_slicings, strict=True):
        first, group = distinct_combinations([dataset[rows], *(codes[column][rows] for column in slicing)])
        examples.append(rows[first])
        groups.append(group + sum(sizes))
        sizes.append(len(first))
    _require_few_slices(sizes, manifest)

    order = np.argsort(dataset[np.concatenate(examples)], kind="stable")
    slicing_of_group = np.repeat(np.arange(len(sizes)), sizes)[order]
    table = _groups_table(texts, np.concatenate(examples)[order], slicing_of_group, manifest)
    return Grouping(table, np.concatenate(rows_of_slicings), np.argsort(order)[np.concatenate(groups)])


def _groups_table(texts: pa.Table, examples: Array, slicing: Array, manifest: Manifest) -> pa.Table:
    columns = {DATASET: texts[DATASET].take(examples).cast(pa.string()), SLICING: slicing}
    for column in manifest.slice_columns:
        is_used = np.array([column in columns_of_slicing for columns_of_slicing in manifest.slicings])
        values = texts[values_column(column)].take(pa.array(examples, mask=~is_used[slicing]))
        columns[values_column(column)] = values.cast(pa.string())
    return pa.table(columns)


def _order_of(column: SliceColumn) -> Callable[[str], Any] | None:
    if column.bins:
        return column.bins.index
    return _number_order if column.is_number else None


def _number_order(text: str) -> tuple[bool, float, str]:
    return (text == "NaN", 0.0 if text == "NaN" else float(text), text)


def _require_few_datasets(count: int, manifest: Manifest) -> None:
    if count > MAX_DATASETS:
        raise SparkEvalError(
            f"Column {manifest.dataset_column!r} (dataset_column) has {count:,} values; the limit is "
            f"{MAX_DATASETS:,}. It should name parts such as train and test. For finer groups, use slices."
        )


def _require_few_slices(sizes: list[int], manifest: Manifest) -> None:
    if sum(sizes) > MAX_SLICES:
        largest = manifest.slicing_names[int(np.argmax(sizes))]
        raise SparkEvalError(
            f"Slicing by {list(largest)} gives {max(sizes):,} slices, and all slicings "
            f"together may give {MAX_SLICES:,}. {FEWER_SLICES}"
        )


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
