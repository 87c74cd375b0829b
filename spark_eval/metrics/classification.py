"""Metrics of a whole classifier: those of its confusion matrix, and the losses of its probabilities."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.binary import f1, precision, recall
from spark_eval.metrics.registry import (
    AVERAGED,
    BINARY,
    CLASSIFICATION,
    HIGHER,
    LOWER,
    MULTICLASS,
    MetricDefinition,
    family,
    mean_metric,
    metric,
)
from spark_eval.statistics.arrays import Array, ratio, sum_of_others
from spark_eval.statistics.counts import ClassCounts, Counts
from spark_eval.statistics.measures import Term
from spark_eval.statistics.sums import Sums

PerClass = Callable[[Counts], Array]
_SHARE = {"needs": ClassCounts, "interval": "share"}
_MACRO = {"needs": ClassCounts, "interval": "macro"}
_CORRELATION = {"needs": ClassCounts, "interval": "correlation"}


@metric(HIGHER, CLASSIFICATION, mean_of="NOT {is_wrong}", **_SHARE)
def accuracy(counts: ClassCounts) -> Array:
    return ratio(counts.each.tp.sum(axis=-1), counts.total)


@metric(LOWER, CLASSIFICATION, mean_of="{is_wrong}", **_SHARE)
def error(counts: ClassCounts) -> Array:
    return ratio(counts.each.fn.sum(axis=-1), counts.total)


@metric(HIGHER, CLASSIFICATION, **_MACRO)
def balanced_accuracy(counts: ClassCounts) -> Array:
    return average(recall, counts, counts.each.positives > 0)


def _near_one(counts: ClassCounts) -> Counts:
    """The counts scaled to about 1 by a power of two, which is exact, so that no product overflows."""
    _, exponent = np.frexp(counts.total)
    return counts.each.map(lambda cells: np.ldexp(cells, -exponent[..., None]))


def _agreement(each: Counts) -> Array:
    """Agreement beyond chance, times the squared total, in a form where no large terms cancel."""
    return (each.tp * each.tn - each.fp * each.fn).sum(axis=-1)


def _unlike_pairs(first: Array, second: Array) -> Array:
    return (first * sum_of_others(second)).sum(axis=-1)


@metric(HIGHER, CLASSIFICATION, undefined="the labels or the predictions are all one class", **_CORRELATION)
def mcc(counts: ClassCounts) -> Array:
    each = _near_one(counts)
    actual, predicted = each.positives, each.flagged
    spread = np.sqrt(_unlike_pairs(actual, actual)) * np.sqrt(_unlike_pairs(predicted, predicted))
    return np.clip(ratio(_agreement(each), spread), -1, 1)


@metric(HIGHER, CLASSIFICATION, undefined="the labels and the predictions are all one class", **_CORRELATION)
def kappa(counts: ClassCounts) -> Array:
    each = _near_one(counts)
    return ratio(_agreement(each), _unlike_pairs(each.positives, each.flagged))


@metric(LOWER, CLASSIFICATION, needs=ClassCounts, interval="log", reads_costs=True, mean_of="{cost}")
def expected_cost(counts: ClassCounts) -> Array:
    return ratio(counts.cost, counts.total)


def average(per_class: PerClass, counts: ClassCounts, weights: Array) -> Array:
    """The weighted mean of a per-class metric, in which an undefined value counts as 0."""
    return ratio((np.nan_to_num(per_class(counts.each)) * weights).sum(axis=-1), weights.sum(axis=-1))


def _counted_as_zero(per_class: PerClass, reason: str) -> tuple[Callable[[ClassCounts], Array], str]:
    def applies(counts: ClassCounts) -> Array:
        return (np.isnan(per_class(counts.each)) & counts.present).any(axis=-1)

    return applies, f"a class that {reason} counts as 0"


_NEVER_PREDICTED = _counted_as_zero(precision, "was never predicted")


@metric(HIGHER, AVERAGED, caveat=_NEVER_PREDICTED, **_MACRO)
def precision_macro(counts: ClassCounts) -> Array:
    return average(precision, counts, counts.present)


@metric(HIGHER, AVERAGED, caveat=_counted_as_zero(recall, "is predicted but never true"), **_MACRO)
def recall_macro(counts: ClassCounts) -> Array:
    return average(recall, counts, counts.present)


@metric(HIGHER, AVERAGED, **_MACRO)
def f1_macro(counts: ClassCounts) -> Array:
    return average(f1, counts, counts.present)


@metric(HIGHER, AVERAGED, caveat=_NEVER_PREDICTED, **_MACRO)
def precision_weighted(counts: ClassCounts) -> Array:
    return average(precision, counts, counts.each.positives)


@metric(HIGHER, AVERAGED, **_SHARE)
def recall_weighted(counts: ClassCounts) -> Array:
    return average(recall, counts, counts.each.positives)


@metric(HIGHER, AVERAGED, **_MACRO)
def f1_weighted(counts: ClassCounts) -> Array:
    return average(f1, counts, counts.each.positives)


def pooled(counts: ClassCounts) -> Counts:
    """The counts summed over all classes, for micro averages."""
    return counts.each.map(lambda cells: cells.sum(axis=-1))


@metric(HIGHER, AVERAGED, **_SHARE)
def precision_micro(counts: ClassCounts) -> Array:
    return precision(pooled(counts))


@metric(HIGHER, AVERAGED, **_SHARE)
def recall_micro(counts: ClassCounts) -> Array:
    return recall(pooled(counts))


@metric(HIGHER, AVERAGED, **_SHARE)
def f1_micro(counts: ClassCounts) -> Array:
    return f1(pooled(counts))


MAX_BINS = 100
CALIBRATION_BINS = 10
_OF_PROBABILITIES = {"needs": Sums, "interval": "log", "reads": "probabilities"}

# Clipped as in scikit-learn. NaN, which marks a score that is not a probability, survives `greatest`.
_LOG = f"ln(greatest({{true_probability}}, {float(np.finfo(float).eps)!r}D))"
LOG_LIKELIHOOD = Term("log_likelihood", _LOG)
BRIER = Term("brier", "{brier}")
POSITIVES = Term("positives", "IF({is_positive}, 1D, 0D)")
NEGATIVES = Term("negatives", "IF({is_positive}, 0D, 1D)")
POSITIVES_LOG = Term("log_likelihood_of_positives", f"IF({{is_positive}}, {_LOG}, 0D)")
NEGATIVES_LOG = Term("log_likelihood_of_negatives", f"IF({{is_positive}}, 0D, {_LOG})")


@metric(LOWER, CLASSIFICATION, terms=(LOG_LIKELIHOOD,), mean_of=f"0D - {_LOG}", **_OF_PROBABILITIES)
def log_loss(sums: Sums) -> Array:
    return -sums.mean(LOG_LIKELIHOOD)


@metric(LOWER, CLASSIFICATION, terms=(BRIER,), mean_of=BRIER.sql, **_OF_PROBABILITIES)
def brier(sums: Sums) -> Array:
    return sums.mean(BRIER)


@metric(
    LOWER,
    BINARY,
    terms=(POSITIVES, POSITIVES_LOG, NEGATIVES, NEGATIVES_LOG),
    ignores_class_mix=True,
    **_OF_PROBABILITIES,
)
def balanced_log_loss(sums: Sums) -> Array:
    by_class = [ratio(sums[POSITIVES_LOG], sums[POSITIVES]), ratio(sums[NEGATIVES_LOG], sums[NEGATIVES])]
    return -ratio(np.nansum(by_class, axis=0), np.isfinite(by_class).sum(axis=0))


def inner_bin_edges(bins: int) -> Array:
    """A score on an edge belongs to the bin below, as in scikit-learn's calibration_curve."""
    return np.linspace(0, 1, bins + 1)[1:-1]


