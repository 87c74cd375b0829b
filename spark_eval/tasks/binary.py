"""Binary classification: a score and a threshold, or a hard prediction, for or against one class."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from spark_eval.base.classes import Class, ClassSpace, words_among
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.columns.source import Fields, field_of_row_model
from spark_eval.columns.vectors import sigmoid
from spark_eval.metrics.registry import BINARY, BY_CLASS, CLASSIFICATION, MetricDefinition
from spark_eval.spark.columns import is_text, literal
from spark_eval.spec.models import Model, by_model, in_precision_of, with_threshold
from spark_eval.spec.spec import DEFAULT_METRICS, Spec
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import NEGATIVE, POSITIVE, ClassCounts, Counts
from spark_eval.statistics.manifest import ClassRules, Manifest
from spark_eval.statistics.measures import EXTREMES, ROWS, Measure, Term, Weight
from spark_eval.statistics.rollup import ConfusionCells, Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.classes.class_space import has_dict_of_columns
from spark_eval.tasks.classes.class_warnings import LOGIT_OUTSIDE
from spark_eval.tasks.classes.classifier import (
    DISTANCE_FROM_A_HALF,
    PROBABILITY_ROUNDING,
    ClassificationTask,
    ClassRollup,
    all_declared,
    label_column,
    observed_classes,
    require_declared,
    with_boolean_labels,
    with_checked_default_thresholds,
)
from spark_eval.tasks.classes.fields import ClassFields
from spark_eval.tasks.classes.misread_classes import require_one_spelling
from spark_eval.tasks.classes.positive_score import positive_score
from spark_eval.tasks.classes.score_shapes import is_single_number
from spark_eval.tasks.classes.score_warnings import SCORE_TERMS, ScoreWarnings
from spark_eval.tasks.task import CustomArguments, SortedList, TaskInputs, register_task

FLAGGED = Term("flagged", "{flagged}", "count")
NOT_FLAGGED = Term("not_flagged", "NOT {flagged}", "count")
# The extremes of these hashes show whether hard predictions hold a class that the labels do not.
_OTHER_CLASS = [
    Term(name, f"{{{name}}}", rule) for name in ("other_prediction", "other_label") for rule in EXTREMES
]
_MAX_CLASSES_SHOWN = 12


class BinaryRollup(ClassRollup):
    """A binary cell holds the rows of one label, with the counts of flagged and of unflagged ones."""

    def counts(self, weight: Weight | None) -> Counts:
        fp, tp = self._by_label(FLAGGED, weight)
        if weight is None:
            negatives, positives = self._by_label(ROWS)
            return Counts(tp, fp, fn=positives - tp, tn=negatives - fp)
        # Subtracting weights would leave noise where there should be a zero.
        tn, fn = self._by_label(NOT_FLAGGED, weight)
        return Counts(tp, fp, fn, tn)

    def class_counts(self, weight: Weight | None) -> ClassCounts:
        return ClassCounts.of_binary(
            self.population(weight), self.cost_matrix.fixed, self.cost_in_columns(weight)
        )

    def weight_of_pair(self, actual: int, predicted: int, weight: Weight) -> Array:
        counts = self.population(weight)
        return [[counts.tn, counts.fp], [counts.fn, counts.tp]][actual][predicted]

    def confusion(self, weight: Weight | None) -> ConfusionCells:
        rows, weights = (_as_matrix(self.counts(weighting).whole()) for weighting in (None, weight))
        filled = np.nonzero(rows)
        return ConfusionCells(filled[0], filled[1], filled[2], rows[filled], weights[filled])

    def different_rows(self, term: Term, labels: Sequence[int], of_pairs: bool) -> Array:
        by_label = self._by_label(term)
        different = np.sum([by_label[label].sum(axis=1) for label in labels], axis=0)
        if of_pairs:  # A pair has a row of each class, so the rarer class limits the evidence.
            rows = self.population(None).whole()
            different = np.min([different, rows.positives, rows.negatives], axis=0)
        return different[:, None]

    @cached_property
    def actual(self) -> Array:
        """1 for each cell of the positive class, and else 0. The negative class may have no name to compare
        with.
        """
        is_positive = pc.equal(self.model.cells["label"], self.classes[POSITIVE])
        return is_positive.fill_null(False).to_numpy().astype(np.int8)

    def _by_label(self, term: Term, weight: Weight | None = None) -> tuple[Array, Array]:
        by_class = self.add_by_class(self.of_cells(term, weight), self.actual)
        return by_class[..., NEGATIVE], by_class[..., POSITIVE]


@register_task
class Binary(ClassificationTask):
    name = "binary"
    title = "Binary classification"
    keywords = ("positive", "threshold", "days", "scores", "logits", "lower_is_better", "classes", "costs")
    metric_sets = (BY_CLASS, CLASSIFICATION, BINARY)
    usual_metrics = ("accuracy", "error", "precision", "recall", "f1")
    headline_metrics = ("f1",)
    cell_keys: ClassVar[Mapping[str, str]] = {"label": "The label"}
    decision_field = "flagged"
    has_positive_class = True
    rollup_class = BinaryRollup

    def default_metrics(self, spec: Spec, models: Sequence[Model]) -> list[str]:
        names = super().default_metrics(spec, models)
        if spec.days is not None or spec.time is not None:
            names.append("false_positives_per_day")
        return names

    def prepare_models(self, models: list[Model], spec: Spec) -> list[Model]:
        """One number is the threshold of every model that has scores."""
        names = [model.name for model in models]
        if not isinstance(spec.threshold, Mapping):
            names = [model.name for model in models if model.score is not None] or names
        given = by_model(spec.threshold, names, "threshold")
        return [with_threshold(model, given) for model in models]

    def class_rules(self, inputs: TaskInputs) -> ClassRules:
        columns, named = ClassFields(inputs, is_binary=True), inputs.spec.positive
        space, words = columns.space, []
        for model in columns.models:
            words += words_among(model.classes or [])
            if is_text(columns.label.type) or (space.is_text and has_dict_of_columns(model)):
                words += words_among(model.keys or [])
        if named is None and words:
            raise SparkEvalError(
                f"The classes are {listing(dict.fromkeys(words))}. Name the positive one with positive=."
            )
        if named is None and ClassSpace.of_numeric_names(space.index_names):
            _require_unambiguous_positive(columns)
        is_index = (
            space.is_text and bool(space.index_names) and not any(model.classes for model in inputs.models)
        )
        positive = space.of(1 if named is None else named, "positive")
        return ClassRules(space, positive, named is not None or is_index)

    def fields(self, inputs: TaskInputs) -> list[Fields]:
        """`is_positive` and `flagged`; with scores, also `score`, `true_probability` and `brier`."""
        positive = _positive(self.class_rules(inputs))
        columns = ClassFields(inputs, is_binary=True)
        return columns.of_each_model(partial(_fields_of, columns, positive))

    def measures(self, weights: Sequence[Weight | None]) -> list[Measure]:
        flagged = [Measure(FLAGGED, weight) for weight in weights]
        not_flagged = [Measure(NOT_FLAGGED, weight) for weight in weights if weight is not None]
        return [
            *flagged,
            *not_flagged,
            *map(Measure, (*_OTHER_CLASS, *SCORE_TERMS, LOGIT_OUTSIDE, DISTANCE_FROM_A_HALF)),
        ]

    def custom_arguments(self, inputs: TaskInputs, fields: list[Fields], rows: DataFrame) -> CustomArguments:
        rules = self.class_rules(inputs)
        positive = _positive(rules)
        # The function needs the negative class before the main pass has seen the labels.
        columns = [
            "label",
            *(model_fields["predicted"] for model_fields in fields if "predicted" in model_fields),
        ]
        values = rows.selectExpr(f"explode(array({', '.join(columns)})) AS class")
        negatives = values.where(f"class != {literal(positive)}").limit(1).collect()
        declared = [
            value
            for model_classes in self.declared_classes(inputs)
            for value in model_classes
            if value != positive
        ]
        stand_in: Class = "other" if isinstance(positive, str) else int(positive == 0)
        negative = [*(row[0] for row in negatives), *declared, stand_in][0]
        decisions = [
            f"IF({model_fields['flagged']}, {literal(positive)}, {literal(negative)})"
            for model_fields in fields
        ]
        return with_boolean_labels(rules.space, CustomArguments("label", decisions, negative))

    def checked(
        self, statistics: Statistics, inputs: TaskInputs, fields: list[Fields], rows: DataFrame
    ) -> Statistics:
        statistics = with_checked_default_thresholds(
            self._with_predicted_classes(statistics, inputs, fields, rows)
        )
        if statistics.predicted_classes:  # Otherwise both are labels, however alike they look.
            labels = observed_classes(statistics, "label")
            require_one_spelling(labels, self.classes(statistics), all_declared(statistics))
        self.require_known_order(statistics, inputs)
        return statistics

    def _with_predicted_classes(
        self, statistics: Statistics, inputs: TaskInputs, fields: list[Fields], rows: DataFrame
    ) -> Statistics:
        """Refuse hard predictions that bring a third class. They may bring the negative class if no label has
        it.
        """
        positive, others = _positive(statistics.manifest.classes), _other_labels(statistics)
        if len(_hashes_of_other_classes(statistics)) <= len(others):
            return statistics
        predicting = [
            (model, model_fields["predicted"])
            for model, model_fields in zip(inputs.models, fields, strict=True)
            if "predicted" in model_fields
        ]
        if statistics.manifest.is_long:  # Its models share one column.
            predicting = [(predicting[0][0], field_of_row_model(fields, "predicted"))]
        for model, predicted in predicting:
            other_classes = rows.where(f"{predicted} != {literal(positive)}").selectExpr(predicted).distinct()
            others = sorted({*others, *(row[0] for row in other_classes.limit(_MAX_CLASSES_SHOWN).collect())})
            _require_one_other(others, positive, f"{model.prediction} brings")
        return replace(statistics, predicted_classes=tuple(others))

    def decided_class(self, statistics: Statistics, fields: Fields) -> str:
        negative, positive = map(literal, self.classes(statistics))
        return f"IF({fields['flagged']}, {positive}, {negative})"

    def sort_target(self, statistics: Statistics) -> str:
        return _is_positive(_positive(statistics.manifest.classes))

    def sorted_lists(self, statistics: Statistics) -> dict[str, list[SortedList]]:
        return {
            name: [SortedList(is_logit=model.settings.logits)] for name, model in statistics.models.items()
        }

    def model_warnings(
        self, name: str, rollup: BinaryRollup, manifest: Manifest, metrics: Sequence[MetricDefinition]
    ) -> Iterable[str | None]:
        return ScoreWarnings(rollup, manifest, rollup.actual).notes(name)

    def looks_permuted(self, rollup: BinaryRollup, manifest: Manifest) -> bool:
        return ScoreWarnings(rollup, manifest, rollup.actual).looks_reversed()

    def classes(self, statistics: Statistics) -> list[Class]:
        """The negative class, and then the positive one."""
        positive, declared = _positive(statistics.manifest.classes), all_declared(statistics)
        others = sorted({*_other_labels(statistics), *statistics.predicted_classes})
        _require_one_other(others, positive, "The predictions bring")
        if len(declared) > 2:
            raise SparkEvalError(
                f"classes has {listing(sorted(declared))}, but a binary task has two classes."
            )
        if declared:
            require_declared([*others, positive], declared)
            others = [value for value in declared if value != positive]
        if others:
            return [others[0], positive]
        return [
            1 - positive if isinstance(positive, int) and positive in (0, 1) else f"not {positive}",
            positive,
        ]


def _positive(rules: ClassRules) -> Class:
    assert rules.positive is not None, "class_rules names it"
    return rules.positive


def _require_unambiguous_positive(columns: ClassFields) -> None:
    """For an indexed label whose names are numbers, and no `positive`. The name 1 is then positive."""
    label, names = columns.label, columns.space.classes_of_indices
    if not (set(names) <= {0, 1} or set(names) == {-1, 1}):
        raise SparkEvalError(
            f"{label} has the classes {listing(names)}. Name the positive one with positive=."
        )
    for model in columns.models if names[0] == 1 else ():
        if model.score is not None and is_single_number(model.score):
            raise SparkEvalError(
                f"{model.score} could be the score of the class 1, or of the index 1, which is the class "
                f"{names[-1]} in {label.name!r}. Say whose score it is with positive=."
            )


def _is_positive(positive: Class) -> str:
    return f"(label = {literal(positive)})"


def _as_matrix(counts: Counts) -> Array:
    """By group, actual class and predicted class."""
    return np.stack([counts.tn, counts.fp, counts.fn, counts.tp], axis=-1).reshape(-1, 2, 2)


def _fields_of(columns: ClassFields, positive: Class, model: Model) -> Fields:
    """One model's fields: its decision, and with scores its score and losses."""
    is_positive = _is_positive(positive)
    fields = {"label": "label", "is_positive": is_positive, "flagged": "false"}
    if predicted := columns.hard_prediction(model):
        predicts_positive = f"({predicted} = {literal(positive)})"
        fields["predicted"], fields["predicts_positive"] = predicted, predicts_positive
        fields["other_prediction"] = f"IF({predicts_positive}, NULL, xxhash64({predicted}))"
        fields["other_label"] = f"IF({is_positive}, NULL, xxhash64(label))"
        if model.decides:
            fields["flagged"] = predicts_positive
    if model.score is None:
        return fields
    raw = positive_score(columns, positive, model, model.score)
    score, of_other = raw, f"1 - {raw}"
    if model.logits:
        score, of_other = columns.source.derive(sigmoid(raw)), sigmoid(f"-{raw}")
        fields["logit"] = raw
    if model.threshold is not None:
        threshold = in_precision_of(model, -model.threshold if model.lower_is_better else model.threshold)
        fields["flagged"] = f"({score} >= {literal(threshold)})"
        # The log loss shows scores outside 0 to 1 at no further cost, but only in rows that have a label.
        has_log_loss = DEFAULT_METRICS in columns.spec.metric_entries and not columns.spec.is_by_period
        if model.cuts_at_a_half and not (columns.needs_probabilities or has_log_loss):
            fields["distance_from_a_half"] = f"abs({score} - 0.5D)"
    is_probability = (
        f"{score} BETWEEN {literal(-PROBABILITY_ROUNDING)} AND {literal(1 + PROBABILITY_ROUNDING)}"
    )
    problem = "is outside 0 to 1"
    if model.by_difference or model.lower_is_better:
        is_probability, problem = "false", "is no probability of the positive class"
    # Arithmetic in place of IF, since the CPU cannot predict a branch on the label.
    of_label = (
        sigmoid(f"(2 * int({is_positive}) - 1) * {raw}")
        if model.logits
        else f"abs(int(NOT {is_positive}) - {raw})"
    )
    return fields | {
        "score": score,
        "sorted": raw,  # Logits past 37 differ, though their probabilities are all 1.
        "true_probability": columns.probability(model.score, is_probability, problem, of_label),
        "brier": f"pow(IF({is_positive}, {of_other}, {score}), 2)",
    }


