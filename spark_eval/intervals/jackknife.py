"""The delete-one-bucket jackknife. It supplies a standard error, and nothing else."""

from __future__ import annotations

import numpy as np

from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.manifest import BUCKETS


def standard_error(replicates: Array, occupied: Array) -> Array:
    """Along the last axis. NaN with under two buckets, or if the metric is undefined without one of them."""
    buckets = occupied.sum(axis=-1)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = ratio(np.where(occupied, replicates, 0).sum(axis=-1), buckets)
        squares = (np.where(occupied, replicates - mean[..., None], 0) ** 2).sum(axis=-1)
        error = np.sqrt(ratio(squares * (buckets - 1), buckets))
        # Replicates that differ only by rounding do not differ.
        error = np.where(error <= 1e-13 * np.abs(mean), 0.0, error)
    return np.where(buckets > 1, error, np.nan)


def skewness(replicates: Array, occupied: Array) -> Array:
    """Of the estimate itself, along the last axis. A bucket that raises it lowers its replicate."""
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
    """About how many clusters set these bits, one each by hash; infinity past what the bits can tell."""
    size = bits.shape[-1] * 64
    set_bits = np.unpackbits(np.ascontiguousarray(bits).view(np.uint8), axis=-1).sum(axis=-1, dtype=np.int64)
    with np.errstate(divide="ignore"):
        return np.round(-size * np.log1p(-set_bits / size))
