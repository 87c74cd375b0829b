"""The base class that checks one constraint over time: which periods it is judged on, and what they must have
stored.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from spark_eval.base.errors import SparkEvalError
from spark_eval.decisions.checks import ConstraintCheck
from spark_eval.evaluation.slices import find_slicing
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.registry import OF_DRIFT, ROW_COUNTS
from spark_eval.monitoring.context import MonitorContext
from spark_eval.monitoring.missing import PeriodTest, has_slicing, periods_without
from spark_eval.monitoring.state import Window
from spark_eval.statistics.arrays import Array

Checked = list[tuple[Window, ConstraintCheck | None]]
"""A constraint's check in each window, latest first. None if the window has no rows of its slice or class."""
Place = tuple[str, str | None]
"""A slice's name and a class."""


class MissingInputs(NamedTuple):
    reasons: list[str]  # each is a sentence, and raises an alarm
    needs_earlier: bool  # whether periods before the first one given could change the reasons


@dataclass(frozen=True)
class ConstraintMonitor(ABC):
    """Checks one constraint in each window. Subclasses read a metric, a row count or a drift measure."""

    constraint: Constraint
    context: MonitorContext
    further: int = 0  # windows to check before the `last` ones, in place of those that gave no value

    @property
    @abstractmethod
    def needs_labels(self) -> bool: ...

    @abstractmethod
    def checked(self, among: int | None = None) -> Checked:
        """Check the constraint in each window.

        Intervals are widened for `among` checks. If it is None, values decide.
        """

    def missing_inputs(self, checked: Checked) -> MissingInputs:
        """Reasons why the checks cannot be trusted, whatever they show.

        A count needs none: its zero speaks for itself.
        """
        return MissingInputs([], False)

    def meets(self, window: Window, check: ConstraintCheck) -> Array:
        """For each slice and class, whether the value shows that the cause of an earlier alarm is gone."""
        return np.asarray(
            check.constraint.holds(check.metric_values.values[0], check.reference[0]) & check.judged
        )

    def places_with_values(self, before: int) -> set[Place]:
        """The slices and classes that may have been judged in the periods before number `before`."""
        return set()

    def can_judge(self, window: Window) -> bool:
        rows, labelled = window.rows(self.context.model)
        return labelled > 0 and not window.provisional if self.needs_labels else rows > 0

    def can_show(self, window: Window) -> bool:
        return self._is_stored(window) and self.can_judge(window._replace(provisional=False))

    def _is_stored(self, window: Window) -> bool:
        return not any(periods_without([window], has) for has, _, _ in self.needs)

    @property
    def needs(self) -> list[tuple[PeriodTest, str, str]]:
        """What the periods must have stored: each as a test, its words in an error, and the keyword that adds
        it.
        """
        return [(has_slicing(self.slicing), f"the slices by {', '.join(self.slicing)} were", "slices")]

    @cached_property
    def windows(self) -> list[Window]:
        """The windows to check, latest first."""
        is_wanted = self.can_show if self.context.is_history else self.can_judge
        wanted = filter(is_wanted, self.context.latest_first())
        return [*islice(wanted, self.context.last), *takewhile(self._is_stored, islice(wanted, self.further))]

    @property
    def has_reference(self) -> bool:
        return needs_reference(self.constraint)

    @property
    def awaits_reference(self) -> bool:
        """Whether the reference is still provisional, as everything is in a new store."""
        reference = self.context.reference
        return self.needs_labels and not self.windows and reference is not None and reference.provisional

    @property
    def reference(self) -> Window:
        """The reference window. For a constraint that needs labels, only its final periods."""
        reference, calendar = self.context.reference, self.context.periods.calendar
        if reference is None:
            raise self.error("it needs reference=, the periods to compare with, as (since, until).")
        span, model = calendar.listed([state.number for state in reference.states]), self.context.model
        if not reference.rows(model)[0]:
            raise self.error(
                f"the reference ({span}) has no rows of {model!r}. Choose another, or evaluate those periods "
                "again with that model beside the ones that they have."
            )
        if self.needs_labels:
            reference = reference._replace(
                states=tuple(state for state in reference.states if not state.provisional)
            )
            if not reference.rows(model)[1]:
                raise self.error(
                    f"it needs labels, and the reference ({span}) has none in a period that is final. Choose "
                    "an earlier reference, or evaluate those periods again."
                )
        return reference

    @cached_property
    def slicing(self) -> tuple[str, ...]:
        manifests = [state.manifest for state in self.context.periods.states if state.statistics]
        known = dict.fromkeys(names for manifest in manifests for names in manifest.slicing_names[1:])
        try:
            return find_slicing(self.constraint.scope.columns, list(known), "evaluate_periods'")
        except SparkEvalError as error:
            raise self.error(str(error)) from None

    def require_stored(self) -> None:
        windows = [*self.windows, *([self.reference] if self.constraint.against_reference else [])]
        for has, subject, keyword in self.needs:
            if numbers := periods_without(windows, has):
                raise self.error(
                    f"{subject} not stored for {self.context.periods.calendar.listed(numbers)}. "
                    f"Evaluate those periods again, with {keyword}= set to match."
                )

    def error(self, text: str) -> SparkEvalError:
        return SparkEvalError(f"In the constraint '{self.constraint}': {text}")


def is_on_metric(constraint: Constraint) -> bool:
    """Whether it bounds a metric, rather than a row count or drift. Its text alone tells."""
    return constraint.metric.lower() not in (*ROW_COUNTS, *OF_DRIFT)


def is_on_drift(constraint: Constraint) -> bool:
    return constraint.metric.lower() in OF_DRIFT


def may_need_labels(constraint: Constraint) -> bool:
    return constraint.metric.lower() != "rows" and not is_on_drift(constraint)


def needs_reference(constraint: Constraint) -> bool:
    return constraint.against_reference or (constraint.metric.lower() == "psi" and bool(constraint.class_))
