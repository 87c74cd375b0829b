"""select(): one metric to optimize, any number to satisfy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.core.arguments import require_number
from spark_eval.core.errors import SparkEvalError, counted, unknown, warn
from spark_eval.core.values import matching_texts
from spark_eval.core.wording import series
from spark_eval.decisions.constraints import Constraint, parse_constraints, parse_metric
from spark_eval.decisions.selection.checks import ConstraintCheck, check_constraint
from spark_eval.decisions.selection.folds import CrossValidated
from spark_eval.decisions.selection.objective import Objective, direction_for
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.decisions.selection.result import CHECKS, Selection, SelectionSettings
from spark_eval.decisions.sources.candidates import Candidates, evidence_from, locate
from spark_eval.decisions.sources.metric_source import MetricSource, Scope
from spark_eval.decisions.sources.user_tables import UserTable, checked_facts, facts_table
from spark_eval.evaluation.result import Evaluation


def select(
    result: Evaluation | CrossValidated | DataFrame | pd.DataFrame,
    *,
    maximize: str | None = None,
    minimize: str | None = None,
    subject_to: str | Sequence[str] | None = None,
    dataset: Any = None,
    facts: Mapping[str, Mapping[str, float | None]] | None = None,
    baseline: str | None = None,
    min_support: int = 0,
    min_improvement: float | None = None,
    confident: bool = False,
) -> Selection:
    """Choose the best model among those that meet every constraint. No rows are read again.

    Args:
        result: An evaluation, a cross-validation, or a table with a `model` column and a column per metric.
        maximize, minimize: The objective; give one of them. `recall[cat]` names a class.
        subject_to: Constraints, such as "latency_ms < 100", "recall >= 60% for each carrier" or
            "precision >= baseline - 0.01".
        dataset: The dataset to choose on, if there are several. For a cross-validation, "mean" or "pooled".
        facts: Numbers from elsewhere, as `{model: {name: number}}`. They can be used like metrics.
        baseline: The model in use now. By default, the evaluation's.
        min_support: Slices with fewer rows (actual positives, for precision, recall, F and AP) are exempt.
        min_improvement: Keep a baseline that qualifies unless it is beaten by this much.
        confident: Test constraints on the bad end of their intervals, and keep a baseline that qualifies
            unless it is beaten on the paired interval.

    Returns:
        A `Selection`. Its `winner` is None when no model qualifies.
    """
    if (maximize is None) == (minimize is None):
        raise SparkEvalError("Give one of maximize= and minimize=, such as maximize='f1'.")
    if not isinstance(confident, bool):
        raise SparkEvalError(f"confident must be true or false, not {confident!r}.")
    goal, name = ("maximize", maximize) if minimize is None else ("minimize", minimize)
    scope = Scope(*parse_metric(name, goal))
    constraints = parse_constraints(subject_to)
    evidence = evidence_from(result, dataset, confident)
    models = evidence.source.models
    settings = SelectionSettings(
        objective=str(name).strip(),
        goal=goal,
        dataset=evidence.dataset,
        subject_to=[constraint.text for constraint in constraints],
        facts=checked_facts(facts, models),
        baseline=evidence.baseline if baseline is None else _model_named(baseline, models),
        min_support=_whole_number(min_support, "min_support"),
        min_improvement=None
        if min_improvement is None
        else require_number(min_improvement, "min_improvement", 0),
        confident=confident,
        confidence=evidence.confidence,
    )
    _require_prerequisites(settings, constraints)

    sources = _sources(evidence, settings)
    source, scope = locate(scope, *sources)
    objective = Objective(source, scope, direction_for(goal, scope.metric, source.directions[scope.metric]))
    ranking = Ranking(settings, objective, [_checked(c, sources, settings) for c in constraints])
    checks = pd.concat([CHECKS.from_rows(), *(check.frame() for check in ranking.checks)], ignore_index=True)
    return Selection(
        settings,
        {"selection": ranking.frame(), "checks": CHECKS.from_columns(checks)},
        winner=None if ranking.winner is None else models[ranking.winner],
        reason=ranking.reason(),
        tied=[models[model] for model in ranking.tied],
        indistinguishable=[models[model] for model in ranking.indistinguishable],
        notes=[*evidence.notes, *_warnings(evidence, ranking, sources), *_remarks(ranking)],
        spark=evidence.spark,
    )


def _model_named(name: Any, models: list[str]) -> str:
    match = matching_texts(name, models)
    if len(match) != 1:
        raise SparkEvalError(f"For baseline: {unknown('model', name, models)}")
    return str(match[0])


def _whole_number(value: Any, keyword: str) -> int:
    if not require_number(value, keyword, 0).is_integer():
        raise SparkEvalError(f"{keyword} must be a whole number, not {value!r}.")
    return int(value)


def _require_prerequisites(settings: SelectionSettings, constraints: list[Constraint]) -> None:
    if settings.confident and settings.confidence is None:
        raise SparkEvalError(
            "confident=True needs intervals, and this result has none. Evaluate with confidence=0.95."
        )
    needing = [f"The constraint '{c}'" for c in constraints if c.against_baseline]
    needing += [] if settings.min_improvement is None else ["min_improvement"]
    if needing and settings.baseline is None:
        raise SparkEvalError(f"{needing[0]} needs a baseline. Name the model in use now with baseline=.")


def _sources(evidence: Candidates, settings: SelectionSettings) -> tuple[MetricSource, MetricSource]:
    facts = facts_table(settings.facts, evidence.source.models)
    for name in facts.directions:
        if name in evidence.source.directions:
            raise SparkEvalError(f"{name!r} is both a fact and a metric of the result. Rename the fact.")
    return evidence.source, facts


def _checked(
    constraint: Constraint, sources: Sequence[MetricSource], settings: SelectionSettings
) -> ConstraintCheck:
    try:
        return check_constraint(constraint, *locate(Scope.of(constraint), *sources), settings)
    except SparkEvalError as error:
        raise SparkEvalError(f"In the constraint '{constraint}': {error}") from None


def _warnings(evidence: Candidates, ranking: Ranking, sources: Sequence[MetricSource]) -> list[str]:
    messages = []
    if evidence.dataset.lower() == "test":
        messages.append(
            "The model was chosen on the test set, whose metrics now flatter it. "
            "Choose on dev, and keep test for the final figure."
        )
    if ranking.settings.min_support and isinstance(evidence.source, UserTable):
        messages.append("min_support has no effect on a plain table, which has no slices.")
    for constraint in (check.constraint for check in ranking.checks):
        source, scope = locate(Scope.of(constraint), *sources)
        direction = source.directions[scope.metric]
        if direction == ("lower" if constraint.is_floor else "higher"):
            messages.append(
                f"'{constraint}' rules out good values: for {scope.metric}, {direction} is better."
            )
    for message in messages:
        warn(message)
    return messages


def _remarks(ranking: Ranking) -> list[str]:
    settings, notes = ranking.settings, []
    for found in ranking.checks:
        found_values, exempt = found.found_values, ~found.judged
        if exempt.any():
            places = zip(found_values.slices[exempt][:10], found_values.classes[exempt][:10], strict=True)
            names = [name if class_ is None else f"class {class_} in {name}" for name, class_ in places]
            names += [f"{exempt.sum() - 10:,} more"] if exempt.sum() > 10 else []
            notes.append(
                f"{counted(int(exempt.sum()), 'slice')} below min_support {settings.min_support:,} "
                f"went unchecked for '{found.constraint}': {series(names)}."
            )
    protected = settings.confident or settings.min_improvement
    if protected and ranking.winner is not None and ranking.baseline not in (None, *ranking.qualified):
        notes.append(
            f"The baseline {settings.baseline} does not qualify, so the winner did not have to beat it."
        )
    return notes
