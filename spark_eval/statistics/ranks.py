"""The inputs of metrics that need sorted scores: finished values such as AUC, and counts at a cut."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from spark_eval.statistics.arrays import Array, sum_of_others
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.measures import Measure, Term, Weight
from spark_eval.statistics.metric_input import MetricInput, declared
from spark_eval.statistics.rollup import Rollup

# Beside cuts, all that the sorted pass can find. Each sorts the task's field `sorted`.
ROC_AUC = Term("roc_auc", "{sorted}", "sorted")
AVERAGE_PRECISION = Term("average_precision", "{sorted}", "sorted")
KS = Term("ks", "{sorted}", "sorted")
MEDIAN = Term("median", "{sorted}", "sorted")
_ENDS = ("worst", "best")
CutKind = Literal["top_share", "top_rows", "fpr", "precision", "recall", "area"]


@dataclass(frozen=True)
class Ranks(MetricInput):
    """NaN where undefined. KS and MEDIAN have no replicates."""

    needs_sort = True

    values: Mapping[Term, Array]  # by group and class
    replicates: Mapping[Term, Array] = field(default_factory=dict)  # by group, bucket left out, and class
    ends: tuple[Mapping[Term, Array], ...] = ()  # as `values`: the worst and the best that merged ones can be

    def __getitem__(self, term: Term) -> Array:
        return declared(self.values, term)

    @classmethod
    def read(cls, rollup: Rollup, terms: Sequence[Term], weight: Weight | None) -> Ranks:
        table, (groups, buckets) = rollup.model.ranks, rollup.shape
        assert table is not None, "the model was not sorted"
        values, replicates = {}, {}
        for term in terms:
            name = Measure(term, weight).name
            values[term] = table[name].to_numpy().reshape(groups, -1)
            if _replicates_column(name) in table.column_names:
                flat = table[_replicates_column(name)].combine_chunks().flatten().to_numpy()
                replicates[term] = np.moveaxis(flat.reshape(groups, -1, buckets), -1, 1)
        ends = [
            {
                term: table[_end_column(Measure(term, weight).name, end)].to_numpy().reshape(groups, -1)
                for term in terms
            }
            for end in _ENDS
            if _end_column(Measure(terms[0], weight).name, end) in table.column_names
        ]
        return cls(values, replicates, tuple(ends))

    def whole(self) -> Ranks:
        return self

    def without_each_bucket(self) -> Ranks:
        return Ranks(self.replicates)

    def extremes(self) -> list[Ranks]:
        return list(map(Ranks, self.ends))


def ranks_table(by_weight: Mapping[Weight | None, Ranks]) -> pa.Table:
    """A row per group and class, and a column per measure. Its replicates, if any, are a list beside it."""
    columns = {}
    for weight, ranks in by_weight.items():
        for term, values in ranks.values.items():
            columns[Measure(term, weight).name] = pa.array(values.ravel())
        for term, replicates in ranks.replicates.items():
            flat, buckets = np.moveaxis(replicates, 1, -1).ravel(), replicates.shape[1]
            name = _replicates_column(Measure(term, weight).name)
            columns[name] = pa.FixedSizeListArray.from_arrays(pa.array(flat), buckets)
        for end, of_end in zip(_ENDS, ranks.ends, strict=False):
            for term, values in of_end.items():
                columns[_end_column(Measure(term, weight).name, end)] = pa.array(values.ravel())
    return pa.table(columns)


def _end_column(measure: str, end: str) -> str:
    return f"{measure}: at {end}"


def _replicates_column(measure: str) -> str:
    return f"{measure}: replicates"


@dataclass(frozen=True)
class Cut(Term):
    """A threshold that each group finds for itself, such as the one that flags its top 1%.

    It is placed by the weight of all rows. A metric's own weight only weighs the rows above it. The kind
    "area" is the mean recall over false positive rates up to `at`, and uses the metric's weight alone.
    """

    kind: CutKind = "top_share"
    at: float = 1.0

    @classmethod
    def of(cls, kind: CutKind, level: float) -> Cut:
        return cls(f"{kind} {level!r}", "{sorted}", "sorted", kind, level)

    @property
    def parts(self) -> tuple[Term, ...]:
        """The terms that `Ranks` holds for this cut."""
        if self.kind == "area":
            return (self,)
        return tuple(Term(f"{cell} at {self.name}", self.sql, self.rule) for cell in ("tp", "fp"))


@dataclass(frozen=True)
class CutCounts(MetricInput):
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
    """`total - part`, with a tiny remainder set to zero: it comes from adding weights in another order."""
    rest = total - part
    return np.where(rest <= 1e-13 * total, 0, rest)
