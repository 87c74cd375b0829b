"""Which weight each metric has, and the column that holds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from spark_eval.core.columns import is_column
from spark_eval.core.errors import SparkEvalError, unknown
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.statistics.measures import Weight
from spark_eval.tasks.base.assumptions import Assumption, Evidence
from spark_eval.tasks.base.inputs import RowCheck, SourceColumns


class Weights:
    """Takes the weights that a call names from the user's table, with their checks."""

    def __init__(self, source: SourceColumns) -> None:
        self.source = source
        self.columns: dict[Weight, str] = {}

    def take(self, given: Any, metric: str | None = None) -> Weight:
        """From a column's name, or a Column."""
        if is_column(given):
            found = self.source.take_expression(given, "weight")
            weight = Weight(found.name, only_for=metric)
        else:
            found = self.source.take(given, "weight")
            weight = Weight(found.name)
        sql = self.columns[weight] = self.source.derive(found.as_double(), f"weight_of_{found.sql}")
        self.source.check_present(found, "weight")
        self.source.checks.append(
            RowCheck(f"{sql} < 0", f"{found} is negative", "A weight must be 0 or more.")
        )
        return weight

    def scales_of_squares(self, are_squared: bool) -> dict[Weight, float]:
        """Intervals square the weights. Where that leaves a double's range, they are scaled first."""
        scales = {}
        for weight, sql in self.columns.items() if are_squared else ():
            topic, valid = ("scale", str(weight)), f"IF(fault = 0, {sql}, NULL)"
            if topic in self.source.learned:
                scales[weight] = self.source.learned[topic]
            else:
                self.source.assumptions.append(Assumption(topic, partial(_scale, valid), largest=[valid]))
        return scales

    def assign(self, metrics: list[ChosenMetric], given: Any) -> tuple[list[ChosenMetric], Weight | None]:
        """The metrics with their weights, and the weight of the confusion table and the curves."""
        if given is None:
            return metrics, None
        if not isinstance(given, Mapping):
            weight = self.take(given)
            return [replace(m, weight=weight) if m.definition.weighted else m for m in metrics], weight
        by_name = {metric.name: metric for metric in metrics}
        for name, column in given.items():
            if name not in by_name:
                raise SparkEvalError(
                    f"weight names a metric that is not computed. {unknown('metric', name, by_name)}"
                )
            if not by_name[name].definition.weighted:
                raise SparkEvalError(f"{name} counts rows and is never weighted. Take it out of weight.")
            by_name[name] = replace(by_name[name], weight=self.take(column, name))
        return list(by_name.values()), None


def _scale(weight: str, evidence: Evidence) -> float | None:
    largest = evidence.largest(weight) or 1.0
    return 2.0**-600 if largest > 1e100 else 2.0**600 if largest < 1e-100 else None
