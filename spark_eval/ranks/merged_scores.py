"""Merges the knots of several periods into one sorted list, with bounds on the error of its metrics.

A period keeps the exact weight at each knot, but only the total weight in the gap between two knots.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.workers.rank_sums import weighted_precisions
from spark_eval.workers.score_blocks import RocSteps

Arrangement = Literal["likely", "worst", "best"]
"""Where the weight in a gap is assumed to be: spread evenly, with negatives first, or with positives first.
"""
SLOTS = 3
"""The steps for each score of the merged list: two for the space above it, and its own."""
# Within one space, the share of the positives that lie above a negative.
_POSITIVES_FIRST: dict[Arrangement, float] = {"likely": 0.5, "worst": 0.0, "best": 1.0}
_TINY = np.finfo(float).tiny


class KnotWeights(NamedTuple):
    """The weights under one weighting, with an entry per knot. `at` and `in_gap` are by label too."""

    at: Array
    in_gap: Array
    tied: Array


@dataclass(frozen=True)
class MergedScores:
    """A gap's weight is spread over the other periods' knots within it, so the scores may have any scale."""

    scores: Array  # of all periods, from the highest down
    place: Array  # each knot's among them
    top: Array  # the first of them below the knot before it; the gap is the spaces above `top` to `place`
    weights: list[KnotWeights]  # by weighting

    @classmethod
    def of(cls, scores: Array, firsts: Array, weights: list[KnotWeights]) -> MergedScores:
        """`scores` holds the knots of all periods, one period after another. `firsts` has each period's
        first.
        """
        falling, place = np.unique(-scores, return_inverse=True)
        top = np.roll(place, 1) + 1
        top[firsts] = place[firsts]
        return cls(-falling, place, top, weights)

    @cached_property
    def totals(self) -> Array:
        """By weighting, one group, and label."""
        return np.array([[weight.at.sum(axis=1) + weight.in_gap.sum(axis=1)] for weight in self.weights])

    @cached_property
    def point_masses(self) -> list[Array]:
        """For each weighting, the weight exactly at each score, by label."""
        return [self._at(self.place, weight.at) for weight in self.weights]

    def spaces(self, weighting: int, arrangement: Arrangement) -> Array:
        """By label, the weight above each score and below the one before it."""
        in_gap = self.weights[weighting].in_gap
        if arrangement == "likely":
            return self._over(self.top, self.place + 1, in_gap / (self.place + 1 - self.top))
        ends = (self.top, self.place) if arrangement == "worst" else (self.place, self.top)
        return np.array(
            [np.bincount(end, weights, len(self.scores)) for end, weights in zip(ends, in_gap, strict=True)]
        )

    def areas(self, weighting: int) -> dict[Arrangement, tuple[float, float]]:
        """The sums that AUC and average precision are made from, as in a `RangeSummary`."""
        point_masses, positives = (
            self.point_masses[weighting],
            max(self.totals[weighting, 0, POSITIVE], _TINY),
        )
        spaces = {way: self.spaces(weighting, way) for way in _POSITIVES_FIRST}
        through = {way: np.cumsum(point_masses + space, axis=1) for way, space in spaces.items()}
        precisions = self._extreme_precisions(weighting, through["worst"], through["best"])
        precisions["likely"] = self._likely_precisions(weighting, spaces["likely"], through["likely"])
        sums = {}
        for way, first in _POSITIVES_FIRST.items():
            before_score = through[way][POSITIVE] - point_masses[POSITIVE]
            at_scores = (before_score + point_masses[POSITIVE] / 2) / positives
            in_spaces = (before_score - (1 - first) * spaces[way][POSITIVE]) / positives
            ordered_pairs = _dot(point_masses[NEGATIVE], at_scores) + _dot(spaces[way][NEGATIVE], in_spaces)
            sums[way] = ordered_pairs, precisions[way]
        return sums

    def _likely_precisions(self, weighting: int, spaces: Array, through: Array) -> float:
        """A positive has the precision at the end of its tie, which on average is half a tie further down."""
        knots, point_masses = self.weights[weighting], self.point_masses[weighting]
        in_spaces, at_scores = through - point_masses - spaces / 2, through
        if knots.tied.any():
            half_a_tie = (
                knots.in_gap
                * np.minimum(knots.tied / np.maximum(knots.in_gap.sum(axis=0), knots.tied + _TINY), 1)
                / 2
            )
            in_spaces = in_spaces + self._over(self.top, self.place + 1, half_a_tie)
            at_scores = at_scores + self._over(self.top, self.place, half_a_tie)
        return _sum_of_precisions(spaces[POSITIVE], *in_spaces) + _sum_of_precisions(
            point_masses[POSITIVE], *at_scores
        )

    def _extreme_precisions(self, weighting: int, worst: Array, best: Array) -> dict[str, float]:
        """Average precision can fall as a positive rises, so each positive is bounded by itself."""
        knots, point_masses = self.weights[weighting], self.point_masses[weighting]
        at_knots, in_gap, above = point_masses[POSITIVE], knots.in_gap[POSITIVE], np.maximum(self.top - 1, 0)
        # By label, the least weight above a gap and the most down to its end.
        least = best[NEGATIVE, above], worst[POSITIVE, above]
        most = (worst[NEGATIVE] - point_masses[NEGATIVE])[self.place], (best[POSITIVE] - at_knots)[self.place]
        return {
            "worst": _sum_of_precisions(at_knots, *worst)
            + _sum_of_precisions(in_gap, most[NEGATIVE], least[POSITIVE]),
            "best": _sum_of_precisions(at_knots, *best)
            + _sum_of_precisions(in_gap, least[NEGATIVE], most[POSITIVE]),
        }

    def steps(self, arrangement: Arrangement) -> tuple[list[RocSteps], Array]:
        """The ROC steps for each weighting, and the slot of each step. Slots with no weight are left out."""
        slots = np.zeros((len(self.weights), 2, len(self.scores), SLOTS))
        for weighting, slot in enumerate(slots):
            slot[..., -1], spaces = self.point_masses[weighting], self.spaces(weighting, arrangement)
            slot[NEGATIVE, :, int(arrangement == "best")] = spaces[NEGATIVE]
            slot[POSITIVE, :, int(arrangement == "worst")] = spaces[POSITIVE]
        higher = np.concatenate([self.scores[:1], self.scores[:-1]])
        first = higher / 2 + self.scores / 2 if arrangement == "likely" else higher
        flat = slots.reshape(len(self.weights), 2, -1)
        kept = np.flatnonzero(flat.any(axis=(0, 1)))
        scores = np.column_stack([first, self.scores, self.scores]).ravel()[kept]
        return [_steps(scores, *by_label[:, kept]) for by_label in flat], kept

    def _at(self, places: Array, by_label: Array) -> Array:
        return np.array([np.bincount(places, weights, len(self.scores)) for weights in by_label])

    def _over(self, starts: Array, ends: Array, by_label: Array) -> Array:
        """Each entry is added to every place from its start up to its end."""
        size, added = len(self.scores) + 1, []
        for weights in by_label:
            sums, open_gaps = (
                np.cumsum(np.bincount(starts, values, size) - np.bincount(ends, values, size))[:-1]
                for values in (weights, weights > 0)
            )
            # Rounding must not leave weight where none is.
            added.append(np.maximum(sums, 0) * (open_gaps > 0))
        return np.array(added)


def _sum_of_precisions(positives: Array, fp: Array, tp: Array) -> float:
    return float(weighted_precisions(positives, tp, fp).sum())


def _dot(first: Array, second: Array) -> float:
    """A dot product without `@`, after which BLAS's threads would spin on the cores that merge
    other lists.
    """
    return float((first * second).sum())


def _steps(scores: Array, negatives: Array, positives: Array) -> RocSteps:
    group, tp, fp = np.zeros(len(scores), dtype=int), np.cumsum(positives), np.cumsum(negatives)
    return RocSteps(
        group, scores, positives, negatives, tp, fp, group[:1], slice(None), np.arange(len(scores))
    )
