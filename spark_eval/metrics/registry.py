"""What a metric declares about itself, how it is registered, and how a name is looked up."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

import numpy as np

from spark_eval.base.errors import SparkEvalError, did_you_mean, require_choice, unknown
from spark_eval.base.values import is_close
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.measures import Term
from spark_eval.statistics.metric_input import MetricInput
from spark_eval.statistics.sums import Sums

HIGHER, LOWER, ZERO, NEITHER = "higher", "lower", "zero", "neither"
BETTER = {
    HIGHER: "higher is better",
    LOWER: "lower is better",
    ZERO: "nearer zero is better",
    NEITHER: "neither way is better",
}


def goodness(values: Array, direction: str) -> Array:
    """The values turned so that higher is better: negated for a loss, and minus the size if zero is best."""
    if direction in (HIGHER, NEITHER):
        return values
    return -np.abs(values) if direction == ZERO else -values


def goodness_bounds(lower: Array, upper: Array, direction: str) -> tuple[Array, Array]:
    """The lowest and the highest `goodness` within an interval."""
    ends = goodness(lower, direction), goodness(upper, direction)
    holds_the_best = (direction == ZERO) & (lower < 0) & (upper > 0)
    return np.minimum(*ends), np.where(holds_the_best, 0.0, np.maximum(*ends))


def rank_by_goodness(goodness_values: Array) -> Array:
    """Ranks along the first axis, from 1 for the best. Close values share a rank, and NaN has none."""
    order = np.argsort(-goodness_values, axis=0, kind="stable")
    best_first = np.take_along_axis(goodness_values, order, axis=0)
    starts_a_rank = np.ones(goodness_values.shape, dtype=bool)
    starts_a_rank[1:] = ~is_close(best_first[1:], best_first[:-1])
    position = np.indices(goodness_values.shape)[0] + 1.0
    ranks = np.empty(goodness_values.shape)
    np.put_along_axis(
        ranks, order, np.maximum.accumulate(np.where(starts_a_rank, position, 0), axis=0), axis=0
    )
    return np.where(np.isnan(goodness_values), np.nan, ranks)


# Each metric belongs to one set, named by any text. Each task lists the sets that it offers.
BINARY, MULTICLASS, CLASSIFICATION, REGRESSION = "binary", "multiclass", "classification", "regression"
RANKING, FORECAST, MULTILABEL = "ranking", "forecast", "multilabel"
BY_CLASS, AVERAGED = "by class", "averaged over classes"
# What `monitor` can constrain beside the metrics.
ROW_COUNTS, OF_DRIFT = ("rows", "labelled", "labelled_share"), ("psi", "null_share")

# docs/extending.md says what each kind is for.
IntervalKind = Literal[
    "share", "count", "lift", "f_score", "area", "macro", "correlation", "log", "log_of_rest", "plain"
]
# The names of properties of `Counts`.
CountTotal = Literal["total", "positives", "negatives", "flagged", "unflagged"]
Function = TypeVar("Function", bound=Callable[..., Any])
# What other libraries and fields call our metrics, in lower case and without underscores.
_SYNONYMS = {
    "average_precision": "prauc aucpr auprc aupr ap areaunderpr avgprecision",
    "roc_auc": "auc auroc aucroc areaunderroc cstatistic",
    "recall": "sensitivity tpr truepositiverate hitrate",
    "precision": "ppv positivepredictivevalue",
    "specificity": "tnr truenegativerate",
    "false_positive_rate": "fpr fallout",
    "false_negative_rate": "fnr missrate",
    "negative_predictive_value": "npv",
    "accuracy": "acc",
    "error": "errorrate zerooneloss",
    "f1": "fscore fmeasure",
    "mcc": "matthewscorrcoef",
    "kappa": "cohenkappa",
    "log_loss": "crossentropy nll",
    "brier": "brierscoreloss",
    "mse": "meansquarederror",
    "rmse": "rootmeansquarederror",
    "mae": "meanabsoluteerror",
    "mape": "meanabsolutepercentageerror",
    "wape": "wmape",
    "r2": "rsquared",
}
_BY_SYNONYM = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}
# In an abbreviation, one letter makes a different metric: mase is not a typo of mse.
_ABBREVIATION = re.compile(r"[a-z]{0,3}[aelps]e|\w{1,4}|\w*auc\w*")
_MIN_SIMILARITY = 0.8


@dataclass(frozen=True)
class MetricDefinition:
    """A metric's formula, and the traits by which all other code knows how to treat it."""

    name: str
    formula: Callable[[Any], Array]  # takes a `needs`; gives NaN where the metric is undefined
    direction: str
    metric_set: str
    needs: type[MetricInput]
    interval: IntervalKind | None
    undefined: str = "it is undefined"
    reads: Literal["predictions", "scores", "probabilities"] = "predictions"
    terms: tuple[Term, ...] = ()  # all that the formula reads of Sums or Ranks
    support: CountTotal = "total"
    rests_on_positives: bool = False  # min_support counts the actual positives, not the rows
    weighted: bool = True
    needs_labels: bool = True  # if not, a period's unlabelled rows count too
    depends_on_size: bool = False  # as a total does, so groups of different sizes cannot be compared
    per_day: bool = False  # the formula's value is divided by the dataset's days
    reads_costs: bool = False  # so that a negative cost can make it negative
    # a function that counts the cases that need a note, and the note, which may hold {count}
    caveat: tuple[Callable[[Any], Array], str] | None = None
    # declared for metrics that cannot be recomputed from the confusion counts
    ignores_class_mix: bool = False
    span: tuple[float, float] = (0.0, 1.0)  # for a share or an area: its values at a proportion of 0 and of 1
    # for a share: a row may score anywhere from 0 to 1, so it is not a Bernoulli trial
    is_graded: bool = False
    is_jaccard: bool = False  # for an F-score: the value is already TP / (TP + FP + FN)
    class_trials: Callable[[Any], Array] | None = None  # for a share over all classes: each class's trials
    trials: Callable[[Any], Array] | None = None  # for a share at a cut: its trials, from the `Counts` there
    squares_at: int | None = None  # this power of the metric, or of 1 minus it, is proportional to the MSE
    limits: tuple[float, float] | None = None  # its intervals are clipped to these
    # if the metric is a mean over rows: one row's value, as SQL on the task's fields
    mean_of: str | None = None
    per_row: Callable[..., Any] | None = None  # a user's function, which supplies the only term
    columns: tuple[str, ...] = ()  # of the user's table, which `per_row` gets too

    def __post_init__(self) -> None:
        """A mistake in these would give wrong numbers and no error."""
        require_choice(f"The direction of {self.name}", self.direction, BETTER)
        if self.interval is not None:
            require_choice(f"The interval of {self.name}", self.interval, get_args(IntervalKind))
        if not isinstance(self.terms, tuple):
            raise TypeError(f"The terms of {self.name} must be a tuple, as in terms=(TERM,).")


