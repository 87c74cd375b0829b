"""The difference between two models on the same rows."""

from __future__ import annotations

import numpy as np

from spark_eval.intervals.jackknife import standard_error, t_quantile
from spark_eval.statistics.arrays import Array, ratio

FEWEST_DISAGREEMENTS = 10


def paired_test(difference: Array, replicates: Array, occupied: Array, confidence: float) -> Array:
    """Lower bound, upper bound and two-sided p-value, from the replicates of the difference."""
    from scipy.special import stdtr

    buckets = occupied.sum(axis=-1)
    error = standard_error(replicates, occupied)
    reach = error * t_quantile(confidence, buckets)
    by_t = 2 * stdtr(np.maximum(buckets - 1, 1), -np.abs(ratio(difference, error)))
    # With no spread at all, every bucket sides with the same model: a sign test.
    by_signs = np.where(difference == 0, 1.0, 2.0 ** (1 - buckets))
    return np.array([difference - reach, difference + reach, np.where(error == 0, by_signs, by_t)])


def least_disagreements(tallies: Array, others: Array, count_rows: bool) -> Array:
    """On at least how many rows two models disagree, going by their tallies per bucket."""
    if count_rows:
        return np.abs(tallies - others).sum(axis=-1)
    return (~np.isclose(tallies, others, rtol=1e-12, atol=0, equal_nan=True)).sum(axis=-1)


def holm(p_values: Array) -> Array:
    """Holm's step-down adjustment over all the p-values that are not NaN."""
    flat = p_values.ravel().copy()
    tested = np.flatnonzero(~np.isnan(flat))
    order = tested[np.argsort(flat[tested])]
    flat[order] = np.minimum(np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1)), 1)
    return flat.reshape(p_values.shape)
