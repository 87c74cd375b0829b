"""The column of event times, whose span gives a dataset's days."""

from __future__ import annotations

from functools import partial

from pyspark.sql import types as T

from spark_eval.spark.columns import is_text, wrong_type
from spark_eval.spark.hashing import TIMES, epoch_micros
from spark_eval.tasks.base.assumptions import Assumption, Evidence
from spark_eval.tasks.base.inputs import RowCheck, SourceColumns

_DATES_AS_TEXT = ("dates as text", "time")


def derive_time(source: SourceColumns, name: str) -> bool:
    """Derives `event_time`, in microseconds. Gives whether the column holds dates."""
    given = source.take(name, "time")
    if not (is_text(given.type) or isinstance(given.type, TIMES)):
        fix = "Convert it, as with timestamp_seconds."
        raise wrong_type(given.field, "time", "a timestamp or a date", fix)
    is_date = isinstance(given.type, T.DateType) or _DATES_AS_TEXT in source.learned
    if is_date:  # A date is a whole day in every time zone, also where the clocks change.
        source.derive(epoch_micros(f"try_cast({given.sql} AS DATE)", T.DateType()), "event_time")
    else:
        source.derive(f"unix_micros(try_cast({given.sql} AS TIMESTAMP))", "event_time")
    if is_text(given.type) and not is_date:
        text = f"trim({given.as_identity()})"
        has_clock = source.derive(f"length({text}) > length('2024-01-31') OR contains({text}, ':')")
        source.assumptions.append(
            Assumption(_DATES_AS_TEXT, partial(_are_dates, has_clock), largest=[has_clock])
        )
    fix = "Fix those rows, or give days= instead."
    source.checks.append(RowCheck("event_time IS NULL", f"{given} is null or no time", fix))
    return is_date


def _are_dates(has_clock: str, evidence: Evidence) -> bool | None:
    return True if evidence.largest(has_clock) is False else None
