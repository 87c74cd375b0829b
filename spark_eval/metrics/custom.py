"""A user's own metric."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from spark_eval.core.errors import SparkEvalError, require_choice
from spark_eval.metrics.directions import HIGHER, LOWER
from spark_eval.metrics.registry import CLASSIFICATION, Definition, direction_of
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.measures import Term
from spark_eval.statistics.sums import Sums

EVERY_TASK = "every task"
"""The set of a metric that needs only a label and a prediction."""
_CELLS = ("tp", "fp", "fn", "tn")


@dataclass(frozen=True)
class Metric:
    """A custom metric, from one of two functions.

    Args:
        name: What tables, `select` and `weight` call it. It may not be a built-in metric's.
        direction: "higher" or "lower" is better.
        from_counts: Gets an object with the weighted `tp`, `fp`, `fn` and `tn`, or those four by name. In
            a multiclass task it gives a value for each class against the rest.
        per_row: Gets the label and the prediction as Columns, and returns a Column whose weighted mean is
            the metric.
        reads: With "scores", `per_row` gets the score in place of the prediction.

    Raises:
        SparkEvalError: Unless there is exactly one function, a direction and a name of its own.

    Example:
        >>> npv = se.Metric("npv", "higher", from_counts=lambda tn, fn: tn / (tn + fn))
        >>> se.evaluate(df, task="binary", scores="new", metrics=[npv]).value("npv")
        0.75
    """

    name: str
    direction: Literal["higher", "lower"]
    _: KW_ONLY
    from_counts: Callable[..., Any] | None = None
    per_row: Callable[[Any, Any], Any] | None = None
    reads: Literal["predictions", "scores"] = "predictions"

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise SparkEvalError(f"A custom metric needs a name, not {self.name!r}.")
        if self.name == "default" or direction_of(self.name):
            raise SparkEvalError(f"{self.name!r} is the name of a built-in metric. Give yours another.")
        require_choice(f"The direction of metric {self.name!r}", self.direction, (HIGHER, LOWER))
        reads = ("predictions",) if self.per_row is None else ("predictions", "scores")
        require_choice(f"reads of metric {self.name!r}", self.reads, reads)
        functions = [function for function in (self.from_counts, self.per_row) if function is not None]
        if len(functions) != 1 or not callable(functions[0]):
            raise SparkEvalError(f"Metric {self.name!r} needs one function: either from_counts= or per_row=.")

    def definition(self, position: int | None = None) -> Definition:
        """The metric as the engine knows it.

        Args:
            position: Has no effect.
        """
        if self.from_counts is not None:
            formula = partial(_of_counts, self.name, _taking_counts(self.from_counts))
            undefined = "its function gave no finite number"
            return Definition(self.name, formula, self.direction, CLASSIFICATION, Counts, "plain", undefined)
        # The field gets its name in hexadecimal, since any text may name a metric.
        term = Term(f"custom {self.name}", f"{{custom_{self.name.encode().hex()}}}")
        return Definition(
            self.name,
            lambda sums: sums.mean(term),
            self.direction,
            EVERY_TASK,
            Sums,
            "plain",
            undefined="its function gave null or NaN for some row",
            reads="scores" if self.reads == "scores" else "predictions",
            terms=(term,),
            per_row=self.per_row,
        )


def _taking_counts(function: Callable[..., Any]) -> Callable[[Counts], Any]:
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
