"""What is said of periods, and of a model's health over them."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from spark_eval.core.wording import few, told_apart
from spark_eval.decisions.grammar import parse_constraint
from spark_eval.decisions.selection.tables import EXEMPT, FAILED
from spark_eval.evaluation.slices import OVERALL, overall_rows, place_name
from spark_eval.monitoring.health import ALARM, HOLDS, NOT_JUDGED, WARNING, WITHIN_NOISE, Health
from spark_eval.monitoring.periods import periods_frame
from spark_eval.monitoring.terms import TIME
from spark_eval.reporting.content.blocks import (
    BAD,
    DOUBT,
    GOOD,
    PLAIN,
    Cell,
    Column,
    Table,
    estimated,
    figures,
    left_out,
    names,
)
from spark_eval.reporting.content.first_screen import Decision
from spark_eval.reporting.content.numbers import NULL, Scale, counts
from spark_eval.reporting.content.phrases import when
from spark_eval.reporting.content.record import intervals_text, slices_text, thresholds_text
from spark_eval.reporting.content.tracks import Timeline, shown_metrics
from spark_eval.tasks.base.task import task_named

_BADGES = {
    ALARM: ("alarm", BAD),
    WARNING: ("fails, no alarm yet", DOUBT),
    WITHIN_NOISE: ("misses, within noise", DOUBT),
    HOLDS: ("holds", GOOD),
    NOT_JUDGED: ("not judged", PLAIN),
}
_MOST_PERIODS_LISTED, _MOST_COLUMNS = 10, 4


def about_periods(timeline: Timeline) -> list[str]:
    terms, names_ = timeline.periods.states[-1].terms, timeline.names
    span = f"by {timeline.unit}, {names_[0]}{when(len(names_) > 1, f' to {names_[-1]}')}"
    return [
        task_named(terms["task"]).title,
        *basis_of_periods(timeline),
        f"{span} ({timeline.periods.calendar.time_zone})",
    ]


def basis_of_periods(timeline: Timeline) -> list[str]:
    """The label, the positive class and the weights."""
    if not timeline.filled:
        return []
    metrics, latest = shown_metrics(timeline), Timeline(timeline.periods, timeline.filled[-1:])
    settings = latest.evaluation(metrics).settings
    return [", ".join(filter(None, [f"label: {settings.label}", settings.basis(metrics)]))]


def health_opening(health: Health) -> Decision:
    tone = BAD if health.ok is False else GOOD if health.is_healthy else DOUBT if health.ok else PLAIN
    return Decision(
        *health.headline,
        tone,
        health.reason.removeprefix(f"{health.headline}. "),
        rules=health_rules(health),
        limits=standings_table(health),
        warnings=health.notes,
    )


def health_rules(health: Health) -> list[str]:
    settings, rules = health.settings, []
    if settings.last > 1:
        rules.append(
            "An alarm takes a failure in the latest period judged, "
            f"and in {settings.at_least:,} of the last {settings.last:,}."
        )
    if settings.confident:
        rules.append("A check fails only if its whole interval does, allowing for the number of checks.")
    if settings.reference:
        calendar = health.periods.calendar
        first, after = map(calendar.number_named, settings.reference)
        rules.append(f"The reference is {calendar.listed(list(range(first, after)))}.")
    return rules


def standings_table(health: Health) -> Table | None:
    rows = health.frames["constraints"]
    if rows.empty:
        return None
    places, values, limits = zip(
        *map(_nearest_check, [health] * len(rows), rows["constraint"], rows["period"]), strict=True
    )
    columns = [
        names("constraint", rows["constraint"]),
        Column("status", [Cell(*_BADGES[status]) for status in rows["status"]]),
        figures("judged on", [period or NULL for period in rows["period"]]),
        *([names("worst slice", places, "text")] if any(places) else []),
        figures("value", values),
        figures("limit", limits),
    ]
    if health.settings.last > 1:
        pairs = zip(rows["failures"], rows["periods"], strict=True)
        columns.append(figures("fails in", [f"{failures} of {of}" if of else NULL for failures, of in pairs]))
    return Table(columns)


def _nearest_check(health: Health, constraint: str, period: str | None) -> tuple[str, str, str]:
    """The place, value and limit of the check that fails most, or else is nearest to failing."""
    checks = health.frames["checks"]
    checks = checks[
        (checks["constraint"] == constraint) & (checks["period"] == period) & (checks["status"] != EXEMPT)
    ]
    margin = parse_constraint(constraint, True).margin_to(checks["value"], checks["bound"])
    checks = checks.assign(margin=margin, passes=checks["status"] != FAILED)
    for row in checks.dropna(subset="margin").sort_values(["passes", "margin"]).to_dict("records")[:1]:
        place = place_name(row["slice"], row["class"])
        return when(place != OVERALL, place), *told_apart(row["value"], row["bound"])
    return "", NULL, NULL


def periods_opening(timeline: Timeline) -> Decision:
    reason = "No constraint was set, so this shows how the metrics moved, and not whether that is acceptable."
    return Decision("", few(timeline.periods.models) or "No rows", "over time", PLAIN, reason)


def latest_periods(timeline: Timeline, model: str | None = None) -> Table:
    """A row for each, with the metrics of one model: by default, the first."""
    recent = Timeline(timeline.periods, timeline.windows[-_MOST_PERIODS_LISTED:])
    table = periods_frame(recent.periods.calendar, recent.windows, model)
    states = [
        "missing"
        if not window.states
        else "provisional"
        if window.provisional
        else when(not window.filled, "empty")
        for window in recent.windows
    ]
    shares = [NULL if pd.isna(share) else f"{share:.1%}" for share in table["labelled_share"]]
    columns = [
        names("period", table["period"]),
        figures("rows", counts(table["rows"])),
        figures("labelled", shares),
    ]
    model = model or next(iter(timeline.periods.models), None)
    columns += _metric_columns(recent, model)
    columns += [names("note", states, "text")] if any(states) else []
    caption = left_out(
        len(timeline.periods.frames["periods"]) - sum(bool(one.states) for one in recent.windows), "period"
    )
    if others := [name for name in timeline.periods.models if name != model]:
        caption = f"{caption} Also evaluated: {few(others)}.".strip()
    return Table(columns, f"Latest periods{when(model, f' of {model}')}", caption)


def _metric_columns(recent: Timeline, model: str | None) -> Iterator[Column]:
    if not (metrics := shown_metrics(recent)):
        return
    rows = overall_rows(recent.evaluation(metrics).frames["metrics"])
    rows = rows[(rows["model"] == model) & rows["class"].isna()]
    for metric in [name for name in metrics if (rows["metric"] == name).any()][:_MOST_COLUMNS]:
        yield estimated(metric, rows[rows["metric"] == metric].set_index("dataset").reindex(recent.names))


def latest_drift(table: pd.DataFrame) -> Table | None:
    known = table.dropna(subset="psi")
    if known.empty:
        return None
    period = known["period"].iloc[-1]
    rows = table[table["period"] == period].sort_values("psi", ascending=False, kind="stable")
    shown = rows.head(2 * _MOST_PERIODS_LISTED)
    columns = [
        names("column", shown["column"]),
        figures("PSI", map(Scale(3).number, shown["psi"].round(3))),
        figures("null", [NULL if pd.isna(share) else f"{share:.1%}" for share in shown["null_share"]]),
        *([names("note", [note or "" for note in shown["note"]], "text")] if shown["note"].any() else []),
    ]
    return Table(columns, f"In {period}", left_out(len(rows) - len(shown), "column"))


def periods_record(timeline: Timeline, source: str | None) -> Table:
    periods, latest = timeline.periods, timeline.periods.states[-1]
    calendar = periods.calendar
    span = calendar.listed([state.number for state in periods.states])
    entries = {
        "Input": source or "a DataFrame, whose source was not recorded",
        "Periods": f"{span}, by {calendar.every} of {latest.terms[TIME]} in {calendar.time_zone}",
        "Labels": f"as of {latest.as_of:%Y-%m-%d %H:%M} UTC, in the latest period",
    }
    if timeline.filled:
        settings = Timeline(periods, timeline.filled[-1:]).evaluation(shown_metrics(timeline)).settings
        entries |= {"Thresholds": thresholds_text(settings), "Slices": slices_text(settings)}
        entries["Intervals"] = intervals_text(settings)
    entries = {head: text for head, text in entries.items() if text}
    return Table([names("", entries), names("", entries.values(), "text")])