def _other_labels(statistics: Statistics) -> list[Class]:
    """The label that is not the positive class, if any row has one."""
    rules, labels = statistics.manifest.classes, observed_classes(statistics, "label")
    column, texts = label_column(statistics), listing(map(rules.space.text, labels))
    others = [label for label in labels if label != rules.positive]
    if len(labels) > 2:
        raise SparkEvalError(
            f"{column} has {len(labels):,} classes ({texts}), but a binary task has two. "
            "Use task='multiclass', or map the labels to two classes."
        )
    if not rules.positive_was_named and others not in ([], [0], [-1]):
        raise SparkEvalError(f"{column} has the classes {texts}. Name the positive one with positive=.")
    if len(others) > 1:
        raise SparkEvalError(
            f"positive is {rules.positive!r}, but {column} has the classes {texts}. Name one of them."
        )
    return others


def _hashes_of_other_classes(statistics: Statistics) -> set[float]:
    """The hashes of the negative labels and predictions that the scan saw."""
    hashes: set[float] = set()
    for model in statistics.models:
        rollup = Rollup.of(statistics, model)
        for term in filter(rollup.has, _OTHER_CLASS):
            hashes.update(np.unique(rollup.of_cells(term)).tolist())
    return hashes - {-np.inf, np.inf}


def _require_one_other(others: list[Class], positive: Class, subject: str) -> None:
    if len(others) > 1:
        raise SparkEvalError(
            f"{subject} a third class to a binary task: beside the positive class {positive!r} there are "
            f"{listing(others)}. Fix those rows, or use task='multiclass'."
        )
