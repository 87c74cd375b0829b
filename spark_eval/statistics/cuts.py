"""A cut is a threshold that each group finds for itself, such as the one that flags its top 1%."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from spark_eval.statistics.arrays import Array, sum_of_others
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.kind import Statistic
from spark_eval.statistics.measures import Term, Weight
from spark_eval.statistics.ranks import Ranks

CutKind = Literal["top_share", "top_rows", "fpr", "precision", "recall", "area"]


@dataclass(frozen=True)
class Cut(Term):
    """The rows' own weight places it. A metric's weight only weighs what lies above it.

    The kind "area" is the mean recall over false positive rates up to `at`, under the metric's weight alone.
    """

    kind: CutKind = "top_share"
    at: float = 1.0

    @classmethod
    def of(cls, kind: CutKind, at: float) -> Cut:
        return cls(f"{kind} {at!r}", "{sorted}", "sorted", kind, at)

    @property
    def parts(self) -> tuple[Term, ...]:
        """What `Ranks` holds of it."""
        if self.kind == "area":
            return (self,)
        return tuple(Term(f"{cell} at {self.name}", self.sql, self.rule) for cell in ("tp", "fp"))


@dataclass(frozen=True)
class CutCounts(Statistic):
    """The confusion counts at a cut, by group. They are NaN where no threshold meets it."""

    needs_sort = True

    above: Ranks
    cut: Cut
    positives: Array  # by group and bucket, like the next
    negatives: Array

    @classmethod
    def read(cls, rollup: Any, terms: Sequence[Term], weight: Weight | None) -> CutCounts:
        (cut,) = terms
        assert isinstance(cut, Cut)
        rows = rollup.population(weight)
        return cls(Ranks.read(rollup, cut.parts, weight), cut, rows.positives, rows.negatives)

    def whole(self) -> Counts:
        return self._counts(self.above, self.positives.sum(axis=1), self.negatives.sum(axis=1))

    def without_each_bucket(self) -> Counts:
        totals = (sum_of_others(values, axis=1) for values in (self.positives, self.negatives))
        return self._counts(self.above.without_each_bucket(), *totals)

    def extremes(self) -> list[CutCounts]:
        return [replace(self, above=above) for above in self.above.extremes()]

    def _counts(self, above: Ranks, positives: Array, negatives: Array) -> Counts:
        tp, fp = (above[term][..., 0] for term in self.cut.parts)
        return Counts(tp, fp, rest_of(positives, tp), rest_of(negatives, fp))


def rest_of(total: Array, part: Array) -> Array:
    """Weights added in another order leave a trace where nothing is left."""
    rest = total - part
    return np.where(rest <= 1e-13 * total, 0, rest)
