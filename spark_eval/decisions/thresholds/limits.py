"""A goal's constraints, laid over the slices of the dataset that is tuned on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.core.errors import SparkEvalError, listing, unknown
from spark_eval.core.values import matching_texts
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.thresholds.goal import Goal
from spark_eval.decisions.thresholds.search import Limit, Search, ThresholdMetric
from spark_eval.engine.blocks import to_bytes
from spark_eval.engine.measures import Weight
from spark_eval.evaluation.estimates import Estimator
from spark_eval.evaluation.study import Study
from spark_eval.evaluation.tables import slice_name
from spark_eval.evaluation.wanted import WantedMetric
from spark_eval.intervals.estimate import margin
from spark_eval.metrics.statistics import Array


@dataclass(frozen=True)
class Setup:
    search: Search
    weights: list[Weight]
    slicings: list[int]
    notes: list[str]
    unprovable: str | None  # why no threshold can qualify, whatever its metrics


def group_name(study: Study, group: int) -> str:
    columns = study.rows.slicings[study.groups.slicing[group]]
    return slice_name(tuple(column.name for column in columns), study.groups.values[group])


def set_up(study: Study, goal: Goal, dataset: int) -> Setup:
    wanted = {metric.definition.name: metric for metric in study.plan.metrics}
    weights = list(dict.fromkeys(wanted[name].weight for name in goal.metrics))
    gauges = {name: _gauge(study, wanted[name], weights, dataset) for name in goal.metrics}
    slicings, limits, notes, unprovable = [0], [], [], None
    for constraint in goal.constraints:
        metric = wanted[constraint.metric]
        slicing, concerned = _slices_of(study, constraint, dataset)
        slicings += [slicing] * (slicing not in slicings)
        exempt = concerned & (_support(study, metric) < goal.min_support)
        if exempt.any():
            names = [group_name(study, group) for group in np.flatnonzero(exempt).tolist()]
            notes.append(f"Below min_support, and so exempt from {constraint.text!r}: {listing(names)}.")
        if exempt.sum() == concerned.sum():
            unprovable = (
                f"There is insufficient evidence for {constraint.text!r}: every slice is below min_support."
            )
        baseline = np.full(len(study.groups), np.nan)
        if constraint.against_baseline and study.plan.baseline is not None:
            baseline = Estimator(study, None, study.plan.baseline).estimate(metric)[0].value[:, 0]
        by_group = to_bytes({"applies": concerned & ~exempt, "baseline": baseline})
        limits.append(Limit(constraint, gauges[constraint.metric], slicings.index(slicing), by_group))
    search = Search(gauges[goal.objective], goal.maximize, int(study.groups.overall[dataset]), limits)
    return Setup(search, weights, slicings, notes, unprovable)


def _gauge(study: Study, metric: WantedMetric, weights: list[Weight], dataset: int) -> ThresholdMetric:
    days = study.days[dataset]
    if metric.definition.per_day and days.why_unknown:
        name = study.groups.datasets[dataset]
        raise SparkEvalError(f"{metric.definition.name} is unknown on dataset {name!r}: {days.why_unknown}.")
    assert study.classes is not None
    costs = tuple(study.classes.of_cells.costs.ravel().tolist())
    return ThresholdMetric(metric.definition, weights.index(metric.weight), costs, float(days.count))


def _slices_of(study: Study, constraint: Constraint, dataset: int) -> tuple[int, Array]:
    """The slicing that a constraint concerns, and which groups."""
    groups = study.groups
    names = [[column.name.lower() for column in slicing] for slicing in study.rows.slicings]
    slicing = [set(own) for own in names].index({name.lower() for name in constraint.columns})
    concerned = (groups.slicing == slicing) & (groups.dataset == dataset)
    known = [group_name(study, group) for group in np.flatnonzero(concerned)[:1000]]
    for name, value in constraint.where:
        texts = [values[names[slicing].index(name.lower())] for values in groups.values[concerned]]
        match = matching_texts(value, texts)
        concerned[concerned] = [len(match) == 1 and text == match[0] for text in texts]
        if not concerned.any():
            raise unknown("slice", slice_name((name,), (value,)), known)
    return slicing, concerned


def _support(study: Study, metric: WantedMetric) -> Array:
    kind = "positives" if metric.definition.rests_on_positives else "total"
    models = range(len(study.plan.models) if study.rows.long else 1)
    return np.max(
        [margin(metric.definition, study.rollups[m].counts(None), kind)[:, 0] for m in models], axis=0
    )
