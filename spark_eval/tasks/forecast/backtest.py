"""Adds to each forecast its horizon, its label from `truth`, and the scales of mase and rmsse."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.arguments import whole_number
from spark_eval.base.errors import SparkEvalError, counted
from spark_eval.columns.source import RowCheck, describe_row_sql, not_finite
from spark_eval.metrics.forecast import SCALED
from spark_eval.metrics.registry import find_metric
from spark_eval.spark.columns import (
    ADDED,
    column,
    find_field,
    has_column,
    is_number,
    is_text,
    mentioned,
    name_list,
    quoted,
    same_name,
    wrong_type,
)
from spark_eval.spark.hashing import any_null, present_hash
from spark_eval.spark.text_columns import collated, collation_of_key, folded, plain_text, require_joinable
from spark_eval.spec.spec import DEFAULT_METRICS, Spec
from spark_eval.tasks.forecast.timeline import TimeColumn, TimeGrid, clocks_of, timeline_of
from spark_eval.tasks.task import Units, task_frame, unmatched

HORIZON = "horizon"
STEP, SEASON = "step", "season"  # among the settings
_LONGEST_SEASON = 10**9
_ACTUALS = f"{ADDED}actuals"


def with_horizons(df: DataFrame, spec: Spec) -> Units:
    """The forecasts as units, with the checks on their times."""
    if spec.time is None:
        raise SparkEvalError("A forecast needs time=: the column of the time that each row is about.")
    series = [find_field(df.schema, name, "series") for name in name_list(spec.series, "series")]
    time = TimeColumn.of(df, spec.time, "time")
    cutoff = None if spec.cutoff is None else TimeColumn.of(df, spec.cutoff, "cutoff")
    season = whole_number("season", 1 if spec.season is None else spec.season, 1, _LONGEST_SEASON)
    history = None if spec.history is None else task_frame(spec.history, spec, "history")
    truth = None if spec.truth is None else task_frame(spec.truth, spec, "truth")
    past = None if history is None else TimeColumn.of(history, spec.time, "time, in history")
    spec = _spec_of_units(spec, series, time, cutoff)
    timeline = timeline_of(time, cutoff, past, spec.step)

    rows = df.selectExpr("*", f"{_series_hash(series, series)} AS {SERIES}")
    rows = rows.selectExpr("*", f"{_origin(timeline, time, cutoff, spec)} AS {ORIGIN}")
    if not has_column(df.schema, HORIZON):
        rows = rows.selectExpr("*", f"{timeline.position_sql(time)} - {ORIGIN} AS {HORIZON}")
    example = describe_row_sql({name: quoted(name) for name in spec.keys})
    checks = [] if cutoff is None else [_after_cutoff(timeline, time, cutoff, example)]
    settings = {STEP: str(timeline.step)}
    if past is not None and _needs_scales(spec):
        values = _past_values(past, series, spec.label, timeline)
        rows = with_scales(rows, values, season, timeline.first_origin)
        fix = "history needs one row for each series and time. Add them up, or add a column to series=."
        checks.append(
            RowCheck(f"{REPEATS} > 0", "The series has a time twice in history", fix, example=example)
        )
        settings[SEASON] = counted(season, "step")
    if truth is not None:
        rows = _with_actuals(rows, truth, series, time, spec.label)
        checks += _checks_of_actuals(spec, example)
    return Units(
        rows,
        replace(spec, truth=None),
        keyed=df,
        key_advice="Remove the duplicates, or name what tells them apart in series= or cutoff=.",
        checks=checks,
        settings=settings,
        notes=list(_notes(df, spec, timeline, SEASON in settings)),
    )


def _spec_of_units(
    spec: Spec, series: Sequence[T.StructField], time: TimeColumn, cutoff: TimeColumn | None
) -> Spec:
    """The spec with the key, the clusters and the slices that a forecast implies."""
    names, cutoffs = [field.name for field in series], [] if cutoff is None else [cutoff.field.name]
    if spec.keys:
        raise SparkEvalError("A forecast is identified by its series, time and cutoff. Leave key out.")
    # The errors of one series go together, and so do those of one cutoff.
    cluster = spec.clusters or names or cutoffs
    if (spec.confidence is not None or spec.is_always_tested) and not cluster:
        raise SparkEvalError(
            "The errors of a series go together, so intervals need series=, cutoff=, or in cluster= a column "
            "that marks long stretches of time."
        )
    return replace(
        spec,
        key=[*names, time.field.name, *cutoffs],
        cluster=cluster,
        slices=[*spec.slicings, [HORIZON]] if spec.curves and cutoff else spec.slices,
        time=None if is_number(time.field.dataType) else spec.time,  # Numbers give no period.
    )


def _needs_scales(spec: Spec) -> bool:
    names = [getattr(entry, "like", entry) for entry in spec.metric_entries]
    definitions = [find_metric(name) for name in names if isinstance(name, str)]
    return DEFAULT_METRICS in names or any(SCALED in metric.terms for metric in definitions if metric)


def _series_hash(fields: Sequence[T.StructField], others: Sequence[T.StructField]) -> str:
    """SQL for a hash of the series's columns, which is the same in two tables whatever their
    integer types.
    """
    values = []
    for field, other in zip(fields, others, strict=True):
        sql = quoted(field.name)
        if is_text(field.dataType):
            sql, collation = plain_text(field, sql), collation_of_key(field, other)
            sql = sql if collation is None else folded(collated(sql, collation), collation)
        values.append((sql, T.StringType() if is_text(field.dataType) else field.dataType))
    return present_hash(values, 0) if values else "0L"


def _origin(timeline: TimeGrid, time: TimeColumn, cutoff: TimeColumn | None, spec: Spec) -> str:
    """SQL for the position of the cutoff. Without one, it is the step before the series's first forecast."""
    if cutoff is not None:
        return timeline.position_sql(cutoff)
    datasets = [name for name in [spec.dataset_column] if name and has_column(time.table.schema, name)]
    window = f"PARTITION BY {', '.join([SERIES, *map(quoted, datasets)])}"
    return f"min({timeline.position_sql(time)}) OVER ({window}) - 1"


