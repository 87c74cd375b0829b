"""Bonferroni's allowance for many intervals. It starts from their bounds, so a stored run has it too."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from spark_eval.intervals.bounds import SCALES, share_scale
from spark_eval.metrics.registry import Definition
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.manifest import BUCKETS


@dataclass(frozen=True)
class Level:
    """What some intervals were made with. `definition` is None for a user's own metric."""

    confidence: float
    definition: Definition | None = None
    buckets: int = BUCKETS  # that the whole dataset fills

    @property
    def has_intervals(self) -> bool:
        """False for a metric that never has one, such as ks."""
        return self.definition is None or self.definition.interval is not None

    @property
    def is_of_share(self) -> bool:
        return self.definition is not None and self.definition.interval in ("share", "f_score", "area")

    def degrees(self, rows: ArrayLike) -> Array:
        """Of freedom, by the buckets that so many rows are expected to fill."""
        filled = np.round(BUCKETS * -np.expm1(-np.asarray(rows, dtype=float) / BUCKETS))
        return np.clip(np.fmin(filled, self.buckets) - 1, 1, None)

    def tail(self, count: ArrayLike = 1) -> Array:
        """The chance of lying beyond one end."""
        return (1 - self.confidence) / 2 / np.maximum(count, 1)


def widened(value: Array, bounds: ArrayLike, rows: ArrayLike, count: ArrayLike, level: Level) -> Array:
    """Lower and upper bounds along a first axis, such that `count` intervals all hold at once."""
    from scipy.special import stdtrit

    bounds, degrees, definition = np.asarray(bounds, dtype=float), level.degrees(rows), level.definition
    if np.all(np.less_equal(count, 1)):
        return bounds
    growth = stdtrit(degrees, level.tail(count)) / stdtrit(degrees, level.tail())
    with np.errstate(all="ignore"):
        if definition is not None and level.is_of_share:
            forward, back = share_scale(definition)
            lower, upper = back(
                _exact_bounds(np.clip(forward(value), 0, 1), forward(bounds), growth, count, level)
            )
        else:
            forward, back = SCALES.get(str(definition and definition.interval), SCALES["plain"])
            lower, upper = back(forward(value) + growth * (forward(bounds) - forward(value)))
    return np.array([np.minimum(lower, bounds[0]), np.maximum(upper, bounds[1])])


def widened_difference(lower: Array, upper: Array, rows: ArrayLike, count: ArrayLike, level: Level) -> Array:
    return widened((lower + upper) / 2, [lower, upper], rows, count, replace(level, definition=None))


def _exact_bounds(share: Array, wilson: Array, growth: Array, count: ArrayLike, level: Level) -> Array:
    """Clopper and Pearson's, for the trials behind Wilson's bounds, which are too narrow far out."""
    from scipy.special import betaincinv, ndtri

    z, tail = ndtri(level.tail()), level.tail(count)
    end = np.where(share < 0.5, wilson[1], wilson[0])
    # Their number was itself estimated, which counts for more in the far tail.
    trials = ratio(z**2 * end * (1 - end), (end - share) ** 2) * (ndtri(tail) / z / growth) ** 2
    hits, misses = share * trials, (1 - share) * trials
    lower = np.where(hits == 0, 0, betaincinv(hits, misses + 1, tail))
    return np.array([lower, np.where(misses == 0, 1, 1 - betaincinv(misses, hits + 1, tail))])


def p_value_of(bounds: ArrayLike, rows: ArrayLike, level: Level) -> Array:
    """That of the paired test which gave these bounds on a difference. NaN where they show no spread."""
    from scipy.special import stdtr, stdtrit

    (lower, upper), degrees = np.asarray(bounds, dtype=float), level.degrees(rows)
    return 2 * stdtr(degrees, ratio(np.abs(upper + lower), upper - lower) * stdtrit(degrees, level.tail()))
