"""Scores how much worse a slice of the sample is, as a log-likelihood ratio, called its strength.

The strength only guides the search. The test on held-out rows decides what is reported.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.statistics.arrays import Array, ratio

_OUTLIER_SHARE = 0.001
_MIN_SKEW = 1e-3  # in standard deviations, where the formula is the normal one but for rounding
_LARGEST_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class SampledLosses:
    """The loss and the weight of each sampled row. A higher loss is worse."""

    loss: Array
    weight: Array  # the user's, times `stands_for`
    stands_for: Array  # how many rows of the table
    cluster: Array | None = None  # numbered from 0
    is_paired: bool = False  # the loss is a difference between two models


@dataclass(frozen=True, eq=False)
class SliceScorer:
    """Scores slices of the rows that are still searched, against the noise among those rows."""

    remaining: Array
    amounts: Array  # by row: its weight, its weighted loss above the centre, and the rows it stands for
    total: float  # weight
    variance: float  # of a weighted sum, for each unit of weight
    skew: float  # its third cumulant over its second
    is_about_mean: bool
    fewest_rows: float
    cluster: Array | None
    unit: float  # of the loss, in which all this is measured

    @classmethod
    def of(cls, sample: SampledLosses, remaining: Array, fewest_rows: float) -> SliceScorer:
        (loss, unit), (weight, _) = _compress_outliers(sample.loss), _compress_outliers(sample.weight)
        weight = weight * remaining
        total = float(weight.sum()) or 1.0
        mean = float((weight * loss).sum()) / total
        deviation = weight * (loss - mean)
        squares = deviation * deviation
        variance = float(squares.sum()) / total
        # Where the model is the better one overall, a slice must still be worse than the other model.
        centre = max(mean, 0.0) if sample.is_paired else mean
        skew = float(np.nan_to_num(ratio((squares * deviation).sum(), squares.sum())))
        amounts = np.array([weight, weight * (loss - centre), sample.stands_for * remaining])
        skew = max(skew, _MIN_SKEW * variance**0.5)
        return cls(
            remaining, amounts, total, variance, skew, centre == mean, fewest_rows, sample.cluster, unit
        )

    @property
    def has_spread(self) -> bool:
        return self.variance > 1e-24

    def strengths(self, sums: Array) -> Array:
        """The strength of each slice, from its sums of `amounts`. It is zero for a slice that is no
        candidate.

        It is the exponent in Bennett's inequality, which does not overrate a few rows with rare losses as a
        z-score would.
        """
        weight, excess, rows = sums
        share = weight / self.total
        counts = (excess > 0) & (weight > 0) & (rows >= self.fewest_rows) & (share <= _LARGEST_SHARE)
        noise = self.variance * weight[counts] * (1 - share[counts] * self.is_about_mean)
        relative, result = self.skew * excess[counts] / noise, np.zeros(weight.shape)
        result[counts] = noise / self.skew**2 * ((1 + relative) * np.log1p(relative) - relative)
        return result

    def strength(self, rows: Array) -> float:
        return float(self.strengths(self.amounts.compress(rows, axis=1).sum(axis=1, keepdims=True))[0])

    def contrast(self, inner: Array, outer: Array) -> float:
        """By how many standard errors the inner rows are worse than the other outer ones."""
        weight, excess, _ = self.amounts.compress(outer, axis=1)
        side = inner[outer] - ratio(weight[inner[outer]].sum(), weight.sum())
        influences = side * (excess - weight * ratio(excess.sum(), weight.sum()))
        if self.cluster is not None:
            influences = np.bincount(self.cluster[outer], influences)
        return float(np.nan_to_num(ratio(influences.sum(), np.sqrt((influences * influences).sum()))))

    def gap_for(self, strength: float, share: float) -> float:
        """How much worse a slice of this share must be to have that strength, in the loss's own units."""
        weight, excess, _ = self.amounts
        deviation = excess - weight * excess.sum() / self.total
        by_unit = deviation if self.cluster is None else np.bincount(self.cluster, deviation)
        inflation = max(float((by_unit * by_unit).sum()) / (self.variance * self.total), 1.0)
        gaps, weights = self.variance**0.5 * np.logspace(-4, 6, 1001), np.full(1001, share * self.total)
        gap_strengths = self.strengths(np.array([weights, weights * gaps * (1 - share), weights * np.inf]))
        return float(np.interp(strength * inflation, gap_strengths, gaps)) * self.unit


def _compress_outliers(values: Array) -> tuple[Array, float]:
    """Scale the values by their 99.9th percentile, with logarithmic growth beyond it.

    Returns that unit too.
    """
    sizes = np.abs(values[values != 0])
    limit = float(np.quantile(sizes, 1 - _OUTLIER_SHARE, method="lower")) if len(sizes) else 1.0
    beyond = np.log(np.maximum(np.abs(values), limit)) - np.log(limit)
    return np.clip(values, -limit, limit) / limit + np.sign(values) * beyond, limit
