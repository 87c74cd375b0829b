"""The tables of the report and of a notebook's cells."""

from __future__ import annotations

import numpy as np
import pandas as pd

from spark_eval.core.stages import stage_order
from spark_eval.core.values import same
from spark_eval.core.wording import dropped_rows
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.goal import Goal
from spark_eval.decisions.grammar import parse_constraints
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.selection.tables import FAILED, PASSED
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.metrics.directions import BETTER, NEITHER, merit
from spark_eval.reporting.content.blocks import (
    BAD,
    DOUBT,
    GOOD,
    PLAIN,
    Cell,
    Column,
    Folded,
    Notes,
    Table,
    estimated,
    figures,
    left_out,
    names,
)
from spark_eval.reporting.content.columns import (
    fact_columns,
    outcome_column,
    threshold_column,
    tuning_columns,
)
from spark_eval.reporting.content.numbers import Scale, numbers
from spark_eval.reporting.content.phrases import level, sentences, when
from spark_eval.reporting.content.remarks import notes_on_values, tuning_remarks, untuned_models
from spark_eval.reporting.content.standings import (
    MOST_DATASETS_SHOWN,
    MOST_FEATURED,
    MOST_MODELS_SHOWN,
    Standings,
    binding_checks,
)
from spark_eval.reporting.content.subject import Subject

_MOST_UNFOLDED = 10
_ACROSS = 6  # columns of numbers that fit a printed page
_STATUS = {PASSED: ("passes", GOOD), FAILED: ("fails", BAD)}


def outcomes(selection: Selection, standings: Standings, tuning: Tuning | None) -> Table:
    models = standings.top(MOST_MODELS_SHOWN)
    rows = selection.frames["selection"].set_index("model").loc[models]
    untuned = {} if tuning is None else untuned_models(tuning)
    reasons = names("why", [sentences(rows["reason"][m], untuned.get(m, "")) for m in models], "text")
    values = figures(standings.name, numbers(rows["objective"]))
    return Table(
        [_model_column(standings, models), outcome_column(selection, models), values, reasons],
        caption=left_out(len(standings.models) - len(models), "model"),
        marked=None if selection.winner is None else 0,
    )


def leaderboard(subject: Subject) -> list[object]:
    """A long field is cut to its top, and the whole of it is folded away."""
    count = len(subject.standings.models)
    if count <= _MOST_UNFOLDED:
        return [*_metrics(subject, count), *_datasets(subject, count)]
    whole = [*_metrics(subject, MOST_MODELS_SHOWN), *_datasets(subject, MOST_MODELS_SHOWN)]
    title = f"All {count} models" if count <= MOST_MODELS_SHOWN else f"The top {MOST_MODELS_SHOWN} models"
    return [*_metrics(subject, MOST_FEATURED), *_datasets(subject, MOST_FEATURED), Folded(title, whole)]


def _metrics(subject: Subject, most: int) -> list[Table]:
    """Every metric, the one that is shown first, and then the facts and thresholds."""
    standings, settings = subject.standings, subject.evaluation.settings
    models, rows = standings.top(most), subject.scores
    by_name = {subject.metric_name: subject.of_metric(rows)}
    by_name |= dict(list(rows[rows["class"].isna()].groupby("metric", sort=False)))
    columns = []
    for name, found in by_name.items():
        metric = found["metric"].iloc[0]
        column, weight = (
            _ranked(name, found, models, settings.directions[metric]),
            settings.weights.get(metric),
        )
        columns.append(
            column if weight == settings.weight or not weight else column._replace(head=f"{name} by {weight}")
        )
    if subject.selection is not None:
        columns += fact_columns(subject.selection, models)
    if any(model in settings.thresholds for model in models):
        columns.append(threshold_column(settings.thresholds, models))
    caption = sentences(
        _legend(subject),
        when(len(models) > 1, "The best value of all is bold."),
        left_out(len(standings.models) - len(models), "model"),
    )
    title = "Mean over folds" if subject.by_mean else f"All metrics{subject.on}"
    return _wrapped(_model_column(standings, models), columns, title, caption)


def _datasets(subject: Subject, most: int) -> list[Table]:
    """The shown metric on every dataset, if there are several."""
    known, standings = subject.evaluation.settings.datasets, subject.standings
    if len(known) == 1:
        return []
    in_order = sorted(known, key=stage_order)
    models, rows, columns = standings.top(most), subject.of_metric(subject.overall), []
    for dataset in in_order[:MOST_DATASETS_SHOWN]:
        found = rows[rows["dataset"] == dataset]
        size = subject.counted(found["rows"].max()) if len(found) else ""
        columns.append(_ranked(dataset, found, models, subject.direction)._replace(detail=size))
    caption = left_out(len(known) - MOST_DATASETS_SHOWN, "dataset")
    return _wrapped(
        _model_column(standings, models), columns, f"{subject.metric_name} on each dataset", caption
    )


def checks(selection: Selection, standings: Standings) -> list[Table]:
    models, binding, columns = standings.top(MOST_MODELS_SHOWN), binding_checks(selection), []
    for constraint in parse_constraints(selection.settings.subject_to):
        rows = binding[binding["constraint"] == constraint.text].set_index("model").reindex(models)
        columns.append(Column(constraint.text, _check_cells(constraint, rows)))
    return _wrapped(_model_column(standings, models), columns, "", "", across=3)


