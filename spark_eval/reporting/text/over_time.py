"""Periods, and a model's health over them, as plain text."""

from __future__ import annotations

from spark_eval.monitoring.health import Health
from spark_eval.monitoring.periods import Periods
from spark_eval.reporting.content.blocks import Table
from spark_eval.reporting.content.health import about_periods, latest_periods, standings_table
from spark_eval.reporting.content.tracks import Timeline
from spark_eval.reporting.text import layout


def periods_text(periods: Periods, model: str | None = None, last: str | None = None) -> str:
    timeline = Timeline.of(periods, last)
    table = latest_periods(timeline, model)
    heading = layout.paragraph(
        f"{table.title} ({'; '.join(about_periods(timeline)[1:-1])})".removesuffix(" ()")
    )
    return layout.lines(heading, _table(table), layout.paragraph(table.caption))


def health_text(health: Health) -> str:
    table = standings_table(health)
    return layout.sections(
        layout.paragraph(health.reason), _table(table) if table else "", layout.notes(health.notes)
    )


def _table(table: Table) -> str:
    return layout.table(table.columns[:1], table.columns[1:])
