"""A watch on a stored metric."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, takewhile

import numpy as np

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import spelled_as
from spark_eval.core.values import matching_texts, object_array
from spark_eval.decisions.goal import baseline_needed
from spark_eval.decisions.selection.checks import ConstraintCheck, check_among
from spark_eval.decisions.selection.tables import FAILED, INSUFFICIENT, PASSED
from spark_eval.decisions.sources.evaluations import EvaluatedDataset, WidenedMetrics
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.settings import GOES_BY_SIZE
from spark_eval.evaluation.slices import slice_name, slices_where
from spark_eval.intervals.estimate import FEWEST_EXPECTED
from spark_eval.metrics.hints import unknown_metric
from spark_eval.metrics.registry import OF_DRIFT, ROW_COUNTS, Definition, find_metric
from spark_eval.monitoring.counts import CountsOverTime
from spark_eval.monitoring.gaps import Has, has_intervals, has_metric, has_slicing, lacking
from spark_eval.monitoring.periods import Periods, window_between
from spark_eval.monitoring.selective_labels import FIX, latest_alike, selective_labelling, weight_of_sample
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.stoppages import LOOKBACK, Stoppages
from spark_eval.monitoring.watches.base import Checked, MissingInputs, Place, Watch
from spark_eval.monitoring.windows import evaluate_windows
from spark_eval.tasks.base.task import task_named

_FEWEST_ROWS_TO_FAIL = 100  # with no interval, so that a quiet day raises no alarm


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
    def definition(self) -> Definition | None:
        """None for a user's own function."""
        own = {one.name: one.like for state in self.scene.periods.states for one in state.own_metrics}
        built_in = own.get(self.metric, self.metric)
        return None if built_in is None else find_metric(built_in)

    @property
    def needs_labels(self) -> bool:
        return self.definition is None or self.definition.needs_labels

    @property
    def needs(self) -> list[tuple[Has, str, str]]:
        needs = [(has_metric(self.metric), f"{self.metric} was", "metrics"), *super().needs]
        intervals = (has_intervals, "intervals, which confident=True needs, were", "confidence")
        return [*needs, intervals] if self.scene.needs_intervals else needs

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
        rules = scene.rules._replace(baseline=result.settings.baseline)

        def source(evaluation: Evaluation, dataset: str) -> WidenedMetrics:
            return WidenedMetrics(EvaluatedDataset(evaluation, dataset), models, among or 1)

        if constraint.against_reference:
            self._require_comparable(result)
            rules = rules._replace(earlier=source(self._earlier, self.reference.name))
        found: Checked = []
        for window in self.windows:
            try:
                own = rules._replace(confident=among is not None and not lacking([window], has_intervals))
                check = check_among(constraint, [source(result, window.name)], own)
                found.append((window, check))
            except SparkEvalError:
                # A slice or a class may come and go. One that no period has is a slip.
                whole = self._ever
                plain = rules._replace(earlier=None, confident=False)
                check_among(constraint, [source(whole, whole.settings.datasets[0])], plain)
                found.append((window, None))
        return _by_value_without_interval(found)

    def missing_inputs(self, checked: Checked) -> MissingInputs:
        reads_decisions = self.definition is None or self.definition.reads == "predictions"
        stoppages = Stoppages(self.scene, self.definition, self.needs_labels, reads_decisions)
        reasons = [*stoppages.of_model(), *self._on_selective_labels()]
        if not reasons and (self.slicing or self._is_by_class):
            reasons = list(stoppages.of_places(self._counts, self.slicing, self._places))
        return MissingInputs(reasons or self._on_lasting_nulls(checked), stoppages.needs_earlier)

    def places_with_values(self, before: int) -> set[Place]:
        if self.constraint.spread is not None:
            return set()
        counts, definition = self._counts, self.definition
        support = counts.labelled if self.needs_labels else counts.rows
        if definition is not None and definition.rests_on_positives and counts.positives.any():
            support = counts.positives
        earlier = support[[state.number < before for state in counts.states]]
        has_enough = earlier.sum(axis=0) if self.scene.periods.is_view else earlier.max(axis=0, initial=0)
        return {
            (slice_name(self.slicing, counts.slices[at]), counts.classes[at])
            for at in self._places
            if has_enough[at] >= max(self.scene.rules.min_support, 1)
        }

    def _on_lasting_nulls(self, checked: Checked) -> list[str]:
        """An old value must not stand in for good. Nulls for want of flags or of a class are stoppages."""
        nulls = list(takewhile(lambda pair: _is_null(pair[1]), checked))
        if not nulls or self.constraint.spread is not None:
            return []
        (window, latest), (since, _) = nulls[0], nulls[-1]
        if self.definition is not None and self.definition.reads == "probabilities":
            most = 1  # Any labelled row gives a value, unless the scores are no probabilities.
        elif self.definition is None or not task_named(window.filled[0].manifest.task).has_classes:
            most = FEWEST_EXPECTED
        else:
            return []
        if len(nulls) < most or latest is None:
            return []
        return [f"It has had no value since {since.name}. In {window.name}, {latest.finding(0, 0)}."]

    def _on_selective_labels(self) -> list[str]:
        if not (self.needs_labels and self.windows):
            return []
        window, model = self.windows[0], self.scene.model
        final = [
            one for one in self.scene.periods.states if one.number < window.after and not one.provisional
        ]
        for states in (
            window.states,
            latest_alike([one for one in final if one.rows(model)[1]][-LOOKBACK:], model),
        ):
            found = selective_labelling(states, model, weight_of_sample(window.filled[-1], self.metric))
            if found is not None and found.biases(model, self.definition):
                periods = self.scene.periods.calendar.listed([state.number for state in states])
                return [f"In {periods} {found}. {FIX}"]
        return []

    @property
    def _is_by_class(self) -> bool:
        return self.constraint.for_each_class or self.constraint.class_ is not None

    @property
    def _counts(self) -> CountsOverTime:
        return self.scene.counts(self.slicing, self._is_by_class)

    @cached_property
    def _places(self) -> list[int]:
        """Those of `_counts` that the constraint concerns."""
        counts, constraint, retired = self._counts, self.constraint, self.scene.retired_among(self.slicing)
        if not counts.slices:
            return []
        slices = list(dict.fromkeys(counts.slices))
        is_named = slices_where(self.slicing, object_array(slices), constraint.where)
        wanted = set(compress(slices, is_named)) - retired
        classes = set(counts.classes)
        if constraint.class_ is not None and classes != {None}:
            names = counts.states[-1].manifest.classes.space.names_of_indices
            indices = [index for index, name in names.items() if name == constraint.class_]
            classes = set(matching_texts(next(iter(indices), constraint.class_), list(classes)))
        return [at for at, one in enumerate(counts.slices) if one in wanted and counts.classes[at] in classes]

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


