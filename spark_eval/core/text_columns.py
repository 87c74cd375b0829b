"""Text columns in which values that differ are the same to Spark: char(n), and collations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.arrow import collect_arrow, from_arrow
from spark_eval.core.columns import literal, quoted

_PLAIN = "UTF8_BINARY"


def is_padded(field: T.StructField) -> bool:
    """Spark reads a char(n) as text, and keeps the declared type in the metadata."""
    declared = str((field.metadata or {}).get("__CHAR_VARCHAR_TYPE_STRING", ""))
    return isinstance(field.dataType, T.CharType) or declared.startswith(("char(", "array<char("))


def collation_of(kind: T.DataType) -> str | None:
    """None for plain text, and for any other type."""
    collation = getattr(kind, "collation", None)
    return None if collation in (None, _PLAIN) else str(collation)


def plain_text(field: T.StructField, sql: str) -> str:
    """SQL for the text with no padding, and with no collation, so that it compares with any other."""
    return f"rtrim(CAST({sql} AS STRING))" if is_padded(field) else f"CAST({sql} AS STRING)"


def collated(sql: str, collation: str | None) -> str:
    return sql if collation is None else f"({sql} COLLATE {quoted(collation)})"


def replaced(sql: str, replacements: Mapping[str, str]) -> str:
    if not replacements:
        return sql
    pairs = ", ".join(f"{literal(old)}, {literal(new)}" for old, new in replacements.items())
    return f"coalesce(try_element_at(map({pairs}), {sql}), {sql})"


def folded(sql: str, collation: str) -> str:
    """SQL for plain text that is the same for all values that are equal under the collation.

    Spark has no function that gives a language's sort key, so for those it is a window, which shuffles.
    """
    text = f"CAST({sql} AS STRING)"
    if not collation.startswith("UTF8_"):
        return f"min({text}) OVER (PARTITION BY {sql})"
    if "LCASE" in collation:
        # `lower` gives Greek's final sigma, which the collation takes for any other.
        text = f"translate(lower({text}), CAST(X'cf82' AS STRING), CAST(X'cf83' AS STRING))"
    return f"rtrim({text})" if collation.endswith("_RTRIM") else text


def respelled_by_collation(spark: SparkSession, texts: Iterable[str], collation: str) -> dict[str, str]:
    """For each text that equals an earlier one under the collation, the earliest. Spark decides."""
    listed = list(dict.fromkeys(texts))
    table = pa.table({"text": pa.array(listed, pa.string()), "place": pa.array(range(len(listed)), "int64")})
    df = from_arrow(spark, table, T.StructType().add("text", "string").add("place", "long"))
    groups = df.groupBy(F.expr(collated("text", collation))).agg(F.collect_list("place").alias("places"))
    equal = collect_arrow(groups.select("places").where("size(places) > 1"))["places"].to_pylist()
    return {listed[place]: listed[min(places)] for places in equal for place in sorted(places)[1:]}
