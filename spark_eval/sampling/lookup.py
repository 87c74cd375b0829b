"""Small tables from the driver, joined to the user's rows without a shuffle."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from spark_eval.columns import literal, quoted
from spark_eval.frames import from_arrow

FOUND = "__se_found"
_KEY = "__se_lookup_key"
# Up to here a CASE expression beats the job that a broadcast costs.
_MOST_INLINE = 32


def with_sql(df: DataFrame, columns: dict[str, str]) -> DataFrame:
    return df.selectExpr("*", *(f"{sql} AS {quoted(name)}" for name, sql in columns.items()))


def local_table(like: DataFrame, columns: dict[str, np.ndarray | pa.Array]) -> DataFrame:
    table = pa.table(columns)
    return from_arrow(like.sparkSession, table, from_arrow_schema(table.schema))


def with_lookup(df: DataFrame, key: str, keys: np.ndarray, values: np.ndarray) -> DataFrame:
    """Adds FOUND: an array with the row of `values` whose key equals the SQL `key`, or else null."""
    if len(keys) <= _MOST_INLINE and values.size <= 2_000:
        branches = " ".join(
            f"WHEN {literal(one)} THEN array({', '.join(map(literal, row))})"
            for one, row in zip(keys.tolist(), values.tolist(), strict=True)
        )
        return with_sql(with_sql(df, {_KEY: key}), {FOUND: f"CASE {_KEY} {branches} END"}).drop(_KEY)
    offsets = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    table = local_table(df, {_KEY: keys, FOUND: pa.ListArray.from_arrays(offsets, values.ravel())})
    return df.join(table.hint("broadcast"), F.expr(f"{key} = {_KEY}"), "left").drop(_KEY)