@family("ece_<bins>", r"ece_(\d{1,9})", BINARY)
def _ece_with(name: str, bins: str) -> MetricDefinition:
    if not 1 <= int(bins) <= MAX_BINS:
        raise SparkEvalError(f"{name} asks for {bins} bins. Choose 1 to {MAX_BINS}.")
    edges = [-1.0, *inner_bin_edges(int(bins)).tolist(), 1.0]
    gaps = tuple(
        Term(
            f"calibration_gap({low!r}, {high!r}]",
            f"IF({{score}} > {low!r}D AND {{score}} <= {high!r}D, {POSITIVES.sql} - {{score}}, 0D)",
        )
        for low, high in pairwise(edges)
    )

    def formula(sums: Sums) -> Array:
        return ratio(np.abs([sums[gap] for gap in gaps]).sum(axis=0), sums.total)

    return MetricDefinition(
        name, formula, LOWER, BINARY, Sums, interval=None, reads="probabilities", terms=gaps
    )


@family("ece", "ece", BINARY)
def _ece(name: str) -> MetricDefinition:
    return _ece_with(name, str(CALIBRATION_BINS))


@family("top_<k>_accuracy", r"top_([1-9]\d{0,5})_accuracy", MULTICLASS)
def _top_k_accuracy(name: str, k: str) -> MetricDefinition:
    hit = Term(f"in_top_{int(k)}", f"IF({{true_rank}} < {int(k)}, 1D, 0D)")
    return mean_metric(name, hit, HIGHER, MULTICLASS, "share", reads="scores")
