"""The leaderboard: its tables and its chart, and how far each model is ahead of another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spark_eval.base.stages import stage_order
from spark_eval.base.values import is_close
from spark_eval.base.wording import format_confidence, join_words, text_if
from spark_eval.evaluation.differences import Difference
from spark_eval.evaluation.metric_values import EvaluatedDataset, Objective
from spark_eval.evaluation.views.view import (
    MAX_DATASETS_SHOWN,
    MAX_FEATURED,
    MAX_MODELS_SHOWN,
    EvaluationView,
    Leaderboard,
)
from spark_eval.metrics.registry import BETTER, NEITHER, ZERO, goodness
from spark_eval.views import canvas
from spark_eval.views.blocks import (
    Block,
    Folded,
    Picture,
    Section,
    Table,
    TableColumn,
    estimate_column,
    not_shown,
    number_column,
)
from spark_eval.views.canvas import MUTED, Style, draw_estimates, hollow
from spark_eval.views.numbers import format_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure


SURELY_BETTER, SURELY_WORSE, NOISE, UNTESTED, EXACT = "better", "worse", "noise", "untested", "exact"
_MAX_UNFOLDED = 10


@dataclass(frozen=True)
class Lead:
    """How far one model is ahead of `other` on the leaderboard, and whether that is beyond noise.

    `test` is the one that `select` uses, so it is adjusted for the number of challengers. For means over
    folds, it is the test of the pooled rows.
    """

    other: str
    difference: float
    test: Difference
    verdict: str


def lead_over(view: EvaluationView, model: str, other: str) -> Lead:
    """If zero is the best value, the lead is the difference of the two distances from zero."""
    leaderboard = view.leaderboard
    values = leaderboard.table["value"]
    values = values.abs() if leaderboard.direction == ZERO else values
    difference = float(values[model]) - float(values[other])
    if view.judged_by_fact:
        return Lead(other, difference, Difference(difference), EXACT)
    if np.isnan(difference) or view.evaluation.settings.confidence is None:
        return Lead(other, difference, Difference(None), UNTESTED)

    pair = _pair_of(view, [model, other])
    test = pair.result.compare(view.scope.metric, model, other, view.dataset, view.scope.class_)
    objective = Objective(pair, view.scope, view.direction)
    (least, most), allowing = (ends[0] for ends in objective.gain_bounds(1)), objective.against(1)
    lower, upper, p_value = (part[0, 0] for part in allowing[:3])
    test = Difference.of(test.difference, lower, upper, p_value, test.note)
    if leaderboard.direction == ZERO:
        test = Difference.of(difference, -most, -least, np.nan, test.note)
    verdict = (
        UNTESTED
        if np.isnan(least + most)
        else SURELY_BETTER
        if least > 0
        else SURELY_WORSE
        if most < 0
        else NOISE
    )
    return Lead(other, difference, test, verdict)


def adjustment_text(view: EvaluationView) -> str:
    """What the tests of leads are adjusted for, as ", allowing for 3 comparisons". Empty if for nothing."""
    settings = view.evaluation.settings
    parts = [f"{len(settings.models) - 1:,} comparisons"] if len(settings.models) > 2 else []
    parts += ["the slices, by Holm"] if settings.correction and settings.slices else []
    return f", allowing for {' and '.join(parts)}" if parts else ""


def leads_over_baseline(view: EvaluationView) -> dict[str, Lead]:
    """The lead of each other model that is shown. Means over folds have no paired interval."""
    baseline, models = view.leaderboard.baseline, view.leaderboard.top(MAX_MODELS_SHOWN)
    if baseline is None or view.by_mean:
        return {}
    return {model: lead_over(view, model, baseline) for model in models if model != baseline}


def _pair_of(view: EvaluationView, models: list[str]) -> EvaluatedDataset:
    """The evaluation of these models alone, since a third one may have no rows in the dataset."""
    whole, rows = view.evaluation, view.of_metric(view.overall)
    rows = rows[rows["model"].isin(models)]
    frames = {**whole.frames, "metrics": rows, "comparison": whole.frames["comparison"].loc[rows.index]}
    narrowed = replace(whole, frames=frames, settings=replace(whole.settings, models=models))
    return EvaluatedDataset(narrowed, view.dataset, challengers=len(whole.settings.models) - 1)


def leaderboard_chart(leaderboard: Leaderboard, leads: dict[str, Lead] | None = None) -> Figure:
    """`leads` are each model's over the baseline. They get a plot of their own if they have intervals."""
    models, styles = leaderboard.top(MAX_MODELS_SHOWN), leaderboard.styles
    table = leaderboard.table.loc[models]
    tests = {model: (m.test.difference, m.test.lower, m.test.upper) for model, m in (leads or {}).items()}
    paired = pd.DataFrame(list(tests.values()), list(tests), ["value", "lower", "upper"], float).reindex(
        models
    )
    notes = [format_numbers(table["value"])]
    if paired["lower"].notna().any():
        differences = zip(models, format_numbers(paired["value"], signed=True), strict=True)
        notes.append(["" if model == leaderboard.baseline else text for model, text in differences])
    keys = [] if table["feasible"].all() else [("does not qualify", hollow(Style(MUTED, "o", "-")))]
    figure, plots = canvas.row_panels([leaderboard.label(model) for model in models], notes, keys)
    looks = [styles[model] for model in models]
    draw_estimates(plots[0], table, looks, table["feasible"].tolist())
    canvas.label_axes(plots[0], leaderboard.name, BETTER[leaderboard.direction])
    if len(plots) > 1:
        plots[1].axvline(0, color=MUTED, linewidth=0.9)
        draw_estimates(plots[1], paired, looks, table["feasible"].tolist())
        sizes = "in distance from zero" if leaderboard.direction == ZERO else "on the same rows"
        canvas.label_axes(plots[1], "Against the baseline", f"difference {sizes}")
    return figure


