"""Matches rows by key: predictions with the labels in `truth`, and in long input the models with
each other.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.assumptions import Learned
from spark_eval.columns.classes import array_of
from spark_eval.columns.source import Priority, RowCheck, SourceColumns
from spark_eval.engine.period_columns import PeriodSpec, with_missing_label
from spark_eval.spark.columns import ADDED, column, find_field, literal, same_name
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.text_columns import join_key, plain_text, require_joinable
from spark_eval.spec.models import Model
from spark_eval.spec.spec import Spec, dropped_roles
from spark_eval.tasks.task import Units, unmatched

_HAS_PREDICTIONS, _HAS_TRUTH = f"{ADDED}has_predictions", f"{ADDED}has_truth"


def labelled_source(units: Units, learned: Learned) -> SourceColumns:
    """The units, joined with `truth` if there is one. Its other columns are added only if the units lack
    them.
    """
    df, spec = units.df, units.spec
    if spec.truth is None:
        source = replace(_source(df, spec, learned), varying=units.varying)
        for check in units.checks:
            condition, example = (
                sql and source.take_expression(F.expr(sql), "df", is_of_unit=False).sql
                for sql in (check.condition, check.example)
            )
            source.checks.append(replace(check, condition=str(condition), example=example))
        return source
    if not spec.keys:
        raise SparkEvalError("truth needs key=: the column or columns on which the two tables join.")
    truth = spark_frame(spec.truth, "truth")
    ours, theirs = df.schema, truth.schema
    label = find_field(theirs, spec.label, "label, in truth")
    keys = [(find_field(ours, key, "key"), find_field(theirs, key, "key, in truth")) for key in spec.keys]
    for left, right in keys:
        require_joinable(left, right)
    names = [left.name for left, _ in keys]
    extra = [
        field.name
        for field in theirs
        if field is label or not any(same_name(field.name, name) for name in ours.names)
    ]
    kept = [field.name for field in ours if not same_name(field.name, label.name)]
    # Positional names on the right side let both tables come from one DataFrame.
    right_side = truth.select(
        *(join_key(right, left).alias(f"{_HAS_TRUTH}_{i}") for i, (left, right) in enumerate(keys)),
        *(column(name) for name in extra),
        F.lit(True).alias(_HAS_TRUTH),
    )
    left_side = df.select(*map(column, kept), F.lit(True).alias(_HAS_PREDICTIONS))
    same_key = [join_key(*pair) == F.col(f"{_HAS_TRUTH}_{i}") for i, pair in enumerate(keys)]
    joined = left_side.join(right_side, same_key, "left_outer" if spec.is_by_period else "full_outer")
    either = [
        F.coalesce(join_key(*pair), F.col(f"{_HAS_TRUTH}_{i}")).alias(names[i]) for i, pair in enumerate(keys)
    ]
    rest = [name for name in (*kept, *extra, _HAS_PREDICTIONS, _HAS_TRUTH) if name not in names]
    source = _source(joined.select(*either, *map(column, rest)), spec, learned)
    if spec.is_by_period:  # A label may still come, and one with no prediction is another period's.
        return source
    for flag, subject, cause in (
        (_HAS_TRUTH, f"Key {names} has a prediction but no row in truth", "no row in truth"),
        (_HAS_PREDICTIONS, f"Key {names} is in truth but has no prediction", "no prediction"),
    ):
        source.checks.append(unmatched(f"{source.take(flag, 'key').sql} IS NULL", subject, cause, spec))
    return source


def _source(df: DataFrame, spec: Spec, learned: Learned) -> SourceColumns:
    df = with_missing_label(df, spec) if isinstance(spec, PeriodSpec) else df
    return SourceColumns(df, dropped_roles(spec.invalid), learned)


_OF_KEY = {"models_of_key": "count(1)", "least_label": "min(label)", "greatest_label": "max(label)"}


def derive_model(source: SourceColumns, spec: Spec, models: Sequence[Model]) -> None:
    """For long input: derive `model`, the index of each row's model.

    With a key, this adds checks that read the columns of `with_columns_of_key`.
    """
    names = [model.name for model in models]
    given = source.take(spec.model_column, "model_column")
    source.derive(
        f"int(array_position({array_of(names)}, {plain_text(given.field, given.sql)})) - 1", "model"
    )
    changed = "The table changed while it was read. Store it first."
    source.checks.append(RowCheck("model < 0", f"{given} names a new model", changed))
    if not spec.keys:
        return
    subject = f"Key {spec.keys} is missing for another model"
    # Ahead of the checks on values, but behind the join's own.
    position = sum(check.cause.startswith("unmatched") for check in source.checks)
    lacks_a_model = f"models_of_key < {_models_expected(source, spec, models)}"
    source.checks.insert(position, unmatched(lacks_a_model, subject, "not scored by every model", spec))
    subject = f"The label of key {spec.keys} differs between models"
    source.checks.append(RowCheck("least_label != greatest_label", subject, "Give each key one label."))


def _models_expected(source: SourceColumns, spec: Spec, models: Sequence[Model]) -> str:
    """SQL for the number of models that a key should have: all, or those that its period has."""
    if not spec.is_by_period:
        return str(len(models))
    periods_with = defaultdict(list)
    for period, count in Counter(period for model in models for period in model.periods).items():
        periods_with[count].append(literal(period))
    sql = source.take(spec.dataset_column, "time").sql
    terms = [f"IF({sql} IN ({', '.join(periods)}), {count}, 0)" for count, periods in periods_with.items()]
    return f"greatest({', '.join(['0', '1', *terms])})"


def with_columns_of_key(df: DataFrame, key: Sequence[str]) -> DataFrame:
    """Add each key's number of models and the extremes of its label. `key` is the SQL of its columns."""
    df = df.selectExpr("*", *(f"{sql} OVER ({_window(key)}) AS {name}" for name, sql in _OF_KEY.items()))
    return df.selectExpr("*", "1 / models_of_key AS share_of_key")


def drop_for_every_model(df: DataFrame, checks: Sequence[RowCheck], key: Sequence[str]) -> DataFrame:
    """Drop a key for all models if it is dropped for one."""
    drops = [str(n + 1) for n, check in enumerate(checks) if check.priority is Priority.DROP]
    if not drops:
        return df
    shared = f"min(IF(failed_check IN ({', '.join(drops)}), failed_check, NULL)) OVER ({_window(key)})"
    others = [name for name in df.columns if name != "failed_check"]
    return df.selectExpr(*others, f"coalesce(least(nullif(failed_check, 0), {shared}), 0) AS failed_check")


def _window(key: Sequence[str]) -> str:
    return f"PARTITION BY {', '.join(key)}"
