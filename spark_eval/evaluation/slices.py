"""The names of slices, and finding the slices that a user means."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError, listing, unknown
from spark_eval.core.names import spelled_as
from spark_eval.core.values import matching_texts
from spark_eval.statistics.arrays import Array

OVERALL = "overall"


def slice_name(columns: tuple[str, ...], values: tuple[str | None, ...]) -> str:
    pairs = zip(columns, values, strict=True)
    return ", ".join(f"{name}={'null' if value is None else value}" for name, value in pairs) or OVERALL


def place_name(slice_: str, class_: str | None) -> str:
    return slice_ if class_ is None else f"class {class_} in {slice_}"


def find_slicing(columns: Sequence[str], slicings: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The slicing of these columns, in any order and letter case. No columns mean the overall one."""
    for fold in (str, str.lower):
        for slicing in [(), *slicings]:
            if set(map(fold, slicing)) == set(map(fold, columns)):
                return tuple(slicing)
    entry = columns[0] if len(columns) == 1 else list(columns)
    raise SparkEvalError(
        f"The result is not sliced by {entry!r}. Its slicings are {listing(map(list, slicings))}. "
        f"Add {entry!r} to evaluate's slices=."
    )


def slices_where(slicing: tuple[str, ...], values: Array, where: Iterable[tuple[str, Any]]) -> Array:
    """Which of a slicing's slices, given as tuples of their values, have each named column's value."""
    wanted = list(where)
    found = np.ones(len(values), dtype=bool)
    for name, value in wanted:
        position = slicing.index(spelled_as(name, slicing) or name)
        texts = [own[position] for own in values[found]]
        matches = matching_texts(value, texts)
        if len(matches) != 1:
            known = dict.fromkeys(slice_name(slicing, own) for own in values)
            raise unknown("slice", slice_name(*zip(*wanted, strict=True)), known)
        found[found] = [text == matches[0] for text in texts]
    return found


def in_slices(
    rows: pd.DataFrame,
    slicings: Sequence[Sequence[str]],
    columns: Sequence[str],
    where: Iterable[tuple[str, Any]],
) -> pd.DataFrame:
    """The rows of a result's table that are in the slicing of these columns, and have these values."""
    slicing = find_slicing(columns, slicings)
    rows = rows.loc[np.array([own == slicing for own in rows["slice_columns"]], dtype=bool)]
    return rows.loc[slices_where(slicing, rows["slice_values"].to_numpy(), where)]


def is_overall(rows: pd.DataFrame) -> Array:
    return np.fromiter(map(len, rows["slice_columns"]), int, len(rows)) == 0


def overall_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.loc[is_overall(rows)]
