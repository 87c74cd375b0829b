"""Which models there are, and the columns of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.core.columns import column, find_field, has_column, name_list
from spark_eval.core.errors import SparkEvalError, empty_table, listing
from spark_eval.core.limits import MOST_MODELS
from spark_eval.core.names import find_name, natural_order
from spark_eval.tasks.base.inputs import InputColumn, SourceColumns
from spark_eval.tasks.base.spec import ModelColumns, Spec


@dataclass(frozen=True)
class Model:
    name: str
    prediction: InputColumn | None
    score: InputColumn | None
    classes: Sequence[Any] | None = None  # as the user gave them
    threshold: float | None = None  # None if it uses hard predictions, or decides nothing
    decides: bool = True


def find_models(df: DataFrame, source: SourceColumns, spec: Spec, takes_scores: bool) -> list[Model]:
    predictions, scores = _columns(source, spec, takes_scores)
    names = list(predictions | scores)
    if spec.model_column is not None:
        if len(predictions) > 1 or len(scores) > 1:
            raise SparkEvalError("With model_column, predictions and scores each take a single column.")
        for role, columns in (("predictions", predictions), ("scores", scores)):
            for name in columns.values():
                source.take(name, role)
        names = _names_in(df, spec.model_column)
        predictions, scores = (
            {n: c for n in names for c in found.values()} for found in (predictions, scores)
        )
    if len(names) > MOST_MODELS:
        raise SparkEvalError(f"There are {len(names):,} models; the limit is {MOST_MODELS:,} in one call.")

    def take(columns: Mapping[str, str], name: str, kind: str) -> InputColumn | None:
        role = kind if spec.model_column else f"{kind} of model {name!r}"
        return source.take(columns[name], role) if name in columns else None

    classes = {name: _class_list(given) for name, given in by_model(spec.classes, names, "classes").items()}
    return [
        Model(n, take(predictions, n, "predictions"), take(scores, n, "scores"), classes.get(n))
        for n in names
    ]


def _columns(source: SourceColumns, spec: Spec, takes_scores: bool) -> tuple[dict[str, str], dict[str, str]]:
    predictions, scores = spec.predictions, spec.scores
    if predictions is None and scores is None:
        predictions = "prediction" if has_column(source.schema, "prediction") else None
        scores = "probability" if has_column(source.schema, "probability") and takes_scores else None
    if isinstance(predictions, str) and isinstance(scores, str):
        return {predictions: predictions}, {predictions: scores}
    found = _named(predictions, "predictions"), _named(scores, "scores")
    if not any(found):
        raise SparkEvalError(
            "There is no model to evaluate. Name the models' columns with predictions= or scores=. "
            f"The table's columns are {listing(source.schema.names, 30)}."
        )
    return found


def _named(columns: ModelColumns | None, keyword: str) -> dict[str, str]:
    if not isinstance(columns, Mapping):
        return {name: name for name in name_list(columns, keyword)}
    for name in columns:
        if not isinstance(name, str) or not name:
            raise SparkEvalError(f"A model's name in {keyword} must be text, not {name!r}.")
    return dict(columns)


def _names_in(df: DataFrame, model_column: str) -> list[str]:
    found = find_field(df.schema, model_column, "model_column")
    counts = (
        df.groupBy(column(found.name).cast("string")).agg(F.count(F.lit(1))).limit(MOST_MODELS + 1).collect()
    )
    rows = {name: count for name, count in counts}  # noqa: C416 (Row is no pair to the type checker)
    if None in rows:
        raise SparkEvalError(
            f"Column {found.name!r} (model_column) is null in {rows[None]:,} rows. Name their model."
        )
    if len(rows) > MOST_MODELS:
        raise SparkEvalError(
            f"Column {found.name!r} (model_column) has more than {MOST_MODELS:,} values, which is the "
            "limit for models. Check that it is the right column."
        )
    if not rows:
        raise empty_table()
    return sorted(rows, key=natural_order)


def _class_list(given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Sequence | np.ndarray):
        raise SparkEvalError(f"classes must be a list, or a dict of a list for each model, not {given!r}.")
    return given.tolist() if isinstance(given, np.ndarray) else list(given)


def by_model(given: Any, names: list[str], keyword: str) -> dict[str, Any]:
    """A keyword that takes one value for all these models, or a dict of one for each."""
    if isinstance(given, Mapping):
        return {find_name("model", name, names, keyword): value for name, value in given.items()}
    return {} if given is None else dict.fromkeys(names, given)
