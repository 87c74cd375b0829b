"""What rows are reduced to. Fields are arrays, so one call of a formula serves every slice and replicate."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

Array = np.ndarray
Change = Callable[[Array], Array]


def ratio(numerator: Array, denominator: Array) -> Array:
    """NaN, which tables show as null, where the denominator is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, numerator / denominator)


def sum_of_others(values: Array, axis: int = -1) -> Array:
    """For each entry, the sum of the rest. Nothing is subtracted, so that zero stays exactly zero."""
    entries = np.moveaxis(values, axis, -1)
    others = np.zeros(entries.shape)
    others[..., 1:] = np.cumsum(entries[..., :-1], axis=-1)
    others[..., :-1] += np.cumsum(entries[..., :0:-1], axis=-1)[..., ::-1]
    return np.moveaxis(others, -1, axis)


@dataclass(frozen=True)
class Counts:
    """The weighted confusion counts of one class against the rest."""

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
    def total(self) -> Array:
        return self.positives + self.negatives

    def map(self, change: Change) -> Counts:
        return Counts(change(self.tp), change(self.fp), change(self.fn), change(self.tn))

    def of_both_classes(self, costs: Array) -> ClassCounts:
        """`costs` is indexed by actual and then predicted class, the negative one first."""
        cells = [self.tn, self.fp, self.fn, self.tp]
        cost = sum(cell * price for cell, price in zip(cells, np.ravel(costs), strict=True))
        pairs = [np.stack(pair, axis=-1) for pair in zip(cells, cells[::-1], strict=True)]
        return ClassCounts(Counts(tp=pairs[0], fn=pairs[1], fp=pairs[2], tn=pairs[3]), np.asarray(cost))


@dataclass(frozen=True)
class ClassCounts:
    """Every class against the rest, along the last axis, and the summed cost of the predictions."""

    each: Counts
    cost: Array

    @property
    def total(self) -> Array:
        return self.each.positives.sum(axis=-1)

    @property
    def present(self) -> Array:
        """Which classes are true or predicted."""
        return self.each.positives + self.each.flagged > 0

    def map(self, change: Change) -> ClassCounts:
        return ClassCounts(self.each.map(change), change(self.cost))


@dataclass(frozen=True)
class Term:
    """A number per row, as SQL, and how rows combine: a weighted sum, the largest, or a variance.

    The SQL may use `{label}`; for regression `{residual}`; for classes `{true_probability}` and `{brier}`;
    for binary `{is_positive}` and `{score}`; and for multiclass `{true_rank}`, which is 0 for the best.
    """

    sql: str
    combine: Literal["sum", "largest", "variance"] = "sum"


@dataclass(frozen=True)
class Sums:
    """Weighted sums of terms. A variance term holds its first and second moment about a nearby centre."""

    total: Array
    terms: Mapping[Term, tuple[Array, ...]]

    def __getitem__(self, term: Term) -> Array:
        return self.terms[term][0]

    def mean(self, term: Term) -> Array:
        return ratio(self[term], self.total)

    def variance(self, term: Term) -> Array:
        first, second = self.terms[term]
        return np.maximum(ratio(second, self.total) - ratio(first, self.total) ** 2, 0)

    def map(self, change: Change) -> Sums:
        return Sums(change(self.total), {t: tuple(map(change, parts)) for t, parts in self.terms.items()})


@dataclass(frozen=True)
class Ranks:
    """What only sorted rows can tell, NaN where undefined. Multiclass has a last axis of classes."""

    roc_auc: Array
    average_precision: Array
    ks: Array
    median: Array


Statistic = Counts | ClassCounts | Sums | Ranks
