"""The search: find the strongest slice of the sample by a beam search, set it aside, and search again.

A rule is a slice's conditions.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from spark_eval.error_analysis.conditions import CUTS, Condition, Rule, in_reading_order, rows_meeting
from spark_eval.error_analysis.features import BinnedFeature, Kind, can_be_written
from spark_eval.error_analysis.strength import SampledLosses, SliceScorer
from spark_eval.statistics.arrays import Array

_BEAM = 20
_COST_OF_A_CONDITION = 7.0  # in strength: about what the best of a thousand idle conditions gains by chance
_MIN_GAIN = 1.0  # for a longer rule to take a place in the beam
_MIN_CONTRAST = 3.5  # in standard errors, between the rows that a condition keeps and those it removes


class RatedRule(NamedTuple):
    """A rule with its strength."""

    rule: Rule
    strength: float

    @property
    def penalized_strength(self) -> float:
        return self.strength - _COST_OF_A_CONDITION * len(self.rule)


class ConditionIndex:
    """Every condition on the edges of the features' bins, each with the run of bins in which it holds."""

    def __init__(self, features: Sequence[BinnedFeature]) -> None:
        self.features = features
        self.conditions: list[Condition] = []
        runs, families, offset = [], [], 0
        for feature in features:
            for run, condition in _conditions_on(feature).items():
                if not self.conditions or _family(condition) != _family(self.conditions[-1]):
                    families.append(len(self.conditions))
                self.conditions.append(condition)
                runs.append((offset + run[0], offset + run[1]))
            offset += feature.size + 1
        self.starts, self.stops = np.array(runs, dtype=np.int64).reshape(-1, 2).T
        self.families = np.array([*families, len(runs)])

    def extensions(self, rule: Rule, scorer: SliceScorer, most: int) -> list[RatedRule]:
        """The rule with one more condition, the strongest first. Each family of conditions gives only its
        best.
        """
        rows = np.flatnonzero(rows_meeting(rule, scorer.remaining))
        weight, excess, stands_for = scorer.amounts.take(rows, axis=1)
        running = []
        for feature in self.features:
            bins = feature.bins.take(rows).astype(np.intp) + 1
            sums = [np.bincount(bins, amount, feature.size + 1) for amount in (weight, excess, stands_for)]
            running.append(np.cumsum(sums, axis=1))
        below = np.concatenate(running, axis=1)
        strengths = scorer.strengths(below[:, self.stops] - below[:, self.starts])
        order = np.argsort(-np.maximum.reduceat(strengths, self.families[:-1]), kind="stable")[:most]
        best = [
            self.families[family] + strengths[self.families[family] : self.families[family + 1]].argmax()
            for family in order
        ]
        return [
            RatedRule((*rule, self.conditions[index]), strengths[index])
            for index in best
            if strengths[index] > 0
        ]


def strongest_rule(
    conditions: ConditionIndex, scorer: SliceScorer, unadjusted: SliceScorer, depth: int
) -> RatedRule | None:
    """The strongest rule, without conditions that add nothing under either scorer.

    `unadjusted` still has the gaps of earlier slices in its losses. If no condition is left, the rule is
    returned whole, with a strength of zero.
    """
    best = _beam_search(conditions, scorer, depth) if conditions.conditions and scorer.has_spread else None
    if best is None:
        return None
    rule = in_reading_order(_pruned(_improved(best, conditions, scorer), scorer, unadjusted))
    strength = scorer.strength(rows_meeting(rule, scorer.remaining))
    return RatedRule(rule if strength else best.rule, strength)


def _conditions_on(feature: BinnedFeature) -> dict[tuple[int, int], Condition]:
    """A feature's conditions, by their (first bin, last bin + 1). Of two with the same bins, the simpler is
    kept.
    """
    missing, edges = feature.size - 1, list(enumerate(feature.edges.tolist(), start=1))
    common = set(feature.common.tolist())
    conditions = [((bin_, bin_ + 1), Condition(feature, "=", edge)) for bin_, edge in edges if edge in common]
    if feature.present < len(feature.bins) and not feature.feature.is_part:
        conditions.append(((missing, missing + 1), Condition(feature, "is missing")))
        conditions.append(((0, missing), Condition(feature, "is present")))
    if feature.levels is None:
        first = int(feature.bins.min())
        conditions += [
            ((bin_, missing), Condition(feature, ">=", edge)) for bin_, edge in edges if bin_ > first
        ]
        conditions += [((first, bin_), Condition(feature, "<", edge)) for bin_, edge in edges if bin_ > first]
    by_run: dict[tuple[int, int], Condition] = {}
    for run, condition in conditions:
        by_run.setdefault(run, condition)
    return by_run


