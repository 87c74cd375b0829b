"""rank_changes(): the models that two metrics, or two results, put in opposite order."""

from __future__ import annotations

from itertools import permutations
from typing import Any, NamedTuple

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.arguments import require_texts
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import is_close
from spark_eval.decisions.candidates import OffersCandidates, candidates_in, find_source
from spark_eval.decisions.user_tables import is_table
from spark_eval.evaluation.metric_values import Objective
from spark_eval.evaluation.result import Evaluation
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.grammar import parse_metric


class RankChange(NamedTuple):
    """`winner` beats `other_winner` by `margin` on one metric, and loses by `other_margin` on the other."""

    winner: str
    other_winner: str
    margin: float
    other_margin: float
    dataset: str


def rank_changes(
    result: Evaluation | OffersCandidates | DataFrame | pd.DataFrame,
    metric: str,
    other_metric: str | None = None,
    *,
    other: Evaluation | OffersCandidates | DataFrame | pd.DataFrame | None = None,
    dataset: Any = None,
) -> list[RankChange]:
    """The pairs of models that are ordered one way by `metric`, and the other way by a second view.

    That view is `other_metric`, the result `other`, or both. A tie or a null orders nothing.

    Args:
        result: Anything that `select` takes.
        metric: The metric of the first view. `recall[cat]` names a class.
        other_metric: The metric of the second view. By default, the same.
        other: The result of the second view. By default, the same.
        dataset: The dataset to compare on. By default, every dataset that both results have.

    Returns:
        A `RankChange` for each such pair and dataset.

    Raises:
        SparkEvalError: With no second view, or fewer than two models that both views have.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"], threshold={"old": 0.7})
        >>> (change,) = se.rank_changes(result, "recall", "precision")
        >>> change.winner, change.other_winner
        ('new', 'old')
    """
    if other_metric is None and other is None:
        raise SparkEvalError("Give a second metric, or a second result as other=, to compare the order with.")
    require_texts(other_metric=other_metric)
    if other is not None and not (is_table(other) or isinstance(other, Evaluation | OffersCandidates)):
        raise SparkEvalError(
            f"other must be a result or a table, like the first, not {type(other).__name__}."
        )
    other = result if other is None else other
    changes = []
    for name in _datasets(result, other, dataset):
        dataset_name, first = _merits(result, metric, name)
        _, second = _merits(other, metric if other_metric is None else other_metric, name)
        models = [model for model in first if model in second]
        if len(models) < 2:
            raise SparkEvalError(
                f"An order needs two models that both sides have. "
                f"They have {listing(first)}, and {listing(second)}."
            )
        for a, b in permutations(models, 2):
            opposite = first[a] > first[b] and second[b] > second[a]
            if opposite and not (is_close(first[a], first[b]) or is_close(second[a], second[b])):
                changes.append(RankChange(a, b, first[a] - first[b], second[b] - second[a], dataset_name))
    return changes


def _datasets(result: Any, other: Any, dataset: Any) -> list[Any]:
    if dataset is not None or not (isinstance(result, Evaluation) and isinstance(other, Evaluation)):
        return [dataset]
    ours, theirs = result.settings.datasets, other.settings.datasets
    # If they have none in common, each must have exactly one, whatever its name.
    return [name for name in ours if name in theirs] or [None]


def _merits(result: Any, metric: str, dataset: Any) -> tuple[str, dict[str, float]]:
    """The dataset's name, and each model's value of the metric, turned so that higher is better."""
    candidates = candidates_in(result, dataset)
    source, scope = find_source(Scope(*parse_metric(metric, "metric")), candidates.source)
    direction = source.directions[scope.metric]
    if direction is None:
        raise SparkEvalError(
            f"It is not known whether a higher or a lower {metric!r} is better. "
            "Use a built-in metric's name, or evaluate it as an se.Metric with a direction."
        )
    goodness_values = Objective(source, scope, direction).goodness_values.tolist()
    return candidates.dataset, dict(zip(source.models, goodness_values, strict=True))
