"""The delete-one-bucket jackknife: standard errors, and the paired test of two models on the same rows."""

from __future__ import annotations

import numpy as np

from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.manifest import BUCKETS

MIN_DISAGREEMENTS = 10


def standard_error(replicates: Array, occupied: Array) -> Array:
    """Along the last axis.

    NaN with fewer than two buckets, or if the metric is undefined without one of them.
    """
    buckets = occupied.sum(axis=-1)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = ratio(np.where(occupied, replicates, 0).sum(axis=-1), buckets)
        squares = (np.where(occupied, replicates - mean[..., None], 0) ** 2).sum(axis=-1)
        error = np.sqrt(ratio(squares * (buckets - 1), buckets))
        # Replicates that differ only by rounding do not differ.
        error = np.where(error <= 1e-13 * np.abs(mean), 0.0, error)
    return np.where(buckets > 1, error, np.nan)


def skewness(replicates: Array, occupied: Array) -> Array:
    """The skewness of the estimate itself, along the last axis.

    A bucket that raises it lowers its replicate.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        mean = ratio(np.where(occupied, replicates, 0).sum(axis=-1), occupied.sum(axis=-1))
        pulls = np.where(occupied, mean[..., None] - replicates, 0)
        pulls = ratio(pulls, np.abs(pulls).max(axis=-1, keepdims=True))  # so that no cube overflows
        squares = pulls * pulls
        return ratio((squares * pulls).sum(axis=-1), squares.sum(axis=-1) ** 1.5)


def t_quantile(confidence: float, buckets: Array) -> Array:
    from scipy.special import stdtrit

    table = np.concatenate([[np.nan, np.nan], stdtrit(np.arange(1, BUCKETS), (1 + confidence) / 2)])
    return table[buckets]


def count_clusters(bits: Array) -> Array:
    """Estimate how many clusters set these bits, each hashing to one. Infinity once all bits are set."""
    size = bits.shape[-1] * 64
    set_bits = np.unpackbits(np.ascontiguousarray(bits).view(np.uint8), axis=-1).sum(axis=-1, dtype=np.int64)
    with np.errstate(divide="ignore"):
        return np.round(-size * np.log1p(-set_bits / size))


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
    """A lower bound on the number of rows on which two models disagree, from their tallies by bucket."""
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
