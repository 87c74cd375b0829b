"""The goal of a selection or a tuning: one metric to optimize, and any number of constraints."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from spark_eval.base.arguments import require_min_support, spelled_as
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.wording import join_and, text_if
from spark_eval.metrics.constraints import Constraint, Scope
from spark_eval.metrics.grammar import parse_constraints, parse_metric
from spark_eval.metrics.registry import BETTER, HIGHER, LOWER, NEITHER
from spark_eval.spark.columns import name_folding
from spark_eval.spec.slices import Slice, title_of
from spark_eval.statistics.groups import ONLY_DATASET

MAXIMIZE, MINIMIZE = "maximize", "minimize"
MEAN, POOLED = "mean", "pooled"
"""What a cross-validation is judged on, in place of a dataset."""


@dataclass(frozen=True)
class GoalSettings:
    """What the settings of a selection and of a tuning share. A new field needs a default for older runs."""

    objective: str  # as the user wrote it: "f1", "recall[cat]"
    goal: str  # "maximize" or "minimize"
    dataset: str
    subject_to: list[str] = field(default_factory=list)
    min_support: int = 0
    confident: bool = False  # whether intervals decided, and not just values
    basis: str = ""  # the positive class and the weights, in words


@dataclass(frozen=True)
class Goal:
    """An objective with its constraints."""

    sense: str  # MAXIMIZE or MINIMIZE
    objective: str  # as the user wrote it: "f1", "recall[cat]"
    scope: Scope  # the values that it means
    constraints: tuple[Constraint, ...] = ()
    dataset: Any = None
    min_support: int = 0

    @classmethod
    def of(
        cls,
        maximize: str | None = None,
        minimize: str | None = None,
        subject_to: str | Sequence[str] | None = None,
        dataset: Any = None,
        min_support: int = 0,
        custom_names: Collection[str] = (),
    ) -> Goal:
        """Parse the public keywords.

        An objective that is one of `custom_names` is not parsed, whatever it holds.
        """
        if (maximize is None) == (minimize is None):
            raise SparkEvalError("Give one of maximize= and minimize=, such as maximize='f1'.")
        sense, name = (MAXIMIZE, maximize) if minimize is None else (MINIMIZE, minimize)
        if isinstance(name, str) and name in custom_names:
            objective, scope = name, Scope(name)
        else:
            objective, scope = str(name).strip(), Scope(*parse_metric(name, sense))
        constraints = tuple(parse_constraints(subject_to))
        return cls(sense, objective, scope, constraints, dataset, require_min_support(min_support))

    @classmethod
    def stored(cls, settings: GoalSettings) -> Goal:
        keywords: dict[str, Any] = {settings.goal: settings.objective}
        return cls.of(
            **keywords,
            subject_to=settings.subject_to,
            dataset=settings.dataset,
            min_support=settings.min_support,
        )

    @property
    def subject_to(self) -> list[str]:
        return [constraint.text for constraint in self.constraints]

    @property
    def metrics(self) -> list[str]:
        """The objective and the metrics of the constraints. In a selection, some may be facts."""
        return list(
            dict.fromkeys([self.scope.metric, *(constraint.metric for constraint in self.constraints)])
        )

    def with_slicings(self, slicings: Sequence[Sequence[str | Slice]]) -> list[list[str | Slice]]:
        return slicings_with(slicings, self.constraints)

    @property
    def names_baseline(self) -> bool:
        return any(constraint.against_baseline for constraint in self.constraints)

    def require_baseline(self, baseline: str | None) -> None:
        for constraint in self.constraints:
            if constraint.against_baseline and baseline is None:
                raise baseline_needed(f"The constraint '{constraint}'")

    def direction(self, known: str | None) -> str:
        """Which way the objective is better.

        It must agree with `known`, the metric's own direction, if any.
        """
        wanted, known = HIGHER if self.sense == MAXIMIZE else LOWER, None if known == NEITHER else known
        if known is not None and (known == HIGHER) != (wanted == HIGHER):
            other, metric = MINIMIZE if self.sense == MAXIMIZE else MAXIMIZE, self.scope.metric
            raise SparkEvalError(
                f"{self.sense}={metric!r} would pick the worst model: {BETTER[known]}. "
                f"Use {other}={metric!r}."
            )
        return known or wanted


def slicings_with(
    slicings: Sequence[Sequence[str | Slice]], constraints: Sequence[Constraint]
) -> list[list[str | Slice]]:
    """These slicings, plus any others that the constraints need."""
    extended = [list(parts) for parts in slicings]
    derived = {part.title: part for parts in extended for part in parts if isinstance(part, Slice)}
    for columns in (constraint.scope.columns for constraint in constraints):
        if columns and not any(same_columns(columns, list(map(title_of, other))) for other in extended):
            extended.append([derived.get(spelled_as(name, derived) or name, name) for name in columns])
    return extended


def baseline_needed(subject: str) -> SparkEvalError:
    return SparkEvalError(f"{subject} needs a baseline. Name the model in use now with baseline=.")


def same_columns(columns: Sequence[str], others: Sequence[str]) -> bool:
    fold = name_folding([*columns, *others])
    return set(map(fold, columns)) == set(map(fold, others))


def goal_text(settings: GoalSettings) -> str:
    """The goal in words: "maximize f1 on dev, with recall >= 0.6"."""
    dataset = "" if settings.dataset in (ONLY_DATASET, MEAN) else f" on {settings.dataset}"
    constraints = text_if(settings.subject_to, f", with {join_and(settings.subject_to)}")
    surely = text_if(settings.confident, ", beyond noise")
    return f"{settings.goal} {settings.objective}{dataset}{constraints}{surely}"
