"""The metrics of each class, and confusion matrices cut to a size that can be read."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spark_eval.base.wording import join_words, text_if
from spark_eval.evaluation.views.view import EvaluationView
from spark_eval.views import canvas
from spark_eval.views.blocks import (
    Block,
    ConfusionMatrices,
    ConfusionMatrix,
    Section,
    Table,
    estimate_column,
    name_column,
    not_shown,
    number_column,
)
from spark_eval.views.canvas import BLUE, INK, TEXT, MplStyle
from spark_eval.views.numbers import format_counts

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MAX_CLASSES_SHOWN = 10
_MAX_ROWS = 10


def confusion_matrices(view: EvaluationView, models: list[str]) -> list[ConfusionMatrix]:
    """A matrix for each of the models that predicts classes.

    With many classes, all matrices keep those that the first model gets wrong most often.
    """
    cells = view.frame("confusion")
    by_model = {model: rows for model in models if len(rows := cells[cells["model"] == model])}
    if not by_model or view.task.has_lists:
        return []
    seen = dict.fromkeys([*view.evaluation.settings.classes, *cells["actual"], *cells["predicted"]])
    classes = list(seen)
    if len(classes) > _MAX_CLASSES_SHOWN + 1:
        missed = _mistakes(view, next(iter(by_model))).groupby("actual")["count"].sum()
        classes = sorted(classes, key=lambda name: -missed.get(name, 0))[:_MAX_CLASSES_SHOWN]
    left_out = len(seen) - len(classes)
    labels = [
        *map(view.evaluation.settings.shown, classes),
        *([f"{left_out:,} others"] if left_out else []),
    ]
    matrices = []
    for model, rows in by_model.items():
        counts = np.zeros((len(labels), len(labels)), dtype=np.int64)
        # A class that is not listed gets -1, the last place.
        actual, predicted = (pd.Index(classes).get_indexer(rows[name]) for name in ("actual", "predicted"))
        np.add.at(counts, (actual, predicted), rows["count"].to_numpy(dtype=np.int64))
        matrices.append(ConfusionMatrix(model, labels, counts, left_out))
    return matrices


def _mistakes(view: EvaluationView, model: str) -> pd.DataFrame:
    """The cells off the diagonal, the largest first, each with its `share` of the actual class."""
    cells = view.frame("confusion")
    cells = cells[cells["model"] == model]
    cells = cells.assign(share=cells["count"] / cells.groupby("actual")["count"].transform("sum"))
    return cells[cells["actual"] != cells["predicted"]].sort_values("count", ascending=False, kind="stable")


def classes_section(view: EvaluationView) -> Section | None:
    rows = view.scores
    rows = rows[rows["class"].notna() & (rows["model"] == view.model)]
    if rows.empty:
        return None
    by_metric = {
        name: metric_rows.set_index("class") for name, metric_rows in rows.groupby("metric", sort=False)
    }
    order = next(name for name in (view.scope.metric, "f1", *by_metric) if name in by_metric)
    classes = by_metric[order].sort_values("value", na_position="first", kind="stable").index
    shown, cells = classes[:_MAX_ROWS], view.frame("confusion")
    sizes = cells[cells["model"] == view.model].groupby("actual")["count"].sum()
    columns = [
        name_column("class", map(view.evaluation.settings.shown, shown)),
        number_column("actual rows", format_counts(sizes.reindex(shown).fillna(0))),
    ]
    columns += [estimate_column(name, metric_rows.reindex(shown)) for name, metric_rows in by_metric.items()]
    table = Table(columns, caption=not_shown(len(classes) - len(shown), "class", "classes"))
    return Section("Classes", [table], f"How {view.model} does on each class, the lowest {order} first.")


def confusion_section(view: EvaluationView) -> Section | None:
    settings = view.evaluation.settings
    models = view.leaderboard.top(4 if len(settings.classes) <= 2 else 2)
    matrices = confusion_matrices(view, models[:1] if len(settings.classes) > 5 else models)
    if not matrices:
        return None
    first = matrices[0]
    caption = join_words(
        "Numbers count rows" + (", without their weights." if settings.weights else "."),
        "Percentages and shades are shares of the actual class.",
        text_if(
            first.left_out,
            f"The classes with the most mistakes are shown, and {first.left_out:,} others are merged. "
            "The grey cell holds both hits and mistakes among those.",
        ),
        not_shown(len(settings.models) - len(matrices), "model"),
    )
    blocks: list[Block] = [ConfusionMatrices(matrices, caption)]
    if len(first.labels) > 5 and len(wrong := _mistakes(view, first.model).head(_MAX_ROWS)):
        columns = [name_column(name, wrong[name].map(settings.shown)) for name in ("actual", "predicted")]
        columns += [
            number_column("rows", format_counts(wrong["count"])),
            number_column("of the class", wrong["share"].map("{:.1%}".format)),
        ]
        blocks.append(Table(columns, "The most common mistakes"))
    return Section("Confusion", blocks, f"What was predicted for each actual class{view.on}.")


def confusion_chart(matrix: ConfusionMatrix) -> Figure:
    from matplotlib.colors import LinearSegmentedColormap

    count, labels = len(matrix.labels), [canvas.shorten_to(label, 110) for label in matrix.labels]
    side, margin = max(200, 44 * count), max(map(canvas.text_width, labels)) + 36
    figure, (axes,) = canvas.panels(1, width=side + margin + 20, height=side + margin - 34)
    across, up = figure.get_size_inches() * 72
    axes.set_position((margin / across, margin / up, side / across, side / up))
    shades = LinearSegmentedColormap.from_list("shares", ["white", BLUE]).with_extremes(bad=canvas.GRID)
    axes.imshow(matrix.shares, cmap=shades, vmin=0, vmax=1, aspect="auto", origin="upper")
    axes.grid(False)
    for (row, column), share in np.ndenumerate(matrix.shares):
        look: MplStyle = TEXT | {"color": "white" if share > 0.7 else INK}
        axes.text(column, row, f"{matrix.counts[row, column]:,}", ha="center", va="center", **look)
    canvas.name_ticks(axes.xaxis, range(count), labels, rotation=90 if max(map(len, labels)) > 6 else 0)
    canvas.name_ticks(axes.yaxis, range(count), labels)
    canvas.label_axes(axes, matrix.model, "predicted", "actual")
    axes.xaxis.set_label_coords(0.5, (18 - margin) / side)
    axes.yaxis.set_label_coords((18 - margin) / side, 0.5)
    return figure
