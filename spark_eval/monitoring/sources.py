"""One window's numbers for the watched model, in the form that constraints are checked on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spark_eval.core.values import object_array, repeated
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.sources.metric_source import Differences, MetricValues
from spark_eval.evaluation.slices import slice_name, slices_where
from spark_eval.monitoring.counts import SliceValues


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
