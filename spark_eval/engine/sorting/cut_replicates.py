"""In Python workers: the jackknife at a cut, which is found again without each bucket.

Leaving out a bucket moves a cut by a few rows, whose labels are mostly noise. So it moves along the curve's
mean direction over the stretch in which other samples would put it, as in Woodruff's interval for a quantile.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from spark_eval.engine.sorting.blocks import ScoreBlock, Steps, changes, summed_by_cell
from spark_eval.engine.sorting.cut_sums import CutSet, Offers, area_of_steps, best_offers
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.statistics.ranks import Cut

_REACH = 2.0  # of that stretch, to either side, in standard errors


def segments_of(
    block: ScoreBlock, cut_set: CutSet, number: int, steps: Steps, bins: Array, alone: Array, buckets: int
) -> Array:
    """A table of group, cut set, a segment's lowest score, label and bucket in one, and the two weights.

    A segment is a run of steps in one of `bins`. Each of the steps `alone` is one by itself, as is the next.
    """
    runs = segment_starts(changes(steps.group) | changes(bins), alone)
    weights = [block.weights(one)[steps.order] for one in (cut_set.placing, cut_set.valuing)]
    run, kind, sums = summed_by_cell(block, steps, runs, weights, buckets)
    last = np.append(runs[1:], len(bins))[run] - 1
    return np.column_stack([steps.group[last], np.full(len(last), number), steps.score[last], kind, *sums])


def segment_starts(begins: Array, alone: Array) -> Array:
    begins[np.minimum(alone[:, None] + np.arange(3), len(begins) - 1)] = True
    return np.flatnonzero(begins)


def replicates_at_cuts(cut_sets: Sequence[CutSet], segments: Array, offers: Array, buckets: int) -> Array:
    """A table of group, cut set and cut, then `tp` without each bucket, and `fp` likewise.

    For an area, the first half says how it moves without each bucket.
    """
    found = []
    for number, cut_set in enumerate(cut_sets):
        places = [
            _places(offers[(offers[:, 1] == number) & (offers[:, 2] == at)])
            for at in range(len(cut_set.cuts))
        ]
        own = segments[segments[:, 1] == number]
        own = own[np.argsort(own[:, 0], kind="stable")]
        for rows in np.split(own, np.flatnonzero(changes(own[:, 0])))[1:]:
            group = rows[0, 0]
            falling, index = np.unique(-rows[:, 2], return_inverse=True)
            cells, shape = index * 2 * buckets + rows[:, 3].astype(int), (len(falling), 2, buckets)
            placed, valued = (np.bincount(cells, rows[:, at], np.prod(shape)).reshape(shape) for at in (4, 5))
            for position, cut in enumerate(cut_set.cuts):
                if cut.kind == "area":
                    values = np.concatenate([_area_shifts(cut, valued), np.zeros(buckets)])
                else:
                    score, fraction = places[position].get(group, (np.inf, 0.0))
                    flagged = (-falling > score) + fraction * (-falling == score)
                    values = _without_each_bucket(cut, flagged, placed, valued)[[POSITIVE, NEGATIVE]].ravel()
                found.append([group, number, position, *values])
    return np.reshape(found, (-1, 3 + 2 * buckets))


def _places(offers: Array) -> dict[float, tuple[float, float]]:
    """By group, the score at which the cut lies, and how much of that step is above it."""
    best = best_offers(Offers(*offers.T))
    return dict(zip(best.group.tolist(), zip(best.score, best.fraction, strict=True), strict=True))


def _without_each_bucket(cut: Cut, flagged: Array, placed: Array, valued: Array) -> Array:
    """The weight above the cut, by label and bucket left out. Weights are by segment, label and bucket."""
    counts = np.tensordot(flagged, valued, 1)
    moves = [_along_the_curve(cut, flagged, placed, valued), *_by_whole_ties(cut, flagged, placed, valued)]
    largest = max(moves, key=lambda move: np.abs(move).sum())
    return np.maximum(counts.sum(axis=1, keepdims=True) - counts + largest, 0)


def _pulls(cut: Cut, above: Array, totals: Array) -> tuple[float, Array, float]:
    """The level that a threshold reaches, each bucket's surplus over it, and how far other samples stray."""
    part, whole = (side.sum() for side in _sides(cut, above, totals))
    level = part / whole if whole > 0 else 0.0
    surplus = _surplus(cut, level, above, totals)
    return level, surplus, _REACH * np.hypot.reduce(surplus)


def _along_the_curve(cut: Cut, flagged: Array, placed: Array, valued: Array) -> Array:
    totals = placed.sum(axis=0)
    level, surplus, reach = _pulls(cut, np.tensordot(flagged, placed, 1), totals)
    if reach == 0:
        return np.zeros(totals.shape)
    curve, values = (np.cumsum([np.zeros(2), *each.sum(axis=2)], axis=0).T for each in (placed, valued))
    # Precision can cross its level many times, and the last crossing counts.
    rising = np.minimum.accumulate(_surplus(cut, level, curve, totals.sum(axis=1, keepdims=True))[::-1])[::-1]
    moved = np.array([np.ptp(np.interp([-reach, reach], rising, of_label, left=0)) for of_label in values])
    stretch = max(min(reach, rising[-1]) - max(-reach, rising[0]), reach / _REACH)
    return moved[:, None] * (surplus / stretch)


def _by_whole_ties(cut: Cut, flagged: Array, placed: Array, valued: Array) -> Iterator[Array]:
    """A tie beside the cut may be in or out by chance. The moves then make the interval span all of it."""
    if cut.kind not in ("fpr", "precision", "recall"):
        return
    totals, above_cut = placed.sum(axis=0), int(flagged.sum())
    limit = 1 - cut.at if cut.kind == "precision" else cut.at
    for tie in range(max(above_cut - 1, 0), min(above_cut + 1, len(placed))):
        # A tie is needed if the recall before it falls short. It is allowed if the rate after it is within.
        above = placed[: tie if cut.kind == "recall" else tie + 1].sum(axis=0)
        _, surplus, reach = _pulls(cut, above, totals)
        if abs(_surplus(cut, limit, above, totals).sum()) < reach:
            yield valued[tie].sum(axis=1)[:, None] * (surplus / reach)


def _sides(cut: Cut, above: Array, totals: Array) -> tuple[Array, Array]:
    """The share that the cut holds fixed, as a numerator and a denominator. It grows as more is flagged."""
    if cut.kind == "precision":
        return above[NEGATIVE], above.sum(axis=0)
    if cut.kind in ("fpr", "recall"):
        label = NEGATIVE if cut.kind == "fpr" else POSITIVE
        return above[label], totals[label]
    return above.sum(axis=0), totals.sum(axis=0)


def _surplus(cut: Cut, level: float, above: Array, totals: Array) -> Array:
    part, whole = _sides(cut, above, totals)
    return part - level * whole


def _area_shifts(cut: Cut, weights: Array) -> Array:
    whole = weights.sum(axis=2, keepdims=True)
    negatives, positives = np.moveaxis(np.concatenate([whole, np.maximum(whole - weights, 0)], axis=2), 1, 0)
    tp, fp = np.cumsum(positives, axis=0), np.cumsum(negatives, axis=0)
    areas = ratio(area_of_steps(tp, fp, positives, negatives, cut.at * fp[-1]).sum(axis=0), tp[-1])
    return areas[1:] - areas[0]
