"""The search for a threshold that meets each constraint at the bad end of its interval.

An interval needs the counts of every bucket, which would be too many at every distinct score. So a grid of
candidate thresholds is tried, and then a finer grid around the best one. Each candidate gets the same
intervals as in `evaluate`, and the same checks as in `select`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from spark_eval.base.values import object_array, repeated
from spark_eval.decisions.checks import CheckRules, ConstraintCheck, check_constraint
from spark_eval.decisions.thresholds.setup import SearchSetup
from spark_eval.evaluation.differences import paired_test_with_notes
from spark_eval.evaluation.estimator import Disagreement, Estimator
from spark_eval.evaluation.metric_values import Differences, MetricValues
from spark_eval.intervals.bounds import IntervalMethod, widened_difference
from spark_eval.intervals.estimate import Estimate
from spark_eval.intervals.jackknife import least_disagreements
from spark_eval.intervals.spreads import Intervals
from spark_eval.metrics.constraints import Scope
from spark_eval.ranks.ranker import Ranker
from spark_eval.ranks.score_ranges import SortedInput, SortedWork
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import NEGATIVE, POSITIVE, Counts
from spark_eval.statistics.measures import ROWS, Term, Weight, squared
from spark_eval.tasks.binary import BinaryRollup
from spark_eval.workers.packing import columns_of
from spark_eval.workers.row_encoding import Arrays, concatenate_tables
from spark_eval.workers.threshold_search import (
    UNDEFINED_SHORTFALL,
    GridCounts,
    GridScores,
    NearMiss,
    PlacedConstraint,
    ThresholdGrid,
    count_between_thresholds,
    first_best,
    merge_grid_counts,
    shortfalls,
)

_MAX_CANDIDATES, _MIN_CANDIDATES = 500, 20
_MAX_CELLS = 20_000  # candidates times groups
_GRID_ROUNDS = 2

_BASELINE = "baseline"
_NEIGHBOURS = 3  # the next grid spans this many candidates on each side of the best


def search_confidently(
    ranker: Ranker, setup: SearchSetup, tuned: list[str], dataset: str
) -> dict[str, list[Arrays]]:
    """For each model, the outcome of each grid, in the form that `best_in_block` gives."""
    weights = list(
        dict.fromkeys([None, *setup.weights, *(squared(metric.weight) for metric in setup.goal_metrics)])
    )
    groups = np.unique(
        [
            setup.search.overall,
            *(group for constraint in setup.search.constraints for group in constraint.groups),
        ]
    )
    size = int(np.clip(_MAX_CELLS // len(groups), _MIN_CANDIDATES, _MAX_CANDIDATES))
    rows = {model: setup.estimators[model].rollup.total(ROWS)[setup.search.overall].sum() for model in tuned}
    depths = {model: _first_depths(rows[model], size) for model in tuned if rows[model]}
    kept: dict[str, list[Arrays]] = {model: [] for model in tuned}
    for _ in range(_GRID_ROUNDS):
        if not depths:
            break
        source = SortedInput.of(ranker.main, depths, weights, setup.slicings, "score")
        grid = ThresholdGrid(
            [depth.tolist() for depth in depths.values()], groups.tolist(), setup.manifest.buckets
        )
        work = SortedWork(
            replace(source, dataset=dataset), partial(count_between_thresholds, grid), merge_grid_counts
        )
        by_model = zip(depths, *ranker.run_with("Searching thresholds", work), strict=True)
        candidates = {
            model: CandidateThresholds.of(
                setup, model, groups, weights, concatenate_tables(list(parts))
            ).best()
            for model, parts in by_model
        }
        for model, thresholds in candidates.items():
            kept[model].append(thresholds.kept)
        depths = {
            model: _finer_depths(*thresholds.window, size)
            for model, thresholds in candidates.items()
            if thresholds.window
        }
    return kept


def _first_depths(rows: float, size: int) -> Array:
    """How many rows each candidate flags.

    They are densest at both ends, for small budgets and high recalls.
    """
    if rows <= 2 * size:
        return np.arange(1, rows + 1)
    from_an_end = np.geomspace(1, rows, size // 4)
    return np.unique(np.round([*from_an_end, *(rows - from_an_end), *np.linspace(1, rows, size // 2)]))


def _finer_depths(first: float, last: float, size: int) -> Array:
    return np.unique(np.round(np.linspace(first, last, int(min(last - first + 1, 2 * size)))))


class GridOutcome(NamedTuple):
    """`kept` is as from `best_in_block`. `window` is the range of flagged rows for a finer grid, if any."""

    kept: Arrays
    window: tuple[float, float] | None


@dataclass(eq=False, kw_only=True)
class _CandidateRollup(BinaryRollup):
    """A rollup in which each group is a pair of a candidate threshold and a group of the data."""

    by_weight: Mapping[Weight | None, Counts]
    plain: BinaryRollup  # of the data's groups

    def counts(self, weight: Weight | None) -> Counts:
        return self.by_weight[weight]

    def total(self, term: Term, weight: Weight | None = None) -> Array:
        """The total of a term that does not depend on the threshold."""
        return np.tile(self.plain.total(term, weight), (self.shape[0] // self.plain.shape[0], 1))

    def has(self, term: Term) -> bool:
        return False


@dataclass(frozen=True)
class CandidateThresholds:
    """One model at a grid of thresholds, from flagging nothing down. Arrays are by candidate and group."""

    setup: SearchSetup
    groups: Array
    thresholds: Array
    flagged_rows: Array
    estimator: Estimator

    @classmethod
    def of(
        cls, setup: SearchSetup, model: str, groups: Array, weights: Sequence[Weight | None], tables: Arrays
    ) -> CandidateThresholds:
        scores, cells = columns_of(GridScores, tables, "scores"), GridCounts.of(tables["cells"])
        buckets = setup.manifest.buckets
        numbers, candidate = np.unique(scores.candidate, return_inverse=True)
        thresholds = np.full(len(numbers) + 1, np.inf)
        np.minimum.at(thresholds, candidate + 1, scores.lowest_score)
        shape = (len(thresholds), len(groups), 2, buckets)
        place = (np.searchsorted(numbers, cells.candidate) + 1) * len(groups) + np.searchsorted(
            groups, cells.group
        )
        slots = place * 2 * buckets + cells.label_and_bucket
        by_weight = {
            weight: _counts_at_candidates(np.bincount(slots, sums, np.prod(shape)).reshape(shape))
            for weight, sums in zip(weights, cells.weights.T, strict=True)
        }
        plain = setup.estimators[model].of_groups(groups)
        assert isinstance(plain.rollup, BinaryRollup)
        plain_rollup = plain.rollup
        deciding = replace(plain_rollup.model, settings=replace(plain_rollup.model.settings, decides=True))
        rollup = _CandidateRollup(
            deciding,
            (shape[0] * shape[1], buckets),
            plain_rollup.classes,
            plain_rollup.cost_matrix,
            by_weight=by_weight,
            plain=plain_rollup,
        )
        estimator = replace(plain, rollup=rollup, dataset=np.tile(plain.dataset, shape[0]))
        return cls(
            setup, groups, thresholds, by_weight[None].flagged.sum(axis=1).reshape(shape[:2]), estimator
        )

    def best(self) -> GridOutcome:
        search, count = self.setup.search, len(self.thresholds)
        overall = int(np.searchsorted(self.groups, search.overall))
        objective = self.estimate(self.setup.goal.scope.metric)[0].value.reshape(count, -1)[:, overall]
        gain = objective if search.maximize else -objective
        checks = [self._check(placed) for placed in search.constraints]
        feasible = np.all([~np.isnan(gain), *(check.passed[:count] for check in checks)], axis=0)
        if feasible.any():
            best = first_best(gain, feasible)
            kept = {"best": np.array([self.thresholds[best], gain[best]])}
        else:
            best, near_miss = self._near_miss(checks, np.isnan(gain))
            kept = {"closest": np.array(near_miss)}
        holds = [check.constraint.holds(check.metric_values.values, check.reference) for check in checks]
        if (
            holds_by_value := np.all([~np.isnan(gain), *(mask[:count].all(axis=1) for mask in holds)], axis=0)
        ).any():
            kept["by_value"] = gain[holds_by_value].max(keepdims=True)
        near = self.flagged_rows[max(best - _NEIGHBOURS, 0) : best + _NEIGHBOURS + 1, overall]
        return GridOutcome(kept, (near[0], near[-1]) if (np.diff(near) > 1).any() else None)

    def estimate(self, metric: str) -> tuple[Estimate, Disagreement | None]:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.estimator.estimate(self.setup.metrics[metric])

    def _check(self, placed: PlacedConstraint) -> ConstraintCheck:
        # The groups below min_support are already left out of `placed`.
        rules = CheckRules(_BASELINE, 0, confident=True, among=len(self.setup.estimators))
        return check_constraint(placed.constraint, [_CandidateMetrics(self, placed)], rules)

    def _near_miss(self, checks: Sequence[ConstraintCheck], is_undefined: Array) -> tuple[int, NearMiss]:
        """The candidate whose intervals miss the bounds by the least in all, and its worst check."""
        bad_ends = [check.constraint.worst_and_best(check.lower, check.upper)[0] for check in checks]
        failures = [
            shortfalls(check.constraint, end, check.reference)
            for check, end in zip(checks, bad_ends, strict=True)
        ]
        # A check against the baseline has one more row, the baseline's own.
        totals = np.sum([distance[: len(is_undefined)].sum(axis=1) for _, distance in failures], axis=0)
        totals += UNDEFINED_SHORTFALL * is_undefined
        best = int(np.argmin(np.round(totals, 9)))
        distances = [np.where(fails[best], distance[best], -1.0) for fails, distance in failures]
        worst = int(np.argmax([of_check.max() for of_check in distances]))
        column, check, placed = (
            int(np.argmax(distances[worst])),
            checks[worst],
            self.setup.search.constraints[worst],
        )
        if distances[worst][column] < 0:
            return best, NearMiss(self.thresholds[best], totals[best])
        group = placed.groups[column] if check.constraint.spread is None else placed.sets[column][0]
        value = check.metric_values.values[best, column]
        bound = float(check.constraint.bound(check.reference[best, column], value))
        return best, NearMiss(
            self.thresholds[best], totals[best], worst, group, value, bound, bad_ends[worst][best, column]
        )


@dataclass(frozen=True)
class _CandidateMetrics:
    """A `MetricSource` for one constraint.

    Its "models" are the candidates, and then the baseline if it is named.
    """

    candidates: CandidateThresholds
    placed: PlacedConstraint

    @property
    def models(self) -> list[str]:
        return [*map(str, self.candidates.thresholds), *[_BASELINE] * self.placed.constraint.against_baseline]

    @property
    def directions(self) -> Mapping[str, str | None]:
        return {self.placed.constraint.metric: None}

    def read(self, scope: Scope) -> MetricValues:
        setup = self.candidates.setup
        groups = self.placed.groups if scope.columns else [setup.search.overall]
        columns = np.searchsorted(self.candidates.groups, groups)
        values, lower, upper = (
            np.concatenate([self._by_group(getattr(estimate, name)) for estimate, _ in self._estimates])[
                :, columns
            ]
            for name in Intervals._fields
        )
        rows = self._rows.sum(axis=1)[columns]
        return MetricValues(
            object_array(list(map(setup.group_name, groups))),
            repeated(None, len(groups)),
            rows,
            values,
            lower,
            upper,
            np.broadcast_to(rows, values.shape),
            repeated(None, values.shape),
            slicing=setup.manifest.slicing_names[setup.groups.slicing[groups[0]]],
            slice_values=list(setup.groups.values[groups]),
            level=self._level,
        )

    def overall(self, scope: Scope) -> MetricValues:
        return self.read(scope.overall)

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        setup, ((estimate, tallied), (baseline, baseline_tallied)) = self.candidates.setup, self._estimates
        bounds = np.full((2, len(self.models), len(self.candidates.groups)), np.nan)
        if tallied is not None and baseline_tallied is not None and setup.manifest.pairs_rows:
            test, _ = paired_test_with_notes(
                self._by_group(estimate.value) - self._by_group(baseline.value),
                self._by_bucket(estimate.replicates),
                self._by_bucket(baseline.replicates),
                least_disagreements(
                    self._by_bucket(tallied.tallies), self._by_bucket(baseline_tallied.tallies), True
                ),
                self._level.confidence,
            )
            rows = self._rows.sum(axis=1) if scope.columns else np.inf
            bounds[:, :-1] = widened_difference(
                test[0], test[1], rows, len(setup.estimators) - 1, self._level
            )
        lower, upper = bounds[..., np.searchsorted(self.candidates.groups, self.placed.groups)]
        return Differences(lower, upper, np.nan * lower, repeated(None, lower.shape))

    @cached_property
    def _estimates(self) -> list[tuple[Estimate, Disagreement | None]]:
        setup, constraint = self.candidates.setup, self.placed.constraint
        estimates = [self.candidates.estimate(constraint.metric)]
        if constraint.against_baseline:
            baseline = setup.estimators[str(setup.manifest.baseline)].of_groups(self.candidates.groups)
            estimates.append(baseline.estimate(setup.metrics[constraint.metric]))
        return estimates

    @cached_property
    def _rows(self) -> Array:
        """By group and bucket."""
        return self.candidates.estimator.rollup.total(ROWS)[: len(self.candidates.groups)]

    @property
    def _level(self) -> IntervalMethod:
        setup = self.candidates.setup
        filled = int((self._rows[np.searchsorted(self.candidates.groups, setup.search.overall)] > 0).sum())
        definition = setup.metrics[self.placed.constraint.metric].definition
        return IntervalMethod(float(setup.manifest.confidence or 0), definition, filled)

    def _by_group(self, values: Array) -> Array:
        return values.reshape(-1, len(self.candidates.groups))

    def _by_bucket(self, values: Array | None) -> Array:
        assert values is not None, "a metric that has tallies has replicates too"
        return values.reshape(-1, len(self.candidates.groups), values.shape[-1])


def _counts_at_candidates(weights: Array) -> Counts:
    """Confusion counts from the weights between candidates, by candidate, group, label and bucket.

    Only additions are used, so a count that should be zero is exactly zero.
    """
    above = np.cumsum(weights, axis=0)
    below = np.concatenate([np.cumsum(weights[:0:-1], axis=0)[::-1], np.zeros_like(weights[:1])])
    cells = (above[:, :, POSITIVE], above[:, :, NEGATIVE], below[:, :, POSITIVE], below[:, :, NEGATIVE])
    return Counts(*(cell.reshape(-1, weights.shape[-1]) for cell in cells))
