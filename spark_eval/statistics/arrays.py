"""Array arithmetic that statistics, formulas and intervals share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Array = np.ndarray


def ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, with NaN (null in the tables) where the denominator is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, numerator / denominator)


def combine_others(values: Array, combine: np.ufunc, identity: float, axis: int) -> Array:
    """For each entry, all the other entries along an axis, combined. `identity` is the result for none."""
    if values.shape[axis] == 2:  # NumPy is slow to accumulate along so short an axis.
        return combine(np.flip(values, axis), identity, dtype=float)
    entries = np.moveaxis(values, axis, -1)
    others = np.full(entries.shape, identity, dtype=float)
    others[..., 1:] = combine.accumulate(entries[..., :-1], axis=-1)
    later = combine.accumulate(entries[..., :0:-1], axis=-1)[..., ::-1]
    combine(others[..., :-1], later, out=others[..., :-1])
    return np.moveaxis(others, -1, axis)


def sum_of_others(values: Array, axis: int = -1) -> Array:
    """For each entry, the sum of all the others. Nothing is subtracted, so that a zero stays exactly zero."""
    return combine_others(values, np.add, 0.0, axis)


def with_class_axis(values: Array, leading_axes: int) -> Array:
    """Reshape to a last axis of classes, which has length 1 if the values are not by class."""
    return values.reshape(*values.shape[:leading_axes], -1)


def ranges(starts: Array, ends: Array) -> Array:
    """The concatenation of `arange(start, end)` for each start and end."""
    sizes = ends - starts
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def distinct_combinations(codes: Sequence[Array]) -> tuple[Array, Array]:
    """`np.unique` over the rows of several integer columns: each distinct row's first index, and
    the inverse.
    """
    combined = np.zeros(len(codes[0]), dtype=np.int64)
    for code in codes:
        size = int(code.max(initial=0)) + 1
        if int(combined.max(initial=0)) * size >= 2**62:
            combined = np.unique(combined, return_inverse=True)[1]
        combined = combined * size + code
    _, first, combination = np.unique(combined, return_index=True, return_inverse=True)
    return first, combination


def encode(column: pa.ChunkedArray, order: Callable[[Any], Any] | None = None) -> Array:
    """Each entry's index among the column's sorted distinct values. Null comes last."""
    distinct = sorted(column.unique().drop_null().to_pylist(), key=order)
    return positions_in(column, [*distinct, None])


def positions_in(column: pa.ChunkedArray, values: Sequence[Any]) -> Array:
    """Each entry's index in `values`."""
    positions = pc.index_in(column, value_set=pa.array(values, type=column.type))
    return positions.to_numpy().astype(np.int64)
