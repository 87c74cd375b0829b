"""Prepares a threshold search: which groups of the dataset each constraint applies to."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_SLICES_TUNED_TOGETHER
from spark_eval.decisions.checks import TOO_FEW_GROUPS, compared_sets
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.evaluation.estimator import Estimator
from spark_eval.evaluation.goal import MAXIMIZE, Goal
from spark_eval.evaluation.slices import find_slicing, slice_name, slices_where
from spark_eval.intervals.estimate import row_total
from spark_eval.intervals.spreads import spread_between
from spark_eval.metrics.constraints import Constraint, Scope
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import Groups
from spark_eval.statistics.statistics import Statistics, group_blocks
from spark_eval.tasks.classes.classifier import ClassRollup
from spark_eval.workers.threshold_search import PlacedConstraint, ThresholdMetric, ThresholdSearch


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
        self.goal_metrics = [self.metrics[name] for name in goal.metrics]
        costs = [
            self.manifest.cost_weights(metric.weight)
            for metric in self.goal_metrics
            if metric.definition.reads_costs
        ]
        self.weights = list(dict.fromkeys([*(metric.weight for metric in self.goal_metrics), *chain(*costs)]))
        self.slicings = [0]  # the slicings that the search reads, as indices into the manifest's
        self.notes: list[str] = []
        self.unprovable: str | None = None  # why no threshold can qualify, whatever its metrics
        self.search = ThresholdSearch(
            objective=self._at_thresholds(goal.scope.metric),
            maximize=goal.sense == MAXIMIZE,
            overall=int(self.groups.overall[self.dataset]),
            constraints=[self._place(constraint) for constraint in goal.constraints],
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
        in_columns = (
            estimator.rollup.cost_column_weights(metric.weight) if metric.definition.reads_costs else []
        )
        return ThresholdMetric(
            metric.definition,
            self.weights.index(metric.weight),
            tuple(estimator.rollup.cost_matrix.fixed.ravel().tolist()),
            [(actual, predicted, self.weights.index(weight)) for actual, predicted, weight in in_columns],
            float(days.count),
        )

    def _place(self, constraint: Constraint) -> PlacedConstraint:
        """Resolve a constraint to the groups that it applies to, with the baseline's values there."""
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
        sets = self._sets(constraint, slicing, concerned, exempt)
        baseline = np.full(len(self.groups), np.nan)
        if constraint.against_baseline:
            estimator = self.estimators[str(self.manifest.baseline)]
            for block in self.blocks:
                baseline[block] = estimator.of_groups(block).estimate(metric)[0].value[:, 0]
        values = baseline[sets[0]].tolist()
        if constraint.spread is not None:
            ends = [
                (baseline[members].min(initial=np.inf), baseline[members].max(initial=-np.inf))
                for members in sets
            ]
            values = spread_between(constraint.spread, *np.transpose(ends)).tolist()
        return PlacedConstraint(constraint, at_thresholds, self.slicings.index(slicing), sets, values)

    def _sets(self, constraint: Constraint, slicing: int, concerned: Array, exempt: Array) -> list[list[int]]:
        if constraint.spread is None:
            return [np.flatnonzero(concerned & ~exempt).tolist()]
        groups, columns = np.flatnonzero(concerned), self.manifest.slicing_names[slicing]
        compared = compared_sets(constraint, columns, self.groups.values[groups], [None] * len(groups))
        sets = [groups[members][~exempt[groups[members]]].tolist() for members in compared.values()]
        if min(map(len, sets)) < 2:
            self.unprovable = f"There is insufficient evidence for {constraint.text!r}: {TOO_FEW_GROUPS}."
        return sets

    def require_few_slices(self, confident: bool) -> None:
        """Refuse too many slices among those that have to be checked at every threshold."""
        constraints = [placed for placed in self.search.constraints if confident or placed.joins_groups]
        count = len({group for placed in constraints for group in placed.groups})
        if count > MAX_SLICES_TUNED_TOGETHER:
            raise SparkEvalError(
                f"The constraints concern {count:,} slices. With intervals, a gap, a ratio or overall, "
                f"the limit is {MAX_SLICES_TUNED_TOGETHER:,}. Slice more coarsely, exempt the small ones "
                "with min_support, or go by the values with confident=False."
            )

    def _slices_of(self, scope: Scope) -> tuple[int, Array]:
        """The index of a constraint's slicing, and a mask of its groups."""
        slicings = self.manifest.slicing_names
        columns = find_slicing(scope.columns, slicings[1:])
        slicing = slicings.index(columns)
        concerned = (self.groups.slicing == slicing) & (self.groups.dataset == self.dataset)
        concerned[concerned] = slices_where(columns, self.groups.values[concerned], scope.where)
        return slicing, concerned

    def _support(self, definition: MetricDefinition) -> Array:
        """What min_support counts in each group.

        In long input the models may differ, and the largest counts.
        """
        kind = "positives" if definition.rests_on_positives else "total"
        estimators = list(self.estimators.values())[: None if self.manifest.is_long else 1]
        support = np.zeros(len(self.groups))
        for block in self.blocks:
            populations = (estimator.rollup.of_groups(block).population(None) for estimator in estimators)
            support[block] = np.max(
                [row_total(definition, population, kind)[:, 0] for population in populations], axis=0
            )
        return support
