"""The whole report."""

from __future__ import annotations

from typing import Any

from spark_eval.monitoring.health import Health
from spark_eval.monitoring.periods import Periods
from spark_eval.reporting.content import first_screen
from spark_eval.reporting.content.blocks import Heading, Section
from spark_eval.reporting.content.health import about_periods, health_opening, periods_opening
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.content.tracks import Timeline


def page_and_cell(subject: Subject, history: Any, heading: Heading, source: str | None) -> tuple[str, str]:
    """As a document of its own, and as a fragment for a notebook."""
    from spark_eval.reporting.html import sections

    about, opening = first_screen.about(subject), first_screen.of_result(subject)
    return _rendered(heading, about, opening, sections.evidence(subject, history, source))


def page_over_time(result: Health | Periods, heading: Heading, source: str | None) -> tuple[str, str]:
    from spark_eval.reporting.html.over_time import sections_over_time

    if isinstance(result, Health):
        health, timeline = result, Timeline.of(result.periods, result.settings.period)
    else:
        health, timeline = None, Timeline.of(result)
    opening = periods_opening(timeline) if health is None else health_opening(health)
    return _rendered(heading, about_periods(timeline), opening, sections_over_time(timeline, health, source))


def _rendered(
    heading: Heading, about: list[str], opening: first_screen.Decision, evidence: list[Section]
) -> tuple[str, str]:
    from spark_eval.reporting.html import rendering

    page = rendering.document(heading.title or opening.headline, heading, about, opening, evidence)
    return page, rendering.fragment([opening, *evidence], about, heading)
