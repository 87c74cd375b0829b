"""AUC and its jackknife, from each row's placement: the share of the other label's weight that scores higher.

A tie counts half. The negatives' mean placement is the AUC, and the positives' is 1 minus that. DeLong's test
rests on the same values. Each score range finds the placements among its own rows, so it needs no offsets.

The `sums` of groups have the last axes (weight, weighted placement), label and bucket.
"""

from __future__ import annotations

import numpy as np

from spark_eval.statistics.arrays import Array, ratio, sum_of_others
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.workers.score_blocks import ScoreBlock, repeat_over_runs, running_sum


def placement_sums(
    block: ScoreBlock, slicing: int, weighting: int, buckets: int
) -> tuple[Array, Array, Array]:
    """The block's groups, some cells by group, label and bucket, and the two sums of each cell.

    If most cells are empty, it gives only the others.
    """
    order, groups, starts, firsts = block.by_group(slicing)
    kinds, weights = block.label_and_bucket(buckets)[order], block.given_weights(weighting)
    weights = None if weights is None else weights[order]

    def above_others(has_label: Array) -> Array:
        """The weight of one label above each row of the other, and 0 in its own rows."""
        of_label = has_label if weights is None else weights * has_label
        above = running_sum(of_label, starts, 0, block.is_unweighted(weighting))
        if len(firsts) < len(block):
            before, after = above[firsts] - of_label[firsts], above[np.append(firsts[1:], 0) - 1]
            above = repeat_over_runs((before + after) / 2, firsts, len(block))
        above *= ~has_label  # in place of np.where, since the processor cannot predict a branch on the label
        return above

    above = above_others(kinds >= buckets)
    above += above_others(kinds < buckets)
    cell_of_row = repeat_over_runs(np.arange(len(groups)) * 2 * buckets, starts, len(block))
    cell_of_row += kinds
    if len(groups) * buckets > len(block):
        cells, cell_of_row = np.unique(cell_of_row, return_inverse=True)
    else:
        cells = np.arange(len(groups) * 2 * buckets)
    by_cell, labels = np.bincount(cell_of_row, weights, len(cells)), cells // buckets
    totals = np.bincount(labels, by_cell, 2 * len(groups))
    of_other = np.where(totals > 0, totals, 1)[labels ^ 1]
    if weights is None:
        placed = np.bincount(cell_of_row, above, len(cells)) / of_other
    else:  # Dividing first avoids a product of two weights, which could overflow.
        placed = np.bincount(cell_of_row, above / of_other[cell_of_row] * weights, len(cells))
    return groups, cells, np.stack([by_cell, placed])


def over_all_ranges(sums: Array, starts: Array) -> Array:
    """Combine the sums of each group's ranges, which run from the highest down and begin at `starts`."""
    weights, placed = np.moveaxis(sums, 1, 0)
    others = weights.sum(axis=-1)[:, ::-1]
    through = np.column_stack([running_sum(of_label, starts, 0, whole=False) for of_label in others.T])
    totals = through[repeat_over_runs(np.append(starts[1:], len(sums)) - 1, starts, len(sums))]
    above = (through - others)[..., None] + np.nan_to_num(ratio(placed, weights)) * others[..., None]
    shares = np.nan_to_num(ratio(above, totals[..., None]))
    return np.add.reduceat(np.stack([weights, weights * shares], axis=1), starts)


def auc_shifts(sums: Array) -> Array:
    """How AUC moves without each bucket: by as much as the mean placements of both labels do, together.

    This is the jackknife, but for how the pairs within a bucket differ from what their placements predict.
    """
    weights, placed = np.moveaxis(sums, -3, 0)
    whole = ratio(placed.sum(axis=-1, keepdims=True), weights.sum(axis=-1, keepdims=True))
    shifts = ratio(sum_of_others(placed), sum_of_others(weights)) - whole
    return shifts[..., NEGATIVE, :] - shifts[..., POSITIVE, :]
