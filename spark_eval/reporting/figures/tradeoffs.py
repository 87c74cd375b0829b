"""The objective against each constraint, with the Pareto front."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.grammar import parse_constraints
from spark_eval.decisions.selection.result import Selection
from spark_eval.metrics.directions import merit
from spark_eval.reporting.content.standings import Standings, binding_checks
from spark_eval.reporting.figures import canvas
from spark_eval.reporting.figures.canvas import FAINT, MUTED, OTHER, Chart, Key, Look

MOST_CONSTRAINTS_DRAWN = 6
_FRONT: Look = {"color": FAINT, "linewidth": 1.2, "linestyle": "-"}
_OUTSIDE = "#f8e6d9"


def constraints_chart(selection: Selection, standings: Standings) -> Chart:
    shown = parse_constraints(selection.settings.subject_to)[:MOST_CONSTRAINTS_DRAWN]
    styles, valued = canvas.model_styles(standings), standings.table["value"].dropna().index
    featured = [model for model in standings.top() if model in valued]
    keys: list[Key] = [(standings.label(model), styles[model].of_points()) for model in featured]
    if len(featured) < len(valued):
        keys.append((f"{len(valued) - len(featured):,} more", OTHER.of_points()))
    keys += [
        ("Pareto front", _FRONT),
        ("out of bounds", {"color": _OUTSIDE, "linewidth": 9, "solid_capstyle": "butt"}),
    ]
    figure, plots = canvas.panels(len(shown), keys, height=160, most_across=2)
    checks = binding_checks(selection)
    for axes, constraint in zip(plots, shown, strict=True):
        rows = checks[checks["constraint"] == constraint.text].set_index("model").reindex(standings.models)
        _plot(axes, constraint, rows, standings)
    return figure


def pareto_front(room: np.ndarray, merits: np.ndarray) -> list[int]:
    """The points that no other matches on both and beats on one, from the most room to the least."""
    front: list[int] = []
    for point in np.lexsort((-merits, -room)).tolist():
        if np.isfinite(room[point] + merits[point]) and (not front or merits[point] > merits[front[-1]]):
            front.append(point)
    return front


def _plot(axes: Axes, constraint: Constraint, rows: pd.DataFrame, standings: Standings) -> None:
    # A relative bound differs from slice to slice, so values are taken relative to it.
    x = (rows["value"] - (rows["bound"] - constraint.number) * constraint.is_relative).to_numpy()
    y, styles = standings.table["value"].to_numpy(), canvas.model_styles(standings)
    front = pareto_front(constraint.margin_to(x, constraint.number), merit(y, standings.direction))
    axes.plot(x[front], y[front], drawstyle="steps-post", **_FRONT)
    for at, model in reversed(list(enumerate(standings.models))):
        size = 10 if at == 0 and standings.table["feasible"].iloc[0] else 7.5
        axes.plot([x[at]], [y[at]], **styles[model].of_points(markersize=size))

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
    canvas.describe(axes, constraint.text, label, standings.name)
