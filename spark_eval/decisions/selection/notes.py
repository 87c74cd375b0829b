"""What a selection says beside its verdict: slips in the goal, and what was not shown."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from spark_eval.core.errors import warn
from spark_eval.core.stages import TEST, stage_of
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.decisions.sources.candidates import Candidates, locate
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.decisions.sources.metric_source import MetricSource
from spark_eval.decisions.sources.user_tables import UserTable
from spark_eval.evaluation.settings import GOES_BY_SIZE
from spark_eval.metrics.directions import HIGHER, LOWER


def warnings_on(candidates: Candidates, ranking: Ranking, sources: Sequence[MetricSource]) -> list[str]:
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
        source, scope = locate(constraint.scope, *sources)
        if rules_out_good_values(constraint, sources):
            direction = source.directions[scope.metric]
            messages.append(
                f"'{constraint}' rules out good values: for {scope.metric}, {direction} is better."
            )
        elif (constraint.spread or constraint.against_overall) and _goes_by_size(source, scope.metric):
            messages.append(f"'{constraint}' compares unlike things: {scope.metric} {GOES_BY_SIZE}.")
        elif constraint.spread == ("gap" if constraint.is_floor else "ratio") and not constraint.ceiling:
            messages.append(f"'{constraint}' rules out equal groups, whose gap is 0 and whose ratio is 1.")
    for message in messages:
        warn(message)
    return messages


def rules_out_good_values(constraint: Constraint, sources: Sequence[MetricSource]) -> bool:
    source, scope = locate(constraint.scope, *sources)
    is_plain = constraint.spread is None and constraint.ceiling is None
    return is_plain and source.directions[scope.metric] == (LOWER if constraint.is_floor else HIGHER)


def remarks_on(ranking: Ranking) -> list[str]:
    settings, notes = ranking.settings, list(filter(None, (check.unchecked() for check in ranking.checks)))
    protected = settings.confident or settings.min_improvement
    if ranking.winner is None or ranking.baseline is None or ranking.protects_baseline:
        return notes
    if protected or np.isnan(ranking.objective.values[ranking.baseline]):
        notes.append(
            f"The baseline {settings.baseline} does not qualify, so the winner did not have to beat it."
        )
    return notes


def _goes_by_size(source: MetricSource, metric: str) -> bool:
    return isinstance(source, EvaluatedDataset) and source.result.settings.goes_by_size(metric)
