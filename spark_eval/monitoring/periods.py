"""`Periods`: what `evaluate_periods` and `read_periods` return. Its windows read no rows again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, get_args

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.arguments import find_name, whole_number
from spark_eval.base.calendars import Every, Moment
from spark_eval.base.errors import SparkEvalError, require_choice, warn
from spark_eval.base.wording import join_few
from spark_eval.evaluation.result import Evaluation
from spark_eval.monitoring.charts import Timeline, drift_plot, metric_plot, rows_plot, time_chart
from spark_eval.monitoring.evaluate_windows import evaluate_windows
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.tables import (
    about_periods,
    periods_overview,
    periods_page,
    periods_table,
    refuse_attached,
)
from spark_eval.monitoring.windows import (
    DRIFT,
    PERIODS,
    PeriodSeries,
    Reference,
    drift_frame,
    periods_frame,
    window_between,
    windows_of,
)
from spark_eval.spark.table_schema import Schemas
from spark_eval.views.blocks import PLAIN, Block, Headline, Opening, Page
from spark_eval.views.canvas import with_footnote
from spark_eval.views.result import Result

_PLOT_OPTIONS = {"trend": ("metric", "model"), "rows": ("model",), "drift": ("reference", "model")}


class Periods(PeriodSeries, Result):
    """What `evaluate_periods` and `read_periods` give.

    `evaluation` has a dataset for each period. `table` is a Spark DataFrame with a row for each, and `frames`
    holds it in pandas, as "periods".
    """

    schemas: ClassVar[Schemas] = {"periods": PERIODS}

    @cached_property
    def evaluation(self) -> Evaluation:
        return self._evaluated(list(self._windows.values()))

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:  # type: ignore[override]
        return {"periods": periods_frame(self.calendar, list(self._windows.values()))}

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
        every = self.calendar.every
        if order.index(period) < order.index(every) or (every, period) == ("week", "month"):
            raise SparkEvalError(
                f"These periods are {every}s, which do not add up to {period}s. Evaluate the rows with "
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

    def blocks(self) -> list[Block]:
        """The latest periods, with their rows and metrics."""
        return [periods_overview(Timeline.of(self))]

    def plot(self, kind: str = "trend", **options: Any) -> Any:
        """A matplotlib figure.

        Args:
            kind: "trend", "rows" or "drift".
            **options: `model`; `metric` for a trend, and `reference` for drift.
        """
        require_choice("For periods, kind", kind, _PLOT_OPTIONS)
        for name in options.keys() - _PLOT_OPTIONS[kind]:
            raise SparkEvalError(f"A {kind} plot takes {' and '.join(_PLOT_OPTIONS[kind])}, and no {name}.")
        timeline, model = Timeline.of(self), options.get("model")
        if kind == "trend":
            plot = metric_plot(timeline, options.get("metric"), model)
        elif kind == "rows":
            plot = rows_plot(timeline, None if model is None else find_name("model", model, self.models))
        else:
            plot = drift_plot(drift_frame(self, timeline.windows, options.get("reference"), model))
        return with_footnote(time_chart(timeline, [plot]), timeline.basis)

    def _cell_blocks(self) -> list[Block]:
        timeline = Timeline.of(self)
        return [about_periods(timeline), periods_table(timeline)]

    def _page(self, attached: Mapping[str, Any], history: Any, source: str | None) -> Page:
        refuse_attached(attached, history)
        reason = (
            "No constraint was set, so this shows how the metrics moved, and not whether that is acceptable."
        )
        opening = Opening(Headline("", join_few(self.models) or "No rows", "over time"), PLAIN, reason)
        return periods_page(Timeline.of(self), opening, source)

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
