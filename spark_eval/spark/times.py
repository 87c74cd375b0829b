"""Dates and times in Spark SQL: which columns hold them, how text is parsed, and microseconds since 1970."""

from __future__ import annotations

from pyspark.sql import types as T

from spark_eval.base.calendars import MICROS_PER_DAY
from spark_eval.spark.columns import is_text, literal, wrong_type

TIMES = T.DateType | T.TimestampType | T.TimestampNTZType


def epoch_micros(sql: str, kind: T.DataType) -> str:
    """SQL for microseconds since 1970. Dates and naive timestamps are read as UTC, which skips no hour."""
    if isinstance(kind, T.TimestampType):
        return f"unix_micros({sql})"
    midnight = f"unix_date(CAST({sql} AS DATE)) * {MICROS_PER_DAY}L"
    if isinstance(kind, T.DateType):
        return f"({midnight})"
    seconds = f"CAST(extract(SECOND FROM {sql}) * 1000000 AS BIGINT)"
    return f"({midnight} + (hour({sql}) * 60 + minute({sql})) * 60000000L + {seconds})"


_ZONE_IN_TEXT = ":[0-9.,]+ *(?![AaPp][Mm]$)[-+A-Za-z]"
"""A pattern that finds an offset or a zone's name after a time of day."""


def floor_sql(sql: str, divisor: int) -> str:
    """SQL for floor division. `div` rounds toward zero, so times before 1970 are first shifted past it."""
    shift = 10**17 // divisor
    return f"(({sql} + {shift * divisor}L) div {divisor}L - {shift}L)"


def require_time(field: T.StructField, role: str, needs_hours: bool = False) -> None:
    """Refuse a column that holds neither times nor text. With `needs_hours`, refuse dates too."""
    if not (is_text(field.dataType) or isinstance(field.dataType, TIMES)):
        raise wrong_type(field, role, "a timestamp or a date", "Convert it, as with timestamp_seconds.")
    if needs_hours and isinstance(field.dataType, T.DateType):
        raise wrong_type(field, role, "a timestamp, to have hours", "Use every='day'.")


def parse_time(sql: str, to: str = "TIMESTAMP") -> str:
    """SQL that parses ISO text as the SQL type `to`, and gives null for any other text."""
    return f"try_cast({sql} AS {to})"


def has_zone(text: str) -> str:
    """SQL for whether a time in text has an offset or a zone's name."""
    return f"{text} RLIKE {literal(_ZONE_IN_TEXT)}"
