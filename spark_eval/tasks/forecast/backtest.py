"""Adds to each forecast its horizon, its label from `truth`, and the scales of mase and rmsse."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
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
    name_list,
    quoted,
    same_name,
    wrong_type,
)
from spark_eval.spark.hashing import any_null, present_hash
from spark_eval.spark.text_columns import collated, collation_of_key, folded, plain_text, require_joinable
from spark_eval.spec.spec import DEFAULT_METRICS, Spec
from spark_eval.tasks.forecast.quantiles import bands_of_unknown_level
from spark_eval.tasks.forecast.scales import ORIGIN, REPEATS, SERIES, with_scales
from spark_eval.tasks.forecast.time_columns import TimeColumn, clocks_of
from spark_eval.tasks.forecast.timeline import Timeline, timeline_of
from spark_eval.tasks.task import Units, task_frame, unmatched

HORIZON = "horizon"
STEP, SEASON = "step", "season"  # among the settings
_LONGEST_SEASON = 10**9
_ACTUALS, _POSITION = f"{ADDED}actuals", f"{ADDED}position"
_ROUNDING, _ROUNDING_OF_FLOATS = 1e-13, 2.4e-7  # of a value: 0.1 + 0.2 is no change from 0.3


def with_horizons(df: DataFrame, spec: Spec) -> Units:
    """The forecasts as units, with the checks on their times."""
    if spec.time is None:
        raise SparkEvalError("A forecast needs time=: the column of the time that each row is about.")
    series = [find_field(df.schema, name, "series") for name in name_list(spec.series, "series")]
    time = TimeColumn.of(df, spec.time, "time", _series_hash(series, series))
    cutoff = None if spec.cutoff is None else TimeColumn.of(df, spec.cutoff, "cutoff", time.series)
    season = whole_number("season", 1 if spec.season is None else spec.season, 1, _LONGEST_SEASON)
    history = None if spec.history is None else task_frame(spec.history, spec, "history")
    truth = None if spec.truth is None else task_frame(spec.truth, spec, "truth")
    spec = _spec_of_units(spec, series, time, cutoff)
    past = (
        _times_in(history, "history", series, time) if history is not None and _needs_scales(spec) else None
    )
    needs_horizon = not has_column(df.schema, HORIZON) and _mentions_horizon(spec)
    if needs_horizon and cutoff is None and spec.is_by_period:
        raise SparkEvalError(
            "By period, horizon needs cutoff=: the column of the last time that the model saw. Without it, "
            "each period would count from its own first forecast."
        )
    timeline = None
    if past is not None or needs_horizon or spec.step is not None:
        timeline = timeline_of(time, cutoff, past, spec.step, season)
    elif spec.reads_other_columns:
        with suppress(SparkEvalError):  # The horizon is only an extra there.
            timeline = timeline_of(time, cutoff, None, None, season)

    rows = _with_origins(df.selectExpr("*", f"{time.series} AS {SERIES}"), timeline, time, cutoff, spec)
    example = describe_row_sql({name: quoted(name) for name in spec.keys})
    checks = _checks_of_times(time, cutoff, example)
    settings = {} if timeline is None else {STEP: str(timeline.step)}
    if past is not None and timeline is not None:
        rows = _with_scales(rows, past, spec.label, season, timeline)
        fix = "history needs one row for each series and time. Add them up, or add a column to series=."
        checks.append(
            RowCheck(f"{REPEATS} > 0", "The series has a time twice in history", fix, example=example)
        )
        settings[SEASON] = counted(season, "step")
    if truth is not None:
        rows = _with_actuals(rows, truth, series, time, spec.label)
        checks += _checks_of_actuals(spec, example)
    remarks = list(bands_of_unknown_level(spec, df.columns))
    if needs_horizon and cutoff is None:
        remarks.append("There is no cutoff, so horizon counts from each series's first forecast.")
    if past is not None and cutoff is None and spec.is_by_period:
        remarks.append(
            "There is no cutoff, so a series's scale ends before its first forecast in each period."
        )
    return Units(
        rows,
        replace(spec, truth=None),
        keyed=df,
        key_advice="Remove the duplicates, or name what tells them apart in series= or cutoff=.",
        checks=checks,
        settings=settings,
        remarks=remarks,
    )


def _mentions_horizon(spec: Spec) -> bool:
    """Any keyword may name it: as a slice, in a weight, in a condition and so on."""
    return any(
        re.search(rf"\b{HORIZON}\b", repr(value).lower())
        for name, value in vars(spec).items()
        if name not in ("truth", "history")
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


def _with_origins(
    rows: DataFrame, timeline: Timeline | None, time: TimeColumn, cutoff: TimeColumn | None, spec: Spec
) -> DataFrame:
    """Add the cutoff's position, and the horizon. With no cutoff, that is the step before a series's first
    forecast.
    """
    if timeline is None:
        return rows.selectExpr("*", f"0L AS {ORIGIN}")
    rows = timeline.with_position(rows, time, _POSITION)
    if cutoff is not None:
        rows = timeline.with_origin(rows, time, cutoff, ORIGIN)
    else:
        datasets = [name for name in [spec.dataset_column] if name and has_column(rows.schema, name)]
        window = f"PARTITION BY {', '.join([SERIES, *map(quoted, datasets)])}"
        rows = rows.selectExpr("*", f"min({_POSITION}) OVER ({window}) - 1 AS {ORIGIN}")
    has_its_own = has_column(time.table.schema, HORIZON)
    return rows if has_its_own else rows.selectExpr("*", f"{_POSITION} - {ORIGIN} AS {HORIZON}")


def _checks_of_times(time: TimeColumn, cutoff: TimeColumn | None, example: str) -> list[RowCheck]:
    columns = [time, *filter(None, [cutoff])]
    clock, fix = clocks_of(columns)[0], "Fix those, or filter them out."
    checks = [
        RowCheck(f"{given.value_sql(clock)} IS NULL", f"{given} is null or no time", fix) for given in columns
    ]
    if cutoff is not None:
        fix = (
            "The cutoff is the last time that the model saw, so such a row is no forecast. Filter those rows "
            "out. If your cutoff is the first time that is forecast, move it one step back."
        )
        is_past = f"{time.value_sql(clock)} <= {cutoff.value_sql(clock)}"
        checks.append(RowCheck(is_past, f"{time} is at or before its cutoff", fix, example=example))
    return checks


def _times_in(table: DataFrame, name: str, series: Sequence[T.StructField], time: TimeColumn) -> TimeColumn:
    """The time column of `history` or `truth`, without the rows that belong to no series."""
    fields = _series_in(table, series, name)
    rows = table.where(f"NOT ({any_null(fields)})")
    return TimeColumn.of(rows, time.field.name, f"time, in {name}", _series_hash(fields, series))


def _series_in(table: DataFrame, series: Sequence[T.StructField], name: str) -> list[T.StructField]:
    fields = [find_field(table.schema, field.name, f"series, in {name}") for field in series]
    for ours, theirs in zip(series, fields, strict=True):
        require_joinable(ours, theirs, name)
    return fields


def _with_scales(rows: DataFrame, past: TimeColumn, label: str, season: int, timeline: Timeline) -> DataFrame:
    given = find_field(past.table.schema, label, "label, in history")
    if not is_number(given.dataType):
        raise wrong_type(given, "label, in history", "a number")
    value = f"double({quoted(given.name)})"
    values = timeline.with_position(past.table, past, _POSITION).selectExpr(
        f"{past.series} AS series",
        f"{_POSITION} AS position",
        f"IF({not_finite(value)}, NULL, {value}) AS value",
    )
    if timeline.last_origin is not None:
        values = values.where(f"position <= {timeline.last_origin}")
    rounding = _ROUNDING_OF_FLOATS if isinstance(given.dataType, T.FloatType) else _ROUNDING
    return with_scales(rows, values, season, timeline, rounding)


def _with_actuals(
    rows: DataFrame, truth: DataFrame, series: Sequence[T.StructField], time: TimeColumn, label: str
) -> DataFrame:
    """Join the label from `truth`, and any other of its columns that the forecasts lack."""
    when = _times_in(truth, "truth", series, time)
    given, clock = find_field(truth.schema, label, "label, in truth"), clocks_of([time, when])[0]
    kept = [name for name in rows.columns if not same_name(name, given.name)]
    added = [column(name) for name in truth.columns if not any(same_name(name, other) for other in kept)]
    keys = [SERIES, f"{ADDED}time"]
    theirs = when.table.select(
        F.expr(f"{when.series} AS {keys[0]}"),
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
