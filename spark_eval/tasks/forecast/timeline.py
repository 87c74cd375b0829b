"""Finds the regular step of the times, such as a day or a month, and each time's position in steps.

A time is a number as it is, or else microseconds since 1970. Each kind of step has its logic twice: in NumPy
for the distinct times on the driver, and as SQL for the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.calendars import MICROS_PER_DAY, MICROS_PER_HOUR, Duration, parse_duration
from spark_eval.base.errors import SparkEvalError, counted, empty_table
from spark_eval.base.values import is_finite_number
from spark_eval.base.wording import format_number
from spark_eval.columns.source import not_finite
from spark_eval.spark.columns import find_field, is_number, is_text, literal, quoted, wrong_type
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.times import TIMES, epoch_micros, floor_sql, parse_time
from spark_eval.statistics.arrays import Array

_SHORTEST_MONTH, _LAST_DAY = 28 * MICROS_PER_DAY, 31
_ROUNDING = 1e-6  # of a step, in numbers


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

    def aligned_to(self, values: Array, rows: Array) -> FixedStep:
        return replace(self, phase=int(_most_common(values % self.micros, rows)))

    def is_on_step(self, values: Array) -> Array:
        return np.asarray(values % self.micros == self.phase)

    def is_on_step_sql(self, value: str) -> str:
        return f"pmod({value}, {self.micros}L) = {self.phase}L"

    def positions(self, values: Array) -> Array:
        return np.asarray((values - self.phase) // self.micros)

    def position_sql(self, value: str) -> str:
        return floor_sql(f"{value} - {self.phase}L", self.micros)

    def __str__(self) -> str:
        return str(Duration(0, self.micros))


@dataclass(frozen=True)
class MonthStep:
    """A step of whole calendar months."""

    months: int
    phase: int = 0  # a month's number since 1970, modulo `months`
    day: int = 1  # or the last, in a month that is shorter
    time_of_day: int = 0

    def aligned_to(self, values: Array, rows: Array) -> MonthStep:
        phase, time_of_day = (
            _most_common(_months(values) % self.months, rows),
            _most_common(values % MICROS_PER_DAY, rows),
        )
        placed = [
            MonthStep(self.months, int(phase), day, int(time_of_day)) for day in range(_LAST_DAY, 0, -1)
        ]
        return max(placed, key=lambda step: rows[step.is_on_step(values)].sum())

    def is_on_step(self, values: Array) -> Array:
        months = _months(values)
        first, after = (
            (months + ahead).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
            for ahead in (0, 1)
        )
        on_step = np.minimum(first + self.day - 1, after - 1) * MICROS_PER_DAY + self.time_of_day
        return np.asarray((values == on_step) & (months % self.months == self.phase))

    def is_on_step_sql(self, value: str) -> str:
        month, on_step = self._of_its_month(value)
        return f"{value} = {on_step} AND pmod({month}, {self.months}) = {self.phase}"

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


TimeStep = NumberStep | FixedStep | MonthStep


def step_of(given: Any, are_numbers: bool) -> TimeStep | None:
    """Parse the keyword `step`. None means that it must be inferred from the times."""
    if are_numbers:
        if given is not None and not (is_finite_number(given) and given > 0):
            raise SparkEvalError(f"The times are numbers, so step must be a number above 0, not {given!r}.")
        return NumberStep(1.0 if given is None else float(given))
    if given is None:
        return None
    length = parse_duration(f"1 {given}" if isinstance(given, str) and given.isalpha() else given, "step")
    if bool(length.months) == bool(length.micros):
        raise SparkEvalError(f"step must be above 0, and in months or else in shorter units, not {given!r}.")
    return MonthStep(length.months) if length.months else FixedStep(length.micros)


def inferred_step(values: Array) -> TimeStep:
    """The longest usual step that divides the most common gap between these distinct, sorted times."""
    gaps, once = np.diff(values), np.ones(len(values))
    if not len(gaps):
        return FixedStep(MICROS_PER_DAY)
    gap = int(_most_common(gaps, once[1:]))
    if gap >= _SHORTEST_MONTH - MICROS_PER_HOUR:
        apart = int(_most_common(np.diff(_months(values)), once[1:]))
        monthly = MonthStep(next(months for months in (12, 3, 1) if apart % months == 0))
        if monthly.aligned_to(values, once).is_on_step(values).mean() > 0.5:
            return monthly
    for micros in (7 * MICROS_PER_DAY, MICROS_PER_DAY, MICROS_PER_HOUR):
        if gap % micros == 0:
            return FixedStep(micros)
    is_regular = MICROS_PER_HOUR % gap == 0 and (gaps == gap).sum() > max(len(gaps) / 2, 1)
    return FixedStep(gap if is_regular else MICROS_PER_DAY if gap > MICROS_PER_DAY / 2 else MICROS_PER_HOUR)


def _most_common(values: Array, rows: Array) -> Any:
    """The value with the most rows. Of equally common ones, the smallest."""
    distinct, which = np.unique(values, return_inverse=True)
    return distinct[np.bincount(which, rows).argmax()]


def _months(values: Array) -> Array:
    return values.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


MAX_TIMES_READ = 100_000  # of each column. Spark checks the others.
_MIN_GAPS = 3  # to show a stride
Clock = Literal["number", "instant", "wall"]


class TimeColumn(NamedTuple):
    """A column of times in one of the user's tables."""

    table: DataFrame
    field: T.StructField
    role: str

    @classmethod
    def of(cls, table: DataFrame, name: object, role: str) -> TimeColumn:
        field = find_field(table.schema, name, role)
        if not (isinstance(field.dataType, TIMES) or is_number(field.dataType) or is_text(field.dataType)):
            raise wrong_type(field, role, "a date, a timestamp or a number")
        return cls(table, field, role)

    def value_sql(self, clock: Clock) -> str:
        """SQL for the time as a number on this clock; null if it cannot be read."""
        sql, kind = quoted(self.field.name), self.field.dataType
        if clock == "number":
            return f"IF({not_finite(f'double({sql})')}, NULL, double({sql}))"
        if is_text(kind):
            sql, kind = parse_time(sql), T.TimestampType()
        if clock == "wall" and isinstance(kind, T.TimestampType):
            sql = f"from_utc_timestamp({sql}, current_timezone())"
        return epoch_micros(sql, kind)

    def __str__(self) -> str:
        return f"Column {self.field.name!r} ({self.role})"


