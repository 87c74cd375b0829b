"""The shown metric over stored runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError, counted, listing
from spark_eval.base.wording import join_words, text_if
from spark_eval.evaluation.goal import POOLED
from spark_eval.evaluation.slices import overall_rows
from spark_eval.evaluation.views.view import EvaluationView
from spark_eval.metrics.registry import BETTER
from spark_eval.spark.columns import is_spark_frame
from spark_eval.views import canvas
from spark_eval.views.blocks import Picture, Section, not_shown
from spark_eval.views.canvas import MUTED, MplStyle

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MAX_RUNS = 60
_KEPT = ["run_id", "finished_at", "model", "dataset", "value", "lower", "upper"]
_NEEDED = [*_KEPT, "metric", "class", "slice_columns"]
_MAX_ROWS = 200_000
_MAX_DATES = 6


@dataclass(frozen=True)
class Trend:
    """`runs` has the time at which each run finished, oldest first.

    `points` has their values and intervals.
    """

    runs: pd.Series
    points: pd.DataFrame
    left_out: int


def trend_of(view: EvaluationView, history: Any) -> Trend:
    if not (is_spark_frame(history) or isinstance(history, pd.DataFrame)):
        raise SparkEvalError(f"history must come from read_history(), but is a {type(history).__name__}.")
    if lacking := [name for name in _NEEDED if name not in history.columns]:
        raise SparkEvalError(f"history must come from read_history(), but lacks {listing(lacking)}.")
    rows = (
        _collect_history(view, history) if is_spark_frame(history) else overall_rows(view.of_metric(history))
    )
    rows = rows.loc[rows["model"].isin(view.leaderboard.top()), _KEPT]
    if view.folds is None:
        rows = rows[rows["dataset"] == view.dataset]
    else:
        rows = _fold_means(rows, view.folds.names)
    runs = pd.to_datetime(rows.groupby("run_id")["finished_at"].max(), utc=True).sort_values(kind="stable")
    shown = runs.tail(_MAX_RUNS)
    return Trend(shown, rows[rows["run_id"].isin(shown.index)], len(runs) - len(shown))


def _collect_history(view: EvaluationView, history: DataFrame) -> pd.DataFrame:
    wanted = (
        (F.col("metric") == view.scope.metric)
        & F.col("class").eqNullSafe(F.lit(view.scope.class_))
        & (F.size("slice_columns") == 0)
        & F.col("model").isin(view.leaderboard.top())
    )
    if view.folds is None:
        wanted &= F.col("dataset") == view.dataset
    # As a number, since a collected timestamp is in the driver's time zone.
    rows = history.where(wanted).withColumn("finished_at", F.expr("unix_micros(finished_at)")).select(_KEPT)
    latest = rows.orderBy(F.desc("finished_at")).limit(_MAX_ROWS).collect()
    table = pd.DataFrame(latest, columns=_KEPT).astype(dict.fromkeys(("value", "lower", "upper"), float))
    return table.assign(finished_at=pd.to_datetime(table["finished_at"], unit="us", utc=True))


def _fold_means(rows: pd.DataFrame, folds: list[str]) -> pd.DataFrame:
    """The mean over folds, for the runs that have exactly these folds."""
    means = [
        {**of_run.iloc[0], "value": of_run["value"].mean(skipna=False)}
        for _, of_run in rows.groupby(["run_id", "model"])
        if set(of_run["dataset"]) == set(folds)
    ]
    return pd.DataFrame(means, columns=_KEPT).assign(lower=float("nan"), upper=float("nan"))


def trend_chart(view: EvaluationView, trend: Trend) -> Figure:
    leaderboard, styles, runs = view.leaderboard, view.leaderboard.styles, trend.runs
    models = [model for model in leaderboard.top() if (trend.points["model"] == model).any()]
    keys = [(leaderboard.label(model), styles[model].of_line()) for model in models]
    is_marked = view.run_id in runs.index
    this_run: MplStyle = {"color": canvas.GRID, "linewidth": 9, "solid_capstyle": "butt", "zorder": 0}
    figure, (axes,) = canvas.panels(1, [*keys, *([("this run", this_run)] if is_marked else [])], height=160)
    places = np.arange(len(runs))
    for model in reversed(models):
        rows = trend.points[trend.points["model"] == model].drop_duplicates("run_id").set_index("run_id")
        value, lower, upper = rows.reindex(runs.index)[["value", "lower", "upper"]].to_numpy(dtype=float).T
        axes.fill_between(places, lower, upper, color=styles[model].color, alpha=0.12, linewidth=0)
        axes.plot(places, value, **styles[model].of_line(markersize=5.5 if len(runs) < 25 else 3.5))
    if is_marked:
        axes.axvline(runs.index.get_loc(view.run_id), **this_run)
    ticks = places[:: -int(np.ceil(len(runs) / _MAX_DATES))][::-1]
    dates = runs.iloc[ticks].dt.strftime("%Y-%m-%d")
    dates = dates if dates.is_unique else runs.iloc[ticks].dt.strftime("%b %d %H:%M")
    canvas.name_ticks(axes.xaxis, ticks.tolist(), list(dates), color=MUTED)
    what = f"{view.metric_name}{view.on}" if view.folds is None else f"mean {view.metric_name}"
    canvas.label_axes(axes, what, "runs, by when they finished (UTC)", BETTER[view.direction])
    return figure


def trend_section(view: EvaluationView, history: Any) -> Section | None:
    if history is None:
        return None
    if view.folds is not None and view.folds.judged_by == POOLED:
        return Section("Trend", [], "The history has each fold's values, but not the pooled ones shown here.")
    trend = trend_of(view, history)
    if len(trend.runs) < 2:
        has = "No stored run has" if trend.runs.empty else "Only one stored run has"
        return Section(
            "Trend", [], f"{has} {view.metric_name} for these models{view.on}, so there is none yet."
        )
    caption = join_words(
        text_if(trend.points["lower"].notna().any(), "Bands are intervals."),
        not_shown(trend.left_out, "earlier run"),
        not_shown(len(view.leaderboard.models) - len(view.leaderboard.top()), "model"),
    )
    picture = Picture(trend_chart(view, trend), f"{view.metric_name} by run", caption)
    return Section("Trend", [picture], f"The last {counted(len(trend.runs), 'stored run')}.")
