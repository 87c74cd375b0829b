"""A constraint on a metric: which values it applies to, and when a value meets it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spark_eval.base.values import is_close


class Scope(NamedTuple):
    """Which values of a metric are meant. By default, the one value of the overall slice."""

    metric: str
    class_: str | None = None
    for_each_class: bool = False
    for_each: tuple[str, ...] = ()
    where: tuple[tuple[str, str | None], ...] = ()
    across: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the slicing that is meant. Empty for the overall slice."""
        return (*self.across, *self.for_each, *(name for name, _ in self.where))

    @property
    def overall(self) -> Scope:
        return self._replace(for_each=(), where=(), across=())


@dataclass(frozen=True)
class Constraint:
    """`metric operator bound`, on the overall slice unless `for_each`, `where` or `across` says otherwise.

    The bound is `number`. A relative bound adds `factor` times a reference value: the baseline's, the overall
    one, or that of earlier periods. A range, such as `0.1 <= selection_rate <= 0.2`, is a lower bound with a
    `ceiling`.
    """

    text: str
    metric: str
    operator: str  # <, <=, > or >=
    number: float
    against_baseline: bool = False
    for_each: tuple[str, ...] = ()
    where: tuple[tuple[str, str | None], ...] = ()  # column and value; None is the null slice
    for_each_class: bool = False
    class_: str | None = None
    against_overall: bool = False
    factor: float = 1.0
    spread: Literal["gap", "ratio"] | None = None  # set if the bound is on the gap or ratio between groups
    across: tuple[str, ...] = ()
    against_reference: bool = False
    ceiling: tuple[str, float] | None = None  # a range's upper end: < or <=, and a number

    @property
    def is_floor(self) -> bool:
        """Whether the bound is a lower one, so that higher values are safer."""
        return self.operator.startswith(">")

    @property
    def is_relative(self) -> bool:
        return self.against_baseline or self.against_overall or self.against_reference

    @property
    def whose(self) -> str:
        """The word for the reference of a relative bound, as in "the baseline's recall"."""
        return "overall" if self.against_overall else "baseline's" if self.against_baseline else "reference's"

    @property
    def scope(self) -> Scope:
        return Scope(self.metric, self.class_, self.for_each_class, self.for_each, self.where, self.across)

    @property
    def subject(self) -> str:
        """What is bounded, in words: "recall", or "the gap of recall across sex"."""
        if self.spread is None:
            return self.metric
        return f"the {self.spread} of {self.metric} across {', '.join(self.across)}"

    @property
    def sides(self) -> tuple[Constraint, ...]:
        """A range as two constraints, its lower and its upper bound. Any other constraint alone."""
        if self.ceiling is None:
            return (self,)
        floor = replace(self, ceiling=None)
        return floor, replace(floor, operator=self.ceiling[0], number=self.ceiling[1])

    def side_nearest(self, value: float) -> Constraint:
        return min(self.sides, key=lambda side: abs(side.number - value))

    def bound(self, reference: ArrayLike = math.nan, values: ArrayLike = math.nan) -> np.ndarray:
        """The numeric limit, given the reference's values.

        For a range, the end that is nearest to each value.
        """
        if self.ceiling is not None:
            return np.where(np.greater(values, self._middle), self.ceiling[1], self.number)
        return self.factor * np.asarray(reference if self.is_relative else 0.0, dtype=float) + self.number

    def margin(self, values: ArrayLike, reference: ArrayLike = math.nan) -> np.ndarray:
        """How far inside the bound each value is: negative if outside, 0 within rounding, and NaN for NaN."""
        return self.margin_to(values, self.bound(reference))

    def margin_to(self, values: ArrayLike, bounds: ArrayLike) -> np.ndarray:
        """Like `margin`, for bounds that are already computed."""
        if self.ceiling is not None:
            return np.asarray(np.min([side.margin(values) for side in self.sides], axis=0))
        numbers, bound = np.asarray(values, dtype=float), np.asarray(bounds, dtype=float)
        with np.errstate(invalid="ignore", over="ignore"):
            inside = numbers - bound if self.is_floor else bound - numbers
        # A gap is a difference of values, mostly rates, so it has the rounding error of those.
        scale = self.number if self.spread is None else max(abs(self.number), 1e-3)
        return np.where(is_close(numbers, bound, scale), 0.0, inside)

    def holds(self, values: ArrayLike, reference: ArrayLike = math.nan) -> np.ndarray:
        """Which values meet the constraint. A NaN value or reference never does."""
        if self.ceiling is not None:
            return np.asarray(np.all([side.holds(values) for side in self.sides], axis=0))
        margin = self.margin(values, reference)
        return margin >= 0 if self.operator.endswith("=") else margin > 0

    def worst_and_best(self, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each interval, the point with the least margin and the point with the most."""
        if self.ceiling is None:
            return (lower, upper) if self.is_floor else (upper, lower)
        worst = np.where(self.margin(lower) < self.margin(upper), lower, upper)
        return worst, np.clip(self._middle, lower, upper)

    @property
    def _middle(self) -> float:
        return float(np.mean([side.number for side in self.sides]))

    def __str__(self) -> str:
        return self.text
