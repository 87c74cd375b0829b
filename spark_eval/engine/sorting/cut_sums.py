"""In Python workers: what a sorted block adds to the metrics at a cut, and to the gains table.

A block offers its best step for each cut and group. `best_offers` then picks among the blocks.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_eval.engine.sorting.blocks import Steps, changes
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.statistics.ranks import Cut

_NOISE = 1e-9  # relative: a running sum of weights may end this far from their total


@dataclass(frozen=True)
class CutSet:
    """Cuts that one weighting places, and that another or the same one values."""

    cuts: tuple[Cut, ...]
    placing: int
    valuing: int


class Offers(NamedTuple):
    """The columns of the table `offers`. For an area, `tp` is the block's part of it."""

    group: Array
    cut_set: Array
    cut: Array
    goodness: Array
    score: Array
    fraction: Array  # of the step at that score which lies above the cut
    tp: Array
    fp: Array


def offers_of(
    cut_set: CutSet, number: int, placed: Steps, valued: Steps, totals: Array
) -> tuple[Array, Array]:
    """A table of `Offers`, and the steps that they name. `totals` are by group and label, as placed."""
    tables, named = [], [np.zeros(0, dtype=int)]
    for position, cut in enumerate(cut_set.cuts):
        if cut.kind == "area":
            at, (goodness, fraction, fp) = placed.starts, np.zeros((3, len(placed.starts)))
            tp = _areas(cut, placed, totals)
        else:
            at, goodness, fraction = _best_steps(cut, placed, totals)
            tp = valued.tp[at] - (1 - fraction) * valued.positives[at]
            fp = valued.fp[at] - (1 - fraction) * valued.negatives[at]
            if cut.kind == "fpr":
                tp[totals[placed.group[at], NEGATIVE] == 0] = np.nan
            named.append(at)
        numbers = np.full(len(at), number), np.full(len(at), position)
        tables.append(
            np.column_stack(Offers(placed.group[at], *numbers, goodness, placed.score[at], fraction, tp, fp))
        )
    return np.concatenate(tables), np.concatenate(named)


def best_offers(offers: Offers) -> Offers:
    """Of offers for one cut, each group's best. Among equals, the highest score wins."""
    order = np.lexsort((-offers.score, -offers.goodness, offers.group))
    best = order[changes(offers.group[order])]
    return Offers(*(column[best] for column in offers))


def _per_step(by_group: Array, steps: Steps) -> Array:
    return by_group[steps.group[:1] if len(steps.starts) == 1 else steps.group]


def _best_steps(cut: Cut, placed: Steps, totals: Array) -> tuple[Array, Array, Array]:
    """Each group's best step that meets the cut, its merit, and how much of it is flagged."""
    if cut.kind in ("top_share", "top_rows"):
        depths = cut.at * totals.sum(axis=1) if cut.kind == "top_share" else np.full(len(totals), cut.at)
        return _at_depths(placed, depths)
    if cut.kind == "recall":
        least = np.where(totals[:, POSITIVE] > 0, cut.at * totals[:, POSITIVE] * (1 - _NOISE), np.inf)
        at = np.flatnonzero((placed.tp >= _per_step(least, placed)) & (placed.positives > 0))
        goodness = placed.tp[at] / (placed.tp[at] + placed.fp[at])
        starts = np.flatnonzero(changes(placed.group[at]))
        best = np.repeat(np.maximum.reduceat(goodness, starts), np.diff(starts, append=len(at)))
        at, goodness = at[goodness == best], goodness[goodness == best]
        first = changes(placed.group[at])
        return at[first], goodness[first], np.ones(first.sum())
    if cut.kind == "fpr":
        meets = placed.fp <= _per_step(cut.at * totals[:, NEGATIVE] * (1 + _NOISE), placed)
    else:
        meets = (placed.tp * (1 - cut.at * (1 - _NOISE)) >= cut.at * placed.fp) & (placed.tp > 0)
    at = np.flatnonzero(meets)
    at = at[np.roll(changes(placed.group[at]), -1)]  # recall is highest at the lowest score
    return at, -placed.score[at], np.ones(len(at))


def _at_depths(steps: Steps, depths: Array) -> tuple[Array, Array, Array]:
    """The step in which each group's flagged weight reaches its depth."""
    reached = steps.tp + steps.fp >= _per_step(depths * (1 - _NOISE), steps)
    begins = np.concatenate([[True], ~reached[:-1]])
    begins[steps.starts] = True
    at = np.flatnonzero(reached & begins)
    fraction, is_here = _fractions(steps, at, depths[steps.group[at]])
    return at[is_here], steps.score[at[is_here]], fraction[is_here]


def _fractions(steps: Steps, at: Array, depths: Array) -> tuple[Array, Array]:
    """How much of each step is flagged, and whether the depth was not already reached in a higher range."""
    size = steps.positives[at] + steps.negatives[at]
    beyond = steps.tp[at] + steps.fp[at] - depths
    fraction = np.where(beyond <= 1e-13 * depths, 1, np.clip(1 - np.nan_to_num(ratio(beyond, size)), 0, 1))
    return fraction, beyond - size < _NOISE * depths


def area_of_steps(tp: Array, fp: Array, positives: Array, negatives: Array, most_fp: Array) -> Array:
    """Each step's part of the mean of `tp` over false positives from 0 to `most_fp`."""
    width = np.clip(most_fp - (fp - negatives), 0, negatives)
    height = tp - positives * (1 - np.nan_to_num(ratio(width, negatives)) / 2)
    return ratio(width, most_fp) * height


def _areas(cut: Cut, steps: Steps, totals: Array) -> Array:
    """For each of the block's groups."""
    most = cut.at * totals[:, NEGATIVE]
    at = np.flatnonzero(steps.fp - steps.negatives < _per_step(most, steps))
    parts = area_of_steps(
        steps.tp[at], steps.fp[at], steps.positives[at], steps.negatives[at], most[steps.group[at]]
    )
    groups = steps.group[steps.starts]
    found = np.bincount(steps.group[at], parts, len(totals))[groups]
    return ratio(found, totals[groups, POSITIVE] * (most[groups] > 0))


def gains_points(steps: Steps, totals: Array, shares: Array) -> Array:
    """A table of the group and GAINS_COLUMNS, for the shares that this block holds."""
    flagged, tables = steps.tp + steps.fp, []
    for start, end in zip(steps.starts, [*steps.starts[1:], len(flagged)], strict=True):
        group = steps.group[start]
        depths = shares * totals[group].sum()
        at = start + np.searchsorted(flagged[start:end], depths * (1 - _NOISE))
        own, depths, at = shares[at < end], depths[at < end], at[at < end]
        fraction, is_here = _fractions(steps, at, depths)
        tp = steps.tp[at] - (1 - fraction) * steps.positives[at]
        tables.append(np.column_stack([np.full(len(at), group), own, steps.score[at], depths, tp])[is_here])
    return np.concatenate(tables)
