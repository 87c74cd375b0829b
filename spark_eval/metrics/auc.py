"""AUC, and the other metrics that need sorted scores.

The sorted pass computes the terms that they declare.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from spark_eval.metrics.binary import NO_POSITIVE
from spark_eval.metrics.registry import AVERAGED, BINARY, HIGHER, LOWER, REGRESSION, metric
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.measures import Term
from spark_eval.statistics.ranks import AVERAGE_PRECISION, KS, MEDIAN, ROC_AUC, Ranks

OF_SCORES: dict[str, Any] = {"needs": Ranks, "reads": "scores"}
ONE_CLASS = "only one class is present"
OF_BOTH_CLASSES: dict[str, Any] = {**OF_SCORES, "undefined": ONE_CLASS, "ignores_class_mix": True}


@metric(HIGHER, BINARY, terms=(ROC_AUC,), interval="area", **OF_BOTH_CLASSES)
def roc_auc(ranks: Ranks) -> Array:
    return ranks[ROC_AUC]


@metric(HIGHER, BINARY, terms=(ROC_AUC,), interval="area", span=(-1.0, 1.0), **OF_BOTH_CLASSES)
def gini(ranks: Ranks) -> Array:
    return 2 * ranks[ROC_AUC] - 1


@metric(
    HIGHER,
    BINARY,
    terms=(AVERAGE_PRECISION,),
    interval="share",
    support="positives",
    rests_on_positives=True,
    undefined=NO_POSITIVE,
    **OF_SCORES,
)
def average_precision(ranks: Ranks) -> Array:
    return ranks[AVERAGE_PRECISION]


@metric(HIGHER, BINARY, terms=(KS,), interval=None, **OF_BOTH_CLASSES)
def ks(ranks: Ranks) -> Array:
    return ranks[KS]


def without_some_class(term: Term) -> tuple[Callable[[Ranks], Array], str]:
    return lambda ranks: np.isnan(ranks[term]).any(axis=-1), "classes with no row here are left out"


def macro_of_ranks(by_class: Array) -> Array:
    return ratio(np.nansum(by_class, axis=-1), np.isfinite(by_class).sum(axis=-1))


@metric(
    HIGHER,
    AVERAGED,
    terms=(ROC_AUC,),
    interval="macro",
    undefined=ONE_CLASS,
    caveat=without_some_class(ROC_AUC),
    **OF_SCORES,
)
def roc_auc_macro(ranks: Ranks) -> Array:
    return macro_of_ranks(ranks[ROC_AUC])


@metric(LOWER, REGRESSION, needs=Ranks, terms=(MEDIAN,), interval=None)
def median_absolute_error(ranks: Ranks) -> Array:
    return ranks[MEDIAN]
