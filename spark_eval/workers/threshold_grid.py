"""For a confident search: the counts between neighbouring candidate thresholds, by group, label and bucket."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_eval.engine.sorting.blocks import ScoreBlock, changes, summed_by_cell
from spark_eval.engine.sorting.packing import Arrays
from spark_eval.statistics.arrays import distinct_combinations

_CANDIDATES_PER_PART = 64


@dataclass(frozen=True)
class ThresholdGrid:
    """The candidate thresholds of each model.

    The first weighting counts rows, and the first slicing is overall.
    """

    depths: Sequence[Sequence[float]]  # for each model, how many rows each candidate flags
    groups: Sequence[int]  # the groups to count
    buckets: int


def count_between_thresholds(grid: ThresholdGrid, block: ScoreBlock) -> dict[int, Arrays]:
    """Returns two tables for each part of the grid.

    `scores` has the columns (candidate, its lowest score). `cells` has (candidate, group, label * buckets +
    bucket) and then a weight for each weighting. A tie that straddles a depth becomes a candidate of its own,
    so that both sides of a large tie are tried.
    """
    if block.is_empty:
        return {}
    overall, depths = block.steps(0, 0), grid.depths[block.score_list]
    after = overall.tp + overall.fp
    before = after - overall.positives - overall.negatives
    numbers = np.searchsorted(depths, before, "right") + np.searchsorted(depths, after, "right")
    last = np.flatnonzero(np.roll(changes(numbers), -1))
    candidates, lowest, tables = numbers[last], overall.score[last], []
    for slicing in range(len(block.packing.lookups)):
        steps = block.steps(slicing, 0) if slicing else overall
        candidate = candidates[np.searchsorted(-lowest, -steps.score)]
        runs = np.flatnonzero(changes(steps.group) | changes(candidate))
        weights = [block.weights(one)[steps.order] for one in range(len(block.packing.weights))]
        run, kind, sums = summed_by_cell(block, steps, runs, weights, grid.buckets)
        table = np.column_stack([candidate[runs[run]], steps.group[runs[run]], kind, *sums])
        tables.append(table[np.isin(table[:, 1], grid.groups)])
    found = {"scores": np.column_stack([candidates, lowest]), "cells": np.concatenate(tables)}
    return {
        part: {name: table[table[:, 0] // _CANDIDATES_PER_PART == part] for name, table in found.items()}
        for part in np.unique(candidates // _CANDIDATES_PER_PART).tolist()
    }


def merge_grid_counts(parts: list[Arrays]) -> Arrays:
    """Add up the parts, since the rows of one candidate may span many score ranges."""
    scores, cells = (np.concatenate([part[name] for part in parts]) for name in ("scores", "cells"))
    first, into = distinct_combinations(list(cells[:, :3].T.astype(np.int64)))
    sums = [np.bincount(into, weights) for weights in cells[:, 3:].T]
    return {"scores": scores, "cells": np.column_stack([cells[first, :3], *sums])}
