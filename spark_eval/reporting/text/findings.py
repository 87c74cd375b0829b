"""The slices that a search found, in plain text."""

from __future__ import annotations

from spark_eval.error_analysis.result import Findings
from spark_eval.reporting.content.blocks import figures, names
from spark_eval.reporting.content.findings import about_search, findings_table, whose_metric
from spark_eval.reporting.content.numbers import estimates
from spark_eval.reporting.text import layout

_MOST_IN_BRIEF = 3


def findings_text(found: Findings) -> str:
    caption = findings_table(found).caption if len(found.frames["findings"]) else ""
    return layout.sections(
        layout.paragraph(found.reason),
        _table(found, found.settings.top),
        layout.lines(
            layout.paragraph(caption),
            layout.paragraph(f"The search: {', '.join(about_search(found))}."),
            layout.notes(found.notes),
        ),
    )


def findings_brief(found: Findings) -> str:
    count = len(found.frames["findings"])
    opening = f"Where it fails, by the {whose_metric(found)}:" if count else found.reason
    return layout.lines(
        layout.paragraph(opening),
        _table(found, _MOST_IN_BRIEF),
        layout.not_shown(count - _MOST_IN_BRIEF, "findings"),
        layout.notes(found.notes),
    )


def _table(found: Findings, most: int) -> str:
    rows = found.frames["findings"]
    if rows.empty:
        return ""
    slices, size, value, other, gap, excess = findings_table(found).columns
    values = [size, value, other, figures(gap.head, estimates(rows, "gap")), excess]
    values, titles = (
        [one._replace(cells=one.cells[:most]) for one in values],
        [cell.text for cell in slices.cells[:most]],
    )
    table = layout.table([names(slices.head, titles)], values, layout.width())
    if "\n\n" not in table and max(map(len, table.splitlines())) <= layout.width():
        return table
    # A condition that is cut short would say something else, so long ones stand above the table.
    places = names(slices.head, [f"{place}." for place in range(1, len(titles) + 1)])
    return layout.lines(*map(layout.paragraph, titles), layout.table([places], values))
