"""Nulls and notes for what a window lacks: periods, labels, or a metric, slicing or model in some periods."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from spark_eval.base.calendars import Calendar
from spark_eval.base.errors import listing
from spark_eval.base.wording import join_few
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.schemas import EVALUATION_SCHEMAS
from spark_eval.intervals.estimate import add_note
from spark_eval.monitoring.alignment import slicings_of
from spark_eval.monitoring.selective_labels import (
    BIASED,
    FIX,
    Labelling,
    selective_labelling,
    weight_of_sample,
)
from spark_eval.monitoring.state import PeriodState, Window
from spark_eval.statistics.arrays import Array

NO_FUNCTION = "its function is not stored: give it to read_periods in metrics="
UNLIKE_PERIODS = "no paired test: the models are not in the same periods"
_TEST = ["lower", "upper", "p_value"]
PeriodTest = Callable[[PeriodState], bool]
"""Whether a period has something. It is asked only of periods that have rows."""


def periods_without(windows: Sequence[Window], has: PeriodTest) -> list[int]:
    """The numbers of the periods that have rows but fail the test."""
    return sorted({state.number for window in windows for state in window.filled if not has(state)})


def has_metric(name: str) -> PeriodTest:
    return lambda state: name in state.manifest.metrics


def has_model(name: str) -> PeriodTest:
    return lambda state: name in state.models


def has_slicing(columns: Collection[str]) -> PeriodTest:
    return lambda state: frozenset(columns) in slicings_of(state.manifest)


def has_distribution(column: str) -> PeriodTest:
    return lambda state: any(name == column for _, name in state.distributions)


def has_intervals(state: PeriodState) -> bool:
    return state.manifest.confidence is not None


def days_of_model(window: Window, model: str | None) -> float:
    """The days that a model's rates per day are divided by.

    They are those of the periods that have the model, except periods whose rows all lack a label. An empty
    period counts if the one before it does.
    """
    is_there, days = model is None or not window.filled or model in window.filled[0].models, 0.0
    for state in window.states:
        is_there = is_there if model is None or state.statistics is None else model in state.models
        rows, labelled = state.rows(model)
        days += state.days * (is_there and (labelled > 0 or not rows))
    return days or 1.0  # If the model has no rows, the divisor does not matter.


def with_missing_noted(
    result: Evaluation, calendar: Calendar, windows: Sequence[Window], without_function: Collection[str]
) -> Evaluation:
    """Make null, or add a note to, every value that covers fewer periods or rows than its window."""
    tables, definitions = _EditedTables(result), map(result.settings.built_in, result.settings.directions)
    by_size = [
        name
        for name, definition in zip(result.settings.directions, definitions, strict=True)
        if definition is not None and definition.depends_on_size and definition.needs_labels
    ]
    biased: set[str] = set()
    for window in windows:
        for metric in result.settings.directions:
            if numbers := periods_without([window], has_metric(metric)):
                tables.make_null(window.name, metric, f"not stored for {calendar.listed(numbers)}")
            elif metric in without_function:
                tables.make_null(window.name, metric, NO_FUNCTION)
        for model, metric, labelling in _biased_metrics(result, window):
            tables.make_null(window.name, metric, str(labelling), model, result.settings.baseline)
            biased.add(window.name)
        absences = {model: periods_without([window], has_model(model)) for model in result.settings.models}
        for model, numbers in absences.items():
            if numbers and len(numbers) < len(window.filled):
                tables.note(window.name, model, f"the model is not in {calendar.listed(numbers)}")
            rows, labelled = window.rows(model)
            if 0 < labelled < rows:
                tables.note(window.name, model, f"{labelled:,} of {rows:,} rows have a label", by_size)
        tables.drop_paired_tests(window.name, absences, result.settings.baseline)
    warnings = list(_warnings(result, calendar, windows, without_function))
    if biased:
        where = "" if len(windows) == 1 else f" in {join_few(sorted(biased))}"
        warnings.append(f"Some metrics are null{where}, since {BIASED}: see their notes. {FIX}")
    notes = [*warnings, *result.notes, *_remarks(result, calendar, windows)]
    return replace(result, frames=tables.frames(), notes=notes, warnings=[*warnings, *result.warnings])


def _biased_metrics(result: Evaluation, window: Window) -> Iterator[tuple[str, str, Labelling]]:
    """The models and metrics that are biased because a model's decision affects which rows get a label."""
    for model in result.settings.models if window.filled else ():
        labelling_by = cache(partial(selective_labelling, window.states, model))
        for metric in result.settings.directions:
            definition = result.settings.built_in(metric)
            if definition is None or definition.needs_labels:
                labelling = labelling_by(weight_of_sample(window.filled[-1], metric))
                if labelling is not None and labelling.biases(model, definition):
                    yield model, metric, labelling


