"""Groups, for which metrics are reported. A group is one slice of one dataset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