def confirmation(selection: Selection) -> Table | None:
    """The winner's constraints, where it was chosen and where it was to be confirmed."""
    settings = selection.settings
    if selection.frames["confirmation"].empty:
        return None
    both = pd.concat([binding_checks(selection, table) for table in ("checks", "confirmation")])
    both = both[both["model"] == selection.winner]
    constraints = parse_constraints(settings.subject_to)
    chosen, confirming = zip(
        *(_check_cells(one, both[both["constraint"] == one.text]) for one in constraints), strict=True
    )
    return Table(
        [
            names(f"constraint on {selection.winner}", settings.subject_to),
            Column(f"on {settings.dataset}, which chose it", chosen),
            Column(f"on {settings.confirm_on}", confirming),
        ]
    )


def _check_cells(constraint: Constraint, rows: pd.DataFrame) -> list[Cell]:
    scale, cells = Scale.of([*rows["value"], *rows["bound"]]), []
    for row in rows.to_dict("records"):
        place = [row["slice"]] if constraint.for_each and pd.notna(row["slice"]) else []
        place += [f"class {row['class']}"] if constraint.for_each_class and pd.notna(row["class"]) else []
        ends = (
            (row["lower"], row["upper"])
            if row["lower"] < row["upper"] and not constraint.is_relative
            else (None, None)
        )
        detail = scale.estimate(row["value"], *ends) + "".join(f" for {name}" for name in place)
        detail += when(constraint.is_relative, f", bound {scale.number(row['bound'])}")
        cells.append(Cell(*_STATUS.get(row["status"], ("too little evidence", DOUBT)), detail))
    return cells


def gaps(diagnosis: Diagnosis) -> Table:
    rows = diagnosis.frames["diagnosis"]
    steps = [
        Cell(f"{before} to {stage}", "name", when(stage == diagnosis.bottleneck, "bottleneck"))
        for before, stage in zip(rows["previous_stage"], rows["stage"], strict=True)
    ]
    scale = Scale.of([*rows["previous_value"], *rows["value"]])
    values = zip(rows["previous_value"], rows["value"], strict=True)
    is_loss = rows["lower"].fillna(rows["gap"]) > 0
    columns = [
        Column("step", steps),
        figures(diagnosis.settings.metric, [f"{scale.number(a)} → {scale.number(b)}" for a, b in values]),
        estimated("worse by", rows, "gap", signed=True),
        names(
            "remedy",
            [when(loss, remedy or "") for loss, remedy in zip(is_loss, rows["remedy"], strict=True)],
            "text",
        ),
    ]
    stages = list(rows["stage"])
    return Table(columns, marked=stages.index(diagnosis.bottleneck) if diagnosis.bottleneck else None)


def thresholds(tuning: Tuning) -> list[Table]:
    models = list(tuning.thresholds)[:MOST_MODELS_SHOWN]
    columns = tuning_columns(tuning, models, Goal.stored(tuning.settings).metrics)
    caption = left_out(len(tuning.thresholds) - len(models), "model")
    return _wrapped(names("model", models), columns, "", caption)


def tuning_notes(tuning: Tuning) -> Notes:
    return Notes.of(
        [*(f"{model}: {reason}" for model, reason in untuned_models(tuning).items()), *tuning_remarks(tuning)]
    )


def notes(subject: Subject) -> Notes:
    """Rows that were dropped, what is amiss with a shown value, and the result's own notes."""
    evaluation, rows = subject.evaluation, subject.scores
    rows = rows[rows["class"].isna() & rows["model"].isin(subject.standings.top(MOST_MODELS_SHOWN))]
    of_folds = subject.folds.notes if subject.folds else []
    of_values = [f"{note}." for note in notes_on_values(rows)]
    return Notes.of(
        [*dropped_rows(evaluation.dropped, subject.task.unit[1]), *of_folds, *evaluation.notes, *of_values]
    )


def audit(rows: pd.DataFrame) -> Table:
    tones = {"passed": GOOD, "warning": DOUBT, "failed": BAD}
    statuses = Column("status", [Cell(status, tones.get(status, PLAIN)) for status in rows["status"]])
    texts = [names(name, rows[name], "text") for name in ("column", "detail")]
    return Table([names("check", rows["check"]), statuses, *texts])


def _model_column(standings: Standings, models: list[str]) -> Column:
    return Column("model", [Cell(m, "name", when(m == standings.baseline, "baseline")) for m in models])


def _ranked(head: str, rows: pd.DataFrame, models: list[str], direction: str) -> Column:
    """The best is that of all models, so none of those shown may have it."""
    best = np.fmax.reduce(merit(rows["value"].to_numpy(), direction), initial=np.nan)
    rows = rows.set_index("model").reindex(models)
    is_best = same(merit(rows["value"].to_numpy(), direction), best) & (
        len(rows) > 1 and direction != NEITHER
    )
    cells = zip(estimated(head, rows).cells, is_best, strict=True)
    marked = [cell._replace(kind="best") if leads else cell for cell, leads in cells]
    return Column(head, marked, BETTER[direction])


def _legend(subject: Subject) -> str:
    confidence = subject.evaluation.settings.confidence
    if subject.by_mean:
        return "Under each mean is the standard deviation over folds."
    return (
        "" if confidence is None else f"Under each value is its {level(confidence)} interval, if it has one."
    )


def _wrapped(
    first: Column, columns: list[Column], title: str, caption: str, across: int = _ACROSS
) -> list[Table]:
    """Columns that do not fit go on in further tables, of about equal width."""
    parts = np.array_split(np.arange(len(columns)), max(1, -(-len(columns) // across)))
    return [
        Table([first, *(columns[i] for i in part)], when(at == 0, title), when(at == len(parts) - 1, caption))
        for at, part in enumerate(parts)
        if len(part)
    ]
