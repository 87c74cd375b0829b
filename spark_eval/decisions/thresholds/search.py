"""In Python workers: the best threshold among one block's scores.

A slice's standing against a fixed bound changes only at its own scores. So each row notes how it changes its
slice's shortfall, and a running sum gives the total over all slices at every threshold. Where slices are held
against each other or the overall value, the least and the largest of them are followed instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from spark_eval.core.values import same
from spark_eval.decisions.constraints import Constraint
from spark_eval.engine.sorting.blocks import Block, Steps, changes
from spark_eval.engine.sorting.packing import Arrays
from spark_eval.intervals.spreads import spread_between
from spark_eval.metrics.registry import Definition
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import NEGATIVE, POSITIVE, Counts
from spark_eval.statistics.cuts import rest_of

UNDEFINED_SHORTFALL = 1e3  # further from the bound than any share can be

Tally = Callable[[int], tuple[Array, Array]]
"""For a weighting: the flagged weight and the total one, each with a last axis of labels."""


@dataclass(frozen=True)
class ThresholdMetric:
    """A metric as a function of the counts at a threshold."""

    definition: Definition
    weighting: int
    costs: tuple[float, ...]
    column_costs: Sequence[tuple[int, int, int]]  # the actual and the predicted class, and a weighting
    days: float

    def read(self, tally: Tally) -> Array:
        flagged, totals = tally(self.weighting)
        rest, further = rest_of(totals, flagged), np.zeros(())
        for actual, predicted, weighting in self.column_costs:
            above, whole = (costs[..., actual] for costs in tally(weighting))
            further = further + (above if predicted == POSITIVE else whole - above)
        counts = Counts(
            flagged[..., POSITIVE], flagged[..., NEGATIVE], rest[..., POSITIVE], rest[..., NEGATIVE]
        )
        statistic = self.definition.needs.of_binary(counts, np.array(self.costs), further)
        values = self.definition.formula(statistic) / (self.days if self.definition.per_day else 1)
        return np.where(totals.sum(axis=-1) > 0, values, np.nan)


@dataclass(frozen=True)
class Limit:
    constraint: Constraint
    metric: ThresholdMetric
    slicing: int
    sets: Sequence[Sequence[int]]  # the groups that it applies to; those of one set have one gap or ratio
    baseline: Sequence[float]  # its value in each of those groups, or its gap or ratio in each set

    @property
    def groups(self) -> list[int]:
        return [group for groups in self.sets for group in groups]

    @property
    def joins_groups(self) -> bool:
        return self.constraint.against_overall or self.constraint.spread is not None


@dataclass(frozen=True)
class Search:
    objective: ThresholdMetric
    maximize: bool
    overall: int  # the group of the dataset's overall slice
    limits: Sequence[Limit]


class NearMiss(NamedTuple):
    """The threshold that comes closest to meeting the limits, and the check that falls shortest there."""

    threshold: float
    shortfall: float
    limit: float = -1  # a position in the search's limits; -1 where all hold, but the objective is undefined
    group: float = -1
    value: float = np.nan
    bound: float = np.nan
    bad_end: float = np.nan  # of its interval, in a confident search


def shortfalls(constraint: Constraint, values: Array, reference: Array | float) -> tuple[Array, Array]:
    """Whether each value fails, and by how much."""
    fails = ~constraint.holds(values, reference)
    scale = np.maximum(np.abs(constraint.bound(reference)), 1)
    distance = np.nan_to_num(-constraint.margin(values, reference) / scale, nan=UNDEFINED_SHORTFALL)
    return fails, np.where(fails, distance, 0)


def first_best(gain: Array, feasible: Array) -> int:
    return int(np.argmax(feasible & same(gain, gain[feasible].max())))


class _Scores:
    """A block's metrics. A threshold is known by how many of the block's rows it flags."""

    def __init__(self, block: Block) -> None:
        self.block, self.rows = block, 0 if block.is_empty else len(block.rows["score"])
        self.steps: Callable[[int, int], Steps] = cache(block.steps)

    def at_start(self, metric: ThresholdMetric) -> Array:
        """By group."""
        return metric.read(lambda weighting: (self.block.above[weighting], self.block.totals[weighting]))

    def at_steps(self, metric: ThresholdMetric, slicing: int) -> tuple[Array, Array, Array]:
        """For each step: its group, the flagged rows from which it counts, and the value then."""
        if self.block.is_empty:
            return np.zeros(0, dtype=int), np.zeros(0, dtype=int), np.zeros(0)

        def tally(weighting: int) -> tuple[Array, Array]:
            own = self.steps(slicing, weighting)
            totals = self.block.totals[weighting][own.group[:1] if len(own.starts) == 1 else own.group]
            return np.array([own.fp, own.tp]).T, totals

        steps = self.steps(slicing, metric.weighting)
        return steps.group, np.arange(1, self.rows + 1)[steps.order][steps.firsts], metric.read(tally)

    def of_groups(self, metric: ThresholdMetric, slicing: int, ends: Array) -> Callable[[int], Array]:
        """What gives a group's value at each of these thresholds."""
        at_start, (groups, begins, values) = self.at_start(metric), self.at_steps(metric, slicing)

        def of_group(group: int) -> Array:
            own = slice(*np.searchsorted(groups, np.array([group, group + 1])))
            lasts = np.diff(np.searchsorted(ends, begins[own]), prepend=0, append=len(ends))
            return np.repeat(np.append(at_start[group], values[own]), lasts)

        return of_group


