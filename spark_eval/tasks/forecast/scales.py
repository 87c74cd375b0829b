"""The error of the seasonal naive forecast over each series's past, by which mase and rmsse are scaled."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.spark.columns import ADDED

SERIES, ORIGIN = f"{ADDED}series", f"{ADDED}origin"
"""A series's hash, and the position of the last time that its forecasts could know."""
SCALES = {"absolute_scale": f"{ADDED}absolute_scale", "squared_scale": f"{ADDED}squared_scale"}
REPEATS = f"{ADDED}repeated_times"
_TOTALS = ("pairs", "absolute", "squared", "repeats")


def with_scales(forecasts: DataFrame, past: DataFrame, season: int, first_origin: str) -> DataFrame:
    """`forecasts` has SERIES and ORIGIN. `past` has `series`, `position` and `value`, null for a gap."""
    origins = forecasts.selectExpr(f"{SERIES} AS series", f"{ORIGIN} AS position").distinct()
    totals = _changes(past, season, first_origin).selectExpr("*", "false AS is_origin")
    both = totals.unionByName(origins.selectExpr("*", "true AS is_origin"), allowMissingColumns=True)
    so_far = [f"sum({name}) OVER (PARTITION BY series ORDER BY position) AS {name}" for name in _TOTALS]
    absolute, squared = SCALES.values()
    scales = both.selectExpr("series", "position", "is_origin", *so_far).where("is_origin")
    scales = scales.selectExpr(
        f"series AS {SERIES}",
        f"position AS {ORIGIN}",
        f"IF(squared > 0, absolute / pairs, NULL) AS {absolute}",
        f"IF(squared > 0, squared / pairs, NULL) AS {squared}",
        f"repeats AS {REPEATS}",
    )
    return forecasts.join(scales, [SERIES, ORIGIN], "left_outer")


def _changes(past: DataFrame, season: int, first_origin: str) -> DataFrame:
    """The totals by series and position. All that lies before the first origin is one row."""
    # In a chain of times that are a season apart, the row before is the lag, unless there is a gap.
    chains = past.selectExpr("*", f"xxhash64(series, pmod(position, {season})) AS chain")
    before = "OVER (PARTITION BY chain ORDER BY position)"
    steps = chains.selectExpr(
        "series",
        "position",
        f"position - lag(position) {before} AS gap",
        f"value - lag(value) {before} AS change",
    )
    change = f"IF(gap = {season}, change, NULL)"
    totals = (f"count({change})", f"sum(abs({change}))", f"sum({change} * {change})", "count_if(gap = 0)")
    return steps.groupBy("series", F.expr(f"greatest(position, {first_origin}) AS position")).agg(
        *(F.expr(f"{sql} AS {name}") for name, sql in zip(_TOTALS, totals, strict=True))
    )
