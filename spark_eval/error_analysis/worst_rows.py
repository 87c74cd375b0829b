"""worst_rows(): the rows with the highest loss."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_eval.base.arguments import whole_number
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_WORST_ROWS
from spark_eval.columns.source import InputColumn, SourceColumns
from spark_eval.error_analysis.losses import checked_metric, row_losses
from spark_eval.metrics.custom import Metric
from spark_eval.spark.columns import Names, column, find_field, is_column, require_new_column, users_columns
from spark_eval.spark.exceptions import SPARK_ERRORS, root_cause
from spark_eval.spark.progress import with_progress
from spark_eval.spec.slices import Slice
from spark_eval.spec.spec import (
    DEFAULT_METRICS,
    ClassLists,
    Costs,
    Flags,
    Invalid,
    Label,
    Logits,
    ModelColumns,
    Quantiles,
    ScoreColumns,
    Spec,
    Thresholds,
)
from spark_eval.tasks.task import task_for, task_frame


@dataclass(frozen=True)
class RowsSpec(Spec):
    """The spec of `worst_rows`, which also reads the whole row."""

    reads_other_columns: ClassVar[bool] = True
    where: str | Column | Slice | None = None
    output_column: str = "loss"

    def take_extra_columns(self, source: SourceColumns) -> list[InputColumn]:
        """The whole row as a struct, and whether it meets `where`."""
        require_new_column(source.schema, self.output_column)
        row = F.struct(
            *(column(find_field(source.schema, name, "df").name) for name in users_columns(source.schema))
        )
        wanted = F.lit(True) if self.where is None else _condition(source.df, self.where)
        whole = source.take_expression(row.alias("row"), "df", is_of_unit=False)
        return [whole, source.take_expression(wanted, "where")]


@with_progress
def worst_rows(
    df: DataFrame,
    task: str,
    label: Label = "label",
    *,
    predictions: ModelColumns | None = None,
    scores: ScoreColumns | None = None,
    model: str | None = None,
    against: str | None = None,
    metric: str | Metric | None = None,
    top: int = 20,
    where: str | Column | Slice | None = None,
    output_column: str = "loss",
    key: Names = None,
    dataset_column: str | None = None,
    dataset: Any = None,
    logits: Logits = False,
    lower_is_better: Flags = None,
    model_column: str | None = None,
    truth: DataFrame | None = None,
    unmatched: Literal["error", "intersect"] = "error",
    classes: ClassLists = None,
    positive: Any = None,
    threshold: Thresholds = None,
    costs: Costs = None,
    invalid: Invalid = "error",
    time: str | None = None,
    query: Names = None,
    item: str | None = None,
    padding: Any = None,
    multi_hot: Flags = None,
    series: Names = None,
    cutoff: str | None = None,
    history: DataFrame | None = None,
    season: int | None = None,
    step: Any = None,
    quantiles: Quantiles = None,
) -> DataFrame:
    """The rows on which a model does worst. The table is checked now, and each action scans it again.

    Args:
        df, task, label, predictions, scores: As for `evaluate`.
        model: The model to look at, if there are several.
        against: Another model. The loss is then how much worse `model` does on the row than that one.
        metric: As for `find_slices`. By default the log loss if the scores are probabilities, or else the
            error; for regression, the absolute residual.
        top: How many rows, up to 100,000.
        where: A condition on the rows: SQL, a Column, or a finding's `Slice`.
        output_column: The name of the column that is added.
        key: The column or columns that identify a row. Equal losses go by it, or else by a hash of the row.
        dataset_column, dataset: The column that names each row's dataset, and the dataset to look at.
        logits, model_column, truth, unmatched, classes, positive, threshold, costs, invalid: As for
            `evaluate`.
        lower_is_better, padding, multi_hot: As for `evaluate`.
        time, query, item, series, cutoff, history, season, step, quantiles: As for `evaluate`.

    Returns:
        The rows with all their columns and `loss`, the worst first.

    Raises:
        SparkEvalError: For a metric that is no mean over rows, a `where` that is no condition, or what
            `evaluate` refuses.

    Example:
        >>> rows = se.worst_rows(df, task="binary", scores="new", top=2, where="country = 'FR'")
        >>> [(row["id"], round(row["loss"], 2)) for row in rows.collect()][0]
        (4, 1.2)
    """
    spec = RowsSpec.from_arguments(locals())
    df, chosen_task, top = task_frame(df, spec), task_for(spec), whole_number("top", top, 1, MAX_WORST_ROWS)
    named = checked_metric(chosen_task, metric)
    if metric is None:  # Among the default metrics, a log loss of other scores is undefined and no error.
        spec, names = replace(spec, metrics=[DEFAULT_METRICS, named]), chosen_task.row_losses[::-1]
    else:
        spec, names = replace(spec, metrics=[named]), (named if isinstance(named, str) else named.name,)
    losses = row_losses(df, spec, names, model, against, dataset)
    row, wanted = losses.main.plan.further
    ties = losses.main.plan.key or [_row_hash(row)]
    # Spark keeps the first rows of each partition for this, and sorts no others.
    worst = losses.df.where(wanted.sql).orderBy(F.col("loss").desc(), *map(F.expr, ties)).limit(top)
    return worst.select(f"{row.sql}.*", F.col("loss").alias(output_column))


def _row_hash(row: InputColumn) -> str:
    """The struct is hashed whole, since Spark takes a minute to plan a hash of each of 1,000 fields."""
    can_be_hashed = not re.search(r"\b(map<|variant\b|geometry\(|geography\()", row.type.simpleString())
    return f"xxhash64({row.sql if can_be_hashed else f'string({row.sql})'})"


def _condition(df: DataFrame, where: Any) -> Column:
    given: Any = where.sql if isinstance(where, Slice) else where
    if not (isinstance(given, str) or is_column(given)):
        raise SparkEvalError(
            "where must be SQL, a Column or one Slice with sql, such as found.slices[0], "
            f"but is a {type(where).__name__}."
        )
    try:
        condition = F.expr(given) if isinstance(given, str) else given
        _ = df.where(condition).select("*").schema
    except SPARK_ERRORS as error:
        raise SparkEvalError(f"where is no condition on a row of the table: {root_cause(error)}") from None
    return condition
