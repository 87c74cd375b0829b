"""The input of metrics that are sums over rows: weighted sums, extremes and variances."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from spark_eval.statistics.arrays import Array, combine_others, ratio
from spark_eval.statistics.measures import (
    COMBINATIONS,
    ROWS,
    Measure,
    MeasureParts,
    Moments,
    Rule,
    Term,
    Weight,
)
from spark_eval.statistics.metric_input import MetricInput, declared
from spark_eval.statistics.rollup import Rollup


@dataclass(frozen=True)
class Sums(MetricInput):
    """A term with the rule "moments" is held as its first and second moments about the group's mean, which
    add up.
    """

    total: Array  # the weight of the rows
    terms: Mapping[Term, MeasureParts]

    def __getitem__(self, term: Term) -> Array:
        parts = declared(self.terms, term)
        if term.rule == "moments":
            raise TypeError(
                f"The term {term.name} gives only a variance. For its mean, declare it as a sum too."
            )
        return parts[0]

    def mean(self, term: Term) -> Array:
        return ratio(self[term], self.total)

    def variance(self, term: Term) -> Array:
        if term.rule != "moments":
            raise TypeError(f"A variance needs the rule 'moments', and the term {term.name} has another.")
        first, second = declared(self.terms, term)
        return np.maximum(ratio(second, self.total) - ratio(first, self.total) ** 2, 0)

    @classmethod
    def read(cls, rollup: Rollup, terms: Sequence[Term], weight: Weight | None) -> Sums:
        parts = {term: rollup.parts(Measure(term, weight)) for term in terms}
        for term in terms:
            if term.rule == "moments":
                parts[term] = _about_the_mean(Moments(*parts[term]))
        return cls(rollup.total(ROWS, weight), parts)

    def whole(self) -> Sums:
        return self._combined(lambda values, combine, _: combine.reduce(values, axis=1))

    def without_each_bucket(self) -> Sums:
        return self._combined(partial(combine_others, axis=1))

    def tallies(self, unweighted: Any, labels: Sequence[int]) -> Array:
        return np.sum([parts[0] for parts in self.terms.values()], axis=0)[:, None]

    def _combined(self, over_buckets: Callable[[Array, np.ufunc, float], Array]) -> Sums:
        def by_rule(values: Array, rule: Rule) -> Array:
            return over_buckets(values, *COMBINATIONS["sum" if rule == "moments" else rule])

        terms = {
            term: tuple(by_rule(part, term.rule) for part in parts) for term, parts in self.terms.items()
        }
        return Sums(by_rule(self.total, "sum"), terms)


def _about_the_mean(moments: Moments) -> MeasureParts:
    """The first and second moments about each group's own mean, where neither can cancel the other."""
    group_mean = np.nan_to_num(ratio(moments.total.sum(axis=1), moments.weight.sum(axis=1)))
    offsets = moments.mean - group_mean[:, None]
    # Rounding in the means must not give a constant a variance.
    varies = (moments.least.min(axis=1) < moments.largest.max(axis=1))[:, None]
    return moments.weight * offsets * varies, (moments.squares + moments.weight * offsets**2) * varies
