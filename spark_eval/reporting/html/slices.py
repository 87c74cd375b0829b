"""The section on the worst slices."""

from __future__ import annotations

import pandas as pd

from spark_eval.core.errors import counted
from spark_eval.core.wording import series
from spark_eval.reporting.content.blocks import (
    Column,
    Folded,
    Section,
    Table,
    estimated,
    figures,
    left_out,
    names,
)
from spark_eval.reporting.content.numbers import counts, numbers
from spark_eval.reporting.content.phrases import sentences, when
from spark_eval.reporting.content.slicing import in_natural_order, ranked_slices, setbacks
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.figures import (
    MOST_SLICES_DRAWN,
    slices_chart,
)
from spark_eval.reporting.html.pictures import Picture

_MOST_ROWS = 50


def worst_slices(subject: Subject) -> Section | None:
    slicings, model = subject.evaluation.settings.slices, subject.model
    if not slicings:
        return None
    every = ranked_slices(subject)
    rows, weak = every[every["value"].notna()], int(every["weak"].sum())
    by, tested = series(["/".join(columns) for columns in slicings]), int(rows["lower"].count())
    untested, subject_text = len(rows) - tested, f"The {subject.metric_name} of {model}"
    if not subject.has_worse_slices:
        finding = (
            f"{subject_text} in {counted(len(every), 'slice')} by {by}. It cannot show a slice to be worse."
        )
    elif tested:
        finding = sentences(
            f"{subject_text} is worse than overall, beyond noise, in {f'{weak:,}' if weak else 'none'} of "
            f"{counted(tested, 'tested slice')} by {by}{when(tested > 1, ', allowing for their number')}.",
            when(
                untested,
                f"Another {untested:,} have no interval, and are untested.",
            ),
        )
    else:
        finding = (
            f"{subject_text} is worse than overall in {rows['untested'].sum():,} of "
            f"{counted(len(every), 'slice')} by {by}. They are untested, so the gaps may be noise."
        )
    lead = sentences(finding, when(len(rows) < len(every), f"It is undefined in {len(every) - len(rows):,}."))
    if rows.empty:
        return Section("Worst slices", [], lead)
    caption = sentences(
        when(weak, "Filled points are worse than overall beyond noise."),
        left_out(len(rows) - MOST_SLICES_DRAWN, "slice"),
    )
    picture = Picture.of(slices_chart(subject, rows), f"The worst slices of {model}", caption)
    shown = in_natural_order(rows.head(_MOST_ROWS), subject.evaluation.settings)
    table = _table(shown, len(rows), estimated(subject.metric_name, shown))
    title = "As a table" if len(shown) == len(rows) else f"The first {len(shown)} as a table"
    return Section("Worst slices", [picture, Folded(title, [table]), *_setbacks(subject)], lead)


def _setbacks(subject: Subject) -> list[Table]:
    rows = setbacks(subject)
    shown = in_natural_order(rows.head(MOST_SLICES_DRAWN), subject.evaluation.settings)
    values = figures(subject.metric_name, numbers(shown["value"]))
    difference = estimated("difference", shown, "difference", signed=True)
    title = f"Where {subject.model} is worse than the baseline, beyond noise"
    return [_table(shown, len(rows), values, difference, title=title)] if len(rows) else []


def _table(rows: pd.DataFrame, total: int, values: Column, *more: Column, title: str = "") -> Table:
    columns = [names("slice", rows["slice"]), figures("rows", counts(rows["rows"])), values]
    columns += [figures("baseline", numbers(rows["baseline"]))] if rows["baseline"].notna().any() else []
    return Table([*columns, *more], title, left_out(total - len(rows), "slice"))
