"""Tests the candidates on the rows that the search did not see, and makes the table of those that hold."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.intervals.estimate import FEW_UNITS
from spark_eval.intervals.jackknife import FEWEST_DISAGREEMENTS, holm, standard_error, t_quantile
from spark_eval.statistics.arrays import Array, ratio, sum_of_others
from spark_eval.statistics.manifest import BUCKETS

OUTSIDE, INSIDE = 0, 1
# Those that so many rows or clusters fill. A slice with fewer is not tested.
_FEWEST_BUCKETS = round(-BUCKETS * np.expm1(-FEW_UNITS / BUCKETS))


@dataclass(frozen=True)
class CandidateSums:
    """By candidate, outside or inside it, in its usual `company` or not, and bucket of held-out rows.

    One more bucket, the last, has the half that was searched. All but the counts are weighted.
    """

    rows: Array
    weight: Array
    value: Array
    other_value: Array
    loss: Array
    size: Array  # of the model's own loss
    squares: Array  # of the losses' distances from their mean
    downside: Array  # the same, of those below it
    with_loss: Array  # rows

    @property
    def downside_share(self) -> float:
        return min(float(self.downside[0].sum() / self.squares[0].sum()), 1.0)

    def total(self, amounts: Array, side: int) -> Array:
        return amounts[:, side].sum(axis=(1, 2))

    def mean(self, amounts: Array, side: int) -> Array:
        return ratio(self.total(amounts, side), self.total(self.weight, side))


@dataclass(frozen=True)
class GapEstimate:
    """By candidate."""

    gap: Array
    error: Array  # NaN where too few rows or clusters were held out
    buckets: Array

    @property
    def p_value(self) -> Array:
        """Two-sided, as all of ours are. It is 1 for a slice that is not worse, or not tested."""
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            found = 2 * stdtr(np.maximum(self.buckets - 1, 1), -self.gap / self.error)
        return np.where(self.gap > 0, np.nan_to_num(found, nan=1.0), 1.0)


def verdicts(sums: CandidateSums, is_paired: bool, min_support: int, confidence: float) -> dict[str, Array]:
    """The table's numbers for every candidate, and `holds`."""
    rows, weight = sums.total(sums.rows, INSIDE), sums.total(sums.weight, INSIDE)
    gap = sums.mean(sums.loss, INSIDE) - (0 if is_paired else sums.mean(sums.loss, OUTSIDE))
    # It must stand out from the rest, also when it is compared with another model. And it must do so among
    # rows that other candidates treat alike, or it might only have borrowed their fault.
    tests = [
        _held_out_gap(sums, from_rest, in_any_company)
        for from_rest in ((False, True) if is_paired else (True,))
        for in_any_company in (True, False)
    ]
    p_value = holm(np.where(rows >= min_support, np.max([test.p_value for test in tests], axis=0), np.nan))
    holds = (p_value <= 1 - confidence) & (gap > 0)
    # Benjamini and Yekutieli's level, at which the intervals of those that were selected cover as stated.
    level = 1 - (1 - confidence) * max(holds.sum(), 1) / max((rows >= min_support).sum(), 1)
    reach = tests[0].error * t_quantile(level, tests[0].buckets)
    return {
        "rows": rows,
        "share": rows / sums.rows[0].sum(),
        "value": sums.mean(sums.value, INSIDE),
        "rest": sums.mean(sums.value, OUTSIDE),
        "gap": gap,
        "lower": np.minimum(tests[0].gap - reach, gap),
        "upper": np.maximum(tests[0].gap + reach, gap),
        "p_value": p_value,
        "excess": ratio(weight * gap, sums.size[0].sum()),
        "baseline_value": sums.mean(sums.other_value, INSIDE) if is_paired else np.full(len(rows), np.nan),
        "holds": holds,
    }


def _held_out_gap(sums: CandidateSums, from_rest: bool, in_any_company: bool) -> GapEstimate:
    """The mean loss inside, less that outside or else as it is, by the jackknife."""
    parts = slice(None) if in_any_company else slice(1)
    weight, loss, with_loss = (
        amounts[:, :, parts, :BUCKETS].sum(axis=2) for amounts in (sums.weight, sums.loss, sums.with_loss)
    )
    means = ratio(loss.sum(axis=-1), weight.sum(axis=-1))
    replicates = ratio(sum_of_others(loss), sum_of_others(weight))
    gap, of_gap, buckets = means[:, INSIDE], replicates[:, INSIDE], (weight[:, INSIDE] > 0).sum(axis=-1)
    if from_rest:
        gap, of_gap = gap - means[:, OUTSIDE], of_gap - replicates[:, OUTSIDE]
        buckets = (weight > 0).sum(axis=-1).min(axis=1)
    error = standard_error(of_gap, (weight.sum(axis=1) if from_rest else weight[:, INSIDE]) > 0)
    is_tested = buckets >= _FEWEST_BUCKETS
    if not from_rest:
        is_tested &= with_loss[:, INSIDE].sum(axis=-1) >= FEWEST_DISAGREEMENTS
    least = _least_error(weight, loss, sums.downside_share, from_rest)
    return GapEstimate(gap, np.where(is_tested, np.maximum(error, least), np.nan), buckets)


def _least_error(weight: Array, loss: Array, downside_share: float, from_rest: bool) -> Array:
    """By chance the inside may lack the rare good rows, or the outside the rare bad ones.

    The gap is then high, and that side shows too little spread. So each side gets at least its part of the
    variance that both have together. The arrays are by candidate, side and bucket.
    """
    weights, losses = weight.sum(axis=1), loss.sum(axis=1)
    pooled = standard_error(ratio(sum_of_others(losses), sum_of_others(weights)), weights > 0)
    shares = ratio(weight.sum(axis=-1), weights.sum(axis=-1, keepdims=True))
    outside = ratio(np.array(1 - downside_share), shares[:, OUTSIDE]) if from_rest else 0
    return pooled * np.sqrt(ratio(np.array(downside_share), shares[:, INSIDE]) + outside)
