"""The times and durations that users write, and the hours, days, weeks and months of a time zone.

A period is identified by its number, counted from 1970.
"""

from __future__ import annotations

import calendar
import datetime as dt
import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo

import pandas as pd

from spark_eval.base.errors import SparkEvalError, counted, require_choice
from spark_eval.base.values import is_finite_number

Every = Literal["hour", "day", "week", "month"]
Moment = Any
"""Text such as "2024-06-01", a date or a datetime."""
DAYS_BEFORE_THURSDAY = 3  # 1970 began on a Thursday, and weeks begin on Monday

_EPOCH = datetime(1970, 1, 1)
_OFFSET = re.compile(r"(?:UTC|GMT|UT)?([+-])(0?\d|1[0-8])(?::?([0-5]\d))?")
_UTC = re.compile(
    r"(Etc/)?(UTC|UCT|GMT|UT|Z|Zulu|Universal|Greenwich)|(UTC|GMT|UT)?[+-]0+(:00)?", re.IGNORECASE
)
MICROS_PER_HOUR = 3_600_000_000
MICROS_PER_DAY = 24 * MICROS_PER_HOUR


_MICROS = {"microsecond": 1, "millisecond": 10**3, "second": 10**6, "minute": 60 * 10**6}
_MICROS |= {"hour": MICROS_PER_HOUR, "day": MICROS_PER_DAY, "week": 7 * MICROS_PER_DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_AMOUNT = re.compile(
    rf"\s*(?:(\d+(?:\.\d+)?)\s*({'|'.join(_MICROS)})|(\d{{1,4}})\s*({'|'.join(_MONTHS)}))s?\s*", re.IGNORECASE
)


@dataclass(frozen=True)
class Calendar:
    """Converts between points in time and period numbers.

    The datetimes that it returns are in UTC, since Python compares and subtracts two datetimes of one zone by
    the wall clock.
    """

    every: Every
    time_zone: str

    @classmethod
    def of(cls, every: Any, time_zone: Any) -> Calendar:
        require_choice("every", every, get_args(Every))
        calendar = cls(every, "UTC" if _UTC.fullmatch(str(time_zone)) else str(time_zone))
        _ = calendar.zone
        return calendar

    @cached_property
    def zone(self) -> tzinfo:
        if self.time_zone == "UTC":
            return timezone.utc
        if offset := _OFFSET.fullmatch(self.time_zone):
            return timezone(
                int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            )
        try:
            return ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            raise SparkEvalError(
                f"The time zone {self.time_zone!r} is not known. Give time_zone= as a region, such as "
                "'Europe/Paris', or as an offset, such as '+02:00'."
            ) from None

    @property
    def fixed_offset(self) -> int | None:
        """The offset from UTC in microseconds, or None for a zone whose clocks change."""
        offset = self.zone.utcoffset(None)
        return None if offset is None else offset // timedelta(microseconds=1)

    @property
    def hour_shift(self) -> int:
        """How many microseconds the zone's hours begin before those of UTC. In India it is half an hour."""
        return -micros_of(datetime(2024, 1, 1, tzinfo=self.zone)) % MICROS_PER_HOUR

    def number_at(self, moment: datetime) -> int:
        """The number of the period that contains this moment."""
        if self.every == "hour":
            return (micros_of(moment) + self.hour_shift) // MICROS_PER_HOUR
        local = self.wall_clock(moment)
        if self.every == "month":
            return (local.year - _EPOCH.year) * 12 + local.month - 1
        days = (local - _EPOCH).days
        return days if self.every == "day" else (days + DAYS_BEFORE_THURSDAY) // 7

    def start(self, number: int) -> datetime:
        if self.every == "hour":
            since_epoch = timedelta(hours=number, microseconds=-self.hour_shift)
            return (_EPOCH + since_epoch).replace(tzinfo=timezone.utc)
        if self.every == "month":
            return self.instant(datetime(_EPOCH.year + number // 12, number % 12 + 1, 1))
        days = number if self.every == "day" else number * 7 - DAYS_BEFORE_THURSDAY
        return self.instant(_EPOCH + timedelta(days=days))

    def name(self, number: int) -> str:
        local = self.start(number).astimezone(self.zone)
        return local.isoformat(" ") if self.every == "hour" else local.date().isoformat()

    def number_named(self, name: str) -> int:
        return self.number_at(self.instant(datetime.fromisoformat(name)))

    def days(self, number: int, by_dates: bool = False) -> float:
        """The length of a period in days. With `by_dates`, a day on which the clocks change counts as 1."""
        start, end = self.start(number), self.start(number + 1)
        length = self.wall_clock(end).date() - self.wall_clock(start).date() if by_dates else end - start
        return length / timedelta(days=1)

    def wall_clock(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone).replace(tzinfo=None)

    def instant(self, moment: datetime) -> datetime:
        """The moment in UTC. One that has no time zone is taken to be in this calendar's zone."""
        return moment.replace(tzinfo=moment.tzinfo or self.zone).astimezone(timezone.utc)

    def moved(self, moment: datetime, by: Duration, times: int) -> datetime:
        """Add `by` to a moment so many `times`.

        Months and whole days follow the wall clock, so that three days before a midnight is a midnight.
        """
        days, micros = divmod(by.micros, MICROS_PER_DAY)
        if by.months or days:
            clock = months_later(self.wall_clock(moment), times * by.months)
            moment = self.instant(clock + timedelta(days=times * days))
        return moment + timedelta(microseconds=times * micros)

    def boundary(self, value: Moment, keyword: str) -> int:
        """The number of the period that starts at a user's moment. A moment inside a period is an error."""
        moment = self.instant(parse_moment(value, keyword))
        number = self.number_at(moment)
        if self.start(number) != moment:
            raise SparkEvalError(
                f"{keyword} is {str(value)!r}, which lies inside the {self.every} that starts on "
                f"{self.name(number)} (time zone {self.time_zone}). Give the start of one, such as "
                f"'{self.name(number)}' or '{self.name(number + 1)}'."
            )
        return number

    def bounds(self, since: Moment, until: Moment) -> tuple[int | None, int | None]:
        """The numbers of the first period and of the period after the last. Each is None if not given."""
        first = None if since is None else self.boundary(since, "since")
        after = None if until is None else self.boundary(until, "until")
        if first is not None and after is not None and first >= after:
            raise SparkEvalError(
                f"since ({since}) must come before until ({until}). until is exclusive: for that one "
                f"{self.every}, give until='{self.name(first + 1)}'."
            )
        return first, after

    def listed(self, numbers: list[int], most: int = 4) -> str:
        """Format ascending period numbers for a message, with consecutive ones as "first to last"."""
        known = set(numbers)
        firsts, lasts = ([number for number in numbers if number + step not in known] for step in (-1, 1))
        stretches = [
            self.name(first) if first == last else f"{self.name(first)} to {self.name(last)}"
            for first, last in zip(firsts[:most], lasts, strict=False)
        ]
        further = sum(number > lasts[len(stretches) - 1] for number in numbers)
        return ", ".join(stretches) + (f" and {further:,} more" if further else "")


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
