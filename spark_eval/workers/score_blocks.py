"""The steps of the sorted pass after packing. The rows of one score range are a block, which NumPy sorts.

A block's offsets say how much weight lies in the ranges above it. So it knows the exact confusion counts at
each of its scores, without seeing the other rows.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from spark_eval.statistics.arrays import Array
from spark_eval.workers.packing import (
    BUCKET,
    FINGERPRINT_LIST,
    OFFSETS,
    POSITIVE_ROW,
    Reduction,
    SortPlan,
    offsets_of,
)
from spark_eval.workers.row_encoding import Arrays, concatenate_tables, from_bytes, to_bytes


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


class GroupOrder(NamedTuple):
    """A block's rows in order of group, and within each from the highest score down."""

    order: Array | slice
    groups: Array  # those that have rows
    starts: Array  # where each of them begins
    firsts: Array  # where each distinct score of a group begins


class ScoreBlock:
    """One score list's rows in one score range, sorted from the highest score down.

    A weighting is an index into the plan's `weights`, and a slicing is one into its `lookups`. `above` and
    `totals` hold the weight in higher ranges and in all ranges, by weighting, group and label. They are the
    sum of the pieces' OFFSETS, which a list with only one range does not need.
    """

    def __init__(self, plan: SortPlan, score_list: int, part: int, pieces: Sequence[Arrays]) -> None:
        self.plan, self.score_list, self.part, self._fields = plan, score_list, part, plan.fields
        self.is_logit = plan.score_lists[score_list].is_logit
        self.ranges = len(plan.score_lists[score_list].cuts) + 1
        self.is_highest = part == self.ranges - 1
        self.rows = concatenate_tables(pieces)
        offsets = self.rows.pop(OFFSETS, None)
        self.is_empty = not self.rows
        if offsets is None:
            offsets = offsets_of(plan.totals(self.rows, np.array([len(self)])))
        of_groups = np.zeros((2, len(plan.weights), plan.groups, 2))
        np.add.at(
            np.moveaxis(of_groups, 2, 0), plan.groups_with_offsets, np.moveaxis(offsets.sum(axis=0), 2, 0)
        )
        self.above, self.totals = of_groups
        if self.is_empty:
            return
        order = np.argsort(self.rows["score"])[::-1]
        self.rows = {name: values[order] for name, values in self.rows.items()}
        self.positive = self._field(POSITIVE_ROW)
        self.bucket = self._field(BUCKET) if plan.with_buckets else np.zeros_like(self.positive)
        # Without ties each row is a step, whatever the slicing.
        self._each_row = np.arange(len(self)) if changes(self.rows["score"]).all() else None
        self._latest: dict[int, GroupOrder] = {}  # Only the latest slicing's is kept, to bound the memory.

    def __len__(self) -> int:
        return len(self.rows.get("score", ()))

    def _field(self, name: str | int) -> Array:
        return self._fields.read(name, self.rows, narrow=True)

    def given_weights(self, weighting: int) -> Array | None:
        """None if every row counts once."""
        return self.plan.weights_of(self.rows, weighting)

    def weights(self, weighting: int) -> Array:
        given = self.given_weights(weighting)
        return np.ones(len(self)) if given is None else given

    def label_and_bucket(self, buckets: int) -> Array:
        """label * buckets + bucket"""
        return self.positive if buckets == 1 else self.positive * np.uint8(buckets) + self.bucket

    def is_unweighted(self, weighting: int) -> bool:
        return self.plan.weights[weighting] is None

    def by_group(self, slicing: int) -> GroupOrder:
        if slicing not in self._latest:
            groups = self.plan.lookups[slicing].groups
            place = self._field(slicing) if len(groups) > 1 else np.zeros_like(self.positive)
            order = np.argsort(place, kind="stable") if len(groups) > 1 else slice(None)
            place, firsts = place[order], self._each_row
            begins = changes(place)
            starts = np.flatnonzero(begins)
            if firsts is None:
                firsts = np.flatnonzero(begins | changes(self.rows["score"][order]))
            self._latest = {slicing: GroupOrder(order, groups[place[starts]], starts, firsts)}
        return self._latest[slicing]

    def steps(self, slicing: int, weighting: int) -> RocSteps:
        """The ROC steps of every group of one slicing, under one weighting."""
        order, groups, starts, firsts = self.by_group(slicing)
        score, weights = self.rows["score"][order], self.weights(weighting)[order]
        positives = weights * self.positive[order]
        negatives = weights - positives
        if len(firsts) < len(score):
            score, starts = score[firsts], np.searchsorted(firsts, starts)
            positives, negatives = np.add.reduceat(positives, firsts), np.add.reduceat(negatives, firsts)
        fp, tp = (
            running_sum(values, starts, self.above[weighting, groups, label], self.is_unweighted(weighting))
            for label, values in enumerate((negatives, positives))
        )
        group = repeat_over_runs(groups, starts, len(score))
        return RocSteps(group, score, positives, negatives, tp, fp, starts, order, firsts)


