"""A column of classes or of parts, read by the same rule as in an evaluation."""

from __future__ import annotations

from collections.abc import Iterable

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.classes import ClassSpace, with_name
from spark_eval.base.errors import warn
from spark_eval.base.names import look_alike_note
from spark_eval.spark.columns import is_text, quoted
from spark_eval.spark.metadata import names_in_metadata
from spark_eval.spark.text_columns import collation_of, plain_text, replaced, respelled_by_collation

MOST_SPELLINGS = 100_000


def class_name_sql(df: DataFrame, field: T.StructField) -> str:
    """SQL for a text that is the same in all rows of one class. A collated column is read for it."""
    text = plain_text(field, quoted(field.name))
    collation = collation_of(field.dataType)
    if collation is None:
        return text
    found = df.selectExpr(text).dropna().distinct().limit(MOST_SPELLINGS).collect()
    return replaced(text, respelled_by_collation(df.sparkSession, sorted(row[0] for row in found), collation))


def shown_classes(field: T.StructField, texts: Iterable[str]) -> list[str]:
    """For messages: each of Spark ML's indices with its name."""
    space = ClassSpace(False, index_names=tuple(names_in_metadata(field) or ()), holds_indices=True)
    names = {} if is_text(field.dataType) else space.names_of_indices
    return [
        with_name(str(space.find(text)), names) if str(space.find(text)) in names else text for text in texts
    ]


def warn_of_look_alikes(field: T.StructField, texts: Iterable[str | None]) -> None:
    if is_text(field.dataType) and (
        note := look_alike_note(f"Column {field.name!r} (label)", "classes", texts)
    ):
        warn(note)
