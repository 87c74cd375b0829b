"""Metrics at a cut, such as the precision in the top 1%, with their jackknife; and the gains table.

A cut is a threshold that each group finds for itself. Each block proposes its best step as a candidate, and
`best_candidates` picks among the blocks.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.statistics.ranks import Cut
from spark_eval.workers.packing import rows_where
from spark_eval.workers.score_blocks import RocSteps, ScoreBlock, changes, sum_by_label_and_bucket

_NOISE = 1e-9  # relative: a running sum of weights may end this far from their total


@dataclass(frozen=True)
class CutSet:
    """Cuts that share two weightings: `placing` decides where they lie, and `valuing` weighs the
    rows above.
    """

    cuts: tuple[Cut, ...]
    placing: int
    valuing: int


class CutCandidates(NamedTuple):
    """The columns of the table "candidates". For a partial AUC, `tp` is the block's part of the area."""

    group: Array
    cut_set: Array
    cut: Array
    quality: Array
    score: Array
    fraction: Array  # of the step at that score which lies above the cut
    tp: Array
    fp: Array


class Segments(NamedTuple):
    """The columns of the table "segments": the weights in runs of steps, by label and bucket."""

    group: Array
    cut_set: Array
    score: Array  # the run's lowest
    label_and_bucket: Array  # label * buckets + bucket
    placed: Array  # the weight under the cut set's `placing`
    valued: Array


class CutReplicates(NamedTuple):
    """The columns of the table "cut_replicates"."""

    group: Array
    cut_set: Array
    cut: Array
    counts: Array  # by row, (tp, fp) and bucket left out. For a partial AUC, tp is how far it moves.

    @classmethod
    def of(cls, table: Array | None, buckets: int) -> CutReplicates:
        table = np.zeros((0, 3 + 2 * buckets)) if table is None else table
        group, cut_set, cut = table[:, :3].T
        return cls(group, cut_set, cut, table[:, 3:].reshape(-1, 2, buckets))


def cut_candidates(
    cut_set: CutSet, number: int, placed: RocSteps, valued: RocSteps, totals: Array
) -> tuple[Array, Array]:
    """The block's table of `CutCandidates`, and their steps. `totals` are by group and label, as `placed`."""
    tables, chosen = [], [np.zeros(0, dtype=int)]
    for position, cut in enumerate(cut_set.cuts):
        if cut.kind == "area":
            chosen_steps, (quality, fraction, fp) = placed.starts, np.zeros((3, len(placed.starts)))
            tp = _areas(cut, placed, totals)
        else:
            chosen_steps, quality, fraction = _best_steps(cut, placed, totals)
            tp = valued.tp[chosen_steps] - (1 - fraction) * valued.positives[chosen_steps]
            fp = valued.fp[chosen_steps] - (1 - fraction) * valued.negatives[chosen_steps]
            if cut.kind == "fpr":
                tp[totals[placed.group[chosen_steps], NEGATIVE] == 0] = np.nan
            chosen.append(chosen_steps)
        numbers = np.full(len(chosen_steps), number), np.full(len(chosen_steps), position)
        tables.append(
            np.column_stack(
                CutCandidates(
                    placed.group[chosen_steps],
                    *numbers,
                    quality,
                    placed.score[chosen_steps],
                    fraction,
                    tp,
                    fp,
                )
            )
        )
    return np.concatenate(tables), np.concatenate(chosen)


def best_candidates(candidates: CutCandidates) -> CutCandidates:
    """Each group's best candidate for one cut. Among equals, the highest score wins."""
    order = np.lexsort((-candidates.score, -candidates.quality, candidates.group))
    return rows_where(candidates, order[changes(candidates.group[order])])


def _per_step(by_group: Array, steps: RocSteps) -> Array:
    return by_group[steps.group[:1] if len(steps.starts) == 1 else steps.group]


