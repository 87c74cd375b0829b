"""Confusion counts from cells that hold either whole rows, or one outcome of one class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spark_eval.base.classes import Class
from spark_eval.statistics.arrays import Array, positions_in
from spark_eval.statistics.counts import ClassCounts, CountsByClass
from spark_eval.statistics.groups import COPY
from spark_eval.statistics.measures import ROWS, Weight
from spark_eval.statistics.rollup import NO_CLASS, ConfusionCells, Rollup

CLASS = "class_"


HIT, MISS, EXTRA = 1, 2, 3
"""The values of COPY for a class that is true and predicted, only true, and only predicted."""


class SetCounts(CountsByClass):
    def tallies_of_all_classes(self) -> Array:
        """True and false positives: unlike in multiclass, two models can have equal hits but other errors."""
        return np.concatenate([self.tp.sum(axis=-1), self.fp.sum(axis=-1)], axis=-1)[:, None]


@dataclass(eq=False)
class SetRollup(Rollup):
    """Adds a multilabel model's cells up into confusion counts by class."""

    classes: Sequence[Class]
    _counts: dict[Weight | None, SetCounts] = field(default_factory=dict, init=False)

    def population(self, weight: Weight | None) -> SetCounts:
        if weight not in self._counts:
            tp, fn, fp = (self._by_class(weight, outcome) for outcome in (HIT, MISS, EXTRA))
            tn = np.maximum(self.total(ROWS, weight)[..., None] - tp - fn - fp, 0)
            self._counts[weight] = SetCounts(tp, fp, fn, tn)
        return self._counts[weight]

    def class_counts(self, weight: Weight | None) -> ClassCounts:
        return ClassCounts(self.population(weight), np.zeros(self.shape))

    def confusion(self, weight: Weight | None) -> ConfusionCells:
        """A missed class has no predicted class in its row, and a wrongly predicted one has no
        actual class.
        """
        counts = [self.population(weighting).whole() for weighting in (None, weight)]
        rows, weights = (np.stack([whole.tp, whole.fn, whole.fp], axis=-1) for whole in counts)
        group, class_, outcome = filled = np.nonzero(rows)
        actual, predicted = (
            np.where(outcome + HIT == lacking, NO_CLASS, class_) for lacking in (EXTRA, MISS)
        )
        return ConfusionCells(group, actual, predicted, rows[filled], weights[filled])

    def _by_class(self, weight: Weight | None, outcome: int) -> Array:
        has_outcome, shape = self.model.cells[COPY].to_numpy() == outcome, (*self.shape, len(self.classes))
        into = self.slots[has_outcome] * shape[2] + self._positions[has_outcome]
        return (
            np.bincount(into, self.of_cells(ROWS, weight)[has_outcome], np.prod(shape))
            .astype(float)
            .reshape(shape)
        )

    @cached_property
    def _positions(self) -> Array:
        return positions_in(self.model.cells[CLASS], [*self.classes, None])
