"""The SQL that all classifiers share: labels, hard predictions and vectors of scores, with their checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from spark_eval.base.classes import UNKNOWN, Class, ClassSpace, respelled_numbers, words_among
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_CLASSES
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.classes import array_of, read_class, single_value
from spark_eval.columns.source import Fields, InputColumn, RowCheck, SourceColumns
from spark_eval.spark.columns import is_text
from spark_eval.spark.metadata import count_of_indices
from spark_eval.spark.text_columns import collation_of, respelled_by_collation
from spark_eval.spec.models import Model, of_each_model
from spark_eval.tasks.classes.class_space import (
    GIVE_CLASSES,
    choose_space,
    holds_text,
    names_of,
    order_of,
    predicts_indices,
    predicts_unknown,
    with_plain_keys,
)
from spark_eval.tasks.classes.misread_classes import assume_no_indexed_label, is_from_spark_ml
from spark_eval.tasks.classes.score_shapes import ScoreReader, Scores
from spark_eval.tasks.task import TaskInputs

_NAN = "double('NaN')"


class ClassFields:
    """Reads one call's label, predictions and scores as classes."""

    def __init__(self, inputs: TaskInputs, is_binary: bool) -> None:
        self.source, self.spec, self.is_binary = inputs.source, inputs.spec, is_binary
        self.needs_probabilities = inputs.needs_probabilities
        self.whole_label, self.label = inputs.label, single_value(inputs.source, inputs.label)
        # Spark ML's extra class for unseen values fits neither numeric labels nor a binary task.
        is_plain_number = not (is_text(self.label.type) or names_of(self.label, is_binary))
        models = [_without_unknown(model, is_binary, is_plain_number) for model in inputs.models]
        self.listed_unknown = {
            new.name for new, old in zip(models, inputs.models, strict=True) if new is not old
        }
        space = choose_space(self.label, models, inputs.spec.positive, is_binary)
        self.space = replace(space, respelled=self.source.learned.get(SPELLINGS, {}))
        self.models = [with_plain_keys(model, self.label, self.space) for model in models]
        has_unknown = (
            UNKNOWN in names_of(self.label, is_binary=False)
            or bool(self.listed_unknown)
            or any(predicts_unknown(model, is_binary) for model in models)
        )
        self.reader = ScoreReader(self.source, self.space, is_binary, has_unknown)

    def of_each_model(self, fields_of: Callable[[Model], Fields]) -> list[Fields]:
        """Derive the label, and compute each model's fields with `fields_of`."""
        self._derive_label()
        fields = of_each_model(self.source, self.models, fields_of)
        assume_no_indexed_label(self.source, self.label, self.models_of_unknown_order, self.is_binary)
        if self.space.is_text:
            self.source.assumptions.append(self._one_spelling(fields).assumption)
        return fields

    @property
    def models_of_unknown_order(self) -> list[Model]:
        """Spark ML's models beside a label of plain numbers. They predict indices if that was indexed."""
        if self.space.is_text or self.space.index_names or self.whole_label.is_list:
            return []
        return [
            model
            for model in self.models
            if is_from_spark_ml(model) and order_of(model, self.space, self.is_binary) is None
        ]

    def _one_spelling(self, fields: list[Fields]) -> OneSpelling:
        predictions = [
            single_value(self.source, model.prediction) for model in self.models if model.prediction
        ]
        collations = filter(None, (collation_of(given.type) for given in (self.label, *predictions)))
        costs = self.spec.costs_by_text
        named = [*costs, *(value for row in costs.values() for value in row)]
        if self.spec.positive is not None:
            named.insert(0, self.spec.positive)
        return OneSpelling(
            self.source,
            self.space,
            next(collations, None),
            [[str(value) for value in self.reader.classes_of(model) or ()] for model in self.models],
            [str(self.space.find(value)) for value in named],
            [
                OtherThanPositive(
                    model_fields["predicted"], model_fields["other_prediction"], model_fields["other_label"]
                )
                for model_fields in fields
                if "other_prediction" in model_fields
            ],
        )

    def _derive_label(self) -> None:
        order = self._order_of_label()
        orders = {
            tuple(self.space.listed(model.classes, "classes")) if model.classes else ()
            for model in self.models
        }
        one_hot_order = orders.pop() or None if len(orders) == 1 else None
        sql = read_class(self.source, self.whole_label, "label", self.space, order, one_hot_order)
        self.source.derive(sql, "label")
        if order is not None:
            problem, fix = f"is no index of the classes {listing(order)}", "Fix those rows, or classes=."
        elif not is_text(self.label.type):
            problem, fix = "is not a whole number", "For a continuous label, use task='regression'."
        elif self.is_binary:
            problem, fix = "is not 0, 1, true or false", "Name the positive class with positive=."
        else:
            problem, fix = "is text where the predictions are numbers", GIVE_CLASSES
        self.source.checks.append(
            RowCheck("label IS NULL", f"{self.label} {problem}", fix, examples=self.label, needs_label=True)
        )

    def _order_of_label(self) -> list[Class] | None:
        """The class of each index, if the label holds indices but the results should show classes."""
        space = self.space
        if is_text(self.label.type) or space.holds_indices:
            return None
        if space.index_names:
            return space.classes_of_indices
        if not space.is_text:
            return None
        orders = {tuple(model.classes) for model in self.models if model.classes is not None}
        if len(orders) > 1:
            raise SparkEvalError(
                f"{self.label} holds indices, but the models' classes differ. Use text labels."
            )
        return space.listed(orders.pop(), "classes")

    def _check(self, condition: str, subject: str, fix: str, examples: InputColumn | None = None) -> None:
        self.source.checks.append(RowCheck(condition, subject, fix, examples=examples))

    def hard_prediction(self, model: Model) -> str | None:
        """Derive the column of a model's predicted classes. None if it has only scores."""
        given = model.prediction
        if given is None:
            return None
        entries = order_of(model, self.space, self.is_binary)
        order = None if holds_text(given) else self._order_of_predictions(model, given, entries)
        predicted = self.source.derive(
            read_class(self.source, given, "prediction", self.space, order, entries)
        )
        problem = "is not a whole number" if order is None else f"is no index of the classes {listing(order)}"
        if holds_text(given) and self.space.holds_indices:
            problem = f"is none of the classes {listing(self.space.index_names)}"
        fix = "A prediction must be a class. Probabilities and other scores go in scores=."
        if order is not None and self.space.index_names:
            fix = f"If it holds the classes' names, cast it to string. {fix}"
        self._check(f"{predicted} IS NULL", f"{given} {problem}", fix, single_value(self.source, given))
        return predicted

    def _order_of_predictions(
        self, model: Model, given: InputColumn, order: list[Class] | None
    ) -> list[Class] | None:
        """The class of each index, if the model predicts indices and not the classes themselves."""
        if self.space.is_text:
            if order is None:
                raise SparkEvalError(f"{given} holds numbers, but the labels are text. {GIVE_CLASSES}")
            return order
        is_like_label = count_of_indices(given.field) == len(names_of(self.label, is_binary=False)) > 0
        if order is not None and (
            is_like_label
            or model.name in self.listed_unknown
            or predicts_indices(given, order, model.classes is not None)
        ):
            return order
        if not self.space.index_names or self.space.holds_indices or given.is_list:
            return None
        if count_of_indices(given.field) is not None:
            return None  # It was fitted on the names themselves.
        if model.classes is not None and order != list(range(len(model.classes))):
            raise SparkEvalError(
                f"{given} has no Spark ML metadata, so its numbers could be indices, like the label's, or "
                "the classes themselves. If they are the label's indices, leave classes= out. If they are "
                "classes, cast the column to string."
            )
        return order

    def scores(self, model: Model, given: InputColumn) -> Scores:
        """Read a model's scores as a vector, and check that every label has an entry in it."""
        if model.is_plain_list and model.keys is None and model.classes is None:
            raise SparkEvalError(
                f"{given} has one number in each column, so it is taken for one model's score of each class. "
                "But the columns are not named after the classes: give those in classes=."
            )
        scores = self.reader.read(model, given)
        vector, classes = scores.vector, scores.classes
        if classes is None and (self.space.is_text or is_text(self.label.type)):
            problem = f"it is unknown which class each entry of {given.name!r} stands for"
            fix = "Pass classes= with the class of each entry, in the model's order."
            if scores.is_single == "false":
                raise SparkEvalError(f"The labels are text, so {problem}. {fix}")
            self._check(f"NOT {scores.is_single}", f"The labels are text, so {problem}", fix)
            return scores
        is_known = f"label BETWEEN 0 AND {vector.size} - 1"
        if classes:
            is_known = f"{self.entry_of('label', classes)} >= 0"
        names = [part.name for part in given.parts or [given]]
        entries = listing(classes) if classes else "0, 1, ..."
        lacks_entry, problem = (
            f"NOT ({scores.is_single} OR {is_known})",
            f"has no entry in {listing(names, 5)}",
        )
        remedy = "Give every class a score." if classes else "Name them in classes=."
        fix = f"The entries stand for {entries}. {remedy}"
        if self.is_binary and classes is None:  # Dropping those rows would drop one of the two classes.
            self._check(lacks_entry, f"{self.label} {problem}", fix, self.label)
        else:
            self.source.check_shape(given, "score", lacks_entry, problem, fix, self.label)
        return scores

    def entry_of(self, class_sql: str, classes: list[Class] | None) -> str:
        """Derive a column with a class's position in the vector, which is negative or null if it has none."""
        if classes is None:
            return self.source.derive(f"try_cast({class_sql} AS INT)")
        return self.source.derive(f"int(array_position({array_of(classes)}, {class_sql})) - 1")

    def probability(self, given: InputColumn, is_probability: str, problem: str, sql: str) -> str:
        """`sql` where the scores are probabilities.

        Elsewhere NaN, or an error if a named metric needs them.
        """
        if self.needs_probabilities:
            fix = (
                f"{self.needs_probabilities} needs probabilities. If the scores are logits, pass "
                "logits=True; otherwise convert them, or leave it out."
            )
            self._check(f"NOT ({is_probability})", f"{given} {problem}", fix)
            return sql
        return f"IF({is_probability}, {sql}, {_NAN})"


