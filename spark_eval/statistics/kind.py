"""What every kind of statistic does. A metric's formula is arithmetic on one of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.measures import Term, Weight

Value = TypeVar("Value")


class Statistic(ABC):
    """Arrays by group and bucket, so that one call of a formula serves every slice and replicate."""

    per_class: ClassVar[bool] = False
    """Whether its metrics have a value for each class, in a task that measures each."""
    from_counts: ClassVar[bool] = False
    """Whether confusion counts alone give it. A threshold can then be tuned on its metrics."""
    needs_sort: ClassVar[bool] = False
    """Whether it comes from the sorted pass. Such a statistic does not merge."""

    @classmethod
    @abstractmethod
    def read(cls, rollup: Any, terms: Sequence[Term], weight: Weight | None) -> Statistic:
        """From one model's `Rollup`, with just the terms that a metric declares."""

    @classmethod
    def of_binary(cls, counts: Any, costs: Array, further_cost: Any = 0.0) -> Statistic:
        """From a binary task's `Counts`, its fixed costs, and the sum of those that are columns.

        Only a statistic that is `from_counts` has this.
        """
        raise TypeError(f"{cls.__name__} does not come from confusion counts.")

    @abstractmethod
    def whole(self) -> Statistic:
        """Of all buckets together, which takes away their axis."""

    @abstractmethod
    def without_each_bucket(self) -> Statistic:
        """For each bucket, of all the others: the jackknife's replicates."""

    def extremes(self) -> Sequence[Statistic]:
        """If it was merged from summaries, the two that the exact one lies between. NaN where it is exact."""
        return ()

    def tallies(self, unweighted: Any, labels: Sequence[int]) -> Array | None:
        """Numbers by group, class and bucket that are equal for two models that agree on a bucket's rows.

        `unweighted` is the model's population, and `labels` the binary labels that can move the metric.
        None says that the replicates must serve.
        """
        return None


def declared(by_term: Mapping[Term, Value], term: Term) -> Value:
    if term not in by_term:
        raise KeyError(f"A formula reads the term {term.name}, which its metric does not list in terms=.")
    return by_term[term]
