"""How far one model is ahead of another, and how surely."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from spark_eval.decisions.selection.objective import Objective
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.evaluation.comparing import Difference
from spark_eval.metrics.directions import ZERO
from spark_eval.reporting.content.standings import MOST_MODELS_SHOWN
from spark_eval.reporting.content.subject import Subject

SURELY_BETTER, SURELY_WORSE, NOISE, UNTESTED, EXACT = "better", "worse", "noise", "untested", "exact"


@dataclass(frozen=True)
class Margin:
    """`difference` is that of the standings. For means over folds, `test` is of the pooled rows.

    It is the test that `select` goes by, so it allows for the number of challengers.
    """

    other: str
    difference: float
    test: Difference
    verdict: str


def margin_over(subject: Subject, model: str, other: str) -> Margin:
    """Where zero is best, the difference is that of the distances from zero."""
    standings = subject.standings
    values = standings.table["value"]
    values = values.abs() if standings.direction == ZERO else values
    difference = float(values[model]) - float(values[other])
    if subject.judged_by_fact:
        return Margin(other, difference, Difference(difference), EXACT)
    if np.isnan(difference) or subject.evaluation.settings.confidence is None:
        return Margin(other, difference, Difference(None), UNTESTED)

    pair = _only(subject, [model, other])
    test = pair.result.compare(subject.scope.metric, model, other, subject.dataset, subject.scope.class_)
    objective = Objective(pair, subject.scope, subject.direction)
    (least, most), allowing = (ends[0] for ends in objective.gain_bounds(1)), objective.against(1)
    lower, upper, p_value = (part[0, 0] for part in allowing[:3])
    test = Difference.of(test.difference, lower, upper, p_value, test.note)
    if standings.direction == ZERO:
        test = Difference.of(difference, -most, -least, np.nan, test.note)
    verdict = (
        UNTESTED
        if np.isnan(least + most)
        else SURELY_BETTER
        if least > 0
        else SURELY_WORSE
        if most < 0
        else NOISE
    )
    return Margin(other, difference, test, verdict)


def allowance(subject: Subject) -> str:
    """What the tests of margins allow for, as words with a leading comma."""
    settings = subject.evaluation.settings
    parts = [f"{len(settings.models) - 1:,} comparisons"] if len(settings.models) > 2 else []
    parts += ["the slices, by Holm"] if settings.correction and settings.slices else []
    return f", allowing for {' and '.join(parts)}" if parts else ""


def over_baseline(subject: Subject) -> dict[str, Margin]:
    """For each other model that is shown. Means over folds have no paired interval."""
    baseline, models = subject.standings.baseline, subject.standings.top(MOST_MODELS_SHOWN)
    if baseline is None or subject.by_mean:
        return {}
    return {model: margin_over(subject, model, baseline) for model in models if model != baseline}


def _only(subject: Subject, models: list[str]) -> EvaluatedDataset:
    """These models alone, since a third may have no rows on the dataset."""
    whole, rows = subject.evaluation, subject.of_metric(subject.overall)
    rows = rows[rows["model"].isin(models)]
    frames = {**whole.frames, "metrics": rows, "comparison": whole.frames["comparison"].loc[rows.index]}
    narrowed = replace(whole, frames=frames, settings=replace(whole.settings, models=models))
    return EvaluatedDataset(narrowed, subject.dataset, challengers=len(whole.settings.models) - 1)