def _without_unknown(model: Model, is_binary: bool, label_is_number: bool) -> Model:
    """Remove Spark ML's class for unseen values from the model's `classes`, where the task cannot have it."""
    if model.classes is None or list(model.classes[-1:]) != [UNKNOWN]:
        return model
    known = model.classes[:-1]
    return (
        replace(model, classes=known) if is_binary or (label_is_number and not words_among(known)) else model
    )


SPELLINGS = ("spellings", "classes")


@dataclass(frozen=True)
class OtherThanPositive:
    """SQL for a binary model's predictions, and for hashes of its negative predictions and labels.

    The scan does not group by binary predictions, so only these hashes can show an unexpected text.
    """

    predicted: str
    prediction_hash: str  # null for the positive class, like the next
    label_hash: str


@dataclass(frozen=True)
class OneSpelling:
    """The assumption that each text class is written in one way.

    If the scan finds "1" and "1.0", they merge.
    """

    source: SourceColumns
    space: ClassSpace
    collation: str | None
    declared: Sequence[Sequence[str]]  # the classes of each model's scores
    named: Sequence[str]  # further ones that the call names
    binary_models: Sequence[OtherThanPositive]

    @property
    def assumption(self) -> Assumption:
        hashes = [sql for model in self.binary_models for sql in (model.prediction_hash, model.label_hash)]
        return Assumption(SPELLINGS, self._respelled, hashes, hashes)

    def _respelled(self, evidence: ScanFacts) -> dict[str, str] | None:
        """The replacements {text: canonical text} that are needed, or None if there are no new ones."""
        labels = evidence.values_of("label")
        if len(labels) > MAX_CLASSES and self.collation is None:
            return None  # which is refused anyway
        others = [*self.named, *self._predicted(evidence, labels)]
        replacements = {}
        if self.collation is not None:
            texts = [*labels, *(text for model_classes in self.declared for text in model_classes), *others]
            replacements = respelled_by_collation(self.source.df.sparkSession, texts, self.collation)
        replacements = replacements or respelled_numbers([labels, *self.declared], others)
        if replacements.items() <= self.space.respelled.items():
            return None
        return {old: replacements.get(new, new) for old, new in self.space.respelled.items()} | replacements

    def _predicted(self, evidence: ScanFacts, labels: list[str]) -> list[str]:
        """The predicted classes that may be written differently from the labels."""
        if "predicted" in evidence.cells.column_names:
            return evidence.values_of("predicted")
        if self.collation is None and len(words_among([*labels, *self.named])) == len([*labels, *self.named]):
            return []
        doubtful = [model.predicted for model in self.binary_models if _brings_other_text(model, evidence)]
        if not doubtful:
            return []
        values = evidence.rows().selectExpr(f"explode(array({', '.join(doubtful)}))").dropna().distinct()
        return sorted(row[0] for row in values.limit(MAX_CLASSES).collect())


def _brings_other_text(model: OtherThanPositive, evidence: ScanFacts) -> bool:
    predicted, labelled = (
        {evidence.least(sql), evidence.largest(sql)} for sql in (model.prediction_hash, model.label_hash)
    )
    return not predicted <= {*labelled, None}
