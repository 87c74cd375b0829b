"""Multiclass classification: one of several classes for each row, and perhaps a score for each class."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.base.classes import Class
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_CLASSES
from spark_eval.columns.classes import array_of
from spark_eval.columns.source import Fields
from spark_eval.columns.vectors import Softmax, Vector
from spark_eval.metrics.registry import AVERAGED, BY_CLASS, CLASSIFICATION, MULTICLASS, MetricDefinition
from spark_eval.spark.metadata import count_of_indices
from spark_eval.spec.models import Model
from spark_eval.statistics.arrays import Array, distinct_combinations, positions_in, sum_of_others
from spark_eval.statistics.counts import ClassCounts, CountsByClass
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import ROWS, Measure, Weight
from spark_eval.statistics.rollup import ConfusionCells, Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.classes.class_warnings import (
    LOGIT_OUTSIDE,
    NOT_THE_BEST,
    confusion_notes,
    overruled_note,
    swapped_classes,
)
from spark_eval.tasks.classes.classifier import (
    LARGEST_SIZE,
    LEAST_SIZE,
    ClassificationTask,
    ClassRollup,
    all_declared,
    label_column,
    observed_classes,
    require_declared,
    scored_classes,
    with_boolean_labels,
)
from spark_eval.tasks.classes.fields import ClassFields
from spark_eval.tasks.classes.misread_classes import require_common_class, require_one_spelling
from spark_eval.tasks.task import CustomArguments, SortedList, TaskInputs, register_task

SUM_TOLERANCE = 0.02  # probabilities rounded for export do not add up exactly


class MulticlassRollup(ClassRollup):
    """A multiclass cell holds the rows of one label and one prediction."""

    def counts(self, weight: Weight | None) -> CountsByClass:
        weights, is_right = self.of_cells(ROWS, weight), self.actual == self.predicted
        tp = self.add_by_class(weights * is_right, self.actual)
        fn = self.add_by_class(weights * ~is_right, self.actual)
        fp = self.add_by_class(weights * ~is_right, self.predicted)
        return CountsByClass(tp, fp, fn, tn=np.maximum(sum_of_others(tp + fn) - fp, 0))

    def class_counts(self, weight: Weight | None) -> ClassCounts:
        costs = self.of_cells(ROWS, weight) * self.cost_matrix.fixed[self.actual, self.predicted]
        cost = self._by_slot(costs) + self.cost_in_columns(weight)
        return ClassCounts(self.population(weight).each_class(), cost)

    def weight_of_pair(self, actual: int, predicted: int, weight: Weight) -> Array:
        is_pair = (self.actual == actual) & (self.predicted == predicted)
        return self._by_slot(np.where(is_pair, self.of_cells(ROWS, weight), 0))

    def _by_slot(self, values: Array) -> Array:
        return np.bincount(self.slots, values, math.prod(self.shape)).reshape(self.shape)

    def confusion(self, weight: Weight | None) -> ConfusionCells:
        first, into = distinct_combinations([self.groups, self.actual, self.predicted])
        rows, weights = (np.bincount(into, self.of_cells(ROWS, weighting)) for weighting in (None, weight))
        return ConfusionCells(self.groups[first], self.actual[first], self.predicted[first], rows, weights)

    @cached_property
    def actual(self) -> Array:
        """Each cell's label, as a position in `classes`."""
        return positions_in(self.model.cells["label"], self.classes)

    @cached_property
    def predicted(self) -> Array:
        return positions_in(self.model.cells["predicted"], self.classes)


