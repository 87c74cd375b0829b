"""Metrics of the whole confusion matrix."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from spark_eval.metrics.binary import f1, precision, recall
from spark_eval.metrics.directions import HIGHER, LOWER
from spark_eval.metrics.registry import AVERAGED, CLASSIFICATION, metric
from spark_eval.statistics.arrays import Array, ratio, sum_of_others
from spark_eval.statistics.counts import ClassCounts, Counts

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
