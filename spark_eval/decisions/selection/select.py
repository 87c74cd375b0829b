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
from spark_eval.core.wording import series
from spark_eval.decisions.goal import Goal, baseline_needed
from spark_eval.decisions.selection.checks import CheckRules, check_among, checks_table
from spark_eval.decisions.selection.confirmation import (
    Confirmation,
    confirm,
    confirming_candidates,
    later_failures,
    sure_failure,
    unconfirmed_lead,
)
from spark_eval.decisions.selection.evidence import ShippingEvidence
from spark_eval.decisions.selection.notes import remarks_on, warnings_on
from spark_eval.decisions.selection.objective import Objective
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.decisions.selection.result import Selection, SelectionSettings
from spark_eval.decisions.selection.tables import CHECKS
from spark_eval.decisions.selection.verdicts import Verdict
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
    confident: bool | None = None,
    confirm_on: Any = None,
    accept_warnings: bool = False,
) -> Selection:
    """Choose the best model among those that meet every constraint. No rows are read again.

    Args:
        result: An evaluation, a cross-validation, or a table with a `model` column and a column per metric.
        maximize, minimize: The objective; give one of them. `recall[cat]` names a class.
        subject_to: Constraints, such as "latency_ms < 100", "recall >= 60% for each carrier",
            "mae <= 0.98 * baseline", "0.1 <= selection_rate <= 0.2" or
            "ratio of selection_rate across sex >= 0.8".
        dataset: The dataset to choose on, if there are several. For a cross-validation, "mean" or "pooled".
        facts: Numbers from elsewhere, as `{model: {name: number}}`. They can be used like metrics.
        baseline: The model in use now. By default, the evaluation's.
        min_support: Slices with fewer rows (actual positives, for precision, recall, F and AP) are exempt.
        min_improvement: Keep a baseline that qualifies unless it is beaten by this much.
        confident: By default, intervals are used if the result has them: a constraint must hold at the bad
            end of its interval, and the baseline must be beaten on the paired one. False finds the winner by
            the values, but the verdict `ship` still needs that evidence. True refuses a result with no
            intervals, and asks for them on `confirm_on` too.
        confirm_on: A dataset that had no say, such as "test". The winner's constraints are checked there too,
            and it is not promoted unless their values hold.
        accept_warnings: Decide even though a warning says that the output of the winner or of the baseline
            may have been misread.

    Returns:
        A `Selection`. Its `promote` is true only for the verdict `ship`, and its `winner` is None when no
        model qualifies.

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
    confident = None if confident is None else require_flag(confident, "confident")
    if min_improvement is not None:
        min_improvement = require_number(min_improvement, "min_improvement", 0)
    candidates = candidates_in(result, goal.dataset, confident)
    if confident and not candidates.has_intervals:
        raise SparkEvalError(
            "confident=True needs intervals, and this result has none. Evaluate with confidence=0.95."
        )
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
        confident=candidates.has_intervals and confident is not False,
        confident_as_given=confident,
        confidence=candidates.confidence,
        confirm_on=None if confirming is None else confirming.dataset,
        accept_warnings=require_flag(accept_warnings, "accept_warnings"),
        basis=_basis(candidates.source, goal),
    )
    goal.require_baseline(settings.baseline)
    if settings.min_improvement is not None and settings.baseline is None:
        raise baseline_needed("min_improvement")

    sources = _sources(candidates, settings)
    source, scope = locate(goal.scope, *sources)
    objective = Objective(source, scope, goal.direction(source.directions[scope.metric]))
    rules = CheckRules(settings.baseline, goal.min_support, settings.confident, among=len(models))
    checks = [check_among(constraint, sources, rules) for constraint in goal.constraints]
    by_value = [one.constraint.text for one in checks if not (one.is_on_metric and one.rules.confident)]
    ranking = Ranking(replace(settings, by_value=by_value if settings.confident else []), objective, checks)
    return _selection(result, candidates, confirming, ranking, rules)


def _selection(
    result: Any, candidates: Candidates, confirming: Candidates | None, ranking: Ranking, rules: CheckRules
) -> Selection:
    settings, models = ranking.settings, ranking.models
    sources, winner = (
        _sources(candidates, settings),
        None if ranking.winner is None else models[ranking.winner],
    )
    notes = [*candidates.notes, *warnings_on(candidates, ranking, sources), *remarks_on(ranking)]
    confirmation, lead, warnings = Confirmation(CHECKS.from_rows()), "", []
    if winner is not None:
        constraints, seen = (
            [check.constraint for check in ranking.checks],
            [settings.dataset, settings.confirm_on],
        )
        if confirming is not None:
            there = rules._replace(confident=bool(settings.confident_as_given), among=1)
            confirmation = confirm(
                winner, constraints, _sources(confirming, settings), there, confirming.dataset, ranking.checks
            )
            if ranking.objective.source is candidates.source:
                again = replace(ranking.objective, source=confirming.source)
                lead = unconfirmed_lead(winner, settings.baseline, again, confirming.dataset)
        if isinstance(result, Evaluation):
            is_open = winner != settings.baseline and confirmation.confirmed is not False
            if is_open and (failure := sure_failure(result, ranking, sources[1], rules)):
                confirmation = Confirmation(confirmation.checks, False, *failure)
                lead = "" if confirmation.unconfirmed_on == settings.confirm_on else lead
                seen.append(confirmation.unconfirmed_on)
            notes += later_failures(result, [winner], constraints, rules, *seen).get(winner, [])
        for model in filter(None, [winner, settings.baseline]):
            warnings += [text for text in candidates.output_warnings.get(model, []) if text not in warnings]
    verdict, cause = _verdict(ranking, candidates, sources[1], rules, confirmation, warnings)
    on_confirmation = " ".join(filter(None, [confirmation.reason, lead]))
    if verdict == "not_confirmed" or (verdict == "not_enough_evidence" and confirmation.unconfirmed_on):
        parts = [on_confirmation, f"It was chosen on {settings.dataset}.", ranking.reason()]
    else:
        parts = [cause, ranking.reason(), on_confirmation]
    if unbounded := [f"'{one.constraint}'" for one in ranking.checks if one.rules != rules]:
        parts.append(f"No interval exists for {series(unbounded)}, so the value decides there.")
    chosen = Selection(
        settings,
        {
            "selection": ranking.frame(),
            "checks": checks_table(ranking.checks),
            "confirmation": confirmation.checks,
        },
        verdict,
        promote=verdict == "ship",
        winner=winner,
        tied=[models[model] for model in ranking.tied],
        indistinguishable=[models[model] for model in ranking.indistinguishable],
        confirmed=confirmation.confirmed,
        unconfirmed_on=confirmation.unconfirmed_on,
        is_lead_unconfirmed=bool(lead),
        on_confirmation=on_confirmation,
        warnings=warnings,
        notes=[*notes, *filter(None, [lead])],
        spark=candidates.spark,
    )
    return replace(chosen, reason=" ".join(filter(None, [f"{chosen.headline}.", *parts])))


def _verdict(
    ranking: Ranking,
    candidates: Candidates,
    facts: MetricSource,
    rules: CheckRules,
    confirmation: Confirmation,
    warnings: Sequence[str],
) -> tuple[Verdict, str]:
    """The first that applies, with its cause where the ranking and the confirmation do not give it."""
    if ranking.winner is None:
        return "not_enough_evidence" if ranking.undecided.any() else "none_qualifies", ""
    if len(ranking.models) == 1 and not ranking.checks:
        return "nothing_to_decide", ""
    if candidates.why_training_rows:
        return "in_doubt", candidates.why_training_rows
    if warnings and not ranking.settings.accept_warnings:
        return "in_doubt", " ".join([*warnings, "If the output is as it should be, set accept_warnings."])
    if ranking.winner == ranking.baseline:
        return "keep_baseline", ""
    if confirmation.confirmed is False:
        return "not_confirmed", ""
    if confirmation.unconfirmed_on is not None:
        return "not_enough_evidence", ""
    return ShippingEvidence(ranking.winner, ranking, candidates, facts, rules).verdict()


def _basis(source: MetricSource, goal: Goal) -> str:
    if not isinstance(source, EvaluatedDataset):
        return ""
    return source.result.settings.basis(spelled_as(name, source.directions) or name for name in goal.metrics)


def _sources(candidates: Candidates, settings: SelectionSettings) -> tuple[MetricSource, MetricSource]:
    facts = facts_table(settings.facts, candidates.source.models)
    for name in facts.directions:
        if name in candidates.source.directions:
            raise SparkEvalError(f"{name!r} is both a fact and a metric of the result. Rename the fact.")
    return candidates.source, facts
