"""A goal's constraints, laid over the slices of the dataset that is tuned on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.decisions.constraints import Constraint, Scope
from spark_eval.decisions.goal import MAXIMIZE, Goal
from spark_eval.decisions.thresholds.search import Limit, Search, ThresholdMetric
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.engine.sorting.blocks import to_bytes
from spark_eval.evaluation.estimator import Estimator
from spark_eval.evaluation.slices import find_slicing, slice_name, slices_where
from spark_eval.intervals.population import margin
from spark_eval.metrics.registry import Definition
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.blocks import group_blocks
from spark_eval.statistics.data import Statistics
from spark_eval.statistics.groups import Groups
from spark_eval.tasks.base.classifier import ClassRollup


class SearchSetup:
    """What the workers need for a search, from the statistics of a main pass."""

    def __init__(
        self, statistics: Statistics, metrics: Sequence[ChosenMetric], goal: Goal, dataset: str
    ) -> None:
        self.manifest, self.goal = statistics.manifest, goal
        self.groups = Groups.of(statistics.groups, self.manifest)
        self.dataset = self.groups.datasets.index(dataset)
        self.estimators = Estimator.of_models(statistics, self.groups)
        self.blocks = group_blocks(statistics, self.manifest.buckets)
        self.metrics = {metric.name: metric for metric in metrics}
        self.weights = list(dict.fromkeys(self.metrics[name].weight for name in goal.metrics))
        self.slicings = [0]  # those that the search reads, as positions in the manifest's
        self.notes: list[str] = []
        self.unprovable: str | None = None  # why no threshold can qualify, whatever its metrics
        self.search = Search(
            objective=self._at_thresholds(goal.scope.metric),
            maximize=goal.sense == MAXIMIZE,
            overall=int(self.groups.overall[self.dataset]),
            limits=[self._limit(constraint) for constraint in goal.constraints],
        )

    def group_name(self, group: int) -> str:
        return slice_name(self.manifest.slicing_names[self.groups.slicing[group]], self.groups.values[group])

    def _at_thresholds(self, name: str) -> ThresholdMetric:
        metric, estimator = self.metrics[name], next(iter(self.estimators.values()))
        days = estimator.days[self.dataset]
        if metric.definition.per_day and days.why_unknown:
            dataset = self.groups.datasets[self.dataset]
            raise SparkEvalError(f"{name} is unknown on dataset {dataset!r}: {days.why_unknown}.")
        assert isinstance(estimator.rollup, ClassRollup)
        costs = tuple(estimator.rollup.costs.ravel().tolist())
        return ThresholdMetric(metric.definition, self.weights.index(metric.weight), costs, float(days.count))

    def _limit(self, constraint: Constraint) -> Limit:
        metric, at_thresholds = self.metrics[constraint.metric], self._at_thresholds(constraint.metric)
        slicing, concerned = self._slices_of(constraint.scope)
        if slicing not in self.slicings:
            self.slicings.append(slicing)
        exempt = concerned & (self._support(metric.definition) < self.goal.min_support)
        if exempt.any():
            names = [self.group_name(group) for group in np.flatnonzero(exempt).tolist()]
            self.notes.append(f"Below min_support, and so exempt from {constraint.text!r}: {listing(names)}.")
        if exempt.sum() == concerned.sum():
            self.unprovable = (
                f"There is insufficient evidence for {constraint.text!r}: every slice is below min_support."
            )
        baseline = np.full(len(self.groups), np.nan)
        if constraint.against_baseline:
            estimator = self.estimators[str(self.manifest.baseline)]
            for block in self.blocks:
                baseline[block] = estimator.of_groups(block).estimate(metric)[0].value[:, 0]
        by_group = to_bytes({"applies": concerned & ~exempt, "baseline": baseline})
        return Limit(constraint, at_thresholds, self.slicings.index(slicing), by_group)

    def _slices_of(self, scope: Scope) -> tuple[int, Array]:
        """The slicing that a constraint concerns, and which groups."""
        slicings = self.manifest.slicing_names
        columns = find_slicing(scope.columns, slicings[1:])
        slicing = slicings.index(columns)
        concerned = (self.groups.slicing == slicing) & (self.groups.dataset == self.dataset)
        concerned[concerned] = slices_where(columns, self.groups.values[concerned], scope.where)
        return slicing, concerned

    def _support(self, definition: Definition) -> Array:
        """By group, what min_support counts. In long input the models may differ in it."""
        kind = "positives" if definition.rests_on_positives else "total"
        estimators = list(self.estimators.values())[: None if self.manifest.is_long else 1]
        support = np.zeros(len(self.groups))
        for block in self.blocks:
            populations = (one.rollup.of_groups(block).population(None) for one in estimators)
            support[block] = np.max([margin(definition, own, kind)[:, 0] for own in populations], axis=0)
        return support
