"""What a threshold search aims at, and the evaluation that it needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from spark_eval.core.errors import SparkEvalError
from spark_eval.decisions.constraints import Constraint, parse_constraints
from spark_eval.evaluation.request import Spec
from spark_eval.metrics import Definition, Metric, definition_of
from spark_eval.metrics.registry import HIGHER
from spark_eval.metrics.statistics import ClassCounts, Counts


@dataclass(frozen=True)
class Goal:
    objective: str
    maximize: bool
    constraints: list[Constraint]
    min_support: int

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.objective, *(constraint.metric for constraint in self.constraints)]))

    @property
    def needs_baseline(self) -> bool:
        return any(constraint.against_baseline for constraint in self.constraints)


def make_goal(
    maximize: str | None, minimize: str | None, subject_to: str | Sequence[str] | None, min_support: int
) -> Goal:
    objective = minimize if maximize is None else maximize
    if (maximize is None) == (minimize is None) or not isinstance(objective, str):
        raise SparkEvalError("Name one metric to tune for, with either maximize= or minimize=.")
    if isinstance(min_support, bool) or not isinstance(min_support, Integral) or min_support < 0:
        raise SparkEvalError(f"min_support must be a whole number, 0 or more, not {min_support!r}.")
    constraints = parse_constraints(subject_to)
    for constraint in constraints:
        if constraint.for_each_class or constraint.class_ is not None:
            raise SparkEvalError(
                f"{constraint.text!r} names a class, but binary metrics concern the positive one."
            )
    return Goal(objective, maximize is not None, constraints, int(min_support))


def request_for(goal: Goal, request: Spec) -> Spec:
    """The user's evaluation, with the metrics and slicings that the goal names."""
    if request.task != "binary":
        raise SparkEvalError(f"Only a binary task has a threshold to tune, not task={request.task!r}.")
    if goal.needs_baseline and request.baseline is None:
        raise SparkEvalError("A constraint names the baseline, so say which model that is with baseline=.")
    given = ["default"] if request.metrics is None else request.metrics
    metrics: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    custom = {metric.name: metric.definition(0) for metric in metrics if isinstance(metric, Metric)}
    _check_metrics(goal, {name: custom.get(name) or _built_in(name) for name in goal.metrics})
    return replace(
        request,
        metrics=[*metrics, *(name for name in goal.metrics if name not in custom)],
        slices=[*request.slicings, *(list(c.columns) for c in goal.constraints if c.columns)],
    )


def _built_in(name: str) -> Definition:
    try:
        return definition_of(name, "binary")
    except SparkEvalError as error:
        raise SparkEvalError(f"{error} A fact such as latency belongs in select, not in tuning.") from None


def _check_metrics(goal: Goal, definitions: Mapping[str, Definition]) -> None:
    for name, definition in definitions.items():
        if definition.needs not in (Counts, ClassCounts):
            raise SparkEvalError(
                f"{name} does not come from the confusion counts, so a threshold cannot be tuned on it. "
                "Use it in select, and tune on a metric such as f1, recall or expected_cost."
            )
    if goal.maximize != (definitions[goal.objective].direction == HIGHER):
        better, keyword = ("Lower", "minimize") if goal.maximize else ("Higher", "maximize")
        raise SparkEvalError(f"{better} {goal.objective} is better. Use {keyword}={goal.objective!r}.")
