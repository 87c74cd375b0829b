"""What the predictions look like: curves, residuals and the confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from spark_eval.reporting.content.confusions import Matrix
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.figures import canvas
from spark_eval.reporting.figures.canvas import BLUE, FAINT, INK, STYLES, TEXT, Chart, Look, Style

# Each curve's title, x and y.
CURVE_LABELS = {
    "roc": ("ROC", "false positive rate", "true positive rate"),
    "precision_recall": ("Precision and recall", "recall", "precision"),
    "calibration": ("Calibration", "mean score", "share that is positive"),
    "residual_histogram": ("Residuals", "label minus prediction", "share of rows"),
    "residual_vs_prediction": ("Residuals by prediction", "mean prediction", "mean residual"),
}
_GUIDE: Look = {"color": FAINT, "linewidth": 0.9, "linestyle": "-", "zorder": 1}


class Line(NamedTuple):
    label: str
    style: Style
    points: pd.DataFrame


def curve_lines(subject: Subject, points: pd.DataFrame, by_class: bool) -> list[Line]:
    return _class_lines(subject, points) if by_class else _model_lines(subject, points)


def _model_lines(subject: Subject, points: pd.DataFrame) -> list[Line]:
    standings, styles = subject.standings, canvas.model_styles(subject.standings)
    models = standings.top() if subject.asked_model is None else [subject.model]
    lines = [Line(standings.label(m), styles[m], points[points["model"] == m]) for m in models]
    return [line for line in lines if len(line.points)]


def _class_lines(subject: Subject, points: pd.DataFrame) -> list[Line]:
    """The most common classes of one model, each against the rest."""
    points, cells = points[points["model"] == subject.model], subject.frame("confusion")
    sizes = cells[cells["model"] == subject.model].groupby("actual")["count"].sum()
    classes = sorted(points["class"].unique(), key=lambda name: -sizes.get(name, 0))
    shown = subject.evaluation.settings.shown
    return [
        Line(shown(c), style, points[points["class"] == c]) for c, style in zip(classes, STYLES, strict=False)
    ]


def curves_chart(kinds: Sequence[str], lines: Sequence[Line]) -> Chart:
    keys = [(line.label, line.style.of_line()) for line in lines]
    width, height = (400, 280) if len(kinds) == 1 else (canvas.WIDTH, 165)
    figure, plots = canvas.panels(len(kinds), keys, width=width, height=height)
    for axes, kind in zip(plots, kinds, strict=True):
        _guide(axes, kind)
        for line in reversed(lines):
            _draw(axes, kind, line.points[line.points["curve"] == kind], line.style)
        canvas.describe(axes, *CURVE_LABELS[kind])
    return figure


def confusion_chart(matrix: Matrix) -> Chart:
    count, labels = len(matrix.labels), [canvas.fitted(label, 110) for label in matrix.labels]
    side, margin = max(200, 44 * count), max(map(canvas.text_width, labels)) + 36
    figure, (axes,) = canvas.panels(1, width=side + margin + 20, height=side + margin - 34)
    across, up = figure.get_size_inches() * 72
    axes.set_position((margin / across, margin / up, side / across, side / up))
    shades = LinearSegmentedColormap.from_list("shares", ["white", BLUE]).with_extremes(bad=canvas.GRID)
    axes.imshow(matrix.shares, cmap=shades, vmin=0, vmax=1, aspect="auto", origin="upper")
    axes.grid(False)
    for (row, column), share in np.ndenumerate(matrix.shares):
        look: Look = TEXT | {"color": "white" if share > 0.7 else INK}
        axes.text(column, row, f"{matrix.counts[row, column]:,}", ha="center", va="center", **look)
    canvas.name_ticks(axes.xaxis, range(count), labels, rotation=90 if max(map(len, labels)) > 6 else 0)
    canvas.name_ticks(axes.yaxis, range(count), labels)
    canvas.describe(axes, matrix.model, "predicted", "actual")
    axes.xaxis.set_label_coords(0.5, (18 - margin) / side)
    axes.yaxis.set_label_coords((18 - margin) / side, 0.5)
    return figure


def _guide(axes: Axes, kind: str) -> None:
    if kind == "residual_histogram":
        axes.axvline(0, **_GUIDE)
    elif kind == "residual_vs_prediction":
        axes.axhline(0, **_GUIDE)
    else:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.25, 0.5, 0.75, 1])
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
        if kind != "precision_recall":
            axes.plot([0, 1], [0, 1], **_GUIDE)


def _draw(axes: Axes, kind: str, points: pd.DataFrame, style: Style) -> None:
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
