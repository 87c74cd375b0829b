"""The groups in blocks, so that arrays by group, bucket and class stay small for any number of them."""

from __future__ import annotations

import numpy as np

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.data import Statistics
from spark_eval.statistics.groups import SLICING

_ENTRIES = 1_000_000  # of such an array, over all models; a metric needs some 30 of them at once
_FEWEST_OF_A_MODEL = 8_192  # below this, the time goes into Python's own overhead


def group_blocks(statistics: Statistics, entries_of_group: int) -> list[Array]:
    """Each block's groups, in order. The first block has all overall groups."""
    size = max(1, max(_ENTRIES // len(statistics.models), _FEWEST_OF_A_MODEL) // entries_of_group)
    is_slice = statistics.groups[SLICING].to_numpy() != 0
    starts = range(max(size, len(statistics.overall)), len(is_slice), size)
    return [np.sort(block) for block in np.split(np.argsort(is_slice, kind="stable"), starts)]
