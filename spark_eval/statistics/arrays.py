"""Arithmetic on arrays that statistics, formulas and intervals share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Array = np.ndarray


def ratio(numerator: Array, denominator: Array) -> Array:
    """NaN, which tables show as null, where the denominator is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, numerator / denominator)


def combine_others(values: Array, combine: np.ufunc, nothing: float, axis: int) -> Array:
    """For each entry, the rest along this axis combined. `nothing` is what no entries combine to."""
    if values.shape[axis] == 2:  # NumPy is slow to accumulate along so short an axis.
        return combine(np.flip(values, axis), nothing, dtype=float)
    entries = np.moveaxis(values, axis, -1)
    others = np.full(entries.shape, nothing, dtype=float)
    others[..., 1:] = combine.accumulate(entries[..., :-1], axis=-1)
    later = combine.accumulate(entries[..., :0:-1], axis=-1)[..., ::-1]
    combine(others[..., :-1], later, out=others[..., :-1])
    return np.moveaxis(others, -1, axis)


def sum_of_others(values: Array, axis: int = -1) -> Array:
    """For each entry, the sum of the rest. Nothing is subtracted, so that zero stays exactly zero."""
    return combine_others(values, np.add, 0.0, axis)


def with_class_axis(values: Array, leading_axes: int) -> Array:
    """With a last axis of classes, which has one entry where the values are not by class."""
    return values.reshape(*values.shape[:leading_axes], -1)


def ranges(starts: Array, ends: Array) -> Array:
    """The whole numbers from each start up to its end, one range after the other."""
    sizes = ends - starts
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def distinct_combinations(codes: Sequence[Array]) -> tuple[Array, Array]:
    """Where each combination of these whole numbers first stands, in sorted order; and each entry's."""
    combined = np.zeros(len(codes[0]), dtype=np.int64)
    for code in codes:
        size = int(code.max(initial=0)) + 1
        if int(combined.max(initial=0)) * size >= 2**62:
            combined = np.unique(combined, return_inverse=True)[1]
        combined = combined * size + code
    _, first, combination = np.unique(combined, return_index=True, return_inverse=True)
    return first, combination


def encode(column: pa.ChunkedArray, order: Callable[[Any], Any] | None = None) -> Array:
    """Each entry's position among the column's sorted distinct values. Null comes last."""
    distinct = sorted(column.unique().drop_null().to_pylist(), key=order)
    return positions_in(column, [*distinct, None])


def positions_in(column: pa.ChunkedArray, values: Sequence[Any]) -> Array:
    positions = pc.index_in(column, value_set=pa.array(values, type=column.type))
    return positions.to_numpy().astype(np.int64)
