"""The slice columns of a plan: the table's own, and those that a `Slice` makes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.engine.quantile_bins import edges_topic
from spark_eval.spark.columns import is_number, is_text, literal, same_name, wrong_type
from spark_eval.spark.exceptions import SPARK_ERRORS, root_cause
from spark_eval.spark.hashing import TIMES
from spark_eval.spark.text_columns import collation_of
from spark_eval.statistics.manifest import SliceColumn, Slicing
from spark_eval.tasks.base.inputs import InputColumn, RowCheck, SourceColumns
from spark_eval.tasks.base.slices import Slice
from spark_eval.tasks.base.spec import Spec

Derived = tuple[SliceColumn, str]
"""A slice column and its SQL."""


def derive_slices(source: SourceColumns, spec: Spec) -> tuple[tuple[Slicing, ...], dict[SliceColumn, str]]:
    """The slicings, each once and the overall one first, and the SQL of their columns."""
    parts = dict.fromkeys(part for slicing in spec.slicings for part in slicing)
    derived = {part: _derive(source, Slice(part) if isinstance(part, str) else part) for part in parts}
    slice_sql: dict[SliceColumn, str] = {}
    for column, sql in derived.values():
        if column not in slice_sql:
            _require_own_name(column, list(slice_sql))
            slice_sql[column] = source.derive(sql, f"slice_{len(slice_sql)}")
    slicings: dict[frozenset[SliceColumn], Slicing] = {frozenset(): ()}
    for slicing in spec.slicings:
        columns = tuple(dict.fromkeys(derived[part][0] for part in slicing))
        slicings.setdefault(frozenset(columns), columns)
    return tuple(slicings.values()), slice_sql


def _require_own_name(column: SliceColumn, others: Sequence[SliceColumn]) -> None:
    if any(same_name(column.name, other.name) for other in others):
        raise SparkEvalError(
            f"Two different slices are called {column.name!r}. Give one another name, as in "
            f"se.Slice({column.name!r}, ..., name='{column.name}_2')."
        )


def _derive(source: SourceColumns, part: Slice) -> Derived:
    if part.sql is not None:
        column, sql = _as_it_stands(_expression(source, part))
        return replace(column, name=part.title, meaning=part.sql), sql
    given = source.take(part.column, "slices")
    if part.bins is not None:
        column, sql = _binned(source, given, part)
    elif part.every is not None:
        column, sql = _by_period(source, given, part.every)
    else:
        column, sql = _as_it_stands(given)
    return replace(column, name=part.name or given.name), sql


def _as_it_stands(given: InputColumn) -> Derived:
    column = SliceColumn(given.name, is_number(given.type), given.spelling, collation_of(given.type))
    return column, given.as_identity()


def _expression(source: SourceColumns, part: Slice) -> InputColumn:
    try:
        expression = F.expr(str(part.sql))
        # A filter refuses what is no value of one row: an aggregate, a window or an explode.
        _ = source.df.where(expression.isNull()).select("*").schema
    except SPARK_ERRORS as error:
        raise SparkEvalError(
            f"The sql of slice {part.title!r}, {part.sql!r}, is no expression on one row of the table: "
            f"{root_cause(error)}"
        ) from None
    return source.take_expression(expression.alias(part.title), "slices")


def _binned(source: SourceColumns, given: InputColumn, part: Slice) -> Derived:
    """Its rows hold their bin's position. NaN goes with null, where Spark would put it in the top bin."""
    if not is_number(given.type):
        fix = (
            "For periods of time, use every= instead." if isinstance(given.type, TIMES) else "Cast it first."
        )
        raise wrong_type(given.field, "slices", "a number, to be cut into bins", fix)
    if isinstance(part.bins, int):
        edges = source.learned.get(edges_topic(part), ())
        meaning = f"{given.name} in {part.bins} bins of about equal size"
        if len(edges) + 1 < part.bins:
            meaning = f"{given.name} in {len(edges) + 1} of the {part.bins} bins asked for, as values repeat"
    else:
        edges, meaning = tuple(part.bins or ()), f"{given.name} in bins"
    missing = f"isnan({given.sql})" if isinstance(given.type, T.FloatType | T.DoubleType) else "false"
    position = _position(given.sql, [_in_type_of(given, edge) for edge in edges])
    column = SliceColumn(given.name, False, "bins", bins=_bin_names(edges), meaning=meaning)
    return column, f"IF({given.sql} IS NULL OR {missing}, NULL, {position})"


def _in_type_of(given: InputColumn, edge: float) -> str:
    """A float32 value of 0.7 is below the double 0.7, but the user sees the same number."""
    with np.errstate(over="ignore"):
        return literal(float(np.float32(edge)) if isinstance(given.type, T.FloatType) else edge)


def _position(sql: str, edges: Sequence[str], first: int = 0) -> str:
    """How many of the edges are at or below the value, by halving."""
    if not edges:
        return str(first)
    half = len(edges) // 2
    below, above = _position(sql, edges[:half], first), _position(sql, edges[half + 1 :], first + half + 1)
    return f"IF({sql} < {edges[half]}, {below}, {above})"


def _bin_names(edges: Sequence[float]) -> tuple[str, ...]:
    texts = [repr(edge + 0).removesuffix(".0") for edge in edges]
    if not texts:
        return ("all",)
    return (f"< {texts[0]}", *(f"[{low}, {high})" for low, high in pairwise(texts)), f">= {texts[-1]}")


def _by_period(source: SourceColumns, given: InputColumn, every: str) -> Derived:
    """Its rows hold their period's start."""
    time = given.sql
    if is_text(given.type):
        time = source.derive(f"try_cast({given.sql} AS TIMESTAMP)")
        fix = "Write it like 2024-01-31 or 2024-01-31 09:30, or convert it with to_timestamp."
        source.checks.append(
            RowCheck(f"{time} IS NULL AND {given.sql} IS NOT NULL", f"{given} is no time", fix)
        )
    elif not isinstance(given.type, TIMES):
        raise wrong_type(
            given.field, "slices", "a timestamp or a date", "Convert it, as with timestamp_seconds."
        )
    spelling, sql = every, f"CAST({time} AS DATE)"
    if every == "hour":
        if isinstance(given.type, T.DateType):
            raise wrong_type(given.field, "slices", "a timestamp, to have hours", "Use every='day'.")
        spelling, sql = "timestamp", f"date_trunc('hour', {time})"
        if isinstance(given.type, T.TimestampNTZType):  # date_trunc would put it in the session's zone
            spelling, sql = every, f"concat(substr(CAST({time} AS STRING), 1, 13), ':00:00')"
    elif every != "day":
        sql = f"trunc({sql}, '{every}')"
    return SliceColumn(given.name, False, spelling, meaning=f"{given.name} by {every}"), sql
