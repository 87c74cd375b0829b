"""`Periods`: the statistics of many periods, and the windows over them. No rows are read again."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.arguments import whole_number
from spark_eval.core.calendars import Calendar, Every, Moment
from spark_eval.core.display import as_figure, as_html, as_plain_text
from spark_eval.core.errors import SparkEvalError, require_choice, warn
from spark_eval.core.names import one_of
from spark_eval.core.table_layout import TableLayout
from spark_eval.evaluation.result import Evaluation
from spark_eval.metrics.custom import Metric
from spark_eval.monitoring.drift import drift_of, reference_bins, require_drift_columns
from spark_eval.monitoring.state import PeriodState, Window
from spark_eval.monitoring.windows import evaluate_windows
from spark_eval.statistics.groups import ONLY_DATASET

PERIODS = TableLayout(
    {"period": "text", "start": "time", "end": "time", "rows": "count", "labelled": "count"}
    | {"labelled_share": "number", "provisional": "flag"}
)
DRIFT = TableLayout(
    {"period": "text", "column": "text", "psi": "number", "null_share": "number", "note": "text"}
)
Reference = Sequence[Moment]


@dataclass(frozen=True, eq=False, repr=False)
class Periods:
    """What `evaluate_periods` and `read_periods` give.

    `evaluation` has a dataset for each period. `table` is a Spark DataFrame with a row for each, and `frames`
    holds it in pandas, as "periods".
    """

    calendar: Calendar  # of the periods that were evaluated
    states: tuple[PeriodState, ...]
    step: Calendar  # of the periods that it shows, each of which may hold several of those
    length: int = 1  # how many steps each spans
    functions: tuple[Metric, ...] = ()
    spark: SparkSession | None = None
    asked_until: int | None = None  # the end of the periods that there should be, if it was given
    apart: tuple[PeriodState, ...] = ()  # further ones, which only a reference may name

    @cached_property
    def evaluation(self) -> Evaluation:
        return self._evaluated(list(self._windows.values()))

    @property
    def table(self) -> DataFrame:
        return PERIODS.to_spark(self.spark, self.frames["periods"])

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        return {"periods": periods_frame(self.calendar, list(self._windows.values()))}

    @property
    def models(self) -> list[str]:
        """Those of the latest period first."""
        return list(dict.fromkeys(model for state in self.states[::-1] for model in state.models))

    @property
    def only_current_model(self) -> str | None:
        """That of the latest period with rows, unless it has several."""
        models = next((state.models for state in self.states[::-1] if state.models), [])
        return models[0] if len(models) == 1 else None

    @property
    def is_view(self) -> bool:
        """Whether `every` or `rolling` has joined the periods that were evaluated."""
        return (self.step, self.length) != (self.calendar, 1)

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `table`, in pandas."""
        return self.frames["periods"].copy()

    def between(self, since: Moment = None, until: Moment = None) -> Evaluation:
        """The rows of several periods together, as `evaluate` would give them.

        Metrics that sort, such as roc_auc, are merged from summaries, and their notes bound the error.

        Args:
            since: The start of the first period. By default, the first that there is.
            until: The end of the last period. By default, the last that there is.
        """
        return self._evaluated([window_between(self, since, until)])

    def every(self, period: Every) -> Periods:
        """The same rows in longer periods. The first and the last may be incomplete.

        Args:
            period: "day", "week" or "month".
        """
        self._require_unrolled("every")
        order = list(get_args(Every))
        require_choice("every", period, order)
        own = self.calendar.every
        if order.index(period) < order.index(own) or (own, period) == ("week", "month"):
            raise SparkEvalError(
                f"These periods are {own}s, which do not add up to {period}s. Evaluate the rows with "
                f"every={period!r}."
            )
        return replace(self, step=replace(self.calendar, every=period))

    def rolling(self, periods: int) -> Periods:
        """For each period, that one and those before it together. It starts with the first full window.

        Args:
            periods: How many each window holds.
        """
        self._require_unrolled("rolling")
        rolled = replace(self, length=whole_number("periods", periods, 1))
        if not rolled._windows:
            span = self.calendar.listed([state.number for state in self.states])
            raise SparkEvalError(
                f"There are too few {self.step.every}s ({span}) for a window of {periods:,}."
            )
        return rolled

    def drift(self, reference: Reference, model: str | None = None) -> DataFrame:
        """Each period's PSI and share of nulls, for the columns that `evaluate_periods` was given in `drift`.

        Args:
            reference: (since, until): the periods to compare with.
            model: Needed only if `model_column` gave several models rows of their own.
        """
        return DRIFT.to_spark(self.spark, drift_frame(self, list(self._windows.values()), reference, model))

    def show(self) -> None:
        """Print the latest periods, with their rows and metrics."""
        print(as_plain_text(self))

    def plot(self, kind: str = "trend", **options: Any) -> Any:
        """A matplotlib figure.

        Args:
            kind: "trend", "rows" or "drift".
            **options: `model`; `metric` for a trend, and `reference` for drift.
        """
        return as_figure(self, kind, **options)

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        names = [window.name for window in self._windows.values()]
        rolling = f", rolling={self.length}" if self.length > 1 else ""
        return f"Periods({len(names):,} from {names[0]} to {names[-1]}, every={self.step.every!r}{rolling})"

    def _require_unrolled(self, method: str) -> None:
        if self.length > 1:
            raise SparkEvalError(
                f"Rolling windows overlap, so {method}() cannot join them. Call it on the periods that they "
                "were made from."
            )

    def _evaluated(self, windows: list[Window]) -> Evaluation:
        result = evaluate_windows(self.calendar, windows, self.functions, self.spark)
        for warning in result.warnings:
            warn(warning)
        return result

    @cached_property
    def _windows(self) -> dict[int, Window]:
        return windows_of(self)


