"""Where things lie in a period store.

terms/RANDOM/*.parquet                                  what its periods must agree on
records/YYYY/MM/DD[/HHMM]/SEQUENCE-TIME-RANDOM/*.parquet   one attempt to write a period, as for a run
metrics/period_key=KEY/*.parquet                        that period's rows of the plain table

No folder has over 32 subfolders for days, since Spark lists more than that with a job of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timezone

from spark_eval.core.calendars import Calendar
from spark_eval.store.layout import RECORDS, Attempt, attempts_among

TERMS, METRICS = "terms", "metrics"
KEY = r"[0-9]{4}/[0-9]{2}/[0-9]{2}(?:/[0-9]{4})?"
OWN_FILE = re.compile(rf"/({RECORDS}/{KEY}/|{TERMS}/[0-9a-f]{{16}}/|{METRICS}/period_key=p-[0-9-]+/)")
_MOST_MONTHS_NAMED = 30


def period_key(calendar: Calendar, number: int) -> str:
    """An hour goes by UTC, where none comes twice."""
    start = calendar.start(number)
    if calendar.every == "hour":
        return f"{start.date().isoformat().replace('-', '/')}/{start:%H%M}"
    return calendar.name(number).replace("-", "/")


def number_of(calendar: Calendar, key: str) -> int:
    year, month, day, *clock = map(int, key.split("/"))
    if clock:
        return calendar.number_at(datetime(year, month, day, *divmod(clock[0], 100), tzinfo=timezone.utc))
    return calendar.number_at(calendar.instant(datetime(year, month, day)))


def records_folder(key: str) -> str:
    return f"{RECORDS}/{key}"


def month_folders(calendar: Calendar, first: int | None, after: int | None) -> list[str]:
    """Folders that hold all records of these periods, and few others."""
    if first is None or after is None:
        return [RECORDS]
    ends = [list(map(int, period_key(calendar, number).split("/")[:2])) for number in (first, after - 1)]
    start, last = (year * 12 + month - 1 for year, month in ends)
    months = [f"{RECORDS}/{count // 12:04}/{count % 12 + 1:02}" for count in range(start, last + 1)]
    return months if len(months) <= _MOST_MONTHS_NAMED else [RECORDS]


def table_folder(key: str) -> str:
    """It starts with a letter, or readers would guess a type for it."""
    return f"{METRICS}/period_key=p-{key.replace('/', '-')}"


def period_attempts(files: Iterable[str]) -> list[Attempt]:
    return attempts_among(files, KEY)
