"""The models that a call names, with their columns and thresholds."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.arguments import find_name, natural_order
from spark_eval.base.classes import SCORE_FIELDS
from spark_eval.base.errors import SparkEvalError, empty_table, listing
from spark_eval.base.limits import MAX_DATASETS, MAX_MODELS
from spark_eval.columns.assumptions import Topic
from spark_eval.columns.keyed_scores import KeyedScores
from spark_eval.columns.source import Fields, InputColumn, SourceColumns
from spark_eval.columns.vectors import has_single_precision
from spark_eval.spark.columns import (
    column,
    find_field,
    has_column,
    is_number,
    name_list,
    users_columns,
    wrong_type,
)
from spark_eval.spark.text_columns import plain_text
from spark_eval.spec.spec import Spec

_DEFAULT_MODEL_NAME = "scores"
"""The model's name when `scores` is a plain list with one column per class."""
_Columns = Mapping[str, Any]


@dataclass(frozen=True)
class Model:
    """One model's input columns, and how they are read."""

    name: str
    prediction: InputColumn | None
    score: InputColumn | None
    classes: Sequence[Any] | None = None  # as the user gave them
    keys: Sequence[Any] | None = None  # the keys of its scores: a map's keys, or column names
    keys_may_be_classes: bool = False  # the keys are column names, which count only if they match the classes
    is_plain_list: bool = False  # `scores` was a list of columns, which may have meant one model each
    logits: bool = False
    lower_is_better: bool | None = None  # None if the call does not say
    by_difference: bool = False  # rank by the difference of its two scores, which have no constant sum
    threshold: float | None = None  # None if it uses hard predictions, or decides nothing
    class_thresholds: Mapping[Any, float] | None = None  # in place of `threshold`, as the user gave them
    cuts_at_a_half: bool = False  # it has the default threshold, since its scores are taken for probabilities
    decides: bool = True
    periods: Sequence[int] = ()  # the periods in which it has rows, in long input


def find_models(
    df: DataFrame, source: SourceColumns, spec: Spec, takes_scores: bool, scores_each_class: bool, keyed: bool
) -> list[Model]:
    """Resolve the call's models. With `keyed`, also find the keys of scores in maps, structs or pairs."""
    predictions, scores = columns_of_models(source, spec, takes_scores, scores_each_class)
    names = list(dict.fromkeys([*predictions, *scores]))
    periods: dict[str, list[int]] = {}
    if spec.model_column is not None:
        if len(predictions) > 1 or len(scores) > 1:
            raise SparkEvalError("With model_column, predictions and scores each take one model's columns.")
        for name in names:
            # Report a wrong column name before any scan.
            _model(source, name, predictions, scores, is_long=True)
        periods = models_in(df, spec.model_column, spec.dataset_column if spec.is_by_period else None)
        names = list(periods)
        predictions, scores = (
            {n: c for n in names for c in columns.values()} for columns in (predictions, scores)
        )
    if len(names) > MAX_MODELS:
        raise SparkEvalError(f"There are {len(names):,} models; the limit is {MAX_MODELS:,} in one call.")

    classes = {name: _class_list(given) for name, given in by_model(spec.classes, names, "classes").items()}
    logits = _flags_by_model(spec.logits, "logits", names, list(scores))
    if unscored := [name for name in names if logits.get(name) and name not in scores]:
        raise SparkEvalError(f"logits concerns scores, but model {unscored[0]!r} has none. Give scores=.")
    # A ranking's predictions may hold scores too.
    lower = _flags_by_model(spec.lower_is_better, "lower_is_better", names, names)
    first_keys = cache(partial(_keys_of_first_rows, df))
    models = [_model(source, name, predictions, scores, spec.model_column is not None) for name in names]
    models = [
        replace(
            model,
            periods=periods.get(model.name, ()),
            classes=classes.get(model.name),
            is_plain_list=model.keys_may_be_classes and not isinstance(spec.scores, Mapping),
            logits=logits.get(model.name, False),
            lower_is_better=lower.get(model.name),
            by_difference=difference_topic(model.name) in source.learned,
        )
        for model in models
    ]
    return [_with_keys(source, model, first_keys) for model in models] if keyed else models


def of_each_model(
    source: SourceColumns, models: Sequence[Model], fields_of: Callable[[Model], Fields]
) -> list[Fields]:
    """Compute each model's fields, and mark the checks and assumptions that this adds as that model's."""
    fields, checks, assumptions = [], source.checks, source.assumptions
    for position, model in enumerate(models):
        checked, assumed = len(checks), len(assumptions)
        fields.append(fields_of(model))
        checks[checked:] = [replace(check, model=position) for check in checks[checked:]]
        assumptions[assumed:] = [replace(assumption, model=position) for assumption in assumptions[assumed:]]
    return fields


