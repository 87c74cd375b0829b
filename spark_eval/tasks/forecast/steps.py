"""The kinds of step between two times of a series, and each time's position in steps.

A time is a number as it is, or else microseconds since 1970. Each kind of step has its logic twice: in NumPy
for the distinct times on the driver, and as SQL for the rows.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spark_eval.base.calendars import (
    DAYS_BEFORE_THURSDAY,
    MICROS_PER_DAY,
    MICROS_PER_HOUR,
    Duration,
    parse_duration,
)
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.values import is_finite_number
from spark_eval.base.wording import format_number
from spark_eval.spark.columns import literal
from spark_eval.spark.times import floor_sql
from spark_eval.statistics.arrays import Array

_SHORTEST_MONTH, _LAST_DAY = 28 * MICROS_PER_DAY, 31
_ROUNDING = 1e-6  # of a step, in numbers
WEEK = 7 * MICROS_PER_DAY
WORKDAYS = 5
OBSERVED, _BUSINESS_DAY = "observed", "1 business day"


@dataclass(frozen=True)
class NumberStep:
    """The step of times that are plain numbers."""

    size: float
    phase: float = 0.0

    def aligned_to(self, values: Array, rows: Array) -> NumberStep:
        """The same step, with the phase that most rows have."""
        return replace(
            self, phase=float(_most_common(np.round(values / self.size % 1, 7) % 1, rows)) * self.size
        )

    def is_on_step(self, values: Array) -> Array:
        steps = (values - self.phase) / self.size
        return np.asarray(np.abs(steps - np.rint(steps)) < _ROUNDING)

    def is_on_step_sql(self, value: str) -> str:
        return f"abs({self._steps(value)} - rint({self._steps(value)})) < {literal(_ROUNDING)}"

    def positions(self, values: Array) -> Array:
        """The position of each time, which must be on the step."""
        return np.rint((values - self.phase) / self.size).astype(np.int64)

    def position_sql(self, value: str) -> str:
        """SQL for the position of the last step at or before the time."""
        return f"floor({self._steps(value)} + {literal(_ROUNDING)})"

    def _steps(self, value: str) -> str:
        return f"(({value} - {literal(self.phase)}) / {literal(self.size)})"

    def __str__(self) -> str:
        return format_number(self.size, 10)


@dataclass(frozen=True)
class FixedStep:
    """A step of a fixed duration, such as an hour or a week."""

    micros: int
    phase: int = 0
    # An hour, if times may be that much later, as another zone's midnights are in winter.
    clock_change: int = 0

    def aligned_to(self, values: Array, rows: Array) -> FixedStep:
        phase = int(_most_common(values % self.micros, rows))
        placed = [FixedStep(self.micros, phase)]
        if self.micros % MICROS_PER_DAY == 0:
            placed += [
                FixedStep(self.micros, phase - early, MICROS_PER_HOUR) for early in (0, MICROS_PER_HOUR)
            ]
        return max(placed, key=lambda step: rows[step.is_on_step(values)].sum())

    def is_on_step(self, values: Array) -> Array:
        return np.isin((values - self.phase) % self.micros, (0, self.clock_change))

    def is_on_step_sql(self, value: str) -> str:
        return f"pmod({value} - {literal(self.phase)}, {self.micros}L) IN (0L, {self.clock_change}L)"

    def positions(self, values: Array) -> Array:
        return np.asarray((values - self.phase) // self.micros)

    def position_sql(self, value: str) -> str:
        return floor_sql(f"{value} - {literal(self.phase)}", self.micros)

    def __str__(self) -> str:
        return str(Duration(0, self.micros))


@dataclass(frozen=True)
class BusinessDayStep:
    """Monday to Friday."""

    day: FixedStep = field(default_factory=lambda: FixedStep(MICROS_PER_DAY))
    since_monday: int = DAYS_BEFORE_THURSDAY  # at day 0. One more east of UTC, where midnight is a day early

    def aligned_to(self, values: Array, rows: Array) -> BusinessDayStep:
        day = self.day.aligned_to(values, rows)
        early = (0, 1) if day.phase else (0,)
        placed = [BusinessDayStep(day, DAYS_BEFORE_THURSDAY + days) for days in early]
        return max(placed, key=lambda step: rows[step.is_on_step(values)].sum())

    def is_on_step(self, values: Array) -> Array:
        weekdays = (self.day.positions(values) + self.since_monday) % 7
        return np.asarray(self.day.is_on_step(values) & (weekdays < WORKDAYS))

    def is_on_step_sql(self, value: str) -> str:
        return f"{self.day.is_on_step_sql(value)} AND pmod({self._days(value)}, 7) < {WORKDAYS}"

    def positions(self, values: Array) -> Array:
        weeks, weekdays = np.divmod(self.day.positions(values) + self.since_monday, 7)
        return np.asarray(weeks * WORKDAYS + np.minimum(weekdays, WORKDAYS - 1))

    def position_sql(self, value: str) -> str:
        days = self._days(value)
        return f"({floor_sql(days, 7)} * {WORKDAYS} + least(pmod({days}, 7), {WORKDAYS - 1}))"

    def _days(self, value: str) -> str:
        return f"{self.day.position_sql(value)} + {self.since_monday}"

    def __str__(self) -> str:
        return _BUSINESS_DAY


@dataclass(frozen=True)
class MonthStep:
    """A step of whole calendar months."""

    months: int
    phase: int = 0  # a month's number since 1970, modulo `months`
    day: int = 1  # or the last, in a month that is shorter
    time_of_day: int = 0
    leeway: int = 0  # how much later a time may be, as each month's last business day varies

    def aligned_to(self, values: Array, rows: Array) -> MonthStep:
        phase, time_of_day = (
            _most_common(_months(values) % self.months, rows),
            _most_common(values % MICROS_PER_DAY, rows),
        )
        placed = [
            MonthStep(self.months, int(phase), day, int(time_of_day)) for day in range(_LAST_DAY, 0, -1)
        ]
        distinct = np.unique(values)
        if np.diff(_months(distinct)).all() and len(np.unique(np.diff(distinct))) > 1:
            placed += [
                MonthStep(self.months, int(phase), day, 0, WEEK - 1) for day in range(_LAST_DAY - 6, 0, -1)
            ]
        return max(placed, key=lambda step: rows[step.is_on_step(values)].sum())

    def is_on_step(self, values: Array) -> Array:
        months = _months(values)
        first, after = (
            (months + ahead).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
            for ahead in (0, 1)
        )
        on_step = np.minimum(first + self.day - 1, after - 1) * MICROS_PER_DAY + self.time_of_day
        is_then = (values >= on_step) & (values <= on_step + self.leeway)
        return np.asarray(is_then & (months % self.months == self.phase))

    def is_on_step_sql(self, value: str) -> str:
        month, on_step = self._of_its_month(value)
        is_then = f"{value} - {on_step} BETWEEN 0 AND {self.leeway}L"
        return f"{is_then} AND pmod({month}, {self.months}) = {self.phase}"

    def positions(self, values: Array) -> Array:
        return np.asarray((_months(values) - self.phase) // self.months)

    def position_sql(self, value: str) -> str:
        month, on_step = self._of_its_month(value)
        return floor_sql(f"{month} - int({value} < {on_step}) - {self.phase}", self.months)

    def _of_its_month(self, value: str) -> tuple[str, str]:
        """SQL for the number of the time's month, and for the time at which the step falls in that month."""
        date = f"date_from_unix_date(int({floor_sql(value, MICROS_PER_DAY)}))"
        day = f"least(unix_date(trunc({date}, 'month')) + {self.day - 1}, unix_date(last_day({date})))"
        return (
            f"((year({date}) - 1970L) * 12 + month({date}) - 1)",
            f"({day} * {MICROS_PER_DAY}L + {self.time_of_day}L)",
        )

    def __str__(self) -> str:
        return str(Duration(self.months, 0))


