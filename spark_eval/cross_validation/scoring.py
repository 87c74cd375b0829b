"""Evaluates out-of-fold predictions twice: fold by fold, and pooled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame

from spark_eval.core.columns import has_column, name_list
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.progress import stage
from spark_eval.core.spark_errors import cause
from spark_eval.cross_validation.fitting import prediction_column, score_column
from spark_eval.cross_validation.folds import Folds
from spark_eval.cross_validation.target import Target
from spark_eval.evaluation.evaluate import evaluation_of
from spark_eval.evaluation.plan import make_plan
from spark_eval.evaluation.request import Spec
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.study import run_study
from spark_eval.splits.lookup import with_sql

_OURS = ("predictions", "scores", "classes", "model_column", "dataset_column", "truth", "unmatched")


def read_request(keywords: Mapping[str, Any], group: Any) -> Spec:
    if given := [name for name in _OURS if name in keywords]:
        raise SparkEvalError(f"cross_validate makes the predictions itself, so leave out {listing(given)}.")
    request = Spec.from_keywords(keywords)
    if isinstance(request.days, Mapping):
        raise SparkEvalError("days must be one number: the days that all tested rows together stand for.")
    if request.confidence is not None and request.cluster is None and name_list(group, "group"):
        return replace(request, cluster=group)
    return request


@dataclass(frozen=True)
class Scoring:
    request: Spec
    models: list[str]
    target: Target

    def rehearse(self, df: DataFrame) -> None:
        """Finds a misspelt metric or column now, rather than after the fits. It reads no rows."""
        score = (
            "0.5D" if self.target.positive is not None else f"array_repeat(0.5D, {len(self.target.classes)})"
        )
        columns = {prediction_column(model): self.target.decoded("0D") for model in self.models}
        columns |= {score_column(model): score for model in self.models if self.target.classes}
        for name in columns:
            if has_column(df.schema, name):
                raise SparkEvalError(
                    f"The table already has a column {name!r}, which the predictions need. Drop it, "
                    "or rename the model."
                )
        table = with_sql(df, columns)
        make_plan(table, self._for_columns(table))

    def evaluate(self, table: DataFrame, folds: Folds) -> tuple[Evaluation, Evaluation]:
        request, rows = self._for_columns(table), sum(folds.sizes)
        by_fold = replace(request, dataset_column=folds.column)
        if isinstance(request.days, int | float):
            shares = zip(folds.names, folds.sizes, strict=True)
            by_fold = replace(by_fold, days={name: request.days * size / rows for name, size in shares})
        if folds.leaves_one_out:
            # What is left out is too small for these; the pooled evaluation has them.
            by_fold = replace(
                by_fold, slices=None, confidence=None, cluster=None, correction=None, curves=False
            )
        stage("Evaluating the out-of-fold predictions")
        pooled = _evaluated(table, request)
        scored = int(pooled.frames["metrics"]["rows"].max()) + sum(pooled.dropped.values())
        if scored != rows:
            raise SparkEvalError(
                f"The folds test {rows:,} rows, but {scored:,} were scored. A pipeline stage drops or adds "
                "rows (use handleInvalid='keep', not 'skip'), or the table changes and must be stored first."
            )
        return _evaluated(table, by_fold), pooled

    def _for_columns(self, table: DataFrame) -> Spec:
        scores = {m: score_column(m) for m in self.models if has_column(table.schema, score_column(m))}
        return replace(
            self.request,
            predictions={model: prediction_column(model) for model in self.models},
            scores=scores if scores and self.target.classes else None,
            classes=self.target.classes if self.request.task == "multiclass" else None,
        )


def _evaluated(table: DataFrame, request: Spec) -> Evaluation:
    try:
        return evaluation_of(run_study(table, request))
    except Exception as error:
        # Spark ML's stages are functions that first meet the test rows here.
        if "FAILED_EXECUTE_UDF" in str(error):
            raise SparkEvalError(f"A Spark ML model failed on its test rows: {cause(error)}") from error
        raise
