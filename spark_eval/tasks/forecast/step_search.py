"""Decides what a step is where the times skip some: weekends, closed hours, or every other week."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pyspark.sql import functions as F

from spark_eval.base.calendars import MICROS_PER_DAY
from spark_eval.base.errors import SparkEvalError
from spark_eval.statistics.arrays import Array
from spark_eval.tasks.forecast.steps import (
    OBSERVED,
    WEEK,
    WORKDAYS,
    BusinessDayStep,
    FixedStep,
    TimeStep,
    multiplied,
)
from spark_eval.tasks.forecast.time_columns import Clock, TimeColumn, stacked

_MIN_GAPS = 3  # to show a stride
_TRADING_MONTH = 21  # business days, of which a year has twelve times as many
_MIN_CYCLES = 2  # to show that some weekdays or hours never occur
# A year and then a quarter, a month, a week or a day: 20234, 202312, 20231231.
_DATE_CODE = re.compile(r"(19|20|21)\d\d([1-4]|[0-4]\d|5[0-3]|(0\d|1[0-2])[0-3]\d)\.0")


class Cycle(NamedTuple):
    """A week of daily steps, or a day of shorter ones."""

    whole: FixedStep
    length: int  # in steps
    occurring: int  # how many of those occur
    is_long: bool  # whether the times span enough cycles to show that the others never do

    @classmethod
    def of(cls, step: TimeStep, values: Array) -> Cycle | None:
        if not isinstance(step, FixedStep) or MICROS_PER_DAY % step.micros:
            return None
        whole = FixedStep(WEEK if step.micros == MICROS_PER_DAY else MICROS_PER_DAY)
        length, positions = whole.micros // step.micros, step.positions(values)
        return cls(
            whole, length, len(np.unique(positions % length)), np.ptp(positions) >= _MIN_CYCLES * length
        )


@dataclass(frozen=True)
class StepSearch:
    """The times of a call that gives no step."""

    columns: Sequence[TimeColumn]  # of the forecasts, and of the history if it is needed
    clock: Clock
    values: Array  # their distinct times
    with_cutoffs: Array
    season: int

    def best_step(self, shortest: TimeStep) -> TimeStep:
        """The shortest step that the times are on, or a longer one. Raises if either could be meant."""
        if self.clock == "number":
            self._refuse_date_codes()
        if not shortest.is_on_step(self.values).all():
            return shortest
        gaps = np.diff(shortest.positions(self.values))
        stride = int(np.gcd.reduce(gaps)) if len(gaps) >= _MIN_GAPS else 1
        if stride > 1:
            return self._of_stride(shortest, stride)
        cycle = Cycle.of(shortest, self.values)
        return self._of_cycle(shortest, cycle) if cycle and cycle.occurring < cycle.length else shortest

    @property
    def _has_history(self) -> bool:
        return len(self.columns) > 1

    def _refuse_date_codes(self) -> None:
        first, last = self.with_cutoffs[[0, -1]]
        last_part = 10 if last < 100_000 else 100
        if first // last_part != last // last_part and all(
            _DATE_CODE.fullmatch(str(value)) for value in self.with_cutoffs
        ):
            raise SparkEvalError(
                f"{self.columns[0]} holds numbers from {first:.0f} to {last:.0f}, which look like dates and "
                f"are not evenly spaced. Convert them to dates, or pass step={OBSERVED!r}. If they count "
                "steps, pass step=1."
            )

    def _of_stride(self, shortest: TimeStep, stride: int) -> TimeStep:
        longer = multiplied(shortest, stride)
        if self._has_history and self.season % stride:  # No two times would be a season apart.
            return longer
        ways = [str(step) if self.clock == "number" else repr(str(step)) for step in (longer, shortest)]
        raise SparkEvalError(
            f"The times lie {longer} apart, or a multiple of that. Say what season and horizon count: "
            f"step={ways[0]}, or step={ways[1]}."
        )

    def _of_cycle(self, shortest: TimeStep, cycle: Cycle) -> TimeStep:
        """For days that skip some weekdays, and for shorter steps that skip some times of day."""
        is_daily = cycle.whole.micros == WEEK
        business = BusinessDayStep().aligned_to(self.values, np.ones(len(self.values)))
        may_be_business = (
            is_daily and business.is_on_step(self.values).all() and self._skips_a_weekend(business)
        )
        is_business = may_be_business and cycle.occurring == WORKDAYS
        if (
            cycle.is_long
            and not is_business
            and has_one_phase_by_series(self.columns, self.clock, cycle.whole)
        ):
            return cycle.whole
        if (
            is_business
            and self.season % 7 == 0
            and (self.season % _TRADING_MONTH == 0 or self.season % WORKDAYS == 0)
        ):
            raise SparkEvalError(
                f"The times are Monday to Friday, so season={self.season} could count business days or all "
                f"days. Pass step={str(business)!r}, or step={str(shortest)!r}."
            )
        if self.season % cycle.length == 0:  # Then the lag is the same with or without the skipped times.
            return shortest
        if is_business:
            return business
        if may_be_business and not cycle.is_long:
            raise SparkEvalError(
                f"{self.columns[0]} goes from a Friday to a Monday, which may be one step or three. Pass "
                f"step={str(business)!r}, or step={str(shortest)!r}."
            )
        if cycle.is_long and self._has_history:
            raise SparkEvalError(
                f"{self.columns[-1]} never has some {'weekdays' if is_daily else 'times of day'}. If season "
                f"counts only the times that occur, pass step={OBSERVED!r}. If it counts them all, pass "
                f"step={str(shortest)!r}."
            )
        return shortest

    def _skips_a_weekend(self, business: BusinessDayStep) -> bool:
        """Whether a Monday comes right after a Friday."""
        times = self.with_cutoffs[business.is_on_step(self.with_cutoffs)]
        return bool(
            ((np.diff(business.positions(times)) == 1) & (np.diff(business.day.positions(times)) > 1)).any()
        )


def has_one_phase_by_series(columns: Sequence[TimeColumn], clock: Clock, step: TimeStep) -> bool:
    """Whether each series is on this step by itself."""
    if not isinstance(step, FixedStep):
        return False
    phase = f"pmod(time, {step.micros}L)"
    by_series = stacked(columns, clock).groupBy("series")
    return by_series.agg(F.expr(f"min({phase}) < max({phase}) AS varies")).where("varies").isEmpty()
