"""The models that a choice is among, with their metrics, from whatever the user passed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession

from spark_eval.core.columns import is_spark_frame
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import spelled_as
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.decisions.sources.metric_source import MetricSource
from spark_eval.decisions.sources.user_tables import is_table, user_table
from spark_eval.evaluation.result import Evaluation
from spark_eval.metrics.hints import unknown_metric


@dataclass(frozen=True)
class Candidates:
    source: MetricSource
    dataset: str
    baseline: str | None = None
    confidence: float | None = None
    spark: SparkSession | None = None
    notes: list[str] = field(default_factory=list)


class OffersCandidates(ABC):
    """A result of a higher layer, such as a cross-validation, that models can be chosen from."""

    @abstractmethod
    def _candidates(self, dataset: Any, confident: bool) -> Candidates: ...


def candidates_in(result: Any, dataset: Any, confident: bool = False) -> Candidates:
    if isinstance(result, Evaluation):
        name, settings = result.dataset_named(dataset), result.settings
        return Candidates(
            EvaluatedDataset(result, name), name, settings.baseline, settings.confidence, result.spark
        )
    if is_table(result):
        source, name = user_table(result, dataset)
        return Candidates(source, name, spark=result.sparkSession if is_spark_frame(result) else None)
    if isinstance(result, OffersCandidates):
        return result._candidates(dataset, confident)
    raise SparkEvalError(
        "Pass the result of evaluate() or cross_validate(), or a Spark or pandas table "
        f"with a 'model' column, not {type(result).__name__}. Of a stored run, pass its .result."
    )


def locate(scope: Scope, *sources: MetricSource) -> tuple[MetricSource, Scope]:
    """The source that has the metric, and the scope with the metric spelled as it is there."""
    known = {name: source for source in sources for name in source.directions}
    name = spelled_as(scope.metric, known)
    if name is None:
        raise SparkEvalError(
            f"{unknown_metric('metric or fact', scope.metric, known)} "
            "To add one, name it in evaluate's metrics or in select's facts."
        )
    return known[name], scope._replace(metric=name)
