"""`Health`: what `monitor` returns, and its views."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.wording import format_distinct, join_words, text_if
from spark_eval.decisions.checks import CHECKS, EXEMPT, FAILED, CheckRules
from spark_eval.evaluation.slices import OVERALL, place_name
from spark_eval.metrics.grammar import parse_constraint
from spark_eval.monitoring.charts import MAX_PERIODS_DRAWN, Timeline, TimePlot, drift_plot, time_chart
from spark_eval.monitoring.context import MonitorContext
from spark_eval.monitoring.drift import drift_columns
from spark_eval.monitoring.metric_monitor import monitor_for
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.status import ALARM, HOLDS, NOT_JUDGED, WARNING, WITHIN_NOISE
from spark_eval.monitoring.tables import (
    about_periods,
    bands_caption,
    drift_table,
    periods_page,
    refuse_attached,
)
from spark_eval.monitoring.windows import drift_frame, reference_window
from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.views.blocks import (
    BAD,
    DOUBT,
    GOOD,
    PLAIN,
    Block,
    Cell,
    Headline,
    Notes,
    Opening,
    Page,
    Paragraph,
    Picture,
    Section,
    Table,
    TableColumn,
    name_column,
    not_shown,
    number_column,
)
from spark_eval.views.numbers import NULL
from spark_eval.views.result import Result

_MAX_CONSTRAINTS_DRAWN, _MAX_OTHER_SLICES_DRAWN = 12, 30

# A row per constraint, period that it was judged on, slice and class.
PERIOD_CHECKS = TableSchema({"period": "text", **CHECKS.kinds})
# A row per constraint. `period` is the latest that it was judged on. It failed in `failures` of `periods`
# periods.
STATUSES = TableSchema(
    {"constraint": "text", "status": "text", "period": "text"}
    | {"failures": "count", "periods": "count", "reason": "text"}
)
_HISTORY_COLUMNS = ["period", "place", "value", "lower", "upper", "bound", "margin"]
_BADGES = {
    ALARM: ("alarm", BAD),
    WARNING: ("fails, no alarm yet", DOUBT),
    WITHIN_NOISE: ("misses, within noise", DOUBT),
    HOLDS: ("holds", GOOD),
    NOT_JUDGED: ("not judged", PLAIN),
}


@dataclass(frozen=True)
class HealthSettings:
    model: str
    subject_to: list[str]
    period: str  # the last period that should exist
    reference: tuple[str, str] | None = None  # its since and until
    last: int = 1
    at_least: int = 1
    confident: bool = False
    min_support: int = 0
    retired: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Health(Result):
    """Whether a model still works.

    `ok` is False for an alarm, and None while some constraint cannot be judged. `reason` says why. `table`
    has a row for each constraint, and `checks` one for each of its periods, slices and classes. Both are
    Spark DataFrames, which `frames` holds in pandas, the first as "constraints".
    """

    schemas: ClassVar[Schemas] = {"constraints": STATUSES, "checks": PERIOD_CHECKS}

    settings: HealthSettings
    frames: Mapping[str, pd.DataFrame]
    periods: Periods
    ok: bool | None
    is_healthy: bool  # every constraint holds, and no period that they looked at lacks rows or labels
    headline: Headline
    explanation: str  # the part of `reason` that follows the headline
    notes: list[str] = field(default_factory=list)
    needs_earlier: bool = False  # whether periods before the first one given could change the result
    spark: SparkSession | None = None

    @property
    def reason(self) -> str:
        return f"{self.headline}. {self.explanation}"

    @property
    def checks(self) -> DataFrame:
        return self._spark_table("checks")

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `checks`, in pandas."""
        return self.frames["checks"].copy()

    def summary(self) -> dict[str, Any]:
        """The finding as data that JSON can hold."""
        return {
            "ok": self.ok,
            "reason": self.reason,
            "model": self.settings.model,
            "period": self.settings.period,
            "constraints": STATUSES.to_arrow(self.frames["constraints"]).to_pylist(),
            "notes": list(self.notes),
        }

    def blocks(self) -> list[Block]:
        """The finding, and the status of each constraint."""
        return [Paragraph(self.reason), *filter(None, [_status_table(self)]), Notes(self.notes)]

    @property
    def _timeline(self) -> Timeline:
        return Timeline.of(self.periods, self.settings.period)

    def _opening(self) -> Opening:
        tone = BAD if self.ok is False else GOOD if self.is_healthy else DOUBT if self.ok else PLAIN
        limits = _status_table(self)
        return Opening(
            self.headline, tone, self.explanation, rules=_rules(self), limits=limits, warnings=self.notes
        )

    def _cell_blocks(self) -> list[Block]:
        return [about_periods(self._timeline), self._opening()]

    def _page(self, attached: Mapping[str, Any], history: Any, source: str | None) -> Page:
        refuse_attached(attached, history)
        timeline = self._timeline
        constraints, drift = _constraints_sections(self, timeline), _drift_sections(self, timeline)
        return periods_page(timeline, self._opening(), source, self.settings.model, constraints, drift)

    def __repr__(self) -> str:
        return f"Health(ok={self.ok}, model={self.settings.model!r}, period={self.settings.period!r})"


