"""In Python workers: the best threshold among one block's scores.

A slice's standing changes only at its own scores. So each row notes how it changes its slice's
shortfall, and a running sum gives the total over all slices at every threshold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_eval.core.values import same
from spark_eval.decisions.constraints import Constraint
from spark_eval.engine.sorting.blocks import Arrays, Block, from_bytes
from spark_eval.metrics.registry import Definition
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import Counts

UNDEFINED_SHORTFALL = 1e3  # further from the bound than any share can be


@dataclass(frozen=True)
class ThresholdMetric:
    """A metric as a function of the counts at a threshold."""

    definition: Definition
    weighting: int
    costs: tuple[float, ...]
    days: float

    def read(self, tp: Array, fp: Array, totals: Array) -> Array:
        fn, tn = _rest(totals[..., 1], tp), _rest(totals[..., 0], fp)
        statistic = self.definition.needs.of_binary(Counts(tp, fp, fn, tn), np.array(self.costs))
        values = self.definition.formula(statistic) / (self.days if self.definition.per_day else 1)
        return np.where(totals.sum(axis=-1) > 0, values, np.nan)


def _rest(total: Array, part: Array) -> Array:
    """Weights added in another order leave a trace where nothing is left."""
    rest = total - part
    return np.where(rest > 1e-13 * total, rest, 0)


@dataclass(frozen=True)
class Limit:
    constraint: Constraint
    metric: ThresholdMetric
    slicing: int
    by_group: bytes  # `applies`, and the `baseline`'s value

    def shortfalls(self, values: Array, groups: Array) -> tuple[Array, Array]:
        """Whether each value fails, and by how much."""
        arrays = from_bytes(self.by_group)
        baseline = arrays["baseline"][groups]
        fails = ~self.constraint.holds(values, baseline) & arrays["applies"][groups]
        scale = np.maximum(np.abs(self.constraint.bound(baseline)), 1)
        distance = np.nan_to_num(-self.constraint.margin(values, baseline) / scale, nan=UNDEFINED_SHORTFALL)
        return fails, np.where(fails, distance, 0)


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
    limit: float  # a position in the search's limits; -1 where all hold, but the objective is undefined
    group: float
    value: float


def best_in_block(search: Search, block: Block) -> dict[int, Arrays]:
    """`best` holds a threshold and its gain. If none is feasible, `closest` holds a `NearMiss`."""
    thresholds, tp, fp, ends = np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0, dtype=int)
    if not block.is_empty:
        steps = block.steps(0, search.objective.weighting)
        thresholds, tp, fp = steps.score, steps.tp, steps.fp
        ends = np.append(steps.firsts[1:], len(block.rows["score"]))
    if block.is_highest:  # flagging nothing is a candidate too
        thresholds = np.insert(thresholds, 0, np.inf)
        tp, fp, ends = (np.insert(values, 0, 0) for values in (tp, fp, ends))
    if not len(thresholds):
        return {}
    objective = search.objective.read(tp, fp, block.totals[search.objective.weighting, search.overall])
    gain = objective if search.maximize else -objective
    failures, shortfall = np.zeros((2, len(thresholds)))
    for limit in search.limits:
        failing, distance = _along_rows(limit, block)
        failures, shortfall = failures + failing[ends], shortfall + distance[ends]
    feasible = (failures == 0) & ~np.isnan(gain)
    if feasible.any():
        best = np.argmax(feasible & same(gain, gain[feasible].max()))
        return {0: {"best": np.array([thresholds[best], gain[best]])}}
    shortfall += UNDEFINED_SHORTFALL * np.isnan(gain)
    closest = np.argmin(np.round(shortfall, 9))
    worst = _worst_check(search, block, ends[closest])
    return {0: {"closest": np.array(NearMiss(thresholds[closest], shortfall[closest], *worst))}}


def _along_rows(limit: Limit, block: Block) -> Array:
    """How many slices fail, and by how much in all, once the first 0, 1, 2 and more rows are flagged."""
    weighting, everyone = limit.metric.weighting, np.arange(block.packing.groups)
    above, totals = block.above[weighting], block.totals[weighting]
    at_start = np.array(limit.shortfalls(limit.metric.read(above[:, 1], above[:, 0], totals), everyone))
    if block.is_empty:
        return at_start.sum(axis=1, keepdims=True)
    steps = block.steps(limit.slicing, weighting)
    after = np.array(
        limit.shortfalls(limit.metric.read(steps.tp, steps.fp, totals[steps.group]), steps.group)
    )
    before = np.roll(after, 1, axis=1)
    before[:, steps.starts] = at_start[:, steps.group[steps.starts]]
    rows = len(block.rows["score"])
    changes = np.zeros((2, rows + 1))
    changes[:, 0] = at_start.sum(axis=1)
    changes[:, np.arange(1, rows + 1)[steps.order][steps.firsts]] = after - before
    return np.cumsum(changes, axis=1)


def _worst_check(search: Search, block: Block, flagged_rows: int) -> tuple[int, int, float]:
    """The limit, group and value of a `NearMiss`."""
    groups = block.packing.groups
    worst, largest = (-1, search.overall, np.nan), -1.0
    for index, limit in enumerate(search.limits):
        weighting = limit.metric.weighting
        flagged = block.above[weighting].copy()
        if flagged_rows:
            cells = block.groups(limit.slicing).astype(np.int64) * 2 + block.rows["positive"]
            flagged += np.bincount(
                cells[:flagged_rows], block.weights(weighting)[:flagged_rows], 2 * groups
            ).reshape(-1, 2)
        values = limit.metric.read(flagged[:, 1], flagged[:, 0], block.totals[weighting])
        fails, distance = limit.shortfalls(values, np.arange(groups))
        group = int(np.argmax(distance + fails))
        if fails[group] and distance[group] > largest:
            worst, largest = (index, group, values[group]), distance[group]
    return worst
