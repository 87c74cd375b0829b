"""A model's constraints on data that did not choose it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.stages import LIVE, TEST, of_stages
from spark_eval.core.wording import few, span, told_apart
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.selection.checks import CheckRules, ConstraintCheck, check_among, checks_table
from spark_eval.decisions.selection.objective import Objective
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.decisions.selection.tables import CHECKS
from spark_eval.decisions.sources.candidates import (
    SHARED_KEYS_FIX,
    Candidates,
    OffersCandidates,
    candidates_in,
    locate,
)
from spark_eval.decisions.sources.evaluations import EvaluatedDataset, WidenedMetrics
from spark_eval.decisions.sources.metric_source import MetricSource
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import OVERALL
from spark_eval.intervals.estimate import FEWEST_EXPECTED
from spark_eval.statistics.arrays import ratio


class Confirmation(NamedTuple):
    checks: pd.DataFrame
    confirmed: bool | None = None
    unconfirmed_on: str | None = None  # the dataset where the model fails, or the evidence is too thin
    reason: str = ""


def confirming_candidates(result: Any, confirm_on: Any, chosen_on: str) -> Candidates:
    """The models on the dataset that confirms, which may not be one that had a say."""
    if isinstance(result, OffersCandidates):
        raise SparkEvalError(
            "confirm_on needs rows that did not choose, and every fold of a cross-validation did. "
            "Evaluate the winner on a test set that was held out."
        )
    try:
        found = candidates_in(result, confirm_on)
    except SparkEvalError as error:
        raise SparkEvalError(f"In confirm_on: {error}") from None
    tuned_on = result.settings.tuned_on if isinstance(result, Evaluation) else None
    if found.dataset in (chosen_on, tuned_on):
        chose = "the model" if found.dataset == chosen_on else "the thresholds"
        raise SparkEvalError(
            f"confirm_on is {found.dataset!r}, the dataset that chose {chose}, so it can confirm nothing. "
            "Choose on dev and confirm on test, with both in dataset_column."
        )
    if found.why_training_rows:
        raise SparkEvalError(f"confirm_on is {found.dataset!r}. {found.why_training_rows}")
    if isinstance(result, Evaluation):
        for other in {chosen_on, tuned_on}.intersection(result.settings.sharing_keys_with(found.dataset)):
            raise SparkEvalError(
                f"confirm_on is {found.dataset!r}, which has keys that are in {other!r} too, and rows that "
                f"chose can confirm nothing. {SHARED_KEYS_FIX.format(column=result.settings.dataset_column)}"
            )
    if isinstance(found.source, EvaluatedDataset):  # Only one model is tried here.
        return replace(found, source=replace(found.source, challengers=1))
    return found


def confirm(
    winner: str,
    constraints: Sequence[Constraint],
    sources: Sequence[MetricSource],
    rules: CheckRules,
    dataset: str,
    chosen_by: Sequence[ConstraintCheck],
) -> Confirmation:
    """`sources` are the dataset's metrics, and then the facts. `chosen_by` are the checks that chose."""
    models = sources[0].models
    for name in filter(None, [winner, any(one.against_baseline for one in constraints) and rules.baseline]):
        if name not in models:
            raise SparkEvalError(f"confirm_on is {dataset!r}, but the table has no row for {name!r} there.")
    try:
        checks, at = [check_among(one, sources, rules) for one in constraints], models.index(winner)
    except SparkEvalError as error:
        raise SparkEvalError(f"On {dataset!r} (confirm_on): {error}") from None
    rows = checks_table(checks)
    table = CHECKS.from_columns(rows[rows["model"] == winner])
    if unmet := [check for check in checks if not check.passed[at]]:
        # With confident=True, a value on the wrong side is a failure here, even within noise.
        misses = any((check.margins[at, check.judged] < 0).any() or check.failed[at] for check in unmet)
        reason = " ".join(check.objection(at, f" on {dataset}") for check in unmet)
        return Confirmation(table, False if misses else None, dataset, reason)
    measured = [f"'{one}'" for one in constraints if locate(one.scope, *sources)[0] is sources[0]]
    if not measured:
        return Confirmation(
            table, reason=f"No constraint is on a metric, so nothing was confirmed on {dataset}."
        )
    which = {1: "its constraint", 2: "both constraints"}.get(len(checks), f"all {len(checks):,} constraints")
    which = which if len(measured) == len(checks) else few(measured)  # A fact is the same on any rows.
    left = [text for pair in zip(checks, chosen_by, strict=True) for text in _left_unchecked(*pair, dataset)]
    met = f"It {'surely ' if rules.confident else ''}meets {which} on {dataset} too"
    return Confirmation(table, True, reason=" ".join([met + (", where checked." if left else "."), *left]))


def _left_unchecked(check: ConstraintCheck, earlier: ConstraintCheck, dataset: str) -> list[str]:
    there = set(check.slices_read)
    absent = [name for name in dict.fromkeys(earlier.slices_read) if name not in there]
    lacking = (
        f"On {dataset} there are no rows of {few(absent, 6)} for '{check.constraint}'." if absent else ""
    )
    return list(filter(None, [check.unchecked(f" on {dataset}"), lacking]))


