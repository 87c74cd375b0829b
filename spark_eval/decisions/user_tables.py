"""Numbers that the user supplies: a table of finished metrics, or facts such as latency."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.base.arguments import find_name, one_of, spelled_as
from spark_eval.base.errors import SparkEvalError, listing, unknown
from spark_eval.base.values import as_text, object_array
from spark_eval.evaluation.metric_values import Differences, MetricValues, class_needed
from spark_eval.evaluation.slices import OVERALL
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.registry import NEITHER, direction_of
from spark_eval.spark.columns import is_spark_frame
from spark_eval.spark.frames import spark_frame
from spark_eval.statistics.groups import ONLY_DATASET

MAX_ROWS = 100_000


@dataclass(frozen=True)
class UserTable:
    """A `MetricSource` of exact values, one per column and model.

    The column `recall[cat]` is a class's recall.
    """

    models: list[str]
    columns: Mapping[str, list[Any]]
    missing: str = "the table has no value"

    @property
    def directions(self) -> Mapping[str, str | None]:
        names = [*(_metric_and_class(name)[0] for name in self.columns), *self.columns]
        known = {name: direction_of(name.lower()) for name in names}
        return {name: None if direction == NEITHER else direction for name, direction in known.items()}

    def read(self, scope: Scope) -> MetricValues:
        if scope.columns:
            raise SparkEvalError(
                f"{scope.metric} is one number per model, with no slices such as {scope.columns[0]!r}. "
                "Only the metrics of an evaluation have slices."
            )
        by_class = self._columns_of(scope)
        values = np.array([self._numbers(name) for name in by_class.values()]).T
        notes = np.where(np.isnan(values), np.array(self.missing, dtype=object), np.array(None))
        slices, unknown_count = object_array([OVERALL] * len(by_class)), np.full(values.shape, np.nan)
        classes = object_array(list(by_class))
        return MetricValues(slices, classes, unknown_count[0], values, values, values, unknown_count, notes)

    def overall(self, scope: Scope) -> MetricValues:
        return self.read(scope.overall)

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        metric_values = self.read(scope)
        with np.errstate(invalid="ignore"):
            difference = metric_values.values - metric_values.values[self.models.index(other)]
        return Differences(difference, difference, np.nan * difference, metric_values.notes)

    def _columns_of(self, scope: Scope) -> dict[str | None, str]:
        if scope.class_ is None and not scope.for_each_class and scope.metric in self.columns:
            return {None: scope.metric}
        parts = {name: _metric_and_class(name) for name in self.columns}
        by_class = {
            c: name for name, (metric, c) in parts.items() if metric == scope.metric and c is not None
        }
        if not by_class:
            raise SparkEvalError(
                f"{scope.metric} has no value for each class. "
                f"That needs columns named like '{scope.metric}[cat]'."
            )
        if scope.for_each_class:
            return dict(by_class.items())
        if scope.class_ is None:
            raise class_needed(scope.metric, list(by_class))
        class_ = find_name("class", scope.class_, list(by_class))
        return {class_: by_class[class_]}

    def _numbers(self, name: str) -> list[float]:
        pairs = zip(self.models, self.columns[name], strict=True)
        return [number_or_null(value, f"{name} of model {model!r}") for model, value in pairs]


def number_or_null(value: Any, what: str) -> float:
    if value is None or value is pd.NA:
        return math.nan
    if not isinstance(value, Real | Decimal | np.bool_):
        raise SparkEvalError(f"{what} must be a number, not {value!r}.")
    return float(value)


def is_table(value: object) -> bool:
    return isinstance(value, pd.DataFrame) or is_spark_frame(value)


def small_table(table: Any) -> pd.DataFrame:
    """Collect a Spark or pandas table of metrics.

    Of what `Evaluation.to_pandas` gives, keep the overall rows.
    """
    if is_spark_frame(table):
        rows = spark_frame(table, "The table").limit(MAX_ROWS + 1).collect()
        if len(rows) > MAX_ROWS:
            raise SparkEvalError(
                f"The table has more than {MAX_ROWS:,} rows, but should hold finished metrics. "
                "If it holds predictions, pass it to evaluate() first."
            )
        table = pd.DataFrame([tuple(row) for row in rows], columns=table.columns, dtype=object)
    if any(name is not None and name not in table.columns for name in table.index.names):
        table = table.reset_index()
    table = table.rename(columns=str)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise SparkEvalError(f"The table has several columns named {repeated!r}. Keep one.")
    if "slice" in table.columns and OVERALL in table["slice"].tolist():
        table = table[table["slice"].isin([OVERALL])]
    if table.empty:
        raise SparkEvalError("The table has no rows.")
    return table


def names_in(table: pd.DataFrame, column: str) -> list[str] | None:
    """A column of model or dataset names as text, or None if the table has no such column."""
    name = spelled_as(column, table.columns)
    if name is None:
        return None
    if table[name].isna().any():
        raise SparkEvalError(
            f"Column {name!r} is null in {table[name].isna().sum():,} rows. Name every {column}."
        )
    return [as_text(value) for value in table[name]]


def rows_of(
    table: pd.DataFrame, column: str, wanted: Any, default: str | None
) -> tuple[pd.DataFrame, str | None]:
    """The rows of one model or dataset, and its name.

    If there is no such column, all rows are named `default`.
    """
    names = names_in(table, column)
    if names is None:
        if wanted not in (None, default):
            raise SparkEvalError(f"The table has no {column} column. Leave {column}= out.")
        return table, default
    chosen = one_of(column, wanted, list(dict.fromkeys(names)))
    return table.loc[[name == chosen for name in names]], chosen


def user_table(table: Any, dataset: Any) -> tuple[UserTable, str]:
    """A table with a row per model and a column per metric, and the name of the dataset that was read."""
    rows, name = rows_of(small_table(table), "dataset", dataset, ONLY_DATASET)
    models = names_in(rows, "model")
    if models is None:
        raise SparkEvalError(
            f"The table needs a 'model' column and a column per metric. "
            f"Its columns are {listing(rows.columns, 30)}."
        )
    model, count = Counter(models).most_common(1)[0]
    if count > 1:
        raise SparkEvalError(
            f"Model {model!r} has {count:,} rows in the table. Give it one row, with a column per metric, "
            "or pass the result of evaluate() itself."
        )
    metrics = [column for column in rows.columns if column.lower() not in ("model", "dataset", "slice")]
    return UserTable(models, {column: rows[column].tolist() for column in metrics}), str(name)


def checked_facts(facts: Any, models: list[str]) -> dict[str, dict[str, float | None]]:
    """The facts of these models. Those of other models are ignored, unless they look like a misspelling."""
    if facts is None:
        return {}
    if not isinstance(facts, Mapping) or not all(isinstance(known, Mapping) for known in facts.values()):
        raise SparkEvalError(f"facts must look like {{'model': {{'latency_ms': 80}}}}, not {facts!r}.")
    named = {as_text(model): known for model, known in facts.items()}
    others = [model for model in named if model not in models]
    if others and any(model not in named for model in models):
        raise SparkEvalError(f"In facts: {unknown('model', others[0], models)}")
    return {
        model: {str(name): _fact(value, name, model) for name, value in named[model].items()}
        for model in models
        if model in named
    }


def facts_table(facts: Mapping[str, Mapping[str, float | None]], models: list[str]) -> UserTable:
    names = dict.fromkeys(name for known in facts.values() for name in known)
    columns = {name: [facts.get(model, {}).get(name) for model in models] for name in names}
    return UserTable(models, columns, "facts gives none")


def _fact(value: Any, name: object, model: str) -> float | None:
    number = number_or_null(value, f"The fact {name!r} of model {model!r}")
    return None if math.isnan(number) else number


def _metric_and_class(column: str) -> tuple[str, str | None]:
    metric, bracket, rest = column.partition("[")
    return (metric, rest[:-1]) if bracket and rest.endswith("]") else (column, None)
