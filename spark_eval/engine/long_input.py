"""Long input, where a column names each row's model. With a key, the models' rows are matched up."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from pyspark.sql import DataFrame

from spark_eval.spark.columns import literal
from spark_eval.spark.text_columns import plain_text
from spark_eval.tasks.base.class_columns import array_of
from spark_eval.tasks.base.inputs import Priority, RowCheck, SourceColumns
from spark_eval.tasks.base.models import Model
from spark_eval.tasks.base.spec import Spec
from spark_eval.tasks.base.units import unmatched

_OF_KEY = {"models_of_key": "count(1)", "least_label": "min(label)", "greatest_label": "max(label)"}


def derive_model(source: SourceColumns, spec: Spec, models: Sequence[Model]) -> None:
    """Derives `model`. With a key, the checks that it adds need `with_columns_of_key`."""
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
    """All, or those that the row's period has."""
    if not spec.is_by_period:
        return str(len(models))
    periods_with = defaultdict(list)
    for period, count in Counter(period for model in models for period in model.periods).items():
        periods_with[count].append(literal(period))
    sql = source.take(spec.dataset_column, "time").sql
    terms = [f"IF({sql} IN ({', '.join(own)}), {count}, 0)" for count, own in periods_with.items()]
    return f"greatest({', '.join(['0', '1', *terms])})"


def with_columns_of_key(df: DataFrame, key: Sequence[str]) -> DataFrame:
    """`key` is the SQL of the columns that one row of every model shares."""
    df = df.selectExpr("*", *(f"{sql} OVER ({_window(key)}) AS {name}" for name, sql in _OF_KEY.items()))
    return df.selectExpr("*", "1 / models_of_key AS share_of_key")


def drop_for_every_model(df: DataFrame, checks: Sequence[RowCheck], key: Sequence[str]) -> DataFrame:
    """A key that is dropped for one model is dropped for the others."""
    drops = [str(n + 1) for n, check in enumerate(checks) if check.priority is Priority.DROP]
    if not drops:
        return df
    shared = f"min(IF(fault IN ({', '.join(drops)}), fault, NULL)) OVER ({_window(key)})"
    others = [name for name in df.columns if name != "fault"]
    return df.selectExpr(*others, f"coalesce(least(nullif(fault, 0), {shared}), 0) AS fault")


def _window(key: Sequence[str]) -> str:
    return f"PARTITION BY {', '.join(key)}"
