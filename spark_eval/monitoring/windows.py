"""A series of evaluated periods, and the windows of consecutive periods that it is read in."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession

from spark_eval.base.arguments import one_of
from spark_eval.base.calendars import Calendar, Moment
from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.custom import Metric
from spark_eval.monitoring.drift import drift_of, reference_bins, require_drift_columns
from spark_eval.monitoring.state import PeriodState, Window
from spark_eval.spark.table_schema import TableSchema
from spark_eval.statistics.groups import ONLY_DATASET

PERIODS = TableSchema(
    {"period": "text", "start": "time", "end": "time", "rows": "count", "labelled": "count"}
    | {"labelled_share": "number", "provisional": "flag"}
)
DRIFT = TableSchema(
    {"period": "text", "column": "text", "psi": "number", "null_share": "number", "note": "text"}
)
Reference = Sequence[Moment]


@dataclass(frozen=True, eq=False, repr=False)
class PeriodSeries:
    """The data of a `Periods`, which adds the methods that users call."""

    calendar: Calendar  # of the periods that were evaluated
    states: tuple[PeriodState, ...]
    step: Calendar  # of the periods that are shown, which are longer after `every`
    length: int = 1  # the steps in a window, which are more than one after `rolling`
    functions: tuple[Metric, ...] = ()  # the custom metrics that the user supplied
    spark: SparkSession | None = None
    asked_until: int | None = None  # the end of the periods that should exist, if it was given
    reference_only: tuple[PeriodState, ...] = ()  # further periods, which only a reference may name

    @property
    def models(self) -> list[str]:
        """Those of the latest period first."""
        return list(dict.fromkeys(model for state in self.states[::-1] for model in state.models))

    @property
    def only_current_model(self) -> str | None:
        """The model of the latest period that has rows, unless it has several."""
        models = next((state.models for state in self.states[::-1] if state.models), [])
        return models[0] if len(models) == 1 else None

    @property
    def is_view(self) -> bool:
        """Whether `every` or `rolling` has joined the periods that were evaluated."""
        return (self.step, self.length) != (self.calendar, 1)

    @property
    def stored_metrics(self) -> list[str]:
        manifests = [state.manifest for state in self.states[::-1] if state.statistics]
        return list(dict.fromkeys(name for manifest in manifests for name in manifest.metrics))


def windows_of(periods: PeriodSeries) -> dict[int, Window]:
    """The windows that contain at least one period, by the number of their last step."""
    steps = sorted({periods.step.number_at(periods.calendar.start(state.number)) for state in periods.states})
    numbers = steps if periods.length == 1 else range(steps[0] + periods.length - 1, steps[-1] + 1)
    windows = {number: window_at(periods, number) for number in numbers}
    return {number: window for number, window in windows.items() if window.states}


def window_at(periods: PeriodSeries, number: int) -> Window:
    """The window that ends with this step."""
    calendar, step = periods.calendar, periods.step
    first, after = (
        calendar.number_at(step.start(edge)) for edge in (number + 1 - periods.length, number + 1)
    )
    return _window(periods, step.name(number), first, after)


def window_between(periods: PeriodSeries, since: Moment, until: Moment, what: str = "window") -> Window:
    """The window from `since` to `until`. `what` is its name in the error if it has no period."""
    calendar, numbers = periods.calendar, [state.number for state in periods.states]
    first, after = calendar.bounds(since, until)
    window = _window(
        periods,
        ONLY_DATASET,
        numbers[0] if first is None else first,
        numbers[-1] + 1 if after is None else after,
    )
    if not window.states:
        asked = " ".join(
            f"{word} {end}" for word, end in (("from", since), ("until", until)) if end is not None
        )
        raise SparkEvalError(
            f"The {what} {asked} holds no period. The periods are {calendar.listed(numbers)}."
        )
    return window


def reference_window(periods: PeriodSeries, reference: Any) -> Window:
    if not (isinstance(reference, list | tuple) and len(reference) == 2):
        raise SparkEvalError(
            f"reference must be (since, until), such as ('2024-05-01', '2024-05-15'), not {reference!r}."
        )
    known = tuple(sorted([*periods.states, *periods.reference_only], key=lambda state: state.number))
    window = window_between(replace(periods, states=known), reference[0], reference[1], "reference")
    if not window.filled:
        raise SparkEvalError(
            f"The reference from {reference[0]} until {reference[1]} has no rows. Choose another."
        )
    return window


def _window(periods: PeriodSeries, name: str, first: int, after: int) -> Window:
    start, end = (
        bisect_left(periods.states, edge, key=lambda state: state.number) for edge in (first, after)
    )
    states = periods.states[start:end]
    # A week whose last days are still to come is provisional too.
    ends_in_future = bool(states) and periods.calendar.start(after) > states[-1].final_before
    is_cut_short = bool(states) and states[-1].number < after - 1 and end == len(periods.states)
    return Window(
        name,
        first,
        after,
        states,
        any(state.provisional for state in states) or (ends_in_future and is_cut_short),
    )


def periods_frame(calendar: Calendar, windows: Sequence[Window], model: str | None = None) -> pd.DataFrame:
    """The PERIODS table of these windows, with the rows of one model."""
    rows = []
    for window in windows:
        count, labelled = window.rows(model)
        rows.append(
            {
                "period": window.name,
                "start": calendar.start(window.first),
                "end": calendar.start(window.after),
            }
            | {"rows": count, "labelled": labelled, "labelled_share": labelled / count if count else np.nan}
            | {"provisional": window.provisional}
        )
    return PERIODS.from_rows(rows)


def drift_frame(
    periods: PeriodSeries, windows: Sequence[Window], reference: Any, model: str | None
) -> pd.DataFrame:
    """The DRIFT table of these windows."""
    earlier = reference_window(periods, reference)
    columns = require_drift_columns([earlier, *windows])
    is_long = any(owner is not None for state in periods.states for owner, _ in state.distributions)
    model = one_of("model", model, periods.models) if is_long or model is not None else None
    model = model if is_long else None
    bins = {column: reference_bins(periods.calendar, earlier, model, column) for column in columns}
    return DRIFT.from_rows(
        {"period": window.name, "column": column}
        | drift_of(periods.calendar, window, model, column, bins[column])._asdict()
        for window in windows
        for column in columns
    )
