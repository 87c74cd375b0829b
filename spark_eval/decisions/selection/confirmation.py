"""Checking the winner on datasets that played no part in choosing it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.stages import LIVE, TEST, of_stages
from spark_eval.base.wording import format_distinct, format_interval, join_few
from spark_eval.decisions.candidates import (
    SHARED_KEYS_FIX,
    Candidates,
    OffersCandidates,
    candidates_in,
    find_source,
)
from spark_eval.decisions.checks import CHECKS, CheckRules, ConstraintCheck, check_constraint, checks_table
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.evaluation.metric_values import AdjustedMetrics, EvaluatedDataset, MetricSource, Objective
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import OVERALL
from spark_eval.intervals.estimate import MIN_EXPECTED
from spark_eval.metrics.constraints import Constraint
from spark_eval.statistics.arrays import ratio


class Confirmation(NamedTuple):
    """The outcome of checking the winner's constraints on the dataset `confirm_on`."""

    checks: pd.DataFrame
    confirmed: bool | None = None  # None if the evidence is inconclusive, or there was nothing to check
    unconfirmed_on: str | None = None  # the dataset on which the model fails, or lacks evidence
    reason: str = ""


def confirming_candidates(result: Any, confirm_on: Any, chosen_on: str) -> Candidates:
    """The models' metrics on `confirm_on`. Raises if its rows were used to select a model or a threshold."""
    if isinstance(result, OffersCandidates):
        raise SparkEvalError(
            "confirm_on needs rows that did not choose, and every fold of a cross-validation did. "
            "Evaluate the winner on a test set that was held out."
        )
    try:
        candidates = candidates_in(result, confirm_on)
    except SparkEvalError as error:
        raise SparkEvalError(f"In confirm_on: {error}") from None
    tuned_on = result.settings.tuned_on if isinstance(result, Evaluation) else None
    if candidates.dataset in (chosen_on, tuned_on):
        chose = "the model" if candidates.dataset == chosen_on else "the thresholds"
        raise SparkEvalError(
            f"confirm_on is {candidates.dataset!r}, the dataset that chose {chose}, so it can confirm "
            f"nothing. Choose on dev and confirm on test, with both in dataset_column."
        )
    if candidates.why_training_rows:
        raise SparkEvalError(f"confirm_on is {candidates.dataset!r}. {candidates.why_training_rows}")
    if isinstance(result, Evaluation):
        sharing_keys = result.settings.sharing_keys_with(candidates.dataset)
        for other in (name for name in (chosen_on, tuned_on) if name in sharing_keys):
            raise SparkEvalError(
                f"confirm_on is {candidates.dataset!r}, which has keys that are in {other!r} too, and "
                "rows that chose can confirm nothing. "
                f"{SHARED_KEYS_FIX.format(column=result.settings.dataset_column)}"
            )
    # Only the winner is tested here, so there is nothing to adjust for.
    if isinstance(candidates.source, EvaluatedDataset):
        return replace(candidates, source=replace(candidates.source, challengers=1))
    return candidates


