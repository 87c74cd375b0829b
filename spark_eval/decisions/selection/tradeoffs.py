"""The chart of the objective against each constraint, with the Pareto front."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spark_eval.evaluation.views.view import Leaderboard
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.grammar import parse_constraints
from spark_eval.metrics.registry import goodness
from spark_eval.views import canvas
from spark_eval.views.canvas import FAINT, MUTED, OTHER, LegendEntry, MplStyle

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


MAX_CONSTRAINTS_DRAWN = 6
_FRONT: MplStyle = {"color": FAINT, "linewidth": 1.2, "linestyle": "-"}
_OUTSIDE = "#f8e6d9"


def constraints_chart(subject_to: list[str], checks: pd.DataFrame, leaderboard: Leaderboard) -> Figure:
    """`checks` has one row for each constraint and model."""
    shown = parse_constraints(subject_to)[:MAX_CONSTRAINTS_DRAWN]
    styles, valued = leaderboard.styles, leaderboard.table["value"].dropna().index
    featured = [model for model in leaderboard.top() if model in valued]
    keys: list[LegendEntry] = [(leaderboard.label(model), styles[model].of_points()) for model in featured]
    if len(featured) < len(valued):
        keys.append((f"{len(valued) - len(featured):,} more", OTHER.of_points()))
    keys += [
        ("Pareto front", _FRONT),
        ("out of bounds", {"color": _OUTSIDE, "linewidth": 9, "solid_capstyle": "butt"}),
    ]
    figure, plots = canvas.panels(len(shown), keys, height=160, most_across=2)

    for axes, constraint in zip(plots, shown, strict=True):
        rows = checks[checks["constraint"] == constraint.text].set_index("model").reindex(leaderboard.models)
        _draw_tradeoff(axes, constraint, rows, leaderboard)
    return figure


def pareto_front(room: np.ndarray, goodness_values: np.ndarray) -> list[int]:
    """The indices of the points that no other point dominates, from the most room to the least."""
    front: list[int] = []
    for point in np.lexsort((-goodness_values, -room)).tolist():
        if np.isfinite(room[point] + goodness_values[point]) and (
            not front or goodness_values[point] > goodness_values[front[-1]]
        ):
            front.append(point)
    return front


def _draw_tradeoff(axes: Axes, constraint: Constraint, rows: pd.DataFrame, leaderboard: Leaderboard) -> None:
    # A relative bound differs by slice, so each value is plotted relative to its own bound.
    x = (rows["value"] - (rows["bound"] - constraint.number) * constraint.is_relative).to_numpy()
    y, styles = leaderboard.table["value"].to_numpy(), leaderboard.styles
    front = pareto_front(constraint.margin_to(x, constraint.number), goodness(y, leaderboard.direction))
    axes.plot(x[front], y[front], drawstyle="steps-post", **_FRONT)
    for row, model in reversed(list(enumerate(leaderboard.models))):
        size = 10 if row == 0 and leaderboard.table["feasible"].iloc[0] else 7.5
        axes.plot([x[row]], [y[row]], **styles[model].of_points(markersize=size))

    drawn = [*(side.number for side in constraint.sides), *x[np.isfinite(x)]]
    pad = 0.12 * (np.ptp(drawn) or abs(constraint.number) or 1)
    left, right = min(drawn) - pad, max(drawn) + pad
    for side in constraint.sides:
        axes.axvspan(side.number, left if side.is_floor else right, color=_OUTSIDE, lw=0, zorder=0)
        axes.axvline(side.number, color=MUTED, linewidth=0.9)
    axes.set_xlim(left, right)
    axes.set_ymargin(0.14)
    label = constraint.subject.removeprefix("the ")
    if constraint.is_relative:
        label += " minus " + ("" if constraint.factor == 1 else f"{constraint.factor:g} of ")
        label += "the baseline's" if constraint.against_baseline else "the overall one"
    label += " in the worst slice" if constraint.for_each else ""
    label += " of the worst class" if constraint.for_each_class else ""
    canvas.label_axes(axes, constraint.text, label, leaderboard.name)
