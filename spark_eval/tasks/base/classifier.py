"""What the tasks with classes share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spark_eval.base.classes import Class, ClassSpace
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.names import look_alike_note
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.spark.columns import literal
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import ClassCounts, Counts
from spark_eval.statistics.manifest import ClassRules, Manifest, cost_cells
from spark_eval.statistics.measures import EXTREMES, ROWS, Measure, Term, Weight, cost_weight
from spark_eval.statistics.rollup import ConfusionCells, Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.base.class_fields import ClassFields
from spark_eval.tasks.base.curve_sets import SCORE_CURVES
from spark_eval.tasks.base.inputs import Fields
from spark_eval.tasks.base.models import Model
from spark_eval.tasks.base.spec import Spec
from spark_eval.tasks.base.suspect_classes import LOGIT_OUTSIDE, logits_note, numeric_names_note
from spark_eval.tasks.base.task import CustomArguments, Suspicion, Task, TaskInputs

SIZES = LEAST_SIZE, LARGEST_SIZE = tuple(Term("entries", "{size}", rule) for rule in EXTREMES)


class Prices(NamedTuple):
    """What each pair of an actual and a predicted class costs. A class is a position in the task's list."""

    fixed: Array  # 0 where the cost is a column
    columns: list[tuple[int, int, str, str]]  # the two classes, the column, and the first class as written


@dataclass(eq=False)
class ClassRollup(Rollup, ABC):
    classes: list[Class]
    prices: Prices
    _counts: dict[Weight | None, Counts] = field(default_factory=dict, init=False)

    def population(self, weight: Weight | None) -> Counts:
        """Kept, since most metrics read them."""
        if weight not in self._counts:
            self._counts[weight] = self.counts(weight)
        return self._counts[weight]

    @abstractmethod
    def counts(self, weight: Weight | None) -> Counts: ...

    @abstractmethod
    def class_counts(self, weight: Weight | None) -> ClassCounts: ...

    @abstractmethod
    def confusion(self, weight: Weight | None) -> ConfusionCells: ...

    @abstractmethod
    def weight_of_pair(self, actual: int, predicted: int, weight: Weight) -> Array:
        """By group and bucket."""

    def column_costs(self, weight: Weight | None) -> list[tuple[int, int, Weight]]:
        return [(a, p, cost_weight(column, text, weight)) for a, p, column, text in self.prices.columns]

    def cost_in_columns(self, weight: Weight | None) -> Array:
        """By group and bucket. It is NaN under a weight that no metric of costs has."""
        total = np.zeros(self.shape)
        for actual, predicted, costs in self.column_costs(weight):
            was_measured = Measure(ROWS, costs) in self.model.measures
            total += self.weight_of_pair(actual, predicted, costs) if was_measured else np.nan
        return total

    def add_by_class(self, values: Array, classes: Array) -> Array:
        """A value of each cell, added up by group, bucket and the class that is given for the cell."""
        shape = (*self.shape, len(self.classes))
        return np.bincount(self.slots * shape[2] + classes, values, math.prod(shape)).reshape(shape)