def confirm(
    winner: str,
    constraints: Sequence[Constraint],
    sources: Sequence[MetricSource],
    rules: CheckRules,
    dataset: str,
    selection_checks: Sequence[ConstraintCheck],
) -> Confirmation:
    """Check the winner's constraints on a held-out `dataset`.

    `sources` are that dataset's metrics, and then the user's `facts`: values such as latency that depend on
    no rows. `selection_checks` are the same constraints as checked on the dataset that was used for
    selection.
    """
    models = sources[0].models
    for name in filter(
        None, [winner, any(constraint.against_baseline for constraint in constraints) and rules.baseline]
    ):
        if name not in models:
            raise SparkEvalError(f"confirm_on is {dataset!r}, but the table has no row for {name!r} there.")
    try:
        checks, row = (
            [check_constraint(constraint, sources, rules) for constraint in constraints],
            models.index(winner),
        )
    except SparkEvalError as error:
        raise SparkEvalError(f"On {dataset!r} (confirm_on): {error}") from None
    rows = checks_table(checks)
    table = CHECKS.from_columns(rows[rows["model"] == winner])
    if unmet := [check for check in checks if not check.passed[row]]:
        # With confident=True, a value on the wrong side is a failure here, even within noise.
        misses = any((check.margins[row, check.judged] < 0).any() or check.failed[row] for check in unmet)
        reason = " ".join(check.why_not_met(row, f" on {dataset}") for check in unmet)
        return Confirmation(table, False if misses else None, dataset, reason)
    measured = [
        f"'{constraint}'"
        for constraint in constraints
        if find_source(constraint.scope, *sources)[0] is sources[0]
    ]
    if not measured:
        return Confirmation(
            table, reason=f"No constraint is on a metric, so nothing was confirmed on {dataset}."
        )
    which = {1: "its constraint", 2: "both constraints"}.get(len(checks), f"all {len(checks):,} constraints")
    which = which if len(measured) == len(checks) else join_few(measured)  # A fact is the same on any rows.
    unchecked = [
        text
        for pair in zip(checks, selection_checks, strict=True)
        for text in _unchecked_sentences(*pair, dataset)
    ]
    met = f"It {'surely ' if rules.confident else ''}meets {which} on {dataset} too"
    return Confirmation(
        table, True, reason=" ".join([met + (", where checked." if unchecked else "."), *unchecked])
    )


def _unchecked_sentences(check: ConstraintCheck, earlier: ConstraintCheck, dataset: str) -> list[str]:
    """Sentences on the slices that this check skips for too little support, and on those that it has no rows
    of.
    """
    checked_slices = set(check.checked_slices)
    absent = [name for name in dict.fromkeys(earlier.checked_slices) if name not in checked_slices]
    lacking = (
        f"On {dataset} there are no rows of {join_few(absent, 6)} for '{check.constraint}'." if absent else ""
    )
    return list(filter(None, [check.unchecked(f" on {dataset}"), lacking]))


def unconfirmed_lead_text(winner: str, baseline: str | None, objective: Objective, dataset: str) -> str:
    """A sentence if the winner's lead over the baseline is not significant here. "" if it is, or is
    undefined.
    """
    models = objective.source.models
    if baseline == winner or baseline not in models:
        return ""
    winner_row, baseline_row = models.index(winner), models.index(baseline)
    gain, lower = (
        objective.goodness_values[winner_row] - objective.goodness_values[baseline_row],
        objective.gain_bounds(baseline_row)[0][winner_row],
    )
    if lower > 0 or np.isnan(gain):
        return ""
    value, baseline_value = format_distinct(objective.values[winner_row], objective.values[baseline_row])
    finding = (
        "leads the baseline, with no test" if np.isnan(lower) else "leads the baseline only within noise"
    )
    finding = "has no lead over the baseline" if gain <= 0 else finding
    return (
        f"On {dataset}, {winner} {finding}: its {objective.scope.metric} is {value}, against "
        f"{baseline_value}."
    )


