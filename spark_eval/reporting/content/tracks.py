"""Values over periods, chosen for drawing: with their intervals, their limits, and what is provisional."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import find_name, spelled_as
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.grammar import parse_metric
from spark_eval.decisions.selection.tables import FAILED
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import OVERALL, overall_rows, place_name
from spark_eval.metrics.hints import unknown_metric
from spark_eval.monitoring.health import Health
from spark_eval.monitoring.history import history_of
from spark_eval.monitoring.periods import Periods, drift_frame, periods_frame, window_at, windows_of
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.watches.metrics import stored_metrics
from spark_eval.monitoring.windows import evaluate_windows
from spark_eval.tasks.base.task import task_named

MOST_PERIODS_DRAWN = 90
_BY_DEFAULT_TOO = ("log_loss", "false_positives_per_day")
_MOST_LINES, _MOST_FAINT_LINES, _MOST_METRICS = 6, 30, 4


@dataclass(frozen=True)
class Timeline:
    """The periods that are shown, missing ones too."""

    periods: Periods
    windows: list[Window]

    @classmethod
    def of(cls, periods: Periods, last: str | None = None) -> Timeline:
        numbers = list(windows_of(periods)) or [periods.step.number_named(str(last))]
        end = numbers[-1] if last is None else periods.step.number_named(last)
        start = min(max(numbers[0], end + 1 - MOST_PERIODS_DRAWN), end)
        return cls(periods, [window_at(periods, number) for number in range(start, end + 1)])

    @property
    def names(self) -> list[str]:
        return [window.name for window in self.windows]

    @property
    def filled(self) -> list[Window]:
        return [window for window in self.windows if window.filled]

    @property
    def unit(self) -> str:
        every, length = self.periods.step.every, self.periods.length
        return every if length == 1 else f"window of {length:,} {every}s"

    def evaluation(self, metrics: Sequence[str]) -> Evaluation:
        return evaluate_windows(
            self.periods.calendar, self.filled, self.periods.functions, None, only=metrics
        )


@dataclass(frozen=True)
class Track:
    """One plot. Each line is a table by period, with `value`, and perhaps `lower` and `upper`."""

    title: str
    lines: dict[str, pd.DataFrame]
    faint: Sequence[pd.DataFrame] = ()
    limit: pd.Series | None = None  # by period
    failures: Sequence[str] = ()  # the periods in which the first line fails its check
    from_zero: bool = False


def shown_metrics(timeline: Timeline) -> list[str]:
    """The task's headline first, and then those that were asked for by name."""
    if not timeline.filled:
        return []
    manifest = timeline.filled[-1].filled[-1].manifest
    task, stored = task_named(manifest.task), list(manifest.metrics)
    asked_for = [name for name in stored if name not in (*task.usual_metrics, *_BY_DEFAULT_TOO)]
    ordered = [
        *(name for name in task.headline_metrics if name in stored),
        *asked_for,
        *task.usual_metrics[::-1],
    ]
    ordered = [name for name in (*ordered, *stored) if name in stored]
    return list(dict.fromkeys(ordered))


def metric_tracks(timeline: Timeline, models: Sequence[str]) -> list[Track]:
    metrics = shown_metrics(timeline)
    if not metrics:
        return []
    rows = overall_rows(timeline.evaluation(metrics[: 2 * _MOST_METRICS]).frames["metrics"])
    rows = rows[rows["class"].isna()].dropna(subset="value")
    drawn = [name for name in metrics if (rows["metric"] == name).any()][:_MOST_METRICS]
    return [_by_model(name, rows[rows["metric"] == name], models) for name in drawn]


def metric_track(timeline: Timeline, metric: Any, model: Any) -> Track:
    """For a metric as a user names it."""
    if not timeline.filled:
        raise SparkEvalError("The latest periods are all empty, so there is no metric to plot.")
    name, class_ = parse_metric(metric or shown_metrics(timeline)[0], "metric")
    known = stored_metrics(timeline.periods)
    if (stored := spelled_as(name, known)) is None:
        raise unknown_metric("stored metric", name, known)
    result, scope = timeline.evaluation([stored]), Scope(stored, class_)
    rows = pd.concat([EvaluatedDataset(result, window.name).rows(scope) for window in timeline.filled])
    models = result.settings.models if model is None else [find_name("model", model, result.settings.models)]
    return _by_model(stored if class_ is None else f"{stored}[{class_}]", rows, models)


def _by_model(title: str, rows: pd.DataFrame, models: Sequence[str]) -> Track:
    return Track(
        title, {model: rows[rows["model"] == model].set_index("dataset") for model in models[:_MOST_LINES]}
    )


def rows_track(timeline: Timeline, model: str | None = None) -> Track:
    table = periods_frame(timeline.periods.calendar, timeline.windows, model).set_index("period")
    columns = {"rows": "rows", "labelled": "with a label"}
    lines = {label: table[name].astype(float).to_frame("value") for name, label in columns.items()}
    return Track("rows", lines, from_zero=True)


def drift_table(timeline: Timeline, reference: Any, model: str | None) -> pd.DataFrame:
    return drift_frame(timeline.periods, timeline.windows, reference, model)


def drift_track(table: pd.DataFrame, measure: str = "psi") -> Track:
    """The columns with the highest PSI stand out."""
    latest = table.dropna(subset="psi").groupby("column", sort=False)["psi"].last()
    order = [*latest.sort_values(ascending=False, kind="stable").index, *table["column"].unique()]
    lines = {
        name: table[table["column"] == name].set_index("period")[measure].to_frame("value")
        for name in list(dict.fromkeys(order))[: _MOST_LINES + _MOST_FAINT_LINES]
    }
    faint = [lines.pop(name) for name in list(lines)[_MOST_LINES:]]
    return Track("PSI" if measure == "psi" else "share of nulls", lines, faint, from_zero=True)


def constraint_tracks(health: Health, timeline: Timeline) -> Iterator[Track]:
    """Of many slices, the one that is nearest its limit, or furthest beyond it, when last judged."""
    checks, standings = health.frames["checks"], health.frames["constraints"].set_index("constraint")
    for constraint in (text for text in health.settings.subject_to if text in standings.index):
        rows = history_of(health, constraint, MOST_PERIODS_DRAWN)
        rows = rows[rows["period"].isin(timeline.names)]
        if not rows["value"].notna().any():
            continue
        judged = rows[rows["period"] == standings["period"][constraint]].dropna(subset="margin")
        failed = checks[(checks["constraint"] == constraint) & (checks["status"] == FAILED)]
        failed = failed.assign(place=list(map(place_name, failed["slice"], failed["class"])))
        failing = judged[judged["place"].isin(failed["place"][failed["period"].isin(judged["period"])])]
        candidates = next(own for own in (failing, judged, rows.dropna(subset="value")) if len(own))
        place = candidates.sort_values("margin", kind="stable")["place"].iloc[0]
        by_place = {name: own.set_index("period") for name, own in rows.groupby("place", sort=False)}
        own = by_place.pop(place)
        yield Track(
            constraint,
            {health.settings.model if place == OVERALL else place: own},
            list(by_place.values())[:_MOST_FAINT_LINES],
            own["bound"],
            list(failed["period"][failed["place"] == place]),
        )
