"""On the driver: the intervals at each rung of a ladder of thresholds, and the best rung by them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spark_eval.decisions.relative_bounds import against_paired, against_unpaired
from spark_eval.decisions.thresholds.search import (
    UNDEFINED_SHORTFALL,
    Limit,
    NearMiss,
    first_best,
    shortfalls,
)
from spark_eval.decisions.thresholds.setup import SearchSetup
from spark_eval.engine.sorting.packing import Arrays
from spark_eval.evaluation.comparing import paired
from spark_eval.evaluation.estimator import Disagreement, Estimator
from spark_eval.intervals.estimate import Estimate
from spark_eval.intervals.paired import least_disagreements
from spark_eval.intervals.spreads import Bounded, spread
from spark_eval.intervals.widening import Level, widened, widened_difference
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import NEGATIVE, POSITIVE, Counts
from spark_eval.statistics.measures import ROWS, Term, Weight
from spark_eval.tasks.binary import BinaryRollup

_NEAR = 3  # rungs to either side of the best, among which the next ladder is set


class LadderOutcome(NamedTuple):
    """Of one ladder: what `best_in_block` would give, and the depths between which to look closer."""

    kept: Arrays
    window: tuple[float, float] | None


class _Checks(NamedTuple):
    """One constraint, by rung and place."""

    value: Array
    bad_end: Array
    reference: Array
    groups: Sequence[int]  # one that names each place


@dataclass(eq=False, kw_only=True)
class _RungRollup(BinaryRollup):
    """Each of its groups is a group of the data at one threshold."""

    by_weight: Mapping[Weight | None, Counts]
    plain: BinaryRollup  # of the data's groups

    def counts(self, weight: Weight | None) -> Counts:
        return self.by_weight[weight]

    def total(self, term: Term, weight: Weight | None = None) -> Array:
        """Of what no threshold changes."""
        return np.tile(self.plain.total(term, weight), (self.shape[0] // self.plain.shape[0], 1))

    def has(self, term: Term) -> bool:
        return False


@dataclass(frozen=True)
class Rungs:
    """One model's ladder. Arrays are by rung, from flagging nothing down, and then by group."""

    setup: SearchSetup
    groups: Array
    thresholds: Array
    flagged_rows: Array
    estimator: Estimator

    @classmethod
    def of(
        cls, setup: SearchSetup, model: str, groups: Array, weights: Sequence[Weight | None], tables: Arrays
    ) -> Rungs:
        (scores, cells), buckets = (tables["scores"], tables["cells"]), setup.manifest.buckets
        numbers, rung = np.unique(scores[:, 0], return_inverse=True)
        thresholds = np.full(len(numbers) + 1, np.inf)
        np.minimum.at(thresholds, rung + 1, scores[:, 1])
        shape = (len(thresholds), len(groups), 2, buckets)
        place = (np.searchsorted(numbers, cells[:, 0]) + 1) * len(groups) + np.searchsorted(
            groups, cells[:, 1]
        )
        slots = place * 2 * buckets + cells[:, 2].astype(int)
        by_weight = {
            weight: _counts_at_rungs(np.bincount(slots, sums, np.prod(shape)).reshape(shape))
            for weight, sums in zip(weights, cells[:, 3:].T, strict=True)
        }
        plain = setup.estimators[model].of_groups(groups)
        assert isinstance(plain.rollup, BinaryRollup)
        own = plain.rollup
        deciding = replace(own.model, settings=replace(own.model.settings, decides=True))
        rollup = _RungRollup(
            deciding, (shape[0] * shape[1], buckets), own.classes, own.prices, by_weight=by_weight, plain=own
        )
        estimator = replace(plain, rollup=rollup, dataset=np.tile(plain.dataset, shape[0]))
        return cls(
            setup, groups, thresholds, by_weight[None].flagged.sum(axis=1).reshape(shape[:2]), estimator
        )

    def best(self) -> LadderOutcome:
        search, overall = self.setup.search, self._at([self.setup.search.overall])[0]
        objective = self._bounded(self._estimate(self.setup.goal.scope.metric)[0]).value[:, overall]
        gain = objective if search.maximize else -objective
        checks = [self._checks(limit) for limit in search.limits]
        failures = [
            shortfalls(one.constraint, own.bad_end, own.reference)
            for one, own in zip(search.limits, checks, strict=True)
        ]
        feasible = ~np.any([fails.any(axis=1) for fails, _ in failures], axis=0) & ~np.isnan(gain)
        if feasible.any():
            at = first_best(gain, feasible)
            kept = {"best": np.array([self.thresholds[at], gain[at]])}
        else:
            total = np.sum([distance.sum(axis=1) for _, distance in failures], axis=0)
            total += UNDEFINED_SHORTFALL * np.isnan(gain)
            at = int(np.argmin(np.round(total, 9)))
            kept = {"closest": np.array(self._near_miss(at, total[at], checks, failures))}
        misses = [
            shortfalls(one.constraint, own.value, own.reference)[0].any(axis=1)
            for one, own in zip(search.limits, checks, strict=True)
        ]
        if (holds_by_value := ~np.any([np.isnan(gain), *misses], axis=0)).any():
            kept["by_value"] = gain[holds_by_value].max(keepdims=True)
        near = self.flagged_rows[max(at - _NEAR, 0) : at + _NEAR + 1, overall]
        return LadderOutcome(kept, (near[0], near[-1]) if (np.diff(near) > 1).any() else None)

    def _near_miss(
        self, at: int, shortfall: float, checks: Sequence[_Checks], failures: Sequence[tuple[Array, Array]]
    ) -> NearMiss:
        worst = [np.where(fails[at], distance[at], -1.0) for fails, distance in failures]
        limit = int(np.argmax([own.max() for own in worst]))
        place, own = int(np.argmax(worst[limit])), checks[limit]
        if worst[limit][place] < 0:
            return NearMiss(self.thresholds[at], shortfall)
        constraint = self.setup.search.limits[limit].constraint
        bound = float(constraint.bound(own.reference[at, place], own.value[at, place]))
        found = (own.groups[place], own.value[at, place], bound, own.bad_end[at, place])
        return NearMiss(self.thresholds[at], shortfall, limit, *found)

    def _checks(self, limit: Limit) -> _Checks:
        """As `select` makes them."""
        constraint, setup = limit.constraint, self.setup
        estimate, disagreement = self._estimate(constraint.metric)
        metric, every = setup.metrics[constraint.metric], self._bounded(estimate)
        totals = self.estimator.rollup.total(ROWS)[: len(self.groups)]
        rows, filled = totals.sum(axis=1), int((totals[self._at([setup.search.overall])[0]] > 0).sum())
        level = Level(float(setup.manifest.confidence or 0), metric.definition, filled)

        def at_places(of_groups: Bounded) -> Bounded:
            if constraint.spread is None:
                return of_groups.at(self._at(limit.groups))
            sets = [self._at(groups) for groups in limit.sets]
            each = [spread(constraint.spread, of_groups.at(at), rows[at], level) for at in sets]
            return Bounded(*(np.stack(parts, axis=-1) for parts in zip(*each, strict=True)))

        own, reference = at_places(every), Bounded(*np.full(3, np.nan))
        lower, upper = own.lower, own.upper
        if constraint.against_overall:
            reference = every.at(self._at([setup.search.overall]))
            lower, upper = against_unpaired(constraint, own, reference)
        elif constraint.against_baseline:
            theirs = setup.estimators[str(setup.manifest.baseline)].of_groups(self.groups).estimate(metric)
            reference = at_places(self._bounded(theirs[0]))
            if constraint.spread is None:
                test = self._paired((estimate, disagreement), theirs, level.confidence)
                slice_rows = rows if constraint.scope.columns else np.inf
                test = widened_difference(test[0], test[1], slice_rows, len(setup.estimators) - 1, level)
                lower, upper = against_paired(constraint, reference, *test[..., self._at(limit.groups)])
            else:
                lower, upper = against_unpaired(constraint, own, reference)
        elif constraint.spread is None:
            own_rows = rows[self._at(limit.groups)]
            lower, upper = widened(own.value, [lower, upper], own_rows, len(setup.estimators), level)
        groups = limit.groups if constraint.spread is None else [groups[0] for groups in limit.sets]
        bad_end, _ = constraint.worst_and_best(lower, upper)
        return _Checks(own.value, bad_end, np.broadcast_to(reference.value, own.value.shape), groups)

    def _paired(
        self,
        ours: tuple[Estimate, Disagreement | None],
        theirs: tuple[Estimate, Disagreement | None],
        confidence: float,
    ) -> Array:
        """Bounds on the difference from the baseline, along a first axis."""
        (own, disagreement), (other, other_disagreement) = ours, theirs
        shape = (len(self.thresholds), len(self.groups))
        if disagreement is None or other_disagreement is None or not self.setup.manifest.pairs_rows:
            return np.full((2, *shape), np.nan)

        def by_rung(values: Array | None) -> Array:
            assert values is not None, "a metric with a disagreement has replicates"
            return values.reshape(-1, shape[1], values.shape[-1])

        rows = least_disagreements(by_rung(disagreement.tallies), by_rung(other_disagreement.tallies), True)
        difference = own.value.reshape(shape) - other.value[:, 0]
        return paired(difference, by_rung(own.replicates), by_rung(other.replicates), rows, confidence)[0][:2]

    def _estimate(self, metric: str) -> tuple[Estimate, Disagreement | None]:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.estimator.estimate(self.setup.metrics[metric])

    def _bounded(self, estimate: Estimate) -> Bounded:
        return Bounded(*(getattr(estimate, name).reshape(-1, len(self.groups)) for name in Bounded._fields))

    def _at(self, groups: Sequence[int]) -> Array:
        return np.searchsorted(self.groups, groups)


def _counts_at_rungs(weights: Array) -> Counts:
    """From the weight between rungs, by rung, group, label and bucket. Nothing is subtracted."""
    above = np.cumsum(weights, axis=0)
    below = np.concatenate([np.cumsum(weights[:0:-1], axis=0)[::-1], np.zeros_like(weights[:1])])
    cells = (above[:, :, POSITIVE], above[:, :, NEGATIVE], below[:, :, POSITIVE], below[:, :, NEGATIVE])
    return Counts(*(cell.reshape(-1, weights.shape[-1]) for cell in cells))
