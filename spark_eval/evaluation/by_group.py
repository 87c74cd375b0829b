"""Lazy transformations, for more groups than a driver could hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.columns import Names, is_text, literal, name_list
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.frames import spark_frame
from spark_eval.engine import measures
from spark_eval.engine.measures import Weight
from spark_eval.evaluation.class_space import ClassSpace
from spark_eval.evaluation.request import Spec
from spark_eval.evaluation.source import Input, Priority, RowCheck, SourceColumns
from spark_eval.evaluation.wanted import take_weight
from spark_eval.metrics.regression import ABSOLUTE, LABEL_SPREAD, LARGEST, RESIDUAL, SQUARED


def confusion_matrix(
    df: DataFrame,
    label: str = "label",
    prediction: str = "prediction",
    *,
    by: Names | None = None,
    weight: Any = None,
    invalid: Any = "error",
) -> DataFrame:
    """The `by` columns, actual, predicted, count and weight of every cell that holds a row.

    It is lazy, so an invalid value fails the Spark job that reads the result, unless `invalid="drop"`.
    """
    source, groups, weights = _start(df, by, weight, invalid)
    inputs = [source.take(label, "label"), source.take(prediction, "prediction")]
    space = ClassSpace(all(is_text(given.type) for given in inputs))
    booleans = all(isinstance(given.type, T.BooleanType) for given in inputs)
    for name, given in zip(("actual", "predicted"), inputs, strict=True):
        source.derive(given.sql if booleans else space.column(given), name)
        source.check_present(given, given.role)
        fix = "Labels and predictions must both be whole numbers, or both be text."
        source.checks.append(RowCheck(f"{name} IS NULL", f"{given} is not a whole number", fix))
    totals = [F.expr("count(1) AS count"), F.expr(f"double({measures.total(weights)}) AS weight")]
    cells = _sound_rows(source).groupBy(*(given.sql for given in groups), "actual", "predicted").agg(*totals)
    return _named(cells, groups)


def residuals(
    df: DataFrame,
    label: str = "label",
    prediction: str = "prediction",
    *,
    by: Names | None = None,
    weight: Any = None,
    invalid: Any = "error",
) -> DataFrame:
    """The `by` columns, rows, mean_residual, mse, rmse, mae, r2 and max_error of every group.

    It is lazy, so an invalid value fails the Spark job that reads the result, unless `invalid="drop"`.
    """
    source, groups, weights = _start(df, by, weight, invalid)
    inputs = [source.take(label, "label"), source.take(prediction, "prediction")]
    for given in inputs:
        source.check_present(given, given.role)
    actual, predicted = (given.as_double() for given in inputs)
    fields = {"label": actual, "residual": f"({actual} - {predicted})"}
    residual, squared, absolute, largest, spread = (
        [template.format_map(fields) for template in measures.of_term(term, weights)]
        for term in (RESIDUAL, SQUARED, ABSOLUTE, LARGEST, LABEL_SPREAD)
    )
    total = f"nullif({measures.total(weights)}, 0)"
    mse, (summed, least, greatest, *central) = f"{squared[0]} / {total}", spread
    variance = central[0]
    if weights is not None:
        # About the plain mean, then moved to the weighted one.
        with_weighted, with_weight = (f"({moment} * {central[2]} / {total})" for moment in central[:2])
        variance = f"({with_weighted} - {summed} / {total} * {with_weight})"
    columns = {
        "rows": "count(1)",
        "mean_residual": f"{residual[0]} / {total}",
        "mse": mse,
        "rmse": f"sqrt({mse})",
        "mae": f"{absolute[0]} / {total}",
        "r2": f"IF({least} < {greatest}, 1 - try_divide({mse}, {variance}), NULL)",
        "max_error": largest[0],
    }
    grouped = _sound_rows(source).groupBy(*(given.sql for given in groups))
    return _named(grouped.agg(*(F.expr(sql).alias(name) for name, sql in columns.items())), groups)


def _start(
    df: DataFrame, by: Names | None, weight: Any, invalid: Any
) -> tuple[SourceColumns, list[Input], Weight]:
    source = SourceColumns(spark_frame(df), Spec("regression", invalid=invalid).dropped_roles)
    groups = list(
        {given.sql: given for given in (source.take(n, "by") for n in name_list(by, "by"))}.values()
    )
    for given in groups:
        given.as_identity()  # refuses a type that cannot be grouped
    return source, groups, None if weight is None else take_weight(source, weight)[0]


def _sound_rows(source: SourceColumns) -> DataFrame:
    outcomes = [
        f"WHEN {check.condition} THEN "
        + (
            "false"
            if check.priority is Priority.DROP
            else f"isnotnull(boolean(raise_error({literal(f'{check.subject}. {check.fix}')})))"
        )
        for check in sorted(source.checks, key=lambda check: check.priority)
    ]
    return source.select().where(f"CASE {' '.join(outcomes)} ELSE true END")


def _named(df: DataFrame, groups: Sequence[Input]) -> DataFrame:
    own = df.columns[len(groups) :]
    for given in groups:
        if given.name.lower() in own:
            raise SparkEvalError(f"{given} has the name of a column of the result. Rename it first.")
    return df.toDF(*(given.name for given in groups), *own)
