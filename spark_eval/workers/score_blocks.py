"""The steps of the sorted pass after packing. The rows of one score range are a block, which NumPy sorts.

Every block is told how much weight lies in the ranges above it. So it knows the exact confusion counts at
each of its scores, without seeing the other rows.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spark_eval.statistics.arrays import Array
from spark_eval.workers.packing import FINGERPRINT_LIST, Arrays, SortPlan, from_bytes, to_bytes


@dataclass(frozen=True)
class RocSteps:
    """The steps of the ROC curves in a block: one entry per group and distinct score, from the highest score
    down.
    """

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
    """One score list's rows in one score range, in any order.

    A weighting is an index into the plan's `weights`, and a slicing is one into its `lookups`.
    """

    def __init__(self, plan: SortPlan, pieces: Sequence[Arrays]) -> None:
        self.plan, self.is_empty = plan, not pieces
        names = pieces[0] if pieces else ()
        self.rows = {name: np.concatenate([piece[name] for piece in pieces]) for name in names}

    def groups(self, slicing: int) -> Array:
        if f"group_{slicing}" in self.rows:
            return self.rows[f"group_{slicing}"]
        return np.repeat(from_bytes(self.plan.lookups[slicing].table)["groups"], len(self.rows["score"]))

    def weights(self, weighting: int) -> Array:
        name = f"weight_{weighting}" if self.plan.weights[weighting] else "count"
        return self.rows[name] if name in self.rows else np.ones(len(self.rows["score"]))

    def summed(self) -> Array:
        """The total weight by weighting, group and label."""
        sums = np.zeros((len(self.plan.weights), 2 * self.plan.groups))
        for slicing in range(0 if self.is_empty else len(self.plan.lookups)):
            cells = self.groups(slicing).astype(np.intp) * 2 + self.rows["positive"]
            for weighting, weighting_sums in enumerate(sums):
                weighting_sums += np.bincount(cells, self.weights(weighting), len(weighting_sums))
        return sums.reshape(len(sums), -1, 2)


def offsets_of(sums: Iterable[tuple[int, Array]], ranges: int) -> Iterator[tuple[int, Arrays]]:
    """For each range, the weight in the ranges above it and in all, from each range's `RangeRows.summed`."""
    by_range = dict(sums)
    downward = sorted(by_range, reverse=True)
    above = np.zeros_like(by_range[downward[0]])
    totals = sum((by_range[number] for number in downward), above)
    for number in reversed(range(ranges)):
        yield number, {"above": above, "totals": totals}
        above = above + by_range.get(number, 0)


class ScoreBlock(RangeRows):
    """The rows of one score range, sorted from the highest score down.

    `above` and `totals` hold the weight in higher ranges and in all ranges, by weighting, group and label. A
    list that has only one range needs no `offsets`.
    """

    def __init__(
        self,
        plan: SortPlan,
        score_list: int,
        part: int,
        pieces: Sequence[Arrays],
        offsets: Arrays | None = None,
    ) -> None:
        super().__init__(plan, pieces)
        self.score_list, self.is_logit = score_list, plan.score_lists[score_list].is_logit
        self.ranges = len(plan.score_lists[score_list].cuts) + 1
        self.is_highest = part == self.ranges - 1
        self.totals = self.summed() if offsets is None else offsets["totals"]
        self.above = np.zeros_like(self.totals) if offsets is None else offsets["above"]
        if pieces:
            order = np.argsort(self.rows["score"])[::-1]
            self.rows = {name: values[order] for name, values in self.rows.items()}

    def steps(self, slicing: int, weighting: int) -> RocSteps:
        """The ROC steps of every group of one slicing, under one weighting."""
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
        whole = self.plan.weights[weighting] is None
        fp, tp = (
            _running_sum(values, starts, self.above[weighting, group[starts], label], whole)
            for label, values in enumerate((negatives, positives))
        )
        return RocSteps(group, score, positives, negatives, tp, fp, starts, order, firsts)


def changes(values: Array) -> Array:
    """A mask of the positions at which a run of equal values begins."""
    return np.concatenate([np.ones(min(len(values), 1), dtype=bool), values[1:] != values[:-1]])


