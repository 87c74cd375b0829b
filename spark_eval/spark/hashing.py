"""Hashes of rows: for splits and buckets, and as checksums that show whether two passes saw the same rows.

Users' splits depend on the hash, so it must never change. It is Spark's `xxhash64` over a salt and then each
value in a canonical form. That form depends on the value alone, and not on the width of its type, the
session's time zone, ANSI mode or the Spark version. Every argument seeds the hash of the next, so ("ab", "c")
and ("a", "bc") differ.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.arguments import whole_number
from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.columns import Names, find_field, is_text, literal, name_list, quoted, wrong_type
from spark_eval.spark.times import TIMES, epoch_micros

FLOATS = T.FloatType | T.DoubleType
_EXACT = T.IntegralType | T.DecimalType | T.BooleanType | T.BinaryType | TIMES


def salt(purpose: str, seed: int, output_column: str = "") -> int:
    """A salt that makes the hashes for different purposes, seeds and output columns independent."""
    text = f"{purpose}\0{whole_number('seed', seed)}\0{output_column.lower()}"
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big", signed=True)


def identity_fields(schema: T.StructType, names: Names, role: str) -> list[T.StructField]:
    """The fields of a key or a group. Types whose equality depends on rounding are refused."""
    fields = [find_field(schema, name, role) for name in name_list(names, role)]
    for field in fields:
        if not (isinstance(field.dataType, _EXACT) or is_text(field.dataType)):
            fix = "Cast it to bigint or string: an identity must not depend on rounding or layout."
            raise wrong_type(field, role, "an integer, decimal, text, date or timestamp", fix)
    return fields


def any_null(fields: Sequence[T.StructField]) -> str:
    return " OR ".join(f"{quoted(field.name)} IS NULL" for field in fields) or "FALSE"


def identity_hash(fields: Sequence[T.StructField], salted: int) -> str:
    """SQL for the hash of a key or a group, whose columns hold no nulls."""
    return present_hash([(quoted(field.name), field.dataType) for field in fields], salted)


def present_hash(values: Sequence[tuple[str, T.DataType]], salted: int) -> str:
    """SQL for the hash of values that are never null, each given as (SQL, type)."""
    forms = [form for sql, kind in values for form in _canonical_forms(sql, kind, 0)]
    return f"xxhash64({literal(salted)}, {', '.join(forms)})"


def value_hash(values: Sequence[tuple[str, T.DataType]], salted: int) -> str:
    """SQL for the hash of values that are given as (SQL, type). Null hashes like any other value."""
    return (
        f"xxhash64({', '.join([literal(salted), *(_nullable_forms(sql, kind, 0) for sql, kind in values)])})"
    )


def content_hash(schema: T.StructType, salted: int) -> str:
    """SQL for the hash of whole rows, whatever the order of their columns."""
    names = sorted(schema.names, key=lambda name: (name.lower(), name))
    ordered = [find_field(schema, name, "hashed, as there is no key") for name in names]
    return value_hash([(quoted(field.name), field.dataType) for field in ordered], salted)


def _nullable_forms(sql: str, kind: T.DataType, depth: int) -> str:
    # xxhash64 skips nulls, so without the flag (1, null) and (null, 1) would agree.
    return ", ".join([f"{sql} IS NULL", *_canonical_forms(sql, kind, depth)])


def _canonical_forms(sql: str, kind: T.DataType, depth: int) -> list[str]:
    """The arguments of xxhash64 for one value. Those that do not apply to it are null, and so skipped."""
    if isinstance(kind, T.IntegralType | T.BooleanType):
        return [f"CAST({sql} AS BIGINT)"]
    if isinstance(kind, T.DecimalType):
        whole = f"try_cast(floor({sql}) AS BIGINT)"
        return [
            whole,
            f"IF({whole} IS NULL, CAST(floor({sql}) AS STRING), NULL)",
            f"CAST(nullif({sql} % 1, 0) AS DECIMAL(38, 38))",
        ]
    if isinstance(kind, FLOATS):
        is_whole = f"rint({sql}) = {sql} AND abs({sql}) < 9E18"
        return [
            f"CAST(IF({is_whole}, {sql}, NULL) AS BIGINT)",
            f"CAST(IF({is_whole}, NULL, {sql}) AS DOUBLE)",
        ]
    if isinstance(kind, TIMES):
        return [epoch_micros(sql, kind)]
    if is_text(kind):
        # Spark versions disagree on how to hash collated text. Plain text hashes as its bytes.
        plain = getattr(kind, "collation", "UTF8_BINARY") == "UTF8_BINARY"
        return [sql if plain else f"CAST({sql} AS BINARY)"]
    if isinstance(kind, T.BinaryType | T.UserDefinedType):
        return [sql]
    if isinstance(kind, T.StructType):
        return [
            _nullable_forms(f"{sql}.{quoted(field.name)}", field.dataType, depth) for field in kind.fields
        ]
    item = f"__se_item{depth}"
    if isinstance(kind, T.ArrayType):
        return [f"transform({sql}, {item} -> xxhash64({_nullable_forms(item, kind.elementType, depth + 1)}))"]
    if isinstance(kind, T.MapType):
        entry = T.StructType().add("key", kind.keyType).add("value", kind.valueType)
        return [f"array_sort({_canonical_forms(f'map_entries({sql})', T.ArrayType(entry), depth)[0]})"]
    return [f"CAST({sql} AS STRING)"]


# With so few bits of each row's hash, the sum cannot overflow even over trillions of rows.
CHECKSUM_BITS = 20


class Fingerprint(NamedTuple):
    """A row count and a checksum. Each pass reads the table anew, and two that saw the same rows agree on
    these.
    """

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
