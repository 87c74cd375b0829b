"""In Python workers: what a sorted block adds to ranking metrics, their intervals and their curves.

Everything kept is a table of floats whose first column is the group, so parts join by concatenation.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spark_eval.engine.blocks import Array, Arrays, Block, Steps
from spark_eval.metrics.losses import CALIBRATION_BINS, inner_bin_edges
from spark_eval.metrics.statistics import Ranks, ratio

GROUPS_PER_PART = 64
BINS = 256
_POSITIVE_LEVELS, _NEGATIVE_LEVELS, _TOP_LEVELS = 64, 32, 31
_NOISE = 1e-12


@dataclass(frozen=True)
class Wanted:
    metrics: frozenset[str]  # fields of Ranks
    rows: int
    buckets: int = 1  # more than one asks for the jackknife
    curve_slicings: int = 0  # how many slicings get curves, from the first
    curve_weighting: int = 0


def visit(wanted: Wanted, block: Block) -> dict[int, Arrays]:
    if block.is_empty:
        return {}
    found: list[Arrays] = []
    for weighting, totals in enumerate(block.totals):
        for slicing in range(len(block.packing.lookups)):
            steps = block.steps(slicing, weighting)
            tables = {"summary": _summary(wanted, steps, weighting, totals)}
            curves = slicing < wanted.curve_slicings and weighting == wanted.curve_weighting
            if curves or wanted.buckets > 1:
                before, after = _levels(steps, totals, wanted.rows)
            if wanted.buckets > 1:
                tables["histogram"] = _histogram(block, steps, weighting, before + after, wanted.buckets)
            if curves:
                tables |= {
                    "points": _points(steps, totals, before != after),
                    "calibration": _calibration(steps),
                }
            found.append(tables)
    return _in_parts(joined(found)) if wanted.buckets > 1 else {0: joined(found)}


def joined(parts: list[Arrays]) -> Arrays:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([part[name] for part in parts if name in part]) for name in names}


def _in_parts(tables: Arrays) -> dict[int, Arrays]:
    parts: dict[int, Arrays] = {}
    for name, table in tables.items():
        numbers = table[:, 0].astype(int) // GROUPS_PER_PART
        order = np.argsort(numbers, kind="stable")
        present, starts = np.unique(numbers[order], return_index=True)
        for number, piece in zip(present.tolist(), np.split(table[order], starts[1:]), strict=False):
            parts.setdefault(number, {})[name] = piece
    return parts


def _ordered_pairs(positives: Array, negatives: Array, tp: Array) -> Array:
    return negatives * (tp - positives / 2)


def _precisions(positives: Array, tp: Array, fp: Array) -> Array:
    return positives * (tp / np.maximum(tp + fp, np.finfo(float).tiny))


def _summary(wanted: Wanted, steps: Steps, weighting: int, totals: Array) -> Array:
    """Group, weighting, its negatives and positives; two sums; and three maxima."""
    groups = steps.group[steps.starts]
    table = np.zeros((len(groups), 9))
    table[:, 0], table[:, 1], table[:, 2:4] = groups, weighting, totals[groups]
    if "roc_auc" in wanted.metrics:
        table[:, 4] = np.add.reduceat(
            _ordered_pairs(steps.positives, steps.negatives, steps.tp), steps.starts
        )
    if "average_precision" in wanted.metrics:
        table[:, 5] = np.add.reduceat(_precisions(steps.positives, steps.tp, steps.fp), steps.starts)
    if "ks" in wanted.metrics:
        gaps = ratio(steps.tp, totals[steps.group, 1]) - ratio(steps.fp, totals[steps.group, 0])
        table[:, 6] = np.fmax.reduceat(np.abs(gaps), steps.starts)
    if "median" in wanted.metrics:
        # The highest values with half the weight, and with more than half, at or above them.
        for column, share in ((7, 0.5 - _NOISE), (8, 0.5 + _NOISE)):
            reached = steps.tp >= share * totals[steps.group, 1]
            table[:, column] = np.maximum.reduceat(steps.score * reached, steps.starts)
    return table


def finished(
    by_class: Mapping[int, Arrays], weighting: int, shape: tuple[int, int, int]
) -> tuple[Ranks, Ranks]:
    """On the driver: a model's exact values by group and class, and by group, bucket left out and class."""
    groups, buckets, classes = shape
    merged, shifts = np.zeros((groups, classes, 7)), np.zeros((groups, 2 * buckets, classes))
    for class_, tables in by_class.items():
        for name in tables.keys() & {"summary", "shifts"}:
            own = tables[name][tables[name][:, 1] == weighting]
            group = own[:, 0].astype(int)
            if name == "shifts":
                shifts[group, :, class_] = own[:, 2:]
            else:
                merged[group, class_, :2] = own[:, 2:4]
                np.add.at(merged[:, class_, 2:4], group, own[:, 4:6])
                np.fmax.at(merged[:, class_, 4:], group, own[:, 6:])
    negatives, positives, pairs, precisions, ks, upper, lower = np.moveaxis(merged, -1, 0)
    auc = np.minimum(ratio(pairs, positives * negatives), 1)
    precision = np.minimum(ratio(precisions, positives), 1)
    ks = np.where(positives * negatives > 0, ks, np.nan)
    median = np.where(positives > 0, (upper + lower) / 2, np.nan)
    moved = auc[:, None] + shifts[:, :buckets], precision[:, None] + shifts[:, buckets:]
    return Ranks(auc, precision, ks, median), Ranks(*moved, ks[:, None], median[:, None])