_ORDER_WORDS = ("rank", "position", "distance", "dist")


def unknown_direction(subject: object, sign: str) -> SparkEvalError:
    return SparkEvalError(
        f"{subject} {sign}, so its best score may be the lowest. If so, pass lower_is_better=True. If higher "
        "is better, pass lower_is_better=False."
    )


def require_direction(model: Model, subject: object, name: str) -> None:
    """Refuse scores whose name says that they are ranks or distances, unless the call says what is best."""
    words = [word.lower() for word in re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)]
    # rank_score is a score, and rank_10 a model of that rank.
    telling = words[-1:] if words[-1] in SCORE_FIELDS or words[-1].isdigit() else [words[0], words[-1]]
    if model.lower_is_better is None and any(word.removesuffix("s") in _ORDER_WORDS for word in telling):
        raise unknown_direction(subject, "is named like a rank or a distance")


def difference_topic(model: str) -> Topic:
    return ("ranked by difference", model)


def columns_of_models(
    source: SourceColumns, spec: Spec, takes_scores: bool, scores_each_class: bool
) -> tuple[_Columns, _Columns]:
    """The columns of predictions and of scores, by model name."""
    predictions, scores = spec.predictions, spec.scores
    if predictions is None and scores is None:
        predictions = "prediction" if has_column(source.schema, "prediction") else None
        scores = "probability" if has_column(source.schema, "probability") and takes_scores else None
    if scores_each_class and _is_column_per_class(source, scores):
        named = named_columns(predictions, "predictions")
        return named, {next(iter(named)) if len(named) == 1 else _DEFAULT_MODEL_NAME: scores}
    if isinstance(predictions, str) and isinstance(scores, str):
        return {predictions: predictions}, {predictions: scores}
    named_pair = named_columns(predictions, "predictions"), named_columns(scores, "scores")
    if not any(named_pair):
        raise no_model(source.schema)
    return named_pair


def no_model(schema: T.StructType) -> SparkEvalError:
    return SparkEvalError(
        "There is no model to evaluate. Name the models' columns with predictions= or scores=. "
        f"The table's columns are {listing(users_columns(schema), 30)}."
    )


def _is_column_per_class(source: SourceColumns, scores: Any) -> bool:
    if scores is None or isinstance(scores, str | Mapping):
        return False
    names = name_list(scores, "scores")
    return len(names) > 1 and all(is_number(find_field(source.schema, n, "scores").dataType) for n in names)


def named_columns(columns: Any, keyword: str) -> _Columns:
    if not isinstance(columns, Mapping):
        return {name: name for name in name_list(columns, keyword)}
    for name in columns:
        if not isinstance(name, str) or not name:
            raise SparkEvalError(f"A model's name in {keyword} must be text, not {name!r}.")
    return columns


def _model(source: SourceColumns, name: str, predictions: _Columns, scores: _Columns, is_long: bool) -> Model:
    of_model = "" if is_long else f" of model {name!r}"
    prediction = source.take(predictions[name], f"predictions{of_model}") if name in predictions else None
    if name not in scores:
        return Model(name, prediction, None)
    given, role = scores[name], f"scores{of_model}"
    columns = list(given.values()) if isinstance(given, Mapping) else name_list(given, role)
    if not columns:
        raise SparkEvalError(f"{role} names no column. Give one, or one for each class.")
    parts = tuple(source.take(column, role) for column in columns)
    if isinstance(given, Mapping):
        return Model(name, prediction, _combined_columns(parts), keys=list(given))
    if len(parts) > 1:
        return Model(name, prediction, _combined_columns(parts), keys=columns, keys_may_be_classes=True)
    (score,) = parts
    return Model(name, prediction, score)


def _combined_columns(parts: tuple[InputColumn, ...]) -> InputColumn:
    """One input that stands for several columns, each with one class's score."""
    if len({part.sql for part in parts}) < len(parts):
        raise SparkEvalError(f"{replace(parts[0], parts=parts)} has a column twice. Give each class its own.")
    return replace(parts[0], parts=parts)


def _fields_as_parts(source: SourceColumns, struct: InputColumn) -> InputColumn:
    assert isinstance(struct.type, T.StructType)
    if not struct.type.fields or not all(is_number(field.dataType) for field in struct.type):
        fix = "For one of its fields, select that as a column."
        raise wrong_type(struct.field, struct.role, "a struct with a number for each class", fix)
    # By position, since the names of two classes may differ only in letter case.
    by_position = ", ".join(f"entry_{i}: DOUBLE" for i in range(len(struct.type)))
    entries = f"CAST({struct.sql} AS STRUCT<{by_position}>)"
    parts = [
        InputColumn(
            T.StructField(f"{struct.name}.{entry.name}", entry.dataType), struct.role, f"{entries}.entry_{i}"
        )
        for i, entry in enumerate(struct.type)
    ]
    return replace(struct, parts=tuple(replace(part, sql=source.derive(part.sql)) for part in parts))