@register_task
class Multiclass(ClassificationTask):
    name = "multiclass"
    title = "Multiclass classification"
    keywords = ("scores", "logits", "classes", "costs")
    metric_sets = (BY_CLASS, AVERAGED, CLASSIFICATION, MULTICLASS)
    usual_metrics = (
        "accuracy",
        "error",
        "precision",
        "recall",
        "f1",
        "precision_macro",
        "recall_macro",
        "f1_macro",
    )
    headline_metrics = ("f1_macro", "f1")
    cell_keys: ClassVar[Mapping[str, str]] = {"label": "The label", "predicted": "The prediction"}
    measures_each_class = True
    rollup_class = MulticlassRollup

    def fields(self, inputs: TaskInputs) -> list[Fields]:
        """With scores, also `true_probability`, and `brier` and `true_rank` (from 0) if they are read."""
        columns = ClassFields(inputs, is_binary=False)
        return columns.of_each_model(partial(_fields_of, columns, inputs.fields_read))

    def measures(self, weights: Sequence[Weight | None]) -> list[Measure]:
        return list(map(Measure, (LEAST_SIZE, LARGEST_SIZE, NOT_THE_BEST, LOGIT_OUTSIDE)))

    def custom_arguments(self, inputs: TaskInputs, fields: list[Fields], rows: DataFrame) -> CustomArguments:
        return with_boolean_labels(
            self.class_rules(inputs).space, super().custom_arguments(inputs, fields, rows)
        )

    def checked(
        self, statistics: Statistics, inputs: TaskInputs, fields: list[Fields], rows: DataFrame
    ) -> Statistics:
        classes = self.classes(statistics)
        if all(model.classes is not None for model in inputs.models):
            require_declared(classes, all_declared(statistics))
        labels, space = observed_classes(statistics, "label"), statistics.manifest.classes.space
        require_one_spelling(labels, observed_classes(statistics, "predicted"), all_declared(statistics))
        self.require_known_order(statistics, inputs)
        for model in inputs.models:
            cells = statistics.models[model.name].cells
            require_common_class(statistics, model, labels, sorted(cells["predicted"].unique().to_pylist()))
            if not (space.is_text or space.index_names):
                _require_indices(model, statistics)
        return statistics

    def looks_permuted(self, rollup: MulticlassRollup, manifest: Manifest) -> bool:
        rows = rollup.of_cells(ROWS)
        return bool(len(rows) and swapped_classes(rollup.actual, rollup.predicted, rows))

    def decided_class(self, statistics: Statistics, fields: Fields) -> str:
        return fields["predicted"]

    def sort_target(self, statistics: Statistics) -> str:
        return f"int(array_position({array_of(self.classes(statistics))}, label)) - 1"

    def sorted_lists(self, statistics: Statistics) -> dict[str, list[SortedList]]:
        """One list for each class that is true in some row, with that class against the rest.

        For periods there is one for every entry, since its class may be true in another period.
        """
        classes = [*self.classes(statistics), *self._unseen(statistics)]
        positions, lists = {value: position for position, value in enumerate(classes)}, {}
        for name, model in statistics.models.items():
            entries = {value: entry for entry, value in enumerate(model.settings.classes)}
            labels = sorted(model.cells["label"].unique().to_pylist()) if model.settings.has_scores else []
            labels = scored_classes(statistics, name) if statistics.manifest.is_by_period else labels
            lists[name] = [
                SortedList(positions[label], positions[label], entries[label] if entries else int(label))
                for label in labels
            ]
        return lists

    def unseen_classes(self, statistics: Statistics) -> list[str]:
        return list(map(statistics.manifest.classes.space.text, self._unseen(statistics)))

    def _unseen(self, statistics: Statistics) -> list[Class]:
        if not statistics.manifest.is_by_period:
            return []
        scored = {value for model in statistics.models for value in scored_classes(statistics, model)}
        return sorted(scored.difference(self.classes(statistics)))

    def drift_score(self, fields: Fields) -> str | None:
        return f"array_max({fields['score']})" if "score" in fields else None

    def rollups(self, statistics: Statistics) -> dict[str, Rollup]:
        rollups = super().rollups(statistics)
        for name, rollup in rollups.items():
            # Parts that were merged may each have had a size of their own. Periods may gain a class.
            if rollup.has(LEAST_SIZE) and not statistics.manifest.is_by_period:
                _require_one_size(f"Model {name!r}", rollup)
        return rollups

    def model_warnings(
        self, name: str, rollup: MulticlassRollup, manifest: Manifest, metrics: Sequence[MetricDefinition]
    ) -> Iterator[str | None]:
        rows, classes = rollup.of_cells(ROWS), list(map(manifest.classes.space.shown, rollup.classes))
        yield from confusion_notes(name, classes, rollup.actual, rollup.predicted, rows)
        if rollup.has(NOT_THE_BEST):
            yield overruled_note(name, rollup.of_cells(NOT_THE_BEST).sum(), rows.sum())

    def classes(self, statistics: Statistics) -> list[Class]:
        classes = observed_classes(statistics, "label", "predicted")
        if not classes:  # Periods may have no label at all.
            unlabelled = [
                model.unlabelled for model in statistics.models.values() if model.unlabelled is not None
            ]
            classes = sorted(
                {value for cells in unlabelled for value in cells["predicted"].unique().to_pylist()}
            )
        if len(classes) > MAX_CLASSES:
            raise SparkEvalError(
                f"{label_column(statistics)} and the predictions hold {len(classes):,} classes; the limit is "
                f"{MAX_CLASSES:,}. For a continuous label, use task='regression'. For more classes, use "
                "se.confusion_matrix."
            )
        return classes