class Classifier(Task, ABC):
    error_metric = "error"
    row_losses = ("error", "log_loss")
    curves = SCORE_CURVES
    has_classes = True
    rollup_class: ClassVar[type[ClassRollup]]

    def default_metrics(self, spec: Spec, models: Sequence[Model]) -> list[str]:
        names = list(self.usual_metrics)
        if any(model.score is not None for model in models):
            names.append("log_loss")
        if spec.costs is not None:
            names.append("expected_cost")
        return names

    def class_rules(self, inputs: TaskInputs) -> ClassRules:
        return ClassRules(ClassFields(inputs, self.has_positive_class).space)

    @abstractmethod
    def classes(self, statistics: Statistics) -> list[Class]:
        """In the order of the tables. It refuses statistics whose classes the task cannot have."""

    @abstractmethod
    def decided_class(self, statistics: Statistics, fields: Fields) -> str:
        """SQL for the class that a model decides on."""

    def loss_fields(self, statistics: Statistics, inputs: TaskInputs, fields: Fields) -> Fields:
        """`is_wrong` and `cost`."""
        decided, space = self.decided_class(statistics, fields), statistics.manifest.classes.space
        is_wrong, cases = f"label != {decided}", []
        for *pair, cost in cost_cells(statistics.manifest.costs):
            actual, predicted = (literal(space.of(value, "costs")) for value in pair)
            price = inputs.source.take(cost, "costs").as_double() if isinstance(cost, str) else literal(cost)
            cases.append(f"WHEN label = {actual} AND {decided} = {predicted} THEN {price}")
        return {"is_wrong": is_wrong, "cost": f"CASE {' '.join(cases)} WHEN {is_wrong} THEN 1D ELSE 0D END"}

    def class_names(self, statistics: Statistics) -> list[str]:
        return [statistics.manifest.classes.space.text(value) for value in self.classes(statistics)]

    def rollups(self, statistics: Statistics) -> dict[str, Rollup]:
        classes = self.classes(statistics)
        prices = _prices(statistics, classes)
        return {
            model: self.rollup_class.of(statistics, model, classes=classes, prices=prices)
            for model in statistics.models
        }

    def suspicions(
        self, statistics: Statistics, rollups: Mapping[str, Rollup], metrics: Sequence[MetricDefinition]
    ) -> list[Suspicion]:
        manifest, space = statistics.manifest, statistics.manifest.classes.space
        found = [Suspicion(numeric_names_note(manifest.label, space))]
        if space.is_text:
            found.append(
                Suspicion(
                    look_alike_note("The label or a prediction", "classes", self.class_names(statistics))
                )
            )
        for name, rollup in rollups.items():
            found += [
                Suspicion(text, name) for text in self.suspicions_of_model(name, rollup, manifest, metrics)
            ]
            if rollup.has(LOGIT_OUTSIDE):
                outside, rows = (rollup.total(term).sum() for term in (LOGIT_OUTSIDE, ROWS))
                found.append(Suspicion(logits_note(name, outside, rows), name))
        return found

    @abstractmethod
    def suspicions_of_model(
        self, name: str, rollup: Any, manifest: Manifest, metrics: Sequence[MetricDefinition]
    ) -> Iterable[str | None]:
        """`rollup` is of the task's `rollup_class`, and of the overall groups alone."""

    def declared_classes(self, inputs: TaskInputs) -> list[list[Class]]:
        columns = ClassFields(inputs, self.has_positive_class)
        return [columns.reader.classes_of(model) or [] for model in columns.models]


def classes_in_cells(statistics: Statistics, *keys: str) -> list[Class]:
    columns = [model.cells[key] for model in statistics.models.values() for key in keys]
    return sorted({value for column in columns for value in column.unique().to_pylist()})


def all_declared(statistics: Statistics) -> set[Class]:
    return {value for model in statistics.models.values() for value in model.settings.classes}


def label_column(statistics: Statistics) -> str:
    return f"Column {statistics.manifest.label!r} (label)"


def require_declared(values: Iterable[Class], declared: set[Class]) -> None:
    if undeclared := [value for value in values if value not in declared]:
        raise SparkEvalError(
            f"The labels or predictions hold {listing(undeclared)}, but classes has only "
            f"{listing(sorted(declared))}. Add them to classes, or fix those rows."
        )


def _prices(statistics: Statistics, classes: list[Class]) -> Prices:
    prices, declared = Prices(1 - np.eye(len(classes)), []), all_declared(statistics)
    positions = {value: position for position, value in enumerate(classes)}
    for actual, row in statistics.manifest.costs.items():
        for predicted, cost in row.items():
            pair = [statistics.manifest.classes.space.of(value, "costs") for value in (actual, predicted)]
            unknown_classes = [value for value in pair if value not in positions and value not in declared]
            if unknown_classes and not statistics.manifest.is_by_period:  # where a class may come later
                raise SparkEvalError(
                    f"costs names the class {unknown_classes[0]!r}, but the classes are {listing(classes)}. "
                    "Fix its spelling; or if this table just lacks it, list all classes in classes=."
                )
            if all(value in positions for value in pair):
                at = positions[pair[0]], positions[pair[1]]
                prices.fixed[at] = 0 if isinstance(cost, str) else cost
                if isinstance(cost, str):
                    prices.columns.append((*at, cost, actual))
    return prices


def as_the_user_wrote(space: ClassSpace, arguments: CustomArguments) -> CustomArguments:
    """Booleans again, if the labels were."""
    if not space.is_boolean:
        return arguments
    predictions = [f"boolean({sql})" for sql in arguments.predictions]
    return arguments._replace(label=f"boolean({arguments.label})", predictions=predictions)


def scored_classes(statistics: Statistics, model: str) -> list[Class]:
    """Those that the call or the metadata names for it, or else the indices of its scores."""
    rollup = Rollup.of(statistics, model)
    size = rollup.of_cells(LARGEST_SIZE).max(initial=0) if rollup.has(LARGEST_SIZE) else 0
    return list(rollup.model.settings.classes or range(int(size)))
