"""What a metric declares about itself, and how a name finds it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from spark_eval.core.errors import SparkEvalError, unknown
from spark_eval.metrics.statistics import Array, Term

BINARY, MULTICLASS, REGRESSION = ("binary",), ("multiclass",), ("regression",)
CLASSIFICATION = BINARY + MULTICLASS
TASKS = CLASSIFICATION + REGRESSION
HIGHER, LOWER, ZERO = "higher", "lower", "zero"

# docs/intervals.md describes each kind.
IntervalKind = Literal[
    "share", "count", "f_score", "area", "macro", "correlation", "log", "log_of_rest", "plain"
]
# Properties of Counts.
Margin = Literal["total", "positives", "negatives", "flagged"]


@dataclass(frozen=True)
class Definition:
    name: str
    formula: Callable[[Any], Array]  # from the statistic; NaN where the metric is undefined
    direction: str
    tasks: tuple[str, ...]
    needs: type
    interval: IntervalKind | None
    undefined: str = "it is undefined"
    reads: Literal["predictions", "scores", "probabilities"] = "predictions"
    terms: tuple[Term, ...] = ()
    support: Margin = "total"
    rests_on_positives: bool = False  # min_support counts the actual positives, not the rows
    weighted: bool = True
    per_day: bool = False  # the formula's value is divided by the dataset's days
    caveat: tuple[Callable[[Any], Array], str] | None = None  # where a value needs a note, and the note
    per_row: Callable[[Any, Any], Any] | None = None  # a user's function, which supplies the only term


@dataclass(frozen=True)
class Family:
    """Metrics with a parameter in their name."""

    spelling: str
    pattern: re.Pattern[str]
    build: Callable[..., Definition]  # from the name and the pattern's groups


_DEFINITIONS: list[Definition] = []
_FAMILIES: list[tuple[Family, tuple[str, ...]]] = []
Function = TypeVar("Function", bound=Callable[..., Any])


def metric(direction: str, tasks: tuple[str, ...], **traits: Any) -> Callable[[Function], Function]:
    """Register a formula under its own name."""

    def register(formula: Function) -> Function:
        _DEFINITIONS.append(Definition(formula.__name__, formula, direction, tasks, **traits))
        return formula

    return register


def family(spelling: str, pattern: str, tasks: tuple[str, ...]) -> Callable[[Function], Function]:
    """Register a function that builds the definition for any name that matches the pattern."""

    def register(build: Function) -> Function:
        _FAMILIES.append((Family(spelling, re.compile(pattern, re.ASCII), build), tasks))
        return build

    return register


def names_for(task: str) -> list[str]:
    """Every metric of a task, with families spelled like `f<beta>`."""
    fixed = [definition.name for definition in _DEFINITIONS if task in definition.tasks]
    return fixed + [found.spelling for found, tasks in _FAMILIES if task in tasks]


def _find(name: str, task: str) -> Definition | None:
    for definition in _DEFINITIONS:
        if definition.name == name and task in definition.tasks:
            return definition
    for found, tasks in _FAMILIES:
        if task in tasks and (match := found.pattern.fullmatch(name)):
            return found.build(name, *match.groups())
    return None


def definition_of(name: str, task: str) -> Definition:
    if definition := _find(name, task):
        return definition
    error = unknown(f"{task} metric", name, names_for(task))
    if others := [other for other in TASKS if _find(name, other)]:
        raise SparkEvalError(f"{name} is for task={others[0]!r}. {error}")
    raise error


def direction_of(name: str) -> str | None:
    """Which values are best: "higher", "lower" or "zero". None for a name that is no metric of ours."""
    for task in TASKS:
        try:
            if definition := _find(name, task):
                return definition.direction
        except SparkEvalError:
            return None
    return None
