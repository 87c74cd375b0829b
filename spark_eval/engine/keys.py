"""The check that no key repeats."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import DataFrame

from spark_eval.core.columns import has_column
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.frames import spark_frame
from spark_eval.tasks.base.inputs import SourceColumns
from spark_eval.tasks.base.spec import Spec


def require_unique_keys(df: DataFrame, spec: Spec) -> None:
    """Its own narrow pass, so that the other passes need no shuffle of the rows."""
    if spec.truth is not None:
        _require_unique(spark_frame(spec.truth, "truth"), spec.keys, [], "truth")
    if spec.keys:
        scope = [name for name in (spec.dataset_column, spec.model_column) if name is not None]
        _require_unique(df, spec.keys, [name for name in scope if has_column(df.schema, name)], "the table")


def _require_unique(df: DataFrame, keys: Sequence[str], scope: Sequence[str], table: str) -> None:
    source = SourceColumns(df, set())
    parts = [source.derive(source.take(name, "key").as_identity()) for name in (*keys, *scope)]
    is_null = " OR ".join(f"{part} IS NULL" for part in parts[: len(keys)])
    example = f"concat_ws(', ', {', '.join(f'CAST({part} AS STRING)' for part in parts[: len(keys)])})"
    counted = source.select().groupBy(*dict.fromkeys(parts)).count().where(f"count > 1 OR {is_null}")
    nulls, repeats, first = counted.selectExpr(
        f"sum(IF({is_null}, count, 0))", "count(1)", f"min({example})"
    ).collect()[0]
    if nulls:
        raise SparkEvalError(f"Key {list(keys)} is null in {nulls:,} rows of {table}. Give every row a key.")
    if repeats:
        within = f" for the same {' and '.join(map(repr, scope))}" if scope else ""
        raise SparkEvalError(
            f"Key {list(keys)} repeats in {table}{within}: {repeats:,} of its values, such as {first!r}, "
            "are in several rows. Remove the duplicates, or add a column to key. For rows that belong "
            "together, use cluster=."
        )
