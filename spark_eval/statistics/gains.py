"""The points that a gains table is made from: the top scores of a group, at fixed shares of its rows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from spark_eval.statistics.arrays import Array

GAINS_COLUMNS = ("share", "lowest_score", "rows", "positives")
"""Beside the group. The last two count from the top down to that share."""
BINS_OVERALL = (*range(1, 21), 25, 50, 100)
BINS_OF_SLICES = (1, 2, 4, 5, 10, 20)


def bin_ends(bins: Iterable[int]) -> Array:
    """The shares at which bins end, for each of these numbers of bins."""
    return np.unique(np.concatenate([np.arange(1, count + 1) / count for count in bins]))


SHARES_OVERALL, SHARES_OF_SLICES = bin_ends(BINS_OVERALL), bin_ends(BINS_OF_SLICES)
