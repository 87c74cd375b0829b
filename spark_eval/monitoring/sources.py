"""One window's numbers for the watched model, in the form that constraints are checked on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spark_eval.core.values import object_array, repeated
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.sources.metric_source import Differences, MetricValues
from spark_eval.evaluation.slices import slice_name, slices_where
from spark_eval.monitoring.alignment import slicings_of
from spark_eval.monitoring.state import Window
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import SLICING, values_column
from spark_eval.statistics.labelled import count_rows

SliceValues = tuple[str | None, ...]


@dataclass(frozen=True)
class CountedValues:
    """One model's numbers that are counted and not estimated, such as its rows, by slice."""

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


def rows_by_slice(
    windows: Sequence[Window], model: str, slicing: tuple[str, ...]
) -> dict[SliceValues, Array]:
    """All rows and the labelled ones, of the periods that have this slicing."""
    counts: dict[SliceValues, Array] = {}
    for statistics in (state.statistics for window in windows for state in window.states):
        if statistics is None or model not in statistics.models:
            continue
        slicings = slicings_of(statistics.manifest)
        if frozenset(slicing) not in slicings:
            continue
        groups = np.flatnonzero(statistics.groups[SLICING].to_numpy() == slicings.index(frozenset(slicing)))
        names = {column.name: values_column(column) for column in statistics.manifest.slice_columns}
        texts = [statistics.groups[names[name]].take(groups).to_pylist() for name in slicing]
        for at, rows in enumerate(np.column_stack(count_rows(statistics, model))[groups]):
            values = tuple(own[at] for own in texts)
            counts[values] = counts.get(values, 0) + rows
    return counts
