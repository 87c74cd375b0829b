"""Which of two values is better, for each direction that a metric can have."""

from __future__ import annotations

import numpy as np

from spark_eval.base.values import is_close
from spark_eval.statistics.arrays import Array

HIGHER, LOWER, ZERO, NEITHER = "higher", "lower", "zero", "neither"
BETTER = {
    HIGHER: "higher is better",
    LOWER: "lower is better",
    ZERO: "nearer zero is better",
    NEITHER: "neither way is better",
}


def goodness(values: Array, direction: str) -> Array:
    """The values turned so that higher is better: negated for a loss, and minus the size if zero is best."""
    if direction in (HIGHER, NEITHER):
        return values
    return -np.abs(values) if direction == ZERO else -values


def goodness_bounds(lower: Array, upper: Array, direction: str) -> tuple[Array, Array]:
    """The lowest and the highest `goodness` within an interval."""
    ends = goodness(lower, direction), goodness(upper, direction)
    holds_the_best = (direction == ZERO) & (lower < 0) & (upper > 0)
    return np.minimum(*ends), np.where(holds_the_best, 0.0, np.maximum(*ends))


def rank_by_goodness(goodness_values: Array) -> Array:
    """Ranks along the first axis, from 1 for the best. Close values share a rank, and NaN has none."""
    order = np.argsort(-goodness_values, axis=0, kind="stable")
    best_first = np.take_along_axis(goodness_values, order, axis=0)
    starts_a_rank = np.ones(goodness_values.shape, dtype=bool)
    starts_a_rank[1:] = ~is_close(best_first[1:], best_first[:-1])
    position = np.indices(goodness_values.shape)[0] + 1.0
    ranks = np.empty(goodness_values.shape)
    np.put_along_axis(
        ranks, order, np.maximum.accumulate(np.where(starts_a_rank, position, 0), axis=0), axis=0
    )
    return np.where(np.isnan(goodness_values), np.nan, ranks)