def _with_keys(source: SourceColumns, model: Model, first_keys: Callable[[str, str], list[Any]]) -> Model:
    score = model.score
    if score is None or score.parts:
        return model
    if isinstance(score.type, T.StructType) and not score.is_list:
        return replace(model, score=_fields_as_parts(source, score), keys=score.type.names)
    keyed = KeyedScores.of(source, score)
    if keyed is None:
        return model
    keys = keyed.expected_keys(model.classes)
    return replace(model, keys=first_keys(keyed.given.name, keyed.given.role) if keys is None else keys)


def _keys_of_first_rows(df: DataFrame, name: str, role: str) -> list[Any]:
    source = SourceColumns(df, set())
    keyed = KeyedScores.of(source, source.take(name, role))
    assert keyed is not None
    return keyed.keys_of_first_rows()


def _flags_by_model(given: Any, keyword: str, names: list[str], concerned: list[str]) -> dict[str, bool]:
    """Expand a keyword that is true or false by model. A single value is for the `concerned` ones."""
    flags = by_model(given, names if isinstance(given, Mapping) else concerned or names, keyword)
    return {name: bool(flag) for name, flag in flags.items() if flag is not None}


def models_in(df: DataFrame, model_column: str, period_column: str | None) -> dict[str, list[int]]:
    """The models in a column of long input, in order of name, each with the periods that it has rows in."""
    model_field = find_field(df.schema, model_column, "model_column")
    period = [] if period_column is None else [column(period_column).alias("period")]
    names = df.select(column(model_field.name).alias("name"), *period)
    names = names.withColumn("name", F.expr(plain_text(model_field, "name")))
    its_periods = [F.slice(F.collect_set("period"), 1, MAX_DATASETS + 1)] if period else []
    counts = names.groupBy("name").agg(F.count(F.lit(1)), *its_periods).limit(MAX_MODELS + 1).collect()
    rows = {row[0]: row[1] for row in counts}
    periods: dict[str, list[int]] = {row[0]: row[2] if period else [] for row in counts}
    if None in rows:
        raise SparkEvalError(
            f"Column {model_field.name!r} (model_column) is null in {rows[None]:,} rows. Name their model."
        )
    if len(rows) > MAX_MODELS:
        raise SparkEvalError(
            f"Column {model_field.name!r} (model_column) has more than {MAX_MODELS:,} values, which is the "
            "limit for models. Check that it is the right column."
        )
    if not rows:
        raise empty_table()
    return {name: periods[name] for name in sorted(rows, key=natural_order)}


def _class_list(given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Sequence | np.ndarray | pd.Index):
        raise SparkEvalError(f"classes must be a list, or a dict of a list for each model, not {given!r}.")
    return given.tolist() if isinstance(given, np.ndarray | pd.Index) else list(given)


def by_model(given: Any, names: list[str], keyword: str) -> dict[str, Any]:
    """Expand a keyword that takes one value for all these models, or a dict with one for each."""
    if isinstance(given, Mapping):
        return {find_name("model", name, names, keyword): value for name, value in given.items()}
    return {} if given is None else dict.fromkeys(names, given)


DEFAULT_THRESHOLD = 0.5


def with_threshold(model: Model, given: Mapping[str, Any]) -> Model:
    """Set a model's threshold. One that is given as None means that the model makes no decisions."""
    default = 0.0 if model.by_difference else DEFAULT_THRESHOLD
    threshold = given.get(model.name, None if model.prediction or model.lower_is_better else default)
    if threshold is None:
        return replace(model, decides=model.prediction is not None and model.name not in given)
    cuts_at_a_half = not (model.name in given or model.logits or model.by_difference)
    return replace(model, threshold=checked_threshold(model, threshold), cuts_at_a_half=cuts_at_a_half)


def checked_threshold(model: Model, threshold: Any) -> float:
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or math.isnan(threshold):
        raise SparkEvalError(f"The threshold of model {model.name!r} must be a number, not {threshold!r}.")
    if model.score is None:
        raise SparkEvalError(
            f"Model {model.name!r} has a threshold but only hard predictions. Give it scores=."
        )
    return float(threshold)


def in_precision_of(model: Model, threshold: float) -> float:
    """Round a threshold to the scores' precision: a float32 score of 0.7 is below the double 0.7."""
    if model.logits or model.by_difference or not (model.score and has_single_precision(model.score)):
        return threshold
    with np.errstate(over="ignore"):
        return float(np.float32(threshold))
