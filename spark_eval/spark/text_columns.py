"""Comparing and joining text columns in which Spark treats different values as equal: char(n), and
collations.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import pyarrow as pa
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.columns import column, is_number, is_text, literal, quoted
from spark_eval.spark.frames import collect_arrow, from_arrow
from spark_eval.spark.hashing import FLOATS

_PLAIN = "UTF8_BINARY"


def is_padded(field: T.StructField) -> bool:
    """Spark reads a char(n) as text, and keeps the declared type in the metadata."""
    declared = str((field.metadata or {}).get("__CHAR_VARCHAR_TYPE_STRING", ""))
    return isinstance(field.dataType, T.CharType) or declared.startswith(("char(", "array<char("))


def collation_of(kind: T.DataType) -> str | None:
    """The name of a text type's collation. None for plain text, and for any other type."""
    collation = getattr(kind, "collation", None)
    return None if collation in (None, _PLAIN) else str(collation)


def plain_text(field: T.StructField, sql: str) -> str:
    """SQL for the text without padding or collation, so that it can be compared with any other text."""
    return f"rtrim(CAST({sql} AS STRING))" if is_padded(field) else f"CAST({sql} AS STRING)"


def collated(sql: str, collation: str | None) -> str:
    return sql if collation is None else f"({sql} COLLATE {quoted(collation)})"


def replaced(sql: str, replacements: Mapping[str, str]) -> str:
    """SQL that replaces whole values, given as {old: new}."""
    if not replacements:
        return sql
    pairs = ", ".join(f"{literal(old)}, {literal(new)}" for old, new in replacements.items())
    return f"coalesce(try_element_at(map({pairs}), {sql}), {sql})"


def folded(sql: str, collation: str) -> str:
    """SQL for plain text that is the same for all values that are equal under the collation.

    Spark has no function for a language's sort key, so those collations take a window, which shuffles.
    """
    text = f"CAST({sql} AS STRING)"
    if not collation.startswith("UTF8_"):
        return f"min({text}) OVER (PARTITION BY {sql})"
    if "LCASE" in collation:
        # `lower` gives Greek's final sigma, which the collation takes for any other.
        text = f"translate(lower({text}), CAST(X'cf82' AS STRING), CAST(X'cf83' AS STRING))"
    return f"rtrim({text})" if collation.endswith("_RTRIM") else text


def respelled_by_collation(spark: SparkSession, texts: Iterable[str], collation: str) -> dict[str, str]:
    """Map each text to the earliest one that equals it under the collation. Spark does the comparing."""
    listed = list(dict.fromkeys(texts))
    table = pa.table({"text": pa.array(listed, pa.string()), "place": pa.array(range(len(listed)), "int64")})
    df = from_arrow(spark, table, T.StructType().add("text", "string").add("place", "long"))
    groups = df.groupBy(F.expr(collated("text", collation))).agg(F.collect_list("place").alias("places"))
    equal = collect_arrow(groups.select("places").where("size(places) > 1"))["places"].to_pylist()
    return {listed[place]: listed[min(places)] for places in equal for place in sorted(places)[1:]}


def collation_of_key(left: T.StructField, right: T.StructField) -> str | None:
    """The collation to join two key columns under: that of either side, if it has one."""
    return collation_of(left.dataType) or collation_of(right.dataType)


def join_key(field: T.StructField, other: T.StructField) -> Column:
    """The column `field`, prepared for a join with `other`."""
    if not is_text(field.dataType):
        return column(field.name)
    return F.expr(collated(plain_text(field, quoted(field.name)), collation_of_key(field, other)))


def are_joinable(left: T.DataType, right: T.DataType) -> bool:
    """Whether Spark compares the two types without a cast that could make different values equal."""
    types = (left, right)
    numbers = all(is_number(kind) and not isinstance(kind, FLOATS) for kind in types)
    texts = all(map(is_text, types)) and len(set(map(collation_of, types)) - {None}) <= 1
    return left == right or numbers or texts


def require_joinable(left: T.StructField, right: T.StructField, table: str = "truth") -> None:
    if not are_joinable(left.dataType, right.dataType):
        raise SparkEvalError(
            f"Key {left.name!r} has type {left.dataType.simpleString()} beside the predictions and "
            f"{right.dataType.simpleString()} in {table}, so keys that differ could match. Cast one of them."
        )