TimeStep = NumberStep | FixedStep | BusinessDayStep | MonthStep


def step_of(given: Any, are_numbers: bool) -> TimeStep | None:
    """Parse the keyword `step`. None means that it must be inferred from the times."""
    if are_numbers:
        if given is not None and not (is_finite_number(given) and given > 0):
            raise SparkEvalError(
                f"The times are numbers, so step must be a number above 0, or {OBSERVED!r}, not {given!r}."
            )
        return NumberStep(1.0 if given is None else float(given))
    if given is None:
        return None
    text = f"1 {given}" if isinstance(given, str) and not any(map(str.isdigit, given)) else given
    if isinstance(text, str) and text.lower().removesuffix("s") == _BUSINESS_DAY:
        return BusinessDayStep()
    try:
        length = parse_duration(text, "step")
    except SparkEvalError:
        raise SparkEvalError(
            f"step must be a duration such as '15 minutes', '1 week' or '3 months', or else "
            f"{_BUSINESS_DAY!r} or {OBSERVED!r}, not {given!r}."
        ) from None
    if bool(length.months) == bool(length.micros):
        raise SparkEvalError(f"step must be above 0, and in months or else in shorter units, not {given!r}.")
    return MonthStep(length.months) if length.months else FixedStep(length.micros)


def inferred_step(values: Array) -> TimeStep:
    """The longest usual step that divides the most common gap between these distinct, sorted times."""
    gaps, once = np.diff(values), np.ones(len(values))
    if not len(gaps):
        return FixedStep(MICROS_PER_DAY)
    whole_days = np.maximum(np.rint(gaps / MICROS_PER_DAY), 1).astype(np.int64) * MICROS_PER_DAY
    gaps = np.where(np.abs(gaps - whole_days) == MICROS_PER_HOUR, whole_days, gaps)  # The clocks changed.
    gap = int(_most_common(gaps, once[1:]))
    if gap >= _SHORTEST_MONTH - MICROS_PER_HOUR:
        apart = int(_most_common(np.diff(_months(values)), once[1:]))
        monthly = MonthStep(next(months for months in (12, 3, 1) if apart % months == 0)).aligned_to(
            values, once
        )
        if monthly.is_on_step(values).mean() > 0.5:
            return monthly
    for micros in (WEEK, MICROS_PER_DAY, MICROS_PER_HOUR):
        if gap % micros == 0:
            return FixedStep(micros)
    is_regular = MICROS_PER_HOUR % gap == 0 and (gaps == gap).sum() > max(len(gaps) / 2, 1)
    return FixedStep(gap if is_regular else MICROS_PER_DAY if gap > MICROS_PER_DAY / 2 else MICROS_PER_HOUR)


def multiplied(step: TimeStep, times: int) -> TimeStep:
    if isinstance(step, NumberStep):
        return NumberStep(step.size * times)
    if isinstance(step, MonthStep):
        return MonthStep(step.months * times)
    return FixedStep((step.day if isinstance(step, BusinessDayStep) else step).micros * times)


def _most_common(values: Array, rows: Array) -> Any:
    """The value with the most rows. Of equally common ones, the smallest."""
    distinct, which = np.unique(values, return_inverse=True)
    return distinct[np.bincount(which, rows).argmax()]


def _months(values: Array) -> Array:
    return values.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
