"""The columns that a search may cut: how each kind is sampled, binned and written in a condition."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_FEATURES
from spark_eval.base.values import as_text
from spark_eval.columns.source import InputColumn, SourceColumns
from spark_eval.spark.columns import is_number, is_text, literal, wrong_type
from spark_eval.spark.hashing import FLOATS
from spark_eval.spark.text_columns import collation_of
from spark_eval.spark.times import TIMES, epoch_micros
from spark_eval.statistics.arrays import Array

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
        """SQL for the sampled value. Times become seconds on the session's clock, as a condition's text is
        read.
        """
        given, sql = self.column, self.column.sql
        if self.kind == "text":
            text = f"CAST({sql} AS STRING)" if collation_of(given.type) is None else given.key_sql()
            return f"IF(octet_length({sql}) > {LONGEST_TEXT}, {literal(TOO_LONG)}, {text})"
        if self.kind in ("date", "time"):
            return f"{epoch_micros(f'CAST({sql} AS TIMESTAMP_NTZ)', T.TimestampNTZType())} / 1E6"
        if isinstance(given.type, T.FloatType):  # By way of text, so that 0.7 stays 0.7.
            return f"double(string({sql}))"
        return given.double_sql() if self.kind == "number" else self.sql(sql)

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
    if len(names) > MAX_FEATURES:
        raise SparkEvalError(
            f"There are {len(names):,} features; the limit is {MAX_FEATURES:,}. Name fewer with features=."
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
    """A text as SQL that people can read and paste, which the output of `literal` is not."""
    if not _SPECIAL.sub("", text).isprintable():
        return literal(text)
    pieces = enumerate(_SPECIAL.split(text))
    sql = [f"chr({ord(piece)})" if index % 2 else f"'{piece}'" for index, piece in pieces if piece] or ["''"]
    return sql[0] if len(sql) == 1 else f"concat({', '.join(sql)})"


MAX_LEVELS = 1_000  # values of one feature that are tried one by one
_MIN_OF_A_LEVEL = 10  # sampled rows
_TAIL = np.array([0.002, 0.005, 0.01, 0.02, 0.035])
_QUANTILES = np.concatenate([_TAIL, np.arange(1, 20) / 20, 1 - _TAIL[::-1]])
_RARE = -1.0
_EXACT_IN_A_DOUBLE = 2**53
_UNIQUE_SHARE = 0.999
_FIRST_TIME, _LAST_TIME = (np.datetime64(day, "s").astype(float) for day in ("0001-01-01", "10000-01-01"))


@dataclass(frozen=True, eq=False)
class BinnedFeature:
    """Bin 0 lies below the first edge, bin i starts at edge i - 1, and the last bin is for missing values."""

    feature: Feature
    values: Array  # NaN where missing. Without an order: a position in `levels`, or -1 for a rare value
    edges: Array
    common: Array  # the values that have a bin to themselves
    bins: Array  # by row
    distinct: int  # values, apart from missing ones
    levels: Sequence[Any] | None = None  # only if the values have no order

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    @property
    def present(self) -> int:
        return int(np.count_nonzero(self.bins != self.size - 1))

    @property
    def is_constant(self) -> bool:
        return self.distinct + (self.present < len(self.bins)) < 2

    @property
    def is_id_like(self) -> bool:
        is_unique = self.feature.kind == "whole" and self.distinct > _UNIQUE_SHARE * self.present
        return not len(self.common) and (is_unique or self.feature.kind == "text")

    def value_of(self, number: float) -> Any:
        return number if self.levels is None else self.levels[int(number)]


def binned(feature: Feature, column: pa.ChunkedArray) -> BinnedFeature:
    if feature.kind in ("text", "flag") or _holds_long_codes(column):
        return _by_level(feature, column)
    values = column.cast(pa.float64(), safe=False).to_numpy() + 0.0
    edges, common, distinct = edges_of(values)
    edges, common = (numbers[can_be_written(feature, numbers)] for numbers in (edges, common))
    return BinnedFeature(feature, values, edges, common, bins_of(values, edges), distinct)


def can_be_written(feature: Feature, values: Array) -> Array:
    """A mask of the values that a condition can hold: not infinity, nor a year of more than four digits."""
    is_time = feature.kind in ("date", "time")
    return (values >= _FIRST_TIME) & (values < _LAST_TIME) if is_time else np.isfinite(values)


def edges_of(values: Array) -> tuple[Array, Array, int]:
    """The edges, the common values, and the number of distinct ones."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct):
        return distinct, distinct, 0
    common = _commonest(counts)
    at_quantiles = np.searchsorted(np.cumsum(counts), _QUANTILES * counts.sum(), side="right")
    places = np.unique(np.concatenate([at_quantiles, common, common + 1]))
    edges = distinct[places[places < len(distinct)]]
    # Above the largest finite value lies only infinity, which a bin for one value must not hold.
    is_finite = np.isfinite(np.append(distinct, 0))
    common = common[is_finite[common] & is_finite[common + 1]]
    return edges[np.isfinite(edges)], distinct[common], len(distinct)


def bins_of(values: Array, edges: Array) -> Array:
    bins = np.searchsorted(edges, values, side="right").astype(np.uint16)
    bins[np.isnan(values)] = len(edges) + 1
    return bins


def _by_level(feature: Feature, column: pa.ChunkedArray) -> BinnedFeature:
    encoded = pa.concat_arrays(column.chunks).dictionary_encode()
    codes = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    common = _commonest(np.bincount(codes, minlength=len(encoded.dictionary) + 1)[:-1])
    named = zip(encoded.dictionary.take(common).to_pylist(), common, strict=True)
    kept = sorted((level, code) for level, code in named if level != TOO_LONG)
    places, numbers = np.arange(len(kept), dtype=float), np.full(len(encoded.dictionary) + 1, _RARE)
    numbers[[code for _, code in kept]], numbers[-1] = places, np.nan
    bins, levels = bins_of(numbers, places)[codes], [level for level, _ in kept]
    has_long = len(kept) < len(common)  # Their stand-in hides how many values there are.
    return BinnedFeature(
        feature, numbers[codes], places, places, bins, len(encoded.dictionary) + has_long, levels
    )


def _commonest(counts: Array) -> Array:
    common = np.flatnonzero(counts >= _MIN_OF_A_LEVEL)
    return np.sort(common[np.argsort(-counts[common], kind="stable")[:MAX_LEVELS]])


def _holds_long_codes(column: pa.ChunkedArray) -> bool:
    """Whether a column has repeating integers that a double would round, as hashed names do."""
    if not pa.types.is_int64(column.type):
        return False
    largest = max(abs(end or 0) for end in pc.min_max(column).as_py().values())
    return largest > _EXACT_IN_A_DOUBLE and len(column.unique()) < len(column) / _MIN_OF_A_LEVEL
