"""Intervals from a value and its replicates, and Bonferroni's adjustment of them for many comparisons."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from spark_eval.intervals.jackknife import skewness, standard_error, t_quantile
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.manifest import BUCKETS

Transform = tuple[Callable[[Array], Array], Callable[[Array], Array]]

# Each transform with its inverse. An interval is symmetric on the transformed scale.
TRANSFORMS: dict[str, Transform] = {
    "plain": (np.asarray, np.asarray),
    "log": (np.log, np.exp),
    "log_of_rest": (lambda x: -np.log1p(-x), lambda y: -np.expm1(-y)),
    "macro": (lambda x: np.log(x / (1 - x)), lambda y: 1 / (1 + np.exp(-y))),
    "correlation": (np.arctanh, np.tanh),
}
# F is not a proportion of rows, but F / (2 - F) is: TP over TP + FP + FN.
_JACCARD: Transform = (lambda f: f / (2 - f), lambda j: 2 * j / (1 + j))


def share_transform(definition: MetricDefinition) -> Transform:
    """The transform from a metric's values to proportions from 0 to 1, and its inverse."""
    if definition.interval == "f_score" and not definition.is_jaccard:
        return _JACCARD
    least, most = definition.span
    return lambda value: (value - least) / (most - least), lambda share: least + share * (most - least)


def t_interval(
    value: Array, replicates: Array, occupied: Array, scale: Transform, confidence: float
) -> Array:
    """Student's lower and upper bounds.

    NaN where the replicates do not vary, or leave the transform's domain.
    """
    forward, back = scale
    with np.errstate(all="ignore"):
        error = standard_error(forward(replicates), occupied)
        reach = np.where(error > 0, error, np.nan) * t_quantile(confidence, occupied.sum(axis=-1))
        bounds = np.array([back(forward(value) - reach), back(forward(value) + reach)])
    return np.where(np.isfinite(bounds).all(axis=0), bounds, np.nan)


def skewed_upper(loss: Array, replicates: Array, occupied: Array, confidence: float) -> Array:
    """Hall's upper bound for a skewed mean.

    Most samples underestimate it, since they miss its rare large terms.
    """
    skew, t = np.maximum(skewness(replicates, occupied), 1e-6), t_quantile(confidence, occupied.sum(axis=-1))
    return loss + standard_error(replicates, occupied) * 3 / skew * (1 - np.cbrt(1 - skew * (t + skew / 6)))


def wilson_interval(
    share: Array, replicates: Array, occupied: Array, trials: Array, units: Array, confidence: float
) -> Array:
    """Wilson's bounds, for the number of independent trials that the replicates imply, but at most `trials`.

    Where the replicates do not vary, as at a proportion of 0 or 1, the number is capped by `units`, the
    clusters that hold the trials.
    """
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    # The standard error is itself an estimate, which Student's t allows for (Korn and Graubard).
    spread = standard_error(replicates, occupied) * t_quantile(confidence, occupied.sum(axis=-1)) / z
    shown = ratio(share * (1 - share), spread**2)
    n = np.minimum(trials, np.where(shown > 0, shown, units))
    with np.errstate(all="ignore"):
        centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
        reach = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return np.array([np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)])


@dataclass(frozen=True)
class IntervalMethod:
    """How some intervals were made, as needed to widen them. `definition` is None for a custom metric."""

    confidence: float
    definition: MetricDefinition | None = None
    buckets: int = BUCKETS  # the buckets that the whole dataset fills

    @property
    def has_intervals(self) -> bool:
        """False for a metric that never has one, such as ks."""
        return self.definition is None or self.definition.interval is not None

    @property
    def is_of_share(self) -> bool:
        return self.definition is not None and self.definition.interval in ("share", "f_score", "area")

    def degrees(self, rows: ArrayLike) -> Array:
        """The degrees of freedom, from the number of buckets that so many rows are expected to fill."""
        filled = np.round(BUCKETS * -np.expm1(-np.asarray(rows, dtype=float) / BUCKETS))
        return np.clip(np.fmin(filled, self.buckets) - 1, 1, None)

    def tail(self, count: ArrayLike = 1) -> Array:
        """The probability beyond one end of an interval, when `count` intervals must hold at once."""
        return (1 - self.confidence) / 2 / np.maximum(count, 1)


def widened(
    value: Array, bounds: ArrayLike, rows: ArrayLike, count: ArrayLike, level: IntervalMethod
) -> Array:
    """Lower and upper bounds, along a first axis, such that `count` intervals all hold at once.

    It starts from the bounds and not the replicates, so that it works on a stored run too.
    """
    from scipy.special import stdtrit

    bounds, degrees, definition = np.asarray(bounds, dtype=float), level.degrees(rows), level.definition
    if np.all(np.less_equal(count, 1)):
        return bounds
    growth = stdtrit(degrees, level.tail(count)) / stdtrit(degrees, level.tail())
    with np.errstate(all="ignore"):
        if definition is not None and level.is_of_share:
            forward, back = share_transform(definition)
            lower, upper = back(
                _clopper_pearson(np.clip(forward(value), 0, 1), forward(bounds), growth, count, level)
            )
        else:
            forward, back = TRANSFORMS.get(str(definition and definition.interval), TRANSFORMS["plain"])
            lower, upper = back(forward(value) + growth * (forward(bounds) - forward(value)))
    return np.array([np.minimum(lower, bounds[0]), np.maximum(upper, bounds[1])])


def widened_difference(
    lower: Array, upper: Array, rows: ArrayLike, count: ArrayLike, level: IntervalMethod
) -> Array:
    return widened((lower + upper) / 2, [lower, upper], rows, count, replace(level, definition=None))


def _clopper_pearson(
    share: Array, wilson: Array, growth: Array, count: ArrayLike, level: IntervalMethod
) -> Array:
    """Exact binomial bounds, for the trials behind Wilson's bounds. Those are too narrow in the far tail."""
    from scipy.special import betaincinv, ndtri

    z, tail = ndtri(level.tail()), level.tail(count)
    end = np.where(share < 0.5, wilson[1], wilson[0])
    # The number of trials was itself estimated, which matters more in the far tail.
    trials = ratio(z**2 * end * (1 - end), (end - share) ** 2) * (ndtri(tail) / z / growth) ** 2
    hits, misses = share * trials, (1 - share) * trials
    lower = np.where(hits == 0, 0, betaincinv(hits, misses + 1, tail))
    return np.array([lower, np.where(misses == 0, 1, 1 - betaincinv(misses, hits + 1, tail))])


def p_value_of(bounds: ArrayLike, rows: ArrayLike, level: IntervalMethod) -> Array:
    """The p-value of the paired test that gave these bounds on a difference. NaN if the bounds are equal."""
    from scipy.special import stdtr, stdtrit

    (lower, upper), degrees = np.asarray(bounds, dtype=float), level.degrees(rows)
    return 2 * stdtr(degrees, ratio(np.abs(upper + lower), upper - lower) * stdtrit(degrees, level.tail()))
