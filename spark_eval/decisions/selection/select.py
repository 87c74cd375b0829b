"""select(): the best model on one metric, among those that meet every constraint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.arguments import find_name, require_flag, require_number, spelled_as
from spark_eval.base.errors import SparkEvalError, warn
from spark_eval.base.stages import TEST, stage_of
from spark_eval.base.wording import join_and, join_words, text_if
from spark_eval.decisions.candidates import Candidates, OffersCandidates, candidates_in, find_source
from spark_eval.decisions.checks import CHECKS, CheckRules, check_constraint, checks_table
from spark_eval.decisions.selection.confirmation import (
    Confirmation,
    confirm,
    confirming_candidates,
    first_significant_failure,
    later_failures,
    unconfirmed_lead_text,
)
from spark_eval.decisions.selection.decision import SelectionSettings, Verdict
from spark_eval.decisions.selection.evidence import ShippingEvidence, rules_out_good_values
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.decisions.selection.selection import Selection
from spark_eval.decisions.user_tables import UserTable, checked_facts, facts_table
from spark_eval.evaluation.goal import Goal, baseline_needed
from spark_eval.evaluation.metric_values import EvaluatedDataset, MetricSource, Objective
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.schemas import DEPENDS_ON_SIZE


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
    source, scope = find_source(goal.scope, *sources)
    objective = Objective(source, scope, goal.direction(source.directions[scope.metric]))
    rules = CheckRules(settings.baseline, goal.min_support, settings.confident, among=len(models))
    checks = [check_constraint(constraint, sources, rules) for constraint in goal.constraints]
    by_value = [
        check.constraint.text for check in checks if not (check.is_on_metric and check.rules.confident)
    ]
    ranking = Ranking(replace(settings, by_value=by_value if settings.confident else []), objective, checks)
    return _build_selection(result, candidates, confirming, ranking, rules)


def _build_selection(
    result: Any, candidates: Candidates, confirming: Candidates | None, ranking: Ranking, rules: CheckRules
) -> Selection:
    settings, models = ranking.settings, ranking.models
    sources, winner = (
        _sources(candidates, settings),
        None if ranking.winner is None else models[ranking.winner],
    )
    notes = [*candidates.notes, *_warn_about_goal(candidates, ranking, sources), *_remarks(ranking)]
    confirmation, lead, warnings = Confirmation(CHECKS.from_rows()), "", []
    if winner is not None:
        constraints, judged_datasets = (
            [check.constraint for check in ranking.checks],
            [settings.dataset, settings.confirm_on],
        )
        if confirming is not None:
            confirming_rules = rules._replace(confident=bool(settings.confident_as_given), among=1)
            confirmation = confirm(
                winner,
                constraints,
                _sources(confirming, settings),
                confirming_rules,
                confirming.dataset,
                ranking.checks,
            )
            if ranking.objective.source is candidates.source:
                confirming_objective = replace(ranking.objective, source=confirming.source)
                lead = unconfirmed_lead_text(
                    winner, settings.baseline, confirming_objective, confirming.dataset
                )
        if isinstance(result, Evaluation):
            is_open = winner != settings.baseline and confirmation.confirmed is not False
            if is_open and (failure := first_significant_failure(result, ranking, sources[1], rules)):
                confirmation = Confirmation(confirmation.checks, False, *failure)
                lead = "" if confirmation.unconfirmed_on == settings.confirm_on else lead
                judged_datasets.append(confirmation.unconfirmed_on)
            notes += later_failures(result, [winner], constraints, rules, *judged_datasets).get(winner, [])
        for model in filter(None, [winner, settings.baseline]):
            warnings += [text for text in candidates.output_warnings.get(model, []) if text not in warnings]
    verdict, cause = _decide_verdict(ranking, candidates, sources[1], rules, confirmation, warnings)
    on_confirmation = " ".join(filter(None, [confirmation.reason, lead]))
    is_held_back = verdict == "not_confirmed" or (
        verdict == "not_enough_evidence" and confirmation.unconfirmed_on
    )
    on_choice = join_words(
        f"It was chosen on {settings.dataset}." if is_held_back else cause, ranking.reason()
    )
    unbounded = [f"'{check.constraint}'" for check in ranking.checks if check.is_by_value]
    by_value = text_if(
        unbounded, f"No interval exists for {join_and(unbounded)}, so the value decides there."
    )
    parts = [on_confirmation, on_choice] if is_held_back else [on_choice, on_confirmation]
    are_warnings_the_cause = verdict == "in_doubt" and not candidates.why_training_rows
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
        explanation=join_words(*parts, by_value),
        on_confirmation=on_confirmation,
        on_choice=join_words(on_choice, by_value),
        further_notes=notes if are_warnings_the_cause else [*warnings, *notes],
        warnings=warnings,
        notes=[*notes, *filter(None, [lead])],
        spark=candidates.spark,
    )
    return replace(chosen, reason=join_words(f"{chosen.headline}.", chosen.explanation))


def _decide_verdict(
    ranking: Ranking,
    candidates: Candidates,
    facts: MetricSource,
    rules: CheckRules,
    confirmation: Confirmation,
    warnings: Sequence[str],
) -> tuple[Verdict, str]:
    """The first verdict that applies, with its cause if the ranking and the confirmation do not state it."""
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
    """The metrics, and then the facts."""
    facts = facts_table(settings.facts, candidates.source.models)
    for name in facts.directions:
        if name in candidates.source.directions:
            raise SparkEvalError(f"{name!r} is both a fact and a metric of the result. Rename the fact.")
    return candidates.source, facts


def _warn_about_goal(candidates: Candidates, ranking: Ranking, sources: Sequence[MetricSource]) -> list[str]:
    """Warn of likely mistakes in the goal, and return the warnings."""
    messages = []
    if stage_of(candidates.dataset) == TEST:
        messages.append(
            "The model was chosen on the test set, whose metrics now flatter it. "
            "Choose on dev, and keep test for the final figure."
        )
    if ranking.settings.min_support and isinstance(candidates.source, UserTable):
        messages.append("min_support has no effect on a plain table, which has no slices.")
    source = ranking.objective.source
    if len(set(np.nan_to_num(source.read(ranking.objective.scope).rows[:, 0]))) > 1:
        messages.append("The models were measured on different rows, so a lead may come from the rows alone.")
    for constraint in (check.constraint for check in ranking.checks):
        source, scope = find_source(constraint.scope, *sources)
        if rules_out_good_values(constraint, sources):
            direction = source.directions[scope.metric]
            messages.append(
                f"'{constraint}' rules out good values: for {scope.metric}, {direction} is better."
            )
        elif (constraint.spread or constraint.against_overall) and _depends_on_size(source, scope.metric):
            messages.append(f"'{constraint}' compares unlike things: {scope.metric} {DEPENDS_ON_SIZE}.")
        elif constraint.spread == ("gap" if constraint.is_floor else "ratio") and not constraint.ceiling:
            messages.append(f"'{constraint}' rules out equal groups, whose gap is 0 and whose ratio is 1.")
    for message in messages:
        warn(message)
    return messages


def _remarks(ranking: Ranking) -> list[str]:
    settings, notes = ranking.settings, list(filter(None, (check.unchecked() for check in ranking.checks)))
    protected = settings.confident or settings.min_improvement
    if ranking.winner is None or ranking.baseline is None or ranking.protects_baseline:
        return notes
    if protected or np.isnan(ranking.objective.values[ranking.baseline]):
        notes.append(
            f"The baseline {settings.baseline} does not qualify, so the winner did not have to beat it."
        )
    return notes


def _depends_on_size(source: MetricSource, metric: str) -> bool:
    return isinstance(source, EvaluatedDataset) and source.result.settings.depends_on_size(metric)
