"""Everything that one choice may draw on: the metrics of a result or table, and outside facts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession

from spark_eval.core.columns import is_spark_frame
from spark_eval.core.errors import SparkEvalError, require_choice, unknown
from spark_eval.core.names import spelled_as
from spark_eval.decisions.selection.folds import MEAN, POOLED, CrossValidated
from spark_eval.decisions.sources.evaluations import EvaluatedDataset, FoldMeans
from spark_eval.decisions.sources.metric_source import MetricSource, Scope
from spark_eval.decisions.sources.user_tables import is_table, user_table
from spark_eval.evaluation.result import Evaluation


@dataclass(frozen=True)
class Candidates:
    source: MetricSource
    dataset: str
    baseline: str | None = None
    confidence: float | None = None
    spark: SparkSession | None = None
    notes: list[str] = field(default_factory=list)


def evidence_from(result: Any, dataset: Any, confident: bool = False) -> Candidates:
    if isinstance(result, Evaluation):
        name, settings = result.dataset_named(dataset), result.settings
        return Candidates(
            EvaluatedDataset(result, name), name, settings.baseline, settings.confidence, result.spark
        )
    if is_table(result):
        source, name = user_table(result, dataset)
        return Candidates(source, name, spark=result.sparkSession if is_spark_frame(result) else None)
    if isinstance(result, CrossValidated):
        return _from_folds(result, dataset, confident)
    raise SparkEvalError(
        "Pass the result of evaluate() or cross_validate(), or a Spark or pandas table "
        f"with a 'model' column, not {type(result).__name__}."
    )


def locate(scope: Scope, *sources: MetricSource) -> tuple[MetricSource, Scope]:
    """The source that has the metric, and the scope with the metric spelled as it is there."""
    known = {name: source for source in sources for name in source.directions}
    name = spelled_as(scope.metric, known)
    if name is None:
        raise SparkEvalError(
            f"{unknown('metric or fact', scope.metric, known)} "
            "To add one, name it in evaluate's metrics or in select's facts."
        )
    return known[name], scope._replace(metric=name)


def _from_folds(result: CrossValidated, dataset: Any, confident: bool) -> Candidates:
    """`dataset` picks the column of the summary. Intervals belong to the pooled rows."""
    if dataset is None:
        dataset = POOLED if confident else result.headline
    require_choice("For a cross-validation, dataset", dataset, [MEAN, POOLED])
    if confident and dataset == MEAN:
        raise SparkEvalError("A mean over folds has no interval. With confident=True, leave dataset out.")
    pooled = result.pooled
    only, settings = pooled.dataset_named(None), pooled.settings
    source, note = EvaluatedDataset(pooled, only), "Values are those of all out-of-fold rows, pooled."
    if dataset == MEAN:
        source = FoldMeans(pooled, only, result.frames["summary"])
        note = "Values are means over folds" + ("; those of slices are pooled." if settings.slices else ".")
    return Candidates(source, dataset, settings.baseline, settings.confidence, pooled.spark, [note])
