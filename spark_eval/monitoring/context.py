"""What the constraints of one call of `monitor` are judged on, with counts of rows and labels over time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from spark_eval.decisions.checks import CheckRules
from spark_eval.evaluation.slices import slice_name
from spark_eval.monitoring.alignment import slicings_of
from spark_eval.monitoring.state import PeriodState, Window
from spark_eval.monitoring.windows import PeriodSeries, window_at
from spark_eval.statistics.arrays import Array, with_class_axis
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.groups import SLICING, values_column
from spark_eval.statistics.statistics import count_rows
from spark_eval.tasks.task import task_named

SliceValues = tuple[str | None, ...]


@dataclass(frozen=True)
class MonitorContext:
    """What all constraints of one `monitor` call share: the periods, the model and the rules."""

    periods: PeriodSeries  # `asked_until` is set, and no period lies beyond it
    model: str
    last: int
    reference: Window | None
    rules: CheckRules
    retired: tuple[str, ...] = ()  # slices that have gone on purpose
    needs_intervals: bool = False  # refuse a period without intervals, rather than judge it by value
    is_history: bool = False  # only collect values for a report, from every period that has them
    _counts: dict[tuple[tuple[str, ...], bool], CountsOverTime] = field(default_factory=dict, repr=False)

    @property
    def after(self) -> int:
        """The number of the period after the last one that should exist."""
        assert self.periods.asked_until is not None
        return self.periods.asked_until

    @property
    def latest(self) -> int:
        """The number of the step that contains the last period that should exist."""
        return self.periods.step.number_at(self.periods.calendar.start(self.after - 1))

    def latest_first(self) -> Iterator[Window]:
        """Every window back to the first period, including those with no stored period."""
        periods = self.periods
        first = periods.step.number_at(periods.calendar.start(periods.states[0].number)) + periods.length - 1
        return (window_at(periods, number) for number in range(self.latest, first - 1, -1))

    def counts(self, slicing: tuple[str, ...], by_class: bool) -> CountsOverTime:
        if (slicing, by_class) not in self._counts:
            self._counts[slicing, by_class] = CountsOverTime.of(
                self.periods.states, self.model, slicing, by_class
            )
        return self._counts[slicing, by_class]

    def retired_among(self, slicing: tuple[str, ...]) -> set[SliceValues]:
        """The retired slices of a slicing. One that still has rows is judged like any other."""
        if not (self.retired and slicing):
            return set()
        counts = self.counts(slicing, by_class=False)
        gone = [values for index, values in enumerate(counts.slices) if not counts.rows[-1, index]]
        return {values for values in gone if is_named_in(self.retired, slicing, values)}

    def is_overdue(self, state: PeriodState) -> bool:
        """Whether a provisional period's labels are due by now, and it has not been evaluated again."""
        periods = self.periods
        return (
            state.provisional and periods.calendar.start(state.number + 1) <= periods.states[-1].final_before
        )

    def has_ended(self, window: Window) -> bool:
        """Whether the window had ended when it was evaluated.

        If not, it may have few rows for that reason alone.
        """
        start = self.periods.calendar.start
        return window.after <= self.after and all(
            state.as_of >= start(state.number + 1) for state in window.states
        )


def is_named_in(retired: Sequence[str], slicing: Sequence[str], values: SliceValues) -> bool:
    """Whether `retired` names the slice: in full or, for a crossed slicing, by one of its columns."""
    names = [slice_name((column,), (value,)) for column, value in zip(slicing, values, strict=True)]
    wanted = {re.sub(r"\s*=\s*", "=", name.strip()) for name in retired} | set(retired)
    return not wanted.isdisjoint([slice_name(tuple(slicing), values), *names])


@dataclass(frozen=True)
class CountsOverTime:
    """Counts with a row per period, and a column per slice or per (slice, class)."""

    states: list[PeriodState]
    slices: list[SliceValues]
    classes: list[str | None]
    rows: Array
    labelled: Array
    flagged: Array  # among all rows in a binary task; for a class, among the labelled rows
    positives: Array

    @classmethod
    def of(
        cls, states: Sequence[PeriodState], model: str, slicing: tuple[str, ...], by_class: bool = False
    ) -> CountsOverTime:
        """The counts in those periods that have the model and the slicing."""
        places: dict[tuple[SliceValues, str | None], int] = {}
        parts = []
        for state in states:
            groups, slices = _slices_in(state, model, slicing)
            if slices:
                classes, counts = _counts_in(state, model, by_class)
                indices = [
                    places.setdefault((slice_key, name), len(places))
                    for slice_key in slices
                    for name in classes
                ]
                parts.append((state, indices, counts[:, groups].reshape(4, -1)))
        table = np.zeros((4, len(parts), len(places)))
        for period, (_, indices, counts) in enumerate(parts):
            table[:, period, indices] = counts
        kept = [state for state, _, _ in parts]
        return cls(kept, [slice_key for slice_key, _ in places], [name for _, name in places], *table)


def rows_by_slice(
    states: Iterable[PeriodState], model: str, slicing: tuple[str, ...]
) -> dict[SliceValues, Array]:
    """Each slice's [rows, labelled rows], added up over the periods that have this slicing."""
    counts: dict[SliceValues, Array] = {}
    for state in states:
        groups, slices = _slices_in(state, model, slicing)
        if slices and state.statistics is not None:
            for values, rows in zip(
                slices, np.column_stack(count_rows(state.statistics, model))[groups], strict=True
            ):
                counts[values] = counts.get(values, 0) + rows
    return counts


def _slices_in(state: PeriodState, model: str, slicing: tuple[str, ...]) -> tuple[Array, list[SliceValues]]:
    """The groups of a slicing in one period, and their values.

    Both are empty if it lacks the slicing or the model.
    """
    statistics = state.statistics
    slicings = (
        [] if statistics is None or model not in statistics.models else slicings_of(statistics.manifest)
    )
    if statistics is None or frozenset(slicing) not in slicings:
        return np.zeros(0, dtype=int), []
    groups = np.flatnonzero(statistics.groups[SLICING].to_numpy() == slicings.index(frozenset(slicing)))
    names = {column.name: values_column(column) for column in statistics.manifest.slice_columns}
    texts = [statistics.groups[names[name]].take(groups).to_pylist() for name in slicing]
    return groups, list(zip(*texts, strict=True)) if texts else [()]


def _counts_in(state: PeriodState, model: str, by_class: bool) -> tuple[Sequence[str | None], Array]:
    """The classes, and an array of rows, labelled, flagged and positives, each by group and class."""
    assert state.statistics is not None
    task, rollup = task_named(state.manifest.task), state.rollups[model]
    rows, labelled = (counts[:, None] for counts in count_rows(state.statistics, model))
    classes: Sequence[str | None] = [None]
    flagged = positives = np.zeros(rows.shape)
    if task.has_positive_class or (by_class and task.has_classes):
        classes = [None] if task.has_positive_class else task.class_names(state.statistics)
        flagging = rollup.with_unlabelled() if task.has_positive_class else rollup
        of_labelled, of_flagging = (source.population(None).whole() for source in (rollup, flagging))
        assert isinstance(of_labelled, Counts)
        assert isinstance(of_flagging, Counts)
        flagged, positives = (
            with_class_axis(of_flagging.flagged, 1),
            with_class_axis(of_labelled.positives, 1),
        )
    return classes, np.array(np.broadcast_arrays(rows, labelled, flagged, positives), dtype=float)
