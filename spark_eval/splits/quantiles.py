"""Exact order statistics of one column. Spark's approximate ones change with the partitioning."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.spark.columns import literal
from spark_eval.spark.fingerprints import changed_table
from spark_eval.splits.ranks import Grid, histogram, narrow

_MANTISSA = 2**52
_FIRST_BITS = 12


def values_at(df: DataFrame, sql: str, low: float, high: float, ranks: Sequence[int]) -> list[float]:
    """The values of `sql` at these ranks, leaving out nulls. `low` and `high` are its extremes.

    They also give its type: bigint if they are ints, else double, with no NaN or infinity.
    """
    rows = df.selectExpr(f"{sql} AS value").where("value IS NOT NULL")
    whole = isinstance(low, int)
    span = int(high - low) if whole else _ordinal(high) - _ordinal(low)
    rows = (rows if whole else _ordinals(rows)).selectExpr("0L AS stratum", "value")
    cells = histogram(rows, Grid(max(span.bit_length() - _FIRST_BITS, 0)))
    if cells is None or cells.counts.sum() <= max(ranks):
        raise changed_table()
    cells = narrow(rows, cells, np.array(ranks))
    found = cells.prefixes[cells.holding(np.array(ranks))]
    return (found if whole else np.sign(found) * np.abs(found).view(np.float64)).tolist()


def _ordinal(value: float) -> int:
    bits = int(np.float64(abs(value)).view(np.int64))
    return -bits if value < 0 else bits


def _ordinals(rows: DataFrame) -> DataFrame:
    """`_ordinal` in SQL, which has no function for a double's bits. Every step is exact."""
    smallest = literal(sys.float_info.min)
    exponent = f"least(greatest(floor(log2(greatest(abs(value), {smallest}))), -1022), 1023)"
    # The logarithm may be one off beside a power of two, where the spacing of doubles changes.
    steps = (
        f"CASE WHEN scaled >= 2 THEN scaled * {_MANTISSA // 2}L "
        f"WHEN scaled < 1 AND exponent > -1022 THEN (scaled - 1) * {_MANTISSA * 2}L "
        f"ELSE (scaled - 1) * {_MANTISSA}L END"
    )
    bits = f"(exponent + 1023) * {_MANTISSA}L + CAST({steps} AS BIGINT)"
    return (
        rows.selectExpr("value", f"{exponent} AS exponent")
        .selectExpr("*", "abs(value) / power(2, exponent) AS scaled")
        .selectExpr(f"IF(value < 0, -1, 1) * ({bits}) AS value")
    )
