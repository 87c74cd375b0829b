"""Custom per-row metrics: the user's Column functions, applied to each model's columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.engine.plan import Plan, extra_columns
from spark_eval.engine.rows import Rows
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.spark.columns import is_column, is_number
from spark_eval.spark.exceptions import SPARK_ERRORS, is_about_a_value, root_cause
from spark_eval.spec.spec import Spec
from spark_eval.statistics.measures import field_names


def with_custom_terms(plan: Plan) -> Rows:
    """The plan's rows, with a field for each custom per-row metric."""
    rows = plan.rows
    custom = [metric.definition for metric in plan.metrics if metric.definition.per_row]
    if not custom:
        return rows
    arguments = plan.task.custom_arguments(plan.inputs, rows.fields, rows.valid)
    fields, df = [dict(model_fields) for model_fields in rows.fields], rows.df
    for definition in custom:
        (name,) = field_names(definition.terms[0])
        added, further = [], extra_columns(plan.inputs.source, definition)
        for model, (model_fields, predicted) in enumerate(zip(fields, arguments.predictions, strict=True)):
            second = model_fields["score"] if definition.reads == "scores" else predicted
            added.append(_call_per_row(definition, arguments.label, second, further).alias(f"{name}_{model}"))
            model_fields[name] = f"double({name}_{model})"
        df = _with_numbers(df, added, definition.name)
    manifest = replace(rows.manifest, negative_class_of_per_row=arguments.negative_class)
    return replace(rows, df=df, fields=fields, manifest=manifest)


@contextmanager
def explaining_user_sql_errors(spec: Spec) -> Iterator[None]:
    """Turn Spark's failure on a row, such as a division by zero, into an error that names the user's SQL."""
    weights = [*spec.weight.values()] if isinstance(spec.weight, Mapping) else [spec.weight]
    weights += [metric.weight for metric in spec.custom_metrics]
    suspects = [
        f"per_row of metric {metric.name!r}" for metric in spec.custom_metrics if metric.per_row is not None
    ]
    suspects += ["the Column given as weight"] if any(map(is_column, weights)) else []
    suspects += [f"the sql of slice {part.title!r}" for part in spec.derived_slices if part.sql is not None]
    try:
        yield
    except SPARK_ERRORS as error:
        if not (suspects and is_about_a_value(error)):
            raise
        raise SparkEvalError(
            f"Spark failed on a row: {root_cause(error)} Check {' and '.join(suspects)}, and how the table "
            "was made. try_divide and try_cast give null instead."
        ) from None


def _call_per_row(
    definition: MetricDefinition, label: str, second: str, further: Mapping[str, str]
) -> Column:
    assert definition.per_row is not None
    keywords = {name: F.expr(sql) for name, sql in further.items()}
    try:
        value = definition.per_row(F.expr(label), F.expr(second), **keywords)
    except Exception as error:
        raise SparkEvalError(
            f"per_row of metric {definition.name!r} failed: {error}. It gets two Columns"
            + (f", and {listing(further)} by name." if further else ".")
        ) from error
    if not is_column(value):
        raise SparkEvalError(f"per_row of metric {definition.name!r} must return a Column, not {value!r}.")
    return F.when(F.expr("failed_check = 0"), value)


def _with_numbers(df: DataFrame, columns: list[Column], metric: str) -> DataFrame:
    try:
        df = df.select("*", *columns)
        kind = df.schema.fields[-1].dataType
    except AnalysisException as error:
        raise SparkEvalError(f"per_row of metric {metric!r} failed: {root_cause(error)}") from None
    if not (is_number(kind) or isinstance(kind, T.BooleanType)):
        raise SparkEvalError(f"per_row of metric {metric!r} must give numbers, not {kind.simpleString()}.")
    return df
