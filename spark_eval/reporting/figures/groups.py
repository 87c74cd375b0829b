"""The gains of the top scores, and a metric by group."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from spark_eval.core.errors import counted
from spark_eval.evaluation.disparity import COMPARED, Disparity
from spark_eval.reporting.content.groups import disparity_title, shown_groups
from spark_eval.reporting.content.numbers import numbers
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.figures import canvas
from spark_eval.reporting.figures.canvas import FAINT, STYLES, Chart, Key, Look
from spark_eval.reporting.figures.rankings import draw_estimates, hollow

_CHANCE: Look = {"color": FAINT, "linewidth": 1, "linestyle": (0, (3, 2))}
_BINS = 100


def gains_chart(subject: Subject, models: Sequence[str]) -> Chart:
    styles = canvas.model_styles(subject.standings)
    keys: list[Key] = [(subject.standings.label(model), styles[model].of_line()) for model in models]
    figure, (gains, lift) = canvas.panels(2, [*keys, ("by chance", _CHANCE)])
    shares = np.arange(_BINS + 1) / _BINS
    gains.plot([0, 1], [0, 1], **_CHANCE)
    lift.plot([0, 1], [1, 1], **_CHANCE)
    for model in reversed(models):
        table, look = (
            subject.evaluation.gains(model, subject.dataset, _BINS),
            styles[model].of_line(markevery=20),
        )
        gains.plot(shares, [0, *table["cumulative_recall"]], **look)
        lift.plot(shares[1:], table["cumulative_lift"].to_numpy(), **look)
    across = "share of the rows, from the highest score"
    canvas.describe(gains, "Cumulative gains", across, "share of the positives caught")
    canvas.describe(lift, "Cumulative lift", across, "precision over the base rate")
    return figure


def disparity_chart(found: Disparity) -> Chart:
    rows, style = shown_groups(found), STYLES[0]
    is_compared = (rows["status"] == COMPARED).tolist()
    keys: list[Key] = [] if all(is_compared) else [("left out", hollow(style))]
    notes = [
        f"{value} on {counted(size, 'row')}"
        for value, size in zip(numbers(rows["value"]), rows["rows"], strict=True)
    ]
    figure, (axes,) = canvas.rows(list(rows["slice"]), [notes], keys)
    values = rows["value"][is_compared]
    if len(values) > 1:
        axes.axvspan(values.min(), values.max(), color=canvas.GRID, alpha=0.6, lw=0, zorder=0)
    draw_estimates(axes, rows, [style] * len(rows), is_compared)
    canvas.describe(axes, disparity_title(found), "the shade spans the groups' values")
    return figure
