"""`ClassificationTask` and `ClassRollup`: the base classes of the binary and multiclass tasks."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spark_eval.base.arguments import look_alike_note
from spark_eval.base.classes import Class, ClassSpace
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.columns.source import Fields
from spark_eval.metrics.classification import LOG_LIKELIHOOD
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.spark.columns import literal
from spark_eval.spec.models import Model
from spark_eval.spec.spec import Spec
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import ClassCounts, Counts
from spark_eval.statistics.groups import parts_of
from spark_eval.statistics.manifest import ClassRules, Manifest, cost_cells
from spark_eval.statistics.measures import EXTREMES, ROWS, Measure, Term, Weight, cost_weight
from spark_eval.statistics.rollup import ConfusionCells, Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.classes.class_warnings import LOGIT_OUTSIDE, logits_note
from spark_eval.tasks.classes.fields import ClassFields
from spark_eval.tasks.classes.misread_classes import has_enough_labels, unknown_order
from spark_eval.tasks.task import SCORE_CURVES, CustomArguments, InputWarning, Task, TaskInputs

# For a model with the default threshold. Above 0.5, some of its scores lie outside 0 to 1.
DISTANCE_FROM_A_HALF = Term("distance_from_a_half", "{distance_from_a_half}", "largest")
PROBABILITY_ROUNDING = 1e-6  # how far rounding may put a probability below 0 or above 1
SIZES = LEAST_SIZE, LARGEST_SIZE = tuple(Term("entries", "{size}", rule) for rule in EXTREMES)


class CostMatrix(NamedTuple):
    """The cost of each pair of an actual and a predicted class. A class is an index into the task's list."""

    fixed: Array  # 0 where the cost is a column
    columns: list[tuple[int, int, str, str]]  # (actual, predicted, column, the actual class as written)


@dataclass(eq=False)
class ClassRollup(Rollup, ABC):
    """Adds a model's partial counts up into confusion counts.

    Arrays are by group (one slice of one dataset) and by bucket (one of the parts that the jackknife leaves
    out). `slots` says which group and bucket each row of the model's `cells` table belongs to.
    """

    classes: list[Class]
    cost_matrix: CostMatrix
    _counts: dict[Weight | None, Counts] = field(default_factory=dict, init=False)

    def population(self, weight: Weight | None) -> Counts:
        """The confusion counts under a weight. They are cached, since most metrics read them."""
        if weight not in self._counts:
            self._counts[weight] = self.counts(weight)
        return self._counts[weight]

    @abstractmethod
    def counts(self, weight: Weight | None) -> Counts:
        """tp, fp, fn and tn by group and bucket: of the positive class, or in multiclass of each class."""

    @abstractmethod
    def class_counts(self, weight: Weight | None) -> ClassCounts:
        """The counts of every class at once, with the total cost, for metrics such as accuracy."""

    @abstractmethod
    def confusion(self, weight: Weight | None) -> ConfusionCells:
        """The entries of each group's confusion matrix that hold a row."""

    @abstractmethod
    def weight_of_pair(self, actual: int, predicted: int, weight: Weight) -> Array:
        """The weight in one entry of the confusion matrix, by group and bucket."""

    def cost_column_weights(self, weight: Weight | None) -> list[tuple[int, int, Weight]]:
        """For each cost that is a column: the actual and the predicted class, and the weight that sums it."""
        return [(a, p, cost_weight(column, text, weight)) for a, p, column, text in self.cost_matrix.columns]

    def cost_in_columns(self, weight: Weight | None) -> Array:
        """The total of the costs that are columns, by group and bucket. NaN if the scan did not sum them."""
        total = np.zeros(self.shape)
        for actual, predicted, costs in self.cost_column_weights(weight):
            was_measured = Measure(ROWS, costs) in self.model.measures
            total += self.weight_of_pair(actual, predicted, costs) if was_measured else np.nan
        return total

    def add_by_class(self, values: Array, classes: Array) -> Array:
        """Sum a value of each row of `cells` by group, bucket and that row's entry in `classes`."""
        shape = (*self.shape, len(self.classes))
        return np.bincount(self.slots * shape[2] + classes, values, math.prod(shape)).reshape(shape)


