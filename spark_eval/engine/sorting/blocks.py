"""In Python workers: each range of scores is a block, which is sorted in NumPy.

Every block is told how much weight lies in the ranges above it, so it knows the exact confusion counts at
each of its scores without seeing the rest.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spark_eval.engine.sorting.packing import Arrays, Packing, from_bytes
from spark_eval.statistics.arrays import Array


@dataclass(frozen=True)
class Steps:
    """An entry per group and distinct score, by group and then from the highest score down."""

    group: Array
    score: Array
    positives: Array  # the weight at this score
    negatives: Array
    tp: Array  # the weight at this score and above it, in every range
    fp: Array
    starts: Array  # where each group begins
    order: Array | slice  # the block's rows, in the order of the steps
    firsts: Array  # where each step begins among those rows


class RangeRows:
    """One list's rows in one score range, in any order."""

    def __init__(self, packing: Packing, pieces: Sequence[Arrays]) -> None:
        self.packing, self.is_empty = packing, not pieces
        names = pieces[0] if pieces else ()
        self.rows = {name: np.concatenate([piece[name] for piece in pieces]) for name in names}

    def groups(self, slicing: int) -> Array:
        if f"group_{slicing}" in self.rows:
            return self.rows[f"group_{slicing}"]
        return np.repeat(from_bytes(self.packing.lookups[slicing].table)["groups"], len(self.rows["score"]))

    def weights(self, weighting: int) -> Array:
        name = f"weight_{weighting}" if self.packing.weights[weighting] else "count"
        return self.rows[name] if name in self.rows else np.ones(len(self.rows["score"]))

    def summed(self) -> Array:
        """The weight by weighting, group and label."""
        sums = np.zeros((len(self.packing.weights), 2 * self.packing.groups))
        for slicing in range(0 if self.is_empty else len(self.packing.lookups)):
            cells = self.groups(slicing).astype(np.intp) * 2 + self.rows["positive"]
            for weighting, own in enumerate(sums):
                own += np.bincount(cells, self.weights(weighting), len(own))
        return sums.reshape(len(sums), -1, 2)


def offsets_of(sums: Iterable[tuple[int, Array]], ranges: int) -> Iterator[tuple[int, Arrays]]:
    """What each range's `ScoreBlock` is told, from `RangeRows.summed` of those that have rows."""
    by_range = dict(sums)
    downward = sorted(by_range, reverse=True)
    above = np.zeros_like(by_range[downward[0]])
    totals = sum((by_range[number] for number in downward), above)
    for number in reversed(range(ranges)):
        yield number, {"above": above, "totals": totals}
        above = above + by_range.get(number, 0)


class ScoreBlock(RangeRows):
    """The same from the highest score down.

    `above` and `totals` hold the weight in higher ranges and in all, by weighting, group and label.
    A list's only range needs no `offsets`.
    """

    def __init__(
        self,
        packing: Packing,
        score_list: int,
        part: int,
        pieces: Sequence[Arrays],
        offsets: Arrays | None = None,
    ) -> None:
        super().__init__(packing, pieces)
        self.score_list, self.is_logit = score_list, packing.score_lists[score_list].is_logit
        self.ranges = len(packing.score_lists[score_list].cuts) + 1
        self.is_highest = part == self.ranges - 1
        self.totals = self.summed() if offsets is None else offsets["totals"]
        self.above = np.zeros_like(self.totals) if offsets is None else offsets["above"]
        if pieces:
            order = np.argsort(self.rows["score"])[::-1]
            self.rows = {name: values[order] for name, values in self.rows.items()}

    def steps(self, slicing: int, weighting: int) -> Steps:
        group = self.groups(slicing)
        order = np.argsort(group, kind="stable") if f"group_{slicing}" in self.rows else slice(None)
        group, score, weights = group[order], self.rows["score"][order], self.weights(weighting)[order]
        positives = weights * self.rows["positive"][order]
        negatives = weights - positives
        firsts = np.flatnonzero(changes(score) | changes(group))
        if len(firsts) < len(score):
            group, score = group[firsts], score[firsts]
            positives, negatives = np.add.reduceat(positives, firsts), np.add.reduceat(negatives, firsts)
        starts = np.flatnonzero(changes(group))
        whole = self.packing.weights[weighting] is None
        fp, tp = (
            _running_sum(values, starts, self.above[weighting, group[starts], label], whole)
            for label, values in enumerate((negatives, positives))
        )
        return Steps(group, score, positives, negatives, tp, fp, starts, order, firsts)


def changes(values: Array) -> Array:
    """Where a run of equal values begins."""
    return np.concatenate([np.ones(min(len(values), 1), dtype=bool), values[1:] != values[:-1]])


def summed_by_cell(
    block: ScoreBlock, steps: Steps, runs: Array, weights: Sequence[Array], buckets: int
) -> tuple[Array, Array, list[Array]]:
    """Weights added up by run of steps, label and bucket: each cell's run, the other two in one, and sums.

    `runs` are where each begins, and `weights` are in the order of the steps. The first is 0 only if all are.
    """
    run_of_row = np.repeat(np.arange(len(runs)), np.diff(steps.firsts[runs], append=len(weights[0])))
    kinds = block.rows["positive"][steps.order] * buckets + block.rows["bucket"][steps.order]
    cells, sums = run_of_row * (2 * buckets) + kinds, list(weights)
    if len(runs) * 2 * buckets <= 8 * len(cells):  # or else they are too sparse to be worth merging
        sums = [np.bincount(cells, values) for values in weights]
        cells = np.flatnonzero(sums[0])
        sums = [values[cells] for values in sums]
    return cells // (2 * buckets), cells % (2 * buckets), sums


def _running_sum(values: Array, starts: Array, offsets: Array, whole: bool) -> Array:
    """Cumulative sums that begin again, from an offset, at each start."""
    lengths = np.diff(starts, append=len(values))
    if whole or len(starts) == 1:
        sums = np.cumsum(values)
        return sums + np.repeat(offsets - (sums[starts] - values[starts]), lengths)
    # Subtracting the groups before would drown a group of small weights in their rounding.
    sums = pd.Series(values).groupby(np.repeat(starts, lengths)).cumsum().to_numpy()
    return sums + np.repeat(offsets, lengths)
