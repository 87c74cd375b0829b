"""What a fresh cross-validation and a stored one have in common, and how a model is chosen from either."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.core.display import as_html
from spark_eval.core.errors import SparkEvalError, require_choice
from spark_eval.core.table_layout import TableLayout
from spark_eval.core.wording import series
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.sources.candidates import Candidates, OffersCandidates
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.decisions.sources.metric_source import MetricValues
from spark_eval.evaluation.result import Evaluation

MEAN, POOLED = "mean", "pooled"
# A row per model, metric and class, for the overall slice. Part of the stored format.
SUMMARY = TableLayout(
    {"model": "text", "metric": "text", "class": "text"}
    | {"mean": "number", "std": "number", "pooled": "number"}
)


class CrossValidated(OffersCandidates):
    evaluation: Evaluation  # a dataset per fold
    pooled: Evaluation  # all out-of-fold rows, as one dataset
    frames: Mapping[str, pd.DataFrame]  # holds "summary", laid out as SUMMARY
    headline: str  # the summary's column that models are judged by: MEAN, or POOLED for leave-one-out
    notes: list[str]

    def to_pandas(self) -> pd.DataFrame:
        """The summary: a row per model, metric and class."""
        return self.frames["summary"].copy()

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def _candidates(self, dataset: Any, confident: bool | None) -> Candidates:
        """`dataset` picks the column of the summary. Intervals belong to the pooled rows."""
        if dataset is None:
            has_intervals = self.pooled.settings.confidence is not None
            dataset = POOLED if has_intervals and confident is not False else self.headline
        require_choice("For a cross-validation, dataset", dataset, [MEAN, POOLED])
        if confident and dataset == MEAN:
            raise SparkEvalError("A mean over folds has no interval. With confident=True, leave dataset out.")
        pooled = self.pooled
        only, settings = pooled.dataset_named(None), pooled.settings
        source, note = EvaluatedDataset(pooled, only), "Values are those of all out-of-fold rows, pooled."
        if dataset == MEAN:
            source = FoldMeans(pooled, only, self.frames["summary"])
            note = "Values are means over folds" + (
                "; those of slices are pooled." if settings.slices else "."
            )
        if sized := [name for name in settings.directions if settings.goes_by_size(name)]:
            note += f" A fold's value is not comparable with the pooled one for {series(sized)}."
        return replace(Candidates.of(source, dataset), notes=[note])


@dataclass(frozen=True, eq=False, repr=False)
class StoredFolds(CrossValidated):
    """What a run keeps of a cross-validation. `select` takes it."""

    evaluation: Evaluation
    pooled: Evaluation
    frames: Mapping[str, pd.DataFrame]
    headline: str
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FoldMeans(EvaluatedDataset):
    """The pooled rows of a cross-validation, with the mean over folds as each overall value."""

    summary: pd.DataFrame

    def read(self, scope: Scope) -> MetricValues:
        pooled = super().read(scope)
        if scope.columns:
            return pooled
        rows = self.summary[self.summary["metric"].to_numpy() == scope.metric]
        means = dict(zip(zip(rows["model"], rows["class"], strict=True), rows["mean"], strict=True))
        values = np.array([[means.get((model, c), np.nan) for c in pooled.classes] for model in self.models])
        lost = np.isnan(values) & ~np.isnan(pooled.values)
        return replace(pooled, values=values, notes=np.where(lost, "it has no mean over folds", pooled.notes))
