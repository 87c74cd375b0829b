"""Lazy transformations, for more groups than a driver could hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.classes import ClassSpace
from spark_eval.core.columns import Names, is_text, literal, name_list
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.frames import spark_frame
from spark_eval.engine.aggregates import COUNT, aggregates_of, total_sql
from spark_eval.engine.weights import Weights
from spark_eval.metrics.regression import ABSOLUTE, LABEL_SPREAD, LARGEST, RESIDUAL, SQUARED
from spark_eval.tasks.base.class_columns import class_sql
from spark_eval.tasks.base.inputs import InputColumn, Priority, RowCheck, SourceColumns
from spark_eval.tasks.base.spec import Invalid, dropped_roles


def confusion_matrix(
    df: DataFrame,
    label: str = "label",
    prediction: str = "prediction",
    *,
    by: Names = None,
    weight: Any = None,
    invalid: Invalid = "error",
) -> DataFrame:
    """A confusion matrix for each group, as a lazy table.

    An invalid value fails the Spark job that reads the result, unless `invalid="drop"`.

    Args:
        df: A Spark or pandas DataFrame.
        label, prediction: The columns of true and of predicted classes.
        by: The column or columns to group by. They may have any number of values.
        weight: A column name, or a Column.
        invalid: For a null, NaN or infinite value: "error" or "drop", or that by role, as in `evaluate`.

    Returns:
        The `by` columns, actual, predicted, count and weight of every cell that holds a row.

    Raises:
        SparkEvalError: For a column that is missing or of the wrong type.

    Example:
        >>> decided = df.selectExpr("*", "int(new >= 0.5) AS prediction")
        >>> cells = se.confusion_matrix(decided, by="country").where("actual != predicted")
        >>> sorted(map(tuple, cells.collect()))
        [('DE', 0, 1, 1, 1.0), ('FR', 1, 0, 1, 1.0)]
    """
    source, groups, weights = _start(df, by, weight, invalid)
    inputs = [source.take(label, "label"), source.take(prediction, "prediction")]
    space = ClassSpace(all(is_text(given.type) for given in inputs))
    booleans = all(isinstance(given.type, T.BooleanType) for given in inputs)
    for name, given in zip(("actual", "predicted"), inputs, strict=True):
        source.derive(given.sql if booleans else class_sql(given, space), name)
        source.check_present(given, given.role)
        fix = "Labels and predictions must both be whole numbers, or both be text."
        source.checks.append(RowCheck(f"{name} IS NULL", f"{given} is not a whole number", fix))
    totals = [F.expr("count(1) AS count"), F.expr(f"double({total_sql(weights)}) AS weight")]
    cells = _valid_rows(source).groupBy(*(given.sql for given in groups), "actual", "predicted").agg(*totals)
    return _named(cells, groups)


def residuals(
    df: DataFrame,
    label: str = "label",
    prediction: str = "prediction",
    *,
    by: Names = None,
    weight: Any = None,
    invalid: Invalid = "error",
) -> DataFrame:
    """Regression metrics for each group, as a lazy table.

    An invalid value fails the Spark job that reads the result, unless `invalid="drop"`.

    Args:
        df: A Spark or pandas DataFrame.
        label, prediction: The columns of true and of predicted numbers.
        by: The column or columns to group by. They may have any number of values.
        weight: A column name, or a Column.
        invalid: For a null, NaN or infinite value: "error" or "drop", or that by role, as in `evaluate`.

    Returns:
        The `by` columns, rows, mean_residual, mse, rmse, mae, r2 and max_error of every group.

    Raises:
        SparkEvalError: For a column that is missing or of the wrong type.

    Example:
        >>> table = se.residuals(df, prediction="new", by="country")
        >>> sorted((row.country, round(row.mae, 2)) for row in table.collect())
        [('DE', 0.25), ('FR', 0.4)]
    """
    source, groups, weights = _start(df, by, weight, invalid)
    inputs = [source.take(label, "label"), source.take(prediction, "prediction")]
    for given in inputs:
        source.check_present(given, given.role)
    actual, predicted = (given.as_double() for given in inputs)
    fields = {"label": actual, "residual": f"({actual} - {predicted})"}
    (residual,), (squared,), (absolute,), (largest_error,) = (
        aggregates_of(term, fields, weights) for term in (RESIDUAL, SQUARED, ABSOLUTE, LARGEST)
    )
    _, _, label_squares, least_label, largest_label = aggregates_of(LABEL_SPREAD, fields, weights)
    total = f"nullif({total_sql(weights)}, 0)"
    columns = {
        "rows": COUNT,
        "mean_residual": f"{residual} / {total}",
        "mse": f"{squared} / {total}",
        "rmse": f"sqrt({squared} / {total})",
        "mae": f"{absolute} / {total}",
        "r2": f"IF({least_label} < {largest_label}, 1 - try_divide({squared}, {label_squares}), NULL)",
        "max_error": largest_error,
    }
    grouped = _valid_rows(source).groupBy(*(given.sql for given in groups))
    return _named(grouped.agg(*(F.expr(sql).alias(name) for name, sql in columns.items())), groups)


def _start(
    df: DataFrame, by: Names, weight: Any, invalid: Invalid
) -> tuple[SourceColumns, list[InputColumn], str | None]:
    source = SourceColumns(spark_frame(df), dropped_roles(invalid))
    groups = list(
        {given.sql: given for given in (source.take(n, "by") for n in name_list(by, "by"))}.values()
    )
    for given in groups:
        given.as_identity()  # refuses a type that cannot be grouped
    if weight is None:
        return source, groups, None
    weights = Weights(source)
    return source, groups, weights.columns[weights.take(weight)]


def _valid_rows(source: SourceColumns) -> DataFrame:
    outcomes = []
    for check in sorted(source.checks, key=lambda check: check.priority):
        failure = f"isnotnull(boolean(raise_error({literal(f'{check.subject}. {check.fix}')})))"
        outcomes.append(
            f"WHEN {check.condition} THEN {'false' if check.priority is Priority.DROP else failure}"
        )
    return source.select().where(f"CASE {' '.join(outcomes)} ELSE true END")


def _named(df: DataFrame, groups: Sequence[InputColumn]) -> DataFrame:
    own = df.columns[len(groups) :]
    for given in groups:
        if given.name.lower() in own:
            raise SparkEvalError(f"{given} has the name of a column of the result. Rename it first.")
    return df.toDF(*(given.name for given in groups), *own)
