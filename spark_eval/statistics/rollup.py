"""One model's cells, added up into arrays with an axis of groups and then one of buckets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.cells import BUCKET, GROUP, parts_of
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.data import Statistics
from spark_eval.statistics.measures import ROWS, Measure, MeasureParts, Term, Weight


@dataclass(frozen=True)
class Totals:
    """The number or weight of rows, by group and bucket, in a task that has no classes."""

    total: Array

    def whole(self) -> Totals:
        return Totals(self.total.sum(axis=1))

    def fewest_buckets_of_a_class(self, predicted_too: bool) -> Array:
        return np.full((len(self.total), 1), np.inf)


class Rollup:
    """A task with classes has a subclass, which also knows how its cells give confusion counts."""

    def __init__(self, statistics: Statistics, model: str) -> None:
        self.model = statistics.models[model]
        self.shape = (len(statistics.groups), statistics.manifest.buckets)

    def has(self, term: Term) -> bool:
        return Measure(term) in self.model.measures

    def total(self, term: Term, weight: Weight | None = None) -> Array:
        """By group and bucket, combined by the term's rule."""
        return self.parts(Measure(term, weight))[0]

    def parts(self, measure: Measure) -> MeasureParts:
        merged = measure.merge(parts_of(self.model.cells, measure), self.slots, self.shape[0] * self.shape[1])
        return tuple(part.reshape(self.shape) for part in merged)

    def population(self, weight: Weight | None) -> Totals | Counts:
        """The rows that a metric rests on: `Totals`, or `Counts` if they have classes."""
        return Totals(self.total(ROWS, weight))

    def different_rows(self, term: Term, labels: Sequence[int], of_pairs: bool) -> Array:
        """By group, on how many rows that can move a metric this model differs from the baseline.

        `labels` are the binary labels that can move it, and `of_pairs` says that it rests on pairs of rows.
        """
        return self.total(term).sum(axis=1, keepdims=True)

    def of_cells(self, term: Term, weight: Weight | None = None) -> Array:
        """An entry per cell."""
        return parts_of(self.model.cells, Measure(term, weight))[0]

    @cached_property
    def groups(self) -> Array:
        """Each cell's group."""
        return self.model.cells[GROUP].to_numpy()

    @property
    def slots(self) -> Array:
        """Each cell's group and bucket, as one index."""
        return self.groups * self.shape[1] + self.model.cells[BUCKET].to_numpy()
