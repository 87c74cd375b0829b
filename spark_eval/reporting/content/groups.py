"""Gaps between groups: which to show, and what to say of each."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from spark_eval.core.names import spelled_as
from spark_eval.decisions.goal import Goal
from spark_eval.evaluation.disparity import COMPARED, TOO_SMALL, Disparity
from spark_eval.evaluation.slices import find_slicing
from spark_eval.reporting.content.blocks import Notes, Remark, Table, estimated, figures, left_out, names
from spark_eval.reporting.content.numbers import Scale, counts, numbers
from spark_eval.reporting.content.phrases import level, when
from spark_eval.reporting.content.subject import Subject
from spark_eval.statistics.groups import ONLY_DATASET

MOST_GROUPS_SHOWN = 20
_MOST_ASKED, _MOST_UNASKED, _MOST_GROUPS_UNASKED = 6, 2, 8


def disparities(subject: Subject) -> list[Disparity]:
    """Those that a constraint bounds; or else those of the shown metric, in slicings with few groups."""
    evaluation, scope = subject.evaluation, subject.scope
    asked = list(dict.fromkeys(_constrained(subject)))[:_MOST_ASKED]
    if not asked and not evaluation.settings.goes_by_size(scope.metric):
        rows = subject.of_metric(evaluation.rows(scope.metric, subject.model, subject.dataset))
        sizes = rows["slice_columns"].value_counts(sort=False)
        small = [columns for columns, size in sizes.items() if columns and 1 < size <= _MOST_GROUPS_UNASKED]
        asked = [(scope.metric, scope.class_, columns, 0) for columns in small[:_MOST_UNASKED]]
    return [
        evaluation.disparity(metric, list(by), subject.model, subject.dataset, None, min_support, class_)
        for metric, class_, by, min_support in asked
    ]


def _constrained(subject: Subject) -> Iterator[tuple[str, str | None, tuple[str, ...], int]]:
    settings = subject.evaluation.settings
    for decided in filter(None, [subject.selection, subject.tuning if subject.is_tuned else None]):
        for one in Goal.stored(decided.settings).constraints:
            metric = spelled_as(one.metric, settings.directions)
            # Gaps within each of many slices or classes stand in the table of constraints.
            if metric and one.spread and one.scope.columns == one.across and not one.for_each_class:
                yield (
                    metric,
                    one.class_,
                    find_slicing(one.across, settings.slices),
                    decided.settings.min_support,
                )


def disparity_title(found: Disparity) -> str:
    settings = found.settings
    on = when(settings.dataset != ONLY_DATASET, f" on {settings.dataset}")
    return f"{settings.metric} of {settings.model} by {'/'.join(settings.by)}{on}"


def disparity_finding(found: Disparity) -> str:
    if found.gap is None:
        return ""
    settings, rows = found.settings, found.frames["disparity"]
    scale = Scale.of(rows["value"][rows["status"] == COMPARED], extra=0)
    gap, ratio = (
        scale.estimate(found.gap, *found.gap_interval),
        Scale(3).estimate(found.ratio, *found.ratio_interval),
    )
    text = f"Gap {gap}{when(found.ratio is not None, f', ratio {ratio}')}"
    text += when(settings.reference, f", at worst, against {settings.reference}")
    if settings.confidence is None:
        return f"{text}. Without intervals this may be noise: even equal groups show some gap."
    if found.gap_interval[0] is None:
        return f"{text}."
    noise = when(found.gap_interval[0] == 0, " The groups may not differ at all.")
    return f"{text}, with {level(settings.confidence)} intervals.{noise}"


def shown_groups(found: Disparity) -> pd.DataFrame:
    """In the table's order. Of many, the extremes."""
    rows = found.frames["disparity"]
    if len(rows) <= MOST_GROUPS_SHOWN:
        return rows
    ranked, half = rows["difference"].dropna().sort_values(kind="stable").index, MOST_GROUPS_SHOWN // 2
    return (
        rows.loc[sorted({*ranked[:half], *ranked[-half:]})] if len(ranked) else rows.head(MOST_GROUPS_SHOWN)
    )


def disparity_table(found: Disparity) -> Table:
    rows, anchor = shown_groups(found), "reference" if found.settings.reference else "largest"
    columns = [
        names("group", rows["slice"]),
        figures("rows", counts(rows["rows"])),
        estimated(found.settings.metric, rows),
        figures(f"minus the {anchor}", numbers(rows["difference"], signed=True)),
        figures(f"over the {anchor}", numbers(rows["ratio"])),
    ]
    if (rows["status"] == TOO_SMALL).any() and (rows["support"] != rows["rows"]).any():
        columns.append(figures("positives", counts(rows["support"])))
    if (rows["status"] != COMPARED).any():
        columns.append(
            names(
                "left out", [when(one != COMPARED, one.replace("_", " ")) for one in rows["status"]], "text"
            )
        )
    return Table(columns, caption=left_out(len(found.frames["disparity"]) - len(rows), "group"))


def disparity_blocks(found: Disparity) -> list[object]:
    return [
        Remark(disparity_finding(found), disparity_title(found)),
        disparity_table(found),
        Notes.of(found.notes),
    ]
