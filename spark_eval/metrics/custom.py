"""`Metric`: a custom metric."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from spark_eval.base.errors import SparkEvalError, require_choice
from spark_eval.metrics.registry import (
    BETTER,
    BY_CLASS,
    HIGHER,
    LOWER,
    NEITHER,
    OF_DRIFT,
    ROW_COUNTS,
    MetricDefinition,
    direction_of,
    find_metric,
    mean_metric,
    names_in_sets,
    unknown_metric,
)
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.measures import Term

EVERY_TASK = "every task"
"""The set of a metric that needs only a label and a prediction."""
_CELLS = ("tp", "fp", "fn", "tn")


@dataclass(frozen=True)
class Metric:
    """A metric of your own: from one of two functions, or a built-in one under another name and weight.

    Args:
        name: What tables, `select` and `weight` call it. It may not be that of a standard metric, such as f1.
        direction: "higher" or "lower" is better. With `like`, it is that metric's.
        from_counts: Gets an object with the weighted `tp`, `fp`, `fn` and `tn`, or those four by name. In
            a multiclass task it gives a value for each class against the rest.
        per_row: Gets the label and the prediction as Columns, and returns a Column whose weighted mean is
            the metric.
        reads: With "scores", `per_row` gets the score in place of the prediction.
        like: The name of a built-in metric, such as "recall_top_0.01".
        weight: A column's name, or a Column, that weighs this metric alone. It never moves a cut.
        columns: Further columns of the table, which `per_row` gets as keyword arguments.
        bounds: The least and the largest possible value. Intervals are kept within them.

    Raises:
        SparkEvalError: Unless there is exactly one of `from_counts`, `per_row` and `like`, a direction and
            a name of its own.

    Example:
        >>> npv = se.Metric("npv", "higher", from_counts=lambda tn, fn: tn / (tn + fn), bounds=(0, 1))
        >>> by_id = se.Metric("by_id", like="recall_top_2", weight="id")
        >>> result = se.evaluate(df, task="binary", scores="new", metrics=[npv, by_id])
        >>> result.value("npv"), result.value("by_id")
        (0.75, 0.3)
    """

    name: str
    direction: Literal["higher", "lower"] | None = None
    _: KW_ONLY
    from_counts: Callable[..., Any] | None = None
    per_row: Callable[..., Any] | None = None
    reads: Literal["predictions", "scores"] = "predictions"
    like: str | None = None
    weight: Any = None
    columns: Sequence[str] = ()
    bounds: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise SparkEvalError(f"A custom metric needs a name, not {self.name!r}.")
        if self.name in ("default", *ROW_COUNTS, *OF_DRIFT) or direction_of(self.name):
            raise SparkEvalError(f"{self.name!r} is the name of a built-in metric. Give yours another.")
        if self.like is None or self.direction is not None:
            require_choice(f"The direction of metric {self.name!r}", self.direction, (HIGHER, LOWER))
        reads = ("predictions",) if self.per_row is None else ("predictions", "scores")
        require_choice(f"reads of metric {self.name!r}", self.reads, reads)
        functions = [function for function in (self.from_counts, self.per_row) if function is not None]
        if len(functions) != (1 if self.like is None else 0) or not all(map(callable, functions)):
            raise SparkEvalError(
                f"Metric {self.name!r} needs one function: either from_counts= or per_row=. Or give no "
                "function, and a built-in metric's name in like=."
            )
        # By name, since this layer imports no pyspark.
        if not (isinstance(self.weight, str | None) or type(self.weight).__name__ == "Column"):
            raise SparkEvalError(f"The weight of metric {self.name!r} must be a column, not {self.weight!r}.")
        object.__setattr__(self, "columns", self._checked_columns())
        object.__setattr__(self, "bounds", self._checked_bounds())
        if self.like is not None:
            self._built_in()

    def definition(self) -> MetricDefinition:
        """The metric in the form that the engine uses for built-in ones."""
        definition = self._of_function() if self.like is None else self._built_in()
        return replace(
            definition,
            name=self.name,
            direction=self.direction or definition.direction,
            weighted=definition.weighted or self.weight is not None,
            limits=self.bounds or definition.limits,
        )

    def _of_function(self) -> MetricDefinition:
        direction = str(self.direction)
        if self.from_counts is not None:
            formula = partial(_of_counts, self.name, _taking_counts(self.from_counts))
            undefined = "its function gave no finite number"
            return MetricDefinition(self.name, formula, direction, BY_CLASS, Counts, "plain", undefined)
        # The field gets its name in hexadecimal, since any text may name a metric.
        term = Term(f"custom {self.name}", f"{{custom_{self.name.encode().hex()}}}")
        return mean_metric(
            self.name,
            term,
            direction,
            EVERY_TASK,
            "plain",
            undefined="its function gave null or NaN for some row",
            reads="scores" if self.reads == "scores" else "predictions",
            per_row=self.per_row,
            columns=tuple(self.columns),
        )

    def _built_in(self) -> MetricDefinition:
        built_in = find_metric(self.like) if isinstance(self.like, str) else None
        if built_in is None:
            error = unknown_metric("built-in metric", self.like, names_in_sets(None))
            raise SparkEvalError(f"In like= of metric {self.name!r}: {error}")
        if self.direction is not None and built_in.direction not in (self.direction, NEITHER):
            raise SparkEvalError(
                f"Metric {self.name!r} is like {self.like}, where {BETTER[built_in.direction]}. "
                "Leave its direction out."
            )
        return built_in

    def _checked_columns(self) -> tuple[str, ...]:
        columns = [self.columns] if isinstance(self.columns, str) else self.columns
        if not isinstance(columns, list | tuple) or not all(isinstance(name, str) for name in columns):
            raise SparkEvalError(f"columns of metric {self.name!r} must be column names, not {columns!r}.")
        if columns and self.per_row is None:
            raise SparkEvalError(f"Metric {self.name!r} has columns, which only per_row can take.")
        return tuple(columns)

    def _checked_bounds(self) -> tuple[float, float] | None:
        bounds = self.bounds
        if bounds is None:
            return None
        is_pair = isinstance(bounds, list | tuple) and len(bounds) == 2
        if not (is_pair and all(isinstance(end, Real) for end in bounds) and bounds[0] < bounds[1]):
            raise SparkEvalError(
                f"bounds of metric {self.name!r} must be its least and largest value, as in (0, 1) or "
                f"(0, math.inf), not {bounds!r}."
            )
        return float(bounds[0]), float(bounds[1])


def _taking_counts(function: Callable[..., Any]) -> Callable[[Counts], Any]:
    """Adapt a function that takes tp, fp, fn and tn by name to one that takes `Counts`."""
    try:
        names = [name for name in inspect.signature(function).parameters if name in _CELLS]
    except ValueError:  # a built-in function has no signature
        names = []
    if not names:
        return function
    return lambda counts: function(**{name: getattr(counts, name) for name in names})


def _of_counts(name: str, function: Callable[[Counts], Any], counts: Counts) -> Array:
    with np.errstate(all="ignore"):
        try:
            values = np.asarray(function(counts.map(np.copy)), dtype=float)
        except Exception:  # `if`, `max` and the math module take numbers, not arrays
            values = None
        if values is None or values.shape != counts.tp.shape:
            cells = zip(*(np.ravel(getattr(counts, cell)) for cell in _CELLS), strict=True)
            values = np.reshape(
                [_of_numbers(name, function, Counts(*cell)) for cell in cells], counts.tp.shape
            )
    return np.where(np.isfinite(values), values, np.nan)


def _of_numbers(name: str, function: Callable[[Counts], Any], counts: Counts) -> float:
    try:
        value = function(counts)
        return np.nan if value is None else float(value)
    except ZeroDivisionError:
        return np.nan
    except Exception as error:
        raise SparkEvalError(
            f"from_counts of metric {name!r} failed: {error}. It gets an object with tp, fp, fn and tn, "
            "and must return a number."
        ) from error