def unconfirmed_lead(winner: str, baseline: str | None, objective: Objective, dataset: str) -> str:
    """A sentence, if the winner's lead over the baseline does not show beyond noise on this dataset too."""
    models = objective.source.models
    if baseline == winner or baseline not in models:
        return ""
    own, other = models.index(winner), models.index(baseline)
    gain, least = objective.merits[own] - objective.merits[other], objective.gain_bounds(other)[0][own]
    if least > 0 or np.isnan(gain):
        return ""
    value, theirs = told_apart(objective.values[own], objective.values[other])
    finding = (
        "leads the baseline, with no test" if np.isnan(least) else "leads the baseline only within noise"
    )
    finding = "has no lead over the baseline" if gain <= 0 else finding
    return f"On {dataset}, {winner} {finding}: its {objective.scope.metric} is {value}, against {theirs}."


def sure_failure(
    result: Evaluation, ranking: Ranking, facts: MetricSource, rules: CheckRules
) -> tuple[str, str] | None:
    """The first test, live or confirming dataset on which the winner fails beyond noise, and how.

    It fails a constraint there, or loses to a baseline that qualifies. Intervals allow for all those checks.
    """
    settings, winner, baseline = ranking.settings, ranking.winner, ranking.baseline
    if winner is None or settings.confidence is None:
        return None
    later = dict.fromkeys([settings.confirm_on, *of_stages(result.settings.datasets, TEST, LIVE)])
    sources = [EvaluatedDataset(result, name) for name in later if name and name != settings.dataset]
    constraints = [check.constraint for check in ranking.checks]
    by_value = [_checks_on([one, facts], constraints, rules._replace(confident=False)) for one in sources]
    count = sum(int(check.judged.sum()) for checks in by_value for check in checks if check.is_on_metric)
    count += len(sources) * (baseline is not None)
    for source, plain in zip(sources, by_value, strict=True):
        widened, on = WidenedMetrics(source, source.models, max(count, 1)), f" on {source.dataset}"
        checks = _checks_on([widened, facts], constraints, rules._replace(confident=True, among=1))
        if failed := [check for check in checks if check.failed[winner]]:
            return source.dataset, " ".join(check.objection(winner, on) for check in failed)
        if silent := _stopped_flagging(winner, ranking.checks, plain):
            return source.dataset, f"It flags no row{on}{silent}."
        objective = replace(ranking.objective, source=widened)
        if baseline is None or ranking.objective.is_exact or not objective.found_values.values.size:
            continue
        # A baseline that qualified where the choice was made still does, unless it surely fails here.
        if not any(check.failed[baseline] for check in (checks if ranking.protects_baseline else plain)):
            least, most = (bounds[winner] for bounds in objective.gain_bounds(baseline))
            if most < 0:
                value, theirs = told_apart(objective.values[winner], objective.values[baseline])
                return source.dataset, (
                    f"It loses to the baseline{on}: its {settings.objective} is {value}, against {theirs} "
                    f"(worse by {span(-most, -least)})."
                )
    return None


def _stopped_flagging(
    winner: int, earlier: Sequence[ConstraintCheck], later: Sequence[ConstraintCheck]
) -> str:
    """A share of the flagged rows is then null, and fails nothing. Gives where, and how many were due."""
    by_constraint = {check.constraint.text: check for check in earlier}
    for check in later:
        before = by_constraint[check.constraint.text]
        had, has = before.found_values, check.found_values
        definition = has.level and has.level.definition
        if not definition or definition.support != "flagged" or had.own_support is None:
            continue
        rates = dict(zip(before.places, ratio(had.own_support[winner], had.rows[winner]), strict=True))
        for at, place in enumerate(check.places):
            due = rates.get(place, 0) * has.rows[winner, at]
            if check.judged[at] and np.isnan(has.values[winner, at]) and due >= FEWEST_EXPECTED:
                where = "" if place == OVERALL else f" for {place}"
                return f"{where}, where about {due:,.0f} were due, so '{check.constraint}' cannot hold"
    return ""


def _checks_on(
    sources: Sequence[MetricSource], constraints: Sequence[Constraint], rules: CheckRules
) -> list[ConstraintCheck]:
    checks = []
    for constraint in constraints:
        with suppress(SparkEvalError):  # It names what this dataset lacks, such as a slice.
            checks.append(check_among(constraint, sources, rules))
    return checks


def later_failures(
    result: Evaluation,
    models: Sequence[str],
    constraints: Sequence[Constraint],
    rules: CheckRules,
    *but: str | None,
) -> dict[str, list[str]]:
    """By model, the constraints that it does not pass on test or live data, other than the datasets `but`."""
    found: dict[str, list[str]] = {}
    for dataset in of_stages(set(result.settings.datasets).difference(but), TEST, LIVE):
        for check in _checks_on(
            [EvaluatedDataset(result, dataset)], constraints, rules._replace(confident=False)
        ):
            for model, at in ((model, check.models.index(model)) for model in models):
                if not check.passed[at]:
                    verb = "fails" if check.failed[at] else "cannot be shown to meet"
                    found.setdefault(model, []).append(
                        f"{model} {check.objection(at, f' on {dataset}', verb)}"
                    )
    return found
