"""Curves (ROC, precision and recall, calibration, residuals) and gains: their charts and report sections."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from spark_eval.base.wording import join_and, join_words, text_if
from spark_eval.evaluation.views.view import EvaluationView
from spark_eval.views import canvas
from spark_eval.views.blocks import Picture, Section, Table, name_column, not_shown, number_column
from spark_eval.views.canvas import FAINT, STYLES, LegendEntry, MplStyle, Style
from spark_eval.views.numbers import NumberFormat, format_numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


# Each curve's title and the labels of its x and y axes.
CURVE_LABELS = {
    "roc": ("ROC", "false positive rate", "true positive rate"),
    "precision_recall": ("Precision and recall", "recall", "precision"),
    "calibration": ("Calibration", "mean score", "share that is positive"),
    "residual_histogram": ("Residuals", "label minus prediction", "share of rows"),
    "residual_vs_prediction": ("Residuals by prediction", "mean prediction", "mean residual"),
}
_GUIDE: MplStyle = {"color": FAINT, "linewidth": 0.9, "linestyle": "-", "zorder": 1}
_CURVE_CAPTIONS = {
    "calibration": "Scores that follow the diagonal of the calibration plot can be read as probabilities.",
    "residual_histogram": "The outermost bins of the histogram also hold the tails.",
}
_CHANCE: MplStyle = {"color": FAINT, "linewidth": 1, "linestyle": (0, (3, 2))}
_BINS = 100


class CurveLine(NamedTuple):
    label: str
    style: Style
    points: pd.DataFrame


def curve_lines(view: EvaluationView, points: pd.DataFrame, by_class: bool) -> list[CurveLine]:
    return _class_lines(view, points) if by_class else _model_lines(view, points)


def _model_lines(view: EvaluationView, points: pd.DataFrame) -> list[CurveLine]:
    leaderboard, styles = view.leaderboard, view.leaderboard.styles
    models = leaderboard.top() if view.asked_model is None else [view.model]
    lines = [CurveLine(leaderboard.label(m), styles[m], points[points["model"] == m]) for m in models]
    return [line for line in lines if len(line.points)]


def _class_lines(view: EvaluationView, points: pd.DataFrame) -> list[CurveLine]:
    """One model's curves for its most common classes, each against the rest."""
    points, cells = points[points["model"] == view.model], view.frame("confusion")
    sizes = cells[cells["model"] == view.model].groupby("actual")["count"].sum()
    classes = sorted(points["class"].unique(), key=lambda name: -sizes.get(name, 0))
    shown = view.evaluation.settings.shown
    return [
        CurveLine(shown(c), style, points[points["class"] == c])
        for c, style in zip(classes, STYLES, strict=False)
    ]


def curves_chart(kinds: Sequence[str], lines: Sequence[CurveLine]) -> Figure:
    keys = [(line.label, line.style.of_line()) for line in lines]
    width, height = (400, 280) if len(kinds) == 1 else (canvas.WIDTH, 165)
    figure, plots = canvas.panels(len(kinds), keys, width=width, height=height)
    for axes, kind in zip(plots, kinds, strict=True):
        _draw_guide(axes, kind)
        for line in reversed(lines):
            _draw_curve(axes, kind, line.points[line.points["curve"] == kind], line.style)
        canvas.label_axes(axes, *CURVE_LABELS[kind])
    return figure


def _draw_guide(axes: Axes, kind: str) -> None:
    if kind == "residual_histogram":
        axes.axvline(0, **_GUIDE)
    elif kind == "residual_vs_prediction":
        axes.axhline(0, **_GUIDE)
    else:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.25, 0.5, 0.75, 1])
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
        if kind != "precision_recall":
            axes.plot([0, 1], [0, 1], **_GUIDE)