def sum_by_label_and_bucket(
    block: ScoreBlock, steps: RocSteps, runs: Array, weights: Sequence[Array], buckets: int
) -> tuple[Array, Array, list[Array]]:
    """Sum each of `weights` by run of steps, label and bucket.

    `runs` has the first step of each run, and `weights` are in the order of the steps. Returns each cell's
    run, its `label * buckets + bucket`, and the sums. Cells in which the first weight is 0 may be left out.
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
    """Cumulative sums that restart from an offset at each of `starts`. `whole` says that all values are
    integers.
    """
    lengths = np.diff(starts, append=len(values))
    if whole or len(starts) == 1:
        sums = np.cumsum(values)
        return sums + np.repeat(offsets - (sums[starts] - values[starts]), lengths)
    # Subtracting the earlier groups' total would lose a group of small weights to rounding.
    sums = pd.Series(values).groupby(np.repeat(starts, lengths)).cumsum().to_numpy()
    return sums + np.repeat(offsets, lengths)


BlockFunction = Callable[[ScoreBlock], Mapping[int, Arrays]]
"""Computes small tables from a sorted block, in numbered parts."""
MergeFunction = Callable[[list[Arrays]], Arrays]
"""Merges the parts of one list that have the same number."""


@dataclass(frozen=True)
class BlockTasks:
    """The functions for `applyInPandas`. Each takes and returns blobs, and passes fingerprints through."""

    plans: Sequence[SortPlan]
    block_functions: Sequence[BlockFunction]
    merge_functions: Sequence[MergeFunction | None]

    def summed(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """Step 1, for each range: its total weights."""
        number, part = _list_and_part(pieces)
        if number == FINGERPRINT_LIST:
            return pieces
        rows = RangeRows(self.plans[self._locate(number)[0]], _unpacked(pieces))
        return _packed(number, [(part, {"sums": rows.summed()})])

    def offsets(self, sums: pd.DataFrame) -> pd.DataFrame:
        """Step 2, for each list: the weight above each of its ranges."""
        number, _ = _list_and_part(sums)
        if number == FINGERPRINT_LIST:
            return sums.assign(part=1)
        plan_index, list_index = self._locate(number)
        by_range = zip(sums["part"].tolist(), (arrays["sums"] for arrays in _unpacked(sums)), strict=True)
        return _packed(
            number, offsets_of(by_range, len(self.plans[plan_index].score_lists[list_index].cuts) + 1)
        )

    def processed(self, pieces: pd.DataFrame, offsets: pd.DataFrame | None = None) -> pd.DataFrame:
        """Step 3, for each range: sort it, and apply the caller's function."""
        either = pieces if len(pieces) or offsets is None else offsets
        number, part = _list_and_part(either)
        if number == FINGERPRINT_LIST:
            return either
        plan_index, list_index = self._locate(number)
        block_offsets = _unpacked(offsets)[0] if offsets is not None and len(offsets) else None
        results = self.block_functions[plan_index](
            ScoreBlock(self.plans[plan_index], list_index, part, _unpacked(pieces), block_offsets)
        )
        return _packed(number, results.items(), is_for_driver=self.merge_functions[plan_index] is None)

    def merged(self, parts: pd.DataFrame) -> pd.DataFrame:
        """Step 4, for each part: merge what the ranges gave."""
        number, part = _list_and_part(parts)
        merge = None if number == FINGERPRINT_LIST else self.merge_functions[self._locate(number)[0]]
        if merge is None:
            return parts
        return _packed(number, [(part, merge(_unpacked(parts)))], is_for_driver=True)

    def _locate(self, number: int) -> tuple[int, int]:
        """The index of a list's plan, and the list's index in that plan."""
        for plan_index, plan in enumerate(self.plans):
            if number < len(plan.score_lists):
                return plan_index, number
            number -= len(plan.score_lists)
        raise IndexError(number)


def _list_and_part(blobs: pd.DataFrame) -> tuple[int, int]:
    return int(blobs["list"].iloc[0]), int(blobs["part"].iloc[0])


def _unpacked(blobs: pd.DataFrame) -> list[Arrays]:
    return [from_bytes(blob) for blob in blobs["blob"].tolist()]


def _packed(number: int, parts: Iterable[tuple[int, Arrays]], is_for_driver: bool = False) -> pd.DataFrame:
    """Serialize the parts. Those for the driver are compressed, since for small slices they are
    mostly zeros.
    """
    blobs = ((part, to_bytes(arrays)) for part, arrays in parts)
    rows = [(number, part, zlib.compress(blob, 1) if is_for_driver else blob) for part, blob in blobs]
    return pd.DataFrame(rows, columns=["list", "part", "blob"])
