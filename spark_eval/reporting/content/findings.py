"""What is said of the slices that a search found."""

from __future__ import annotations

from spark_eval.core.errors import counted
from spark_eval.core.wording import number, series
from spark_eval.error_analysis.result import Findings
from spark_eval.reporting.content.blocks import Folded, Notes, Table, estimated, figures, names
from spark_eval.reporting.content.numbers import Scale, counts, percent
from spark_eval.reporting.content.phrases import level, when


def whose_metric(found: Findings) -> str:
    settings = found.settings
    return f"{settings.metric} of {settings.model}{when(settings.dataset, f' on {settings.dataset}')}"


def about_search(found: Findings) -> list[str]:
    settings = found.settings
    phrases = [
        whose_metric(found),
        settings.basis,
        "" if settings.threshold is None else f"threshold {number(settings.threshold)}",
        f"{found.searched:,} of {counted(found.rows, 'row')} searched",
        f"{counted(len(settings.features), 'feature')}",
        f"{counted(found.candidates, 'candidate')} tested on the held-out half",
        f"in clusters of {series(settings.cluster)}" if settings.cluster else "taking rows as independent",
    ]
    return list(filter(None, phrases))


def findings_table(found: Findings) -> Table:
    settings, rows = found.settings, found.frames["findings"]
    other = rows["rest" if settings.against is None else "baseline_value"]
    scale = Scale.of([*rows["value"], *other], extra=0)
    columns = [
        names("slice", [f"{place}. {name}" for place, name in enumerate(rows["slice"], start=1)]),
        figures("rows", counts(rows["rows"])),
        figures(
            settings.metric if settings.against is None else settings.model, map(scale.number, rows["value"])
        ),
        figures(settings.against or "elsewhere", map(scale.number, other)),
        estimated("worse by", rows, "gap"),
        figures("excess", map(percent, rows["excess"])),
    ]
    caption = (
        f"Values are exact. The {level(settings.confidence)} intervals come from the held-out rows. Excess "
        "is the share of all loss that would go if the gap did."
    )
    return Table(columns, caption=caption)


def findings_blocks(found: Findings) -> list[object]:
    rows = found.frames["findings"]
    if rows.empty:
        return [Notes.of(found.notes)]
    table = findings_table(found)
    conditions = Table([table.columns[0], names("condition", rows["condition"], "text")])
    return [table, Folded("As SQL", [conditions]), Notes.of(found.notes)]


def costliest_finding(found: Findings) -> str:
    """Nothing if there is none."""
    if found.frames["findings"].empty:
        return ""
    row, against = found.frames["findings"].iloc[0], found.settings.against
    values = [row["value"], row["rest" if against is None else "baseline_value"]]
    value, other = map(Scale.of(values).number, values)
    return (
        f"The {whose_metric(found)} is {value} where {row['slice']} ({counted(row['rows'], 'row')}), against "
        f"{other} {'elsewhere' if against is None else f'for {against}'}."
    )
