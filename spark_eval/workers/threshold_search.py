"""A threshold search within one block of scores.

A search by the metrics' values finds the block's best threshold. A confident search counts the rows between
candidate thresholds by bucket, and the driver computes the intervals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from spark_eval.base.values import is_close
from spark_eval.intervals.spreads import spread_between
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.statistics.arrays import Array, distinct_combinations
from spark_eval.statistics.counts import NEGATIVE, POSITIVE, Counts
from spark_eval.statistics.ranks import rest_of
from spark_eval.workers.row_encoding import Arrays
from spark_eval.workers.score_blocks import RocSteps, ScoreBlock, changes, sum_by_label_and_bucket

UNDEFINED_SHORTFALL = 1e3  # for an undefined value: further from the bound than any rate can be

FlaggedWeights = Callable[[int], tuple[Array, Array]]
"""For a weighting: the flagged weight and the total weight, each with a last axis for the label."""


@dataclass(frozen=True)
class ThresholdMetric:
    """A metric as a function of the counts at a threshold."""

    definition: MetricDefinition
    weighting: int
    costs: tuple[float, ...]
    cost_column_weights: Sequence[tuple[int, int, int]]  # the actual and the predicted class, and a weighting
    days: float

    def read(self, flagged_weights: FlaggedWeights) -> Array:
        flagged, totals = flagged_weights(self.weighting)
        rest, further = rest_of(totals, flagged), np.zeros(())
        for actual, predicted, weighting in self.cost_column_weights:
            above, whole = (costs[..., actual] for costs in flagged_weights(weighting))
            further = further + (above if predicted == POSITIVE else whole - above)
        counts = Counts(
            flagged[..., POSITIVE], flagged[..., NEGATIVE], rest[..., POSITIVE], rest[..., NEGATIVE]
        )
        statistic = self.definition.needs.of_binary(counts, np.array(self.costs), further)
        values = self.definition.formula(statistic) / (self.days if self.definition.per_day else 1)
        return np.where(totals.sum(axis=-1) > 0, values, np.nan)


@dataclass(frozen=True)
class PlacedConstraint:
    """A constraint, with the groups of the dataset that it applies to."""

    constraint: Constraint
    metric: ThresholdMetric
    slicing: int
    sets: Sequence[Sequence[int]]  # its groups; a gap or a ratio is taken within each set
    baseline: Sequence[float]  # the baseline's value in each group, or its gap or ratio in each set

    @property
    def groups(self) -> list[int]:
        return [group for groups in self.sets for group in groups]

    @property
    def joins_groups(self) -> bool:
        return self.constraint.against_overall or self.constraint.spread is not None


@dataclass(frozen=True)
class ThresholdSearch:
    """The objective and the constraints of a search, as the workers get them."""

    objective: ThresholdMetric
    maximize: bool
    overall: int  # the group of the dataset's overall slice
    constraints: Sequence[PlacedConstraint]


class NearMiss(NamedTuple):
    """The threshold that comes closest to meeting the constraints, and its worst check."""

    threshold: float
    shortfall: float
    constraint: float = -1  # its index in the search; -1 if all hold, but the objective is undefined
    group: float = -1
    value: float = np.nan
    bound: float = np.nan
    bad_end: float = np.nan  # the bad end of the value's interval, in a confident search


def shortfalls(constraint: Constraint, values: Array, reference: Array | float) -> tuple[Array, Array]:
    """Whether each value fails the constraint, and by how much, relative to the bound."""
    fails = ~constraint.holds(values, reference)
    scale = np.maximum(np.abs(constraint.bound(reference)), 1)
    distance = np.nan_to_num(-constraint.margin(values, reference) / scale, nan=UNDEFINED_SHORTFALL)
    return fails, np.where(fails, distance, 0)


def first_best(gain: Array, feasible: Array) -> int:
    """The index of the first feasible threshold whose gain is the largest, up to rounding."""
    return int(np.argmax(feasible & is_close(gain, gain[feasible].max())))


class _BlockMetrics:
    """Metrics at a block's thresholds. A threshold is identified by how many of the block's rows it flags."""

    def __init__(self, block: ScoreBlock) -> None:
        self.block, self.rows = block, len(block)
        self.steps: Callable[[int, int], RocSteps] = cache(block.steps)

    def at_start(self, metric: ThresholdMetric) -> Array:
        """Each group's value before any row of this block is flagged."""
        return metric.read(lambda weighting: (self.block.above[weighting], self.block.totals[weighting]))

    def at_steps(self, metric: ThresholdMetric, slicing: int) -> tuple[Array, Array, Array]:
        """For each distinct score of each group: the group, the flagged rows from which it applies, and the
        value.
        """
        if self.block.is_empty:
            return np.zeros(0, dtype=int), np.zeros(0, dtype=int), np.zeros(0)

        def flagged_weights(weighting: int) -> tuple[Array, Array]:
            steps = self.steps(slicing, weighting)
            totals = self.block.totals[weighting][steps.group[:1] if len(steps.starts) == 1 else steps.group]
            return np.array([steps.fp, steps.tp]).T, totals

        steps = self.steps(slicing, metric.weighting)
        return (
            steps.group,
            np.arange(1, self.rows + 1)[steps.order][steps.firsts],
            metric.read(flagged_weights),
        )

    def of_groups(self, metric: ThresholdMetric, slicing: int, ends: Array) -> Callable[[int], Array]:
        """A function from a group to its value at each of the thresholds `ends`."""
        at_start, (groups, begins, values) = self.at_start(metric), self.at_steps(metric, slicing)

        def of_group(group: int) -> Array:
            group_steps = slice(*np.searchsorted(groups, np.array([group, group + 1])))
            lasts = np.diff(np.searchsorted(ends, begins[group_steps]), prepend=0, append=len(ends))
            return np.repeat(np.append(at_start[group], values[group_steps]), lasts)

        return of_group


