"""The columns of a plan whose values are watched for drift."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import types as T

from spark_eval.spark.columns import has_column, is_number, is_text, literal, wrong_type
from spark_eval.tasks.base.inputs import Fields, InputColumn, of_own_model
from spark_eval.tasks.base.task import TaskInputs, task_for

NULL_NUMBER = float("inf")
_LARGEST = 1e308
_LONGEST_TEXT = 100


class DriftColumn(NamedTuple):
    name: str
    sql: str  # a finite double or NULL_NUMBER; or else text, which may be null
    is_number: bool


def derive_drift(inputs: TaskInputs, fields: Sequence[Fields], names: Sequence[str]) -> list[DriftColumn]:
    found = [_drift_column(inputs, fields, name) for name in names]
    return list({one.name: one._replace(sql=inputs.source.derive(one.sql)) for one in found}.values())


def _drift_column(inputs: TaskInputs, fields: Sequence[Fields], name: str) -> DriftColumn:
    """A model's name stands for its score, and so does a column of its scores that has several in a row."""
    source, task = inputs.source, task_for(inputs.spec)
    scores = [{"watched": sql} if (sql := task.watched_score(own)) else {} for own in fields]
    by_name = {model.name: own for model, own in zip(inputs.models, scores, strict=True) if own}
    if name in by_name and not has_column(source.schema, name) and inputs.spec.model_column is None:
        return _of_number(name, by_name[name]["watched"])
    given = source.take(name, "drift")
    if is_number(given.type):
        return _of_number(given.name, given.as_double())
    if is_text(given.type) or isinstance(given.type, T.BooleanType | T.NullType):
        return _of_category(given)
    for model, own in zip(inputs.models, scores, strict=True):
        if own and model.score is not None and model.score.sql == given.sql:
            is_long = inputs.spec.model_column is not None
            return _of_number(given.name, of_own_model(scores, "watched") if is_long else own["watched"])
    fix = "Derive such a column from it first, such as its hour of the day or its length."
    raise wrong_type(given.field, "drift", "a number, text, a boolean or a model's scores", fix)


def _of_number(name: str, sql: str) -> DriftColumn:
    finite = f"least(greatest({sql}, {literal(-_LARGEST)}), {literal(_LARGEST)})"
    return DriftColumn(name, f"IF({sql} IS NULL OR isnan({sql}), {literal(NULL_NUMBER)}, {finite})", True)


def _of_category(given: InputColumn) -> DriftColumn:
    text = f"CAST({given.as_unit()} AS STRING)"
    shortened = f"concat(substr({text}, 1, {_LONGEST_TEXT}), hex(xxhash64({text})))"
    return DriftColumn(given.name, f"IF(length({text}) > {_LONGEST_TEXT}, {shortened}, {text})", False)
