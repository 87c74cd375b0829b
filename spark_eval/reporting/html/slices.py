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
from spark_eval.reporting.content.slicing import ranked_slices, setbacks
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.figures import (
    MOST_SLICES_DRAWN,
    slices_chart,
)
from spark_eval.reporting.html.pictures import Picture

_MOST_ROWS = 50
_MANY = 40  # at 95%, about one in so many slices stands out on the bad side by chance


def worst_slices(subject: Subject) -> Section | None:
    slicings, model = subject.evaluation.settings.slices, subject.model
    if not slicings:
        return None
    every = ranked_slices(subject)
    rows, weak = every[every["value"].notna()], int(every["weak"].sum())
    is_tested = rows["lower"].notna().any()
    by = series(["/".join(columns) for columns in slicings])
    lead = sentences(
        f"The {subject.metric_name} of {model} is worse than overall{when(is_tested, ', beyond noise,')} in "
        f"{f'{weak:,}' if weak else 'none'} of {counted(len(every), 'slice')} by {by}.",
        when(len(rows) < len(every), f"It is undefined in {len(every) - len(rows):,}."),
        when(weak and not is_tested, "Without intervals, a gap in a small slice may be noise."),
        when(weak and is_tested and len(rows) > _MANY, "Among so many, a few stand out by chance."),
    )
    if rows.empty:
        return Section("Worst slices", [], lead)
    caption = sentences(
        when(weak and is_tested, "Filled points are worse than overall beyond noise, the surest first."),
        left_out(len(rows) - MOST_SLICES_DRAWN, "slice"),
    )
    picture = Picture.of(slices_chart(subject, rows), f"The worst slices of {model}", caption)
    shown = rows.head(_MOST_ROWS)
    table = _table(shown, len(rows), estimated(subject.metric_name, shown))
    title = "As a table" if len(shown) == len(rows) else f"The first {len(shown)} as a table"
    return Section("Worst slices", [picture, Folded(title, [table]), *_setbacks(subject)], lead)


def _setbacks(subject: Subject) -> list[Table]:
    rows = setbacks(subject)
    shown = rows.head(MOST_SLICES_DRAWN)
    values = figures(subject.metric_name, numbers(shown["value"]))
    difference = estimated("difference", shown, "difference", signed=True)
    title = f"Where {subject.model} is worse than the baseline, beyond noise"
    return [_table(shown, len(rows), values, difference, title=title)] if len(rows) else []


def _table(rows: pd.DataFrame, total: int, values: Column, *more: Column, title: str = "") -> Table:
    columns = [names("slice", rows["slice"]), figures("rows", counts(rows["rows"])), values]
    columns += [figures("baseline", numbers(rows["baseline"]))] if rows["baseline"].notna().any() else []
    return Table([*columns, *more], title, left_out(total - len(rows), "slice"))