def _levels(steps: Steps, totals: Array, rows: int) -> tuple[Array, Array]:
    """How far down its group's ranking each step begins and ends, on a scale that is finest at the top."""
    shares = 1 / np.maximum(np.column_stack([totals, totals.sum(axis=1)]), 1e-300)

    def level(group: Array, tp: Array, fp: Array) -> Array:
        depth = np.log(np.maximum((tp + fp) * shares[group, 2], 1 / (rows + 1))) / np.log(rows + 1)
        return (
            (tp * shares[group, 1] * _POSITIVE_LEVELS + 1e-9).astype(np.int32)
            + (fp * shares[group, 0] * _NEGATIVE_LEVELS + 1e-9).astype(np.int32)
            + ((1 + depth) * _TOP_LEVELS + 1e-9).astype(np.int32)
        )

    after, first = level(steps.group, steps.tp, steps.fp), steps.starts
    before = np.roll(after, 1)
    before[first] = level(
        steps.group[first], steps.tp[first] - steps.positives[first], steps.fp[first] - steps.negatives[first]
    )
    return before, after


def _histogram(block: Block, steps: Steps, weighting: int, bins: Array, buckets: int) -> Array:
    """Group, weighting, cell (label, bucket and bin) and weight. A step that crosses a level is a bin."""
    weights = block.weights(weighting)[steps.order]
    runs = np.flatnonzero(np.diff(steps.group.astype(np.int64) * BINS + bins, prepend=-1))
    run_of_row = np.repeat(np.arange(len(runs)), np.diff(steps.firsts[runs], append=len(weights)))
    kinds = block.rows["positive"][steps.order] * buckets + block.rows["bucket"][steps.order]
    cells = run_of_row * (2 * buckets) + kinds
    if len(runs) * 2 * buckets > 8 * len(cells):  # too sparse to be worth merging
        found, sums = cells, weights
    else:
        sums = np.bincount(cells, weights)
        found = np.flatnonzero(sums)
        sums = sums[found]
    step = runs[found // (2 * buckets)]
    cell = found % (2 * buckets) * BINS + np.minimum(bins[step], BINS - 1)
    return np.column_stack([steps.group[step], np.full(len(step), weighting), cell, sums])


def with_jackknife(buckets: int, parts: list[Arrays]) -> Arrays:
    """Turns the histogram into `shifts`: group, weighting, and how AUC, then AP, move without a bucket."""
    tables = joined(parts)
    histogram = tables.pop("histogram", np.zeros((0, 4)))
    pairs, index = np.unique((histogram[:, 0] * 1024 + histogram[:, 1]).astype(int), return_inverse=True)
    size = 2 * buckets * BINS
    dense = np.bincount(index * size + histogram[:, 2].astype(int), histogram[:, 3], len(pairs) * size)
    shifts = np.zeros((len(pairs), 2 * buckets))
    for row, counts in zip(shifts, dense.reshape(-1, 2, buckets, BINS), strict=True):
        counts = counts[..., counts.any(axis=(0, 1))]
        whole = counts.sum(axis=1, keepdims=True)
        row[:] = np.ravel(_areas(whole - counts) - _areas(whole))
    return tables | {"shifts": np.column_stack([pairs // 1024, pairs % 1024, shifts])}


def _areas(counts: Array) -> Array:
    negatives, positives = counts
    fp, tp = np.cumsum(counts, axis=-1)
    all_negatives, all_positives = counts.sum(axis=-1)
    auc = ratio(_ordered_pairs(positives, negatives, tp).sum(axis=-1), all_positives * all_negatives)
    return np.array([auc, ratio(_precisions(positives, tp, fp).sum(axis=-1), all_positives)])


def _points(steps: Steps, totals: Array, keep: Array) -> Array:
    """Group, threshold, false positive rate, recall and precision: exact points, a few of them."""
    group, tp, fp = steps.group[keep], steps.tp[keep], steps.fp[keep]
    rates = np.minimum([ratio(fp, totals[group, 0]), ratio(tp, totals[group, 1]), ratio(tp, tp + fp)], 1)
    return np.column_stack([group, steps.score[keep], *rates])


def _calibration(steps: Steps) -> Array:
    """Group, bin, weight, positive weight and weighted score, which is NaN for a score outside 0 to 1."""
    bins = np.searchsorted(inner_bin_edges(CALIBRATION_BINS), steps.score)
    runs = np.flatnonzero(np.diff(steps.group.astype(np.int64) * CALIBRATION_BINS + bins, prepend=-1))
    weights = steps.positives + steps.negatives
    scores = np.where((steps.score >= 0) & (steps.score <= 1), steps.score, np.nan)
    sums = [np.add.reduceat(values, runs) for values in (weights, steps.positives, weights * scores)]
    return np.column_stack([steps.group[runs], bins[runs], *sums])
