"""A beam search for the one strongest slice among the sampled rows that remain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spark_eval.error_analysis.conditions import CUTS, Condition, Rule, in_reading_order, rows_meeting
from spark_eval.error_analysis.cuts import refined
from spark_eval.error_analysis.grid import Binned
from spark_eval.error_analysis.strength import Yardstick
from spark_eval.statistics.arrays import Array

_BEAM = 20
_COST_OF_A_CONDITION = 7.0  # in strength: about what the best of a thousand idle conditions gains by chance
_LEAST_GAIN = 1.0  # for a longer rule to take a place in the beam
_LEAST_CONTRAST = 3.5  # in standard errors, between the rows that a condition keeps and those it removes


class RatedRule(NamedTuple):
    rule: Rule
    strength: float

    @property
    def worth(self) -> float:
        return self.strength - _COST_OF_A_CONDITION * len(self.rule)


class Menu:
    """Every condition on the bins' edges. Each holds in a run of its feature's bins."""

    def __init__(self, features: Sequence[Binned]) -> None:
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

    def extensions(self, rule: Rule, yardstick: Yardstick, most: int) -> list[RatedRule]:
        """The rule with one more condition, the strongest first. Of each family, only the best."""
        rows = np.flatnonzero(rows_meeting(rule, yardstick.remaining))
        weight, excess, stands_for = yardstick.amounts.take(rows, axis=1)
        running = []
        for feature in self.features:
            bins = feature.bins.take(rows).astype(np.intp) + 1
            sums = [np.bincount(bins, amount, feature.size + 1) for amount in (weight, excess, stands_for)]
            running.append(np.cumsum(sums, axis=1))
        below = np.concatenate(running, axis=1)
        strengths = yardstick.strengths(below[:, self.stops] - below[:, self.starts])
        order = np.argsort(-np.maximum.reduceat(strengths, self.families[:-1]), kind="stable")[:most]
        best = [
            self.families[at] + strengths[self.families[at] : self.families[at + 1]].argmax() for at in order
        ]
        return [RatedRule((*rule, self.conditions[at]), strengths[at]) for at in best if strengths[at] > 0]


def strongest_rule(menu: Menu, yardstick: Yardstick, as_given: Yardstick, depth: int) -> RatedRule | None:
    """A condition must add something by both yardsticks. `as_given` has earlier slices' gaps left in.

    A rule of which nothing is left without its idle conditions comes whole, with a strength of zero.
    """
    best = _beam_search(menu, yardstick, depth) if menu.conditions and yardstick.has_spread else None
    if best is None:
        return None
    rule = in_reading_order(_tidied(_improved(best, menu, yardstick), yardstick, as_given))
    strength = yardstick.strength(rows_meeting(rule, yardstick.remaining))
    return RatedRule(rule if strength else best.rule, strength)


def _conditions_on(feature: Binned) -> dict[tuple[int, int], Condition]:
    """By the run of bins, from its first to past its last. Of two for one run, the plainer is kept."""
    missing, edges = feature.size - 1, list(enumerate(feature.edges.tolist(), start=1))
    common = set(feature.common.tolist())
    found = [((at, at + 1), Condition(feature, "=", edge)) for at, edge in edges if edge in common]
    if feature.present < len(feature.bins) and not feature.feature.is_part:
        found.append(((missing, missing + 1), Condition(feature, "is missing")))
        found.append(((0, missing), Condition(feature, "is present")))
    if feature.levels is None:
        first = int(feature.bins.min())
        found += [((at, missing), Condition(feature, ">=", edge)) for at, edge in edges if at > first]
        found += [((first, at), Condition(feature, "<", edge)) for at, edge in edges if at > first]
    by_run: dict[tuple[int, int], Condition] = {}
    for run, condition in found:
        by_run.setdefault(run, condition)
    return by_run


def _family(condition: Condition) -> Condition:
    """The cuts of one feature in one direction are nearly the same slice."""
    return condition._replace(value=0.0) if condition.operator in CUTS else condition


def _beam_search(menu: Menu, yardstick: Yardstick, depth: int) -> RatedRule | None:
    beam, leaders = [RatedRule((), -_LEAST_GAIN)], []
    for _ in range(depth):
        longer = [
            child
            for parent in beam
            for child in menu.extensions(parent.rule, yardstick, _BEAM)
            if child.strength > parent.strength + _LEAST_GAIN
        ]
        unlike: dict[frozenset[Condition], RatedRule] = {}
        for child in sorted(longer, key=lambda child: -child.strength):
            unlike.setdefault(frozenset(map(_family, child.rule)), child)
        beam = list(unlike.values())[:_BEAM]
        leaders += beam[:1]
    return max(leaders, key=lambda leader: leader.worth, default=None)


def _improved(best: RatedRule, menu: Menu, yardstick: Yardstick) -> Rule:
    """Each condition is chosen again, given the others, since an early one was chosen without them."""
    for _ in range(2 * len(best.rule) if len(best.rule) > 1 else 0):
        same_again = RatedRule((*best.rule[1:], best.rule[0]), best.strength)
        rivals = menu.extensions(best.rule[1:], yardstick, 1)
        best = max([same_again, *rivals], key=lambda rival: rival.strength)
    return best.rule


def _tidied(rule: Rule, yardstick: Yardstick, as_given: Yardstick) -> Rule:
    """With its cuts in place, and without the conditions that add nothing."""
    while True:
        for at, condition in enumerate(rule):
            if condition.operator in CUTS:
                others = rows_meeting(_without(rule, at), yardstick.remaining)
                rule = (*rule[:at], refined(condition, others, yardstick), *rule[at + 1 :])
        if len(rule) == 1:
            return rule
        contrasts = list(_contrasts(rule, yardstick.remaining, {yardstick, as_given}))
        if min(contrasts) >= _LEAST_CONTRAST:
            return rule
        rule = _without(rule, int(np.argmin(contrasts)))


def _contrasts(rule: Rule, remaining: Array, yardsticks: set[Yardstick]) -> Iterator[float]:
    rows = rows_meeting(rule, remaining)
    for at in range(len(rule)):
        others = rows_meeting(_without(rule, at), remaining)
        yield min(yardstick.contrast(rows, others) for yardstick in yardsticks)


def _without(rule: Rule, at: int) -> Rule:
    return (*rule[:at], *rule[at + 1 :])
