"""The `time` column, whose span gives the number of days in a dataset."""

from __future__ import annotations

from functools import partial

from pyspark.sql import types as T

from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.source import RowCheck, SourceColumns
from spark_eval.spark.columns import is_text
from spark_eval.spark.times import epoch_micros, parse_time, require_time

_DATES_AS_TEXT = ("dates as text", "time")


def derive_time(source: SourceColumns, name: str) -> bool:
    """Derive the column `event_time`, in microseconds, and return whether the user's column holds dates."""
    given = source.take(name, "time")
    require_time(given.field, "time")
    is_date = isinstance(given.type, T.DateType) or _DATES_AS_TEXT in source.learned
    if is_date:  # A date is a whole day in every time zone, also where the clocks change.
        source.derive(epoch_micros(parse_time(given.sql, "DATE"), T.DateType()), "event_time")
    else:
        source.derive(f"unix_micros({parse_time(given.sql)})", "event_time")
    if is_text(given.type) and not is_date:
        text = f"trim({given.as_identity()})"
        has_clock = source.derive(f"length({text}) > length('2024-01-31') OR contains({text}, ':')")
        source.assumptions.append(
            Assumption(_DATES_AS_TEXT, partial(_are_dates, has_clock), largest=[has_clock])
        )
    fix = "Fix those rows, or give days= instead."
    source.checks.append(RowCheck("event_time IS NULL", f"{given} is null or no time", fix))
    return is_date


def _are_dates(has_clock: str, evidence: ScanFacts) -> bool | None:
    """True if no text has a time of day, which overturns the assumption that they are timestamps."""
    return True if evidence.largest(has_clock) is False else None
