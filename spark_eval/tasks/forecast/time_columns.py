"""The columns of times in a backtest, its history and its truth, as SQL on one clock."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.source import not_finite
from spark_eval.spark.columns import find_field, is_number, is_text, quoted, wrong_type
from spark_eval.spark.times import TIMES, epoch_micros, parse_time

Clock = Literal["number", "instant", "wall"]


class TimeColumn(NamedTuple):
    """A column of times in one of the user's tables."""

    table: DataFrame
    field: T.StructField
    role: str
    series: str  # SQL for a hash of each row's series

    @classmethod
    def of(cls, table: DataFrame, name: object, role: str, series: str) -> TimeColumn:
        field = find_field(table.schema, name, role)
        if not (isinstance(field.dataType, TIMES) or is_number(field.dataType) or is_text(field.dataType)):
            raise wrong_type(field, role, "a date, a timestamp or a number")
        return cls(table, field, role, series)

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


def stacked(columns: Sequence[TimeColumn], clock: Clock, cutoff: TimeColumn | None = None) -> DataFrame:
    """The `series` and `time` of all these columns' rows. `is_step` is 1, or 0 for a cutoff."""
    each = (
        column.table.selectExpr(
            f"{column.series} AS series",
            f"{column.value_sql(clock)} AS time",
            f"{int(column is not cutoff)} AS is_step",
        )
        for column in columns
    )
    return reduce(lambda above, below: above.union(below), each)