def leaderboard_section(view: EvaluationView) -> Section:
    leaderboard, confidence = view.leaderboard, view.evaluation.settings.confidence
    blocks = leaderboard_blocks(view)
    if leaderboard.table["value"].notna().any() and not (view.by_mean and not view.judged_by_fact):
        leads, caption = leads_over_baseline(view), ""
        if confidence is not None and leaderboard.table["lower"].notna().any():
            caption = f"Lines are {format_confidence(confidence)} intervals."
        if any(lead.test.lower is not None for lead in leads.values()):
            caption += f" A difference whose line stays clear of zero is beyond noise{adjustment_text(view)}."
        blocks.insert(
            0, Picture(leaderboard_chart(leaderboard, leads), f"{leaderboard.name} by model", caption)
        )
    return Section("Leaderboard", blocks)


def leaderboard_blocks(view: EvaluationView) -> list[Block]:
    """The tables for a page. With many models they show the top ones, and the full tables are folded away."""

    def tables(most: int) -> list[Block]:
        models = view.leaderboard.top(most)
        title = "Mean over folds" if view.by_mean else f"All metrics{view.on}"
        bold = text_if(len(models) > 1, "The best value of all is bold.")
        table = metrics_table(view, models)
        table = replace(table, title=title, caption=join_words(_interval_legend(view), bold, table.caption))
        return [*table.split(), *_datasets_tables(view, models)]

    count = len(view.leaderboard.models)
    if count <= _MAX_UNFOLDED:
        return tables(count)
    title = f"All {count} models" if count <= MAX_MODELS_SHOWN else f"The top {MAX_MODELS_SHOWN} models"
    return [*tables(MAX_FEATURED), Folded(title, tables(MAX_MODELS_SHOWN))]


def metrics_table(view: EvaluationView, models: list[str], metrics: Sequence[str] | None = None) -> Table:
    """The shown metric, then the other `metrics` (by default all), and then any facts and thresholds."""
    settings, facts, rows = view.evaluation.settings, view.leaderboard.facts, view.scores
    classless = dict(list(rows[rows["class"].isna()].groupby("metric", sort=False)))
    by_name = {view.metric_name: view.of_metric(rows)}
    by_name |= {name: classless[name] for name in metrics or classless if name in classless}
    columns = [view.leaderboard.model_column(models)]
    for name, values in by_name.items():
        metric = values["metric"].iloc[0]
        weight = settings.weights.get(metric)
        head = name if weight in (settings.weight, None) else f"{name} by {weight}"
        columns.append(
            _ranked_column(head, values, models, settings.directions[metric], precise=metrics is None)
        )
    for fact in dict.fromkeys(name for of_model in facts.values() for name in of_model):
        columns.append(
            number_column(fact, format_numbers(facts.get(model, {}).get(fact) for model in models))
        )
    if any(model in settings.thresholds for model in models):
        columns.append(number_column("threshold", format_numbers(map(settings.thresholds.get, models))))
    return Table(columns, caption=not_shown(len(view.leaderboard.models) - len(models), "model"))


def _datasets_tables(view: EvaluationView, models: list[str]) -> list[Table]:
    """The shown metric on every dataset, if there are several."""
    datasets, rows = view.evaluation.settings.datasets, view.of_metric(view.overall)
    if len(datasets) == 1:
        return []
    columns = [view.leaderboard.model_column(models)]
    for dataset in sorted(datasets, key=stage_order)[:MAX_DATASETS_SHOWN]:
        values = rows[rows["dataset"] == dataset]
        size = view.counted(values["rows"].max()) if len(values) else ""
        columns.append(_ranked_column(dataset, values, models, view.direction)._replace(detail=size))
    caption = not_shown(len(datasets) - MAX_DATASETS_SHOWN, "dataset")
    return Table(columns, f"{view.metric_name} on each dataset", caption).split()


def _ranked_column(
    head: str, rows: pd.DataFrame, models: list[str], direction: str, precise: bool = True
) -> TableColumn:
    """The values of these models, with the best of all models marked if it is among them."""
    best = np.fmax.reduce(goodness(rows["value"].to_numpy(), direction), initial=np.nan)
    rows = rows.set_index("model").reindex(models)
    is_best = is_close(goodness(rows["value"].to_numpy(), direction), best) & (
        len(rows) > 1 and direction != NEITHER
    )
    cells = zip(estimate_column(head, rows, precise=precise).cells, is_best, strict=True)
    return TableColumn(
        head, [cell._replace(kind="best") if leads else cell for cell, leads in cells], BETTER[direction]
    )


def _interval_legend(view: EvaluationView) -> str:
    confidence = view.evaluation.settings.confidence
    if view.by_mean:
        return "Under each mean is the standard deviation over folds."
    return (
        ""
        if confidence is None
        else f"Under each value is its {format_confidence(confidence)} interval, if it has one."
    )
