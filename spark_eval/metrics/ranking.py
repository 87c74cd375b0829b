"""Metrics that need a sort. aggregation/ranks.py finds their values."""

from __future__ import annotations

import numpy as np

from spark_eval.metrics.binary import NO_POSITIVE
from spark_eval.metrics.registry import BINARY, HIGHER, LOWER, MULTICLASS, REGRESSION, metric
from spark_eval.metrics.statistics import Array, Ranks, ratio

_OF_SCORES = {"needs": Ranks, "reads": "scores"}
ONE_CLASS = "only one class is present"


@metric(HIGHER, BINARY, interval="area", undefined=ONE_CLASS, **_OF_SCORES)
def roc_auc(ranks: Ranks) -> Array:
    return ranks.roc_auc


@metric(
    HIGHER,
    BINARY,
    interval="share",
    support="positives",
    rests_on_positives=True,
    undefined=NO_POSITIVE,
    **_OF_SCORES,
)
def average_precision(ranks: Ranks) -> Array:
    return ranks.average_precision


@metric(HIGHER, BINARY, interval=None, undefined=ONE_CLASS, **_OF_SCORES)
def ks(ranks: Ranks) -> Array:
    return ranks.ks


@metric(
    HIGHER,
    MULTICLASS,
    interval="macro",
    undefined=ONE_CLASS,
    caveat=(lambda ranks: np.isnan(ranks.roc_auc).any(axis=-1), "classes with no row here are left out"),
    **_OF_SCORES,
)
def roc_auc_macro(ranks: Ranks) -> Array:
    return ratio(np.nansum(ranks.roc_auc, axis=-1), np.isfinite(ranks.roc_auc).sum(axis=-1))


@metric(LOWER, REGRESSION, needs=Ranks, interval=None)
def median_absolute_error(ranks: Ranks) -> Array:
    return ranks.median
