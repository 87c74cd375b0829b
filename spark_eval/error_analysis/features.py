"""The columns that a search may cut, and how each kind is sampled and written in a condition."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MOST_FEATURES
from spark_eval.base.values import as_text
from spark_eval.spark.columns import is_number, is_text, literal, wrong_type
from spark_eval.spark.hashing import FLOATS, TIMES, epoch_micros
from spark_eval.spark.text_columns import collation_of
from spark_eval.tasks.base.inputs import InputColumn, SourceColumns

Kind = Literal["whole", "number", "text", "flag", "date", "time", "hour", "weekday"]
LONGEST_TEXT = 200  # in bytes. A longer value is no category, and stays off the driver.
TOO_LONG = "\x01\x02"  # stands in for it
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# What a setting or a version of Spark might read as something else between quotes.
_SPECIAL = re.compile(r"(['\\\x00-\x1f]|\$(?=\{))")


class NothingToSearch(SparkEvalError):
    """There are too few rows, or no features. That need not end a job that has other work."""


@dataclass(frozen=True)
class Feature:
    """A column, or the hour or weekday of a time."""

    column: InputColumn
    kind: Kind

    @property
    def is_part(self) -> bool:
        return self.kind in ("hour", "weekday")

    @property
    def title(self) -> str:
        return f"{self.kind} of {self.column.name}" if self.is_part else self.column.name

    @property
    def may_be_nan(self) -> bool:
        return isinstance(self.column.type, FLOATS)

    def sql(self, column_sql: str) -> str:
        return f"{self.kind}({column_sql})" if self.is_part else column_sql

    @property
    def sampled_sql(self) -> str:
        """Times become seconds on the session's clock, which is how a condition's text is read."""
        given, sql = self.column, self.column.sql
        if self.kind == "text":
            text = f"CAST({sql} AS STRING)" if collation_of(given.type) is None else given.as_unit()
            return f"IF(octet_length({sql}) > {LONGEST_TEXT}, {literal(TOO_LONG)}, {text})"
        if self.kind in ("date", "time"):
            return f"{epoch_micros(f'CAST({sql} AS TIMESTAMP_NTZ)', T.TimestampNTZType())} / 1E6"
        if isinstance(given.type, T.FloatType):  # By way of text, so that 0.7 stays 0.7.
            return f"double(string({sql}))"
        return given.as_double() if self.kind == "number" else self.sql(sql)

    def shown(self, value: Any) -> str:
        if self.kind in ("date", "time"):
            moment = str(np.datetime64(round(value * 1e6), "us")).replace("T", " ")
            return moment.rstrip("0").removesuffix(".").removesuffix(":00").removesuffix(" 00:00")
        if self.kind == "weekday":
            return WEEKDAYS[int(value)]
        if self.kind in ("text", "flag"):
            return as_text(value) if _speaks_for_itself(as_text(value)) else repr(value)
        return str(int(value)) if self.kind != "number" else repr(float(value) + 0.0).removesuffix(".0")

    def literal(self, value: Any) -> str:
        if self.kind == "text":
            return _readable_text(value)
        if self.kind in ("date", "time"):  # Spark casts the text to the column's type.
            return f"'{self.shown(value)}'"
        if isinstance(self.column.type, T.FloatType):
            return f"CAST({self.shown(value)} AS FLOAT)"
        return str(int(value)) if self.kind == "weekday" else self.shown(value)


def take_features(source: SourceColumns, names: Sequence[str] | None) -> list[InputColumn]:
    """By default, every column that can be cut and has no other role."""
    if names is None:
        names = [field.name for field in source.untaken if _kinds(field.dataType)]
    if len(names) > MOST_FEATURES:
        raise SparkEvalError(
            f"There are {len(names):,} features; the limit is {MOST_FEATURES:,}. Name fewer with features=."
        )
    if not names:
        raise NothingToSearch(
            "There is no feature to search. Name some with features=: by default they are the number, text, "
            "boolean and time columns that have no other role."
        )
    columns = {given.name: given for given in (source.take(name, "features") for name in names)}
    for given in columns.values():
        if not _kinds(given.type):
            fix = "Make a column of the part that matters, such as one field or its size."
            raise wrong_type(given.field, "features", "a number, text, boolean or time", fix)
    # By name, so that the order of the columns breaks no tie.
    return [columns[name] for name in sorted(columns)]


def features_of(columns: Sequence[InputColumn]) -> list[Feature]:
    return [Feature(given, kind) for given in columns for kind in _kinds(given.type)]


def _kinds(data_type: T.DataType) -> tuple[Kind, ...]:
    if isinstance(data_type, TIMES):
        return ("date", "weekday") if isinstance(data_type, T.DateType) else ("time", "hour", "weekday")
    if is_number(data_type):
        return ("whole",) if isinstance(data_type, T.IntegralType) else ("number",)
    return ("text",) if is_text(data_type) else ("flag",) if isinstance(data_type, T.BooleanType) else ()


def _speaks_for_itself(text: str) -> bool:
    return bool(text) and text == text.strip() and text.isprintable() and " and " not in text


def _readable_text(text: str) -> str:
    """As SQL that people can read and paste, unlike `literal`."""
    if not _SPECIAL.sub("", text).isprintable():
        return literal(text)
    pieces = enumerate(_SPECIAL.split(text))
    sql = [f"chr({ord(piece)})" if at % 2 else f"'{piece}'" for at, piece in pieces if piece] or ["''"]
    return sql[0] if len(sql) == 1 else f"concat({', '.join(sql)})"
