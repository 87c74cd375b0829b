"""Checks a constraint on a stored metric over time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, takewhile

import numpy as np

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.values import matching_texts, object_array
from spark_eval.decisions.checks import FAILED, INSUFFICIENT, PASSED, ConstraintCheck, check_constraint
from spark_eval.evaluation.goal import baseline_needed
from spark_eval.evaluation.metric_values import AdjustedMetrics, EvaluatedDataset
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.schemas import DEPENDS_ON_SIZE
from spark_eval.evaluation.slices import slice_name, slices_where
from spark_eval.intervals.estimate import MIN_EXPECTED
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.registry import OF_DRIFT, ROW_COUNTS, MetricDefinition, find_metric, unknown_metric
from spark_eval.monitoring.constraint_monitor import (
    Checked,
    ConstraintMonitor,
    MissingInputs,
    Place,
    is_on_drift,
    is_on_metric,
)
from spark_eval.monitoring.context import CountsOverTime, MonitorContext
from spark_eval.monitoring.count_monitors import DriftMonitor, RowCountMonitor
from spark_eval.monitoring.evaluate_windows import evaluate_windows
from spark_eval.monitoring.missing import PeriodTest, has_intervals, has_metric, has_slicing, periods_without
from spark_eval.monitoring.selective_labels import (
    FIX,
    latest_with_same_bias,
    selective_labelling,
    weight_of_sample,
)
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.stoppages import LOOKBACK, Stoppages
from spark_eval.monitoring.windows import window_between
from spark_eval.tasks.task import task_named

_MIN_ROWS_TO_FAIL = 100  # without an interval, fewer rows never fail, so that a quiet day raises no alarm


class MetricMonitor(ConstraintMonitor):
    """Checks a constraint on a metric."""

    @cached_property
    def metric(self) -> str:
        known = self.context.periods.stored_metrics
        if (name := spelled_as(self.constraint.metric, known)) is None:
            if called := re.fullmatch(rf"(?i)({'|'.join(OF_DRIFT)})\((.+)\)", self.constraint.metric):
                raise self.error(f"write {called[1]}[{called[2]}], with square brackets.")
            error = unknown_metric("stored metric", self.constraint.metric, [*known, *ROW_COUNTS, *OF_DRIFT])
            span = self.context.periods.calendar.listed(
                [state.number for state in self.context.periods.states]
            )
            raise self.error(f"{error} To add one, evaluate the periods ({span}) again with it in metrics=.")
        return name

    @cached_property
    def definition(self) -> MetricDefinition | None:
        """None for a custom function."""
        like_by_name = {
            metric.name: metric.like for state in self.context.periods.states for metric in state.own_metrics
        }
        built_in = like_by_name.get(self.metric, self.metric)
        return None if built_in is None else find_metric(built_in)

    @property
    def needs_labels(self) -> bool:
        return self.definition is None or self.definition.needs_labels

    @property
    def needs(self) -> list[tuple[PeriodTest, str, str]]:
        needs = [(has_metric(self.metric), f"{self.metric} was", "metrics"), *super().needs]
        intervals = (has_intervals, "intervals, which confident=True needs, were", "confidence")
        return [*needs, intervals] if self.context.needs_intervals else needs

    def checked(self, among: int | None = None) -> Checked:
        constraint, context = self.constraint, self.context
        if self.awaits_reference:
            return []
        self.require_stored()
        if not self.windows:
            return []
        result, models = self._of_windows, [context.model]
        if constraint.against_baseline:
            if result.settings.baseline is None:
                raise baseline_needed(f"The constraint '{constraint}'")
            models = list(dict.fromkeys([context.model, result.settings.baseline]))
        rules = context.rules._replace(baseline=result.settings.baseline)

        def source(evaluation: Evaluation, dataset: str) -> AdjustedMetrics:
            return AdjustedMetrics(EvaluatedDataset(evaluation, dataset), models, among or 1)

        if constraint.against_reference:
            self._require_comparable(result)
            rules = rules._replace(earlier=source(self._of_reference, self.reference.name))
        checked: Checked = []
        for window in self.windows:
            try:
                window_rules = rules._replace(
                    confident=among is not None and not periods_without([window], has_intervals)
                )
                check = check_constraint(constraint, [source(result, window.name)], window_rules)
                checked.append((window, check))
            except SparkEvalError:
                # A slice or a class may come and go. But if no period has it, it is a mistake, and this
                # raises.
                whole = self._of_all_periods
                plain = rules._replace(earlier=None, confident=False)
                check_constraint(constraint, [source(whole, whole.settings.datasets[0])], plain)
                checked.append((window, None))
        return _by_value_without_interval(checked)

    def missing_inputs(self, checked: Checked) -> MissingInputs:
        reads_decisions = self.definition is None or self.definition.reads == "predictions"
        stoppages = Stoppages(self.context, self.definition, self.needs_labels, reads_decisions)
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
        has_enough = earlier.sum(axis=0) if self.context.periods.is_view else earlier.max(axis=0, initial=0)
        return {
            (slice_name(self.slicing, counts.slices[place]), counts.classes[place])
            for place in self._places
            if has_enough[place] >= max(self.context.rules.min_support, 1)
        }

    def _on_lasting_nulls(self, checked: Checked) -> list[str]:
        """A sentence if the metric has been null for long, so that an old value does not stand in forever.

        Nulls that come from a lack of flags or of a class are left to `Stoppages`.
        """
        nulls = list(takewhile(lambda pair: _is_null(pair[1]), checked))
        if not nulls or self.constraint.spread is not None:
            return []
        (window, latest), (since, _) = nulls[0], nulls[-1]
        if self.definition is not None and self.definition.reads == "probabilities":
            most = 1  # Any labelled row gives a value, unless the scores are no probabilities.
        elif self.definition is None or not task_named(window.filled[0].manifest.task).has_classes:
            most = MIN_EXPECTED
        else:
            return []
        if len(nulls) < most or latest is None:
            return []
        return [f"It has had no value since {since.name}. In {window.name}, {latest.describe(0, 0)}."]

    def _on_selective_labels(self) -> list[str]:
        if not (self.needs_labels and self.windows):
            return []
        window, model = self.windows[0], self.context.model
        final = [
            state
            for state in self.context.periods.states
            if state.number < window.after and not state.provisional
        ]
        for states in (
            window.states,
            latest_with_same_bias([window for window in final if window.rows(model)[1]][-LOOKBACK:], model),
        ):
            labelling = selective_labelling(states, model, weight_of_sample(window.filled[-1], self.metric))
            if labelling is not None and labelling.biases(model, self.definition):
                periods = self.context.periods.calendar.listed([state.number for state in states])
                return [f"In {periods} {labelling}. {FIX}"]
        return []

    @property
    def _is_by_class(self) -> bool:
        return self.constraint.for_each_class or self.constraint.class_ is not None

    @property
    def _counts(self) -> CountsOverTime:
        return self.context.counts(self.slicing, self._is_by_class)

    @cached_property
    def _places(self) -> list[int]:
        """The columns of `_counts` that the constraint applies to."""
        counts, constraint, retired = self._counts, self.constraint, self.context.retired_among(self.slicing)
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
        return [
            index
            for index, slice_key in enumerate(counts.slices)
            if slice_key in wanted and counts.classes[index] in classes
        ]

    def _require_comparable(self, result: Evaluation) -> None:
        definition = result.settings.built_in(self.metric)
        if definition is not None and definition.depends_on_size and not definition.per_day:
            raise self.error(
                f"{self.metric} {DEPENDS_ON_SIZE}, as do periods. Compare a share or a rate instead."
            )

    @cached_property
    def _of_windows(self) -> Evaluation:
        return self._evaluated(self.windows[::-1])

    @cached_property
    def _of_reference(self) -> Evaluation:
        return self._evaluated([self.reference])

    @cached_property
    def _of_all_periods(self) -> Evaluation:
        whole = window_between(self.context.periods, None, None)
        states = tuple(filter(has_slicing(self.slicing), whole.filled))
        return self._evaluated([whole._replace(states=states)])

    def _evaluated(self, windows: Sequence[Window]) -> Evaluation:
        periods = self.context.periods
        return evaluate_windows(periods.calendar, windows, periods.functions, None, only=[self.metric])


def _is_null(check: ConstraintCheck | None) -> bool:
    if check is None or not check.judged.any():
        return False
    return bool(np.isnan(check.metric_values.values[0, check.judged]).all())


def _by_value_without_interval(checked: Checked) -> Checked:
    """Judge by value wherever the interval is missing, as for a macro average with a rare class.

    Such a value fails once the consecutive periods that miss the bound have enough rows together.
    """
    judged: Checked = []
    missed_rows: dict[str, float] = {}
    for window, check in reversed(checked):
        if check is not None:
            metric_values, is_known = check.metric_values, ~np.isnan(check.margins)
            holds, status = check.constraint.holds(metric_values.values, check.reference), check.status.copy()
            for place, rows, has_held in compress(
                zip(check.places, metric_values.rows[0], holds[0], strict=True), is_known[0]
            ):
                missed_rows[place] = 0 if has_held else missed_rows.get(place, 0) + rows
            is_enough = np.array([missed_rows.get(place, 0) >= _MIN_ROWS_TO_FAIL for place in check.places])
            is_bare = (status == INSUFFICIENT) & np.isnan(check.lower + check.upper) & is_known
            status[is_bare & holds] = PASSED
            status[is_bare & ~holds & is_enough] = FAILED
            check = replace(check, status=status)
        judged.append((window, check))
    return judged[::-1]


def monitor_for(constraint: Constraint, context: MonitorContext) -> ConstraintMonitor:
    if is_on_metric(constraint):
        return MetricMonitor(constraint, context)
    return (
        DriftMonitor(constraint, context) if is_on_drift(constraint) else RowCountMonitor(constraint, context)
    )