def best_in_block(search: ThresholdSearch, block: ScoreBlock) -> dict[int, Arrays]:
    """`best` holds the best feasible threshold and its gain.

    If there is none, `closest` holds a `NearMiss`.
    """
    scores, thresholds, ends = _BlockMetrics(block), np.zeros(0), np.zeros(0, dtype=int)
    if not block.is_empty:
        steps = scores.steps(0, search.objective.weighting)
        thresholds, ends = steps.score, np.append(steps.firsts[1:], scores.rows)
    if block.is_highest:  # flagging nothing is a candidate too
        thresholds, ends = np.insert(thresholds, 0, np.inf), np.insert(ends, 0, 0)
    if not len(thresholds):
        return {}
    objective = scores.of_groups(search.objective, 0, ends)(search.overall)
    gain = objective if search.maximize else -objective
    totals = np.zeros((2, len(thresholds)))
    for placed in search.constraints:
        if placed.joins_groups:
            for values, reference in _compared_values(placed, scores, ends, search.overall):
                totals += shortfalls(placed.constraint, values, reference)
        else:
            totals += _shortfall_by_rows_flagged(placed, scores)[:, ends]
    failures, shortfall = totals
    feasible = (failures == 0) & ~np.isnan(gain)
    if feasible.any():
        best = first_best(gain, feasible)
        return {0: {"best": np.array([thresholds[best], gain[best]])}}
    shortfall += UNDEFINED_SHORTFALL * np.isnan(gain)
    closest = np.argmin(np.round(shortfall, 9))
    worst = _worst_check(search, scores, ends[[closest]])
    return {0: {"closest": np.array(NearMiss(thresholds[closest], shortfall[closest], *worst))}}


def _by_group(placed: PlacedConstraint, groups: int) -> tuple[Array, Array]:
    """For each group, whether the constraint applies to it, and the baseline's value."""
    applies, baseline = np.zeros(groups, dtype=bool), np.full(groups, np.nan)
    applies[placed.groups], baseline[placed.groups] = True, placed.baseline
    return applies, baseline


def _shortfall_by_rows_flagged(placed: PlacedConstraint, scores: _BlockMetrics) -> Array:
    """The number of failing slices, and their total shortfall, after flagging 0, 1, 2 and more rows."""
    applies, baseline = _by_group(placed, scores.block.plan.groups)
    at_start = np.array(shortfalls(placed.constraint, scores.at_start(placed.metric), baseline)) * applies
    groups, begins, values = scores.at_steps(placed.metric, placed.slicing)
    after = np.array(shortfalls(placed.constraint, values, baseline[groups])) * applies[groups]
    before, starts = np.roll(after, 1, axis=1), changes(groups)
    before[:, starts] = at_start[:, groups[starts]]
    steps = np.zeros((2, scores.rows + 1))
    steps[:, 0], steps[:, begins] = at_start.sum(axis=1), after - before
    return np.cumsum(steps, axis=1)


def _compared_values(
    placed: PlacedConstraint, scores: _BlockMetrics, ends: Array, overall: int
) -> Iterator[tuple[Array, Array | float]]:
    """For each set of groups: the value that is bounded and its reference, at each threshold."""
    constraint, of_group = placed.constraint, scores.of_groups(placed.metric, placed.slicing, ends)
    for position, groups in enumerate(placed.sets):
        least, largest = np.full(len(ends), np.inf), np.full(len(ends), -np.inf)
        for values in map(of_group, groups):
            least, largest = np.minimum(least, values), np.maximum(largest, values)
        if constraint.spread is not None:
            yield spread_between(constraint.spread, least, largest), placed.baseline[position]
        else:
            yield least if constraint.is_floor else largest, scores.of_groups(placed.metric, 0, ends)(overall)


