"""A constraint over time: which periods it can be judged on, and its check in each."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile

import numpy as np

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import spelled_as
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.goal import baseline_needed
from spark_eval.decisions.selection.checks import ConstraintCheck, check_among
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.settings import GOES_BY_SIZE
from spark_eval.evaluation.slices import find_slicing
from spark_eval.metrics.hints import unknown_metric
from spark_eval.metrics.registry import find_metric
from spark_eval.monitoring.drift import (
    ReferenceBins,
    drift_columns,
    drift_of,
    reference_bins,
    unknown_drift_column,
)
from spark_eval.monitoring.gaps import Has, has_distribution, has_intervals, has_metric, has_slicing, lacking
from spark_eval.monitoring.periods import Periods, window_between
from spark_eval.monitoring.scene import Scene
from spark_eval.monitoring.sources import CountedValues, WatchedMetrics, rows_by_slice
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.windows import evaluate_windows

ROW_COUNTS, OF_DRIFT = ("rows", "labelled", "labelled_share"), ("psi", "null_share")
Checked = list[tuple[Window, ConstraintCheck | None]]
"""Latest first. None where the period has no rows of the slice or class that is named."""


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
        return self.constraint.against_reference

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
            raise self.error(f"the reference ({span}) has no rows of {model!r}. Choose another.")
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


class MetricWatch(Watch):
    @cached_property
    def metric(self) -> str:
        known = stored_metrics(self.scene.periods)
        if (name := spelled_as(self.constraint.metric, known)) is None:
            if called := re.fullmatch(rf"(?i)({'|'.join(OF_DRIFT)})\((.+)\)", self.constraint.metric):
                raise self.error(f"write {called[1]}[{called[2]}], with square brackets.")
            error = unknown_metric("stored metric", self.constraint.metric, [*known, *ROW_COUNTS, *OF_DRIFT])
            span = self.scene.periods.calendar.listed([state.number for state in self.scene.periods.states])
            raise self.error(f"{error} To add one, evaluate the periods ({span}) again with it in metrics=.")
        return name

    @cached_property
    def needs_labels(self) -> bool:
        own = {one.name: one.like for state in self.scene.periods.states for one in state.own_metrics}
        built_in = own.get(self.metric, self.metric)
        definition = None if built_in is None else find_metric(built_in)
        return definition is None or definition.needs_labels

    @property
    def needs(self) -> list[tuple[Has, str, str]]:
        needs = [(has_metric(self.metric), f"{self.metric} was", "metrics"), *super().needs]
        intervals = (has_intervals, "intervals, which confident=True needs, were", "confidence")
        return [*needs, intervals] if self.scene.rules.confident else needs

    def checked(self, among: int | None = None) -> Checked:
        constraint, scene = self.constraint, self.scene
        if self.awaits_reference:
            return []
        self.require_stored()
        if not self.windows:
            return []
        result, models = self._recent, [scene.model]
        if constraint.against_baseline:
            if result.settings.baseline is None:
                raise baseline_needed(f"The constraint '{constraint}'")
            models = list(dict.fromkeys([scene.model, result.settings.baseline]))
        rules = scene.rules._replace(baseline=result.settings.baseline, confident=among is not None)

        def source(evaluation: Evaluation, dataset: str) -> WatchedMetrics:
            return WatchedMetrics(EvaluatedDataset(evaluation, dataset), models, among or 1)

        if constraint.against_reference:
            self._require_comparable(result)
            rules = rules._replace(earlier=source(self._earlier, self.reference.name))
        found: Checked = []
        for window in self.windows:
            try:
                found.append((window, check_among(constraint, [source(result, window.name)], rules)))
            except SparkEvalError:
                # A slice or a class may come and go. One that no period has is a slip.
                whole = self._ever
                plain = rules._replace(earlier=None, confident=False)
                check_among(constraint, [source(whole, whole.settings.datasets[0])], plain)
                found.append((window, None))
        return found

    def _require_comparable(self, result: Evaluation) -> None:
        definition = result.settings.built_in(self.metric)
        if definition is not None and definition.goes_by_size and not definition.per_day:
            raise self.error(
                f"{self.metric} {GOES_BY_SIZE}, as do periods. Compare a share or a rate instead."
            )

    @cached_property
    def _recent(self) -> Evaluation:
        return self._evaluated(self.windows[::-1])

    @cached_property
    def _earlier(self) -> Evaluation:
        return self._evaluated([self.reference])

    @cached_property
    def _ever(self) -> Evaluation:
        whole = window_between(self.scene.periods, None, None)
        states = tuple(filter(has_slicing(self.slicing), whole.filled))
        return self._evaluated([whole._replace(states=states)])

    def _evaluated(self, windows: Sequence[Window]) -> Evaluation:
        periods = self.scene.periods
        return evaluate_windows(periods.calendar, windows, periods.functions, None, only=[self.metric])


class CountWatch(Watch):
    """On numbers that are counted, so that they have no interval."""

    def checked(self, among: int | None = None) -> Checked:
        if self.constraint.against_baseline or self.constraint.for_each_class:
            raise self.error(f"{self.constraint.metric} has no baseline and no classes.")
        constraint, found = replace(self.constraint, metric=self.name, class_=None), []
        if self.awaits_reference:
            return []
        self.require_stored()
        reference = self.reference if constraint.against_reference else None
        for window in self.windows:
            earlier = None if reference is None else self.values(reference, like=window)
            rules = self.scene.rules._replace(confident=False, earlier=earlier)
            found.append((window, check_among(constraint, [self.values(window)], rules)))
        return list(found)

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def values(self, window: Window, like: Window | None = None) -> CountedValues:
        """A count is scaled to the length of the window `like`."""


class RowsWatch(CountWatch):
    @cached_property
    def name(self) -> str:
        if self.constraint.class_ is not None:
            raise self.error(
                f"{self.constraint.metric} has no classes. For a slice, write 'where country = DE'."
            )
        return self.constraint.metric.lower()

    @property
    def needs_labels(self) -> bool:
        return self.name != "rows"

    def can_judge(self, window: Window) -> bool:
        if self.needs_labels:
            return window.rows(self.scene.model)[0] > 0 and not window.provisional
        return self.scene.has_ended(window) or not self.constraint.is_floor

    def values(self, window: Window, like: Window | None = None) -> CountedValues:
        counts, scale = rows_by_slice([window], self.scene.model, self.slicing), 1.0
        if like is not None:
            days = sum(map(self.scene.periods.calendar.days, range(like.first, like.after)))
            scale = days / sum(map(self.scene.periods.calendar.days, (one.number for one in window.states)))

        def value(rows: int, labelled: int) -> float:
            share = labelled / rows if rows else np.nan
            return {"rows": rows * scale, "labelled": labelled * scale, "labelled_share": share}[self.name]

        by_slice = {place: value(*counts.get(place, (0, 0))) for place in self._slices}
        note = None if window.filled else "the period is empty" if window.states else "the period is missing"
        of_all = value(*window.rows(self.scene.model))
        return CountedValues(self.name, self.scene.model, self.slicing, by_slice, of_all, note)

    @cached_property
    def _slices(self) -> list[tuple[str | None, ...]]:
        """A slice that has vanished has no rows. It is known from the reference, or the period before."""
        scene = self.scene
        filled = (one for one in scene.latest_first() if one.filled and one.first < self.windows[-1].first)
        windows = [*self.windows, *islice(filled, 1), *filter(None, [scene.reference])]
        if self.constraint.where:
            windows = [window_between(scene.periods, None, None)]
        return list(rows_by_slice(windows, scene.model, self.slicing))


class DriftWatch(CountWatch):
    needs_labels = False

    @cached_property
    def column(self) -> str:
        constraint, known = self.constraint, drift_columns([window_between(self.scene.periods, None, None)])
        if constraint.class_ is None or constraint.scope.columns:
            raise self.error(f"name one column and no slice, as in '{constraint.metric}[amount] < 0.25'.")
        if (name := spelled_as(constraint.class_, known)) is None:
            raise self.error(str(unknown_drift_column(constraint.class_, known)))
        return name

    @property
    def name(self) -> str:
        return f"{self.constraint.metric.lower()}[{self.column}]"

    @property
    def needs(self) -> list[tuple[Has, str, str]]:
        return [(has_distribution(self.column), f"the distribution of {self.column!r} was", "drift")]

    @property
    def has_reference(self) -> bool:
        return super().has_reference or self.constraint.metric.lower() == "psi"

    def checked(self, among: int | None = None) -> Checked:
        _ = self._bins  # A reference that will not do is refused even while nothing can be judged.
        return super().checked(among)

    @cached_property
    def _bins(self) -> ReferenceBins | str:
        if self.constraint.metric.lower() != "psi":
            return ""
        bins = reference_bins(self.scene.periods.calendar, self.reference, self.scene.model, self.column)
        if isinstance(bins, str):
            raise self.error(f"the distribution of {self.column!r} was {bins}. Choose another.")
        return bins

    def values(self, window: Window, like: Window | None = None) -> CountedValues:
        model = self.scene.model
        found = drift_of(self.scene.periods.calendar, window, model, self.column, self._bins)
        value = getattr(found, self.constraint.metric.lower())
        return CountedValues(self.name, model, (), {}, value, found.note or None)


def stored_metrics(periods: Periods) -> list[str]:
    manifests = [state.manifest for state in periods.states[::-1] if state.statistics]
    return list(dict.fromkeys(name for manifest in manifests for name in manifest.metrics))


def watch_of(constraint: Constraint, scene: Scene) -> Watch:
    """A user's own metric keeps its name, even if that is `rows`."""
    name = constraint.metric.lower()
    if spelled_as(constraint.metric, stored_metrics(scene.periods)) or name not in (*ROW_COUNTS, *OF_DRIFT):
        return MetricWatch(constraint, scene)
    return RowsWatch(constraint, scene) if name in ROW_COUNTS else DriftWatch(constraint, scene)