def _warnings(
    result: Evaluation, calendar: Calendar, windows: Sequence[Window], without_function: Collection[str]
) -> Iterator[str]:
    settings = result.settings
    if missing := sorted({number for window in windows for number in window.missing}):
        yield f"No period is stored for {calendar.listed(missing)}, so those rows are not counted."
    for metric in settings.directions:
        if numbers := periods_without(windows, has_metric(metric)):
            yield f"{metric} was not stored for {calendar.listed(numbers)}. Evaluate those again with it."
    for columns in settings.slices:
        if numbers := periods_without(windows, has_slicing(columns)):
            yield (
                f"The slices by {', '.join(columns)} were not stored for {calendar.listed(numbers)}, so a "
                "window that holds one of those periods has none."
            )
    for model in settings.models:
        incomplete = [
            window
            for window in windows
            if 0 < len(periods_without([window], has_model(model))) < len(window.filled)
        ]
        if incomplete:
            yield (
                f"Model {model!r} is not in "
                f"{calendar.listed(periods_without(incomplete, has_model(model)))}, so its "
                "values rest on fewer periods. To compare models, choose periods that have them all."
            )
    if without_function:
        yield f"No value of {listing(without_function)} is known, since {NO_FUNCTION}."


def _remarks(result: Evaluation, calendar: Calendar, windows: Sequence[Window]) -> Iterator[str]:
    states = {state.number: state for window in windows for state in window.states}
    if provisional := sorted(number for number, state in states.items() if state.provisional):
        yield f"Labels may still come for {calendar.listed(provisional)}, so metrics may change."
    rows, labelled = np.sum([state.rows() for state in states.values()], axis=0)
    if labelled < rows:
        yield f"{rows - labelled:,} of {rows:,} rows have no label, so most metrics leave them out."
    numbers = periods_without(windows, has_intervals)
    if numbers and len(numbers) < sum(state.statistics is not None for state in states.values()):
        yield f"There are no intervals for {calendar.listed(numbers)}, evaluated without confidence."
    if any(len(window.filled) > 1 for window in windows) and len(result.frames["gains"]) + len(
        result.frames["curves"]
    ):
        yield "Across periods, curves and gains come from summaries of the scores: they are close, not exact."


class _EditedTables:
    """Edits copies of an evaluation's tables.

    `metrics` and `comparison` have the same rows in the same order.
    """

    def __init__(self, result: Evaluation) -> None:
        self.tables = dict(result.frames)
        self.changed: dict[str, dict[str, Array]] = {}
        self.rows: dict[str, dict[str, Array]] = {}
        self.dropped: list[Array] = []

    def make_null(
        self, dataset: str, metric: str, note: str, model: str | None = None, baseline: str | None = None
    ) -> None:
        """Make a metric null for every model, or for one.

        If that one is the `baseline`, all differences go too.
        """
        rows, replicates = (
            self._where(table, dataset, "metric", metric) for table in ("metrics", "replicates")
        )
        if model is not None:
            for name in ["difference", *_TEST] if model == baseline else ():
                self._column("comparison", name)[rows] = np.nan
            rows = np.intersect1d(rows, self._where("metrics", dataset, "model", model))
            replicates = np.intersect1d(replicates, self._where("replicates", dataset, "model", model))
        for table, columns in (("metrics", _TEST[:2]), ("comparison", ["rank", "difference", *_TEST])):
            for name in ("value", *columns):
                self._column(table, name)[rows] = np.nan
            self._column(table, "note")[rows] = note
        self.dropped.append(replicates)

    def note(self, dataset: str, model: str, note: str, metrics: Sequence[str] | None = None) -> None:
        notes, rows = self._column("metrics", "note"), self._where("metrics", dataset, "model", model)
        if metrics is not None:
            rows = rows[np.isin(self.tables["metrics"]["metric"].iloc[rows].to_numpy(dtype=object), metrics)]
        old_notes = notes[rows]
        add_note(old_notes, ~np.isnan(self._column("metrics", "value")[rows]), note)
        notes[rows] = old_notes

    def drop_paired_tests(self, dataset: str, absences: dict[str, list[int]], baseline: str | None) -> None:
        """A model keeps its tests only if it is in the same periods as the baseline (without one, in all
        periods).
        """
        for model, numbers in absences.items():
            if numbers != ([] if baseline is None else absences[baseline]):
                rows = self._where("metrics", dataset, "model", model)
                rows = rows[~np.isnan(self._column("comparison", "p_value")[rows])]
                for name in _TEST:
                    self._column("comparison", name)[rows] = np.nan
                self._column("comparison", "note")[rows] = UNLIKE_PERIODS
                self.dropped.append(self._where("replicates", dataset, "model", model))

    def frames(self) -> dict[str, pd.DataFrame]:
        frames = dict(self.tables)
        for name, columns in self.changed.items():
            frames[name] = EVALUATION_SCHEMAS[name].from_columns({**frames[name], **columns})
        if self.dropped:
            frames["replicates"] = (
                frames["replicates"].drop(index=np.concatenate(self.dropped)).reset_index(drop=True)
            )
        return frames

    def _where(self, table: str, dataset: str, column: str, value: str) -> Array:
        if table not in self.rows:
            self.rows[table] = self.tables[table].groupby("dataset").indices
        rows = self.rows[table].get(dataset, np.zeros(0, dtype=int))
        return rows[self.tables[table][column].to_numpy()[rows] == value]

    def _column(self, table: str, name: str) -> Array:
        changed, given = self.changed.setdefault(table, {}), self.tables[table][name]
        if name not in changed:
            changed[name] = np.array(
                given if name == "note" else given.to_numpy(dtype=float, na_value=np.nan)
            )
        return changed[name]