def _history_of(health: Health, constraint: str, periods: int) -> pd.DataFrame:
    """The values behind a constraint in the latest so many periods, even provisional ones, for drawing.

    Each interval stands alone, and is not widened for the others.
    """
    settings, source = health.settings, health.periods
    reference = settings.reference and reference_window(source, settings.reference)
    rules = CheckRules(None, settings.min_support, confident=False)
    context = MonitorContext(
        source, settings.model, periods, reference, rules, settings.retired, is_history=True
    )
    frames = []
    for window, check in monitor_for(parse_constraint(constraint, True), context).checked():
        if check is not None:
            metric = check.metric_values
            bounds = check.constraint.bound(check.reference[0], metric.values[0])
            columns = [window.name, check.places, metric.values[0], metric.lower[0], metric.upper[0], bounds]
            frame = pd.DataFrame(dict(zip(_HISTORY_COLUMNS, [*columns, check.margins[0]], strict=True)))
            frames.append(frame[check.judged])
    return pd.concat(frames[::-1], ignore_index=True) if frames else pd.DataFrame(columns=_HISTORY_COLUMNS)


def _rules(health: Health) -> list[str]:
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


def _status_table(health: Health) -> Table | None:
    rows = health.frames["constraints"]
    if rows.empty:
        return None
    places, values, limits = zip(
        *map(_nearest_check, [health] * len(rows), rows["constraint"], rows["period"]), strict=True
    )
    columns = [
        name_column("constraint", rows["constraint"]),
        TableColumn("status", [Cell(*_BADGES[status]) for status in rows["status"]]),
        number_column("judged on", [period or NULL for period in rows["period"]]),
        *([name_column("worst slice", places, "text")] if any(places) else []),
        number_column("value", values),
        number_column("limit", limits),
    ]
    if health.settings.last > 1:
        pairs = zip(rows["failures"], rows["periods"], strict=True)
        columns.append(
            number_column("fails in", [f"{failures} of {of}" if of else NULL for failures, of in pairs])
        )
    return Table(columns)


def _nearest_check(health: Health, constraint: str, period: str | None) -> tuple[str, str, str]:
    """The slice, value and limit of the check that fails by the most, or else is nearest to failing."""
    checks = health.frames["checks"]
    checks = checks[
        (checks["constraint"] == constraint) & (checks["period"] == period) & (checks["status"] != EXEMPT)
    ]
    margin = parse_constraint(constraint, True).margin_to(checks["value"], checks["bound"])
    checks = checks.assign(margin=margin, passes=checks["status"] != FAILED)
    for row in checks.dropna(subset="margin").sort_values(["passes", "margin"]).to_dict("records")[:1]:
        place = place_name(row["slice"], row["class"])
        return text_if(place != OVERALL, place), *format_distinct(row["value"], row["bound"])
    return "", NULL, NULL


def _constraints_sections(health: Health, timeline: Timeline) -> list[Section]:
    judged = set(health.frames["constraints"]["constraint"])
    plots = [
        _constraint_plot(health, text, timeline) for text in health.settings.subject_to if text in judged
    ]
    drawn = list(filter(None, plots))
    pictures = [
        Picture(time_chart(timeline, [plot]), f"{plot.title}, by period")
        for plot in drawn[:_MAX_CONSTRAINTS_DRAWN]
    ]
    lead = "Failures are marked only in the periods that were judged."
    if (health.frames["checks"]["slice"] != OVERALL).any():
        lead += " Of several slices, the one that was worst when last judged stands out."
    more = Notes([not_shown(len(drawn) - len(pictures), "constraint")])
    return (
        [Section("Constraints", [*pictures, more], join_words(lead, bands_caption(timeline)))]
        if drawn
        else []
    )


def _constraint_plot(health: Health, constraint: str, timeline: Timeline) -> TimePlot | None:
    """Of several slices, the one drawn in colour had the least margin when the constraint was last judged."""
    rows, checks = _history_of(health, constraint, MAX_PERIODS_DRAWN), health.frames["checks"]
    rows = rows[rows["period"].isin(timeline.names)]
    if not rows["value"].notna().any():
        return None
    last_judged = health.frames["constraints"].set_index("constraint")["period"][constraint]
    judged = rows[rows["period"] == last_judged].dropna(subset="margin")
    failed = checks[(checks["constraint"] == constraint) & (checks["status"] == FAILED)]
    failed = failed.assign(place=list(map(place_name, failed["slice"], failed["class"])))
    failing = judged[judged["place"].isin(failed["place"][failed["period"].isin(judged["period"])])]
    candidates = next(table for table in (failing, judged, rows.dropna(subset="value")) if len(table))
    worst = candidates.sort_values("margin", kind="stable")["place"].iloc[0]
    lines = {place: line.set_index("period") for place, line in rows.groupby("place", sort=False)}
    line, label = lines.pop(worst), health.settings.model if worst == OVERALL else worst
    others, failures = (
        list(lines.values())[:_MAX_OTHER_SLICES_DRAWN],
        failed["period"][failed["place"] == worst],
    )
    return TimePlot(constraint, {label: line}, others, line["bound"], list(failures))


def _drift_sections(health: Health, timeline: Timeline) -> list[Section]:
    if health.settings.reference is None or not drift_columns(timeline.windows):
        return []
    table = drift_frame(timeline.periods, timeline.windows, health.settings.reference, health.settings.model)
    plots = [
        drift_plot(table),
        *([drift_plot(table, "null_share")] if (table["null_share"] > 0).any() else []),
    ]
    blocks = [Picture(time_chart(timeline, plots), "Drift by period"), drift_table(table)]
    lead = "PSI against the reference shows that values have moved, and not that the model is worse for it."
    return [Section("Drift", list(filter(None, blocks)), lead)]
