"""For a confident search: the counts between candidate thresholds, by group, label and bucket."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_eval.statistics.arrays import Array, distinct_combinations
from spark_eval.workers.packing import Arrays
from spark_eval.workers.score_blocks import ScoreBlock, changes, sum_by_label_and_bucket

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
