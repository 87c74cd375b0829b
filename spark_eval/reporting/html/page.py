"""The whole report."""

from __future__ import annotations

from typing import Any

from spark_eval.reporting.content import first_screen
from spark_eval.reporting.content.subject import Subject


def page_and_cell(subject: Subject, history: Any) -> tuple[str, str]:
    """As a document of its own, and as a fragment for a notebook."""
    from spark_eval.reporting.html import rendering, sections

    about, opening = first_screen.about(subject), first_screen.of_result(subject)
    evidence = sections.evidence(subject, history)
    return rendering.document(opening.headline, about, opening, evidence), rendering.fragment(
        [opening, *evidence], about
    )