@dataclass(frozen=True)
class MetricFamily:
    """Metrics with a parameter in their name."""

    spelling: str
    pattern: re.Pattern[str]
    metric_set: str
    build: Callable[..., MetricDefinition]  # from the name and the pattern's groups


_DEFINITIONS: list[MetricDefinition] = []
_FAMILIES: list[MetricFamily] = []


def metric(direction: str, metric_set: str, **traits: Any) -> Callable[[Function], Function]:
    """Register a formula under its own name. `traits` are the other fields of `MetricDefinition`."""

    def register(formula: Function) -> Function:
        if find_metric(formula.__name__):
            raise ValueError(
                f"A metric is already named {formula.__name__!r}. Names are unique over all tasks."
            )
        _DEFINITIONS.append(MetricDefinition(formula.__name__, formula, direction, metric_set, **traits))
        return formula

    return register


def family(spelling: str, pattern: str, metric_set: str) -> Callable[[Function], Function]:
    """Register a function that builds the definition for any name that matches the pattern."""

    def register(build: Function) -> Function:
        _FAMILIES.append(MetricFamily(spelling, re.compile(pattern, re.ASCII), metric_set, build))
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
) -> MetricDefinition:
    """A metric that is the mean of one term. `further` are the terms that its caveat reads."""
    traits |= {"terms": (term, *further), "mean_of": term.sql}
    return MetricDefinition(
        name, lambda sums: sums.mean(term), direction, metric_set, Sums, interval, **traits
    )


def names_in_sets(metric_sets: Collection[str] | None) -> list[str]:
    """Every metric of these sets, or of all, with families spelled like `f<beta>`."""
    entries = [(definition.name, definition.metric_set) for definition in _DEFINITIONS]
    entries += [(family.spelling, family.metric_set) for family in _FAMILIES]
    return [name for name, metric_set in entries if metric_sets is None or metric_set in metric_sets]


def find_metric(name: str, metric_sets: Collection[str] | None = None) -> MetricDefinition | None:
    """The metric of this name in these sets, or in any. A parameter out of range is an error."""
    for definition in _DEFINITIONS:
        if definition.name == name and (metric_sets is None or definition.metric_set in metric_sets):
            return definition
    for metric_family in _FAMILIES:
        if (metric_sets is None or metric_family.metric_set in metric_sets) and (
            match := metric_family.pattern.fullmatch(name)
        ):
            return metric_family.build(name, *match.groups())
    return None


def direction_of(name: str) -> str | None:
    """A built-in metric's direction: "higher", "lower", "zero" or "neither". None for any other name."""
    try:
        definition = find_metric(name)
    except SparkEvalError:  # Its parameter is out of range.
        return None
    return None if definition is None else definition.direction


def unknown_metric(kind: str, name: object, known: Iterable[str]) -> SparkEvalError:
    """The error for a metric that does not exist.

    Its hint never suggests one that measures something else.
    """
    names = list(known)
    return unknown(kind, name, names, _hint(str(name), names))


def _hint(name: str, known: list[str]) -> str:
    if percent := re.fullmatch(r"(\w+_)(\d+\.?\d*)%", name):
        return f" Write the share as a decimal, as in '{percent[1]}{float(percent[2]) / 100!r}'."
    plain = _letters(name).removesuffix("score") or "score"
    synonym = _BY_SYNONYM.get(_letters(name)) or _BY_SYNONYM.get(plain)
    if synonym is not None:
        return f" Did you mean {synonym!r}?" if synonym in known else f" It is called {synonym!r} here."
    for other in known:
        if sorted(_letters(other)) == sorted(plain):
            return f" Did you mean {other!r}?"
    return "" if _ABBREVIATION.fullmatch(name.lower()) else did_you_mean(name, known, _MIN_SIMILARITY)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