@dataclass(frozen=True)
class TimeGrid:
    """The step that the times are on, and the range of the cutoffs."""

    clock: Clock
    step: TimeStep
    first_origin: str  # SQL for a position that no series's past ends before
    last_origin: str | None  # or after
    stride: int  # the greatest common divisor of the gaps, if the step was inferred

    def position_sql(self, column: TimeColumn) -> str:
        return self.step.position_sql(column.value_sql(self.clock))


def timeline_of(time: TimeColumn, cutoff: TimeColumn | None, past: TimeColumn | None, step: Any) -> TimeGrid:
    """Find the step, and check that every time is on it. Only a cutoff may lie between two steps."""
    columns = [column for column in (time, cutoff, past) if column is not None]
    clocks = clocks_of(columns)
    given = step_of(step, clocks == ["number"])
    begin_pass("Reading the times")
    seen = _distinct_times(columns, clocks)
    regular = seen[seen["role"] != (cutoff and cutoff.role)]
    # Days in UTC are uneven on a clock that changes in summer, and that clock's days are uneven in UTC.
    placed = {clock: _aligned_step(given, regular, seen, clock) for clock in clocks}
    values = {clock: np.unique(regular[clock]) for clock in clocks}
    # Of two steps that fit alike, the longer one takes fewer to span the times.
    clock = max(
        placed,
        key=lambda candidate: (
            placed[candidate].is_on_step(regular[candidate].to_numpy()).sum(),
            -np.ptp(placed[candidate].positions(values[candidate])),
        ),
    )
    for column in (time, past) if past else (time,):
        times = seen[seen["role"] == column.role]
        if len(times) > MAX_TIMES_READ or not placed[clock].is_on_step(times[clock].to_numpy()).all():
            _require_on_step(column, clock, placed[clock], was_given=step is not None)
    origins = seen[clock][seen["role"] == (cutoff or time).role]
    first, last = (placed[clock].position_sql(literal(end)) for end in (origins.min(), origins.max()))
    gaps = np.diff(placed[clock].positions(values[clock]))
    stride = int(np.gcd.reduce(gaps)) if step is None and len(gaps) >= _MIN_GAPS else 1
    is_whole = len(origins) <= MAX_TIMES_READ
    return TimeGrid(clock, placed[clock], f"{first} - 1", last if is_whole else None, stride)


