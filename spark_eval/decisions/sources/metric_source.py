"""The numbers that a choice rests on, whatever they came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.decisions.constraints import Scope
from spark_eval.intervals.spreads import Bounded
from spark_eval.intervals.widening import Level


@dataclass(frozen=True)
class MetricValues:
    """A metric at some places, each a slice and a class. Grids have a row per model; NaN is null."""

    slices: np.ndarray
    classes: np.ndarray
    support: np.ndarray  # per place: what min_support counts
    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    rows: np.ndarray
    notes: np.ndarray
    slicing: tuple[str, ...] = ()
    slice_values: Sequence[tuple[str | None, ...]] = ()  # per place
    level: Level | None = None
    own_support: np.ndarray | None = None  # the rows that each value rests on, such as the flagged ones

    @property
    def bounded(self) -> Bounded:
        return Bounded(self.values, self.lower, self.upper)


class Differences(NamedTuple):
    """Paired bounds on each model's value minus one other model's, as grids like those of MetricValues.

    They allow for the number of challengers, and so do the p-values.
    """

    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray
    notes: np.ndarray


class MetricSource(Protocol):
    """An evaluation's dataset, a cross-validation, a plain table, or the facts."""

    @property
    def models(self) -> list[str]: ...

    @property
    def directions(self) -> Mapping[str, str | None]:
        """Every metric that it has. None where it is not known which way is better."""

    def read(self, scope: Scope) -> MetricValues: ...

    def overall(self, scope: Scope) -> MetricValues:
        """The values on all the rows that the scope's slices are a part of."""

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        """`corrected` allows for the evaluation's own `correction` too, where that asks for more."""


def class_needed(metric: str, classes: list[str]) -> SparkEvalError:
    return SparkEvalError(
        f"{metric} has a value for each class ({listing(classes)}). "
        f"Name one, as in '{metric}[{classes[0]}]', or use an average such as {metric}_macro. "
        "A constraint can also end in 'for each class'."
    )
