"""A finished cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.core.display import as_figure, as_plain_text
from spark_eval.core.errors import listing
from spark_eval.cross_validation.fold_results import MEAN, SUMMARY, CrossValidated
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import OVERALL


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(CrossValidated):
    """Every model's metrics on rows that it was not fitted on.

    `summary` has the mean and standard deviation over folds and the pooled value, and `headline` names
    the column that `select` goes by. `evaluation` has a dataset per fold, and `pooled` all of them as one.
    `predictions` is the tested rows with their fold, `<model>_prediction` and `<model>_score`.
    """

    evaluation: Evaluation
    pooled: Evaluation
    predictions: DataFrame
    frames: Mapping[str, pd.DataFrame]
    headline: str
    notes: list[str] = field(default_factory=list)
    # Spark Connect frees a model on the server when the client drops it, and `predictions` needs them.
    _fitted: Any = None

    @property
    def summary(self) -> DataFrame:
        return SUMMARY.to_spark(self.predictions.sparkSession, self.frames["summary"])

    def show(self) -> None:
        """Print the metrics that models are judged by."""
        print(as_plain_text(self))

    def plot(self, kind: str = "folds", **options: Any) -> Any:
        """A matplotlib figure.

        Args:
            kind: "folds", or any kind of `Evaluation.plot`, for the pooled rows.
            **options: `metric`, `model`, `dataset` and `class_`, for the kinds that they apply to.
        """
        return as_figure(self, kind, **options)

    def __repr__(self) -> str:
        settings = self.evaluation.settings
        return f"CrossValidation(models={settings.models}, folds={len(settings.datasets)})"


def summary_of(evaluation: Evaluation, pooled: Evaluation) -> pd.DataFrame:
    """A metric that some fold leaves undefined has no mean: one over the other folds would flatter."""
    per_fold, whole = (_overall(result) for result in (evaluation, pooled))
    folds = len(evaluation.settings.datasets)
    rows = []
    for (model, metric, class_), (value,) in whole.items():
        values = np.array(per_fold.get((model, metric, class_), []))
        row = {"model": model, "metric": metric, "class": class_, "pooled": value}
        rows.append(row | ({"mean": values.mean(), "std": values.std()} if len(values) == folds else {}))
    return SUMMARY.from_rows(rows)


def missing_means(summary: pd.DataFrame) -> list[str]:
    lacking = summary["metric"][summary[MEAN].isna() & summary["pooled"].notna()].unique()
    if not len(lacking):
        return []
    return [
        f"Some folds leave {listing(lacking)} undefined, so there is no mean over folds, only a pooled "
        "value. Stratify, or use fewer folds."
    ]


def _overall(result: Evaluation) -> dict[tuple[str, str, str | None], list[float]]:
    rows = result.frames["metrics"]
    values: dict[tuple[str, str, str | None], list[float]] = {}
    for model, metric, class_, value in rows.loc[
        rows["slice"] == OVERALL, ["model", "metric", "class", "value"]
    ].itertuples(index=False):
        values.setdefault((model, metric, class_), []).append(value)
    return values
