"""A constraint: which values it concerns, and when a value meets it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spark_eval.core.values import same


class Scope(NamedTuple):
    """Which values of a metric are meant: by default, the one of the overall slice."""

    metric: str
    class_: str | None = None
    for_each_class: bool = False
    for_each: tuple[str, ...] = ()
    where: tuple[tuple[str, str | None], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The slicing that it concerns; empty for the overall slice."""
        return (*self.for_each, *(name for name, _ in self.where))


@dataclass(frozen=True)
class Constraint:
    """`metric operator bound`, on the overall slice unless `for_each` or `where` says otherwise."""

    text: str
    metric: str
    operator: str  # <, <=, > or >=
    number: float  # the bound, or what is added to the baseline's value
    against_baseline: bool = False
    for_each: tuple[str, ...] = ()
    where: tuple[tuple[str, str | None], ...] = ()  # column and value; None is the null slice
    for_each_class: bool = False
    class_: str | None = None

    @property
    def is_floor(self) -> bool:
        """Whether higher values are the safe ones."""
        return self.operator.startswith(">")

    @property
    def scope(self) -> Scope:
        return Scope(self.metric, self.class_, self.for_each_class, self.for_each, self.where)

    def bound(self, baseline: ArrayLike = math.nan) -> np.ndarray:
        """The limit, given the baseline's values. They are ignored unless the constraint names it."""
        return np.asarray(baseline if self.against_baseline else 0.0, dtype=float) + self.number

    def margin(self, values: ArrayLike, baseline: ArrayLike = math.nan) -> np.ndarray:
        """How far inside the bound each value is: negative outside, 0 within float noise, NaN for NaN."""
        numbers, bound = np.asarray(values, dtype=float), self.bound(baseline)
        with np.errstate(invalid="ignore", over="ignore"):
            inside = numbers - bound if self.is_floor else bound - numbers
        return np.where(same(numbers, bound, self.number), 0.0, inside)

    def holds(self, values: ArrayLike, baseline: ArrayLike = math.nan) -> np.ndarray:
        """Which values meet it. NaN never does, as a value or as the baseline's."""
        margin = self.margin(values, baseline)
        return margin >= 0 if self.operator.endswith("=") else margin > 0

    def __str__(self) -> str:
        return self.text
