"""A rollup: one model's cells, added up into arrays by group and bucket."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.groups import BUCKET, GROUP, of_whole_rows, parts_of
from spark_eval.statistics.measures import ROWS, Measure, MeasureParts, Term, Weight
from spark_eval.statistics.statistics import ModelStatistics, Statistics, model_of_groups

AnyRollup = TypeVar("AnyRollup", bound="Rollup")
NO_CLASS = -1
"""Stands for no class in `ConfusionCells`, in tasks where a row may have several classes or none."""


class ConfusionCells(NamedTuple):
    """An entry for each group and pair of classes that has rows. A class is an index into the task's list."""

    group: Array
    actual: Array
    predicted: Array
    rows: Array
    weight: Array


@dataclass(frozen=True)
class Totals:
    """The number or weight of rows, by group and bucket, in a task that has no classes."""

    total: Array

    def whole(self) -> Totals:
        return Totals(self.total.sum(axis=1))

    def fewest_buckets_of_a_class(self, predicted_too: bool) -> Array:
        return np.full((len(self.total), 1), np.inf)


@dataclass(eq=False)
class Rollup:
    """A task that has classes uses a subclass, which also turns its cells into confusion counts."""

    model: ModelStatistics
    shape: tuple[int, int]  # groups and buckets

    @classmethod
    def of(cls: type[AnyRollup], statistics: Statistics, model: str, **others: Any) -> AnyRollup:
        return cls(statistics.models[model], (len(statistics.groups), statistics.manifest.buckets), **others)

    def of_groups(self: AnyRollup, groups: Array) -> AnyRollup:
        """The rollup of just these ascending groups, renumbered from 0."""
        if len(groups) == self.shape[0]:
            return self
        counted = replace(self.model, curves=None, gains=None, summary=None)
        return replace(
            self, model=model_of_groups(counted, groups, self.shape[0]), shape=(len(groups), self.shape[1])
        )

    def with_unlabelled(self: AnyRollup) -> AnyRollup:
        """The rollup with the unlabelled rows included, for a metric that needs no label."""
        if self.model.unlabelled is None:
            return self
        cells = pa.concat_tables([self.model.cells, self.model.unlabelled])
        in_order = cells.take(np.argsort(cells[GROUP].to_numpy(), kind="stable"))
        return replace(self, model=replace(self.model, cells=in_order, unlabelled=None))

    def has(self, term: Term) -> bool:
        return Measure(term) in self.model.measures

    def count(self, term: Term) -> int:
        """A term's total over all groups, or 0 if it was not measured."""
        return int(self.total(term).sum()) if self.has(term) else 0

    def total(self, term: Term, weight: Weight | None = None) -> Array:
        """By group and bucket, combined by the term's rule."""
        return self.parts(Measure(term, weight))[0]

    def parts(self, measure: Measure) -> MeasureParts:
        is_whole_row = of_whole_rows(self.model.cells)
        parts = tuple(part[is_whole_row] for part in parts_of(self.model.cells, measure))
        merged = measure.merge(parts, self.slots[is_whole_row], self.shape[0] * self.shape[1])
        return tuple(part.reshape(self.shape) for part in merged)

    def population(self, weight: Weight | None) -> Totals | Counts:
        """The rows that a metric rests on: `Totals`, or `Counts` if they have classes."""
        return Totals(self.total(ROWS, weight))

    def confusion(self, weight: Weight | None) -> ConfusionCells:
        """Only a task that has classes has this."""
        raise TypeError(f"{type(self).__name__} has no classes.")

    def different_rows(self, term: Term, labels: Sequence[int], of_pairs: bool) -> Array:
        """For each group, the rows on which this model differs from the baseline and that can change a
        metric.

        `labels` are the binary labels whose rows can change it. `of_pairs` says that the metric compares
        pairs of rows, as AUC does.
        """
        return self.total(term).sum(axis=1, keepdims=True)

    def of_cells(self, term: Term, weight: Weight | None = None) -> Array:
        """A measure's value in each cell."""
        return parts_of(self.model.cells, Measure(term, weight))[0]

    @cached_property
    def groups(self) -> Array:
        """Each cell's group. Cells are sorted by it."""
        return self.model.cells[GROUP].to_numpy()

    @property
    def slots(self) -> Array:
        """Each cell's group and bucket, as one index."""
        return self.groups * self.shape[1] + self.model.cells[BUCKET].to_numpy()
