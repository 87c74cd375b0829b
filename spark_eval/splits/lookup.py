"""Small tables from the driver, matched with the user's rows without a shuffle."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from spark_eval.spark.columns import literal, quoted
from spark_eval.spark.frames import from_arrow

LOOKED_UP = "__se_found"
_KEY, _START = "__se_lookup_key", "__se_lookup_start"
_MAX_BRANCHES = 4
_MAX_INLINE = 10_000


def with_sql(df: DataFrame, columns: dict[str, str]) -> DataFrame:
    return df.selectExpr("*", *(f"{sql} AS {quoted(name)}" for name, sql in columns.items()))


def local_table(like: DataFrame, columns: dict[str, np.ndarray | pa.Array]) -> DataFrame:
    table = pa.table(columns)
    return from_arrow(like.sparkSession, table, from_arrow_schema(table.schema))


def array_sql(values: np.ndarray) -> str:
    """A constant array of numbers. As one text it parses far faster than as many literals."""
    kind = "DOUBLE" if values.dtype.kind == "f" else "BIGINT"
    return f"CAST(split('{','.join(map(repr, values.ravel().tolist()))}', ',') AS ARRAY<{kind}>)"


def with_lookup(df: DataFrame, key: str, keys: np.ndarray, values: np.ndarray) -> DataFrame:
    """Adds FOUND: an array with the row of `values` whose key equals the SQL `key`, or else null.

    The keys are hashes or small numbers, so their low bits are spread evenly.
    """
    width = values.shape[1]
    if values.size > _MAX_INLINE:
        rows = pa.ListArray.from_arrays(np.arange(0, values.size + 1, width, dtype=np.int32), values.ravel())
        table = local_table(df, {_KEY: keys, LOOKED_UP: rows}).hint("broadcast")
        return df.join(table, F.expr(f"({key}) = {_KEY}"), "left").drop(_KEY)
    if len(keys) <= _MAX_BRANCHES:
        pairs = zip(keys.tolist(), values, strict=True)
        branches = " ".join(f"WHEN {literal(row_key)} THEN {array_sql(row)}" for row_key, row in pairs)
        return with_sql(df, {LOOKED_UP: f"CASE {key} {branches} END"})
    # A hash table in constants, since Spark searches a map from its start, and a join costs a job.
    mask = 2 ** len(keys).bit_length() - 1
    order = np.argsort(keys & mask)
    sizes = np.bincount(keys & mask, minlength=mask + 1)
    start = f"{array_sql(np.cumsum(sizes) - sizes)}[CAST(({key}) & {mask} AS INT)]"
    bucket = f"slice({array_sql(keys[order])}, CAST({_START} AS INT) + 1, {sizes.max()})"
    offsets = f"array(NULL, {', '.join(map(str, range(sizes.max())))})"
    place = f"{_START} + {offsets}[CAST(array_position({bucket}, {key}) AS INT)]"
    row = f"slice({array_sql(values[order])}, CAST(({place}) * {width} + 1 AS INT), {width})"
    return with_sql(with_sql(df, {_START: start}), {LOOKED_UP: row}).drop(_START)