def first_significant_failure(
    result: Evaluation, ranking: Ranking, facts: MetricSource, rules: CheckRules
) -> tuple[str, str] | None:
    """The first test, live or confirming dataset on which the winner fails significantly, with a sentence on
    how.

    It fails if it breaks a constraint, or loses to a baseline that meets them. The intervals have a
    Bonferroni correction for the number of these checks.
    """
    settings, winner, baseline = ranking.settings, ranking.winner, ranking.baseline
    if winner is None or settings.confidence is None:
        return None
    later = dict.fromkeys([settings.confirm_on, *of_stages(result.settings.datasets, TEST, LIVE)])
    sources = [EvaluatedDataset(result, name) for name in later if name and name != settings.dataset]
    constraints = [check.constraint for check in ranking.checks]
    by_value = [
        _checks_on([source, facts], constraints, rules._replace(confident=False)) for source in sources
    ]
    count = sum(int(check.judged.sum()) for checks in by_value for check in checks if check.is_on_metric)
    count += len(sources) * (baseline is not None)
    for source, value_checks in zip(sources, by_value, strict=True):
        widened, on = AdjustedMetrics(source, source.models, max(count, 1)), f" on {source.dataset}"
        checks = _checks_on([widened, facts], constraints, rules._replace(confident=True, among=1))
        if failed := [check for check in checks if check.failed[winner]]:
            return source.dataset, " ".join(check.why_not_met(winner, on) for check in failed)
        if no_positives_text := _no_positives_text(winner, ranking.checks, value_checks):
            return source.dataset, f"It flags no row{on}{no_positives_text}."
        objective = replace(ranking.objective, source=widened)
        if baseline is None or ranking.objective.is_exact or not objective.metric_values.values.size:
            continue
        # A baseline that met the constraints on the selection's dataset counts as meeting them here, unless
        # it fails significantly. Any other must meet them here by its values.
        if not any(
            check.failed[baseline] for check in (checks if ranking.protects_baseline else value_checks)
        ):
            lower, upper = (bounds[winner] for bounds in objective.gain_bounds(baseline))
            if upper < 0:
                value, theirs = format_distinct(objective.values[winner], objective.values[baseline])
                return source.dataset, (
                    f"It loses to the baseline{on}: its {settings.objective} is {value}, against {theirs} "
                    f"(worse by {format_interval(-upper, -lower)})."
                )
    return None


def _no_positives_text(
    winner: int, earlier: Sequence[ConstraintCheck], later: Sequence[ConstraintCheck]
) -> str:
    """The end of a sentence if the winner predicts no positive in the `later` checks, where many were
    expected.

    Precision and the like are then null, and would fail no constraint. Otherwise "".
    """
    by_constraint = {check.constraint.text: check for check in earlier}
    for check in later:
        before = by_constraint[check.constraint.text]
        earlier_values, later_values = before.metric_values, check.metric_values
        definition = later_values.level and later_values.level.definition
        if not definition or definition.support != "flagged" or earlier_values.metric_support is None:
            continue
        rates = dict(
            zip(
                before.places,
                ratio(earlier_values.metric_support[winner], earlier_values.rows[winner]),
                strict=True,
            )
        )
        for index, place in enumerate(check.places):
            expected = rates.get(place, 0) * later_values.rows[winner, index]
            if (
                check.judged[index]
                and np.isnan(later_values.values[winner, index])
                and expected >= MIN_EXPECTED
            ):
                where = "" if place == OVERALL else f" for {place}"
                return f"{where}, where about {expected:,.0f} were due, so '{check.constraint}' cannot hold"
    return ""


def _checks_on(
    sources: Sequence[MetricSource], constraints: Sequence[Constraint], rules: CheckRules
) -> list[ConstraintCheck]:
    """The checks of those constraints that can be checked on these sources."""
    checks = []
    for constraint in constraints:
        # The constraint names something that this dataset lacks, such as a slice.
        with suppress(SparkEvalError):
            checks.append(check_constraint(constraint, sources, rules))
    return checks


def later_failures(
    result: Evaluation,
    models: Sequence[str],
    constraints: Sequence[Constraint],
    rules: CheckRules,
    *skipped: str | None,
) -> dict[str, list[str]]:
    """By model, sentences on the constraints that it does not pass on test or live datasets, except
    `skipped`.
    """
    failures: dict[str, list[str]] = {}
    for dataset in of_stages(set(result.settings.datasets).difference(skipped), TEST, LIVE):
        for check in _checks_on(
            [EvaluatedDataset(result, dataset)], constraints, rules._replace(confident=False)
        ):
            for model, row in ((model, check.models.index(model)) for model in models):
                if not check.passed[row]:
                    verb = "fails" if check.failed[row] else "cannot be shown to meet"
                    failures.setdefault(model, []).append(
                        f"{model} {check.why_not_met(row, f' on {dataset}', verb)}"
                    )
    return failures
