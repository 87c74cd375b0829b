"""confusion_matrix() and residuals(): lazy tables, for more groups than the driver could hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.classes import UNKNOWN, Class, ClassSpace, words_among
from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.classes import number_in, read_class, single_value
from spark_eval.columns.lists import number_of
from spark_eval.columns.source import InputColumn, Priority, RowCheck, SourceColumns
from spark_eval.engine.aggregates import COUNT, aggregates_of, total_sql
from spark_eval.engine.weights import Weights
from spark_eval.metrics.regression import ABSOLUTE, LABEL_SPREAD, LARGEST, RESIDUAL, SQUARED
from spark_eval.spark.columns import Names, is_text, literal, name_list, same_name
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.metadata import indices_differ, names_in_metadata
from spark_eval.spark.text_columns import collated, collation_of, is_padded
from spark_eval.spec.spec import Invalid, dropped_roles
from spark_eval.statistics.measures import Measure

_GRID = 2.0**20
_MAY_BE_NUMBER = r"(?i)^\s*(?:[-+.\d][-+.\de]*|true|false)\s*$"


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
    singles = [single_value(source, given) for given in inputs]
    space = _space_of_pair(*singles)
    booleans = all(isinstance(given.type, T.BooleanType) for given in inputs)
    collation = next(filter(None, (collation_of(given.type) for given in singles)), None)
    for name, given, single in zip(("actual", "predicted"), inputs, singles, strict=True):
        sql = read_class(
            source, given, given.role, space, None if is_text(single.type) else _order(given, space)
        )
        source.derive(given.sql if booleans else collated(sql, collation if space.is_text else None), name)
        fix = "Labels and predictions must both be whole numbers, or both be text."
        source.checks.append(RowCheck(f"{name} IS NULL", f"{given} is not a whole number", fix))
    rows = _valid_rows(source)
    if space.is_text:
        rows = _spelled_as_labels(rows)
    totals = [F.expr("count(1) AS count"), F.expr(f"double({total_sql(weights)}) AS weight")]
    return _named(rows.groupBy(*(given.sql for given in groups), "actual", "predicted").agg(*totals), groups)


def _space_of_pair(label: InputColumn, prediction: InputColumn) -> ClassSpace:
    """Spark ML's indices stay indices, unless their names are numbers, or the other column has other ones."""
    ours, theirs = (names_in_metadata(given.field) for given in (label, prediction))
    if ours and not is_text(label.type):
        is_indexed_otherwise = bool(theirs) and indices_differ(theirs or [], ours)
        return ClassSpace.of_numeric_names(ours) or ClassSpace(
            is_indexed_otherwise, index_names=tuple(ours), holds_indices=not is_indexed_otherwise
        )
    return ClassSpace(is_text(label.type) and (is_text(prediction.type) or bool(theirs)))


def _order(given: InputColumn, space: ClassSpace) -> list[Class] | None:
    """The class of each of a column's indices, if its metadata tells and the result holds no indices."""
    listed = names_in_metadata(given.field) or space.index_names
    names = [name for name in listed if space.is_text or name != UNKNOWN]
    if not names or space.holds_indices or (words_among(names) and not space.is_text):
        return None
    return list(names) if space.is_text else [space.of(name, given.role) for name in names]


def _spelled_as_labels(rows: DataFrame) -> DataFrame:
    """Write a prediction of "1" as the label "1.0", if the labels write that number in only one way."""
    # Casting a word to a number is slow, so words are spared it.
    actual, predicted = (
        f"IF({text} RLIKE {literal(_MAY_BE_NUMBER)}, {number_in(text)}, NULL)"
        for text in ("CAST(actual AS STRING)", "CAST(predicted AS STRING)")
    )
    spellings = (
        rows.select("actual")
        .distinct()
        .groupBy(F.expr(f"{actual} AS spelled_number"))
        .agg(F.expr("IF(count(1) = 1, min(actual), NULL) AS spelling"))
    )
    joined = rows.join(spellings.hint("broadcast"), F.expr(f"{predicted} = spelled_number"), "left")
    return joined.withColumn("predicted", F.coalesce("spelling", "predicted"))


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
    actual, predicted = (number_of(source, given, given.role) for given in inputs)
    fields = {"label": actual, "residual": f"({actual} - {predicted})"}
    (residual,), (squared,), (absolute,), (largest_error,) = (
        aggregates_of(Measure(term), fields, weights) for term in (RESIDUAL, SQUARED, ABSOLUTE, LARGEST)
    )
    label_squares, label_varies = _spread_of_label(actual, weights)
    total = f"nullif({total_sql(weights)}, 0)"
    columns = {
        "rows": COUNT,
        "mean_residual": f"{residual} / {total}",
        "mse": f"{squared} / {total}",
        "rmse": f"sqrt({squared} / {total})",
        "mae": f"{absolute} / {total}",
        "r2": f"IF({label_varies}, 1 - try_divide({squared}, {label_squares}), NULL)",
        "max_error": largest_error,
    }
    grouped = _valid_rows(source).groupBy(*(given.sql for given in groups))
    return _named(grouped.agg(*(F.expr(sql).alias(name) for name, sql in columns.items())), groups)


def _spread_of_label(label: str, weights: str | None) -> tuple[str, str]:
    """SQL for a group's sum of squared distances from its mean, and for whether its labels differ at all.

    Labels that lie close together and far from zero would lose digits. They are all nearest to one point of
    a grid, or of the grid halfway between, and their distances from that point are exact.
    """
    _, _, squares, least, largest = aggregates_of(Measure(LABEL_SPREAD), {"label": label}, weights)
    for offset in (0.0, 0.5):
        steps = f"(rint({{}} / {literal(_GRID)} + {literal(offset)}) - {literal(offset)})"
        near_zero = f"({label} - {steps.format(label)} * {literal(_GRID)})"
        _, _, of_distances, _, _ = aggregates_of(Measure(LABEL_SPREAD), {"label": near_zero}, weights)
        is_far_and_close = (
            f"abs({least}) > {literal(_GRID)} AND {steps.format(least)} = {steps.format(largest)}"
        )
        squares = f"IF({is_far_and_close}, {of_distances}, {squares})"
    return squares, f"{least} < {largest}"


def _start(
    df: DataFrame, by: Names, weight: Any, invalid: Invalid
) -> tuple[SourceColumns, list[InputColumn], str | None]:
    """The table's source, the columns to group by, and the SQL of the weight."""
    source = SourceColumns(spark_frame(df), dropped_roles(invalid))
    groups = list(
        {given.sql: given for given in (source.take(n, "by") for n in name_list(by, "by"))}.values()
    )
    for position, given in enumerate(groups):
        identity = given.group_sql()  # which refuses a type that cannot be grouped
        if is_padded(given.field):
            groups[position] = replace(given, sql=source.derive(identity))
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
    result_columns = df.columns[len(groups) :]
    for given in groups:
        if any(same_name(given.name, name) for name in result_columns):
            raise SparkEvalError(f"{given} has the name of a column of the result. Rename it first.")
    return df.toDF(*(given.name for given in groups), *result_columns)
