"""What a sorted block contributes to AUC and the other ranking metrics, to their intervals and to the curves.

Every result is a 2-D array of floats whose first column is the group, so the blocks' results join by
concatenation. A NamedTuple names the columns of each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from spark_eval.metrics.classification import CALIBRATION_BINS, inner_bin_edges
from spark_eval.statistics.arrays import Array, distinct_combinations, ratio
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.statistics.curves import SHARES_OF_SLICES, SHARES_OVERALL
from spark_eval.statistics.measures import Term
from spark_eval.statistics.ranks import AVERAGE_PRECISION, KS, MEDIAN, ROC_AUC
from spark_eval.workers.cuts import (
    CutCandidates,
    CutSet,
    Segments,
    cut_candidates,
    gains_points,
    replicates_at_cuts,
    segments_of,
)
from spark_eval.workers.knots import FINENESS_OF_SLICES, FINENESS_OVERALL, by_coarse_bin, knots_of
from spark_eval.workers.packing import columns_of
from spark_eval.workers.placements import auc_shifts, over_all_ranges, placement_sums
from spark_eval.workers.row_encoding import Arrays, concatenate_tables
from spark_eval.workers.score_blocks import RocSteps, ScoreBlock, changes, sum_by_label_and_bucket

_MAX_GROUPS_PER_PART = 64
_GROUP_RANGES_PER_PART = 2_048  # One task merges a part, and each group of each range brings it about 4 KB.
_MAX_WEIGHTINGS = 1024
BINS = 256
OF_ROWS = 0
"""The index of the rows' own weighting, which places the cuts and weighs the curves and the gains."""
_POSITIVE_LEVELS, _NEGATIVE_LEVELS, _TOP_LEVELS = 64, 32, 31
_NOISE = 1e-12
StepsOf = Callable[[int], RocSteps]
"""Gives the ROC steps under a weighting."""


@dataclass(frozen=True)
class RankRequest:
    """What the blocks are to compute."""

    terms: frozenset[Term]
    rows: int
    buckets: int = 1  # more than one asks for the jackknife
    curve_slicings: int = 0  # how many slicings get curves, from the first
    gains_slicings: int = 0
    cut_sets: tuple[CutSet, ...] = ()
    without_terms: frozenset[int] = frozenset()  # weightings that only cuts, curves or gains need
    keeps_summary: bool = False

    @property
    def slicings_with_offsets(self) -> int | None:
        """How many slicings need the weight in higher ranges, from the first. None for all."""
        if self.terms - {ROC_AUC} or self.cut_sets or self.keeps_summary:
            return None
        return max(self.curve_slicings, self.gains_slicings)


class RangeSummary(NamedTuple):
    """The columns of the table `summary`, which has a row per group, weighting and score range."""

    group: Array
    weighting: Array
    negatives: Array  # the group's weight over all ranges, like the next
    positives: Array
    ordered_pairs: Array  # added up over the ranges, like the next
    precisions: Array
    largest_gap: Array  # the largest over the ranges, like the next two
    upper_median: Array  # the highest score with half the weight at or above it
    lower_median: Array  # the same with more than half


class BucketHistogram(NamedTuple):
    """The columns of the table "histogram", for the jackknife of average precision, and for periods."""

    group: Array
    weighting: Array
    cell: Array  # (label * buckets + bucket) * BINS + bin
    weight: Array


def shifts_table(term: Term) -> str:
    """The name of the table with the group, the weighting, and how far the term moves without each bucket."""
    return f"shifts of {term.name}"


class CurvePoints(NamedTuple):
    """The columns of the table "points"."""

    group: Array
    threshold: Array
    false_positive_rate: Array
    recall: Array
    precision: Array


def summarize_block(request: RankRequest, block: ScoreBlock) -> dict[int, Arrays]:
    """The block's tables. With intervals they come in parts by group, so that tasks can merge them side by
    side.
    """
    if block.is_empty:
        return {}
    slicing_tables = [
        tables for slicing in range(len(block.plan.lookups)) for tables in _tables(request, block, slicing)
    ]
    return (
        _in_parts(concatenate_tables(slicing_tables), block.ranges)
        if request.buckets > 1
        else {0: concatenate_tables(slicing_tables)}
    )


