"""The models to choose among, from an evaluation, a cross-validation or a user's table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.stages import TRAIN, stage_of
from spark_eval.decisions.user_tables import is_table, user_table
from spark_eval.evaluation.metric_values import EvaluatedDataset, MetricSource
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.schemas import EvaluationSettings
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.registry import unknown_metric
from spark_eval.spark.columns import is_spark_frame

_TRAINING = "These are training rows, which flatter a model that overfits. Use rows that were held out."
_OF_A_SPLIT = (
    "These rows include a split's training rows, which flatter a model that overfits. Give the split's "
    "column as dataset_column, and choose on a held-out part. The first part is for training, unless it is "
    "named dev or test."
)
SHARED_KEYS_FIX = (
    "Remove those rows from one of them. If equal keys are different rows, add {column!r} to key."
)


@dataclass(frozen=True)
class Candidates:
    """The models on one dataset, and where their metrics are read."""

    source: MetricSource
    dataset: str
    baseline: str | None = None
    confidence: float | None = None
    spark: SparkSession | None = None
    notes: list[str] = field(default_factory=list)
    tested: EvaluatedDataset | None = None  # the rows behind the intervals; None for a user's table
    output_warnings: Mapping[str, list[str]] = field(default_factory=dict)  # by model
    why_training_rows: str = ""  # a sentence if the models were fitted on these rows, and otherwise ""

    @classmethod
    def of(cls, source: EvaluatedDataset, dataset: str) -> Candidates:
        result, settings = source.result, source.result.settings
        return cls(
            source,
            dataset,
            settings.baseline,
            settings.confidence,
            result.spark,
            tested=EvaluatedDataset(result, source.dataset),
            output_warnings=result.output_warnings,
            why_training_rows=_why_training_rows(settings, source.dataset),
        )

    @property
    def has_intervals(self) -> bool:
        """Whether the values of `source` have intervals. Means over folds do not."""
        return self.confidence is not None and self.source == self.tested


class OffersCandidates(ABC):
    """The interface for a result of a higher layer, such as a cross-validation, to be passed to `select`."""

    @abstractmethod
    def _candidates(self, dataset: Any, confident: bool | None) -> Candidates: ...


def candidates_in(result: Any, dataset: Any, confident: bool | None = False) -> Candidates:
    if isinstance(result, Evaluation):
        name = result.dataset_named(dataset)
        return Candidates.of(EvaluatedDataset(result, name), name)
    if is_table(result):
        source, name = user_table(result, dataset)
        spark = result.sparkSession if is_spark_frame(result) else None
        return Candidates(source, name, spark=spark, why_training_rows=_TRAINING * (stage_of(name) == TRAIN))
    if isinstance(result, OffersCandidates):
        return result._candidates(dataset, confident)
    raise SparkEvalError(
        "Pass the result of evaluate() or cross_validate(), or a Spark or pandas table "
        f"with a 'model' column, not {type(result).__name__}. "
        "Of a tuning pass its .evaluation, and of a stored run its .result."
    )


def _why_training_rows(settings: EvaluationSettings, dataset: str) -> str:
    if settings.is_training(dataset):
        return _TRAINING if stage_of(dataset) == TRAIN else _OF_A_SPLIT
    for other in filter(settings.is_training, settings.sharing_keys_with(dataset)):
        return (
            f"{dataset} has keys that are in {other} too, and a model is flattered by the rows that it was "
            f"fitted on. {SHARED_KEYS_FIX.format(column=settings.dataset_column)}"
        )
    return ""


def find_source(scope: Scope, *sources: MetricSource) -> tuple[MetricSource, Scope]:
    """The source that has the scope's metric, and the scope with the metric spelled as that source does."""
    known = {name: source for source in sources for name in source.directions}
    name = spelled_as(scope.metric, known)
    if name is None:
        raise SparkEvalError(
            f"{unknown_metric('metric or fact', scope.metric, known)} "
            "To add one, name it in evaluate's metrics or in select's facts."
        )
    return known[name], scope._replace(metric=name)
