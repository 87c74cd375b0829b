"""The split that holds out each group's latest rows, as recommenders are often tested."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.arguments import whole_number
from spark_eval.base.errors import SparkEvalError, counted, warn
from spark_eval.spark.columns import ADDED, Names, literal, quoted
from spark_eval.spark.hashing import content_hash, identity_fields
from spark_eval.splits.cutoffs import refuse_nulls
from spark_eval.splits.leak_guards import require_stable_columns
from spark_eval.splits.lookup import with_sql
from spark_eval.splits.time_axis import TimeAxis, position_sql

_RANK, _TWINS = f"{ADDED}rank", f"{ADDED}twins"


def counts_of(last: Any, names: Sequence[str]) -> list[int]:
    """For each part but the first."""
    counts = list(last) if isinstance(last, list | tuple) else [last] * (len(names) - 1)
    if len(counts) != len(names) - 1:
        raise SparkEvalError(
            f"last must be a number, or a list of one for each of {list(names[1:])}, not {last!r}."
        )
    return [whole_number("last", count, 1) for count in counts]


def with_last_rows(
    axis: TimeAxis, names: Sequence[str], counts: Sequence[int], group: Names, key: Names, output_column: str
) -> DataFrame:
    df = axis.df
    groups, keys = identity_fields(df.schema, group, "group"), identity_fields(df.schema, key, "key")
    if not groups:
        raise SparkEvalError("last holds out the latest rows of each group. Name its column with group=.")
    require_stable_columns(df, groups, "group")
    require_stable_columns(df, keys or df.schema.fields, "key" if keys else None)
    axis.extent()
    refuse_nulls(df, groups, "group")
    refuse_nulls(df, keys, "key")
    # Rows that are alike in every column may swap places, and nobody can tell.
    order = [position_sql(axis.field), *(_names(keys) or [content_hash(df.schema, 0)])]
    window = f"OVER (PARTITION BY {', '.join(_names(groups))} ORDER BY {' DESC, '.join(order)} DESC)"
    ranked = df.selectExpr("*", f"row_number() {window} AS {_RANK}", f"rank() {window} AS {_TWINS}")
    _describe(ranked, axis, groups, sum(counts), bool(keys), names[0])
    latest_first = zip(itertools.accumulate(reversed(counts)), reversed(names), strict=False)
    branches = " ".join(f"WHEN {_RANK} <= {end} THEN {literal(name)}" for end, name in latest_first)
    return with_sql(ranked, {output_column: f"CASE {branches} ELSE {literal(names[0])} END"}).drop(
        _RANK, _TWINS
    )


def _names(fields: Sequence[T.StructField]) -> list[str]:
    return [quoted(field.name) for field in fields]


def _describe(
    ranked: DataFrame,
    axis: TimeAxis,
    groups: Sequence[T.StructField],
    held: int,
    has_key: bool,
    first_part: str,
) -> None:
    at = position_sql(axis.field)
    count, trained, twins, last_trained, first_held = ranked.selectExpr(
        f"count_if({_RANK} = 1)",
        f"count_if({_RANK} = {held + 1})",
        f"count_if({_RANK} != {_TWINS})",
        f"max(IF({_RANK} > {held}, {at}, NULL))",
        f"min(IF({_RANK} <= {held}, {at}, NULL))",
    ).collect()[0]
    if has_key and twins:
        raise SparkEvalError(
            f"The key must be unique, but {counted(twins, 'row has', 'rows have')} the group, the time and "
            "the key of another. Add a column to key, or leave it out."
        )
    if trained and last_trained > first_held:
        warn(
            f"Other groups' later rows stay in {first_part!r}, so a model can learn from what happened "
            "after a row that is held out, such as what became popular. To rule that out, split by time "
            "alone."
        )
    if trained < count:
        warn(
            f"{count - trained:,} of {counted(count, 'group')} by {[field.name for field in groups]} have at "
            f"most {counted(held, 'row')}, and so none in {first_part!r}."
        )
