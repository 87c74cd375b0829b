"""Metrics of one class against the rest. In a multiclass task they have a value for each class."""

from __future__ import annotations

from functools import partial
from typing import Any

from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.registry import (
    BINARY,
    BY_CLASS,
    HIGHER,
    LOWER,
    NEITHER,
    MetricDefinition,
    family,
    metric,
)
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.counts import Counts

NO_POSITIVE = "no row is positive"
NO_NEGATIVE = "no row is negative"
_SHARE = {"needs": Counts, "interval": "share"}
_COUNT = {"needs": Counts, "interval": "count", "weighted": False, "depends_on_size": True}
_F_SCORE: dict[str, Any] = {
    "needs": Counts,
    "interval": "f_score",
    "support": "positives",
    "rests_on_positives": True,
    "undefined": "no row is positive or was predicted positive",
}


@metric(
    HIGHER,
    BY_CLASS,
    support="flagged",
    rests_on_positives=True,
    undefined="no row was predicted positive",
    **_SHARE,
)
def precision(counts: Counts) -> Array:
    return ratio(counts.tp, counts.flagged)


@metric(HIGHER, BY_CLASS, support="positives", rests_on_positives=True, undefined=NO_POSITIVE, **_SHARE)
def recall(counts: Counts) -> Array:
    return ratio(counts.tp, counts.positives)


def f_score(counts: Counts, beta: float = 1.0) -> Array:
    hits = (1 + beta**2) * counts.tp
    return ratio(hits, hits + beta**2 * counts.fn + counts.fp)


@metric(HIGHER, BY_CLASS, **_F_SCORE)
def f1(counts: Counts) -> Array:
    return f_score(counts)


@family("f<beta>", r"f(\d{1,3}(?:\.\d+)?)", BY_CLASS)
def _f_beta(name: str, beta: str) -> MetricDefinition:
    if float(beta) == 0:
        raise SparkEvalError(f"The beta of {name} must be above 0. For beta 0, ask for precision.")
    return MetricDefinition(name, partial(f_score, beta=float(beta)), HIGHER, BY_CLASS, **_F_SCORE)


@metric(HIGHER, BINARY, support="negatives", undefined=NO_NEGATIVE, **_SHARE)
def specificity(counts: Counts) -> Array:
    return ratio(counts.tn, counts.negatives)


@metric(LOWER, BINARY, support="negatives", undefined=NO_NEGATIVE, **_SHARE)
def false_positive_rate(counts: Counts) -> Array:
    return ratio(counts.fp, counts.negatives)


@metric(LOWER, BINARY, support="positives", rests_on_positives=True, undefined=NO_POSITIVE, **_SHARE)
def false_negative_rate(counts: Counts) -> Array:
    return ratio(counts.fn, counts.positives)


@metric(HIGHER, BINARY, support="unflagged", undefined="no row was predicted negative", **_SHARE)
def negative_predictive_value(counts: Counts) -> Array:
    return ratio(counts.tn, counts.unflagged)


@metric(NEITHER, BINARY, needs_labels=False, mean_of="{flagged}", **_SHARE)
def selection_rate(counts: Counts) -> Array:
    return ratio(counts.flagged, counts.total)


@metric(HIGHER, BINARY, support="positives", **_COUNT)
def true_positives(counts: Counts) -> Array:
    return counts.tp


@metric(LOWER, BINARY, support="negatives", **_COUNT)
def false_positives(counts: Counts) -> Array:
    return counts.fp


@metric(LOWER, BINARY, support="positives", **_COUNT)
def false_negatives(counts: Counts) -> Array:
    return counts.fn


@metric(HIGHER, BINARY, support="negatives", **_COUNT)
def true_negatives(counts: Counts) -> Array:
    return counts.tn


@metric(LOWER, BINARY, support="negatives", per_day=True, **_COUNT)
def false_positives_per_day(counts: Counts) -> Array:
    return counts.fp
