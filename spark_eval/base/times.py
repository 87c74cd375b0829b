"""Parsing the points in time and the durations that users write."""

from __future__ import annotations

import calendar
import datetime as dt
import re
from fractions import Fraction
from typing import Any, NamedTuple

import pandas as pd

from spark_eval.base.errors import SparkEvalError, counted
from spark_eval.base.values import is_finite_number

MICROS_PER_HOUR = 3_600_000_000
MICROS_PER_DAY = 24 * MICROS_PER_HOUR


_MICROS = {"microsecond": 1, "millisecond": 10**3, "second": 10**6, "minute": 60 * 10**6}
_MICROS |= {"hour": MICROS_PER_HOUR, "day": MICROS_PER_DAY, "week": 7 * MICROS_PER_DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_AMOUNT = re.compile(
    rf"\s*(?:(\d+(?:\.\d+)?)\s*({'|'.join(_MICROS)})|(\d{{1,4}})\s*({'|'.join(_MONTHS)}))s?\s*", re.IGNORECASE
)


class Duration(NamedTuple):
    """Calendar months, whose length varies, plus a fixed number of microseconds."""

    months: int
    micros: int

    def __str__(self) -> str:
        parts = []
        for amount, units in ((self.months, {"month": 1, "year": 12}), (self.micros, _MICROS)):
            if amount:
                unit = [unit for unit, size in units.items() if amount % size == 0][-1]
                parts.append(counted(amount // units[unit], unit))
        return " ".join(parts)


def parse_duration(value: Any, keyword: str) -> Duration:
    """Parse text such as "2 days" or a timedelta. `keyword` is the argument to blame in the error."""
    if isinstance(value, dt.timedelta) and value >= dt.timedelta(0):
        return Duration(0, value // dt.timedelta(microseconds=1))
    if isinstance(value, str) and value and not _AMOUNT.sub("", value):
        amounts = _AMOUNT.findall(value.lower())
        months = sum(int(n) * _MONTHS[unit] for _, _, n, unit in amounts if unit)
        return Duration(months, int(sum(Fraction(n) * _MICROS[unit] for n, unit, _, _ in amounts if unit)))
    if is_finite_number(value) and value == 0:
        return Duration(0, 0)
    raise SparkEvalError(
        f"{keyword} must be a duration such as '2 days', '1 hour 30 minutes' or '3 months', or a timedelta, "
        f"not {value!r}."
    )


def months_later(clock: dt.datetime, months: int) -> dt.datetime:
    """Add months, keeping the day and the time. A day that the month lacks becomes its last day."""
    year, month = divmod(clock.year * 12 + clock.month - 1 + months, 12)
    if not dt.MINYEAR <= year <= dt.MAXYEAR:
        raise OverflowError("date value out of range")
    return clock.replace(year, month + 1, min(clock.day, calendar.monthrange(year, month + 1)[1]))


def parse_moment(value: Any, subject: str) -> dt.datetime:
    """Parse a date or a time. It has a time zone only if the value has one. `subject` opens the error."""
    # Year first only: 01/02/2024 is a different day on each side of the Atlantic.
    if isinstance(value, dt.date | str) and re.match(r"\d{4}-\d\d-\d\d", str(value)):
        try:
            return pd.Timestamp(value).to_pydatetime(warn=False)
        except ValueError:
            pass
    raise SparkEvalError(
        f"{subject} {value!r} is not a date or time. Write it like '2024-06-01' "
        "or '2024-06-01 12:00:00+02:00'."
    )


def micros_of(moment: dt.datetime) -> int:
    """The microseconds since 1970 in UTC, for a datetime that has a time zone."""
    return (moment - dt.datetime.fromtimestamp(0, dt.timezone.utc)) // dt.timedelta(microseconds=1)
