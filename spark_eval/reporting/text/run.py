"""A whole run on one screen: the figures that the decision rests on, then the decision."""

from __future__ import annotations

import pandas as pd

from spark_eval.core.errors import counted
from spark_eval.cross_validation.fold_results import CrossValidated
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.goal import Goal
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.evaluation.result import Evaluation, worst_slices_frame
from spark_eval.reporting.content.blocks import figures, names
from spark_eval.reporting.content.columns import fact_columns, threshold_column
from spark_eval.reporting.content.numbers import Scale, numbers, p_value
from spark_eval.reporting.content.standings import MOST_MODELS_SHOWN
from spark_eval.reporting.text import decisions, layout, scores

_WORST_SLICES = 3


def run_text(
    result: Evaluation | CrossValidated,
    selection: Selection | None = None,
    tuning: Tuning | None = None,
    diagnosis: Diagnosis | None = None,
    shown: tuple[str, ...] = (),
) -> str:
    """`shown` names metrics for the leaderboard, beside those that the decision rests on."""
    if not isinstance(result, Evaluation):
        decision = selection and layout.sections(decisions.verdict(selection), layout.notes(selection.notes))
        return layout.sections(decisions.cross_validation_text(result), decision or "")
    if selection is None:
        return layout.sections(
            scores.evaluation_text(result),
            decisions.tuning_text(tuning) if tuning else "",
            decisions.diagnosis_text(diagnosis) if diagnosis else "",
        )
    models = list(selection.frames["selection"]["model"])
    rows = scores.overall(result.frames["metrics"], [selection.settings.dataset], models[:MOST_MODELS_SHOWN])
    named = _named_metrics(selection, tuning, diagnosis, shown)
    values = rows[rows["metric"].isin(named) & rows["class"].isna()]
    values = values.sort_values("metric", key=lambda metrics: metrics.map(named.index), kind="stable")
    return layout.sections(
        layout.lines(
            scores.heading(result, rows),
            _leaderboard(values, selection, tuning),
            layout.not_shown(len(models) - MOST_MODELS_SHOWN, "models"),
        ),
        layout.lines(
            decisions.tuning_goal(tuning) if tuning else "",
            decisions.verdict(selection, _margin(result, selection)),
        ),
        layout.lines(
            _worst_slices(result, selection), decisions.diagnosis_brief(diagnosis) if diagnosis else ""
        ),
        layout.lines(
            scores.remarks(result, values),
            layout.notes([*(tuning.notes if tuning else []), *selection.notes]),
        ),
    )


def _named_metrics(
    selection: Selection, tuning: Tuning | None, diagnosis: Diagnosis | None, shown: tuple[str, ...]
) -> list[str]:
    named = Goal.stored(selection.settings).metrics
    if tuning:
        named += Goal.stored(tuning.settings).metrics
    if diagnosis:
        named.append(diagnosis.settings.metric)
    return list(dict.fromkeys([*named, *shown]))


def _leaderboard(values: pd.DataFrame, selection: Selection, tuning: Tuning | None) -> str:
    ranked, objective = selection.frames["selection"].head(MOST_MODELS_SHOWN), selection.settings.objective
    models = list(ranked["model"])
    columns = [*scores.metric_columns(values, ranked[["model"]]), *fact_columns(selection, models)]
    if objective not in [column.head for column in columns]:
        columns.insert(0, figures(objective, numbers(ranked["objective"])))
    if tuning:
        columns.insert(0, threshold_column(tuning.thresholds, models))
    return layout.table([names("model", models)], columns)


def _plain_objective(result: Evaluation, selection: Selection) -> str | None:
    """The objective, if there is a winner and it is a metric with one value per slice."""
    metric = selection.settings.objective
    return metric if selection.winner is not None and metric in result.settings.directions else None


def _margin(result: Evaluation, selection: Selection) -> str:
    metric, baseline = _plain_objective(result, selection), result.settings.baseline
    if metric is None or baseline in (None, selection.winner) or baseline != selection.settings.baseline:
        return ""
    rows = scores.overall(result.frames["comparison"], [selection.settings.dataset], [str(selection.winner)])
    rows = rows[(rows["metric"] == metric) & rows["difference"].notna()]
    if rows.empty:
        return ""
    row = rows.iloc[0]
    difference = Scale.of([row["difference"]], signed=True).estimate(*row[["difference", "lower", "upper"]])
    surely = "" if pd.isna(row["p_value"]) else f", {p_value(row['p_value'])}"
    return f"Against the baseline, {baseline}: {difference}{surely}."


def _worst_slices(result: Evaluation, selection: Selection) -> str:
    metric = _plain_objective(result, selection)
    if metric is None or not result.settings.slices:
        return ""
    rows = worst_slices_frame(result, metric, selection.winner, selection.settings.dataset, _WORST_SLICES)
    found = zip(rows["slice"], numbers(rows["value"]), rows["rows"], strict=True)
    listed = "; ".join(f"{name} {value} ({counted(size, 'row')})" for name, value, size in found)
    return listed and layout.paragraph(f"Worst slices by {metric}: {listed}")
