"""Metrics that are sums over a classifier's scores."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.directions import HIGHER, LOWER
from spark_eval.metrics.registry import (
    BINARY,
    CLASSIFICATION,
    MULTICLASS,
    MetricDefinition,
    family,
    mean_metric,
    metric,
)
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.measures import Term
from spark_eval.statistics.sums import Sums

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
