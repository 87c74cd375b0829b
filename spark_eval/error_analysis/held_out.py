"""Measures the candidates on all rows, and tests them on the half that the search did not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.error_analysis.conditions import rule_for_plan
from spark_eval.error_analysis.losses import RowLosses
from spark_eval.error_analysis.sampling import HELD_OUT_BUCKET, SAMPLE_CHECKSUM, Sample
from spark_eval.error_analysis.search import ProposedSlice
from spark_eval.intervals.estimate import FEW_UNITS
from spark_eval.intervals.jackknife import MIN_DISAGREEMENTS, holm, standard_error, t_quantile
from spark_eval.spark.columns import literal
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.hashing import Fingerprint, require_same_rows
from spark_eval.statistics.arrays import Array, ratio, sum_of_others
from spark_eval.statistics.manifest import BUCKETS

OUTSIDE, INSIDE = 0, 1
# The number of buckets that FEW_UNITS rows or clusters fill. A slice with fewer is not tested.
_MIN_BUCKETS = round(-BUCKETS * np.expm1(-FEW_UNITS / BUCKETS))


@dataclass(frozen=True)
class CandidateSums:
    """Sums by candidate, by outside or inside it, by its usual overlap or another, and by held-out bucket.

    One more bucket, the last, has the half that was searched. All sums but the counts are weighted.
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
        """The two-sided p-value. It is 1 for a slice that is not worse, or not tested."""
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = 2 * stdtr(np.maximum(self.buckets - 1, 1), -self.gap / self.error)
        return np.where(self.gap > 0, np.nan_to_num(p_values, nan=1.0), 1.0)


def verdicts(sums: CandidateSums, is_paired: bool, min_support: int, confidence: float) -> dict[str, Array]:
    """The numbers of the findings table for every candidate, and `holds`, which says whether it passed the
    test.
    """
    rows, weight = sums.total(sums.rows, INSIDE), sums.total(sums.weight, INSIDE)
    gap = sums.mean(sums.loss, INSIDE) - (0 if is_paired else sums.mean(sums.loss, OUTSIDE))
    # A slice must be worse than the rest, also when it is compared with another model. It must be so among
    # rows that its confounders treat alike, too.
    tests = [
        _held_out_gap(sums, from_rest, in_any_overlap)
        for from_rest in ((False, True) if is_paired else (True,))
        for in_any_overlap in (True, False)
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


def _held_out_gap(sums: CandidateSums, from_rest: bool, in_any_overlap: bool) -> GapEstimate:
    """The mean loss inside, with `from_rest` minus that outside, and its jackknife standard error."""
    parts = slice(None) if in_any_overlap else slice(1)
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
    is_tested = buckets >= _MIN_BUCKETS
    if not from_rest:
        is_tested &= with_loss[:, INSIDE].sum(axis=-1) >= MIN_DISAGREEMENTS
    least = _least_error(weight, loss, sums.downside_share, from_rest)
    return GapEstimate(gap, np.where(is_tested, np.maximum(error, least), np.nan), buckets)


def _least_error(weight: Array, loss: Array, downside_share: float, from_rest: bool) -> Array:
    """A lower bound on the standard error. The arrays are by candidate, side and bucket.

    By chance the inside may lack the rare good rows, or the outside the rare bad ones. The gap is then too
    high, and that side's variance too low. So each side gets at least its part of the pooled variance.
    """
    weights, losses = weight.sum(axis=1), loss.sum(axis=1)
    pooled = standard_error(ratio(sum_of_others(losses), sum_of_others(weights)), weights > 0)
    shares = ratio(weight.sum(axis=-1), weights.sum(axis=-1, keepdims=True))
    outside = ratio(np.array(1 - downside_share), shares[:, OUTSIDE]) if from_rest else 0
    return pooled * np.sqrt(ratio(np.array(downside_share), shares[:, INSIDE]) + outside)


def measure(losses: RowLosses, sample: Sample, proposed: Sequence[ProposedSlice]) -> CandidateSums:
    """Compute the sums in one aggregate. Rows are grouped by a bit mask of their candidates, so more cost
    little.
    """
    members = " + ".join(
        f"IF({rule_for_plan(candidate.rule)}, {2**index}L, 0L)" for index, candidate in enumerate(proposed)
    )
    distance = f"(loss - {literal(losses.mean_loss)})"
    terms = {
        "rows": "1L",
        "weight": "weight",
        "value": "weight * value",
        "other_value": "0D" if losses.against is None else "weight * other_value",
        "loss": "weight * loss",
        "size": f"weight * abs({losses.model_loss_sql})",
        "squares": f"weight * {distance} * {distance}",
        "downside": f"weight * {distance} * least({distance}, 0D)",
        "with_loss": "IF(loss != 0, 1L, 0L)",
    }
    checks = {"sampled": "IF(is_sampled, 1L, 0L)", "checksum": f"IF(is_sampled, {SAMPLE_CHECKSUM}, 0)"}
    cells = sample.df.groupBy(
        F.expr(members).alias("members"), F.expr(HELD_OUT_BUCKET).alias("held_out")
    ).agg(*(F.expr(f"sum({sql})").alias(f"total_{name}") for name, sql in (terms | checks).items()))
    overlaps = ", ".join(
        f"struct({index}, {literal(candidate.confounders)}, {literal(candidate.usual_overlap)})"
        for index, candidate in enumerate(proposed)
    )
    of_each = cells.selectExpr("*", f"inline(array({overlaps})) AS (candidate, confounders, usual_overlap)")
    keys = {
        "candidate": "candidate",
        "is_inside": "int(shiftright(members, candidate) & 1)",
        "has_other_overlap": "int((members & confounders) != usual_overlap)",
        "bucket_or_searched": f"coalesce(held_out, {BUCKETS})",
    }
    grouped = of_each.groupBy(*(F.expr(sql).alias(name) for name, sql in keys.items()))
    table = collect_arrow(grouped.agg(*(F.sum(f"total_{name}").alias(name) for name in terms | checks)))

    sums = {name: np.zeros((len(proposed), 2, 2, BUCKETS + 1)) for name in terms | checks}
    for name, array in sums.items():
        array[tuple(table[key].to_numpy() for key in keys)] = table[name].to_numpy()
    require_same_rows(sample.fingerprint, Fingerprint(*(int(sums.pop(name)[0].sum()) for name in checks)))
    if not 0 < sums["squares"].sum() < np.inf:
        raise SparkEvalError(
            f"The rows' {losses.definition.name} is too large or too small to be squared, as the test needs. "
            "Use other units for the label or the weights."
        )
    return CandidateSums(**sums)
