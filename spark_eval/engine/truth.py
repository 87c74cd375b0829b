"""Labels that live in a second table."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.columns import ADDED, column, find_field, is_number, is_text, quoted, same_name
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.frames import spark_frame
from spark_eval.core.text_columns import collated, collation_of, plain_text
from spark_eval.engine.period_columns import PeriodSpec, with_missing_label
from spark_eval.tasks.base.assumptions import Learned
from spark_eval.tasks.base.inputs import Priority, RowCheck, SourceColumns
from spark_eval.tasks.base.spec import Spec, dropped_roles

_HAS_PREDICTIONS, _HAS_TRUTH = f"{ADDED}has_predictions", f"{ADDED}has_truth"


def labelled_source(df: DataFrame, spec: Spec, learned: Learned) -> SourceColumns:
    """The predictions beside their labels. Other columns come from `truth` only if `df` lacks them."""
    if spec.truth is None:
        return _source(df, spec, learned)
    truth = spark_frame(spec.truth, "truth")
    ours, theirs = df.schema, truth.schema
    label = find_field(theirs, spec.label, "label, in truth")
    keys = [(find_field(ours, key, "key"), find_field(theirs, key, "key, in truth")) for key in spec.keys]
    for left, right in keys:
        _require_joinable(left, right)
    names = [left.name for left, _ in keys]
    extra = [
        field.name
        for field in theirs
        if field is label or not any(same_name(field.name, name) for name in ours.names)
    ]
    kept = [field.name for field in ours if not same_name(field.name, label.name)]
    # Positional names on the right side let both tables come from one DataFrame.
    right_side = truth.select(
        *(_key(right, left).alias(f"{_HAS_TRUTH}_{i}") for i, (left, right) in enumerate(keys)),
        *(column(name) for name in extra),
        F.lit(True).alias(_HAS_TRUTH),
    )
    left_side = df.select(*map(column, kept), F.lit(True).alias(_HAS_PREDICTIONS))
    same_key = [_key(*pair) == F.col(f"{_HAS_TRUTH}_{i}") for i, pair in enumerate(keys)]
    joined = left_side.join(right_side, same_key, "left_outer" if spec.is_by_period else "full_outer")
    either = [
        F.coalesce(_key(*pair), F.col(f"{_HAS_TRUTH}_{i}")).alias(names[i]) for i, pair in enumerate(keys)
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


def collation_of_key(left: T.StructField, right: T.StructField) -> str | None:
    """If either side has a collation, the two are joined under it."""
    return collation_of(left.dataType) or collation_of(right.dataType)


def _key(own: T.StructField, other: T.StructField) -> Column:
    if not is_text(own.dataType):
        return column(own.name)
    return F.expr(collated(plain_text(own, quoted(own.name)), collation_of_key(own, other)))


def unmatched(condition: str, subject: str, cause: str, spec: Spec) -> RowCheck:
    priority = Priority.DROP if spec.unmatched == "intersect" else Priority.STRUCTURE
    fix = 'Check the keys, or pass unmatched="intersect" to evaluate only the rows that match.'
    return RowCheck(condition, subject, fix, priority, f"unmatched: {cause}")


def _require_joinable(left: T.StructField, right: T.StructField) -> None:
    types = (left.dataType, right.dataType)
    fractional = [isinstance(kind, T.FloatType | T.DoubleType) for kind in types]
    numbers = all(map(is_number, types)) and not any(fractional)
    texts = all(map(is_text, types)) and len(set(map(collation_of, types)) - {None}) <= 1
    if not (types[0] == types[1] or numbers or texts):
        raise SparkEvalError(
            f"Key {left.name!r} has type {types[0].simpleString()} beside the predictions and "
            f"{types[1].simpleString()} in truth, so keys that differ could match. Cast one of them."
        )
