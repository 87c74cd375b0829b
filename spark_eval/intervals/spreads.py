"""The gap and the ratio between groups, with intervals that allow for the extreme groups having been picked.

Each pair of groups gets an interval. The gap is at least the largest lower bound among the pairs, and at most
the largest upper bound. Only the first needs adjusting for the number of pairs.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from spark_eval.intervals.bounds import IntervalMethod, widened
from spark_eval.statistics.arrays import Array, ratio

SpreadKind = Literal["gap", "ratio"]
_MAX_GROUPS_PAIRED = 200  # with more groups, the ends of their own intervals are compared, which is wider


class Intervals(NamedTuple):
    """Values with their lower and upper bounds."""

    value: Array
    lower: Array
    upper: Array

    def at(self, index: object) -> Intervals:
        """Index the last axis."""
        return Intervals(*(part[..., index] for part in self))  # type: ignore[index]


def spread_between(kind: SpreadKind, least: Array, largest: Array) -> Array:
    """The gap or the ratio. A ratio is NaN unless both values are at least 0, and one is above 0."""
    return largest - least if kind == "gap" else np.where(least >= 0, ratio(least, largest), np.nan)


def spread(
    kind: SpreadKind,
    groups: Intervals,
    rows: Array,
    level: IntervalMethod | None,
    reference: int | None = None,
) -> Intervals:
    """The gap or ratio over the last axis, which has two groups or more.

    With `reference`, only its pairs count.
    """
    values, count = groups.value, groups.value.shape[-1]
    if reference is None:
        value = spread_between(kind, values.min(axis=-1), values.max(axis=-1))
    else:
        reference_values = values[..., [reference]]
        least, largest = np.minimum(values, reference_values), np.maximum(values, reference_values)
        each = spread_between(kind, least, largest)
        if kind == "ratio":  # Two zeros do not differ.
            each = np.where((least == 0) & (largest == 0) & (values > 0).any(axis=-1, keepdims=True), 1, each)
        value = each.max(axis=-1) if kind == "gap" else each.min(axis=-1)
    if level is None:
        return Intervals(value, np.nan * value, np.nan * value)
    pairs = count * (count - 1) // 2 if reference is None else count - 1
    if reference is None and count > _MAX_GROUPS_PAIRED:
        pairs = count
    wide = Intervals(values, *widened(values, groups[1:], rows, pairs, level))
    lower, upper = (_gap_bounds if kind == "gap" else _ratio_bounds)(groups, wide, _pairs(count, reference))
    return Intervals(value, np.minimum(lower, value), np.maximum(upper, value))


def difference_bounds(first: Intervals, second: Intervals) -> tuple[Array, Array]:
    """Newcombe's interval of first - second, for independent samples. It is too wide for correlated ones."""
    difference = first.value - second.value
    return (
        difference - np.hypot(first.value - first.lower, second.upper - second.value),
        difference + np.hypot(first.upper - first.value, second.value - second.lower),
    )


def _pairs(count: int, reference: int | None) -> tuple[Array, Array] | None:
    """The indices of the pairs to compare, each in both orders. None if there are too many."""
    if reference is not None:
        others = np.delete(np.arange(count), reference)
        references = np.full(len(others), reference)
        return np.concatenate([references, others]), np.concatenate([others, references])
    if count > _MAX_GROUPS_PAIRED:
        return None
    first, second = np.nonzero(~np.eye(count, dtype=bool))
    return first, second


def _gap_bounds(groups: Intervals, wide: Intervals, pairs: tuple[Array, Array] | None) -> tuple[Array, Array]:
    if pairs is None:
        lower = wide.lower.max(axis=-1) - wide.upper.min(axis=-1)
        return np.maximum(lower, 0), groups.upper.max(axis=-1) - groups.lower.min(axis=-1)
    lower = difference_bounds(*map(wide.at, pairs))[0].max(axis=-1)
    return np.maximum(lower, 0), difference_bounds(*map(groups.at, pairs))[1].max(axis=-1)


def _ratio_bounds(
    groups: Intervals, wide: Intervals, pairs: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    if pairs is None:
        lower = ratio(np.maximum(groups.lower.min(axis=-1), 0), groups.upper.max(axis=-1))
        inverse = ratio(wide.lower.max(axis=-1), wide.upper.min(axis=-1))
    else:
        lower = _least_ratio(*map(groups.at, pairs)).min(axis=-1)
        inverse = _least_ratio(*map(wide.at, pairs)).max(axis=-1)
    return lower, 1 / np.maximum(inverse, 1)


def _least_ratio(top: Intervals, bottom: Intervals) -> Array:
    """The ratio r at which the lower bound on top - r * bottom is zero (Donner and Zou)."""
    least, product = np.maximum(top.lower, 0), top.value * bottom.value
    of_top, of_bottom = least * (2 * top.value - least), bottom.upper * (2 * bottom.value - bottom.upper)
    root = ratio(of_top, product + np.sqrt(np.maximum(product**2 - of_top * of_bottom, 0)))
    return np.where((least == 0) & ~np.isnan(bottom.upper), 0, root)