def windows_of(periods: Periods) -> dict[int, Window]:
    """Those that hold a period, by their number in `step`."""
    steps = sorted({periods.step.number_at(periods.calendar.start(state.number)) for state in periods.states})
    numbers = steps if periods.length == 1 else range(steps[0] + periods.length - 1, steps[-1] + 1)
    windows = {number: window_at(periods, number) for number in numbers}
    return {number: window for number, window in windows.items() if window.states}


def window_at(periods: Periods, number: int) -> Window:
    """The one that ends with this step."""
    calendar, step = periods.calendar, periods.step
    first, after = (calendar.number_at(step.start(one)) for one in (number + 1 - periods.length, number + 1))
    return _window(periods, step.name(number), first, after)


def window_between(periods: Periods, since: Moment, until: Moment, what: str = "window") -> Window:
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


def reference_window(periods: Periods, reference: Any) -> Window:
    if not (isinstance(reference, list | tuple) and len(reference) == 2):
        raise SparkEvalError(
            f"reference must be (since, until), such as ('2024-05-01', '2024-05-15'), not {reference!r}."
        )
    known = tuple(sorted([*periods.states, *periods.apart], key=lambda state: state.number))
    window = window_between(replace(periods, states=known), reference[0], reference[1], "reference")
    if not window.filled:
        raise SparkEvalError(
            f"The reference from {reference[0]} until {reference[1]} has no rows. Choose another."
        )
    return window


def _window(periods: Periods, name: str, first: int, after: int) -> Window:
    start, end = (bisect_left(periods.states, one, key=lambda state: state.number) for one in (first, after))
    states = periods.states[start:end]
    # A week whose last days are still to come is provisional too.
    awaits = bool(states) and periods.calendar.start(after) > states[-1].final_before
    is_cut_short = bool(states) and states[-1].number < after - 1 and end == len(periods.states)
    return Window(
        name, first, after, states, any(one.provisional for one in states) or (awaits and is_cut_short)
    )


def periods_frame(calendar: Calendar, windows: Sequence[Window], model: str | None = None) -> pd.DataFrame:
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
    periods: Periods, windows: Sequence[Window], reference: Any, model: str | None
) -> pd.DataFrame:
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
