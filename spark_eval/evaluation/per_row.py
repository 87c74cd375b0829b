"""Custom per-row metrics: the user's Column functions, applied to each model's columns."""

from __future__ import annotations

from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.columns import is_column, is_number, literal
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.spark_errors import cause
from spark_eval.engine.rows import Fields, Rows, field_names
from spark_eval.evaluation.plan import Plan
from spark_eval.metrics import Definition


def with_custom_terms(plan: Plan) -> Rows:
    rows = plan.rows
    custom = [metric.definition for metric in plan.metrics if metric.definition.per_row]
    if not custom:
        return rows
    negative = _negative_class(plan) if rows.task == "binary" else None
    fields, df = [dict(own) for own in rows.fields], rows.df
    for definition in custom:
        (term,) = field_names(definition.terms[0].sql)
        added = [
            _applied(definition, plan, own, negative).alias(f"{term}_{i}") for i, own in enumerate(fields)
        ]
        try:
            df = df.select("*", *added)
            kind = df.schema.fields[-1].dataType
        except AnalysisException as error:
            raise SparkEvalError(f"per_row of metric {definition.name!r} failed: {cause(error)}") from None
        if not (is_number(kind) or isinstance(kind, T.BooleanType)):
            raise SparkEvalError(
                f"per_row of metric {definition.name!r} must give numbers, not {kind.simpleString()}."
            )
        for model, own in enumerate(fields):
            # A sum would skip a null, and the mean would then be silently too low.
            own[term] = f"coalesce(double({term}_{model}), double('NaN'))"
    return replace(rows, df=df, fields=fields)


def _applied(definition: Definition, plan: Plan, fields: Fields, negative: str | None) -> Column:
    classifiers, label = plan.classifiers, "label"
    predicted = fields.get("predicted")
    if classifiers is not None and classifiers.positive is not None:
        predicted = f"IF({fields['flagged']}, {literal(classifiers.positive)}, {negative})"
    if classifiers is not None and classifiers.space.is_boolean:
        label, predicted = "boolean(label)", f"boolean({predicted})"
    assert definition.per_row is not None
    second = fields["score"] if definition.reads == "scores" else str(predicted)
    try:
        value = definition.per_row(F.expr(label), F.expr(second))
    except Exception as error:
        raise SparkEvalError(
            f"per_row of metric {definition.name!r} failed: {error}. It gets two Columns."
        ) from error
    if not is_column(value):
        raise SparkEvalError(f"per_row of metric {definition.name!r} must return a Column, not {value!r}.")
    return F.when(F.expr("fault = 0"), value)


def _negative_class(plan: Plan) -> str:
    """As SQL. The function needs it before the main pass has seen the labels."""
    assert plan.classifiers is not None and plan.classifiers.positive is not None  # noqa: PT018
    positive = plan.classifiers.positive
    columns = ["label", *(own["hard_prediction"] for own in plan.rows.fields if "hard_prediction" in own)]
    values = plan.rows.df.where("fault = 0").selectExpr(f"explode(array({', '.join(columns)})) AS class")
    found = values.where(f"class != {literal(positive)}").limit(1).collect()
    return literal(found[0][0] if found else "other" if isinstance(positive, str) else int(positive == 0))