def best_in_block(search: Search, block: Block) -> dict[int, Arrays]:
    """`best` holds a threshold and its gain. If none is feasible, `closest` holds a `NearMiss`."""
    scores, thresholds, ends = _Scores(block), np.zeros(0), np.zeros(0, dtype=int)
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
    for limit in search.limits:
        if limit.joins_groups:
            for values, reference in _of_sets(limit, scores, ends, search.overall):
                totals += shortfalls(limit.constraint, values, reference)
        else:
            totals += _along_rows(limit, scores)[:, ends]
    failures, shortfall = totals
    feasible = (failures == 0) & ~np.isnan(gain)
    if feasible.any():
        best = first_best(gain, feasible)
        return {0: {"best": np.array([thresholds[best], gain[best]])}}
    shortfall += UNDEFINED_SHORTFALL * np.isnan(gain)
    closest = np.argmin(np.round(shortfall, 9))
    worst = _worst_check(search, scores, ends[[closest]])
    return {0: {"closest": np.array(NearMiss(thresholds[closest], shortfall[closest], *worst))}}


def _by_group(limit: Limit, groups: int) -> tuple[Array, Array]:
    """Whether the limit applies, and the baseline's value."""
    applies, baseline = np.zeros(groups, dtype=bool), np.full(groups, np.nan)
    applies[limit.groups], baseline[limit.groups] = True, limit.baseline
    return applies, baseline


def _along_rows(limit: Limit, scores: _Scores) -> Array:
    """How many slices fail, and by how much in all, once the first 0, 1, 2 and more rows are flagged."""
    applies, baseline = _by_group(limit, scores.block.packing.groups)
    at_start = np.array(shortfalls(limit.constraint, scores.at_start(limit.metric), baseline)) * applies
    groups, begins, values = scores.at_steps(limit.metric, limit.slicing)
    after = np.array(shortfalls(limit.constraint, values, baseline[groups])) * applies[groups]
    before, starts = np.roll(after, 1, axis=1), changes(groups)
    before[:, starts] = at_start[:, groups[starts]]
    steps = np.zeros((2, scores.rows + 1))
    steps[:, 0], steps[:, begins] = at_start.sum(axis=1), after - before
    return np.cumsum(steps, axis=1)


def _of_sets(
    limit: Limit, scores: _Scores, ends: Array, overall: int
) -> Iterator[tuple[Array, Array | float]]:
    """For each set of groups, at each threshold: the value that is bounded, and its reference."""
    constraint, of_group = limit.constraint, scores.of_groups(limit.metric, limit.slicing, ends)
    for position, groups in enumerate(limit.sets):
        least, largest = np.full(len(ends), np.inf), np.full(len(ends), -np.inf)
        for values in map(of_group, groups):
            least, largest = np.minimum(least, values), np.maximum(largest, values)
        if constraint.spread is not None:
            yield spread_between(constraint.spread, least, largest), limit.baseline[position]
        else:
            yield least if constraint.is_floor else largest, scores.of_groups(limit.metric, 0, ends)(overall)


def _worst_check(search: Search, scores: _Scores, end: Array) -> tuple[float, ...]:
    """The limit, group, value and bound of a `NearMiss`. `end` holds one threshold."""
    worst: tuple[float, ...] = ()
    largest = -1.0
    for index, limit in enumerate(search.limits):
        constraint, groups, reference = limit.constraint, limit.groups, np.array(limit.baseline)
        if constraint.spread is None:
            values = scores.at_start(limit.metric)
            own, begins, later = scores.at_steps(limit.metric, limit.slicing)
            reached = np.flatnonzero(begins <= end[0])
            last = reached[np.roll(changes(own[reached]), -1)]
            values[own[last]] = later[last]
            values = values[groups]
        else:
            groups = [groups[0] for groups in limit.sets]
            values = np.ravel([value for value, _ in _of_sets(limit, scores, end, search.overall)])
        if constraint.against_overall:
            reference = np.repeat(scores.of_groups(limit.metric, 0, end)(search.overall), len(groups))
        fails, distance = shortfalls(constraint, values, reference)
        at = int(np.argmax(distance + fails))
        if fails[at] and distance[at] > largest:
            worst, largest = (
                (index, groups[at], values[at], float(constraint.bound(reference[at], values[at]))),
                distance[at],
            )
    return worst