def _is_null(check: ConstraintCheck | None) -> bool:
    if check is None or not check.judged.any():
        return False
    return bool(np.isnan(check.found_values.values[0, check.judged]).all())


def _by_value_without_interval(checked: Checked) -> Checked:
    """A value may lack its interval, as a macro average does with a rare class. It must not go unjudged.

    It fails once the periods in a row that miss the bound have enough rows together.
    """
    judged: Checked = []
    missed_rows: dict[str, float] = {}
    for window, check in reversed(checked):
        if check is not None:
            found, is_known = check.found_values, ~np.isnan(check.margins)
            holds, status = check.constraint.holds(found.values, check.reference), check.status.copy()
            for place, rows, has_held in compress(
                zip(check.places, found.rows[0], holds[0], strict=True), is_known[0]
            ):
                missed_rows[place] = 0 if has_held else missed_rows.get(place, 0) + rows
            is_enough = np.array(
                [missed_rows.get(place, 0) >= _FEWEST_ROWS_TO_FAIL for place in check.places]
            )
            is_bare = (status == INSUFFICIENT) & np.isnan(check.lower + check.upper) & is_known
            status[is_bare & holds] = PASSED
            status[is_bare & ~holds & is_enough] = FAILED
            check = replace(check, status=status)
        judged.append((window, check))
    return judged[::-1]


def stored_metrics(periods: Periods) -> list[str]:
    manifests = [state.manifest for state in periods.states[::-1] if state.statistics]
    return list(dict.fromkeys(name for manifest in manifests for name in manifest.metrics))
