"""Reads the distinct times of the forecasts and the history, and finds the regular step that they are on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, counted, empty_table
from spark_eval.columns.source import not_finite
from spark_eval.spark.arrow import collect_arrow
from spark_eval.spark.columns import find_field, is_number, is_text, literal, quoted, wrong_type
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.times import TIMES, epoch_micros, parse_time
from spark_eval.tasks.forecast.steps import TimeStep, inferred_step, step_of

MAX_TIMES_READ = 100_000  # of each column. Spark checks the others.
_MIN_GAPS = 3  # to show a stride
Clock = Literal["number", "instant", "wall"]


class TimeColumn(NamedTuple):
    table: DataFrame
    field: T.StructField
    role: str

    @classmethod
    def of(cls, table: DataFrame, name: object, role: str) -> TimeColumn:
        field = find_field(table.schema, name, role)
        if not (isinstance(field.dataType, TIMES) or is_number(field.dataType) or is_text(field.dataType)):
            raise wrong_type(field, role, "a date, a timestamp or a number")
        return cls(table, field, role)

    def value_sql(self, clock: Clock) -> str:
        """SQL for the time as a number on this clock; null if it cannot be read."""
        sql, kind = quoted(self.field.name), self.field.dataType
        if clock == "number":
            return f"IF({not_finite(f'double({sql})')}, NULL, double({sql}))"
        if is_text(kind):
            sql, kind = parse_time(sql), T.TimestampType()
        if clock == "wall" and isinstance(kind, T.TimestampType):
            sql = f"from_utc_timestamp({sql}, current_timezone())"
        return epoch_micros(sql, kind)

    def __str__(self) -> str:
        return f"Column {self.field.name!r} ({self.role})"


@dataclass(frozen=True)
class TimeGrid:
    clock: Clock
    step: TimeStep
    first_origin: str  # SQL for a position that no series's past ends before
    last_origin: str | None  # or after
    stride: int  # the greatest common divisor of the gaps, if the step was inferred

    def position_sql(self, column: TimeColumn) -> str:
        return self.step.position_sql(column.value_sql(self.clock))


def timeline_of(time: TimeColumn, cutoff: TimeColumn | None, past: TimeColumn | None, step: Any) -> TimeGrid:
    """Find the step, and check that every time is on it. Only a cutoff may lie between two steps."""
    columns = [column for column in (time, cutoff, past) if column is not None]
    clocks = clocks_of(columns)
    given = step_of(step, clocks == ["number"])
    begin_pass("Reading the times")
    seen = _distinct_times(columns, clocks)
    regular = seen[seen["role"] != (cutoff and cutoff.role)]
    # Days in UTC are uneven on a clock that changes in summer, and that clock's days are uneven in UTC.
    placed = {clock: _aligned_step(given, regular, seen, clock) for clock in clocks}
    values = {clock: np.unique(regular[clock]) for clock in clocks}
    # Of two steps that fit alike, the longer one takes fewer to span the times.
    clock = max(
        placed,
        key=lambda candidate: (
            placed[candidate].is_on_step(regular[candidate].to_numpy()).sum(),
            -np.ptp(placed[candidate].positions(values[candidate])),
        ),
    )
    for column in (time, past) if past else (time,):
        times = seen[seen["role"] == column.role]
        if len(times) > MAX_TIMES_READ or not placed[clock].is_on_step(times[clock].to_numpy()).all():
            _require_on_step(column, clock, placed[clock], was_given=step is not None)
    origins = seen[clock][seen["role"] == (cutoff or time).role]
    first, last = (placed[clock].position_sql(literal(end)) for end in (origins.min(), origins.max()))
    gaps = np.diff(placed[clock].positions(values[clock]))
    stride = int(np.gcd.reduce(gaps)) if step is None and len(gaps) >= _MIN_GAPS else 1
    is_whole = len(origins) <= MAX_TIMES_READ
    return TimeGrid(clock, placed[clock], f"{first} - 1", last if is_whole else None, stride)


def clocks_of(columns: Sequence[TimeColumn]) -> list[Clock]:
    """The ways in which all these columns can be read: as numbers, as instants or as wall-clock times."""
    numbers = [column for column in columns if is_number(column.field.dataType)]
    if others := [column for column in columns if not is_number(column.field.dataType)]:
        if numbers:
            raise SparkEvalError(
                f"{numbers[0]} holds numbers, but {others[0].field.name!r} ({others[0].role}) has type "
                f"{others[0].field.dataType.simpleString()}. Give both as numbers, or both as times."
            )
        are_instants = all(
            is_text(other.field.dataType) or other.field.dataType == T.TimestampType() for other in others
        )
        return ["instant", "wall"] if are_instants else ["wall"]
    return ["number"]


def _distinct_times(columns: Sequence[TimeColumn], clocks: Sequence[Clock]) -> pd.DataFrame:
    """The earliest distinct times of each column, with their `role`, `rows` and value on each clock."""
    each = []
    for column in columns:
        counts = column.table.selectExpr(quoted(column.field.name)).groupBy(quoted(column.field.name)).count()
        values = [f"{column.value_sql(clock)} AS {clock}" for clock in clocks]
        times = counts.toDF(column.field.name, "spark_eval_rows").selectExpr(
            f"{literal(column.role)} AS role", "spark_eval_rows AS rows", *values
        )
        each.append(times.orderBy(clocks[0]).limit(MAX_TIMES_READ + 1))
    table = collect_arrow(reduce(lambda above, below: above.union(below), each))
    seen = table.to_pandas()
    if not (seen["role"] == columns[0].role).any():
        raise empty_table()
    for column in columns:
        if missing := int(seen["rows"][(seen["role"] == column.role) & seen[clocks[0]].isna()].sum()):
            raise SparkEvalError(
                f"{column} is null or no time in {counted(missing, 'row')}. Fix those, or filter them out."
            )
    return seen


def _aligned_step(
    given: TimeStep | None, regular: pd.DataFrame, seen: pd.DataFrame, clock: Clock
) -> TimeStep:
    values = np.unique(regular[clock])
    step = given or inferred_step(values if len(values) > 1 else np.unique(seen[clock]))
    return step.aligned_to(regular[clock].to_numpy(), regular["rows"].to_numpy())


def _require_on_step(column: TimeColumn, clock: Clock, step: TimeStep, was_given: bool) -> None:
    is_off = f"NOT ({step.is_on_step_sql(column.value_sql(clock))})"
    example = f"CAST(min(IF({is_off}, {quoted(column.field.name)}, NULL)) AS STRING)"
    off, rows, first = column.table.selectExpr(f"count_if({is_off})", "count(1)", example).collect()[0]
    if off:
        which = f"the step of {step}" + ("" if was_given else ", which the other times have,")
        raise SparkEvalError(
            f"{column} is off {which} in {off:,} of {rows:,} rows, such as {first}. Round those times, or "
            f"give the true step, as in step={'0.5' if clock == 'number' else repr('15 minutes')}."
        )
