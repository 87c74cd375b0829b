"""How many rows, labels, flags and positives each slice has in each period."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from spark_eval.monitoring.alignment import slicings_of
from spark_eval.monitoring.state import PeriodState
from spark_eval.statistics.arrays import Array, with_class_axis
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.groups import SLICING, values_column
from spark_eval.statistics.labelled import count_rows
from spark_eval.tasks.base.task import task_named

SliceValues = tuple[str | None, ...]


@dataclass(frozen=True)
class CountsOverTime:
    """Arrays by period and place. A place is a slice, or a class in a slice."""

    states: list[PeriodState]
    slices: list[SliceValues]
    classes: list[str | None]
    rows: Array
    labelled: Array
    flagged: Array  # of all rows in a binary task; for a class, of the labelled ones
    positives: Array

    @classmethod
    def of(
        cls, states: Sequence[PeriodState], model: str, slicing: tuple[str, ...], by_class: bool = False
    ) -> CountsOverTime:
        """Of the periods that have the model and the slicing."""
        places: dict[tuple[SliceValues, str | None], int] = {}
        parts = []
        for state in states:
            groups, slices = _slices_in(state, model, slicing)
            if slices:
                classes, counts = _counts_in(state, model, by_class)
                at = [places.setdefault((one, name), len(places)) for one in slices for name in classes]
                parts.append((state, at, counts[:, groups].reshape(4, -1)))
        table = np.zeros((4, len(parts), len(places)))
        for period, (_, at, counts) in enumerate(parts):
            table[:, period, at] = counts
        kept = [state for state, _, _ in parts]
        return cls(kept, [one for one, _ in places], [name for _, name in places], *table)


def rows_by_slice(
    states: Iterable[PeriodState], model: str, slicing: tuple[str, ...]
) -> dict[SliceValues, Array]:
    """All rows and the labelled ones, of the periods that have this slicing."""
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
    """The groups of a slicing, and their values. None if the period lacks it or the model."""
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
    """The classes, and the four counts by group and class."""
    assert state.statistics is not None
    task, rollup = task_named(state.manifest.task), state.rollups[model]
    rows, labelled = (counts[:, None] for counts in count_rows(state.statistics, model))
    classes: Sequence[str | None] = [None]
    flagged = positives = np.zeros(rows.shape)
    if task.has_positive_class or (by_class and task.has_classes):
        classes = [None] if task.has_positive_class else task.class_names(state.statistics)
        flagging = rollup.with_unlabelled() if task.has_positive_class else rollup
        of_labelled, of_flagging = (one.population(None).whole() for one in (rollup, flagging))
        assert isinstance(of_labelled, Counts)
        assert isinstance(of_flagging, Counts)
        flagged, positives = (
            with_class_axis(of_flagging.flagged, 1),
            with_class_axis(of_labelled.positives, 1),
        )
    return classes, np.array(np.broadcast_arrays(rows, labelled, flagged, positives), dtype=float)
