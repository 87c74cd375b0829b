"""What only sorted rows can tell. It does not add up over rows, so it is kept as finished values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.kind import Statistic, declared
from spark_eval.statistics.measures import Measure, Term, Weight
from spark_eval.statistics.rollup import Rollup

# Beside cuts, all that the sorted pass can find. Each sorts the task's field `sorted`.
ROC_AUC = Term("roc_auc", "{sorted}", "sorted")
AVERAGE_PRECISION = Term("average_precision", "{sorted}", "sorted")
KS = Term("ks", "{sorted}", "sorted")
MEDIAN = Term("median", "{sorted}", "sorted")
_ENDS = ("worst", "best")


@dataclass(frozen=True)
class Ranks(Statistic):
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
