"""The tables and report sections on periods, which `Periods` and `Health` both show."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.wording import in_parentheses, join_few, text_if
from spark_eval.evaluation.slices import overall_rows
from spark_eval.evaluation.views.page import intervals_text, slices_text, thresholds_text
from spark_eval.monitoring.charts import Timeline, metric_plots, rows_plot, shown_metrics, time_chart
from spark_eval.monitoring.missing import has_intervals
from spark_eval.monitoring.shared_settings import TIME
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.windows import periods_frame, windows_of
from spark_eval.tasks.task import task_named
from spark_eval.views.blocks import (
    About,
    Opening,
    Page,
    Picture,
    Section,
    Table,
    TableColumn,
    estimate_column,
    name_column,
    not_shown,
    number_column,
    pairs_table,
)
from spark_eval.views.numbers import NULL, NumberFormat, format_counts

_MAX_PERIODS_LISTED, _MAX_COLUMNS = 10, 4
_BANDS = "A band is each period's own interval, with no allowance for the number of periods or slices."


def about_periods(timeline: Timeline) -> About:
    periods, names = timeline.periods, timeline.names
    unit = (
        periods.step.every if periods.length == 1 else f"window of {periods.length:,} {periods.step.every}s"
    )
    span = (
        f"by {unit}, {names[0]}{text_if(len(names) > 1, f' to {names[-1]}')} ({periods.calendar.time_zone})"
    )
    return About([task_named(periods.states[-1].shared_settings["task"]).title, timeline.basis, span])


def periods_page(
    timeline: Timeline,
    opening: Opening,
    source: str | None,
    model: str | None = None,
    constraints: Sequence[Section] = (),
    drift: Sequence[Section] = (),
) -> Page:
    """The report over time. `model` is the one that was judged, if any."""
    trends = []
    if plots := metric_plots(timeline, list(dict.fromkeys(filter(None, [model, *timeline.periods.models])))):
        picture = Picture(time_chart(timeline, plots), "Metrics by period", bands_caption(timeline))
        trends.append(Section("Trends", [picture]))
    rows = Picture(time_chart(timeline, [rows_plot(timeline, model)]), "Rows by period")
    volume = Section("Periods", [rows, periods_table(timeline, model)])
    record = Section("What was evaluated", [pairs_table(_record(timeline, source))])
    return Page(about_periods(timeline), opening, [*constraints, *trends, *drift, volume, record])


def refuse_attached(attached: Mapping[str, Any], history: Any) -> None:
    if attached or history is not None:
        raise SparkEvalError(
            "A report over time takes no selection, diagnosis, tuning, findings or history. "
            "For a model's health, write report(health, path=...)."
        )


def periods_overview(timeline: Timeline, model: str | None = None) -> Table:
    """`periods_table` for where it stands alone, so its title says what its values rest on."""
    table = periods_table(timeline, model)
    return replace(table, title=table.title + in_parentheses(timeline.basis))


def periods_table(timeline: Timeline, model: str | None = None) -> Table:
    """A row for each of the latest periods, with the metrics of one model: by default, the first."""
    recent = Timeline(timeline.periods, timeline.windows[-_MAX_PERIODS_LISTED:])
    table = periods_frame(recent.periods.calendar, recent.windows, model)
    states = [_state_of(window) for window in recent.windows]
    shares = [NULL if pd.isna(share) else f"{share:.1%}" for share in table["labelled_share"]]
    columns = [
        name_column("period", table["period"]),
        number_column("rows", format_counts(table["rows"])),
        number_column("labelled", shares),
    ]
    model = model or next(iter(timeline.periods.models), None)
    columns += _metric_columns(recent, model)
    columns += [name_column("note", states, "text")] if any(states) else []
    caption = not_shown(
        len(windows_of(timeline.periods)) - sum(bool(window.states) for window in recent.windows), "period"
    )
    if others := [name for name in timeline.periods.models if name != model]:
        caption = f"{caption} Also evaluated: {join_few(others)}.".strip()
    return Table(columns, f"Latest periods{text_if(model, f' of {model}')}", caption)


def _metric_columns(recent: Timeline, model: str | None) -> Iterator[TableColumn]:
    if not (metrics := shown_metrics(recent)):
        return
    rows = overall_rows(recent.evaluation(metrics).frames["metrics"])
    rows = rows[(rows["model"] == model) & rows["class"].isna()]
    for metric in [name for name in metrics if (rows["metric"] == name).any()][:_MAX_COLUMNS]:
        yield estimate_column(
            metric, rows[rows["metric"] == metric].set_index("dataset").reindex(recent.names)
        )


def drift_table(table: pd.DataFrame) -> Table | None:
    known = table.dropna(subset="psi")
    if known.empty:
        return None
    period = known["period"].iloc[-1]
    rows = table[table["period"] == period].sort_values("psi", ascending=False, kind="stable")
    shown = rows.head(2 * _MAX_PERIODS_LISTED)
    columns = [
        name_column("column", shown["column"]),
        number_column("PSI", map(NumberFormat(3).number, shown["psi"].round(3))),
        number_column("null", [NULL if pd.isna(share) else f"{share:.1%}" for share in shown["null_share"]]),
        *(
            [name_column("note", [note or "" for note in shown["note"]], "text")]
            if shown["note"].any()
            else []
        ),
    ]
    return Table(columns, f"In {period}", not_shown(len(rows) - len(shown), "column"))


def bands_caption(timeline: Timeline) -> str:
    return (
        _BANDS if any(has_intervals(state) for window in timeline.windows for state in window.filled) else ""
    )


def _state_of(window: Window) -> str:
    if not window.states:
        return "missing"
    return "provisional" if window.provisional else text_if(not window.filled, "empty")


def _record(timeline: Timeline, source: str | None) -> dict[str, str]:
    calendar, states = timeline.periods.calendar, timeline.periods.states
    span, time = calendar.listed([state.number for state in states]), states[-1].shared_settings[TIME]
    entries = {
        "Input": source or "a DataFrame, whose source was not recorded",
        "Periods": f"{span}, by {calendar.every} of {time} in {calendar.time_zone}",
        "Labels": f"as of {states[-1].as_of:%Y-%m-%d %H:%M} UTC, in the latest period",
    }
    if settings := timeline.latest_settings:
        entries |= {"Thresholds": thresholds_text(settings), "Slices": slices_text(settings)}
        entries["Intervals"] = intervals_text(settings)
    return entries
