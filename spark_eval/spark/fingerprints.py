"""Each pass reads the table anew. A count and a checksum show whether two passes saw the same rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.columns import quoted
from spark_eval.spark.hashing import value_hash

# With so few bits of each row's hash, the sum cannot overflow even over trillions of rows.
CHECKSUM_BITS = 20


class Fingerprint(NamedTuple):
    rows: int
    checksum: int

    @classmethod
    def total(cls, parts: Iterable[Fingerprint]) -> Fingerprint:
        listed = list(parts)
        return cls(sum(part.rows for part in listed), sum(part.checksum for part in listed))


def row_checksum(values: Iterable[str]) -> str:
    """SQL for what a row adds to the checksum, from the SQL of the values that matter."""
    return f"int(xxhash64({', '.join(dict.fromkeys(values))}) & {2**CHECKSUM_BITS - 1})"


def checksum_of_columns(fields: Iterable[T.StructField]) -> str:
    """Like `row_checksum`, for columns of the user's table, whatever their types."""
    return row_checksum([value_hash([(quoted(field.name), field.dataType) for field in fields], 0)])


def fingerprint_of(df: DataFrame, fields: Iterable[T.StructField]) -> Fingerprint:
    """Count and checksum the rows, in one pass over the table."""
    (totals,) = df.selectExpr("count(1)", f"coalesce(sum({checksum_of_columns(fields)}), 0)").collect()
    return Fingerprint(*totals)


def require_same_rows(first: Fingerprint, second: Fingerprint) -> None:
    if first != second:
        raise changed_table()


def changed_table() -> SparkEvalError:
    return SparkEvalError(
        "The table gave different rows when it was read again, as it can after rand(), limit() or "
        "sample(), or while it is being written to. Write it to storage first, and read it back."
    )