def _tables(request: RankRequest, block: ScoreBlock, slicing: int) -> Iterator[Arrays]:
    """All the tables that the request asks for, for one slicing."""
    steps_of = cache(partial(block.steps, slicing))
    levels_of = cache(lambda weighting: levels(steps_of(weighting), block.totals[weighting], request.rows))
    cut_steps: list[Array] = []
    yield from metric_sums(request, steps_of, block.totals, cut_steps)
    yield from curve_tables(request, steps_of, block.totals, slicing, block.is_logit)
    weightings = range(len(block.totals))
    for weighting in set(weightings) - request.without_terms if ROC_AUC in request.terms else ():
        yield _placements(block, slicing, weighting, request.buckets)
    if request.keeps_summary:
        fineness, steps = FINENESS_OF_SLICES if slicing else FINENESS_OVERALL, list(map(steps_of, weightings))
        crosses = [
            np.not_equal(*levels(steps[index], block.totals[index], request.rows, fineness))
            for index in weightings
        ]
        yield {"knots": knots_of(block, steps, crosses, list(map(levels_of, weightings)))}
    if request.buckets == 1:
        return
    for weighting in weightings:
        if request.keeps_summary or (
            AVERAGE_PRECISION in request.terms and weighting not in request.without_terms
        ):
            bins = np.add(*levels_of(weighting))
            yield {"histogram": _histogram(block, steps_of(weighting), weighting, bins, request.buckets)}
    for number, cut_set in enumerate(request.cut_sets):
        placed, bins = steps_of(cut_set.placing), np.add(*levels_of(cut_set.placing))
        yield {
            "segments": segments_of(block, cut_set, number, placed, bins, cut_steps[number], request.buckets)
        }


def metric_sums(
    request: RankRequest, steps_of: StepsOf, totals: Array, cut_steps: list[Array]
) -> Iterator[Arrays]:
    """The tables that metrics are made from. Appends each cut set's candidate steps to `cut_steps`."""
    for weighting, total in enumerate(totals):
        if weighting not in request.without_terms and request.terms - {ROC_AUC}:
            yield {"summary": _summary(request, steps_of(weighting), weighting, total)}
    for number, cut_set in enumerate(request.cut_sets):
        placed, valued = steps_of(cut_set.placing), steps_of(cut_set.valuing)
        candidates, steps = cut_candidates(cut_set, number, placed, valued, totals[cut_set.placing])
        cut_steps.append(steps)
        yield {"candidates": candidates}


def curve_tables(
    request: RankRequest, steps_of: StepsOf, all_totals: Array, slicing: int, is_logit: bool
) -> Iterator[Arrays]:
    """The tables of the gains and the curves."""
    if slicing >= max(request.curve_slicings, request.gains_slicings):
        return
    steps, totals = steps_of(OF_ROWS), all_totals[OF_ROWS]
    if is_logit:
        steps = replace(steps, score=np.exp(-np.logaddexp(0, -steps.score)))
    if slicing < request.gains_slicings:
        yield {"gains": gains_points(steps, totals, SHARES_OF_SLICES if slicing else SHARES_OVERALL)}
    if slicing < request.curve_slicings:
        points = _points(steps, totals, np.not_equal(*levels(steps, totals, request.rows)))
        yield {"points": points, "calibration": _calibration(steps)}


