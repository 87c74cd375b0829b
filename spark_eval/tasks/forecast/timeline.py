"""Reads the times of a backtest and its history, and finds the step that they are on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.calendars import MICROS_PER_DAY
from spark_eval.base.errors import SparkEvalError, counted, empty_table
from spark_eval.columns.source import not_finite
from spark_eval.spark.columns import ADDED, find_field, is_number, is_text, literal, quoted, wrong_type
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.times import TIMES, epoch_micros, floor_sql, parse_time
from spark_eval.statistics.arrays import Array
from spark_eval.tasks.forecast.steps import (
    OBSERVED,
    WEEK,
    WORKDAYS,
    BusinessDayStep,
    FixedStep,
    TimeStep,
    inferred_step,
    multiplied,
    step_of,
)

MAX_TIMES_READ = 100_000  # of each column. Spark checks the others.
_MIN_GAPS = 3  # to show a stride
_MIN_CYCLES = 2  # to show that some weekdays or hours never occur
_DATE_CODE = re.compile(
    r"(19|20|21)\d\d([1-4]|[0-4]\d|5[0-3]|(0\d|1[0-2])[0-3]\d)\.0"
)  # 20234, 202312, 20231231
Clock = Literal["number", "instant", "wall"]


class TimeColumn(NamedTuple):
    """A column of times in one of the user's tables."""

    table: DataFrame
    field: T.StructField
    role: str
    series: str  # SQL for a hash of each row's series

    @classmethod
    def of(cls, table: DataFrame, name: object, role: str, series: str) -> TimeColumn:
        field = find_field(table.schema, name, role)
        if not (isinstance(field.dataType, TIMES) or is_number(field.dataType) or is_text(field.dataType)):
            raise wrong_type(field, role, "a date, a timestamp or a number")
        return cls(table, field, role, series)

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
    """A regular step that the times are on, and the range of the cutoffs."""

    clock: Clock
    step: TimeStep
    first_origin: str  # SQL for a position that no series's past ends before
    last_origin: str | None  # or after
    has_phase_by_series: bool = False  # as with weekly series on different weekdays
    open_share: float = 1.0  # the share of the steps that are not on a weekday or an hour that never occurs

    def with_position(self, rows: DataFrame, column: TimeColumn, name: str) -> DataFrame:
        """Add the position of the last step at or before each row's time."""
        return rows.selectExpr("*", f"{self.step.position_sql(column.value_sql(self.clock))} AS {name}")

    def with_origin(self, rows: DataFrame, time: TimeColumn, cutoff: TimeColumn, name: str) -> DataFrame:
        """Add the position of the last time of each row's series that is not after its cutoff."""
        if not (self.has_phase_by_series and isinstance(self.step, FixedStep)):
            return self.with_position(rows, cutoff, name)
        ahead, seen = time.value_sql(self.clock), cutoff.value_sql(self.clock)
        steps_back = floor_sql(f"{seen} - {ahead}", self.step.micros)
        return rows.selectExpr("*", f"{self.step.position_sql(ahead)} + {steps_back} AS {name}")


@dataclass(frozen=True)
class ObservedTimes:
    """Like `TimeGrid`, where each time of a series, in the backtest or the history, is its next step."""

    clock: Clock
    columns: Sequence[TimeColumn]  # whose times are steps
    cutoff: TimeColumn | None
    step, first_origin, last_origin = OBSERVED, "0", None
    open_share = 1.0

    def with_position(self, rows: DataFrame, column: TimeColumn, name: str) -> DataFrame:
        times = _stacked([*self.columns, *filter(None, [self.cutoff])], self.clock, self.cutoff)
        distinct = times.groupBy("series", "time").agg(F.expr("max(is_step) AS is_step"))
        so_far = "sum(is_step) OVER (PARTITION BY series ORDER BY time)"
        keys = [f"{ADDED}of_series", f"{ADDED}at_time"]
        positions = distinct.selectExpr(f"series AS {keys[0]}", f"time AS {keys[1]}", f"{so_far} AS {name}")
        keyed = rows.selectExpr(
            "*", f"{column.series} AS {keys[0]}", f"{column.value_sql(self.clock)} AS {keys[1]}"
        )
        return keyed.join(positions, keys, "left_outer").drop(*keys)

    def with_origin(self, rows: DataFrame, time: TimeColumn, cutoff: TimeColumn, name: str) -> DataFrame:
        return self.with_position(rows, cutoff, name)


Timeline = TimeGrid | ObservedTimes


def _stacked(columns: Sequence[TimeColumn], clock: Clock, cutoff: TimeColumn | None = None) -> DataFrame:
    """The `series` and `time` of all these columns' rows. `is_step` is 1, or 0 for a cutoff."""
    each = (
        column.table.selectExpr(
            f"{column.series} AS series",
            f"{column.value_sql(clock)} AS time",
            f"{int(column is not cutoff)} AS is_step",
        )
        for column in columns
    )
    return reduce(lambda above, below: above.union(below), each)


