"""Charts of metrics, rows and drift over periods, with interval bands and limits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from spark_eval.base.arguments import find_name, spelled_as
from spark_eval.base.errors import SparkEvalError
from spark_eval.evaluation.metric_values import EvaluatedDataset
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.schemas import EvaluationSettings
from spark_eval.evaluation.slices import overall_rows
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.grammar import parse_metric
from spark_eval.metrics.registry import unknown_metric
from spark_eval.monitoring.evaluate_windows import evaluate_windows
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.windows import PeriodSeries, periods_frame, window_at, windows_of
from spark_eval.tasks.task import task_named
from spark_eval.views import canvas
from spark_eval.views.canvas import FAINT, GRID, INK, MUTED, ORANGE, STYLES, LegendEntry, MplStyle

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


MAX_PERIODS_DRAWN = 90
_OTHER_DEFAULT_METRICS = ("log_loss", "false_positives_per_day")
_MAX_LINES, _MAX_FAINT_LINES, _MAX_METRICS = 6, 30, 4
_LIMIT: MplStyle = {"color": INK, "linewidth": 1.2, "linestyle": (0, (4, 2))}
_FAILURE: MplStyle = {
    "color": ORANGE,
    "marker": "X",
    "markersize": 9,
    "markeredgewidth": 0,
    "linestyle": "none",
}
_PROVISIONAL: MplStyle = {"color": GRID, "linewidth": 9, "solid_capstyle": "butt"}
_OTHERS: MplStyle = {"color": FAINT, "linewidth": 0.6, "alpha": 0.7}


@dataclass(frozen=True)
class Timeline:
    """The windows that a view shows, including those with no stored period."""

    periods: PeriodSeries
    windows: list[Window]

    @classmethod
    def of(cls, periods: PeriodSeries, last: str | None = None) -> Timeline:
        """The latest windows, up to the one named `last`."""
        numbers = list(windows_of(periods)) or [periods.step.number_named(str(last))]
        end = numbers[-1] if last is None else periods.step.number_named(last)
        start = min(max(numbers[0], end + 1 - MAX_PERIODS_DRAWN), end)
        return cls(periods, [window_at(periods, number) for number in range(start, end + 1)])

    @property
    def names(self) -> list[str]:
        return [window.name for window in self.windows]

    @property
    def filled(self) -> list[Window]:
        return [window for window in self.windows if window.filled]

    def evaluation(self, metrics: Sequence[str]) -> Evaluation:
        return evaluate_windows(
            self.periods.calendar, self.filled, self.periods.functions, None, only=metrics
        )

    @cached_property
    def latest_settings(self) -> EvaluationSettings | None:
        """Those of the latest window that has rows."""
        return (
            Timeline(self.periods, self.filled[-1:]).evaluation(shown_metrics(self)).settings
            if self.filled
            else None
        )

    @property
    def basis(self) -> str:
        """The label, the positive class and the weights, in words."""
        if (settings := self.latest_settings) is None:
            return ""
        return ", ".join(filter(None, [f"label: {settings.label}", settings.basis(shown_metrics(self))]))


@dataclass(frozen=True)
class TimePlot:
    """The data of one plot. Each line is a table by period, with `value`, and perhaps `lower` and `upper`."""

    title: str
    lines: dict[str, pd.DataFrame]
    faint: Sequence[pd.DataFrame] = ()
    limit: pd.Series | None = None  # by period
    failures: Sequence[str] = ()  # the periods in which the first line fails its check
    from_zero: bool = False


def shown_metrics(timeline: Timeline) -> list[str]:
    """The stored metrics in the order shown: the task's headline ones, those asked for by name, and
    the rest.
    """
    if not timeline.filled:
        return []
    manifest = timeline.filled[-1].filled[-1].manifest
    task, stored = task_named(manifest.task), list(manifest.metrics)
    asked_for = [name for name in stored if name not in (*task.usual_metrics, *_OTHER_DEFAULT_METRICS)]
    ordered = [
        *(name for name in task.headline_metrics if name in stored),
        *asked_for,
        *task.usual_metrics[::-1],
    ]
    ordered = [name for name in (*ordered, *stored) if name in stored]
    return list(dict.fromkeys(ordered))


def metric_plots(timeline: Timeline, models: Sequence[str]) -> list[TimePlot]:
    metrics = shown_metrics(timeline)
    if not metrics:
        return []
    rows = overall_rows(timeline.evaluation(metrics[: 2 * _MAX_METRICS]).frames["metrics"])
    rows = rows[rows["class"].isna()].dropna(subset="value")
    drawn = [name for name in metrics if (rows["metric"] == name).any()][:_MAX_METRICS]
    return [_by_model(name, rows[rows["metric"] == name], models) for name in drawn]


def metric_plot(timeline: Timeline, metric: Any, model: Any) -> TimePlot:
    """The plot of a metric as a user names it, such as "recall[cat]"."""
    if not timeline.filled:
        raise SparkEvalError("The latest periods are all empty, so there is no metric to plot.")
    name, class_ = parse_metric(metric or shown_metrics(timeline)[0], "metric")
    known = timeline.periods.stored_metrics
    if (stored := spelled_as(name, known)) is None:
        raise unknown_metric("stored metric", name, known)
    result, scope = timeline.evaluation([stored]), Scope(stored, class_)
    rows = pd.concat([EvaluatedDataset(result, window.name).rows(scope) for window in timeline.filled])
    models = result.settings.models if model is None else [find_name("model", model, result.settings.models)]
    return _by_model(stored if class_ is None else f"{stored}[{class_}]", rows, models)


def _by_model(title: str, rows: pd.DataFrame, models: Sequence[str]) -> TimePlot:
    return TimePlot(
        title, {model: rows[rows["model"] == model].set_index("dataset") for model in models[:_MAX_LINES]}
    )


def rows_plot(timeline: Timeline, model: str | None = None) -> TimePlot:
    table = periods_frame(timeline.periods.calendar, timeline.windows, model).set_index("period")
    columns = {"rows": "rows", "labelled": "with a label"}
    lines = {label: table[name].astype(float).to_frame("value") for name, label in columns.items()}
    return TimePlot("rows", lines, from_zero=True)


def drift_plot(table: pd.DataFrame, measure: str = "psi") -> TimePlot:
    """The columns with the highest PSI are drawn in colour, and the others faintly."""
    latest = table.dropna(subset="psi").groupby("column", sort=False)["psi"].last()
    order = [*latest.sort_values(ascending=False, kind="stable").index, *table["column"].unique()]
    lines = {
        name: table[table["column"] == name].set_index("period")[measure].to_frame("value")
        for name in list(dict.fromkeys(order))[: _MAX_LINES + _MAX_FAINT_LINES]
    }
    faint = [lines.pop(name) for name in list(lines)[_MAX_LINES:]]
    return TimePlot("PSI" if measure == "psi" else "share of nulls", lines, faint, from_zero=True)


def time_chart(timeline: Timeline, plots: Sequence[TimePlot], most_across: int = 2) -> Figure:
    """Plots that stand side by side share a legend, so they must have the same lines."""
    keys: list[LegendEntry] = [
        (label, style.of_line()) for label, style in zip(plots[0].lines, STYLES, strict=False)
    ]
    extras = [
        ("the others", _OTHERS, any(plot.faint for plot in plots)),
        ("limit", _LIMIT, any(plot.limit is not None for plot in plots)),
        ("fails", _FAILURE, any(plot.failures for plot in plots)),
        ("provisional", _PROVISIONAL, any(window.provisional for window in timeline.windows)),
    ]
    keys += [(label, look) for label, look, is_drawn in extras if is_drawn]
    figure, all_axes = canvas.panels(len(plots), keys, height=120, most_across=most_across)
    for axes, plot in zip(all_axes, plots, strict=True):
        _draw(axes, timeline, plot)
        _date_ticks(axes, timeline, 6 if len(plots) == 1 else 3)
        canvas.label_axes(axes, plot.title)
    return figure


def _draw(axes: Axes, timeline: Timeline, plot: TimePlot) -> None:
    names, places = timeline.names, np.arange(len(timeline.windows))

    def column(line: pd.DataFrame, name: str) -> np.ndarray:
        return line.reindex(index=names, columns=[name])[name].to_numpy(dtype=float, na_value=np.nan)

    for position in (index for index, window in enumerate(timeline.windows) if window.provisional):
        axes.axvspan(position - 0.5, position + 0.5, color=GRID, linewidth=0, zorder=0)
    for line in plot.faint:
        axes.plot(places, column(line, "value"), **_OTHERS)
    for line, style in list(zip(plot.lines.values(), STYLES, strict=False))[::-1]:
        lower, upper = column(line, "lower"), column(line, "upper")
        axes.fill_between(places, lower, upper, color=style.color, alpha=0.15, linewidth=0)
        is_alone = np.isnan(np.append(lower[1:], np.nan)) & np.isnan(np.append(np.nan, lower[:-1]))
        axes.vlines(
            places[is_alone], lower[is_alone], upper[is_alone], color=style.color, alpha=0.3, linewidth=3
        )
        axes.plot(places, column(line, "value"), **style.of_line(markersize=4.5 if len(names) < 40 else 2.5))
    if plot.limit is not None:
        limit = column(plot.limit.to_frame("limit"), "limit")
        axes.plot(np.repeat(places, 2) + np.tile([-0.5, 0.5], len(places)), np.repeat(limit, 2), **_LIMIT)
    if failed := [names.index(period) for period in plot.failures if period in names]:
        axes.plot(failed, column(next(iter(plot.lines.values())), "value")[failed], **_FAILURE)
    axes.set_xlim(-0.7, len(names) - 0.3)
    if plot.from_zero:
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])


def _date_ticks(axes: Axes, timeline: Timeline, most: int) -> None:
    count = len(timeline.windows)
    step = math.ceil(count / most)
    ticks = list(range(count - 1 - step // 3, -1, -step))[::-1]
    names = [timeline.names[tick] for tick in ticks]
    canvas.name_ticks(axes.xaxis, ticks, [name[5:16] if " " in name else name for name in names], color=MUTED)
