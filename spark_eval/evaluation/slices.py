"""Naming slices, and finding the slices that a user means."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.base.errors import SparkEvalError, listing, unknown
from spark_eval.base.names import spelled_as
from spark_eval.base.values import matching_texts, object_array
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import Groups
from spark_eval.statistics.statistics import Statistics

OVERALL = "overall"
Columns = dict[str, Array]


def slice_name(columns: tuple[str, ...], values: tuple[str | None, ...]) -> str:
    pairs = zip(columns, values, strict=True)
    return ", ".join(f"{name}={'null' if value is None else value}" for name, value in pairs) or OVERALL


def place_name(slice_: str, class_: str | None) -> str:
    """The name of a slice, with a class if there is one."""
    return slice_ if class_ is None else f"class {class_} in {slice_}"


def find_slicing(
    columns: Sequence[str], slicings: Sequence[Sequence[str]], function: str = "evaluate's"
) -> tuple[str, ...]:
    """The slicing with these columns, in any order and case. No columns mean the overall slice.

    `function` is the one that the error tells the user to add the slicing to.
    """
    for fold in (str, str.lower):
        for slicing in [(), *slicings]:
            if set(map(fold, slicing)) == set(map(fold, columns)):
                return tuple(slicing)
    entry = columns[0] if len(columns) == 1 else list(columns)
    raise SparkEvalError(
        f"The result is not sliced by {entry!r}. Its slicings are {listing(map(list, slicings))}. "
        f"Add {entry!r} to {function} slices=."
    )


def slices_where(slicing: tuple[str, ...], values: Array, where: Iterable[tuple[str, Any]]) -> Array:
    """A mask of the slices, given as tuples of `values`, that match every (column, value) in `where`."""
    wanted = list(where)
    is_match = np.ones(len(values), dtype=bool)
    for name, value in wanted:
        position = slicing.index(spelled_as(name, slicing) or name)
        texts = [slice_values[position] for slice_values in values[is_match]]
        matches = matching_texts(value, texts)
        if len(matches) != 1:
            known = dict.fromkeys(slice_name(slicing, slice_values) for slice_values in values)
            raise unknown("slice", slice_name(*zip(*wanted, strict=True)), known)
        is_match[is_match] = [text == matches[0] for text in texts]
    return is_match


def in_slices(
    rows: pd.DataFrame,
    slicings: Sequence[Sequence[str]],
    columns: Sequence[str],
    where: Iterable[tuple[str, Any]],
) -> pd.DataFrame:
    """The rows of a result's table that belong to the slicing of `columns` and match `where`."""
    slicing = find_slicing(columns, slicings)
    rows = rows.loc[
        np.array([slice_columns == slicing for slice_columns in rows["slice_columns"]], dtype=bool)
    ]
    return rows.loc[slices_where(slicing, rows["slice_values"].to_numpy(), where)]


def is_overall(rows: pd.DataFrame) -> Array:
    return np.fromiter(map(len, rows["slice_columns"]), int, len(rows)) == 0


def overall_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.loc[is_overall(rows)]


@dataclass(frozen=True)
class RowLabels:
    """The columns that say which model, dataset and slice a row of a result table is about."""

    models: Array  # names, by model
    of_groups: Columns

    @classmethod
    def of(cls, statistics: Statistics, groups: Groups) -> RowLabels:
        columns = object_array(statistics.manifest.slicing_names)[groups.slicing]
        of_groups = {
            "dataset": object_array(groups.datasets)[groups.dataset],
            "slice": object_array(list(map(slice_name, columns, groups.values))),
            "slice_columns": columns,
            "slice_values": groups.values,
        }
        return cls(object_array(list(statistics.models)), of_groups)

    def at(self, models: Array, groups: Array) -> Columns:
        """Those columns, for rows whose models and groups are given as indices."""
        return {"model": self.models[models]} | {
            name: values[groups] for name, values in self.of_groups.items()
        }
