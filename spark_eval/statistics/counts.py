"""Confusion counts: of one class against the rest, and of all classes at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from spark_eval.statistics.arrays import Array, ratio, sum_of_others, with_class_axis
from spark_eval.statistics.measures import Term, Weight
from spark_eval.statistics.metric_input import MetricInput

Change = Callable[[Array], Array]
Self = TypeVar("Self", bound="Counts")
NEGATIVE, POSITIVE = 0, 1


@dataclass(frozen=True)
class Counts(MetricInput):
    """The weighted confusion counts of one class against the rest."""

    per_class = True
    from_counts = True

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @property
    def positives(self) -> Array:
        return self.tp + self.fn

    @property
    def negatives(self) -> Array:
        return self.fp + self.tn

    @property
    def flagged(self) -> Array:
        return self.tp + self.fp

    @property
    def unflagged(self) -> Array:
        return self.tn + self.fn

    @property
    def total(self) -> Array:
        return self.positives + self.negatives

    @classmethod
    def read(cls, rollup: Any, terms: Sequence[Term], weight: Weight | None) -> Counts:
        return rollup.population(weight)

    @classmethod
    def of_binary(cls, counts: Counts, costs: Array, further_cost: Any = 0.0) -> Counts:
        return counts

    def map(self: Self, change: Change) -> Self:
        return type(self)(change(self.tp), change(self.fp), change(self.fn), change(self.tn))

    def whole(self: Self) -> Self:
        return self.map(lambda cells: cells.sum(axis=1))

    def without_each_bucket(self: Self) -> Self:
        # Scale up to the full sample, so that the replicates of a count estimate the count.
        growth = ratio(self.total.sum(axis=1, keepdims=True), sum_of_others(self.total, axis=1))
        return self.map(lambda cells: sum_of_others(cells, axis=1) * np.nan_to_num(growth))

    def tallies(self, unweighted: Counts, labels: Sequence[int]) -> Array:
        return unweighted.flagged_by_label(labels)

    def flagged_by_label(self, labels: Sequence[int]) -> Array:
        """The flagged weight by group and class.

        The last axis has every bucket of one label, and then of the other.
        """
        flagged = np.concatenate([self.tp if label == POSITIVE else self.fp for label in labels], axis=1)
        return np.moveaxis(with_class_axis(flagged, 2), 1, -1)

    def tallies_of_all_classes(self) -> Array:
        return self.flagged_by_label([NEGATIVE, POSITIVE])

    def each_class(self) -> CountsByClass:
        """The counts of the negative class and of the positive one.

        One's true positives are the other's true negatives.
        """
        return CountsByClass(
            tp=np.stack([self.tn, self.tp], axis=-1),
            fp=np.stack([self.fn, self.fp], axis=-1),
            fn=np.stack([self.fp, self.fn], axis=-1),
            tn=np.stack([self.tp, self.tn], axis=-1),
        )

    def fewest_buckets_of_a_class(self, predicted_too: bool) -> Array:
        """For each group, the fewest buckets that any class's rows fall in.

        It considers the classes that occur as labels and, with `predicted_too`, those that are predicted.
        """
        each = self.each_class()
        is_seen = (each.positives + each.flagged if predicted_too else each.positives).any(axis=1)
        return np.where(is_seen, (each.positives > 0).sum(axis=1), np.inf).min(axis=-1, keepdims=True)


class CountsByClass(Counts):
    """The counts of every class against the rest, along a last axis."""

    def tallies_of_all_classes(self) -> Array:
        return self.tp.sum(axis=-1)[:, None]

    def each_class(self) -> CountsByClass:
        return self


@dataclass(frozen=True)
class ClassCounts(MetricInput):
    """The counts of every class, and the summed cost of the predictions."""

    from_counts = True

    each: CountsByClass
    cost: Array

    @property
    def total(self) -> Array:
        return self.each.positives.sum(axis=-1)

    @property
    def present(self) -> Array:
        """A mask of the classes that occur as a label or as a prediction."""
        return self.each.positives + self.each.flagged > 0

    @classmethod
    def read(cls, rollup: Any, terms: Sequence[Term], weight: Weight | None) -> ClassCounts:
        return rollup.class_counts(weight)

    @classmethod
    def of_binary(cls, counts: Counts, costs: Array, further_cost: Any = 0.0) -> ClassCounts:
        """`costs` is indexed by actual and then predicted class, the negative one first."""
        cells = [counts.tn, counts.fp, counts.fn, counts.tp]
        cost = sum(cell * price for cell, price in zip(cells, np.ravel(costs), strict=True))
        return cls(counts.each_class(), np.asarray(cost + further_cost))

    def whole(self) -> ClassCounts:
        return ClassCounts(self.each.whole(), self.cost.sum(axis=1))

    def without_each_bucket(self) -> ClassCounts:
        others = partial(sum_of_others, axis=1)
        return ClassCounts(self.each.map(others), others(self.cost))

    def tallies(self, unweighted: Counts, labels: Sequence[int]) -> Array:
        return unweighted.tallies_of_all_classes()
