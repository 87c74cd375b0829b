"""Which weight each metric has, and the column that holds it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.source import RowCheck, SourceColumns, not_finite
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.metrics.registry import unknown_metric
from spark_eval.spark.columns import is_column, literal, same_name
from spark_eval.spec.spec import Spec
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import Weight, cost_weight


class Weights:
    """Reads the weight and cost columns that a call names, and adds their checks."""

    def __init__(self, source: SourceColumns, may_lack_labels: bool = False) -> None:
        self.source, self.may_lack_labels = source, may_lack_labels
        self.columns: dict[Weight, str] = {}

    def take(self, given: Any, metric: str | None = None, times: Weight | None = None) -> Weight:
        """Register a weight, given as a column name or a Column. An unlabelled row needs no weight."""
        if is_column(given):
            weight_column = self.source.take_expression(given, "weight")
            weight = Weight(weight_column.name, only_for=metric, times=times)
        else:
            weight_column = self.source.take(given, "weight")
            weight = Weight(weight_column.name, times=times)
        value = (
            f"IF({weight_column.missing}, 0D, {weight_column.double_sql()})"
            if self.may_lack_labels
            else weight_column.double_sql()
        )
        sql = self.source.derive(value, f"weight_of_{weight_column.sql}")
        self._keep(weight, sql)
        advice = "" if metric is None else "If only one class has this amount, give the others 0."
        self.source.check_shape(
            weight_column, "weight", weight_column.missing, "is null, NaN or infinite", advice
        )
        self.source.checks[-1] = replace(self.source.checks[-1], needs_label=True)
        self.source.checks.append(
            RowCheck(f"{sql} < 0", f"{weight_column} is negative", "A weight must be 0 or more.")
        )
        return weight

    def take_costs(self, manifest: Manifest, metrics: Sequence[ChosenMetric]) -> None:
        """Register the columns of costs. A cost may be negative, and may be null in the rows of other
        classes.
        """
        for metric in (metric for metric in metrics if metric.definition.reads_costs):
            for actual, _, column in manifest.cost_columns:
                cost_column = self.source.take(column, "costs")
                applies = f"label = {literal(manifest.classes.space.of(actual, 'costs'))}"
                sql = self.source.derive(f"IF({applies}, {cost_column.double_sql()}, 0D)")
                self._keep(cost_weight(column, actual, metric.weight), sql)
                self.source.check_present(cost_column, "weight", not_finite(sql))

    def _keep(self, weight: Weight, sql: str) -> None:
        times = weight.times
        self.columns[weight] = sql if times is None else self.source.derive(f"{sql} * {self.columns[times]}")

    def scales_of_squares(self, are_squared: bool) -> dict[Weight, float]:
        """The factors by which extreme weights are scaled, so that their squares for intervals do not
        overflow.
        """
        scales = {}
        for weight, sql in self.columns.items() if are_squared else ():
            topic, valid = ("scale", str(weight)), f"IF(failed_check = 0, {sql}, NULL)"
            if topic in self.source.learned:
                scales[weight] = self.source.learned[topic]
            else:
                self.source.assumptions.append(Assumption(topic, partial(_scale, valid), largest=[valid]))
        return scales

    def assign(self, metrics: list[ChosenMetric], spec: Spec) -> tuple[list[ChosenMetric], Weight | None]:
        """Give each metric its weight, and return the weight of the rows themselves too."""
        is_by_metric = isinstance(spec.weight, Mapping)
        plain = None if spec.weight is None or is_by_metric else self.take(spec.weight)
        by_name = {
            metric.name: replace(metric, weight=plain) if metric.definition.weighted else metric
            for metric in metrics
        }
        column_by_metric = {
            metric.name: metric.weight for metric in spec.custom_metrics if metric.weight is not None
        }
        for name, column in spec.weight.items() if is_by_metric else ():
            if name not in by_name:
                raise SparkEvalError(
                    f"weight names a metric that is not computed. {unknown_metric('metric', name, by_name)}"
                )
            if name in column_by_metric:
                raise SparkEvalError(f"Metric {name!r} has a weight of its own. Take it out of weight.")
            column_by_metric[name] = column
        for name, column in column_by_metric.items():
            is_plain = plain is not None and isinstance(column, str) and same_name(column, plain.column)
            weight = plain if is_plain else self.take(column, name, plain)
            by_name[name] = replace(by_name[name], weight=weight)
        return list(by_name.values()), plain


def _scale(weight: str, evidence: ScanFacts) -> float | None:
    largest = evidence.largest(weight) or 1.0
    return 2.0**-600 if largest > 1e100 else 2.0**600 if largest < 1e-100 else None
