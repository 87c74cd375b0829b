"""Which of two values is the better one, whichever way the metric goes."""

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


def merit(values: Array, direction: str) -> Array:
    """The values on a scale where higher is better. Where neither way is, they stay as they are."""
    if direction in (HIGHER, NEITHER):
        return values
    return -np.abs(values) if direction == ZERO else -values


def merit_bounds(lower: Array, upper: Array, direction: str) -> tuple[Array, Array]:
    """The least and the most merit within an interval."""
    ends = merit(lower, direction), merit(upper, direction)
    holds_the_best = (direction == ZERO) & (lower < 0) & (upper > 0)
    return np.minimum(*ends), np.where(holds_the_best, 0.0, np.maximum(*ends))


def rank_by_merit(merits: Array) -> Array:
    """Along the first axis, from 1 for the best. Values that are the same share a rank; NaN has none."""
    order = np.argsort(-merits, axis=0, kind="stable")
    best_first = np.take_along_axis(merits, order, axis=0)
    starts_a_rank = np.ones(merits.shape, dtype=bool)
    starts_a_rank[1:] = ~is_close(best_first[1:], best_first[:-1])
    position = np.indices(merits.shape)[0] + 1.0
    ranks = np.empty(merits.shape)
    np.put_along_axis(
        ranks, order, np.maximum.accumulate(np.where(starts_a_rank, position, 0), axis=0), axis=0
    )
    return np.where(np.isnan(merits), np.nan, ranks)