def _fields_of(columns: ClassFields, read: Sequence[str], model: Model) -> Fields:
    """One model's fields: its predicted class, and with scores its losses and the true class's rank."""
    fields = {"label": "label"}
    if predicted := columns.hard_prediction(model):
        fields["predicted"] = predicted
    if model.score is None:
        return fields
    derive, scores = columns.source.derive, columns.scores(model, model.score)
    raw, classes = scores.vector, scores.classes
    largest = derive(raw.largest)
    best = raw.first_position_of(largest)
    if predicted:
        of_predicted = raw.entry(columns.entry_of(predicted, classes))
        fields["predicts_lower_score"] = f"coalesce({of_predicted} < {largest}, true)"
    fields.setdefault("predicted", f"get({array_of(classes)}, {best})" if classes else f"bigint({best})")
    true_entry = columns.entry_of("label", classes)
    true_raw = derive(raw.entry(true_entry))
    if classes is None:
        fields["size"] = raw.size
    vector: Vector = raw
    as_score: Callable[[str], str] = str
    if model.logits:
        softmax, fields["logit"] = Softmax.of(raw), true_raw
        vector, as_score = softmax.vector, softmax.probability
        true_probability = as_score(true_raw)
    else:
        is_probability = (
            f"{raw.least} >= 0 AND {largest} <= 1 AND abs({derive(raw.total())} - 1) <= {SUM_TOLERANCE}D"
        )
        problem = "is outside 0 to 1, or does not add up to 1,"
        true_probability = columns.probability(model.score, is_probability, problem, true_raw)
    fields |= {"score": vector.sql, "sorted": vector.sql, "true_probability": true_probability}
    if "brier" in read:  # It is halved for two classes, as in scikit-learn.
        squares = raw.total(lambda x: f"pow({as_score(x)}, 2)" if model.logits else f"{x} * {x}")
        fields["brier"] = (
            f"greatest(1 - 2 * {as_score(true_raw)} + {squares}, 0D) * IF({raw.size} = 2, 0.5D, 1D)"
        )
    if "true_rank" in read:
        fields["true_rank"] = raw.count(
            lambda x, i: f"{x} > {true_raw} OR ({x} = {true_raw} AND {i} > {true_entry})"
        )
    return {name: derive(sql) for name, sql in fields.items()}


def _require_indices(model: Model, statistics: Statistics) -> None:
    """Refuse predictions that were read as indices into numeric `classes`, if they seem to be classes.

    A Spark ML model that was fitted on the labels 1 to 4 has five outputs, like one on five indexed classes.
    """
    rollup = Rollup.of(statistics, model.name)
    classes = list(rollup.model.settings.classes)
    if model.prediction is None or count_of_indices(model.prediction.field) != len(classes):
        return
    actual, predicted = (rollup.model.cells[key] for key in ("label", "predicted"))
    indices, rows = positions_in(predicted, classes), rollup.of_cells(ROWS)
    right_as_classes, right_as_indices = (
        rows[actual.to_numpy() == read].sum() for read in (indices, predicted.to_numpy())
    )
    if 0 not in classes and np.isin(indices, classes).all() and right_as_classes > right_as_indices:
        raise SparkEvalError(
            f"{model.prediction} could hold indices into classes=, or the classes themselves. If the model "
            "was fitted on the label itself, give only predictions=, without classes=. If it was fitted on "
            "an indexed label, give that column as label=."
        )


def _require_one_size(scores: str, rollup: Rollup) -> None:
    least = rollup.of_cells(LEAST_SIZE).min(initial=np.inf)
    largest = rollup.of_cells(LARGEST_SIZE).max(initial=-np.inf)
    if least < largest:
        raise SparkEvalError(
            f"{scores} has {least:.0f} entries in some rows and {largest:.0f} in others. "
            "Give every row a score for each class."
        )
