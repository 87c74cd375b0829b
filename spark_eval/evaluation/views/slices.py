"""The slices in which a model is weak, compared with its overall value and with the baseline."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import counted
from spark_eval.base.wording import join_and, join_words, text_if
from spark_eval.evaluation.schemas import EvaluationSettings
from spark_eval.evaluation.slices import find_slicing, is_overall, level_of
from spark_eval.evaluation.tables import worst_slices_frame
from spark_eval.evaluation.views.view import EvaluationView
from spark_eval.intervals.bounds import widened_difference
from spark_eval.metrics.grammar import parse_constraints
from spark_eval.metrics.registry import BETTER, HIGHER, LOWER, NEITHER, goodness, goodness_bounds
from spark_eval.views import canvas
from spark_eval.views.blocks import (
    Block,
    Folded,
    Picture,
    Section,
    Table,
    TableColumn,
    estimate_column,
    name_column,
    not_shown,
    number_column,
)
from spark_eval.views.canvas import BASELINE, LegendEntry, MplStyle, draw_estimates, hollow
from spark_eval.views.numbers import format_counts, format_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SLICE_KEY = ["slice_columns", "slice_values"]
_MAX_ROWS = 50
_MAX_SLICES_DRAWN = 10
_MAX_CONSTRAINED, _MAX_UNCONSTRAINED, _MAX_GROUPS_UNCONSTRAINED = 6, 2, 8


def ranked_slices(view: EvaluationView) -> pd.DataFrame:
    """Every slice of the displayed model, the worst first.

    It adds the columns `weak` (significantly worse than overall), `untested` (worse, but without an
    interval), `overall` (the model's overall value) and `baseline` (the baseline's value in the slice).
    """
    evaluation, metric = view.evaluation, view.scope.metric
    direction = HIGHER if view.direction == NEITHER else view.direction
    listed = view.of_metric(worst_slices_frame(evaluation, metric, view.model, view.dataset, None, direction))
    listed = listed if view.can_rank_slices else listed.iloc[:0]
    rows = view.of_metric(evaluation.rows(metric, view.model, view.dataset))
    is_slice = ~is_overall(rows)
    rows = rows[is_slice].assign(overall=rows.loc[~is_slice, "value"].max())
    order = _values_at(rows, listed.assign(value=np.arange(len(listed))))
    rows = rows.assign(
        weak=order < listed["confirmed"].sum(),
        untested=~np.isnan(order) & rows["lower"].isna(),
        baseline=_baseline_values(view, rows),
    )
    return rows.iloc[np.lexsort((goodness(rows["value"].to_numpy(), direction), order))]


def in_natural_order(rows: pd.DataFrame, settings: EvaluationSettings) -> pd.DataFrame:
    """Reorder the slices of each binned or calendar slicing among themselves, from lowest to highest."""
    positions, slicings = np.arange(len(rows)), rows["slice_columns"].tolist()
    for slicing in {columns for columns in slicings if settings.derived_slices.keys() & set(columns)}:
        members = np.flatnonzero([columns == slicing for columns in slicings])
        positions[members] = members[np.argsort(rows.index[members])]
    return rows.iloc[positions]


def slices_behind_baseline(view: EvaluationView) -> pd.DataFrame:
    """The slices in which the model is significantly worse than the baseline, the clearest first.

    The intervals are corrected for the number of slices.
    """
    evaluation, baseline = view.evaluation, view.leaderboard.baseline
    rows = view.of_metric(evaluation.frames["comparison"])
    rows = rows[(rows["model"] == view.model) & (rows["dataset"] == view.dataset) & ~is_overall(rows)]
    measured = evaluation.frames["metrics"].loc[rows.index]
    rows = rows.assign(rows=measured["rows"], baseline=rows["value"] - rows["difference"])
    level = level_of(evaluation.settings, evaluation.frames, view.scope.metric, view.dataset)
    # Paired tests by slice exist only against the evaluation's own baseline. They do not serve a metric that
    # is best at zero, such as the mean residual.
    if level is None or baseline != evaluation.settings.baseline or view.direction not in (HIGHER, LOWER):
        return rows.iloc[:0]
    lower, upper, sizes = (rows[name].to_numpy(dtype=float) for name in ("lower", "upper", "rows"))
    lower, upper = widened_difference(lower, upper, sizes, rows["lower"].count(), level)
    best_case_gain = goodness_bounds(lower, upper, view.direction)[1]
    is_worse = (best_case_gain < 0) & ~evaluation._flag("few_clusters", rows)
    return rows[is_worse].iloc[np.argsort(best_case_gain[is_worse], kind="stable")]


def _baseline_values(view: EvaluationView, slices: pd.DataFrame) -> np.ndarray:
    baseline = view.leaderboard.baseline
    if baseline in (None, view.model):
        return np.full(len(slices), np.nan)
    baseline_rows = view.evaluation.rows(view.scope.metric, baseline, view.dataset)
    return _values_at(slices, view.of_metric(baseline_rows))


def _values_at(slices: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """The value that `others` has for each slice. It matches columns and values, since names may collide."""
    return np.asarray(slices[_SLICE_KEY].merge(others, on=_SLICE_KEY, how="left")["value"], dtype=float)


def slices_section(view: EvaluationView) -> Section | None:
    """The report's section on the displayed model's worst slices."""
    slicings, model = view.evaluation.settings.slices, view.model
    if not slicings:
        return None
    ranked = ranked_slices(view)
    rows, weak = ranked[ranked["value"].notna()], int(ranked["weak"].sum())
    by, tested = join_and(["/".join(columns) for columns in slicings]), int(rows["lower"].count())
    untested, subject_text = len(rows) - tested, f"The {view.metric_name} of {model}"
    if not view.can_rank_slices:
        finding = (
            f"{subject_text} in {counted(len(ranked), 'slice')} by {by}. It cannot show a slice to be worse."
        )
    elif tested:
        finding = join_words(
            f"{subject_text} is worse than overall, beyond noise, in {f'{weak:,}' if weak else 'none'} of "
            f"{counted(tested, 'tested slice')} by {by}{text_if(tested > 1, ', allowing for their number')}.",
            text_if(
                untested,
                "Another has no interval, and is untested."
                if untested == 1
                else f"Another {untested:,} have no interval, and are untested.",
            ),
        )
    else:
        finding = (
            f"{subject_text} is worse than overall in {rows['untested'].sum():,} of "
            f"{counted(len(ranked), 'slice')} by {by}. They are untested, so the gaps may be noise."
        )
    lead = join_words(
        finding, text_if(len(rows) < len(ranked), f"It is undefined in {len(ranked) - len(rows):,}.")
    )
    if rows.empty:
        return Section("Worst slices", [], lead)
    caption = join_words(
        text_if(weak, "Filled points are worse than overall beyond noise."),
        not_shown(len(rows) - _MAX_SLICES_DRAWN, "slice"),
    )
    picture = Picture(slices_chart(view, rows), f"The worst slices of {model}", caption)
    shown = in_natural_order(rows.head(_MAX_ROWS), view.evaluation.settings)
    table = _slices_table(shown, len(rows), estimate_column(view.metric_name, shown))
    title = "As a table" if len(shown) == len(rows) else f"The first {len(shown)} as a table"
    return Section("Worst slices", [picture, Folded(title, [table]), *_behind_baseline_tables(view)], lead)


def _behind_baseline_tables(view: EvaluationView) -> list[Table]:
    rows = slices_behind_baseline(view)
    shown = in_natural_order(rows.head(_MAX_SLICES_DRAWN), view.evaluation.settings)
    values = number_column(view.metric_name, format_numbers(shown["value"]))
    difference = estimate_column("difference", shown, "difference", signed=True)
    title = f"Where {view.model} is worse than the baseline, beyond noise"
    return [_slices_table(shown, len(rows), values, difference, title=title)] if len(rows) else []


def _slices_table(
    rows: pd.DataFrame, total: int, values: TableColumn, *more: TableColumn, title: str = ""
) -> Table:
    columns = [
        name_column("slice", rows["slice"]),
        number_column("rows", format_counts(rows["rows"])),
        values,
    ]
    columns += (
        [number_column("baseline", format_numbers(rows["baseline"]))]
        if rows["baseline"].notna().any()
        else []
    )
    return Table([*columns, *more], title, not_shown(total - len(rows), "slice"))


def slices_chart(view: EvaluationView, ranked: pd.DataFrame) -> Figure:
    leaderboard, rows = (
        view.leaderboard,
        in_natural_order(ranked.head(_MAX_SLICES_DRAWN), view.evaluation.settings),
    )
    style = leaderboard.styles[view.model]
    overall: MplStyle = {"color": style.color, "linewidth": 1, "linestyle": (0, (4, 2))}
    keys: list[LegendEntry] = [(view.model, style.of_points()), ("its overall value", overall)]
    filled = rows["weak"] | (ranked["lower"].isna().all() or not view.can_rank_slices)
    if not filled.all():
        keys.insert(1, ("not surely worse", hollow(style)))
    baseline = BASELINE.of_points(markersize=4.5)
    if rows["baseline"].notna().any():
        keys.append((leaderboard.label(str(leaderboard.baseline)), baseline))
    values = zip(format_numbers(rows["value"]), rows["rows"], strict=True)
    notes = [f"{value} on {view.counted(size)}" for value, size in values]
    figure, (axes,) = canvas.row_panels(list(rows["slice"]), [notes], keys)
    axes.axvline(rows["overall"].iloc[0], **overall)
    axes.plot(rows["baseline"].to_numpy(), np.arange(len(rows)) + 0.32, **baseline)
    draw_estimates(axes, rows, [style] * len(rows), filled.tolist())
    canvas.label_axes(axes, f"{view.metric_name} by slice{view.on}", BETTER[view.direction])
    return figure


def disparity_section(view: EvaluationView) -> Section | None:
    """The gaps between groups for constrained metrics; or else for the displayed one, where there are few
    groups.
    """
    evaluation, scope = view.evaluation, view.scope
    wanted = list(dict.fromkeys(_constrained_gaps(view)))[:_MAX_CONSTRAINED]
    if not wanted and not evaluation.settings.depends_on_size(scope.metric):
        rows = view.of_metric(evaluation.rows(scope.metric, view.model, view.dataset))
        sizes = rows["slice_columns"].value_counts(sort=False)
        small = [
            columns for columns, size in sizes.items() if columns and 1 < size <= _MAX_GROUPS_UNCONSTRAINED
        ]
        wanted = [(scope.metric, scope.class_, columns, 0) for columns in small[:_MAX_UNCONSTRAINED]]
    blocks: list[Block] = []
    for metric, class_, by, min_support in wanted:
        disparity = evaluation.disparity(
            metric, list(by), view.model, view.dataset, None, min_support, class_
        )
        blocks += disparity._report_blocks()
    lead = (
        "The gap is the largest value minus the smallest, and the ratio is the smallest over the largest. "
        "They show how groups differ, and not why, or whether that is acceptable."
    )
    return Section("Disparity", blocks, lead) if blocks else None


def _constrained_gaps(view: EvaluationView) -> Iterator[tuple[str, str | None, tuple[str, ...], int]]:
    """The metric, class, slicing and min_support of each constraint on a gap or a ratio."""
    settings = view.evaluation.settings
    for goal in view.enforced_goals:
        for constraint in parse_constraints(goal.subject_to):
            metric = spelled_as(constraint.metric, settings.directions)
            # Gaps within each of many slices or classes are left to the table of constraints.
            is_one_comparison = (
                constraint.scope.columns == constraint.across and not constraint.for_each_class
            )
            if metric and constraint.spread and is_one_comparison:
                yield (
                    metric,
                    constraint.class_,
                    find_slicing(constraint.across, settings.slices),
                    goal.min_support,
                )
