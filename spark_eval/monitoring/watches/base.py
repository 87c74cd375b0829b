"""What every watch shares: its periods, its reference, and what they must have stored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from spark_eval.core.errors import SparkEvalError
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.selection.checks import ConstraintCheck
from spark_eval.evaluation.slices import find_slicing
from spark_eval.monitoring.gaps import Has, has_slicing, lacking
from spark_eval.monitoring.scene import Scene
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.watches.subjects import needs_reference
from spark_eval.statistics.arrays import Array

Checked = list[tuple[Window, ConstraintCheck | None]]
"""Latest first. None where the period has no rows of the slice or class that is named."""
Place = tuple[str, str | None]
"""The name of a slice, and a class."""


class MissingInputs(NamedTuple):
    reasons: list[str]  # each is an alarm
    needs_earlier: bool  # whether periods before the first one could change that


@dataclass(frozen=True)
class Watch(ABC):
    constraint: Constraint
    scene: Scene
    further: int = 0  # periods before the `last`, which make up for those where the check says nothing

    @property
    @abstractmethod
    def needs_labels(self) -> bool: ...

    @abstractmethod
    def checked(self, among: int | None = None) -> Checked:
        """`among` is the number of checks that intervals allow for. Without it, values alone count."""

    def missing_inputs(self, checked: Checked) -> MissingInputs:
        """Why its checks cannot be trusted, whatever they show. A count says by itself what a zero means."""
        return MissingInputs([], False)

    def meets(self, window: Window, check: ConstraintCheck) -> Array:
        """By place, whether the value shows that the cause of an earlier alarm is gone."""
        return np.asarray(
            check.constraint.holds(check.found_values.values[0], check.reference[0]) & check.judged
        )

    def places_with_values(self, before: int) -> set[Place]:
        """The slices and classes that may have been judged in the periods before this one."""
        return set()

    def can_judge(self, window: Window) -> bool:
        rows, labelled = window.rows(self.scene.model)
        return labelled > 0 and not window.provisional if self.needs_labels else rows > 0

    def can_show(self, window: Window) -> bool:
        return self._is_stored(window) and self.can_judge(window._replace(provisional=False))

    def _is_stored(self, window: Window) -> bool:
        return not any(lacking([window], has) for has, _, _ in self.needs)

    @property
    def needs(self) -> list[tuple[Has, str, str]]:
        """What its periods must have stored, each with its name in a message and the keyword that adds it."""
        return [(has_slicing(self.slicing), f"the slices by {', '.join(self.slicing)} were", "slices")]

    @cached_property
    def windows(self) -> list[Window]:
        is_wanted = self.can_show if self.scene.is_history else self.can_judge
        wanted = filter(is_wanted, self.scene.latest_first())
        return [*islice(wanted, self.scene.last), *takewhile(self._is_stored, islice(wanted, self.further))]

    @property
    def has_reference(self) -> bool:
        return needs_reference(self.constraint)

    @property
    def awaits_reference(self) -> bool:
        """In a new store, the reference is as provisional as everything else."""
        reference = self.scene.reference
        return self.needs_labels and not self.windows and reference is not None and reference.provisional

    @property
    def reference(self) -> Window:
        """For what needs labels, only its final periods."""
        reference, calendar = self.scene.reference, self.scene.periods.calendar
        if reference is None:
            raise self.error("it needs reference=, the periods to compare with, as (since, until).")
        span, model = calendar.listed([state.number for state in reference.states]), self.scene.model
        if not reference.rows(model)[0]:
            raise self.error(
                f"the reference ({span}) has no rows of {model!r}. Choose another, or evaluate those periods "
                "again with that model beside the ones that they have."
            )
        if self.needs_labels:
            reference = reference._replace(
                states=tuple(one for one in reference.states if not one.provisional)
            )
            if not reference.rows(model)[1]:
                raise self.error(
                    f"it needs labels, and the reference ({span}) has none in a period that is final. Choose "
                    "an earlier reference, or evaluate those periods again."
                )
        return reference

    @cached_property
    def slicing(self) -> tuple[str, ...]:
        manifests = [state.manifest for state in self.scene.periods.states if state.statistics]
        known = dict.fromkeys(names for manifest in manifests for names in manifest.slicing_names[1:])
        try:
            return find_slicing(self.constraint.scope.columns, list(known))
        except SparkEvalError as error:
            raise self.error(str(error).replace("evaluate's", "evaluate_periods'")) from None

    def require_stored(self) -> None:
        windows = [*self.windows, *([self.reference] if self.constraint.against_reference else [])]
        for has, subject, keyword in self.needs:
            if numbers := lacking(windows, has):
                raise self.error(
                    f"{subject} not stored for {self.scene.periods.calendar.listed(numbers)}. "
                    f"Evaluate those periods again, with {keyword}= set to match."
                )

    def error(self, text: str) -> SparkEvalError:
        return SparkEvalError(f"In the constraint '{self.constraint}': {text}")
