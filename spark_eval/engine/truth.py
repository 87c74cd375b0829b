"""Labels that live in a second table."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.engine.period_columns import PeriodSpec, with_missing_label
from spark_eval.spark.columns import ADDED, column, find_field, same_name
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.text_columns import join_key, require_joinable
from spark_eval.tasks.base.assumptions import Learned
from spark_eval.tasks.base.inputs import SourceColumns
from spark_eval.tasks.base.spec import Spec, dropped_roles
from spark_eval.tasks.base.units import Units, unmatched

_HAS_PREDICTIONS, _HAS_TRUTH = f"{ADDED}has_predictions", f"{ADDED}has_truth"


def labelled_source(units: Units, learned: Learned) -> SourceColumns:
    """The predictions beside their labels. Other columns come from `truth` only if the units lack them."""
    df, spec = units.df, units.spec
    if spec.truth is None:
        source = replace(_source(df, spec, learned), varying=units.varying, notes=list(units.notes))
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
