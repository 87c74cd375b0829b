"""Moments and durations as users write them."""

from __future__ import annotations

import datetime as dt
import re
from fractions import Fraction
from typing import Any

import pandas as pd

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.values import is_finite_number

MICROS_PER_HOUR = 3_600_000_000
MICROS_PER_DAY = 24 * MICROS_PER_HOUR

ZONE_IN_TEXT = ":[0-9.,]+ *(?![AaPp][Mm]$)[-+A-Za-z]"
"""A pattern that finds an offset or a zone's name after a time of day."""

_MICROS = {"microsecond": 1, "millisecond": 10**3, "second": 10**6, "minute": 60 * 10**6}
_MICROS |= {"hour": MICROS_PER_HOUR, "day": MICROS_PER_DAY, "week": 7 * MICROS_PER_DAY}
_AMOUNT = re.compile(rf"\s*(\d+(?:\.\d+)?)\s*({'|'.join(_MICROS)})s?\s*", re.IGNORECASE)


def duration_in_micros(value: Any, keyword: str) -> int:
    if isinstance(value, dt.timedelta) and value >= dt.timedelta(0):
        return value // dt.timedelta(microseconds=1)
    if isinstance(value, str) and value and not _AMOUNT.sub("", value):
        return int(sum(Fraction(n) * _MICROS[unit.lower()] for n, unit in _AMOUNT.findall(value)))
    if is_finite_number(value) and value == 0:
        return 0
    raise SparkEvalError(
        f"{keyword} must be a duration such as '2 days' or '1 hour 30 minutes', or a timedelta, "
        f"not {value!r}. The largest unit is the week, since months differ in length."
    )


def moment_of(value: Any, subject: str) -> dt.datetime:
    """With a time zone only if it was given one. `subject` begins the error."""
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
    """Since 1970 in UTC, of a moment that has a time zone."""
    return (moment - dt.datetime.fromtimestamp(0, dt.timezone.utc)) // dt.timedelta(microseconds=1)