def timeline_of(
    time: TimeColumn, cutoff: TimeColumn | None, past: TimeColumn | None, step: Any, season: int
) -> Timeline:
    """Find the step, and check that every time is on it. Only a cutoff may lie between two steps."""
    on_steps, columns = [time, *filter(None, [past])], [time, *filter(None, [cutoff, past])]
    clocks = clocks_of(columns)
    is_observed = isinstance(step, str) and step.lower() == OBSERVED
    given = None if is_observed else step_of(step, clocks == ["number"])
    begin_pass("Reading the times")
    seen = _distinct_times(columns, clocks)
    if is_observed:
        return ObservedTimes(clocks[0], on_steps, cutoff)
    regular = seen[seen["role"] != (cutoff and cutoff.role)]
    # Days in UTC are uneven on a clock that changes in summer, and that clock's days are uneven in UTC.
    placed = {clock: _aligned_step(given, regular, seen, clock) for clock in clocks}
    # Of two steps that fit alike, the longer one takes fewer to span the times.
    clock = max(
        placed,
        key=lambda candidate: (
            placed[candidate].is_on_step(regular[candidate].to_numpy()).sum(),
            -np.ptp(placed[candidate].positions(regular[candidate].to_numpy())),
        ),
    )
    values, rows, found = regular[clock].to_numpy(), regular["rows"].to_numpy(), placed[clock]
    if step is None:
        longer = _StepSearch(on_steps, clock, np.unique(values), np.unique(seen[clock]), season).meant(found)
        found = longer.aligned_to(values, rows)
    is_off = not found.is_on_step(values).all()
    by_series = is_off and _has_one_phase_by_series(on_steps, clock, found)
    for column in () if by_series else on_steps:
        if is_off or (seen["role"] == column.role).sum() > MAX_TIMES_READ:
            _require_on_step(column, clock, found, was_given=step is not None)
    if past is None:
        found = _through_clock_change(found, values, seen[clock].to_numpy())
    cycle = _Cycle.of(found, values)
    open_share = cycle.places / cycle.length if cycle and cycle.is_long and season % cycle.length else 1.0
    origins = seen[clock][seen["role"] == (cutoff or time).role]
    first, last = (found.position_sql(literal(end)) for end in (origins.min(), origins.max()))
    return TimeGrid(
        clock, found, f"{first} - 1", last if len(origins) <= MAX_TIMES_READ else None, by_series, open_share
    )


def _through_clock_change(step: TimeStep, times: Array, with_cutoffs: Array) -> TimeStep:
    """The step that the cutoffs are on too, if the clocks changed between them and all the forecasts."""
    aligned = step.aligned_to(with_cutoffs, np.ones(len(with_cutoffs)))
    first_time, first_cutoff = aligned.positions(np.array([times.min(), with_cutoffs.min()]))
    return aligned if aligned.is_on_step(with_cutoffs).all() and first_cutoff < first_time else step


class _Cycle(NamedTuple):
    """A week of daily steps, or a day of shorter ones."""

    whole: FixedStep
    length: int  # in steps
    places: int  # how many of those occur
    is_long: bool  # whether the times span enough cycles to show that the others never do

    @classmethod
    def of(cls, step: TimeStep, values: Array) -> _Cycle | None:
        if not isinstance(step, FixedStep) or MICROS_PER_DAY % step.micros:
            return None
        whole = FixedStep(WEEK if step.micros == MICROS_PER_DAY else MICROS_PER_DAY)
        length, positions = whole.micros // step.micros, step.positions(values)
        return cls(
            whole, length, len(np.unique(positions % length)), np.ptp(positions) >= _MIN_CYCLES * length
        )


@dataclass(frozen=True)
class _StepSearch:
    """Decides what a step is, where the call gives none and the times skip some of the shortest that fits."""

    columns: Sequence[TimeColumn]  # of the forecasts, and of the history if it is needed
    clock: Clock
    values: Array  # their distinct times
    with_cutoffs: Array
    season: int

    def meant(self, shortest: TimeStep) -> TimeStep:
        if self.clock == "number":
            self._refuse_date_codes()
        if not shortest.is_on_step(self.values).all():
            return shortest
        gaps = np.diff(shortest.positions(self.values))
        stride = int(np.gcd.reduce(gaps)) if len(gaps) >= _MIN_GAPS else 1
        if stride > 1:
            return self._of_stride(shortest, stride)
        cycle = _Cycle.of(shortest, self.values)
        return self._of_cycle(shortest, cycle) if cycle and cycle.places < cycle.length else shortest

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

    def _of_cycle(self, shortest: TimeStep, cycle: _Cycle) -> TimeStep:
        """For days that skip some weekdays, and for shorter steps that skip some times of day."""
        is_daily = cycle.whole.micros == WEEK
        business = BusinessDayStep().aligned_to(self.values, np.ones(len(self.values)))
        may_be_business = (
            is_daily and business.is_on_step(self.values).all() and self._skips_a_weekend(business)
        )
        is_business = may_be_business and cycle.places == WORKDAYS
        if (
            cycle.is_long
            and not is_business
            and _has_one_phase_by_series(self.columns, self.clock, cycle.whole)
        ):
            return cycle.whole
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


def _has_one_phase_by_series(columns: Sequence[TimeColumn], clock: Clock, step: TimeStep) -> bool:
    """Whether each series is on this step by itself."""
    if not isinstance(step, FixedStep):
        return False
    phase = f"pmod(time, {step.micros}L)"
    by_series = _stacked(columns, clock).groupBy("series")
    return by_series.agg(F.expr(f"min({phase}) < max({phase}) AS varies")).where("varies").isEmpty()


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
            f"give the true step, as in step={'0.5' if clock == 'number' else repr('15 minutes')}. If each "
            f"time that occurs is the next step, pass step={OBSERVED!r}."
        )
