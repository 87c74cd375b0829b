"""The text by which a slice or a dataset is known. Values that differ get texts that differ."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import SparkSession

from spark_eval.spark.columns import literal
from spark_eval.spark.text_columns import respelled_by_collation
from spark_eval.statistics.groups import ONLY_DATASET
from spark_eval.tasks.base.inputs import SourceColumns

_CLOCK_CHANGES = (30, 60, 120)  # in minutes
_DATE_FORMATS = {"month": "yyyy-MM", "quarter": "yyyy-'Q'Q", "year": "yyyy"}


def text_sql(sql: str, spelling: str | None, bins: Sequence[str] = ()) -> str:
    """In the hour that comes twice when the clocks go back, a time has its offset from UTC too."""
    if bins:
        return f"get(array({', '.join(map(literal, bins))}), {sql})"
    if spelling in _DATE_FORMATS:
        return f"date_format({sql}, {literal(_DATE_FORMATS[spelling])})"
    text = f"CAST({sql} AS STRING)"
    if spelling != "timestamp":
        return text
    shifts = [f"{sign} INTERVAL {minutes} MINUTES" for minutes in _CLOCK_CHANGES for sign in "+-"]
    twins = ", ".join(f"CAST({sql} {shift} AS STRING)" for shift in shifts)
    offset = f"replace(date_format({sql}, 'XXX'), 'Z', '+00:00')"
    return f"IF({text} IN ({twins}), concat({text}, {offset}), {text})"


def dataset_text(source: SourceColumns, dataset_column: str | None) -> str:
    """SQL for each row's dataset, as the tables name it."""
    if dataset_column is None:
        return literal(ONLY_DATASET)
    given = source.take(dataset_column, "dataset_column")
    return text_sql(source.derive(given.as_identity()), given.spelling)


def with_one_spelling(spark: SparkSession, table: pa.Table, name: str, collation: str) -> pa.Table:
    """Texts that are equal under their column's collation all become the first of them."""
    texts = sorted(table[name].unique().drop_null().to_pylist())
    respelled = respelled_by_collation(spark, texts, collation)
    if not respelled:
        return table
    values = pa.array([respelled.get(text, text) for text in table[name].to_pylist()], pa.string())
    return table.set_column(table.column_names.index(name), name, values)