def _best_steps(cut: Cut, placed: RocSteps, totals: Array) -> tuple[Array, Array, Array]:
    """Each group's best step that meets the cut, its quality, and the fraction of it that is flagged."""
    if cut.kind in ("top_share", "top_rows"):
        depths = cut.at * totals.sum(axis=1) if cut.kind == "top_share" else np.full(len(totals), cut.at)
        return _at_depths(placed, depths)
    if cut.kind == "recall":
        least = np.where(totals[:, POSITIVE] > 0, cut.at * totals[:, POSITIVE] * (1 - _NOISE), np.inf)
        chosen = np.flatnonzero((placed.tp >= _per_step(least, placed)) & (placed.positives > 0))
        quality = placed.tp[chosen] / (placed.tp[chosen] + placed.fp[chosen])
        starts = np.flatnonzero(changes(placed.group[chosen]))
        best = np.repeat(np.maximum.reduceat(quality, starts), np.diff(starts, append=len(chosen)))
        chosen, quality = chosen[quality == best], quality[quality == best]
        first = changes(placed.group[chosen])
        return chosen[first], quality[first], np.ones(first.sum())
    if cut.kind == "fpr":
        meets = placed.fp <= _per_step(cut.at * totals[:, NEGATIVE] * (1 + _NOISE), placed)
    else:
        meets = (placed.tp * (1 - cut.at * (1 - _NOISE)) >= cut.at * placed.fp) & (placed.tp > 0)
    chosen = np.flatnonzero(meets)
    chosen = chosen[np.roll(changes(placed.group[chosen]), -1)]  # recall is highest at the lowest score
    return chosen, -placed.score[chosen], np.ones(len(chosen))


def _at_depths(steps: RocSteps, depths: Array) -> tuple[Array, Array, Array]:
    """The step in which each group's flagged weight reaches its depth."""
    reached = steps.tp + steps.fp >= _per_step(depths * (1 - _NOISE), steps)
    begins = np.concatenate([[True], ~reached[:-1]])
    begins[steps.starts] = True
    chosen = np.flatnonzero(reached & begins)
    fraction, is_here = _fractions(steps, chosen, depths[steps.group[chosen]])
    return chosen[is_here], steps.score[chosen[is_here]], fraction[is_here]


def _fractions(steps: RocSteps, chosen: Array, depths: Array) -> tuple[Array, Array]:
    """How much of each step is flagged, and whether the depth was not already reached in a higher range."""
    size = steps.positives[chosen] + steps.negatives[chosen]
    beyond = steps.tp[chosen] + steps.fp[chosen] - depths
    fraction = np.where(beyond <= 1e-13 * depths, 1, np.clip(1 - np.nan_to_num(ratio(beyond, size)), 0, 1))
    return fraction, beyond - size < _NOISE * depths


def area_of_steps(tp: Array, fp: Array, positives: Array, negatives: Array, most_fp: Array) -> Array:
    """Each step's part of the mean of `tp` over false positives from 0 to `most_fp`."""
    width = np.clip(most_fp - (fp - negatives), 0, negatives)
    height = tp - positives * (1 - np.nan_to_num(ratio(width, negatives)) / 2)
    return ratio(width, most_fp) * height


def _areas(cut: Cut, steps: RocSteps, totals: Array) -> Array:
    """The block's part of the partial AUC of each of its groups."""
    most = cut.at * totals[:, NEGATIVE]
    inside = np.flatnonzero(steps.fp - steps.negatives < _per_step(most, steps))
    parts = area_of_steps(
        steps.tp[inside],
        steps.fp[inside],
        steps.positives[inside],
        steps.negatives[inside],
        most[steps.group[inside]],
    )
    groups = steps.group[steps.starts]
    by_group = np.bincount(steps.group[inside], parts, len(totals))[groups]
    return ratio(by_group, totals[groups, POSITIVE] * (most[groups] > 0))


