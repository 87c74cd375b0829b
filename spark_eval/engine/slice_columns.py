"""The columns to slice by: the table's own, and the bins, periods and expressions of a `Slice`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.assumptions import Learned, Topic
from spark_eval.columns.source import InputColumn, RowCheck, SourceColumns, not_finite
from spark_eval.spark.columns import is_number, is_text, literal, same_name, wrong_type
from spark_eval.spark.exceptions import SPARK_ERRORS, root_cause
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.text_columns import collation_of
from spark_eval.spark.times import TIMES, parse_time, require_time
from spark_eval.spec.slices import Slice
from spark_eval.spec.spec import Spec
from spark_eval.statistics.manifest import SliceColumn, Slicing

Derived = tuple[SliceColumn, str]
"""A slice column and its SQL."""


def derive_slices(source: SourceColumns, spec: Spec) -> tuple[tuple[Slicing, ...], dict[SliceColumn, str]]:
    """The distinct slicings, with the overall one first, and the SQL of their columns."""
    parts = dict.fromkeys(part for slicing in spec.slicings for part in slicing)
    derived = {part: _derive(source, Slice(part) if isinstance(part, str) else part) for part in parts}
    slice_sql: dict[SliceColumn, str] = {}
    for column, sql in derived.values():
        if column not in slice_sql:
            _require_unique_name(column, list(slice_sql))
            slice_sql[column] = source.derive(sql, f"slice_{len(slice_sql)}")
    slicings: dict[frozenset[SliceColumn], Slicing] = {frozenset(): ()}
    for slicing in spec.slicings:
        columns = tuple(dict.fromkeys(derived[part][0] for part in slicing))
        slicings.setdefault(frozenset(columns), columns)
    return tuple(slicings.values()), slice_sql


def _require_unique_name(column: SliceColumn, others: Sequence[SliceColumn]) -> None:
    if any(same_name(column.name, other.name) for other in others):
        raise SparkEvalError(
            f"Two different slices are called {column.name!r}. Give one another name, as in "
            f"se.Slice({column.name!r}, ..., name='{column.name}_2')."
        )


def _derive(source: SourceColumns, part: Slice) -> Derived:
    if part.sql is not None:
        column, sql = _plain_column(_expression(source, part))
        return replace(column, name=part.title, meaning=part.sql), sql
    given = source.take(part.column, "slices")
    if part.bins is not None:
        column, sql = _binned(source, given, part)
    elif part.every is not None:
        column, sql = _by_period(source, given, part.every)
    else:
        column, sql = _plain_column(given)
    return replace(column, name=part.name or given.name), sql


def _plain_column(given: InputColumn) -> Derived:
    column = SliceColumn(given.name, is_number(given.type), given.spelling, collation_of(given.type))
    return column, given.group_sql()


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
    """A column with the index of each row's bin.

    NaN counts as null, though Spark sorts it above all numbers.
    """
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
    """An edge in the column's precision: a float32 value of 0.7 is below the double 0.7."""
    with np.errstate(over="ignore"):
        return literal(float(np.float32(edge)) if isinstance(given.type, T.FloatType) else edge)


def _position(sql: str, edges: Sequence[str], first: int = 0) -> str:
    """SQL for the number of edges at or below the value, as a binary search."""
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
    """A column with the start of each row's period."""
    require_time(given.field, "slices", needs_hours=every == "hour")
    time = given.sql
    if is_text(given.type):
        time = source.derive(parse_time(given.sql))
        fix = "Write it like 2024-01-31 or 2024-01-31 09:30, or convert it with to_timestamp."
        source.checks.append(
            RowCheck(f"{time} IS NULL AND {given.sql} IS NOT NULL", f"{given} is no time", fix)
        )
    spelling, sql = every, f"CAST({time} AS DATE)"
    if every == "hour":
        spelling, sql = "timestamp", f"date_trunc('hour', {time})"
        if isinstance(given.type, T.TimestampNTZType):  # date_trunc would put it in the session's zone
            spelling, sql = every, f"concat(substr(CAST({time} AS STRING), 1, 13), ':00:00')"
    elif every != "day":
        sql = f"trunc({sql}, '{every}')"
    return SliceColumn(given.name, False, spelling, meaning=f"{given.name} by {every}"), sql


_DIGITS = 4  # values are counted by so many of their first digits
_TOLERANCE = 0.1  # of a bin's size: how far an edge may be from its quantile for want of digits
_USUAL_EXPONENTS = range(-4, 13)
_MAX_EXACT_EXPONENT = 22  # of a power of ten that a double holds exactly
_FEW_BINS = 10
_MAX_PASSES = 6  # after a coarse one, each tells four more digits apart, and a double has 17


def edges_topic(part: Slice) -> Topic:
    return ("edges", f"{part.bins} of {part.column}")


