"""The base class of what a metric's formula takes as its argument."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.measures import Term, Weight

Value = TypeVar("Value")


class MetricInput(ABC):
    """Arrays by group and bucket, so that one call of a formula serves every slice and every replicate."""

    per_class: ClassVar[bool] = False
    """Whether its metrics have a value for each class, in a task that measures each class."""
    from_counts: ClassVar[bool] = False
    """Whether confusion counts alone determine it. A threshold can then be tuned on its metrics."""
    needs_sort: ClassVar[bool] = False
    """Whether it comes from sorting the scores. Such an input cannot be merged exactly."""

    @classmethod
    @abstractmethod
    def read(cls, rollup: Any, terms: Sequence[Term], weight: Weight | None) -> MetricInput:
        """Build it from one model's `Rollup`, with just the terms that the metric declares."""

    @classmethod
    def of_binary(cls, counts: Any, costs: Array, further_cost: Any = 0.0) -> MetricInput:
        """Build it from a binary task's `Counts`, its fixed costs, and the sum of the costs that are columns.

        Only an input that is `from_counts` has this method.
        """
        raise TypeError(f"{cls.__name__} does not come from confusion counts.")

    @abstractmethod
    def whole(self) -> MetricInput:
        """All buckets combined, which removes the bucket axis."""

    @abstractmethod
    def without_each_bucket(self) -> MetricInput:
        """For each bucket, all the other buckets combined: the input of the jackknife's replicates."""

    def extremes(self) -> Sequence[MetricInput]:
        """If it was merged from periods, the two inputs that the exact one lies between.

        They are NaN where it is exact.
        """
        return ()

    def tallies(self, unweighted: Any, labels: Sequence[int]) -> Array | None:
        """Numbers by group, class and bucket that are equal for two models if they agree on a bucket's rows.

        `unweighted` is the model's row counts, and `labels` are the binary labels whose rows can change the
        metric. None means that the replicates have to be compared instead.
        """
        return None


def declared(by_term: Mapping[Term, Value], term: Term) -> Value:
    """Look up a term, with a clear error if the metric has not declared it."""
    if term not in by_term:
        raise KeyError(f"A formula reads the term {term.name}, which its metric does not list in terms=.")
    return by_term[term]