def _draw_curve(axes: Axes, kind: str, points: pd.DataFrame, style: Style) -> None:
    x, y = points["x"].to_numpy(), points["y"].to_numpy()
    if kind == "residual_histogram" and len(x):
        # Empty bins are not stored, and a line must not bridge them.
        width = 2 * (points["threshold"].iloc[0] - x[0])
        bins = np.rint((x - x[0]) / width).astype(int)
        y = np.bincount(bins, y)
        x = x[0] + width * np.arange(len(y))
    binned = kind in ("calibration", "residual_vs_prediction")
    steps = "steps-mid" if kind == "residual_histogram" else "default"
    axes.plot(x, y, drawstyle=steps, **style.of_line(marker=style.marker if binned else "", markersize=4.5))


def curves_section(view: EvaluationView) -> Section | None:
    points, curves, by_class = view.frame("curves"), view.task.curves, view.task.measures_each_class
    lines = curve_lines(view, points, by_class)
    if not lines:
        return None
    present = set(pd.concat([line.points["curve"] for line in lines]))
    kinds = [kind for kind in curves.names if kind in present]
    if by_class:
        lead = f"The scores of {view.model}{view.on}, for the most common classes, each against the rest."
        more = not_shown(points["class"].nunique() - len(lines), "class", "classes")
    else:
        lead, more = (
            curves.lead.format(on=view.on),
            not_shown(points["model"].nunique() - len(lines), "model"),
        )
    caption = join_words(*(_CURVE_CAPTIONS.get(kind, "") for kind in kinds), more)
    description = join_and([CURVE_LABELS[kind][0] for kind in kinds])
    return Section(curves.title, [Picture(curves_chart(kinds, lines), description, caption)], lead)


def gains_chart(view: EvaluationView, models: Sequence[str]) -> Figure:
    styles = view.leaderboard.styles
    keys: list[LegendEntry] = [(view.leaderboard.label(model), styles[model].of_line()) for model in models]
    figure, (gains_axes, lift_axes) = canvas.panels(2, [*keys, ("by chance", _CHANCE)])
    shares = np.arange(_BINS + 1) / _BINS
    gains_axes.plot([0, 1], [0, 1], **_CHANCE)
    lift_axes.plot([0, 1], [1, 1], **_CHANCE)
    for model in reversed(models):
        table, look = (
            view.evaluation.gains(model, view.dataset, _BINS),
            styles[model].of_line(markevery=20),
        )
        gains_axes.plot(shares, [0, *table["cumulative_recall"]], **look)
        lift_axes.plot(shares[1:], table["cumulative_lift"].to_numpy(), **look)
    across = "share of the rows, from the highest score"
    canvas.label_axes(gains_axes, "Cumulative gains", across, "share of the positives caught")
    canvas.label_axes(lift_axes, "Cumulative lift", across, "precision over the base rate")
    return figure


def gains_section(view: EvaluationView) -> Section | None:
    models = view.models_with_gains
    if not models:
        return None
    model = view.model if view.model in models else models[0]
    rows, weight = view.evaluation.gains(model, view.dataset), view.evaluation.settings.weight
    amounts = NumberFormat(0) if rows["rows"].iloc[0] >= 100 else NumberFormat.of(rows["rows"], extra=0)
    columns = [
        name_column("tenth", map(str, rows["bin"])),
        number_column("rows" if weight is None else "weight", map(amounts.number, rows["rows"])),
        number_column("lowest score", format_numbers(rows["lowest_score"])),
        number_column("positives", map(amounts.number, rows["positives"])),
        *(
            number_column(name.replace("_", " "), map(NumberFormat(3).number, rows[name]))
            for name in ("precision", "cumulative_recall")
        ),
        number_column("lift", map(NumberFormat(2).number, rows["lift"])),
    ]
    caption = "A row or a tie that straddles two tenths counts pro rata. These figures have no intervals."
    blocks = [
        Picture(gains_chart(view, models), "Gains and lift"),
        Table(columns, f"{model} by tenth", caption),
    ]
    weighted = text_if(weight, f", weighted by {weight}")
    lead = f"How many of the positives the highest scores catch{view.on}{weighted}."
    return Section("Gains", blocks, lead)
