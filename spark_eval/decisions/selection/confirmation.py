"""A model's constraints on data that did not choose it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from spark_eval.core.errors import SparkEvalError, warn
from spark_eval.core.stages import LIVE, TEST, TRAIN, of_stages, stage_of
from spark_eval.core.wording import few, told_apart
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.selection.checks import CheckRules, ConstraintCheck, check_among, checks_table
from spark_eval.decisions.selection.objective import Objective
from spark_eval.decisions.selection.tables import CHECKS
from spark_eval.decisions.sources.candidates import Candidates, OffersCandidates, candidates_in, locate
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.decisions.sources.metric_source import MetricSource
from spark_eval.evaluation.result import Evaluation


class Confirmation(NamedTuple):
    checks: pd.DataFrame
    confirmed: bool | None = None
    is_open: bool = False  # whether the evidence was too thin to say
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
    if stage_of(found.dataset) == TRAIN:
        warn(f"confirm_on is {found.dataset!r}. Rows that a model was fitted on flatter it.")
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
        return Confirmation(table, False if misses else None, not misses, reason)
    if not any(locate(one.scope, *sources)[0] is sources[0] for one in constraints):
        return Confirmation(
            table, reason=f"No constraint is on a metric, so nothing was confirmed on {dataset}."
        )
    which = {1: "its constraint", 2: "both constraints"}.get(len(checks), f"all {len(checks):,} constraints")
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


def lead_in_doubt(winner: str, baseline: str | None, objective: Objective, dataset: str) -> list[str]:
    """A note if the winner's lead over the baseline does not show on this dataset too."""
    models = objective.source.models
    if baseline == winner or baseline not in models:
        return []
    own, other = models.index(winner), models.index(baseline)
    gain, least = objective.merits[own] - objective.merits[other], objective.gain_bounds(other)[0][own]
    if not (gain <= 0 or least <= 0):
        return []
    value, theirs = told_apart(objective.values[own], objective.values[other])
    finding = "has no lead over the baseline" if gain <= 0 else "leads the baseline only within noise"
    return [f"On {dataset}, {winner} {finding}: its {objective.scope.metric} is {value}, against {theirs}."]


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
        for constraint in constraints:
            with suppress(SparkEvalError):  # It is about a fact, or a slice that this dataset lacks.
                check = check_among(
                    constraint, [EvaluatedDataset(result, dataset)], rules._replace(confident=False)
                )
                for model, at in ((model, check.models.index(model)) for model in models):
                    if not check.passed[at]:
                        verb = "fails" if check.failed[at] else "cannot be shown to meet"
                        said = check.objection(at, f" on {dataset}", verb)
                        found.setdefault(model, []).append(f"{model} {said}")
    return found
