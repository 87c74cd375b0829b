"""select(): one metric to optimize, any number to satisfy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.core.arguments import require_flag, require_number
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import find_name, spelled_as
from spark_eval.decisions.goal import Goal, baseline_needed
from spark_eval.decisions.selection.checks import CheckRules, check_among, checks_table
from spark_eval.decisions.selection.confirmation import (
    Confirmation,
    confirm,
    confirming_candidates,
    later_failures,
    lead_in_doubt,
)
from spark_eval.decisions.selection.notes import met_within_noise, remarks_on, warnings_on
from spark_eval.decisions.selection.objective import Objective
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.decisions.selection.result import Selection, SelectionSettings
from spark_eval.decisions.selection.tables import CHECKS
from spark_eval.decisions.sources.candidates import Candidates, OffersCandidates, candidates_in, locate
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.decisions.sources.metric_source import MetricSource
from spark_eval.decisions.sources.user_tables import checked_facts, facts_table
from spark_eval.evaluation.result import Evaluation


def select(
    result: Evaluation | OffersCandidates | DataFrame | pd.DataFrame,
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
    confirm_on: Any = None,
) -> Selection:
    """Choose the best model among those that meet every constraint. No rows are read again.

    Args:
        result: An evaluation, a cross-validation, or a table with a `model` column and a column per metric.
        maximize, minimize: The objective; give one of them. `recall[cat]` names a class.
        subject_to: Constraints, such as "latency_ms < 100", "recall >= 60% for each carrier",
            "mae <= 0.98 * baseline", "recall >= overall - 0.05 for each country" or
            "ratio of selection_rate across sex >= 0.8".
        dataset: The dataset to choose on, if there are several. For a cross-validation, "mean" or "pooled".
        facts: Numbers from elsewhere, as `{model: {name: number}}`. They can be used like metrics.
        baseline: The model in use now. By default, the evaluation's.
        min_support: Slices with fewer rows (actual positives, for precision, recall, F and AP) are exempt.
        min_improvement: Keep a baseline that qualifies unless it is beaten by this much.
        confident: Test constraints on the bad end of their intervals, and keep a baseline that qualifies
            unless it is beaten on the paired interval, which is widened for the number of challengers.
        confirm_on: A dataset that had no say, such as "test". The winner's constraints are checked there too,
            and it is not promoted unless they hold.

    Returns:
        A `Selection`, with its `verdict`. Its `winner` is None when no model qualifies.

    Raises:
        SparkEvalError: For a goal that cannot be read, or that names what the result lacks.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> facts = {"old": {"latency_ms": 8}, "new": {"latency_ms": 40}}
        >>> se.select(result, maximize="f1").winner
        'new'
        >>> se.select(result, maximize="f1", subject_to="latency_ms < 20", facts=facts).winner
        'old'
    """
    goal = Goal.of(maximize, minimize, subject_to, dataset, min_support)
    confident = require_flag(confident, "confident")
    if min_improvement is not None:
        min_improvement = require_number(min_improvement, "min_improvement", 0)
    candidates = candidates_in(result, goal.dataset, confident)
    models = candidates.source.models
    confirming = None if confirm_on is None else confirming_candidates(result, confirm_on, candidates.dataset)
    settings = SelectionSettings(
        objective=goal.objective,
        goal=goal.sense,
        dataset=candidates.dataset,
        subject_to=goal.subject_to,
        facts=checked_facts(facts, models),
        baseline=candidates.baseline
        if baseline is None
        else find_name("model", baseline, models, "baseline"),
        min_support=goal.min_support,
        min_improvement=min_improvement,
        confident=confident,
        confidence=candidates.confidence,
        confirm_on=None if confirming is None else confirming.dataset,
        basis=_basis(candidates.source, goal),
    )
    _require_prerequisites(settings, goal)

    sources = _sources(candidates, settings)
    source, scope = locate(goal.scope, *sources)
    objective = Objective(source, scope, goal.direction(source.directions[scope.metric]))
    rules = CheckRules(settings.baseline, goal.min_support, confident)
    ranking = Ranking(settings, objective, [check_among(one, sources, rules) for one in goal.constraints])
    winner = None if ranking.winner is None else models[ranking.winner]
    notes = [*candidates.notes, *warnings_on(candidates, ranking, sources), *remarks_on(ranking)]
    confirmation = Confirmation(CHECKS.from_rows())
    if winner is not None:
        if confirming is not None:
            there = _sources(confirming, settings)
            confirmation = confirm(winner, goal.constraints, there, rules, confirming.dataset, ranking.checks)
            if source is sources[0]:
                again = replace(objective, source=confirming.source)
                notes += lead_in_doubt(winner, settings.baseline, again, confirming.dataset)
        if isinstance(result, Evaluation):
            seen = (settings.dataset, settings.confirm_on)
            notes += later_failures(result, [winner], goal.constraints, rules, *seen).get(winner, [])
        if settings.confidence is not None and not (confident and confirming):
            notes += met_within_noise(winner, goal, sources, rules)
    chosen = Selection(
        settings,
        {
            "selection": ranking.frame(),
            "checks": checks_table(ranking.checks),
            "confirmation": confirmation.checks,
        },
        winner=winner,
        tied=[models[model] for model in ranking.tied],
        indistinguishable=[models[model] for model in ranking.indistinguishable],
        notes=notes,
        spark=candidates.spark,
        confirmed=confirmation.confirmed,
        on_confirmation=confirmation.reason,
    )
    if confirmation.confirmed is False or confirmation.is_open:
        chosen = replace(chosen, verdict="not_enough_evidence" if confirmation.is_open else "not_confirmed")
    parts = [ranking.reason(), confirmation.reason]
    if winner is not None and not chosen.stands:
        parts = [confirmation.reason, f"It was chosen on {settings.dataset}.", ranking.reason()]
    return replace(chosen, reason=" ".join(filter(None, [f"{chosen.headline}.", *parts])))


def _basis(source: MetricSource, goal: Goal) -> str:
    if not isinstance(source, EvaluatedDataset):
        return ""
    return source.result.settings.basis(spelled_as(name, source.directions) or name for name in goal.metrics)


def _require_prerequisites(settings: SelectionSettings, goal: Goal) -> None:
    if settings.confident and settings.confidence is None:
        raise SparkEvalError(
            "confident=True needs intervals, and this result has none. Evaluate with confidence=0.95."
        )
    goal.require_baseline(settings.baseline)
    if settings.min_improvement is not None and settings.baseline is None:
        raise baseline_needed("min_improvement")


def _sources(candidates: Candidates, settings: SelectionSettings) -> tuple[MetricSource, MetricSource]:
    facts = facts_table(settings.facts, candidates.source.models)
    for name in facts.directions:
        if name in candidates.source.directions:
            raise SparkEvalError(f"{name!r} is both a fact and a metric of the result. Rename the fact.")
    return candidates.source, facts
