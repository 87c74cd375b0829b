"""The scales of mase and rmsse: how much each series changed over a season, up to each cutoff."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.columns import ADDED, literal
from spark_eval.statistics.measures import ROWS, Term
from spark_eval.statistics.rollup import Rollup
from spark_eval.tasks.forecast.timeline import Timeline

SERIES, ORIGIN = f"{ADDED}series", f"{ADDED}origin"
"""A series's hash, and the position of the last time that its forecasts could know."""
SCALES = {name: f"{ADDED}{name}" for name in ("absolute_scale", "squared_scale", "gap_share", "least_count")}
"""The column of each field that describes a row's history."""
GAP_SHARE = Term("share_of_gaps", "coalesce({gap_share}, 0D)")
LEAST_COUNT = Term("least_past_count", "{least_count}", "least")
# Counts that reach down to 1 and never to 0 have probably lost their zeros.
_MAX_GAPS, _MAX_GAPS_OF_COUNTS = 0.25, 0.05
REPEATS = f"{ADDED}repeated_times"

POOL = (SERIES, ORIGIN)
_TOTALS = ("pairs", "absolute", "squared", "repeats", "steps_spanned", "steps_present")


def with_scales(
    forecasts: DataFrame, past: DataFrame, season: int, timeline: Timeline, rounding: float
) -> DataFrame:
    """Add the error of the seasonal naive forecast over each series's history up to its cutoff.

    `forecasts` has SERIES and ORIGIN. `past` has `series`, `position` and `value`, which is null where it
    is unknown. A change below `rounding` times the value is none.
    """
    origins = forecasts.selectExpr(f"{SERIES} AS series", f"{ORIGIN} AS position").distinct()
    totals = _changes(past, season, timeline.first_origin, rounding).selectExpr("*", "false AS is_origin")
    both = totals.unionByName(origins.selectExpr("*", "true AS is_origin"), allowMissingColumns=True)
    so_far = [f"sum({name}) OVER (PARTITION BY series ORDER BY position) AS {name}" for name in _TOTALS]
    so_far.append("min(least_count) OVER (PARTITION BY series ORDER BY position) AS least_count")
    absolute, squared, gap_share, least_count = SCALES.values()
    steps_expected = f"steps_spanned * {literal(timeline.expected_share)}"
    scales = both.selectExpr("series", "position", "is_origin", *so_far).where("is_origin")
    scales = scales.selectExpr(
        f"series AS {SERIES}",
        f"position AS {ORIGIN}",
        f"IF(squared > 0, absolute / pairs, NULL) AS {absolute}",
        f"IF(squared > 0, squared / pairs, NULL) AS {squared}",
        f"1 - try_divide(steps_present, {steps_expected}) AS {gap_share}",
        f"least_count AS {least_count}",
        f"repeats AS {REPEATS}",
    )
    return forecasts.join(scales, [SERIES, ORIGIN], "left_outer")


def _changes(past: DataFrame, season: int, first_origin: str, rounding: float) -> DataFrame:
    """The sums of seasonal differences by series and position.

    All rows before the first origin become one.
    """
    # Among the times of one phase of the season, the previous row is the seasonal lag, unless there is a gap.
    chains = past.selectExpr("*", f"xxhash64(series, pmod(position, {season})) AS chain")
    before = "OVER (PARTITION BY chain ORDER BY position)"
    steps = chains.selectExpr(
        "series",
        "position",
        "value",
        f"position - lag(position) {before} AS gap",
        f"value - lag(value) {before} AS change",
    )
    change = f"IF(abs(change) <= {literal(rounding)} * abs(value), 0D, change)"
    steps = steps.selectExpr("*", f"IF(gap = {season}, {change}, NULL) AS lagged")
    totals = ["count(lagged)", "sum(abs(lagged))", "sum(lagged * lagged)", "count_if(gap = 0)"]
    totals += [f"sum(gap) / {season}", "count(gap)"]
    return steps.groupBy("series", F.expr(f"greatest(position, {first_origin}) AS position")).agg(
        *(F.expr(f"{sql} AS {name}") for name, sql in zip(_TOTALS, totals, strict=True)),
        F.expr("min(IF(value != rint(value), 0D, value)) AS least_count"),
    )


def require_few_gaps(rollup: Rollup) -> None:
    """A scale skips the changes across a gap, which is right only if gaps do not depend on the values."""
    rollup = rollup.with_unlabelled()
    if not rollup.has(GAP_SHARE):
        return
    share = rollup.total(GAP_SHARE).sum() / rollup.count(ROWS)
    are_counts = rollup.total(LEAST_COUNT).min() == 1
    if share > (_MAX_GAPS_OF_COUNTS if are_counts else _MAX_GAPS):
        raise SparkEvalError(
            f"history has no row for about {share:.0%} of its series' times, so the scale of mase and rmsse "
            "is unknown. Give each series a row for every time, as by a left join from all series and "
            "times: with 0 where nothing happened, or with null where the value is unknown. If the series "
            "have another step, give it in step=, or pass step='observed'."
        )
