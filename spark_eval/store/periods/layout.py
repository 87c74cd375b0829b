"""The folders and file names of a store of periods.

terms/RANDOM/*.parquet                                  the settings that its periods must share
records/YYYY/MM/DD[/HHMM]/SEQUENCE-TIME-RANDOM/*.parquet   one attempt to write a period, as for a run
metrics/period_key=KEY/*.parquet                        that period's rows of the plain table

No folder has more than 32 subfolders for days, since Spark would start a job just to list more.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timezone

from spark_eval.base.calendars import Calendar
from spark_eval.store.layout import RECORDS, Attempt, attempts_among

SETTINGS, PLAIN_TABLE = "terms", "metrics"
_PERIOD_KEY = r"[0-9]{4}/[0-9]{2}/[0-9]{2}(?:/[0-9]{4})?"
OWN_FILE = re.compile(
    rf"/({RECORDS}/{_PERIOD_KEY}/|{SETTINGS}/[0-9a-f]{{16}}/|{PLAIN_TABLE}/period_key=p-[0-9-]+/)"
)
_MAX_MONTHS_NAMED = 30


def period_key(calendar: Calendar, number: int) -> str:
    """A period's folder, such as 2024/06/01. Hours are in UTC, where no hour occurs twice."""
    start = calendar.start(number)
    if calendar.every == "hour":
        return f"{start.date().isoformat().replace('-', '/')}/{start:%H%M}"
    return calendar.name(number).replace("-", "/")


def number_of(calendar: Calendar, key: str) -> int:
    year, month, day, *clock = map(int, key.split("/"))
    if clock:
        return calendar.number_at(datetime(year, month, day, *divmod(clock[0], 100), tzinfo=timezone.utc))
    return calendar.number_at(calendar.instant(datetime(year, month, day)))


def period_records_folder(key: str) -> str:
    return f"{RECORDS}/{key}"


def month_folders(calendar: Calendar, first: int | None, after: int | None) -> list[str]:
    """Folders that hold all the records of these periods, and few others."""
    if first is None or after is None:
        return [RECORDS]
    ends = [list(map(int, period_key(calendar, number).split("/")[:2])) for number in (first, after - 1)]
    start, last = (year * 12 + month - 1 for year, month in ends)
    months = [f"{RECORDS}/{count // 12:04}/{count % 12 + 1:02}" for count in range(start, last + 1)]
    return months if len(months) <= _MAX_MONTHS_NAMED else [RECORDS]


def period_table_folder(key: str) -> str:
    """The name starts with a letter, so that Spark does not infer another type for it."""
    return f"{PLAIN_TABLE}/period_key=p-{key.replace('/', '-')}"


def period_attempts(files: Iterable[str]) -> list[Attempt]:
    return attempts_among(files, _PERIOD_KEY)