class ClassificationTask(Task, ABC):
    """A task with one class per row: its metrics come from a confusion matrix."""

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
        """How the label's values are read as classes."""
        return ClassRules(ClassFields(inputs, self.has_positive_class).space)

    @abstractmethod
    def classes(self, statistics: Statistics) -> list[Class]:
        """The classes, in the order of the tables. Raises if the task cannot have these classes."""

    @abstractmethod
    def decided_class(self, statistics: Statistics, fields: Fields) -> str:
        """SQL for the class that a model decides on."""

    def loss_fields(self, statistics: Statistics, inputs: TaskInputs, fields: Fields) -> Fields:
        """The fields `is_wrong` and `cost`."""
        decided, space = self.decided_class(statistics, fields), statistics.manifest.classes.space
        is_wrong, cases = f"label != {decided}", []
        for *pair, cost in cost_cells(statistics.manifest.costs):
            actual, predicted = (literal(space.of(value, "costs")) for value in pair)
            price = inputs.source.take(cost, "costs").double_sql() if isinstance(cost, str) else literal(cost)
            cases.append(f"WHEN label = {actual} AND {decided} = {predicted} THEN {price}")
        return {"is_wrong": is_wrong, "cost": f"CASE {' '.join(cases)} WHEN {is_wrong} THEN 1D ELSE 0D END"}

    def class_names(self, statistics: Statistics) -> list[str]:
        return [statistics.manifest.classes.space.text(value) for value in self.classes(statistics)]

    def rollups(self, statistics: Statistics) -> dict[str, Rollup]:
        classes = self.classes(statistics)
        cost_matrix = _cost_matrix(statistics, classes)
        return {
            model: self.rollup_class.of(statistics, model, classes=classes, cost_matrix=cost_matrix)
            for model in statistics.models
        }

    def input_warnings(
        self, statistics: Statistics, rollups: Mapping[str, Rollup], metrics: Sequence[MetricDefinition]
    ) -> list[InputWarning]:
        manifest, space = statistics.manifest, statistics.manifest.classes.space
        warnings = []
        if space.is_text:
            warnings.append(
                InputWarning(
                    look_alike_note("The label or a prediction", "classes", self.class_names(statistics))
                )
            )
        for name, rollup in rollups.items():
            warnings += [
                InputWarning(text, name) for text in self.model_warnings(name, rollup, manifest, metrics)
            ]
            if rollup.has(LOGIT_OUTSIDE):
                outside, rows = (rollup.total(term).sum() for term in (LOGIT_OUTSIDE, ROWS))
                warnings.append(InputWarning(logits_note(name, outside, rows), name))
        return warnings

    @abstractmethod
    def model_warnings(
        self, name: str, rollup: Any, manifest: Manifest, metrics: Sequence[MetricDefinition]
    ) -> Iterable[str | None]:
        """The warnings about one model. `rollup` is a `rollup_class` that holds the overall groups."""

    @abstractmethod
    def looks_permuted(self, rollup: Any, manifest: Manifest) -> bool:
        """Whether a model would do much better with its classes in another order."""

    def require_known_order(self, statistics: Statistics, inputs: TaskInputs) -> None:
        """Refuse a model from Spark ML that seems to predict indices, beside the label's own numbers."""
        models = ClassFields(inputs, self.has_positive_class).models_of_unknown_order
        rollups = self.rollups(statistics) if models else {}
        for model in models:
            rollup = rollups[model.name].of_groups(statistics.overall)
            if has_enough_labels(statistics, model) and self.looks_permuted(rollup, statistics.manifest):
                raise unknown_order(model.name, "it mostly predicts each class as another")

    def declared_classes(self, inputs: TaskInputs) -> list[list[Class]]:
        columns = ClassFields(inputs, self.has_positive_class)
        return [columns.reader.classes_of(model) or [] for model in columns.models]


def with_checked_default_thresholds(statistics: Statistics) -> Statistics:
    """Take the default threshold from the models whose scores turned out to be no probabilities."""
    models, distance = dict(statistics.models), Measure(DISTANCE_FROM_A_HALF)
    for name, model in models.items():
        tables = [model.cells, model.unlabelled] if distance in model.measures else []
        distances = [parts_of(cells, distance)[0].max(initial=0) for cells in tables if cells is not None]
        likelihoods = [parts_of(model.cells, own)[0] for own in model.measures if own.term == LOG_LIKELIHOOD]
        is_outside = max(distances, default=0) > 0.5 + PROBABILITY_ROUNDING or np.isnan(likelihoods).any()
        if model.settings.cuts_at_a_half and is_outside:
            models[name] = replace(model, settings=replace(model.settings, decides=False, threshold=None))
    return replace(statistics, models=models)


def observed_classes(statistics: Statistics, *keys: str) -> list[Class]:
    """The distinct classes in these columns of the models' `cells` tables."""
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


def _cost_matrix(statistics: Statistics, classes: list[Class]) -> CostMatrix:
    cost_matrix, declared = CostMatrix(1 - np.eye(len(classes)), []), all_declared(statistics)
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
                cell = positions[pair[0]], positions[pair[1]]
                cost_matrix.fixed[cell] = 0 if isinstance(cost, str) else cost
                if isinstance(cost, str):
                    cost_matrix.columns.append((*cell, cost, actual))
    return cost_matrix


def with_boolean_labels(space: ClassSpace, arguments: CustomArguments) -> CustomArguments:
    """Cast the arguments of a user's function back to booleans, if the labels were booleans."""
    if not space.is_boolean:
        return arguments
    predictions = [f"boolean({sql})" for sql in arguments.predictions]
    return arguments._replace(label=f"boolean({arguments.label})", predictions=predictions)


def scored_classes(statistics: Statistics, model: str) -> list[Class]:
    """The classes that a model has scores for: those that are declared, or else the indices of its scores."""
    rollup = Rollup.of(statistics, model)
    size = rollup.of_cells(LARGEST_SIZE).max(initial=0) if rollup.has(LARGEST_SIZE) else 0
    return list(rollup.model.settings.classes or range(int(size)))
