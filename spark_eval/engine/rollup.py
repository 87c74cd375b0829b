"""From cells to one model's statistics. Every array has an axis of groups, then one of buckets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.engine import measures
from spark_eval.engine.cells import Cells
from spark_eval.engine.groups import Groups
from spark_eval.engine.measures import Weight
from spark_eval.metrics.statistics import Array, ClassCounts, Counts, Sums, Term, ratio, sum_of_others


@dataclass(frozen=True)
class Placement:
    """Which cells make up a model's groups and buckets. A cell appears once for each slicing."""

    cells: Array
    groups: Array
    slots: Array  # group and bucket as one index
    shape: tuple[int, int]


@dataclass(frozen=True)
class CellClasses:
    """Each cell's classes, as places in the list of classes. In a binary task 1 is positive."""

    actual: Array
    predicted: Array | None  # None in a binary task, whose cells hold both decisions
    costs: Array  # by actual and predicted class


def place(cells: Cells, groups: Groups, models: int, buckets: int) -> list[Placement]:
    slots = groups.owners * buckets + cells.key("bucket")[groups.cells]
    shape = (len(groups), buckets)
    if not cells.by_model:
        return [Placement(groups.cells, groups.owners, slots, shape)] * models
    model = cells.key("model")[groups.cells]
    shares = np.split(np.argsort(model, kind="stable"), np.cumsum(np.bincount(model, minlength=models))[:-1])
    return [Placement(groups.cells[own], groups.owners[own], slots[own], shape) for own in shares]


@dataclass(frozen=True)
class Rollup:
    cells: Cells
    model: int
    placement: Placement
    classes: CellClasses | None

    def total(self, template: str) -> Array:
        return self._add(self._values(template))

    def total_by_label(self, template: str) -> tuple[Array, Array]:
        """In a binary task: the total over negative rows, and over positive rows."""
        by_class = self._add_by_class(self._values(template), self._actual)
        return by_class[..., 0], by_class[..., 1]

    def extremes(self, first: str, last: str) -> tuple[Array, Array]:
        """Each group's least of one measure and greatest of another."""
        return -self._largest(-self._values(first, np.inf)), self._largest(self._values(last, -np.inf))

    def cluster_bits(self) -> Array:
        bits = np.zeros(np.prod(self.placement.shape), dtype=np.int64)
        seen = self.cells.column(measures.CLUSTER_BITS).to_numpy()[self.placement.cells]
        np.bitwise_or.at(bits, self.placement.slots, seen)
        return bits.reshape(self.placement.shape)

    def counts(self, weight: Weight) -> Counts:
        """Of the positive class; in a multiclass task, of each class along a last axis."""
        predicted = self._predicted
        if predicted is None:
            (fp, tp), *rest = [self.total_by_label(template) for template in measures.decisions(weight)]
            if rest:
                return Counts(tp, fp, fn=rest[0][1], tn=rest[0][0])
            negatives, positives = self.total_by_label(measures.ROWS)
            return Counts(tp, fp, fn=positives - tp, tn=negatives - fp)
        weights, right = self._values(measures.total(weight)), self._actual == predicted
        tp = self._add_by_class(weights * right, self._actual)
        fn = self._add_by_class(weights * ~right, self._actual)
        fp = self._add_by_class(weights * ~right, predicted)
        return Counts(tp, fp, fn, tn=np.maximum(sum_of_others(tp + fn) - fp, 0))

    def class_counts(self, counts: Counts, weight: Weight) -> ClassCounts:
        predicted = self._predicted
        if predicted is None:
            return counts.of_both_classes(self._classes.costs)
        prices = self._classes.costs[self._actual, predicted]
        return ClassCounts(counts, self._add(self._values(measures.total(weight)) * prices))

    def sums(self, terms: tuple[Term, ...], weight: Weight) -> Sums:
        return Sums(self.total(measures.total(weight)), {term: self._term(term, weight) for term in terms})

    def confusion(self, weight: Weight) -> tuple[Array, Array, Array, Array, Array]:
        """Group, actual, predicted, count and weight of each cell that holds a row."""
        size, predicted = len(self._classes.costs), self._predicted
        if predicted is None:
            both = [self.counts(w).map(lambda cells: cells.sum(axis=1)) for w in (None, weight)]
            count, mass = (np.stack([c.tn, c.fp, c.fn, c.tp], axis=-1).ravel() for c in both)
            found = np.flatnonzero(count)
            count, mass = count[found], mass[found]
        else:
            found, index = np.unique(
                (self.placement.groups * size + self._actual) * size + predicted, False, True
            )
            count, mass = (np.bincount(index, self._values(measures.total(w))) for w in (None, weight))
        return found // size**2, found // size % size, found % size, count, mass

    def _term(self, term: Term, weight: Weight) -> tuple[Array, ...]:
        templates = measures.of_term(term, weight)
        if term.combine == "sum":
            return (self.total(templates[0]),)
        if term.combine == "variance":
            return self._moments(templates, weight)
        # All in the first bucket, so that adding up the buckets gives it.
        largest = np.zeros(self.placement.shape)
        largest[:, 0] = self._largest(self._values(templates[0], -np.inf))
        return (largest,)

    def _moments(self, templates: list[str], weight: Weight) -> tuple[Array, Array]:
        """The first and second moment about each group's own mean, where neither can cancel the other."""
        summed, least, greatest, *central = templates
        weights, sums = self._values(measures.total(weight)), self._values(summed)
        means = np.nan_to_num(ratio(sums, weights))
        if weight is None:
            within = self._values(central[0]) * weights
        else:
            with_weighted, with_weight, count = (self._values(template) for template in central)
            within = np.maximum((with_weighted - means * with_weight) * count, 0)
        centres = np.nan_to_num(ratio(self._add(sums).sum(axis=1), self._add(weights).sum(axis=1)))
        offsets = means - centres[self.placement.groups]
        low, high = self.extremes(least, greatest)
        varies = (low < high)[:, None]  # rounding in the means must not give a constant a variance
        return self._add(weights * offsets) * varies, self._add(within + weights * offsets**2) * varies

    @property
    def _classes(self) -> CellClasses:
        assert self.classes is not None, "only classifiers have counts"
        return self.classes

    @property
    def _actual(self) -> Array:
        return self._classes.actual[self.placement.cells]

    @property
    def _predicted(self) -> Array | None:
        return None if self._classes.predicted is None else self._classes.predicted[self.placement.cells]

    def _values(self, template: str, null: float = 0.0) -> Array:
        return self.cells.values(template, self.model, null)[self.placement.cells]

    def _add(self, values: Array) -> Array:
        shape = self.placement.shape
        return np.bincount(self.placement.slots, values, shape[0] * shape[1]).reshape(shape)

    def _add_by_class(self, values: Array, classes: Array) -> Array:
        shape = (*self.placement.shape, len(self._classes.costs))
        return np.bincount(self.placement.slots * shape[2] + classes, values, np.prod(shape)).reshape(shape)

    def _largest(self, values: Array) -> Array:
        largest = np.full(self.placement.shape[0], -np.inf)
        np.maximum.at(largest, self.placement.groups, values)
        return largest
