"""Periods in which a column has no value: labels that are all still to come, or a model before its launch.

Both are looked for only after a main pass has shown a sign of them, so that an ordinary day costs nothing.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import EmptyTable, SparkEvalError
from spark_eval.base.limits import MAX_DATASETS
from spark_eval.columns.source import InputColumn, SourceColumns
from spark_eval.engine.main_pass import MainPass, run_main_pass
from spark_eval.engine.period_columns import PeriodSpec
from spark_eval.spark.columns import column_names, find_field, has_column, is_text, literal, quoted
from spark_eval.spark.times import parse_time
from spark_eval.spec.models import columns_of_models
from spark_eval.tasks.task import task_for

_LABEL_TYPES = ("string", "double", "array<string>", "array<bigint>")
_MIN_ROWS_BEFORE_LAUNCH = 10  # in the period of the launch; fewer nulls are more likely a fault
_BY_MODEL = ("logits", "lower_is_better", "classes", "threshold", "quantiles")


class PeriodPass(NamedTuple):
    """A main pass over some of the periods."""

    main: MainPass
    not_launched: tuple[str, ...] = ()  # the models that it leaves out


def passes_over(df: DataFrame, spec: PeriodSpec) -> list[PeriodPass]:
    """One pass, or if models were launched along the way, one for each stretch with the same models."""
    try:
        main = run_main_pass(df, spec)
    except EmptyTable:
        raise
    except SparkEvalError as error:
        if launches := _launches(df, spec):
            return _by_launch(df, spec, launches)
        return [PeriodPass(_with_types_for_nulls(df, spec, error))]
    launches = _launches(df, spec) if _may_have_launch(main) else {}
    return _by_launch(df, spec, launches) if launches else [PeriodPass(main)]


def _may_have_launch(main: MainPass) -> bool:
    """Null output is no error where invalid="drop" leaves it out, or a ranking takes it for an empty list."""
    first = min([*main.dropped_by_dataset, *main.statistics.datasets], key=int)
    dropped = main.dropped_by_dataset.get(first, {})
    of_output = sum(
        rows for cause, rows in dropped.items() if cause.startswith(("invalid score", "invalid prediction"))
    )
    is_lost = first not in main.statistics.datasets or of_output >= _MIN_ROWS_BEFORE_LAUNCH
    return is_lost or main.plan.task.may_lack_output(main.statistics)


def _by_launch(df: DataFrame, spec: PeriodSpec, launches: Mapping[str, int]) -> list[PeriodPass]:
    passes, edges = [], [None, *sorted(set(launches.values())), None]
    for first, after in pairwise(edges):
        absent = tuple(model for model, launch in launches.items() if first is None or launch > first)
        period = quoted(str(spec.dataset_column))
        bounds = [
            f"{period} {sign} {literal(at)}" for sign, at in ((">=", first), ("<", after)) if at is not None
        ]
        is_within = f"coalesce({' AND '.join(bounds)}, true)"
        rows, without = df.where(is_within), _without_models(df, spec, absent)
        if spec.truth is not None and has_column(spec.truth.schema, str(spec.dataset_column)):
            without = replace(without, truth=spec.truth.where(is_within))
        if rows.isEmpty():  # as after the last period, for a model that has no output at all
            continue
        try:
            passes.append(PeriodPass(run_main_pass(rows, without), absent))
        except SparkEvalError as error:
            passes.append(PeriodPass(_with_types_for_nulls(rows, without, error), absent))
    return passes


def _model_columns(df: DataFrame, spec: PeriodSpec) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    task = task_for(spec)
    return columns_of_models(
        SourceColumns(df, set()), spec, "scores" in task.keywords, task.measures_each_class
    )


def _is_missing(df: DataFrame, name: str) -> str:
    field = find_field(df.schema, name, "df")
    return InputColumn(field, "df", quoted(field.name)).missing


def _launches(df: DataFrame, spec: PeriodSpec) -> dict[str, int]:
    """For each model that has no output until some time, and then always has: its first whole period."""
    task = task_for(spec)
    predictions, scores = _model_columns(df, spec)
    columns = {
        model: column_names(predictions.get(model), scores.get(model)) for model in {*predictions, *scores}
    }
    are_there = all(has_column(df.schema, name) for names in columns.values() for name in names)
    if len(columns) < 2 or spec.model_column is not None or not are_there:
        return {}
    field = find_field(df.schema, task.time_of_periods(spec), "time")
    time = parse_time(quoted(field.name)) if is_text(field.dataType) else quoted(field.name)
    aggregates = []
    for index, names in enumerate(columns.values()):
        is_null = " AND ".join(_is_missing(df, name) for name in names)
        comes_first = f"max(IF({is_null}, {time}, NULL)) < min(IF({is_null}, NULL, {time}))"
        aggregates += [f"count_if({is_null}) AS nulls_{index}", f"{comes_first} AS come_first_{index}"]
    by_period = df.groupBy(F.expr(f"{quoted(str(spec.dataset_column))} AS period")).agg(
        F.expr("count(1) AS units"), *map(F.expr, aggregates)
    )
    rows = by_period.dropna(subset=["period"]).orderBy("period").limit(MAX_DATASETS).collect()
    table = pd.DataFrame(rows, columns=by_period.columns)
    launches = {model: _launch(table, index) for index, model in enumerate(columns)}
    late = {model: launch for model, launch in sorted(launches.items()) if launch is not None}
    return late if len(late) < len(columns) else {}


def _launch(table: pd.DataFrame, model: int) -> int | None:
    nulls = table[f"nulls_{model}"]
    if not nulls.any():
        return None
    last = nulls.to_numpy().nonzero()[0][-1]
    is_empty = nulls == table["units"]
    starts_within = table[f"come_first_{model}"][last] and (
        last > 0 or nulls[last] >= _MIN_ROWS_BEFORE_LAUNCH
    )
    is_launch = is_empty[:last].all() and (is_empty[last] or starts_within)
    return int(table["period"][last]) + 1 if is_launch else None


def _without_models(df: DataFrame, spec: PeriodSpec, absent: Collection[str]) -> PeriodSpec:
    def kept(given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {name: value for name, value in given.items() if name not in absent} or None

    predictions, scores = map(kept, _model_columns(df, spec))
    by_model: dict[str, Any] = {keyword: kept(getattr(spec, keyword)) for keyword in _BY_MODEL}
    by_model["logits"] = (scores and by_model["logits"]) or False
    by_model["threshold"] = scores and by_model["threshold"]
    has_baseline = spec.baseline not in absent
    return replace(
        spec,
        predictions=predictions,
        scores=scores,
        baseline=spec.baseline if has_baseline else None,
        correction=spec.correction if has_baseline else None,
        drift=tuple(name for name in spec.drift if name not in absent or has_column(df.schema, name)),
        **by_model,
    )


def _with_types_for_nulls(df: DataFrame, spec: PeriodSpec, error: SparkEvalError) -> MainPass:
    """A column of nulls has whichever type its reader guessed. Try others, or else raise the `error`."""
    numbers = [part.column for part in spec.derived_slices if part.bins]
    numbers += column_names(spec.weight)
    ids = column_names(task_for(spec).column_roles(spec).ids, spec.item)  # for a truth with no rows
    of_ids = {
        name: find_field(df.schema, name, "key").dataType.simpleString()
        for name in ids
        if has_column(df.schema, name)
    }
    names = [*spec.label_columns, *numbers, *of_ids]
    empty, empty_in_truth = (_empty_among(table, names) for table in (df, spec.truth))
    if not (empty or empty_in_truth):
        raise error
    has_labels = {*empty, *empty_in_truth}.isdisjoint(spec.label_columns)
    # A label with values keeps its type, so then one try is enough.
    for label_type in _LABEL_TYPES[:1] if has_labels else _LABEL_TYPES:
        types = of_ids | dict.fromkeys(numbers, "double") | dict.fromkeys(spec.label_columns, label_type)
        truth = None if spec.truth is None else _retyped(spec.truth, empty_in_truth, types)
        with suppress(SparkEvalError):
            return run_main_pass(_retyped(df, empty, types), replace(spec, truth=truth))
    raise error


def _empty_among(table: DataFrame | None, names: Sequence[str]) -> list[str]:
    present = [name for name in names if table is not None and has_column(table.schema, name)]
    if table is None or not present:
        return []
    counts = table.selectExpr(*(f"count_if(NOT {_is_missing(table, name)})" for name in present)).collect()[0]
    return [name for name, count in zip(present, counts, strict=True) if not count]


def _retyped(table: DataFrame, names: Sequence[str], types: Mapping[str, str]) -> DataFrame:
    nulls = {
        find_field(table.schema, name, "df").name: F.expr(f"CAST(NULL AS {types[name]})") for name in names
    }
    return table.withColumns(nulls) if nulls else table