def gains_points(steps: RocSteps, totals: Array, shares: Array) -> Array:
    """The block's rows of the gains table: the group, and then GAINS_COLUMNS."""
    flagged, tables = steps.tp + steps.fp, []
    for start, end in zip(steps.starts, [*steps.starts[1:], len(flagged)], strict=True):
        group = steps.group[start]
        depths = shares * totals[group].sum()
        chosen = start + np.searchsorted(flagged[start:end], depths * (1 - _NOISE))
        block_shares, depths, chosen = shares[chosen < end], depths[chosen < end], chosen[chosen < end]
        fraction, is_here = _fractions(steps, chosen, depths)
        tp = steps.tp[chosen] - (1 - fraction) * steps.positives[chosen]
        tables.append(
            np.column_stack([np.full(len(chosen), group), block_shares, steps.score[chosen], depths, tp])[
                is_here
            ]
        )
    return np.concatenate(tables)


_REACH = 2.0  # of that stretch, to either side, in standard errors


def segments_of(
    block: ScoreBlock, cut_set: CutSet, number: int, steps: RocSteps, bins: Array, alone: Array, buckets: int
) -> Array:
    """The block's table of `Segments`.

    A segment is a run of steps in one of `bins`. Each step in `alone`, and the one after it, is a segment by
    itself.
    """
    runs = segment_starts(changes(steps.group) | changes(bins), alone)
    weights = [block.weights(weighting)[steps.order] for weighting in (cut_set.placing, cut_set.valuing)]
    run, kind, sums = sum_by_label_and_bucket(block, steps, runs, weights, buckets)
    last = np.append(runs[1:], len(bins))[run] - 1
    return np.column_stack([steps.group[last], np.full(len(last), number), steps.score[last], kind, *sums])


def segment_starts(begins: Array, alone: Array) -> Array:
    """The first step of each segment: those in `begins`, each step in `alone`, and the two after it."""
    begins[np.minimum(alone[:, None] + np.arange(3), len(begins) - 1)] = True
    return np.flatnonzero(begins)


def replicates_at_cuts(
    cut_sets: Sequence[CutSet], segments: Segments, candidates: CutCandidates, buckets: int
) -> Array:
    """The table of `CutReplicates`: the counts above each cut, with each bucket left out in turn.

    Leaving out a bucket moves a cut by a few rows, whose labels are mostly noise. So the cut moves along the
    curve's mean direction over the stretch in which other samples would put it, as in Woodruff's interval
    for a quantile.
    """
    table = []
    for number, cut_set in enumerate(cut_sets):
        of_set = rows_where(candidates, candidates.cut_set == number)
        positions = [
            _cut_positions(rows_where(of_set, of_set.cut == cut)) for cut in range(len(cut_set.cuts))
        ]
        in_set = np.flatnonzero(segments.cut_set == number)
        in_set = in_set[np.argsort(segments.group[in_set], kind="stable")]
        for indices in np.split(in_set, np.flatnonzero(changes(segments.group[in_set])))[1:]:
            rows = rows_where(segments, indices)
            group = rows.group[0]
            falling, index = np.unique(-rows.score, return_inverse=True)
            cells, shape = index * 2 * buckets + rows.label_and_bucket.astype(int), (len(falling), 2, buckets)
            placed, valued = (
                np.bincount(cells, weights, np.prod(shape)).reshape(shape)
                for weights in (rows.placed, rows.valued)
            )
            for position, cut in enumerate(cut_set.cuts):
                if cut.kind == "area":
                    values = np.concatenate([_area_shifts(cut, valued), np.zeros(buckets)])
                else:
                    score, fraction = positions[position].get(group, (np.inf, 0.0))
                    flagged = (-falling > score) + fraction * (-falling == score)
                    values = _without_each_bucket(cut, flagged, placed, valued)[[POSITIVE, NEGATIVE]].ravel()
                table.append([group, number, position, *values])
    return np.reshape(table, (-1, 3 + 2 * buckets))


def _cut_positions(candidates: CutCandidates) -> dict[float, tuple[float, float]]:
    """By group: the score at which the cut lies, and the fraction of that step which is above it."""
    best = best_candidates(candidates)
    return dict(zip(best.group.tolist(), zip(best.score, best.fraction, strict=True), strict=True))