def repeat_over_runs(values: Array, starts: Array, length: int) -> Array:
    """Repeat each value from its start up to the next one's."""
    return values if len(values) == length else np.repeat(values, np.diff(starts, append=length))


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
    run_of_row = repeat_over_runs(np.arange(len(runs)), steps.firsts[runs], len(block))
    kinds = block.label_and_bucket(buckets)[steps.order]
    cells, sums = run_of_row * (2 * buckets) + kinds, list(weights)
    if len(runs) * 2 * buckets <= 8 * len(cells):  # or else they are too sparse to be worth merging
        sums = [np.bincount(cells, values) for values in weights]
        cells = np.flatnonzero(sums[0])
        sums = [values[cells] for values in sums]
    return cells // (2 * buckets), cells % (2 * buckets), sums


def running_sum(values: Array, starts: Array, offsets: Array | int, whole: bool) -> Array:
    """Cumulative sums that restart from an offset at each of `starts`. `whole` says that all values are
    integers.
    """
    if whole or len(starts) == 1:
        sums = np.cumsum(values, dtype=np.int64 if whole else float)  # Integers take a fifth of the time.
        offsets = offsets - (sums[starts] - values[starts])
    else:  # Subtracting the earlier groups' total would lose a group of small weights to rounding.
        sums = pd.Series(values).groupby(repeat_over_runs(starts, starts, len(values))).cumsum().to_numpy()
    shifted = repeat_over_runs(offsets + np.zeros(len(starts)), starts, len(values))
    shifted += sums
    return shifted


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
    reductions: Sequence[Reduction] = ()

    @property
    def lists(self) -> int:
        """The number of score lists. Blobs with a higher number belong to a reduction."""
        return sum(len(plan.score_lists) for plan in self.plans)

    def summed(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """Step 1, for each range: its total weights."""
        number, part = _list_and_part(pieces)
        if number == FINGERPRINT_LIST:
            return pieces
        if number >= self.lists:
            return pieces[:0]
        rows = concatenate_tables(_unpacked(pieces, without="score"))
        totals = self.plans[self._locate(number)[0]].totals(rows, np.array([len(next(iter(rows.values())))]))
        return _packed(number, [(part, {"totals": totals})])

    def offsets(self, sums: pd.DataFrame) -> pd.DataFrame:
        """Step 2, for each list: the offsets of each of its ranges."""
        number, _ = _list_and_part(sums)
        if number == FINGERPRINT_LIST:
            return sums.assign(part=1)
        plan_index, list_index = self._locate(number)
        found = concatenate_tables(_unpacked(sums))["totals"]
        totals = np.zeros((len(self.plans[plan_index].score_lists[list_index].cuts) + 1, *found.shape[1:]))
        totals[sums["part"].to_numpy()] = found
        return _packed(number, ((part, {OFFSETS: own[None]}) for part, own in enumerate(offsets_of(totals))))

    def processed(self, pieces: pd.DataFrame, offsets: pd.DataFrame | None = None) -> pd.DataFrame:
        """Step 3, for each range: sort it, and apply the caller's function."""
        either = pieces if len(pieces) or offsets is None else offsets
        number, part = _list_and_part(either)
        if number == FINGERPRINT_LIST:
            return either
        if number >= self.lists:
            reduced = self.reductions[number - self.lists].reduce(_unpacked(pieces))
            return _packed(number, [(part, reduced)], is_for_driver=True)
        plan_index, list_index = self._locate(number)
        arrays = _unpacked(pieces) + ([] if offsets is None else _unpacked(offsets))
        results = self.block_functions[plan_index](
            ScoreBlock(self.plans[plan_index], list_index, part, arrays)
        )
        return _packed(number, results.items(), is_for_driver=self.merge_functions[plan_index] is None)

    def merged(self, parts: pd.DataFrame) -> pd.DataFrame:
        """Step 4, for each part: merge what the ranges gave."""
        number, part = _list_and_part(parts)
        merge = self.merge_functions[self._locate(number)[0]] if 0 <= number < self.lists else None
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


def _unpacked(blobs: pd.DataFrame, without: str | None = None) -> list[Arrays]:
    return [from_bytes(blob, without) for blob in blobs["blob"].tolist()]


def _packed(number: int, parts: Iterable[tuple[int, Arrays]], is_for_driver: bool = False) -> pd.DataFrame:
    """Serialize the parts. Those for the driver are compressed, since for small slices they are
    mostly zeros.
    """
    blobs = ((part, to_bytes(arrays)) for part, arrays in parts)
    rows = [(number, part, zlib.compress(blob, 1) if is_for_driver else blob) for part, blob in blobs]
    return pd.DataFrame(rows, columns=["list", "part", "blob"])
