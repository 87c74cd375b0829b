"""A selection, a tuning, a diagnosis, a disparity and a cross-validation, each on its own."""

from __future__ import annotations

from collections.abc import Mapping

from spark_eval.core.errors import counted
from spark_eval.core.wording import series
from spark_eval.cross_validation.fold_results import POOLED, CrossValidated
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.evaluation.disparity import Disparity
from spark_eval.reporting.content.blocks import figures, names
from spark_eval.reporting.content.columns import outcome_column, tuning_columns
from spark_eval.reporting.content.groups import (
    disparity_finding,
    disparity_table,
    disparity_title,
    shown_groups,
)
from spark_eval.reporting.content.numbers import Scale, estimates, numbers
from spark_eval.reporting.content.phrases import bracketed, goal_text, intervals, when
from spark_eval.reporting.content.remarks import (
    basis_of,
    explanation,
    further_notes,
    tuning_remarks,
    untuned_models,
)
from spark_eval.reporting.content.standings import MOST_MODELS_SHOWN
from spark_eval.reporting.text import layout

_MOST_REASONS = 10


def selection_text(selection: Selection) -> str:
    rows = selection.frames["selection"].head(MOST_MODELS_SHOWN)
    values = figures(selection.settings.objective, numbers(rows["objective"]))
    table = layout.table(
        [names("model", rows["model"]), outcome_column(selection, list(rows["model"]))], [values]
    )
    return layout.sections(
        layout.lines(
            table, layout.not_shown(len(selection.frames["selection"]) - MOST_MODELS_SHOWN, "models")
        ),
        verdict(selection, basis=selection.settings.basis),
        layout.notes(further_notes(selection)),
    )


def verdict(selection: Selection, margin: str = "", basis: str = "") -> str:
    """The question, the answer, and why each other model lost."""
    rows = selection.frames["selection"]
    losers, exact = rows[~rows["selected"]], selection.settings.by_value
    by_value = when(exact, f" except for {series(exact)}")
    return layout.lines(
        layout.paragraph(f"Goal: {goal_text(selection.settings)}{by_value}{bracketed(basis)}"),
        layout.paragraph(f"Decision: {selection.headline}. {explanation(selection)} {margin}"),
        _reasons(dict(zip(losers["model"], losers["reason"], strict=True))),
    )


def tuning_text(tuning: Tuning) -> str:
    models = list(tuning.thresholds)
    table = layout.table([names("model", models)], tuning_columns(tuning, models))
    return layout.sections(
        layout.lines(tuning_goal(tuning, tuning.settings.basis), table), layout.notes(tuning_remarks(tuning))
    )


def tuning_goal(tuning: Tuning, basis: str = "") -> str:
    """What the thresholds were tuned for, and which models could not get there."""
    goal = layout.paragraph(f"Thresholds: tuned to {goal_text(tuning.settings)}{bracketed(basis)}")
    return layout.lines(goal, _reasons(untuned_models(tuning)))


def diagnosis_text(diagnosis: Diagnosis) -> str:
    settings, rows = diagnosis.settings, diagnosis.frames["diagnosis"]
    stages = [rows["previous_stage"].iloc[0], *rows["stage"]]
    values = numbers([rows["previous_value"].iloc[0], *rows["value"]])
    gaps = ["", *estimates(rows, "gap", signed=True)]
    title = f"Gaps in {_subject(diagnosis)}{intervals(settings.confidence)}{bracketed(settings.basis)}"
    table = layout.table(
        [names("stage", stages)], [figures(settings.metric, values), figures("worse by", gaps)]
    )
    return layout.sections(
        layout.lines(layout.paragraph(title), table), _finding(diagnosis), layout.notes(diagnosis.notes)
    )


def diagnosis_brief(diagnosis: Diagnosis) -> str:
    rows = diagnosis.frames["diagnosis"]
    stages = [
        (rows["previous_stage"].iloc[0], rows["previous_value"].iloc[0]),
        *zip(rows["stage"], rows["value"], strict=True),
    ]
    scale = Scale.of(value for _, value in stages)
    chain = ", ".join(f"{stage} {scale.number(value)}" for stage, value in stages)
    finding = diagnosis.reason + when(diagnosis.remedy, f" Remedy: {diagnosis.remedy}")
    return layout.lines(
        layout.paragraph(f"Diagnosis: {_subject(diagnosis)} is {chain}."), layout.paragraph(finding, "  ")
    )


def disparity_text(found: Disparity) -> str:
    table = disparity_table(found)
    group, rows, _, *others = table.columns
    values = figures(found.settings.metric, estimates(shown_groups(found)))
    return layout.sections(
        layout.lines(
            layout.paragraph(disparity_title(found) + bracketed(found.settings.basis)),
            layout.table([group], [rows, values, *others]),
            table.caption,
        ),
        layout.paragraph(disparity_finding(found)),
        layout.notes(found.notes),
    )


def cross_validation_text(result: CrossValidated) -> str:
    rows, settings = result.frames["summary"], result.pooled.settings
    rows, models = rows[rows["class"].isna()], settings.models[:MOST_MODELS_SHOWN]
    columns = []
    for metric, found in rows.groupby("metric", sort=False):
        found = found.set_index("model").reindex(models)
        scale = Scale.of(found[result.headline])
        cells = [scale.number(value) for value in found[result.headline]]
        if result.headline != POOLED:
            cells = [f"{cell} ({scale.number(std)})" for cell, std in zip(cells, found["std"], strict=True)]
        columns.append(figures(metric, cells))
    size = counted(int(result.pooled.frames["metrics"]["rows"].max()), "row")
    folds = counted(len(result.evaluation.settings.datasets), "fold")
    how = "pooled over all folds" if result.headline == POOLED else f"mean (standard deviation) over {folds}"
    how += bracketed(basis_of(settings))
    return layout.sections(
        layout.lines(
            layout.paragraph(f"{counted(len(settings.models), 'model')} cross-validated on {size}: {how}"),
            layout.table([names("model", models)], columns),
            layout.not_shown(len(settings.models) - MOST_MODELS_SHOWN, "models"),
        ),
        layout.notes(result.notes),
    )


def _reasons(by_model: Mapping[str, str]) -> str:
    reasons = [layout.paragraph(f"{model}: {reason}", indent="  ") for model, reason in by_model.items()]
    return layout.lines(*reasons[:_MOST_REASONS], layout.not_shown(len(reasons) - _MOST_REASONS, "reasons"))


def _subject(diagnosis: Diagnosis) -> str:
    settings = diagnosis.settings
    return settings.metric + ("" if settings.model is None else f" of {settings.model}")


def _finding(diagnosis: Diagnosis) -> str:
    remedy = diagnosis.remedy and layout.paragraph(f"Remedy: {diagnosis.remedy}")
    return layout.lines(layout.paragraph(diagnosis.reason), remedy or "")