def _without_each_bucket(cut: Cut, flagged: Array, placed: Array, valued: Array) -> Array:
    """The weight above the cut, by label and bucket left out. Weights are by segment, label and bucket."""
    counts = np.tensordot(flagged, valued, 1)
    moves = [_along_the_curve(cut, flagged, placed, valued), *_by_whole_ties(cut, flagged, placed, valued)]
    largest = max(moves, key=lambda move: np.abs(move).sum())
    return np.maximum(counts.sum(axis=1, keepdims=True) - counts + largest, 0)


def _bucket_surplus(cut: Cut, above: Array, totals: Array) -> tuple[float, Array, float]:
    """The level of the fixed share at a threshold, each bucket's surplus over it, and the sampling range."""
    part, whole = (side.sum() for side in _fixed_share(cut, above, totals))
    level = part / whole if whole > 0 else 0.0
    surplus = _surplus(cut, level, above, totals)
    return level, surplus, _REACH * np.hypot.reduce(surplus)


def _along_the_curve(cut: Cut, flagged: Array, placed: Array, valued: Array) -> Array:
    """How the counts above the cut move without each bucket, along the curve's mean direction."""
    totals = placed.sum(axis=0)
    level, surplus, reach = _bucket_surplus(cut, np.tensordot(flagged, placed, 1), totals)
    if reach == 0:
        return np.zeros(totals.shape)
    curve, values = (np.cumsum([np.zeros(2), *each.sum(axis=2)], axis=0).T for each in (placed, valued))
    # Precision can cross its level many times, and the last crossing counts.
    rising = np.minimum.accumulate(_surplus(cut, level, curve, totals.sum(axis=1, keepdims=True))[::-1])[::-1]
    moved = np.array([np.ptp(np.interp([-reach, reach], rising, of_label, left=0)) for of_label in values])
    stretch = max(min(reach, rising[-1]) - max(-reach, rising[0]), reach / _REACH)
    return moved[:, None] * (surplus / stretch)


def _by_whole_ties(cut: Cut, flagged: Array, placed: Array, valued: Array) -> Iterator[Array]:
    """The same moves where chance may put a whole tie on either side of the cut. They make the interval span
    it.
    """
    if cut.kind not in ("fpr", "precision", "recall"):
        return
    totals, above_cut = placed.sum(axis=0), int(flagged.sum())
    limit = 1 - cut.at if cut.kind == "precision" else cut.at
    for tie in range(max(above_cut - 1, 0), min(above_cut + 1, len(placed))):
        # A tie is needed if the recall before it falls short. It is allowed if the rate after it is within.
        above = placed[: tie if cut.kind == "recall" else tie + 1].sum(axis=0)
        _, surplus, reach = _bucket_surplus(cut, above, totals)
        if abs(_surplus(cut, limit, above, totals).sum()) < reach:
            yield valued[tie].sum(axis=1)[:, None] * (surplus / reach)


def _fixed_share(cut: Cut, above: Array, totals: Array) -> tuple[Array, Array]:
    """The share that the cut holds fixed, as a numerator and a denominator. It grows as more is flagged."""
    if cut.kind == "precision":
        return above[NEGATIVE], above.sum(axis=0)
    if cut.kind in ("fpr", "recall"):
        label = NEGATIVE if cut.kind == "fpr" else POSITIVE
        return above[label], totals[label]
    return above.sum(axis=0), totals.sum(axis=0)


def _surplus(cut: Cut, level: float, above: Array, totals: Array) -> Array:
    part, whole = _fixed_share(cut, above, totals)
    return part - level * whole


def _area_shifts(cut: Cut, weights: Array) -> Array:
    """How the partial AUC moves without each bucket."""
    whole = weights.sum(axis=2, keepdims=True)
    negatives, positives = np.moveaxis(np.concatenate([whole, np.maximum(whole - weights, 0)], axis=2), 1, 0)
    tp, fp = np.cumsum(positives, axis=0), np.cumsum(negatives, axis=0)
    areas = ratio(area_of_steps(tp, fp, positives, negatives, cut.at * fp[-1]).sum(axis=0), tp[-1])
    return areas[1:] - areas[0]