def _family(condition: Condition) -> Condition:
    """A key that the cuts of one feature in one direction share, since they give nearly the same slice."""
    return condition._replace(value=0.0) if condition.operator in CUTS else condition


def _beam_search(conditions: ConditionIndex, scorer: SliceScorer, depth: int) -> RatedRule | None:
    beam, leaders = [RatedRule((), -_MIN_GAIN)], []
    for _ in range(depth):
        longer = [
            child
            for parent in beam
            for child in conditions.extensions(parent.rule, scorer, _BEAM)
            if child.strength > parent.strength + _MIN_GAIN
        ]
        distinct: dict[frozenset[Condition], RatedRule] = {}
        for child in sorted(longer, key=lambda child: -child.strength):
            distinct.setdefault(frozenset(map(_family, child.rule)), child)
        beam = list(distinct.values())[:_BEAM]
        leaders += beam[:1]
    return max(leaders, key=lambda leader: leader.penalized_strength, default=None)


def _improved(best: RatedRule, conditions: ConditionIndex, scorer: SliceScorer) -> Rule:
    """Choose each condition again, given the others, since the early ones were chosen without them."""
    for _ in range(2 * len(best.rule) if len(best.rule) > 1 else 0):
        same_again = RatedRule((*best.rule[1:], best.rule[0]), best.strength)
        rivals = conditions.extensions(best.rule[1:], scorer, 1)
        best = max([same_again, *rivals], key=lambda rival: rival.strength)
    return best.rule


def _pruned(rule: Rule, scorer: SliceScorer, unadjusted: SliceScorer) -> Rule:
    """The rule with its cuts refined, and without the conditions that add nothing."""
    while True:
        for index, condition in enumerate(rule):
            if condition.operator in CUTS:
                others = rows_meeting(_without(rule, index), scorer.remaining)
                rule = (*rule[:index], refined(condition, others, scorer), *rule[index + 1 :])
        if len(rule) == 1:
            return rule
        contrasts = list(_contrasts(rule, scorer.remaining, {scorer, unadjusted}))
        if min(contrasts) >= _MIN_CONTRAST:
            return rule
        rule = _without(rule, int(np.argmin(contrasts)))


def _contrasts(rule: Rule, remaining: Array, scorers: set[SliceScorer]) -> Iterator[float]:
    rows = rows_meeting(rule, remaining)
    for index in range(len(rule)):
        others = rows_meeting(_without(rule, index), remaining)
        yield min(scorer.contrast(rows, others) for scorer in scorers)


def _without(rule: Rule, index: int) -> Rule:
    return (*rule[:index], *rule[index + 1 :])


# How much strength a round number may cost, as a function of the slice's strength. It stays near what noise
# would change, so that the rows left out cannot make a finding of their own.
_STRENGTHS, _MAY_COST = (0, 30, 300, 1_000), (0, 3, 3, 10)
_DIGITS = 15
_TIME_STEPS = ("Y", "M", "D", "h", "10m", "m", "s", "ms")


def refined(cut: Condition, others: Array, scorer: SliceScorer) -> Condition:
    """Move a cut from a bin's edge to its best place, and then to a round number nearby.

    `others` marks the rows that meet the slice's other conditions.
    """
    rows = np.flatnonzero(others & ~np.isnan(cut.on.values))
    rows = rows[np.argsort(cut.on.values[rows])]
    values = cut.on.values[rows]
    below = np.pad(np.cumsum(scorer.amounts[:, rows], axis=1), ((0, 0), (1, 0)))
    sums = below if cut.operator == "<" else below[:, -1:] - below

    def strengths(cuts: Array) -> Array:
        return scorer.strengths(sums[:, np.searchsorted(values, cuts)])

    places = np.append(values[can_be_written(cut.on.feature, values)], cut.value)
    place_strengths = strengths(places)
    if not place_strengths.any():
        return cut
    best = float(places[place_strengths.argmax()])
    enough = place_strengths.max() - np.interp(place_strengths.max(), _STRENGTHS, _MAY_COST)
    for pair in _round_neighbours(best, cut.on.feature.kind):
        of_pair = strengths(np.array(pair)) * can_be_written(cut.on.feature, np.array(pair))
        if of_pair.max() >= enough:
            return cut._replace(value=pair[of_pair.argmax()])
    return cut._replace(value=best)