def clocks_of(columns: Sequence[TimeColumn]) -> list[Clock]:
    """The ways in which all these columns can be read: as numbers, as instants or as wall-clock times."""
    numbers = [column for column in columns if is_number(column.field.dataType)]
    if others := [column for column in columns if not is_number(column.field.dataType)]:
        if numbers:
            raise SparkEvalError(
                f"{numbers[0]} holds numbers, but {others[0].field.name!r} ({others[0].role}) has type "
                f"{others[0].field.dataType.simpleString()}. Give both as numbers, or both as times."
            )
        are_instants = all(
            is_text(other.field.dataType) or other.field.dataType == T.TimestampType() for other in others
        )
        return ["instant", "wall"] if are_instants else ["wall"]
    return ["number"]


def _distinct_times(columns: Sequence[TimeColumn], clocks: Sequence[Clock]) -> pd.DataFrame:
    """The earliest distinct times of each column, with their `role`, `rows` and value on each clock."""
    each = []
    for column in columns:
        counts = column.table.selectExpr(quoted(column.field.name)).groupBy(quoted(column.field.name)).count()
        values = [f"{column.value_sql(clock)} AS {clock}" for clock in clocks]
        times = counts.toDF(column.field.name, "spark_eval_rows").selectExpr(
            f"{literal(column.role)} AS role", "spark_eval_rows AS rows", *values
        )
        each.append(times.orderBy(clocks[0]).limit(MAX_TIMES_READ + 1))
    table = collect_arrow(reduce(lambda above, below: above.union(below), each))
    seen = table.to_pandas()
    if not (seen["role"] == columns[0].role).any():
        raise empty_table()
    for column in columns:
        if missing := int(seen["rows"][(seen["role"] == column.role) & seen[clocks[0]].isna()].sum()):
            raise SparkEvalError(
                f"{column} is null or no time in {counted(missing, 'row')}. Fix those, or filter them out."
            )
    return seen


def _aligned_step(
    given: TimeStep | None, regular: pd.DataFrame, seen: pd.DataFrame, clock: Clock
) -> TimeStep:
    values = np.unique(regular[clock])
    step = given or inferred_step(values if len(values) > 1 else np.unique(seen[clock]))
    return step.aligned_to(regular[clock].to_numpy(), regular["rows"].to_numpy())


def _require_on_step(column: TimeColumn, clock: Clock, step: TimeStep, was_given: bool) -> None:
    is_off = f"NOT ({step.is_on_step_sql(column.value_sql(clock))})"
    example = f"CAST(min(IF({is_off}, {quoted(column.field.name)}, NULL)) AS STRING)"
    off, rows, first = column.table.selectExpr(f"count_if({is_off})", "count(1)", example).collect()[0]
    if off:
        which = f"the step of {step}" + ("" if was_given else ", which the other times have,")
        raise SparkEvalError(
            f"{column} is off {which} in {off:,} of {rows:,} rows, such as {first}. Round those times, or "
            f"give the true step, as in step={'0.5' if clock == 'number' else repr('15 minutes')}."
        )
