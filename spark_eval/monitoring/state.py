"""Everything that is kept of one period, and a window of such periods."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from spark_eval.metrics.custom import Metric
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.sketches import Distributions, RowSketch
from spark_eval.statistics.statistics import Statistics, count_rows
from spark_eval.tasks.task import task_named

SharedSettings = Mapping[str, Any]
"""What was measured and how, as plain data. Two periods are compatible unless a key of both differs."""
MISSING_LABEL = "label of unlabelled rows (missing_label)"


@dataclass(frozen=True)
class StoredMetric:
    """A custom `Metric` without its function, which cannot be stored."""

    name: str
    direction: Any
    kind: str  # the keyword that defined it: like, per_row or from_counts
    like: str | None = None
    reads: Any = "predictions"
    bounds: tuple[float, float] | None = None

    @classmethod
    def of(cls, metric: Metric) -> StoredMetric:
        kind = next(name for name in ("like", "per_row", "from_counts") if getattr(metric, name) is not None)
        return cls(metric.name, metric.direction, kind, metric.like, metric.reads, metric.bounds)

    @property
    def needs_function(self) -> bool:
        """Only `from_counts` is needed after the scan. A `per_row` function has already done its work."""
        return self.kind == "from_counts"

    def stand_in(self) -> Metric:
        """A `Metric` of this name whose function gives NaN, for when the user has not supplied the
        real one.
        """
        undefined: Callable[..., Any] = lambda counts: counts.tp * float("nan")  # noqa: E731
        defining: dict[str, Any] = {self.kind: self.like or undefined}
        metric = Metric("stand-in", self.direction, reads=self.reads, bounds=self.bounds, **defining)
        # This skips the check of the name, which may have become a built-in one since it was stored.
        object.__setattr__(metric, "name", self.name)
        return metric


@dataclass(frozen=True, eq=False)
class PeriodState:
    """All that is kept of one period. An empty period has no statistics."""

    number: int  # in its calendar
    days: float
    as_of: datetime  # when its labels were read
    final_before: datetime  # at `as_of`, the periods that had ended by this time were final
    provisional: bool
    shared_settings: SharedSettings
    statistics: Statistics | None = None  # None for an empty period
    distributions: Distributions = field(default_factory=dict)
    own_metrics: tuple[StoredMetric, ...] = ()
    sketch: RowSketch | None = None  # None for an empty period, and in format 1
    model_keywords: Mapping[str, Any] | None = None  # see `model_keywords_of`
    derived_slices: tuple[Mapping[str, Any], ...] = ()  # the keywords of each `Slice`
    not_launched: tuple[str, ...] = ()  # the call's models that have no output yet; it is not stored

    @property
    def models(self) -> list[str]:
        return [] if self.statistics is None else list(self.statistics.models)

    @property
    def manifest(self) -> Manifest:
        assert self.statistics is not None, "an empty period has none"
        return self.statistics.manifest

    @cached_property
    def counts(self) -> dict[str, tuple[int, int]]:
        """By model, its rows and its labelled rows."""
        if self.statistics is None:
            return {}
        by_model = {model: count_rows(self.statistics, model) for model in self.models}
        return {
            model: (int(model_counts.all[0]), int(model_counts.labelled[0]))
            for model, model_counts in by_model.items()
        }

    @cached_property
    def rollups(self) -> dict[str, Rollup]:
        return {} if self.statistics is None else task_named(self.manifest.task).rollups(self.statistics)

    @property
    def imputes_labels(self) -> bool:
        return self.shared_settings.get(MISSING_LABEL) is not None

    def given_labels(self, model: str | None = None) -> int:
        """The number of rows whose label is in the data, as opposed to coming from `missing_label`."""
        labelled = self.rows(model)[1]
        if self.sketch is None or not (labelled and self.imputes_labels):
            return labelled
        # In long input, this counts the rows of all models.
        of_all = sum(bucket[0] for bucket in self.sketch.rows)
        return math.ceil(self.sketch.given_labels * self.rows(model)[0] / of_all)

    def rows(self, model: str | None = None) -> tuple[int, int]:
        """The number of rows and of labelled rows. By default, of the model that has the most."""
        return max(self.counts.values(), default=(0, 0)) if model is None else self.counts.get(model, (0, 0))


class Window(NamedTuple):
    """The periods from `first` up to `after`, exclusive. `states` holds those that exist."""

    name: str
    first: int
    after: int
    states: tuple[PeriodState, ...]
    provisional: bool = False

    @property
    def filled(self) -> list[PeriodState]:
        """The periods that have rows."""
        return [state for state in self.states if state.statistics is not None]

    @property
    def missing(self) -> list[int]:
        return sorted(set(range(self.first, self.after)).difference(state.number for state in self.states))

    def rows(self, model: str | None = None) -> tuple[int, int]:
        counts = [state.rows(model) for state in self.states]
        return sum(rows for rows, _ in counts), sum(labelled for _, labelled in counts)