def _after_cutoff(timeline: TimeGrid, time: TimeColumn, cutoff: TimeColumn, example: str) -> RowCheck:
    return RowCheck(
        f"{time.value_sql(timeline.clock)} <= {cutoff.value_sql(timeline.clock)}",
        f"{time} is at or before its cutoff",
        "The cutoff is the last time that the model saw, so such a row is no forecast. Filter those rows "
        "out. If your cutoff is the first time that is forecast, move it one step back.",
        example=example,
    )


def _series_in(table: DataFrame, series: Sequence[T.StructField], name: str) -> list[T.StructField]:
    fields = [find_field(table.schema, field.name, f"series, in {name}") for field in series]
    for ours, theirs in zip(series, fields, strict=True):
        require_joinable(ours, theirs, name)
    return fields


def _past_values(
    past: TimeColumn, series: Sequence[T.StructField], label: str, timeline: TimeGrid
) -> DataFrame:
    """The history as the columns `series`, `position` and `value`."""
    past_series, given = (
        _series_in(past.table, series, "history"),
        find_field(past.table.schema, label, "label, in history"),
    )
    if not is_number(given.dataType):
        raise wrong_type(given, "label, in history", "a number")
    value = f"double({quoted(given.name)})"
    values = past.table.where(f"NOT ({any_null(past_series)})").selectExpr(
        f"{_series_hash(past_series, series)} AS series",
        f"{timeline.position_sql(past)} AS position",
        f"IF({not_finite(value)}, NULL, {value}) AS value",
    )
    return values if timeline.last_origin is None else values.where(f"position <= {timeline.last_origin}")


def _with_actuals(
    rows: DataFrame, truth: DataFrame, series: Sequence[T.StructField], time: TimeColumn, label: str
) -> DataFrame:
    """Join the label from `truth`, and any other of its columns that the forecasts lack."""
    truth_series, when = (
        _series_in(truth, series, "truth"),
        TimeColumn.of(truth, time.field.name, "time, in truth"),
    )
    given, clock = find_field(truth.schema, label, "label, in truth"), clocks_of([time, when])[0]
    kept = [name for name in rows.columns if not same_name(name, given.name)]
    added = [column(name) for name in truth.columns if not any(same_name(name, other) for other in kept)]
    keys = [SERIES, f"{ADDED}time"]
    theirs = truth.where(f"NOT ({any_null(truth_series)})").select(
        F.expr(f"{_series_hash(truth_series, series)} AS {keys[0]}"),
        F.expr(f"{when.value_sql(clock)} AS {keys[1]}"),
        *added,
    )
    theirs = theirs.selectExpr("*", f"count(1) OVER (PARTITION BY {', '.join(keys)}) AS {_ACTUALS}")
    ours = rows.select(*map(column, kept), F.expr(f"{time.value_sql(clock)} AS {keys[1]}"))
    return ours.join(theirs, keys, "left_outer")


def _checks_of_actuals(spec: Spec, example: str) -> list[RowCheck]:
    fix = "It needs one row for each series and time."
    repeated = RowCheck(f"{_ACTUALS} > 1", "truth has several labels for the forecast", fix, example=example)
    absent = unmatched(f"{_ACTUALS} IS NULL", "The forecast has no row in truth", "no row in truth", spec)
    return [repeated] if spec.is_by_period else [repeated, replace(absent, example=example)]


def _notes(df: DataFrame, spec: Spec, timeline: TimeGrid, is_scaled: bool) -> Iterator[str]:
    has_horizon = not has_column(df.schema, HORIZON) and bool(mentioned(spec.sql_of_slices, [HORIZON]))
    if timeline.stride > 1 and (is_scaled or has_horizon):
        yield (
            f"season and horizon count steps of {timeline.step}, but the times lie {timeline.stride:,} such "
            "steps apart, or a multiple of that. Say which step you mean with step=."
        )
    if spec.cutoff is None and spec.is_by_period and (is_scaled or has_horizon):
        yield (
            "There is no cutoff, so each period counts as having its own, just before a series's first "
            "forecast in it. horizon, mase and rmsse then differ from those of one evaluation of all rows. "
            "Name the column of the last time that the model saw with cutoff=."
        )
    elif spec.cutoff is None and has_horizon:
        yield (
            "There is no cutoff, so horizon counts from each series's first forecast. If the model saw later "
            "rows on the way, name the column of their last time with cutoff=."
        )


SERIES, ORIGIN = f"{ADDED}series", f"{ADDED}origin"
"""A series's hash, and the position of the last time that its forecasts could know."""
SCALES = {"absolute_scale": f"{ADDED}absolute_scale", "squared_scale": f"{ADDED}squared_scale"}
REPEATS = f"{ADDED}repeated_times"

POOL = (SERIES, ORIGIN)
_TOTALS = ("pairs", "absolute", "squared", "repeats")


def with_scales(forecasts: DataFrame, past: DataFrame, season: int, first_origin: str) -> DataFrame:
    """Add the error of the seasonal naive forecast over each series's history up to its cutoff.

    `forecasts` has SERIES and ORIGIN. `past` has `series`, `position` and `value`, which is null for a gap.
    """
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
    """The sums of seasonal differences by series and position.

    All rows before the first origin become one.
    """
    # Among the times of one phase of the season, the previous row is the seasonal lag, unless there is a gap.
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
