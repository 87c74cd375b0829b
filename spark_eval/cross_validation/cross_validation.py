"""`CrossValidation`: what `cross_validate` returns, and how `select` and the report read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.errors import SparkEvalError, counted, listing, require_choice
from spark_eval.base.wording import in_parentheses, join_and, text_if
from spark_eval.decisions.candidates import Candidates, OffersCandidates
from spark_eval.evaluation.goal import MEAN, POOLED
from spark_eval.evaluation.metric_values import EvaluatedDataset, MetricValues
from spark_eval.evaluation.result import Evaluation, ViewedResult
from spark_eval.evaluation.slices import OVERALL, overall_rows
from spark_eval.evaluation.views.view import MAX_MODELS_SHOWN, AttachedResult, EvaluationView, FoldResults
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.registry import BETTER
from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.views import canvas
from spark_eval.views.blocks import (
    Block,
    Notes,
    Picture,
    Section,
    Table,
    name_column,
    not_shown,
    number_column,
)
from spark_eval.views.canvas import FAINT, MUTED, LegendEntry, MplStyle, Style
from spark_eval.views.numbers import NumberFormat

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# A row per model, metric and class, for the overall slice. Part of the stored format.
SUMMARY = TableSchema(
    {"model": "text", "metric": "text", "class": "text"}
    | {"mean": "number", "std": "number", "pooled": "number"}
)
_MAX_FOLDS_DRAWN = 100


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(ViewedResult, AttachedResult, OffersCandidates):
    """Every model's metrics on rows that it was not fitted on.

    `summary` has the mean and standard deviation over folds and the pooled value, and `headline` names the
    column that `select` goes by. `evaluation` has a dataset per fold, and `pooled` has all of them as one.
    `predictions` is the tested rows with their fold, `<model>_prediction` and `<model>_score`. A stored run
    does not keep those, and has None.
    """

    kind, made_by, position, plot_kinds = "cross_validation", "cross_validate", 0, ("folds",)
    schemas: ClassVar[Schemas] = {"summary": SUMMARY}
    not_stored = ("evaluation", "pooled", "predictions", "_fitted")

    evaluation: Evaluation
    pooled: Evaluation
    frames: Mapping[str, pd.DataFrame]
    headline: str  # MEAN, or POOLED for leave-one-out
    notes: list[str] = field(default_factory=list)
    predictions: DataFrame | None = None
    # Spark Connect frees a model on the server when the client drops it, and `predictions` needs the models.
    _fitted: Any = None
    spark: SparkSession | None = None

    @property
    def summary(self) -> DataFrame:
        return self.table

    def blocks(self) -> list[Block]:
        """The metrics that the models are judged by."""
        rows, settings = self.frames["summary"], self.pooled.settings
        models = settings.models[:MAX_MODELS_SHOWN]
        columns = [name_column("model", models)]
        for metric, values in rows[rows["class"].isna()].groupby("metric", sort=False):
            values = values.set_index("model").reindex(models)
            number = NumberFormat.of(values[self.headline]).number
            spreads = [text_if(self.headline == MEAN, f" ({number(std)})") for std in values["std"]]
            columns.append(
                number_column(metric, map(str.__add__, map(number, values[self.headline]), spreads))
            )
        size = counted(int(self.pooled.frames["metrics"]["rows"].max()), "row")
        folds = counted(len(self.evaluation.settings.datasets), "fold")
        how = (
            "pooled over all folds" if self.headline == POOLED else f"mean (standard deviation) over {folds}"
        )
        title = f"{counted(len(settings.models), 'model')} cross-validated on {size}: {how}"
        more = not_shown(len(settings.models) - len(models), "model")
        return [
            Table(columns, title + in_parentheses(settings.basis(settings.directions)), more),
            Notes(self.notes),
        ]

    def plot(self, kind: str = "folds", **options: Any) -> Any:
        """A matplotlib figure.

        Args:
            kind: "folds", or any kind of `Evaluation.plot`, for the pooled rows.
            **options: `metric`, `model`, `dataset` and `class_`, for the kinds that they apply to.
        """
        return super().plot(kind, **options)

    def _view(self, attached: Mapping[str, Any] | None = None) -> EvaluationView:
        return self.evaluation._view({**(attached or {}), self.kind: self})

    def _focus(self, view: EvaluationView) -> EvaluationView:
        folds = FoldResults(
            self.evaluation.settings.datasets, self.frames["summary"], self.headline, self.notes
        )
        return replace(view, evaluation=self.pooled, folds=folds)

    def _plot(self, kind: str, view: EvaluationView) -> Figure:
        return canvas.with_footnote(_folds_chart(self, view), self.pooled.settings.basis([view.scope.metric]))

    def _sections(self, view: EvaluationView) -> list[Section]:
        if self.headline == POOLED:
            return []
        lead = (
            f"Each model was fitted {len(self.evaluation.settings.datasets):,} times, and tested on the "
            f"fold that was held out. A lead that is small beside the spread may not last."
        )
        caption = "On the right: the mean, and the standard deviation over folds."
        return [
            Section(
                "Folds", [Picture(_folds_chart(self, view), f"{view.metric_name} by fold", caption)], lead
            )
        ]

    def __repr__(self) -> str:
        settings = self.evaluation.settings
        return f"CrossValidation(models={settings.models}, folds={len(settings.datasets)})"

    def _candidates(self, dataset: Any, confident: bool | None) -> Candidates:
        """`dataset` picks the column of the summary. Only the pooled rows have intervals."""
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
        if sized := [name for name in settings.directions if settings.depends_on_size(name)]:
            note += f" A fold's value is not comparable with the pooled one for {join_and(sized)}."
        return replace(Candidates.of(source, dataset), notes=[note])


@dataclass(frozen=True)
class FoldMeans(EvaluatedDataset):
    """The pooled rows of a cross-validation, with each overall value replaced by its mean over folds."""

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


def summary_of(evaluation: Evaluation, pooled: Evaluation) -> pd.DataFrame:
    """The SUMMARY table.

    A metric that is undefined in some fold has no mean, since the others would bias it.
    """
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


def _folds_chart(result: CrossValidation, view: EvaluationView) -> Figure:
    leaderboard = view.leaderboard
    models, styles = leaderboard.top(MAX_MODELS_SHOWN), leaderboard.styles
    rows = view.of_metric(overall_rows(result.evaluation.frames["metrics"]))
    values = rows.pivot(index="model", columns="dataset", values="value").reindex(models)
    summary = view.of_metric(result.frames["summary"]).set_index("model").reindex(models)
    scale = NumberFormat.of(summary["mean"])
    notes = [f"{scale.number(row.mean)} ± {scale.number(row.std)}" for row in summary.itertuples()]
    mean: MplStyle = {
        "color": canvas.INK,
        "marker": "|",
        "markersize": 14,
        "markeredgewidth": 2,
        "linestyle": "none",
    }
    shown = values.iloc[:, :_MAX_FOLDS_DRAWN]
    some = "" if shown.shape == values.shape else f" (the first {_MAX_FOLDS_DRAWN} of {values.shape[1]:,})"
    keys: list[LegendEntry] = [
        (f"a fold{some}", Style(MUTED, "o", "-").of_points(markersize=6)),
        ("mean", mean),
    ]
    figure, (axes,) = canvas.row_panels([leaderboard.label(model) for model in models], [notes], keys)
    for row, model in enumerate(models):
        fold_values = shown.loc[model].to_numpy()
        axes.plot([values.loc[model].min(), values.loc[model].max()], [row, row], color=FAINT, linewidth=1)
        axes.plot(
            fold_values, np.full(len(fold_values), row), **styles[model].of_points(markersize=6, alpha=0.8)
        )
    axes.plot(summary["mean"].to_numpy(), np.arange(len(models)), **mean)
    canvas.label_axes(axes, f"{view.metric_name} by fold", BETTER[view.direction])
    return figure
