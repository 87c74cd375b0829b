"""What a metric declares about itself, and how a name finds it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from spark_eval.base.errors import SparkEvalError, require_choice
from spark_eval.metrics.directions import BETTER
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.kind import Statistic
from spark_eval.statistics.measures import Term
from spark_eval.statistics.sums import Sums

# A metric belongs to one set, which is any text. Each task says which sets it has.
BINARY, MULTICLASS, CLASSIFICATION, REGRESSION = "binary", "multiclass", "classification", "regression"
RANKING, FORECAST, MULTILABEL = "ranking", "forecast", "multilabel"
BY_CLASS, AVERAGED = "by class", "averaged over classes"
# What `monitor` can constrain beside the metrics.
ROW_COUNTS, OF_DRIFT = ("rows", "labelled", "labelled_share"), ("psi", "null_share")

# docs/architecture.md says what each kind is for.
IntervalKind = Literal[
    "share", "count", "lift", "f_score", "area", "macro", "correlation", "log", "log_of_rest", "plain"
]
# Properties of Counts.
Margin = Literal["total", "positives", "negatives", "flagged", "unflagged"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Definition:
    name: str
    formula: Callable[[Any], Array]  # from the statistic; NaN where the metric is undefined
    direction: str
    metric_set: str
    needs: type[Statistic]
    interval: IntervalKind | None
    undefined: str = "it is undefined"
    reads: Literal["predictions", "scores", "probabilities"] = "predictions"
    terms: tuple[Term, ...] = ()  # all that the formula reads of Sums or Ranks
    support: Margin = "total"
    rests_on_positives: bool = False  # min_support counts the actual positives, not the rows
    weighted: bool = True
    needs_labels: bool = True  # if not, a period's unlabelled rows count too
    goes_by_size: bool = False  # as a total does, so that groups of unlike size cannot be compared
    per_day: bool = False  # the formula's value is divided by the dataset's days
    reads_costs: bool = False  # so that a negative cost can make it negative
    caveat: tuple[Callable[[Any], Array], str] | None = None  # where a value needs a note, or its {count}
    ignores_class_mix: bool = False  # known from its formula, for a metric that is not from the counts
    span: tuple[float, float] = (0.0, 1.0)  # of a share or an area: its values at a share of 0 and of 1
    is_graded: bool = False  # of a share: a row may add any part of 1, and so tell more than one trial
    is_jaccard: bool = False  # of an F-score: it is given as the share of rows that it stands for
    class_trials: Callable[[Any], Array] | None = None  # each class's part of a share over all classes
    trials: Callable[[Any], Array] | None = None  # of a share at a cut, from the `Counts` there
    squares_at: int | None = None  # the power at which it, or 1 minus it, goes with the mean squared error
    limits: tuple[float, float] | None = None  # that an interval is kept within
    mean_of: str | None = None  # SQL on the task's fields, if the metric is its mean over the rows
    per_row: Callable[..., Any] | None = None  # a user's function, which supplies the only term
    columns: tuple[str, ...] = ()  # of the user's table, which `per_row` gets too

    def __post_init__(self) -> None:
        """A slip here would give wrong numbers, and no error."""
        require_choice(f"The direction of {self.name}", self.direction, BETTER)
        if self.interval is not None:
            require_choice(f"The interval of {self.name}", self.interval, get_args(IntervalKind))
        if not isinstance(self.terms, tuple):
            raise TypeError(f"The terms of {self.name} must be a tuple, as in terms=(TERM,).")


@dataclass(frozen=True)
class Family:
    """Metrics with a parameter in their name."""

    spelling: str
    pattern: re.Pattern[str]
    metric_set: str
    build: Callable[..., Definition]  # from the name and the pattern's groups


_DEFINITIONS: list[Definition] = []
_FAMILIES: list[Family] = []


def metric(direction: str, metric_set: str, **traits: Any) -> Callable[[Function], Function]:
    """Register a formula under its own name. `traits` are the other fields of `Definition`."""

    def register(formula: Function) -> Function:
        if find_metric(formula.__name__):
            raise ValueError(
                f"A metric is already named {formula.__name__!r}. Names are unique over all tasks."
            )
        _DEFINITIONS.append(Definition(formula.__name__, formula, direction, metric_set, **traits))
        return formula

    return register


def family(spelling: str, pattern: str, metric_set: str) -> Callable[[Function], Function]:
    """Register a function that builds the definition for any name that matches the pattern."""

    def register(build: Function) -> Function:
        _FAMILIES.append(Family(spelling, re.compile(pattern, re.ASCII), metric_set, build))
        return build

    return register


def mean_metric(
    name: str,
    term: Term,
    direction: str,
    metric_set: str,
    interval: IntervalKind,
    further: tuple[Term, ...] = (),
    **traits: Any,
) -> Definition:
    """A metric that is the mean of one term. `further` are those that its caveat reads."""
    traits |= {"terms": (term, *further), "mean_of": term.sql}
    return Definition(name, lambda sums: sums.mean(term), direction, metric_set, Sums, interval, **traits)


def names_in_sets(metric_sets: Collection[str] | None) -> list[str]:
    """Every metric of these sets, or of all, with families spelled like `f<beta>`."""
    entries = [(one.name, one.metric_set) for one in _DEFINITIONS]
    entries += [(one.spelling, one.metric_set) for one in _FAMILIES]
    return [name for name, metric_set in entries if metric_sets is None or metric_set in metric_sets]


def find_metric(name: str, metric_sets: Collection[str] | None = None) -> Definition | None:
    """The metric of this name in these sets, or in any. A parameter out of range is an error."""
    for definition in _DEFINITIONS:
        if definition.name == name and (metric_sets is None or definition.metric_set in metric_sets):
            return definition
    for found in _FAMILIES:
        if (metric_sets is None or found.metric_set in metric_sets) and (
            match := found.pattern.fullmatch(name)
        ):
            return found.build(name, *match.groups())
    return None


def direction_of(name: str) -> str | None:
    """Which values are best: "higher", "lower", "zero" or "neither". None if it is no built-in metric."""
    try:
        definition = find_metric(name)
    except SparkEvalError:  # Its parameter is out of range.
        return None
    return None if definition is None else definition.direction