def _round_neighbours(value: float, kind: Kind) -> Iterator[list[float]]:
    """The round values on either side, the roundest first. Hours and weekdays are round as they are."""
    if kind in ("date", "time"):
        for step in _TIME_STEPS[: 3 if kind == "date" else None]:
            start = np.datetime64(round(value * 1e6), "us").astype(f"datetime64[{step}]")
            yield [float(end.astype("datetime64[us]").astype(np.int64) / 1e6) for end in (start, start + 1)]
    elif kind in ("whole", "number") and value:
        top = math.floor(math.log10(abs(value))) + 1
        for step_size in (Decimal(f"{m}e{e}") for e in range(top, top - _DIGITS, -1) for m in (1, 0.5)):
            if kind == "whole" and step_size < 1:
                return
            steps = math.floor(Decimal(value) / step_size)
            yield [float(n * step_size) for n in (steps, steps + 1)]


_STRONG = 12.0  # a penalized strength that noise seldom reaches
_MAX_WEAK = 3
_BROAD = 0.1  # of the rows. Such a slice stays in the search, since a worse pocket may lie within it.
_MAX_OVERLAP, _MAX_OVERLAP_BY_A_COLUMN = 1 / 2, 1 / 3  # Jaccard's, with an earlier candidate


class ProposedSlice(NamedTuple):
    """A candidate for the test on held-out rows."""

    rule: Rule
    is_broad: bool
    confounders: int  # a bit for each other candidate that might explain this one's gap
    usual_overlap: int  # the combination of those candidates in which most of its excess loss lies


def candidates(
    features: Sequence[BinnedFeature], sample: SampledLosses, depth: int, fewest_rows: float, most: int
) -> list[ProposedSlice]:
    """The candidate slices, in the order in which they were found."""
    conditions, every_row = ConditionIndex(features), np.ones(len(sample.loss), dtype=bool)
    remaining, members, weak = every_row, np.zeros(len(every_row), dtype=np.int64), 0
    proposed: list[ProposedSlice] = []
    adjusted = sample
    for _ in range(most):
        unadjusted = SliceScorer.of(sample, remaining, fewest_rows)
        scorer = unadjusted if adjusted is sample else SliceScorer.of(adjusted, remaining, fewest_rows)
        best = strongest_rule(conditions, scorer, unadjusted, depth)
        if best is None:
            break
        rows = rows_meeting(best.rule, every_row)
        is_broad = _share(sample, rows & remaining, of=every_row) >= _BROAD
        is_new = best.strength > 0 and _share(sample, remaining, of=rows) >= 0.5
        if is_new and not any(_repeats(best.rule, rows, earlier.rule, sample) for earlier in proposed):
            overlaps, of_row = np.unique(members[rows], return_inverse=True)
            usual_overlap = int(overlaps[np.bincount(of_row, scorer.amounts[1, rows]).argmax()])
            members[rows] |= 1 << len(proposed)
            proposed = _with_one_more(
                proposed, ProposedSlice(best.rule, is_broad, (1 << len(proposed)) - 1, usual_overlap)
            )
        weak += best.penalized_strength < _STRONG
        if weak == _MAX_WEAK:
            break
        if is_broad:
            adjusted = _without_gap(adjusted, rows & remaining, ~rows & remaining)
        else:
            remaining = remaining & ~rows
    return proposed


def _with_one_more(proposed: list[ProposedSlice], last: ProposedSlice) -> list[ProposedSlice]:
    """Add a candidate. If it is narrow, it becomes a confounder of the earlier broad ones."""
    bit = 0 if last.is_broad else 1 << len(proposed)
    return [
        *(
            earlier._replace(confounders=earlier.confounders | bit) if earlier.is_broad else earlier
            for earlier in proposed
        ),
        last,
    ]


def _share(sample: SampledLosses, rows: Array, of: Array) -> float:
    return float(sample.stands_for[rows & of].sum() / sample.stands_for[of].sum())


def _repeats(rule: Rule, rows: Array, earlier: Rule, sample: SampledLosses) -> bool:
    """Whether a rule has much the same rows as an earlier one, or is mostly a part of it on the
    same columns.
    """
    others = rows_meeting(earlier, np.ones_like(rows))
    features, theirs = (
        {condition.on.feature.title for condition in conditions} for conditions in (rule, earlier)
    )
    is_part = features <= theirs and _share(sample, others, of=rows) >= 0.5
    most = _MAX_OVERLAP_BY_A_COLUMN if features & theirs else _MAX_OVERLAP
    return is_part or _share(sample, rows & others, of=rows | others) >= most


def _without_gap(sample: SampledLosses, inside: Array, outside: Array) -> SampledLosses:
    """The sample with the slice's gap subtracted from the losses of its rows."""
    inside_mean, rest = (
        np.average(sample.loss[rows], weights=sample.weight[rows]) for rows in (inside, outside)
    )
    return replace(
        sample, loss=sample.loss - inside * (inside_mean - (max(rest, 0) if sample.is_paired else rest))
    )
