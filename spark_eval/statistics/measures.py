"""What is added up over the rows, and how the results for two sets of rows combine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from string import Formatter
from typing import Literal, NamedTuple, get_args

import numpy as np

from spark_eval.base.errors import require_choice
from spark_eval.statistics.arrays import Array, ratio

Rule = Literal["count", "sum", "least", "largest", "bits", "moments", "sorted"]
MeasureParts = tuple[Array, ...]
"""A measure's values: one array, or the five arrays of `Moments`."""

EXTREMES: tuple[Rule, Rule] = ("least", "largest")
# For each rule, the function that combines two values, and the value for no rows.
COMBINATIONS: dict[Rule, tuple[np.ufunc, float]] = {
    "count": (np.add, 0.0),
    "sum": (np.add, 0.0),
    "least": (np.minimum, np.inf),
    "largest": (np.maximum, -np.inf),
    "bits": (np.bitwise_or, 0),
}
# Placeholders that a term's SQL may use for totals over its row's pool (see `engine/aggregates.py`): the
# number of rows that have weight, their weight, and the weighted mean of the term's `pooled`.
POOL_ROWS, POOL_WEIGHT, POOL_MEAN = "POOL_ROWS", "POOL_WEIGHT", "POOL_MEAN"


@dataclass(frozen=True)
class Term:
    """An SQL expression that is computed for each row, and the rule by which the rows combine.

    `sql` has the task's fields in braces, as in `abs({residual})`. For the rule "count" it is a condition.
    Its columns in the statistics are named by `name` and `rule`, so that pair must be unique.
    """

    name: str
    sql: str
    rule: Rule = "sum"
    pooled: str | None = field(default=None, kw_only=True)  # the SQL that POOL_MEAN averages

    def __post_init__(self) -> None:
        require_choice(f"The rule of the term {self.name}", self.rule, get_args(Rule))

    @property
    def is_pooled(self) -> bool:
        return any(word in self.sql for word in (POOL_ROWS, POOL_WEIGHT, POOL_MEAN))

    def of_model(self, fields: Mapping[str, str]) -> str:
        """Its SQL, with one model's fields filled in."""
        return self.sql.format_map({name: f"({fields[name]})" for name in field_names(self)})


@dataclass(frozen=True)
class Weight:
    """A row weight, identified by the name of the user's column."""

    column: str
    # for a Column expression, whose name need not be unique: the metric that uses it
    only_for: str | None = None
    squared: bool = False
    times: Weight | None = None  # another weight that it is multiplied by

    @property
    def title(self) -> str:
        return self.column if self.times is None else f"{self.times.title} * {self.column}"

    def __str__(self) -> str:
        metric = "" if self.only_for is None else f" for {self.only_for!r}"
        times = "" if self.times is None else f" times {self.times}"
        return f"{self.column!r}{metric}{times}{' squared' if self.squared else ''}"


def cost_weight(column: str, actual: str, weight: Weight | None) -> Weight:
    """A cost column is summed like a weight. It is zero except in the rows of that actual class."""
    return Weight(column, only_for=f"the costs of class {actual}", times=weight)


def squared(weight: Weight | None) -> Weight | None:
    return None if weight is None else replace(weight, squared=True)


class Moments(NamedTuple):
    """What a weighted variance needs, in a form in which no large numbers cancel."""

    weight: Array
    total: Array  # of the weighted values
    squares: Array  # the weighted sum of squared distances from the mean
    least: Array
    largest: Array

    @property
    def mean(self) -> Array:
        return np.nan_to_num(ratio(self.total, self.weight))

    def shifted(self, by: float) -> Moments:
        return self._replace(
            total=self.total + by * self.weight, least=self.least + by, largest=self.largest + by
        )


@dataclass(frozen=True)
class Measure:
    """A term with a weight. Without one, every row counts once."""

    term: Term
    weight: Weight | None = None
    centre: float = field(default=0.0, compare=False)  # for moments: the constant subtracted from every value

    @property
    def name(self) -> str:
        """Such as "sum of squared_residual by 'amount'"."""
        return f"{self.term.rule} of {self.term.name}" + ("" if self.weight is None else f" by {self.weight}")

    @property
    def is_flag(self) -> bool:
        """Whether each row adds 0 or 1."""
        return self.term.rule == "count" and self.weight is None

    @property
    def columns(self) -> list[str]:
        """The names of its columns in a table of cells."""
        if self.term.rule == "moments":
            return [f"{self.name}: {part}" for part in Moments._fields]
        return [self.name]

    def merge(self, parts: MeasureParts, into: Array, size: int) -> MeasureParts:
        """Combine by the term's rule: entry `i` of the parts goes into entry `into[i]` of `size` entries."""
        with np.errstate(over="ignore", invalid="ignore"):  # Such values become nulls with a note.
            if self.term.rule == "moments":
                return _merge_moments(Moments(*parts), into, size)
            return (_combine(self.term.rule, parts[0], into, size),)


ROWS = Term("rows", "true", "count")
FIRST_TIME = Term("time", "event_time", "least")
LAST_TIME = Term("time", "event_time", "largest")
CLUSTER_BITS = Term("clusters", "cluster_bit", "bits")
# These count the rows on which a model differs from the baseline.
DIFFERENT_PREDICTIONS = Term("different_predictions", "{prediction_differs}", "count")
DIFFERENT_SCORES = Term("different_scores", "{score_differs}", "count")


def _combine(rule: Rule, values: Array, into: Array, size: int) -> Array:
    combine, identity = COMBINATIONS[rule]
    if combine is np.add:
        return np.bincount(into, values, size).astype(float, copy=False)
    combined = np.full(size, identity, dtype=values.dtype)
    combine.at(combined, into, values)
    return combined


def _merge_moments(parts: Moments, into: Array, size: int) -> Moments:
    merged = Moments(
        weight=_combine("sum", parts.weight, into, size),
        total=_combine("sum", parts.total, into, size),
        squares=_combine("sum", parts.squares, into, size),
        least=_combine("least", parts.least, into, size),
        largest=_combine("largest", parts.largest, into, size),
    )
    between = parts.weight * (parts.mean - merged.mean[into]) ** 2
    return merged._replace(squares=merged.squares + _combine("sum", between, into, size))


def field_names(term: Term) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(term.sql + (term.pooled or "")) if name]
