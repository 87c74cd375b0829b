"""The multilabel metrics, apart from those that multiclass has too."""

from __future__ import annotations

from typing import Any

from spark_eval.metrics.auc import OF_SCORES, macro_of_ranks, without_some_class
from spark_eval.metrics.classification import average, pooled
from spark_eval.metrics.registry import (
    HIGHER,
    LOWER,
    MULTILABEL,
    MetricDefinition,
    family,
    mean_metric,
    metric,
)
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.counts import ClassCounts, Counts
from spark_eval.statistics.measures import Term
from spark_eval.statistics.ranks import AVERAGE_PRECISION, Ranks
from spark_eval.statistics.sums import Sums

# A row's fields count its classes: the true ones, the predicted ones, and those that are both.
_WRONG = "{true} + {flagged} - 2 * {hits}"
_EXACT = Term("exact_sets", f"{_WRONG} = 0", "count")
_OF_ROW = {
    "precision": ("{hits}", "{flagged}", "no predicted class"),
    "recall": ("{hits}", "{true}", "no true class"),
    "f1": ("2 * {hits}", "{true} + {flagged}", "no class, true or predicted,"),
    "jaccard": ("{hits}", "{true} + {flagged} - {hits}", "no class, true or predicted,"),
}
NO_CLASS = "no class is true or predicted"
_MACRO: dict[str, Any] = {"needs": ClassCounts, "interval": "macro"}
_OF_ALL_CLASSES: dict[str, Any] = {"needs": ClassCounts, "interval": "share", "is_graded": True}


@metric(HIGHER, MULTILABEL, needs=Sums, terms=(_EXACT,), interval="share", mean_of=_EXACT.sql)
def subset_accuracy(sums: Sums) -> Array:
    return sums.mean(_EXACT)


@metric(LOWER, MULTILABEL, mean_of=f"({_WRONG}) / {{classes}}", **_OF_ALL_CLASSES)
def hamming_loss(counts: ClassCounts) -> Array:
    every = pooled(counts)
    return ratio(every.fp + every.fn, every.total)


@metric(
    HIGHER,
    MULTILABEL,
    needs=Counts,
    interval="f_score",
    is_jaccard=True,
    support="positives",
    rests_on_positives=True,
    undefined="no row is positive or was predicted positive",
)
def jaccard(counts: Counts) -> Array:
    return ratio(counts.tp, counts.flagged + counts.fn)


@metric(HIGHER, MULTILABEL, undefined=NO_CLASS, **_OF_ALL_CLASSES)
def jaccard_micro(counts: ClassCounts) -> Array:
    return jaccard(pooled(counts))


@metric(HIGHER, MULTILABEL, undefined=NO_CLASS, **_MACRO)
def jaccard_macro(counts: ClassCounts) -> Array:
    return average(jaccard, counts, counts.present)


@metric(HIGHER, MULTILABEL, undefined="no class is true", **_MACRO)
def jaccard_weighted(counts: ClassCounts) -> Array:
    return average(jaccard, counts, counts.each.positives)


def _of_samples(name: str) -> MetricDefinition:
    part, whole, lacking = _OF_ROW[name.removesuffix("_samples")]
    value = Term(name, f"IF({whole} = 0, 0D, {part} / ({whole}))")
    void = Term(f"undefined {name}", f"{whole} = 0", "count")
    caveat = (lambda sums: sums[void] > 0, f"a row with {lacking} counts as 0")
    return mean_metric(
        name, value, HIGHER, MULTILABEL, "share", further=(void,), is_graded=True, caveat=caveat
    )


for _kind in _OF_ROW:
    family(f"{_kind}_samples", f"{_kind}_samples", MULTILABEL)(_of_samples)


@metric(
    HIGHER,
    MULTILABEL,
    terms=(AVERAGE_PRECISION,),
    interval="macro",
    undefined="no class is true",
    caveat=without_some_class(AVERAGE_PRECISION),
    **OF_SCORES,
)
def average_precision_macro(ranks: Ranks) -> Array:
    return macro_of_ranks(ranks[AVERAGE_PRECISION])
