"""A whole run on one screen: the figures that the decision rests on, then the decision."""

from __future__ import annotations

import pandas as pd

from spark_eval.core.wording import dropped_rows
from spark_eval.cross_validation.fold_results import CrossValidated
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.goal import Goal
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.error_analysis.result import Findings
from spark_eval.evaluation.result import Evaluation
from spark_eval.metrics.directions import ZERO
from spark_eval.reporting.content.blocks import figures, names
from spark_eval.reporting.content.columns import fact_columns, threshold_column
from spark_eval.reporting.content.margins import allowance, margin_over
from spark_eval.reporting.content.numbers import Scale, numbers, p_value
from spark_eval.reporting.content.phrases import when
from spark_eval.reporting.content.remarks import further_notes
from spark_eval.reporting.content.slicing import ranked_slices
from spark_eval.reporting.content.standings import MOST_MODELS_SHOWN
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.text import decisions, layout, scores
from spark_eval.reporting.text.findings import findings_brief, findings_text

_WORST_SLICES = 3


def run_text(
    result: Evaluation | CrossValidated,
    selection: Selection | None = None,
    tuning: Tuning | None = None,
    diagnosis: Diagnosis | None = None,
    shown: tuple[str, ...] = (),
    findings: Findings | None = None,
) -> str:
    """`shown` names metrics for the leaderboard, beside those that the decision rests on."""
    if not isinstance(result, Evaluation):
        decision = selection and layout.sections(
            decisions.verdict(selection), layout.notes(further_notes(selection))
        )
        return layout.sections(decisions.cross_validation_text(result), decision or "")
    if selection is None:
        return layout.sections(
            scores.evaluation_text(result),
            decisions.tuning_text(tuning) if tuning else "",
            decisions.diagnosis_text(diagnosis) if diagnosis else "",
            findings_text(findings) if findings else "",
        )
    subject = Subject.of(result, selection=selection, tuning=tuning)
    models = list(selection.frames["selection"]["model"])
    rows = scores.overall(result.frames["metrics"], [selection.settings.dataset], models[:MOST_MODELS_SHOWN])
    said = [*result.notes, *dropped_rows(result.dropped, subject.task.unit[1])]
    of_search = [note for note in (findings.notes if findings else []) if note not in said]
    of_selection = [note for note in further_notes(selection) if note not in said]
    named = _named_metrics(selection, tuning, shown)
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
            decisions.verdict(selection, _margin(subject)),
        ),
        layout.lines(
            _worst_slices(subject),
            decisions.diagnosis_brief(diagnosis) if diagnosis else "",
            findings_brief(findings, subject) if findings else "",
        ),
        layout.lines(
            scores.remarks(result, values),
            layout.notes(
                [*of_selection, *subject.failures_of_tuning, *(tuning.notes if tuning else []), *of_search]
            ),
        ),
    )


def _named_metrics(selection: Selection, tuning: Tuning | None, shown: tuple[str, ...]) -> list[str]:
    named = Goal.stored(selection.settings).metrics
    if tuning:
        named += Goal.stored(tuning.settings).metrics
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


def _has_measured_winner(subject: Subject) -> bool:
    return (
        subject.selection is not None and subject.selection.winner is not None and not subject.judged_by_fact
    )


def _margin(subject: Subject) -> str:
    """The very test that the verdict and the report go by."""
    winner, baseline = subject.standings.leader, subject.standings.baseline
    if not _has_measured_winner(subject) or baseline is None or baseline == winner:
        return ""
    lead = margin_over(subject, winner, baseline)
    if pd.isna(lead.difference):
        return ""
    difference = Scale.of([lead.difference], signed=True).estimate(
        lead.difference, lead.test.lower, lead.test.upper
    )
    surely = "" if lead.test.p_value is None else f", {p_value(lead.test.p_value)}{allowance(subject)}"
    distance = when(subject.direction == ZERO, " in distance from zero")
    return f"Against the baseline{subject.on}, {baseline}: {difference}{distance}{surely}."


def _worst_slices(subject: Subject) -> str:
    """Those that are confirmed; or else, marked as such, those that could not be tested."""
    if not _has_measured_winner(subject) or not subject.evaluation.settings.slices:
        return ""
    rows = ranked_slices(subject)
    kind = "weak" if rows["weak"].any() else "untested"
    rows = rows[rows[kind]].head(_WORST_SLICES)
    found = zip(rows["slice"], numbers(rows["value"]), rows["rows"], strict=True)
    listed = "; ".join(f"{name} {value} ({subject.counted(size)})" for name, value, size in found)
    untested = when(kind == "untested", ", untested")
    return listed and layout.paragraph(f"Worst slices by {subject.metric_name}{untested}: {listed}")
