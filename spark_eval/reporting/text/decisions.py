"""A selection, a tuning, a diagnosis and a cross-validation, each on its own."""

from __future__ import annotations

from spark_eval.core.errors import counted
from spark_eval.core.wording import series
from spark_eval.decisions.selection.folds import MEAN, POOLED, CrossValidated
from spark_eval.decisions.selection.result import Diagnosis, Selection, SelectionSettings
from spark_eval.decisions.thresholds.result import Tuning, TuningSettings
from spark_eval.engine.groups import ONLY_DATASET
from spark_eval.reporting.numbers import NULL, Scale, estimates, intervals, numbers
from spark_eval.reporting.text import layout
from spark_eval.reporting.text.scores import MOST_MODELS

_MOST_REASONS = 10


def selection_text(selection: Selection) -> str:
    rows = selection.frames["selection"].head(MOST_MODELS)
    outcomes = [
        "winner" if won else "qualifies" if ok else "ruled out"
        for won, ok in zip(rows["selected"], rows["feasible"], strict=True)
    ]
    table = layout.table(
        [("model", list(rows["model"])), ("outcome", outcomes)],
        [(selection.settings.objective, numbers(rows["objective"]))],
    )
    return layout.sections(
        layout.lines(table, layout.left_out(len(selection.frames["selection"]) - MOST_MODELS, "models")),
        verdict(selection),
        layout.notes(selection.notes),
    )


def verdict(selection: Selection, margin: str = "") -> str:
    """The question, the answer, and why each other model lost."""
    rows = selection.frames["selection"]
    losers = rows[~rows["selected"]]
    reasons = [f"{model}: {reason}" for model, reason in zip(losers["model"], losers["reason"], strict=True)]
    goal = goal_text(selection.settings) + (", beyond doubt" if selection.settings.confident else "")
    return layout.lines(
        layout.paragraph(f"Goal: {goal}"),
        layout.paragraph(f"Decision: {selection.reason} {margin}"),
        *(layout.paragraph(reason, indent="  ") for reason in reasons[:_MOST_REASONS]),
        layout.left_out(len(reasons) - _MOST_REASONS, "reasons"),
    )


def tuning_text(tuning: Tuning) -> str:
    rows, models = tuning.frames["tuning"], list(tuning.thresholds)
    # In full, since a rounded threshold may fall on the other side of a score.
    thresholds = [
        NULL if threshold is None else repr(float(threshold)) for threshold in tuning.thresholds.values()
    ]
    metrics = [
        (metric, numbers(found.set_index("model")["value"].reindex(models)))
        for metric, found in rows.groupby("metric", sort=False)
    ]
    table = layout.table([("model", models)], [("threshold", thresholds), *metrics])
    return layout.sections(layout.lines(tuning_goal(tuning), table), layout.notes(tuning.notes))


def tuning_goal(tuning: Tuning) -> str:
    """What the thresholds were tuned for, and which models could not get there."""
    rows = tuning.frames["tuning"]
    failed = rows[~rows["feasible"]].drop_duplicates("model")
    reasons = [f"{model}: {reason}" for model, reason in zip(failed["model"], failed["reason"], strict=True)]
    return layout.lines(
        layout.paragraph(f"Thresholds: tuned to {goal_text(tuning.settings)}"),
        *(layout.paragraph(reason, indent="  ") for reason in reasons[:_MOST_REASONS]),
        layout.left_out(len(reasons) - _MOST_REASONS, "reasons"),
    )


def diagnosis_text(diagnosis: Diagnosis) -> str:
    settings, rows = diagnosis.settings, diagnosis.frames["diagnosis"]
    stages = [rows["previous_stage"].iloc[0], *rows["stage"]]
    values = numbers([rows["previous_value"].iloc[0], *rows["value"]])
    gaps = ["", *estimates(rows, "gap", signed=True)]
    title = f"Gaps in {_subject(diagnosis)}{intervals(settings.confidence)}"
    table = layout.table([("stage", stages)], [(settings.metric, values), ("worse by", gaps)])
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
    return layout.lines(
        layout.paragraph(f"Diagnosis: {_subject(diagnosis)} is {chain}."), _finding(diagnosis, "  ")
    )


def cross_validation_text(result: CrossValidated) -> str:
    rows, settings = result.frames["summary"], result.pooled.settings
    rows, models = rows[rows["class"].isna()], settings.models[:MOST_MODELS]
    columns: list[layout.TextColumn] = []
    for metric, found in rows.groupby("metric", sort=False):
        found = found.set_index("model").reindex(models)
        scale = Scale.of(found[result.headline])
        cells = [scale.number(value) for value in found[result.headline]]
        if result.headline != POOLED:
            cells = [f"{cell} ({scale.number(std)})" for cell, std in zip(cells, found["std"], strict=True)]
        columns.append((metric, cells))
    size = counted(int(result.pooled.frames["metrics"]["rows"].max()), "row")
    folds = counted(len(result.evaluation.settings.datasets), "fold")
    how = "pooled over all folds" if result.headline == POOLED else f"mean (standard deviation) over {folds}"
    return layout.sections(
        layout.lines(
            layout.paragraph(f"{counted(len(settings.models), 'model')} cross-validated on {size}: {how}"),
            layout.table([("model", models)], columns),
            layout.left_out(len(settings.models) - MOST_MODELS, "models"),
        ),
        layout.notes(result.notes),
    )


def goal_text(settings: SelectionSettings | TuningSettings) -> str:
    dataset = "" if settings.dataset in (ONLY_DATASET, MEAN) else f" on {settings.dataset}"
    constraints = f", with {series(settings.subject_to)}" if settings.subject_to else ""
    return f"{settings.goal} {settings.objective}{dataset}{constraints}"


def _subject(diagnosis: Diagnosis) -> str:
    settings = diagnosis.settings
    return settings.metric + ("" if settings.model is None else f" of {settings.model}")


def _finding(diagnosis: Diagnosis, indent: str = "") -> str:
    remedy = diagnosis.remedy and layout.paragraph(f"Remedy: {diagnosis.remedy}", indent)
    return layout.lines(layout.paragraph(diagnosis.reason, indent), remedy or "")
