"""The slices that a search found, in plain text."""

from __future__ import annotations

from spark_eval.error_analysis.result import Findings
from spark_eval.reporting.content.blocks import figures, names
from spark_eval.reporting.content.findings import about_search, findings_table, whose_metric
from spark_eval.reporting.content.numbers import estimates
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.text import layout

_MOST_IN_BRIEF = 3


def findings_text(found: Findings) -> str:
    caption = findings_table(found).caption if len(found.frames["findings"]) else ""
    return layout.sections(
        layout.paragraph(found.reason),
        _table(found),
        layout.lines(
            layout.paragraph(caption),
            layout.paragraph(f"The search: {', '.join(about_search(found))}."),
            layout.notes(found.notes),
        ),
    )


def findings_brief(found: Findings, subject: Subject) -> str:
    """Beside a decision. The model and the dataset are named unless they are the decision's."""
    settings, slices = found.settings, found.frames["findings"]["slice"]
    if slices.empty:
        return layout.paragraph(found.reason)
    _, sizes, values, others, *_ = (column.cells for column in findings_table(found).columns)
    than = "elsewhere" if settings.against is None else f"for {settings.against}"
    listed = [
        f"{name}: {value.text} ({size.text} rows), {other.text} {than}"
        for name, size, value, other in zip(slices.head(_MOST_IN_BRIEF), sizes, values, others, strict=False)
    ]
    is_same = settings.model == subject.model and settings.dataset in (None, subject.dataset)
    opening = f"Slices found by {settings.metric if is_same else whose_metric(found)}:"
    if len(listed) == 1:
        return layout.paragraph(f"{opening} {listed[0]}")
    return layout.lines(
        layout.paragraph(opening),
        *(layout.paragraph(line, "  ") for line in listed),
        layout.not_shown(len(slices) - _MOST_IN_BRIEF, "findings"),
    )


def _table(found: Findings) -> str:
    rows = found.frames["findings"]
    if rows.empty:
        return ""
    slices, size, value, other, gap, excess = findings_table(found).columns
    values = [size, value, other, figures(gap.head, estimates(rows, "gap")), excess]
    titles = [cell.text for cell in slices.cells]
    table = layout.table([slices], values, longest_label=layout.width())
    if "\n\n" not in table and max(map(len, table.splitlines())) <= layout.width():
        return table
    # A condition that is cut short would say something else, so long ones stand above the table.
    places = names(slices.head, [f"{place}." for place in range(1, len(titles) + 1)])
    return layout.lines(*map(layout.paragraph, titles), layout.table([places], values))