def _worst_check(search: ThresholdSearch, scores: _BlockMetrics, end: Array) -> tuple[float, ...]:
    """The constraint, group, value and bound for a `NearMiss`, at the one threshold in `end`."""
    worst: tuple[float, ...] = ()
    largest = -1.0
    for index, placed in enumerate(search.constraints):
        constraint, groups, reference = placed.constraint, placed.groups, np.array(placed.baseline)
        if constraint.spread is None:
            values = scores.at_start(placed.metric)
            values_at_steps, begins, later = scores.at_steps(placed.metric, placed.slicing)
            reached = np.flatnonzero(begins <= end[0])
            last = reached[np.roll(changes(values_at_steps[reached]), -1)]
            values[values_at_steps[last]] = later[last]
            values = values[groups]
        else:
            groups = [groups[0] for groups in placed.sets]
            values = np.ravel([value for value, _ in _compared_values(placed, scores, end, search.overall)])
        if constraint.against_overall:
            reference = np.repeat(scores.of_groups(placed.metric, 0, end)(search.overall), len(groups))
        fails, distance = shortfalls(constraint, values, reference)
        worst_step = int(np.argmax(distance + fails))
        if fails[worst_step] and distance[worst_step] > largest:
            worst, largest = (
                (
                    index,
                    groups[worst_step],
                    values[worst_step],
                    float(constraint.bound(reference[worst_step], values[worst_step])),
                ),
                distance[worst_step],
            )
    return worst


_CANDIDATES_PER_PART = 64


@dataclass(frozen=True)
class ThresholdGrid:
    """The candidate thresholds of each model.

    The first weighting counts rows, and the first slicing is overall.
    """

    depths: Sequence[Sequence[float]]  # for each model, how many rows each candidate flags
    groups: Sequence[int]  # the groups to count
    buckets: int


class GridCounts(NamedTuple):
    """The columns of the table "cells"."""

    candidate: Array
    group: Array
    label_and_bucket: Array  # label * buckets + bucket
    weights: Array  # by row and weighting

    @classmethod
    def of(cls, table: Array) -> GridCounts:
        candidate, group, label_and_bucket = table[:, :3].T.astype(np.int64)
        return cls(candidate, group, label_and_bucket, table[:, 3:])


class GridScores(NamedTuple):
    """The columns of the table "scores"."""

    candidate: Array
    lowest_score: Array


def count_between_thresholds(grid: ThresholdGrid, block: ScoreBlock) -> dict[int, Arrays]:
    """The block's `GridScores` and `GridCounts`, in parts by candidate.

    A tie that straddles a depth becomes a candidate of its own, so that both sides of a large tie are tried.
    """
    if block.is_empty:
        return {}
    overall, depths = block.steps(0, 0), grid.depths[block.score_list]
    after = overall.tp + overall.fp
    before = after - overall.positives - overall.negatives
    numbers = np.searchsorted(depths, before, "right") + np.searchsorted(depths, after, "right")
    last = np.flatnonzero(np.roll(changes(numbers), -1))
    candidates, lowest, tables = numbers[last], overall.score[last], []
    for slicing in range(len(block.plan.lookups)):
        steps = block.steps(slicing, 0) if slicing else overall
        candidate = candidates[np.searchsorted(-lowest, -steps.score)]
        runs = np.flatnonzero(changes(steps.group) | changes(candidate))
        weights = [block.weights(weighting)[steps.order] for weighting in range(len(block.plan.weights))]
        run, kind, sums = sum_by_label_and_bucket(block, steps, runs, weights, grid.buckets)
        table = np.column_stack([candidate[runs[run]], steps.group[runs[run]], kind, *sums])
        tables.append(table[np.isin(steps.group[runs[run]], grid.groups)])
    grid_tables = {"scores": np.column_stack([candidates, lowest]), "cells": np.concatenate(tables)}
    return {
        part: {
            name: table[table[:, 0] // _CANDIDATES_PER_PART == part] for name, table in grid_tables.items()
        }
        for part in np.unique(candidates // _CANDIDATES_PER_PART).tolist()
    }


def merge_grid_counts(parts: list[Arrays]) -> Arrays:
    """Add up the parts, since the rows of one candidate may span many score ranges."""
    scores, cells = (np.concatenate([part[name] for part in parts]) for name in ("scores", "cells"))
    *keys, weights = GridCounts.of(cells)
    first, into = distinct_combinations(keys)
    sums = [np.bincount(into, column) for column in weights.T]
    return {"scores": scores, "cells": np.column_stack([*(key[first] for key in keys), *sums])}
