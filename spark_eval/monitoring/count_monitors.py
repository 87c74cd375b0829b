"""Checks constraints on rows, labels and drift over time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spark_eval.base.arguments import spelled_as
from spark_eval.base.values import object_array, repeated
from spark_eval.decisions.checks import INSUFFICIENT, ConstraintCheck, check_constraint
from spark_eval.evaluation.metric_values import Differences, MetricValues
from spark_eval.evaluation.slices import slice_name, slices_where
from spark_eval.intervals.bounds import IntervalMethod
from spark_eval.metrics.constraints import Scope
from spark_eval.monitoring.constraint_monitor import (
    Checked,
    ConstraintMonitor,
    MissingInputs,
    may_need_labels,
)
from spark_eval.monitoring.context import SliceValues, rows_by_slice
from spark_eval.monitoring.drift import (
    ReferenceBins,
    ShiftTest,
    distributions_in,
    drift_columns,
    drift_of,
    reference_bins,
    unknown_drift_column,
)
from spark_eval.monitoring.missing import PeriodTest, has_distribution, has_intervals, periods_without
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.stoppages import Stoppages
from spark_eval.monitoring.windows import window_between
from spark_eval.statistics.arrays import Array


class CountMonitor(ConstraintMonitor):
    """For numbers that are counted rather than estimated, and so have no interval."""

    def checked(self, among: int | None = None) -> Checked:
        if self.constraint.against_baseline or self.constraint.for_each_class:
            raise self.error(f"{self.constraint.metric} has no baseline and no classes.")
        constraint, checked = replace(self.constraint, metric=self.name, class_=None), []
        if self.awaits_reference:
            return []
        self.require_stored()
        reference = self.reference if constraint.against_reference else None
        for window in self.windows:
            earlier = None if reference is None else self.values(reference, like=window)
            rules = self.context.rules._replace(confident=False, earlier=earlier)
            checked.append((window, check_constraint(constraint, [self.values(window)], rules)))
        return list(checked)

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def values(self, window: Window, like: Window | None = None) -> CountedValues:
        """The numbers in one window. A count is scaled to the length of the window `like`."""


class RowCountMonitor(CountMonitor):
    """Checks a constraint on the number of rows or of labels."""

    @cached_property
    def name(self) -> str:
        if self.constraint.class_ is not None:
            raise self.error(
                f"{self.constraint.metric} has no classes. For a slice, write 'where country = DE'."
            )
        return self.constraint.metric.lower()

    @property
    def needs_labels(self) -> bool:
        return may_need_labels(self.constraint)

    def can_judge(self, window: Window) -> bool:
        if self.needs_labels:
            return window.rows(self.context.model)[0] > 0 and not window.provisional
        return self.context.has_ended(window) or not self.constraint.is_floor

    def missing_inputs(self, checked: Checked) -> MissingInputs:
        """A slice that has vanished has counts of 0 but a null `labelled_share`, which would fail nothing."""
        if self.name != "labelled_share" or not self.slicing:
            return super().missing_inputs(checked)
        counts, stoppages = (
            self.context.counts(self.slicing, by_class=False),
            Stoppages(self.context, None, False, False),
        )
        is_named = slices_where(self.slicing, object_array(counts.slices), self.constraint.where)
        places = [
            place for place in np.flatnonzero(is_named).tolist() if counts.slices[place] in self._slices
        ]
        return MissingInputs(list(stoppages.of_places(counts, self.slicing, places)), stoppages.needs_earlier)

    def values(self, window: Window, like: Window | None = None) -> CountedValues:
        counts, scale = rows_by_slice(window.states, self.context.model, self.slicing), 1.0
        if like is not None:
            days = sum(map(self.context.periods.calendar.days, range(like.first, like.after)))
            scale = days / sum(
                map(self.context.periods.calendar.days, (state.number for state in window.states))
            )

        def value(rows: int, labelled: int) -> float:
            share = labelled / rows if rows else np.nan
            return {"rows": rows * scale, "labelled": labelled * scale, "labelled_share": share}[self.name]

        by_slice = {place: value(*counts.get(place, (0, 0))) for place in self._slices}
        note = None if window.filled else "the period is empty" if window.states else "the period is missing"
        of_all = value(*window.rows(self.context.model))
        return CountedValues(self.name, self.context.model, self.slicing, by_slice, of_all, note)

    @cached_property
    def _slices(self) -> list[tuple[str | None, ...]]:
        """The slices of any period or of the reference, since one that has vanished must count as 0 rows."""
        context = self.context
        of_reference = rows_by_slice(
            context.reference.states if context.reference else (), context.model, self.slicing
        )
        known = dict.fromkeys([*context.counts(self.slicing, by_class=False).slices, *of_reference])
        retired = set() if self.constraint.where else context.retired_among(self.slicing)
        return [values for values in known if values not in retired]


class DriftMonitor(CountMonitor):
    """Checks a constraint on a column's PSI or its share of nulls."""

    needs_labels = False

    @cached_property
    def column(self) -> str:
        constraint, known = self.constraint, drift_columns([window_between(self.context.periods, None, None)])
        if constraint.class_ is None or constraint.scope.columns:
            raise self.error(f"name one column and no slice, as in '{constraint.metric}[amount] < 0.25'.")
        if (name := spelled_as(constraint.class_, known)) is None:
            raise self.error(str(unknown_drift_column(constraint.class_, known)))
        return name

    @property
    def name(self) -> str:
        return f"{self.constraint.metric.lower()}[{self.column}]"

    @property
    def needs(self) -> list[tuple[PeriodTest, str, str]]:
        return [(has_distribution(self.column), f"the distribution of {self.column!r} was", "drift")]

    def checked(self, among: int | None = None) -> Checked:
        _ = self._bins  # Refuse an unusable reference now, even if nothing can be judged yet.
        checked = super().checked(among)
        if among is None or isinstance(self._bins, str) or self.constraint.is_floor:
            return checked
        return [
            (window, check and self._allowing_for_noise(window, check, among)) for window, check in checked
        ]

    def meets(self, window: Window, check: ConstraintCheck) -> Array:
        """The PSI of few rows may never fall below its limit, so the part that chance gives is subtracted."""
        if check.status[0, 0] == INSUFFICIENT and not np.isnan(check.lower[0, 0]):
            return check.constraint.holds([self._test(window).excess])
        return super().meets(window, check)

    def _allowing_for_noise(self, window: Window, check: ConstraintCheck, among: int) -> ConstraintCheck:
        """A PSI fails only if the rows differ from the reference's beyond noise."""
        if not check.failed[0] or periods_without([window], has_intervals):
            return check
        level = IntervalMethod(float(window.filled[-1].manifest.confidence or 0))
        if self._test(window).p_value < level.tail(among):
            return check
        values = check.metric_values.values
        return replace(check, status=repeated(INSUFFICIENT, values.shape), lower=0 * values, upper=values)

    def _test(self, window: Window) -> ShiftTest:
        assert not isinstance(self._bins, str)
        return self._bins.test(distributions_in(window, self.context.model, self.column)[0])

    @cached_property
    def _bins(self) -> ReferenceBins | str:
        if self.constraint.metric.lower() != "psi":
            return ""
        bins = reference_bins(self.context.periods.calendar, self.reference, self.context.model, self.column)
        if isinstance(bins, str):
            raise self.error(f"the distribution of {self.column!r} was {bins}. Choose another.")
        return bins

    def values(self, window: Window, like: Window | None = None) -> CountedValues:
        model = self.context.model
        drift = drift_of(self.context.periods.calendar, window, model, self.column, self._bins)
        value = getattr(drift, self.constraint.metric.lower())
        return CountedValues(self.name, model, (), {}, value, drift.note or None)


@dataclass(frozen=True)
class CountedValues:
    """A `MetricSource` of one model's counts by slice, such as its rows."""

    name: str
    model: str
    slicing: tuple[str, ...]
    by_slice: Mapping[SliceValues, float]
    of_all: float
    note: str | None = None

    @property
    def models(self) -> list[str]:
        return [self.model]

    @property
    def directions(self) -> Mapping[str, str | None]:
        return {self.name: None}

    def read(self, scope: Scope) -> MetricValues:
        slicing, by_slice = (self.slicing, self.by_slice) if scope.columns else ((), {(): self.of_all})
        places = object_array(list(by_slice))
        places = places[slices_where(slicing, places, scope.where)]
        values = np.array([[by_slice[place] for place in places]], dtype=float)
        names, unknown = object_array([slice_name(slicing, place) for place in places]), np.nan * values
        notes, classes = repeated(self.note, values.shape), repeated(None, len(places))
        return MetricValues(
            names, classes, unknown[0], values, values, values, unknown, notes, slicing, list(places)
        )

    def overall(self, scope: Scope) -> MetricValues:
        return self.read(scope.overall)

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        raise TypeError(f"{self.name} has no baseline.")
