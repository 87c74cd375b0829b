"""A time column as a line of numbers: epoch microseconds for dates and timestamps, else its own values."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.calendars import (
    MICROS_PER_DAY,
    Calendar,
    Duration,
    micros_of,
    parse_duration,
    parse_moment,
)
from spark_eval.base.errors import SparkEvalError, empty_table, listing
from spark_eval.base.values import is_finite_number
from spark_eval.spark.columns import find_field, is_number, literal, quoted, wrong_type
from spark_eval.spark.sessions import session_zone
from spark_eval.spark.times import TIMES, epoch_micros
from spark_eval.splits.quantiles import values_at

DurationLike = str | dt.timedelta | float | None
Moment = str | dt.date | float
Span = tuple[float | None, float | None]  # from the first, up to but not including the second

_EPOCH = dt.datetime(1970, 1, 1)
_ROUNDING = 1e-9  # of a horizon, in fractions


def time_field(schema: T.StructType, name: object) -> T.StructField:
    field = find_field(schema, name, "time")
    if not (isinstance(field.dataType, TIMES) or is_number(field.dataType)):
        raise wrong_type(field, "time", "a timestamp, a date or a number", "Convert it with to_timestamp.")
    return field


def position_sql(field: T.StructField) -> str:
    name, kind = quoted(field.name), field.dataType
    if isinstance(kind, TIMES):
        return epoch_micros(name, kind)
    return f"CAST({name} AS {'BIGINT' if isinstance(kind, T.IntegralType) else 'DOUBLE'})"


@dataclass(frozen=True)
class TimeAxis:
    """A table's time column, with arithmetic on its positions."""

    df: DataFrame
    field: T.StructField

    def duration(self, keyword: str, value: Any) -> float | Duration:
        if value is None:
            return 0
        if not isinstance(self.field.dataType, TIMES):
            if is_finite_number(value) and value >= 0:
                return _plain(value)
            raise SparkEvalError(
                f"Column {self.field.name!r} (time) holds numbers, so {keyword} must be a number from 0 "
                f"in the same unit, not {value!r}."
            )
        return parse_duration(value, keyword)

    def before(self, position: float, duration: float | Duration) -> float:
        """The position that is `duration` earlier. Months follow the calendar, and a day has 24 hours."""
        if not isinstance(duration, Duration):
            return position - duration
        return self.moved(position, Duration(duration.months, 0), -1) - duration.micros

    def moved(self, position: float, duration: float | Duration, times: int) -> float:
        """The position that is `times` durations later. Months and days follow the calendar."""
        if not isinstance(duration, Duration):
            return position + times * duration
        if not any(duration):
            return position
        try:
            return micros_of(self._calendar.moved(_moment_at(position), duration, times))
        except OverflowError:
            raise SparkEvalError(
                f"{duration} from a time of {self.field.name!r} is off the calendar."
            ) from None

    def end_after(self, last: float, horizon: float | Duration) -> float:
        """The first position after the last time.

        For a horizon in months, a month's last day counts whole.
        """
        kind = self.field.dataType
        if isinstance(horizon, Duration) and horizon.months:
            days = self._calendar
            next_day = days.start(days.number_at(_moment_at(last)) + 1)
            if days.wall_clock(next_day).day == 1:
                return micros_of(next_day)
        if isinstance(kind, T.DateType):
            return last + MICROS_PER_DAY
        if isinstance(kind, TIMES | T.IntegralType):
            return last + 1
        assert not isinstance(horizon, Duration)
        return last + max(horizon * _ROUNDING, 4 * math.ulp(last))

    @cached_property
    def _calendar(self) -> Calendar:
        is_zoned = isinstance(self.field.dataType, T.TimestampType)
        return Calendar.of("day", session_zone(self.df.sparkSession) if is_zoned else "UTC")

    def positions(self, cutoffs: Sequence[Moment]) -> list[float]:
        if isinstance(self.field.dataType, TIMES):
            sqls = [self._moment_sql(cutoff) for cutoff in cutoffs]
            positions = list(self.df.sparkSession.range(1).selectExpr(*sqls).collect()[0])
        elif all(map(is_finite_number, cutoffs)):
            positions = [_plain(cutoff) for cutoff in cutoffs]
        else:
            raise SparkEvalError(
                f"Column {self.field.name!r} (time) holds numbers, so cutoffs must too, "
                f"not {listing(cutoffs)}."
            )
        if positions != sorted(set(positions)):
            raise SparkEvalError(f"cutoffs must rise from each to the next, but are {listing(cutoffs)}.")
        return positions

    def extent(self) -> tuple[int, float, float]:
        """The number of rows, and the first and last position. Every row must have one."""
        position = position_sql(self.field)
        finite = f"count_if(abs(CAST({position} AS DOUBLE)) < {literal(math.inf)})"
        rows, valid, low, high = self.df.selectExpr(
            "count(*)", finite, f"min({position})", f"max({position})"
        ).collect()[0]
        if not rows:
            raise empty_table()
        if valid < rows:
            raise SparkEvalError(
                f"Column {self.field.name!r} (time) is null, NaN or infinite in {rows - valid:,} of {rows:,} "
                "rows. Fill those in or filter them out first."
            )
        return rows, low, high

    def at_ranks(self, ranks: Sequence[int], low: float, high: float) -> list[float]:
        return values_at(self.df, position_sql(self.field), low, high, ranks)

    def within(self, span: Span) -> str:
        """SQL for whether a row is in the span. It tests the bare column, which Spark can push down."""
        tests = [
            f"{quoted(self.field.name)} {operator} {self._literal(bound)}"
            for operator, bound in zip((">=", "<"), span, strict=True)
            if bound is not None
        ]
        return " AND ".join(tests)

    def count(self, spans: Sequence[Span]) -> list[int]:
        return list(self.df.selectExpr(*(f"count_if({self.within(span)})" for span in spans)).collect()[0])

    def _literal(self, position: float) -> str:
        kind = self.field.dataType
        if isinstance(kind, T.DateType):
            return f"date_from_unix_date({-(-int(position) // MICROS_PER_DAY)})"
        if isinstance(kind, T.TimestampType):
            return f"timestamp_micros({literal(position)})"
        if isinstance(kind, T.TimestampNTZType):
            earliest = (dt.datetime.min - _EPOCH) // dt.timedelta(microseconds=1)
            moment = _EPOCH + dt.timedelta(microseconds=max(position, earliest))
            return f"TIMESTAMP_NTZ '{moment.isoformat(' ')}'"
        if isinstance(kind, T.IntegralType):
            return str(math.ceil(position))
        return literal(float(position))

    def _moment_sql(self, cutoff: Moment) -> str:
        moment = parse_moment(cutoff, "In cutoffs, the value")
        zoned = isinstance(self.field.dataType, T.TimestampType)
        if moment.tzinfo is not None and not zoned:
            raise SparkEvalError(
                f"The cutoff {cutoff!r} has a time zone, but column {self.field.name!r} (time) has none. "
                "Leave the offset out."
            )
        if moment.tzinfo is None and zoned:
            # Only the session knows its time zone.
            return f"unix_micros(TIMESTAMP_LTZ '{moment.isoformat(' ')}')"
        since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or dt.timedelta(0))
        return literal(since // dt.timedelta(microseconds=1))


def _moment_at(position: float) -> dt.datetime:
    return (_EPOCH + dt.timedelta(microseconds=position)).replace(tzinfo=dt.timezone.utc)


def _plain(number: Any) -> float:
    return int(number) if number == int(number) else float(number)
