"""Labels that live in a second table."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.columns import column, find_field, has_column, is_number, is_text
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.frames import spark_frame
from spark_eval.tasks.base.assumptions import Learned
from spark_eval.tasks.base.inputs import Priority, RowCheck, SourceColumns
from spark_eval.tasks.base.spec import Spec, dropped_roles

_HAS_PREDICTIONS, _HAS_TRUTH = "spark_eval_has_predictions", "spark_eval_has_truth"


def labelled_source(df: DataFrame, spec: Spec, learned: Learned) -> SourceColumns:
    """The predictions beside their labels. Other columns come from `truth` only if `df` lacks them."""
    if spec.truth is None:
        return SourceColumns(df, dropped_roles(spec.invalid), learned)
    truth = spark_frame(spec.truth, "truth")
    ours, theirs = df.schema, truth.schema
    label = find_field(theirs, spec.label, "label, in truth")
    keys = [(find_field(ours, key, "key"), find_field(theirs, key, "key, in truth")) for key in spec.keys]
    for left, right in keys:
        _require_joinable(left, right)
    names = [left.name for left, _ in keys]
    extra = [field.name for field in theirs if field is label or not has_column(ours, field.name)]
    kept = [field.name for field in ours if field.name.lower() != label.name.lower()]
    # Positional names on the right side let both tables come from one DataFrame.
    right_side = truth.select(
        *(column(right.name).alias(f"{_HAS_TRUTH}_{i}") for i, (_, right) in enumerate(keys)),
        *(column(name) for name in extra),
        F.lit(True).alias(_HAS_TRUTH),
    )
    left_side = df.select(*map(column, kept), F.lit(True).alias(_HAS_PREDICTIONS))
    same_key = [column(name) == F.col(f"{_HAS_TRUTH}_{i}") for i, name in enumerate(names)]
    joined = left_side.join(right_side, same_key, "full_outer")
    either = [
        F.coalesce(column(name), F.col(f"{_HAS_TRUTH}_{i}")).alias(name) for i, name in enumerate(names)
    ]
    rest = [name for name in (*kept, *extra, _HAS_PREDICTIONS, _HAS_TRUTH) if name not in names]
    source = SourceColumns(joined.select(*either, *map(column, rest)), dropped_roles(spec.invalid), learned)
    for flag, subject, cause in (
        (_HAS_TRUTH, f"Key {names} has a prediction but no row in truth", "no row in truth"),
        (_HAS_PREDICTIONS, f"Key {names} is in truth but has no prediction", "no prediction"),
    ):
        source.checks.append(unmatched(f"{source.take(flag, 'key').sql} IS NULL", subject, cause, spec))
    return source


def unmatched(condition: str, subject: str, cause: str, spec: Spec) -> RowCheck:
    priority = Priority.DROP if spec.unmatched == "intersect" else Priority.STRUCTURE
    fix = 'Check the keys, or pass unmatched="intersect" to evaluate only the rows that match.'
    return RowCheck(condition, subject, fix, priority, f"unmatched: {cause}")


def _require_joinable(left: T.StructField, right: T.StructField) -> None:
    types = (left.dataType, right.dataType)
    fractional = [isinstance(kind, T.FloatType | T.DoubleType) for kind in types]
    numbers = all(map(is_number, types)) and not any(fractional)
    if not (types[0] == types[1] or numbers or all(map(is_text, types))):
        raise SparkEvalError(
            f"Key {left.name!r} has type {types[0].simpleString()} beside the predictions and "
            f"{types[1].simpleString()} in truth, so keys that differ could match. Cast one of them."
        )
