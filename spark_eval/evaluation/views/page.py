"""The report on an evaluation: its sections in order, the record of what was evaluated, and its notes."""

from __future__ import annotations

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.wording import (
    dropped_rows,
    format_confidence,
    in_parentheses,
    join_and,
    join_few,
    text_if,
)
from spark_eval.evaluation.schemas import EvaluationSettings
from spark_eval.evaluation.views.classes import classes_section, confusion_section
from spark_eval.evaluation.views.curves import curves_section, gains_section
from spark_eval.evaluation.views.leaderboard import leaderboard_section
from spark_eval.evaluation.views.opening import about_evaluation, opening_of
from spark_eval.evaluation.views.profiles import profiles_section
from spark_eval.evaluation.views.slices import disparity_section, slices_section
from spark_eval.evaluation.views.trend import trend_section
from spark_eval.evaluation.views.view import MAX_DATASETS_SHOWN, MAX_MODELS_SHOWN, EvaluationView
from spark_eval.statistics.manifest import cost_cells
from spark_eval.tasks.task import task_named
from spark_eval.views.blocks import Notes, Page, Section, pairs_table


def page_of(view: EvaluationView, history: DataFrame | pd.DataFrame | None, input_text: str | None) -> Page:
    """Build the report, without its empty sections. `input_text` says where the rows came from."""
    sections = [
        Section("What was evaluated", [pairs_table(_evaluation_details(view, input_text))]),
        leaderboard_section(view),
        *(section for result in view.attached.values() for section in result._sections(view)),
        profiles_section(view),
        gains_section(view),
        disparity_section(view),
        slices_section(view),
        classes_section(view),
        confusion_section(view),
        curves_section(view),
        trend_section(view, history),
        _notes_section(view),
    ]
    return Page(about_evaluation(view), opening_of(view), list(filter(None, sections)))


def _notes_section(view: EvaluationView) -> Section | None:
    notes, curves = list(evaluation_notes(view).texts), view.task.curves
    if curves.names and view.evaluation.frames["curves"].empty:
        notes.append(f"There are no {curves.noun}: evaluate with curves=True to get them.")
    return Section("Notes", [Notes(notes)]) if notes else None


def _evaluation_details(view: EvaluationView, input_text: str | None) -> dict[str, str]:
    """What was evaluated and how, by heading, so that a reader can check it or repeat it."""
    settings, (unit, units) = view.evaluation.settings, view.task.unit
    custom = [name + in_parentheses(like or "") for name, like in settings.own_metrics.items()]
    return {
        "Input": input_text or settings.input or "a DataFrame, whose source was not recorded",
        "Task": f"{view.task.title}, with the label {settings.label}",
        units.capitalize(): " ".join([f"{_rows(view)}.", *dropped_rows(view.evaluation.dropped, units)]),
        **{name.capitalize(): text for name, text in settings.task_settings.items()},
        "Period": _periods(settings),
        "Positive class": "" if settings.positive is None else settings.shown(settings.positive),
        "Weights": join_and(settings.weighting(settings.directions)) or f"none: every {unit} counts once",
        "Costs": _costs(settings),
        "Thresholds": thresholds_text(settings),
        "Own metrics": join_and(custom),
        "Slices": slices_text(settings),
        "Intervals": intervals_text(settings),
        "Run": ""
        if view.run_id is None
        else f"{view.run_id}, finished {view.finished_at:%Y-%m-%d %H:%M} UTC",
        "Computed by": f"spark-eval {settings.version}"
        if settings.version
        else "spark-eval, version not recorded",
    }


def _rows(view: EvaluationView) -> str:
    sizes = view.overall.groupby("dataset", sort=False)["rows"].max()
    column = view.evaluation.settings.dataset_column
    if column is None:
        return view.counted(sizes.iloc[0])
    return (
        f"{join_few([f'{size:,} in {name}' for name, size in sizes.items()], MAX_DATASETS_SHOWN)}, "
        f"by {column}"
    )


def _periods(settings: EvaluationSettings) -> str:
    if not settings.periods:
        return "not recorded; name the column of event times with time="
    spans = [
        text_if(settings.dataset_column, f"{name} ")
        + "from {} to {}".format(*(_readable(time) for time in ends))
        for name, ends in settings.periods.items()
    ]
    return f"{join_few(spans, MAX_DATASETS_SHOWN)}, by {settings.time}"


def _readable(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC" if time.endswith("Z") else time


def _costs(settings: EvaluationSettings) -> str:
    cells = cost_cells(settings.costs)
    return join_few(
        [f"{cost} for predicting {predicted} when it is {actual}" for actual, predicted, cost in cells], 12
    )


def thresholds_text(settings: EvaluationSettings) -> str:
    """Each model's threshold with all its digits, since a rounded one may fall on the other side of
    a score.
    """
    each = [
        f"{model} {'none' if value is None else repr(value)}" for model, value in settings.thresholds.items()
    ]
    return join_few(each, MAX_MODELS_SHOWN) + text_if(
        settings.tuned_on and settings.dataset_column, f", tuned on {settings.tuned_on}"
    )


def slices_text(settings: EvaluationSettings) -> str:
    meanings = [
        meaning if meaning.startswith(f"{name} ") else f"{name} is {meaning}"
        for name, meaning in settings.derived_slices.items()
    ]
    return join_few(["/".join(columns) for columns in settings.slices], 12) + text_if(
        meanings, f" ({'; '.join(meanings)})"
    )


def intervals_text(settings: EvaluationSettings) -> str:
    if settings.confidence is None:
        return "none"
    units = (
        f"clusters of {join_and(settings.cluster)}" if settings.cluster else task_named(settings.task).unit[1]
    )
    holm = text_if(settings.correction, "; p-values have Holm's correction")
    return (
        f"{format_confidence(settings.confidence)}, taking {units} as independent, with seed "
        f"{settings.seed}{holm}"
    )


def evaluation_notes(view: EvaluationView) -> Notes:
    """Notes on dropped rows, on the whole evaluation, and on the values that are shown."""
    evaluation, rows = view.evaluation, view.scores
    rows = rows[rows["class"].isna() & rows["model"].isin(view.leaderboard.top(MAX_MODELS_SHOWN))]
    of_folds = view.folds.notes if view.folds else []
    of_values = [f"{note}." for note in notes_on_values(rows)]
    return Notes(
        [*dropped_rows(evaluation.dropped, view.task.unit[1]), *of_folds, *evaluation.notes, *of_values]
    )


def notes_on_values(rows: pd.DataFrame) -> list[str]:
    """Each distinct note in these rows of the metrics table, with the metrics and models that have it."""
    return [
        f"{join_and(list(noted['metric'].unique()))} of {join_and(list(noted['model'].unique()))}: {note}"
        for note, noted in rows[rows["note"].notna()].groupby("note", sort=False)
    ]
