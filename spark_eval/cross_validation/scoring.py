"""Evaluates out-of-fold predictions twice: fold by fold, and pooled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from pyspark.sql import DataFrame

from spark_eval.base.errors import SparkEvalError
from spark_eval.cross_validation.fitting import prediction_column, score_column
from spark_eval.cross_validation.folds import Folds
from spark_eval.cross_validation.target import Target
from spark_eval.engine.plan import make_plan
from spark_eval.evaluation.evaluate import evaluate_spec
from spark_eval.evaluation.result import Evaluation
from spark_eval.spark.columns import Names, has_column, name_list
from spark_eval.spark.exceptions import root_cause
from spark_eval.spark.progress import stage
from spark_eval.splits.lookup import with_sql
from spark_eval.tasks.base.spec import Spec
from spark_eval.tasks.base.task import Task, units_of


def require_fittable(task: Task) -> None:
    if not task.can_be_fitted:
        raise SparkEvalError(
            f"cross_validate does not apply to task={task.name!r}. Fit your models on the folds of kfold or "
            "time_folds, and give their predictions to evaluate, with each fold's name in dataset_column."
        )


@dataclass(frozen=True)
class OutOfFoldSpec(Spec):
    may_hold_training_rows: ClassVar[bool] = False


def spec_of_folds(spec: Spec, group: Names) -> Spec:
    if isinstance(spec.days, Mapping):
        raise SparkEvalError("days must be one number: the days that all tested rows together stand for.")
    if spec.confidence is not None and spec.cluster is None and name_list(group, "group"):
        return replace(spec, cluster=group)
    return spec


@dataclass(frozen=True)
class Scoring:
    spec: Spec
    models: list[str]
    target: Target

    def check_keywords(self, df: DataFrame) -> None:
        """Finds a misspelt metric or column now, rather than after the fits. It reads no rows."""
        target = self.target
        columns = {prediction_column(model): target.decoded("0D") for model in self.models}
        if target.task.has_classes:
            score = "0.5D" if target.task.has_positive_class else f"array_repeat(0.5D, {len(target.classes)})"
            columns |= {score_column(model): score for model in self.models}
        for name in columns:
            if has_column(df.schema, name):
                raise SparkEvalError(
                    f"The table already has a column {name!r}, which the predictions need. Drop it, "
                    "or rename the model."
                )
        table = with_sql(df, columns)
        make_plan(units_of(table, self._for_columns(table)))

    def evaluate(self, table: DataFrame, folds: Folds) -> tuple[Evaluation, Evaluation]:
        spec, rows = self._for_columns(table), sum(folds.sizes)
        by_fold = replace(spec, dataset_column=folds.column)
        if spec.days is not None and not isinstance(spec.days, Mapping):
            shares = zip(folds.names, folds.sizes, strict=True)
            by_fold = replace(by_fold, days={name: float(spec.days) * size / rows for name, size in shares})
        if folds.leaves_one_out:
            # What is left out is too small for these; the pooled evaluation has them.
            by_fold = replace(
                by_fold, slices=None, confidence=None, cluster=None, correction=None, curves=False
            )
        stage("Evaluating the out-of-fold predictions")
        pooled = _evaluated(table, spec)
        scored = int(pooled.frames["metrics"]["rows"].max()) + sum(pooled.dropped.values())
        if scored != rows:
            raise SparkEvalError(
                f"The folds test {rows:,} rows, but {scored:,} were scored. A pipeline stage drops or adds "
                "rows (use handleInvalid='keep', not 'skip'), or the table changes and must be stored first."
            )
        return _evaluated(table, by_fold, warns=False), pooled

    def _for_columns(self, table: DataFrame) -> Spec:
        scores = {m: score_column(m) for m in self.models if has_column(table.schema, score_column(m))}
        return replace(
            self.spec,
            predictions={model: prediction_column(model) for model in self.models},
            scores=scores if scores and self.target.task.has_classes else None,
            classes=self.target.classes if self.target.task.measures_each_class else None,
        )


def _evaluated(table: DataFrame, spec: Spec, warns: bool = True) -> Evaluation:
    try:
        return evaluate_spec(table, spec, warns)
    except Exception as error:
        # Spark ML's stages are functions that first meet the test rows here.
        if "FAILED_EXECUTE_UDF" in str(error):
            raise SparkEvalError(f"A Spark ML model failed on its test rows: {root_cause(error)}") from error
        raise