def _in_parts(tables: Arrays, ranges: int) -> dict[int, Arrays]:
    groups_per_part = min(max(_GROUP_RANGES_PER_PART // ranges, 1), _MAX_GROUPS_PER_PART)
    parts: dict[int, Arrays] = {}
    for name, table in tables.items():
        groups = table[:, 0]
        numbers = groups.astype(int) // groups_per_part
        order = np.argsort(numbers, kind="stable")
        present, starts = np.unique(numbers[order], return_index=True)
        for number, piece in zip(present.tolist(), np.split(table[order], starts[1:]), strict=False):
            parts.setdefault(number, {})[name] = piece
    return parts


def weighted_precisions(positives: Array, tp: Array, fp: Array) -> Array:
    """Each step's term of the average precision: its positive weight, times the precision there."""
    return positives * (tp / np.maximum(tp + fp, np.finfo(float).tiny))


def empty_summary(groups: Array, weighting: Array | int, totals: Array) -> Array:
    """A `RangeSummary` as one table, with only these groups' `totals` filled in."""
    table = np.zeros((len(groups), len(RangeSummary._fields)))
    summary = RangeSummary(*table.T)
    summary.group[:], summary.weighting[:] = groups, weighting
    summary.negatives[:], summary.positives[:] = totals.T
    summary.upper_median[:] = summary.lower_median[:] = -np.inf
    return table


def _summary(request: RankRequest, steps: RocSteps, weighting: int, totals: Array) -> Array:
    """A `RangeSummary` with the request's terms but AUC, which needs no steps."""
    groups = steps.group[steps.starts]
    table = empty_summary(groups, weighting, totals[groups])
    summary = RangeSummary(*table.T)
    if AVERAGE_PRECISION in request.terms:
        summary.precisions[:] = np.add.reduceat(
            weighted_precisions(steps.positives, steps.tp, steps.fp), steps.starts
        )
    if KS in request.terms:
        gaps = ratio(steps.tp, totals[steps.group, POSITIVE]) - ratio(steps.fp, totals[steps.group, NEGATIVE])
        summary.largest_gap[:] = np.fmax.reduceat(np.abs(gaps), steps.starts)
    if MEDIAN in request.terms:
        for median, share in ((summary.upper_median, 0.5 - _NOISE), (summary.lower_median, 0.5 + _NOISE)):
            reached = steps.tp >= share * totals[steps.group, POSITIVE]
            median[:] = np.maximum.reduceat(np.where(reached, steps.score, -np.inf), steps.starts)
    return table


def levels(steps: RocSteps, totals: Array, rows: int, fineness: int = 1) -> tuple[Array, Array]:
    """The level at which each step begins and ends: its depth in the ranking, on a scale that is finest at
    the top.
    """
    shares = 1 / np.maximum(np.column_stack([totals, totals.sum(axis=1)]), 1e-300)

    def level(group: Array, tp: Array, fp: Array) -> Array:
        depth = np.log(np.maximum((tp + fp) * shares[group, -1], 1 / (rows + 1))) / np.log(rows + 1)
        return (
            (tp * shares[group, POSITIVE] * (_POSITIVE_LEVELS * fineness) + 1e-9).astype(np.int32)
            + (fp * shares[group, NEGATIVE] * (_NEGATIVE_LEVELS * fineness) + 1e-9).astype(np.int32)
            + ((1 + depth) * (_TOP_LEVELS * fineness) + 1e-9).astype(np.int32)
        )

    after, first = level(steps.group, steps.tp, steps.fp), steps.starts
    before = np.roll(after, 1)
    before[first] = level(
        steps.group[first], steps.tp[first] - steps.positives[first], steps.fp[first] - steps.negatives[first]
    )
    return before, after


def _placements(block: ScoreBlock, slicing: int, weighting: int, buckets: int) -> Arrays:
    """The table "placements": the group, the weighting, the score range, and the sums of all its cells.

    For many small groups that would fill a worker's memory. "sparse_placements" then has a row for each cell
    that is not empty, with the cell's number before its two sums.
    """
    groups, cells, sums = placement_sums(block, slicing, weighting, buckets)
    if len(cells) == len(groups) * 2 * buckets:
        name, values = "placements", [*sums.reshape(2, len(groups), -1)]
    else:
        name, groups = "sparse_placements", groups[cells // (2 * buckets)]
        values = [cells % (2 * buckets), sums.T]
    return {name: np.column_stack([groups, np.full((len(groups), 2), [weighting, block.part]), *values])}


def _densified(sparse: Array, buckets: int) -> Array:
    first, rows = distinct_combinations(list(sparse[:, :3].T.astype(np.int64)))
    sums = np.zeros((len(first), 2, 2 * buckets))
    sums[rows, :, sparse[:, 3].astype(int)] = sparse[:, 4:]
    return np.column_stack([sparse[first, :3], sums.reshape(len(first), -1)])


def with_auc(tables: Arrays, buckets: int) -> Arrays:
    """Turn "placements", which must hold all ranges of its groups, into rows of "summary" and into shifts."""
    tables = dict(tables)
    if "sparse_placements" in tables:
        dense = {"placements": _densified(tables.pop("sparse_placements"), buckets)}
        tables = concatenate_tables([tables, dense])
    if "placements" not in tables:
        return tables
    table = tables.pop("placements")
    group, weighting, score_range = table[:, :3].T
    order = np.lexsort((-score_range, weighting, group))
    starts = np.flatnonzero(changes(group[order]) | changes(weighting[order]))
    sums = over_all_ranges(table[order, 3:].reshape(-1, 2, 2, buckets), starts)
    group, weighting = group[order[starts]], weighting[order[starts]]
    totals, placed = np.moveaxis(sums.sum(axis=-1), 1, 0)
    added = {"summary": empty_summary(group, weighting, totals)}
    RangeSummary(*added["summary"].T).ordered_pairs[:] = placed[:, NEGATIVE]
    if buckets > 1:
        added[shifts_table(ROC_AUC)] = np.column_stack([group, weighting, auc_shifts(sums)])
    return concatenate_tables([tables, added])


def _histogram(block: ScoreBlock, steps: RocSteps, weighting: int, bins: Array, buckets: int) -> Array:
    """The block's `BucketHistogram`. A step that crosses a level is a bin by itself."""
    runs = np.flatnonzero(np.diff(steps.group.astype(np.int64) * BINS + bins, prepend=-1))
    run, kind, (sums,) = sum_by_label_and_bucket(
        block, steps, runs, [block.weights(weighting)[steps.order]], buckets
    )
    cell = kind * BINS + np.minimum(bins[runs[run]], BINS - 1)
    return np.column_stack([steps.group[runs[run]], np.full(len(run), weighting), cell, sums])


def with_jackknife(request: RankRequest, parts: list[Arrays]) -> Arrays:
    """Merge the blocks' parts, and turn their sums by bucket into shifts and "cut_replicates"."""
    tables, buckets = with_auc(concatenate_tables(parts), request.buckets), request.buckets
    if "segments" in tables:
        segments, candidates = (
            Segments(*tables.pop("segments").T),
            columns_of(CutCandidates, tables, "candidates"),
        )
        tables["cut_replicates"] = replicates_at_cuts(request.cut_sets, segments, candidates, buckets)
    if "histogram" not in tables:
        return tables
    histogram = BucketHistogram(*tables.pop("histogram").T)
    pairs, index = np.unique(
        (histogram.group * _MAX_WEIGHTINGS + histogram.weighting).astype(int), return_inverse=True
    )
    size = 2 * buckets * BINS
    dense = np.bincount(index * size + histogram.cell.astype(int), histogram.weight, len(pairs) * size)
    dense, places = dense.reshape(-1, 2, buckets, BINS), np.column_stack(np.divmod(pairs, _MAX_WEIGHTINGS))
    if AVERAGE_PRECISION in request.terms:
        shifts = np.reshape([average_precision_shifts(counts) for counts in dense], (-1, buckets))
        tables[shifts_table(AVERAGE_PRECISION)] = np.column_stack([places, shifts])
    return tables | by_coarse_bin(places, dense) if request.keeps_summary else tables


def average_precision_shifts(counts: Array) -> Array:
    """How average precision moves without each bucket. `counts` are by label, bucket and bin."""
    counts = counts[..., counts.any(axis=(0, 1))]
    whole = counts.sum(axis=1, keepdims=True)
    counts = np.concatenate([whole, whole - counts], axis=1)
    fp, tp = np.cumsum(counts, axis=-1)
    values = ratio(weighted_precisions(counts[POSITIVE], tp, fp).sum(axis=-1), counts[POSITIVE].sum(axis=-1))
    return values[1:] - values[0]


def _points(steps: RocSteps, totals: Array, keep: Array) -> Array:
    """The `CurvePoints` of the steps in `keep`."""
    group, tp, fp = steps.group[keep], steps.tp[keep], steps.fp[keep]
    rates = np.minimum(
        [ratio(fp, totals[group, NEGATIVE]), ratio(tp, totals[group, POSITIVE]), ratio(tp, tp + fp)], 1
    )
    return np.column_stack([group, steps.score[keep], *rates])


def _calibration(steps: RocSteps) -> Array:
    """A table of group, bin, weight, positive weight and weighted score; that is NaN outside 0 to 1."""
    bins = np.searchsorted(inner_bin_edges(CALIBRATION_BINS), steps.score)
    runs = np.flatnonzero(np.diff(steps.group.astype(np.int64) * CALIBRATION_BINS + bins, prepend=-1))
    weights = steps.positives + steps.negatives
    scores = np.where((steps.score >= 0) & (steps.score <= 1), steps.score, np.nan)
    sums = [np.add.reduceat(values, runs) for values in (weights, steps.positives, weights * scores)]
    return np.column_stack([steps.group[runs], bins[runs], *sums])
