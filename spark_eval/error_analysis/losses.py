"""Each row's loss. A main pass runs first, so that the rows are checked and read as in `evaluate`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.arguments import find_name, one_of
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.columns.source import Fields
from spark_eval.engine.main_pass import MainPass, run_main_pass
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.metrics.custom import Metric
from spark_eval.metrics.registry import HIGHER, LOWER, MetricDefinition, find_metric
from spark_eval.spec.spec import Spec
from spark_eval.statistics.measures import Term, field_names
from spark_eval.tasks.task import Task

_CUSTOM = "se.Metric(name, 'lower', per_row=...)"


@dataclass(frozen=True)
class RowLosses:
    """One model's rows of one dataset, with one metric.

    `df` has the plan's columns, `value`, `weight` and `loss`, which is higher where the model does worse.
    With `against`, it has that model's `other_value`, and `loss` is the difference.
    """

    df: DataFrame
    main: MainPass
    evaluation: Evaluation
    definition: MetricDefinition
    model: str
    against: str | None
    dataset: str

    @property
    def sign(self) -> int:
        return -1 if self.definition.direction == HIGHER else 1

    @property
    def rows(self) -> int:
        return int(self._overall(self.model)["rows"])

    def overall(self, model: str) -> float:
        return float(self._overall(model)["value"])

    @property
    def mean_loss(self) -> float:
        other = _best_value(self.definition) if self.against is None else self.overall(self.against)
        return self.sign * (self.overall(self.model) - other)

    @property
    def largest_gap(self) -> float:
        """The largest gap that a slice could have."""
        return 1 - max(self.mean_loss, 0) if self.definition.interval == "share" else math.inf

    @property
    def model_loss_sql(self) -> str:
        """SQL for the model's loss by itself, even with `against`."""
        return f"{self.sign} * (value - {_best_value(self.definition)!r}D)"

    @property
    def fields(self) -> Fields:
        return self.main.rows.fields[self.evaluation.settings.models.index(self.model)]

    def _overall(self, model: str) -> pd.Series:
        return self.evaluation.rows(self.definition.name, model, self.dataset).iloc[0]


def checked_metric(task: Task, metric: str | Metric | None) -> str | Metric:
    """The metric, by default the task's. Raises unless it is a mean over rows."""
    if metric is None and not task.row_losses:
        raise SparkEvalError(f"task={task.name!r} has no usual loss of a row. Name one with metric=.")
    metric = task.row_losses[0] if metric is None else metric
    if not isinstance(metric, str | Metric):
        raise SparkEvalError(f"metric must be one name or an se.Metric, not {metric!r}.")
    definition = task.metric(metric) if isinstance(metric, str) else metric.definition()
    if definition.mean_of is None or definition.direction not in (HIGHER, LOWER):
        fault = "is no mean over rows" if definition.mean_of is None else "is not simply better high or low"
        known = [other for name in task.metric_names if (other := find_metric(name)) and other.mean_of]
        names = listing(other.name for other in known if other.direction in (HIGHER, LOWER))
        raise SparkEvalError(
            f"{definition.name} {fault}, so no row has a loss by it. Use one such as {names}, or {_CUSTOM}."
        )
    return metric


def row_losses(
    df: DataFrame,
    spec: Spec,
    metrics: Sequence[str],
    model: Any,
    against: Any,
    dataset: Any,
) -> RowLosses:
    """Each row's loss under the first of `metrics` that is defined."""
    if against is not None and spec.model_column is not None and not spec.keys:
        raise SparkEvalError("With model_column, against needs key=, to pair the two models' rows.")
    if dataset is not None and spec.dataset_column is None:
        raise SparkEvalError("dataset needs dataset_column=, the column that names each row's dataset.")
    main = run_main_pass(df, spec)
    evaluation = tabulate(main.statistics, spec.custom_metrics, df.sparkSession)
    model, against = _models(evaluation.settings.models, model, against)
    dataset = evaluation.dataset_named(dataset)
    name = _first_defined(evaluation, metrics, [model, against or model], dataset)
    chosen = next(metric for metric in main.plan.metrics if metric.name == name)
    losses = RowLosses(main.rows.df, main, evaluation, chosen.definition, model, against, dataset)
    return replace(losses, df=_with_losses(losses, main.rows.weight_sql(chosen.weight)))


def _models(known: list[str], model: Any, against: Any) -> tuple[str, str | None]:
    if against is None:
        return one_of("model", model, known), None
    other = find_name("model", against, known, "against")
    others = [name for name in known if name != other]
    chosen = one_of("model", model, others if model is None and others else known)
    if chosen == other:
        raise SparkEvalError(f"against names the model itself, {chosen!r}. Name another model.")
    return chosen, other


def _first_defined(evaluation: Evaluation, metrics: Sequence[str], models: list[str], dataset: str) -> str:
    problem = ""
    for name in filter(evaluation.settings.directions.__contains__, metrics):
        rows = evaluation.rows(name, dataset=dataset)
        undefined = rows[rows["model"].isin(models) & rows["value"].isna()]
        if undefined.empty:
            return name
        first = undefined.iloc[0]
        problem = f"{name} of model {first['model']!r} is undefined: {first['note']}."
    raise SparkEvalError(f"{problem} Fix those rows, or choose another metric.")


def _with_losses(losses: RowLosses, weight: str | None) -> DataFrame:
    rows, plan, models = losses.main.rows, losses.main.plan, losses.evaluation.settings.models
    df = rows.df.where(rows.is_in_dataset(losses.dataset)) if rows.dataset_sql else rows.df

    def with_value(df: DataFrame, model: str, name: str) -> DataFrame:
        model_index, term = models.index(model), Term(name, str(losses.definition.mean_of))
        fields = rows.fields[model_index]
        if not fields.keys() >= set(field_names(term)):
            fields = fields | plan.task.loss_fields(losses.main.statistics, plan.inputs, fields)
        # A row with no weight may have no value either.
        value = f"IF({weight or 1} > 0, double({term.of_model(fields)}), 0D) AS {name}"
        return (df.where(f"model = {model_index}") if rows.manifest.is_long else df).selectExpr("*", value)

    loss_rows, loss = with_value(df, losses.model, "value"), losses.model_loss_sql
    if losses.against is not None:
        loss = f"{losses.sign} * (value - other_value)"
        if rows.manifest.is_long:
            loss_rows = _paired(loss_rows, with_value(df, losses.against, "other_value"), plan.key)
        else:
            loss_rows = with_value(loss_rows, losses.against, "other_value")
    return loss_rows.selectExpr("*", f"{weight or '1D'} AS weight", f"{loss} + 0D AS loss")


def _paired(rows: DataFrame, other: DataFrame, key: Sequence[str]) -> DataFrame:
    columns = list(dict.fromkeys(key))
    return rows.join(other.select(*columns, "other_value"), columns, "inner")


def _best_value(definition: MetricDefinition) -> float:
    """The metric's value for a row with no loss."""
    least, most = definition.limits or ((0.0, 1.0) if definition.interval == "share" else (0.0, 0.0))
    best = most if definition.direction == HIGHER else least
    return best if math.isfinite(best) else 0.0
