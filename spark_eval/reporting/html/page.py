"""The whole report."""

from __future__ import annotations

from typing import Any

from spark_eval.reporting.content import first_screen
from spark_eval.reporting.content.blocks import Heading
from spark_eval.reporting.content.subject import Subject


def page_and_cell(subject: Subject, history: Any, heading: Heading, source: str | None) -> tuple[str, str]:
    """As a document of its own, and as a fragment for a notebook."""
    from spark_eval.reporting.html import rendering, sections

    about, opening = first_screen.about(subject), first_screen.of_result(subject)
    evidence = sections.evidence(subject, history, source)
    title = heading.title or opening.headline
    page = rendering.document(title, heading, about, opening, evidence)
    return page, rendering.fragment([opening, *evidence], about, heading)
