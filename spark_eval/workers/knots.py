"""The knots of a sorted block: the scores that are kept as a period's rank summary, with the exact weights at
them.

See statistics/sketches.py for the stored form.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import POSITIVE
from spark_eval.workers.packing import rows_where
from spark_eval.workers.row_encoding import Arrays
from spark_eval.workers.score_blocks import RocSteps, ScoreBlock

# How many times finer than the jackknife's levels the knots are. A slice has some 700, and overall 2,000.
FINENESS_OF_SLICES, FINENESS_OVERALL = 6, 16
OF_EACH_WEIGHTING = ("negatives", "positives", "fp", "tp", "tied", "bin", "bin_of_gap")
"""The columns of the table `knots`, after the group and the score."""


class QuantileKnots(NamedTuple):
    """The columns of the table "knots" for a drift column."""

    group: Array
    value: Array
    rows: Array  # at this value
    at_or_above: Array


_TOP_LEVELS, _LEVELS_PER_BIN = 32, 4
_MAX_IN_BUCKET = 2**16 - 1
_EVEN_LEVELS, _LEVELS_PER_LOGIT = 1024, 16


def coarse_bin(fine_bin: Array) -> Array:
    """Map a bin of the jackknife's histogram to a stored one. The top bins stay fine, since most cuts lie
    there.
    """
    level = fine_bin // 2
    return np.minimum(level, _TOP_LEVELS + (level - _TOP_LEVELS) // _LEVELS_PER_BIN + 1)


def knots_of(
    block: ScoreBlock,
    steps: Sequence[RocSteps],
    crosses: Sequence[Array],
    levels: Sequence[tuple[Array, Array]],
) -> Array:
    """The table of knots: the group, the score, and OF_EACH_WEIGHTING for each weighting.

    Each argument has an entry per weighting. `crosses` marks the steps that cross a fine level, and `levels`
    are the jackknife's.
    """
    is_knot = np.zeros(len(steps[0].score), dtype=bool)
    for step, crossing, (before, after) in zip(steps, crosses, levels, strict=True):
        is_knot |= crossing | (before != after) | _is_first_of_a_label(step)
    kept = np.flatnonzero(is_knot)
    columns = [steps[0].group[kept], steps[0].score[kept]]
    for weighting, (step, (before, after)) in enumerate(zip(steps, levels, strict=True)):
        first_rows = step.firsts[kept] if isinstance(step.order, slice) else step.order[step.firsts[kept]]
        tied = np.maximum(
            step.negatives[kept] + step.positives[kept] - block.weights(weighting)[first_rows], 0
        )
        columns += [step.negatives[kept], step.positives[kept], step.fp[kept], step.tp[kept], tied]
        columns += [coarse_bin(before[kept] + after[kept]), coarse_bin(2 * before[kept])]
    return np.column_stack(columns)


def _is_first_of_a_label(steps: RocSteps) -> Array:
    """Mark each label's highest score, to keep it as a knot. Its lowest is already kept."""
    positive, negative = (
        (weights > 0) & (through <= weights)
        for weights, through in ((steps.positives, steps.tp), (steps.negatives, steps.fp))
    )
    return positive | negative


def by_coarse_bin(pairs: Array, histograms: Array) -> Arrays:
    """Compress the jackknife's histograms for storage. They are by (group, weighting), label, bucket and bin.

    "bins" has the group, the weighting and the bin for each row of "by_bucket".
    """
    starts = np.unique(coarse_bin(np.arange(histograms.shape[-1])), return_index=True)[1]
    weights = np.moveaxis(np.add.reduceat(histograms, starts, axis=-1), -1, 1)
    pair, number = np.nonzero(weights.any(axis=(2, 3)))
    weights = weights[pair, number]
    largest = weights.max(axis=-1, keepdims=True)
    fits = (largest <= _MAX_IN_BUCKET) & (weights == np.rint(weights)).all(axis=-1, keepdims=True)
    scaled = np.where(fits, weights, np.rint(weights / np.where(fits, 1, largest) * _MAX_IN_BUCKET))
    return {
        "bins": np.column_stack([pairs[pair], number]),
        "by_bucket": scaled.astype(np.uint16).reshape(len(pair), 2 * histograms.shape[2]),
    }


def quantile_knots(block: ScoreBlock) -> dict[int, Arrays]:
    """The block's table of `QuantileKnots`.

    Null is sorted as infinity, and is the block's only negative. Among the other values, knots are a
    thousandth of the rows apart, and closer toward both ends.
    """
    if block.is_empty:
        return {}
    steps = block.steps(0, 0)
    total = np.maximum(block.totals[0, steps.group, POSITIVE], 1)

    def level(above: Array) -> Array:
        logit = np.log((above + 0.5) / (total - above + 0.5))
        return np.floor(above * _EVEN_LEVELS / total) + np.floor(logit * _LEVELS_PER_LOGIT)

    kept = np.flatnonzero((level(steps.tp - steps.positives) != level(steps.tp)) | (steps.negatives > 0))
    columns = QuantileKnots(steps.group, steps.score, steps.positives + steps.negatives, steps.tp + steps.fp)
    return {0: {"knots": np.column_stack(rows_where(columns, kept))}}