def find_quantile_edges(source: SourceColumns, spec: Spec) -> Learned:
    """Find round edges for bins of about equal size, for all slices at once.

    The edges come from counts by leading digits, so the partitioning cannot move them. That takes one pass,
    unless the values differ only in late digits, as times in seconds do.
    """
    pending = [part for part in spec.derived_slices if isinstance(part.bins, int)]
    pending = [part for part in pending if edges_topic(part) not in source.learned]
    centres, edges = dict.fromkeys(pending, 0.0), {}
    # A few bins seldom need the last digit. Their first pass leaves it out, so that the counts fit in the
    # processor's cache.
    coarse = [part for part in pending if int(part.bins) <= _FEW_BINS]  # type: ignore[arg-type]
    for remaining in reversed(range(_MAX_PASSES)):
        if not centres:
            break
        begin_pass("Finding the quantiles")
        counted = _counted(source, centres, coarse)
        for position, part in enumerate(list(centres)):
            cells = counted[counted["pos"] == position].sort_values("least")
            bins = int(part.bins)  # type: ignore[arg-type]
            crowded = cells[(cells["least"] < cells["largest"]) & _holds_an_edge(cells["rows"], bins)]
            if remaining and (crowded["rows"] > max(_TOLERANCE * cells["rows"].sum() / bins, 1)).any():
                centres[part] = (
                    0.0 if part in coarse else float(crowded.sort_values("rows")["least"].iloc[-1])
                )
            else:
                is_single = isinstance(source.take(part.column, "slices").type, T.FloatType)
                edges[edges_topic(part)] = _edges(cells, bins, is_single)
                del centres[part]
        coarse = []
    return edges


def _counted(source: SourceColumns, centres: dict[Slice, float], coarse: Sequence[Slice]) -> pd.DataFrame:
    """Count each column's values by their leading digits, with the `least` and `largest` value of
    each cell.
    """
    values = ", ".join(source.take(part.column, "slices").double_sql() for part in centres)
    rows = source.select().selectExpr(f"posexplode(array({values}))").where(f"NOT {not_finite('col')}")
    # Spark's log10 and pow take longer than all the rest, so the usual magnitudes are looked up.
    powers = [float(f"1e{exponent}") for exponent in _USUAL_EXPONENTS]
    magnitude = (
        f"IF(size >= {literal(powers[0])} AND size < {literal(powers[-1])}, "
        f"{_position('size', list(map(literal, powers[1:-1])), _USUAL_EXPONENTS[0])}, "
        "int(floor(log10(greatest(size, 1e-300D)))))"
    )
    exact_powers = ", ".join(f"1e{exponent}D" for exponent in range(_MAX_EXACT_EXPONENT + 1))
    # Multiplying by an exact power of ten keeps 0.3 at 3000, where dividing by 0.0001 would not.
    digits = "floor(IF(exponent < 0, distance * power, distance / power))"
    rows = (
        rows.selectExpr("*", f"col - array({', '.join(map(literal, centres.values()))})[pos] AS distance")
        .selectExpr("*", "abs(distance) AS size")
        .selectExpr("*", f"{magnitude} - {_DIGITS - 1} AS exponent")
        .selectExpr(
            "*", f"coalesce(get(array({exact_powers}), abs(exponent)), pow(10, abs(exponent))) AS power"
        )
    )
    rows = rows.selectExpr("*", f"int({digits}) AS digits")
    # From 2000 up, the last digit is under half a percent.
    is_coarse = f"array({', '.join(literal(part in coarse) for part in centres)})[pos]"
    cell = f"digits - int({is_coarse}) * int(abs(digits) >= 2000) * pmod(digits, 10)"
    cells = rows.groupBy("pos", "exponent", F.expr(f"{cell} AS digits")).agg(
        F.count(F.lit(1)).alias("rows"), F.min("col").alias("least"), F.max("col").alias("largest")
    )
    return collect_arrow(cells.drop("exponent", "digits")).to_pandas()


def _holds_an_edge(rows: pd.Series, bins: int) -> pd.Series:
    after = rows.cumsum() * bins / rows.sum()
    return np.ceil(after) - 1 > np.floor(after - rows * bins / rows.sum())


def _edges(cells: pd.DataFrame, bins: int, is_single: bool) -> tuple[float, ...]:
    """Put each edge in the gap between cells that is nearest its quantile, so that equal values stay
    together.
    """
    below = cells["rows"].cumsum().to_numpy()
    if len(below) < 2:
        return ()
    ranks = np.arange(1, bins) * below[-1] / bins
    gaps = np.unique(np.searchsorted((below[:-2] + below[1:-1]) / 2, ranks))
    ends = [cells["largest"].to_numpy()[gaps], cells["least"].to_numpy()[gaps + 1]]
    if is_single:  # as the user sees them
        ends = [values.astype(np.float32).astype(str).astype(float) for values in ends]
    return tuple(_roundest(float(low), float(high)) for low, high in zip(*ends, strict=True))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    exact = Decimal(repr(high))
    for exponent in range(math.floor(math.log10(abs(high))), int(exact.as_tuple().exponent), -1):
        rounded = float(exact.quantize(Decimal(1).scaleb(exponent), ROUND_FLOOR))
        if rounded > low:
            return rounded
    return high
