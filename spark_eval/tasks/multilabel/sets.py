"""The SQL for a row's true and predicted classes, from lists, multi-hot rows or scores with thresholds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import types as T

from spark_eval.base.classes import Class
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_CLASSES
from spark_eval.base.values import as_text
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.classes import array_of, class_sql
from spark_eval.columns.lists import (
    MAX_MODELS_UNROLLED,
    NumberList,
    contains_null,
    count_shared,
    distinct_entries,
    first_entry,
    require_one_size,
)
from spark_eval.columns.source import Fields, InputColumn, RowCheck
from spark_eval.columns.vectors import Vector, sigmoid
from spark_eval.spark.columns import is_number, is_text, literal, wrong_type
from spark_eval.spark.text_columns import is_padded
from spark_eval.spec.models import (
    DEFAULT_THRESHOLD,
    Model,
    by_model,
    checked_threshold,
    in_precision_of,
    of_each_model,
    with_threshold,
)
from spark_eval.tasks.classes.class_space import GIVE_CLASSES, choose_space, with_plain_keys
from spark_eval.tasks.classes.score_shapes import ScoreReader
from spark_eval.tasks.task import TaskInputs

_USUAL_LENGTH = 6
_EVEN, _UNEVEN = "of one length", "of several lengths"
_READ_AS_MULTI_HOT = (
    f"has lists {_EVEN}, with only zeros and ones, so it is read as multi-hot: each 1 marks the class at its "
    "position. To say so, cast it to array<boolean>."
)
_READ_AS_CLASSES = (
    f"repeats zeros and ones, in lists {_UNEVEN}, so it is read as lists of the classes 0 and 1. If it is "
    "multi-hot, give every row an entry for each class."
)


class SetFields:
    """Reads one call's labels, predictions and scores as sets of classes."""

    def __init__(self, inputs: TaskInputs) -> None:
        self.source, self.label = inputs.source, inputs.label
        entry = self._entry_of(self.label)
        self.space = choose_space(entry, inputs.models, None, is_binary=False)
        self.models = [with_plain_keys(model, entry, self.space) for model in inputs.models]
        self.reader = ScoreReader(self.source, self.space, is_binary=False, has_unknown=False)
        self.widths: dict[str, str] = {}  # SQL, by multi-hot column whose classes have no names
        self.unrolled = _USUAL_LENGTH if len(self.models) <= MAX_MODELS_UNROLLED else 0

    def of_each_model(self) -> list[Fields]:
        orders = {tuple(self.reader.classes_of(model) or ()) for model in self.models if model.classes}
        order = list(orders.pop()) if len(orders) == 1 else None
        if order is None and all(model.score is not None and model.score.parts for model in self.models):
            order = self.reader.classes_of(self.models[0])  # Multi-hot labels go with the columns.
        self.source.derive(self._classes_in(self.label, "label", order), "label")
        return of_each_model(self.source, self.models, self._fields_of)

    def _fields_of(self, model: Model) -> Fields:
        fields, derive = {"label": "label"}, self.source.derive
        if model.prediction is not None:
            fields["predicted"] = self._classes_in(
                model.prediction, "prediction", self.reader.classes_of(model)
            )
        inputs = [self.label, *filter(None, [model.prediction])]
        if widths := [self.widths[given.name] for given in inputs if given.name in self.widths]:
            fields["size"] = widths[-1]
        if len(widths) > 1:
            subject, fix = (
                f"{inputs[1]} has not as many entries as the label",
                "Both need one for each class.",
            )
            self.source.checks.append(RowCheck(" != ".join(widths), subject, fix, needs_label=True))
        if model.score is not None:
            fields |= self._of_scores(model, model.score)
        predicted = fields["predicted"] = derive(fields.get("predicted", "slice(label, 1, 0)"))
        return fields | {
            "true": derive("array_size(label)"),
            "flagged": derive(f"array_size({predicted})"),
            "hits": derive(count_shared("label", predicted, self.unrolled)),
        }

    def _of_scores(self, model: Model, given: InputColumn) -> Fields:
        scores = self.reader.read(model, given)
        raw, classes = scores.vector, scores.classes
        if classes is None and (self.space.is_text or is_text(self._entry_of(self.label).type)):
            raise SparkEvalError(
                f"The labels are text, so it is unknown which class each entry of {given.name!r} stands for. "
                "Pass classes= with the class of each entry, in the model's order."
            )
        vector = raw.mapped(self.source, sigmoid) if model.logits else raw
        fields = {"score": vector.sql, "sorted": raw.sql}
        if classes is None:
            fields["size"] = raw.size
        if model.logits:
            fields["logit"] = f"IF({raw.least} < 0, -1, {raw.largest})"
        elif model.cuts_at_a_half:
            fields["is_outside"] = f"{raw.least} < 0 OR {raw.largest} > 1"
        if model.threshold is not None or model.class_thresholds is not None:
            fields["predicted"] = self._above_thresholds(model, vector, classes)
        return fields

    def _above_thresholds(self, model: Model, scores: Vector, classes: Sequence[Class] | None) -> str:
        """SQL for the classes whose score reaches their threshold."""
        usual = literal(
            in_precision_of(model, DEFAULT_THRESHOLD if model.threshold is None else model.threshold)
        )
        by_entry = {
            self._entry_at(model, key, classes): value
            for key, value in (model.class_thresholds or {}).items()
        }
        threshold = usual
        if by_entry:
            each = (
                in_precision_of(model, by_entry.get(index, DEFAULT_THRESHOLD))
                for index in range(max(by_entry) + 1)
            )
            threshold = f"coalesce(get({array_of(each)}, i), {usual})"
        if by_entry and classes is None:
            subject, fix = (
                f"{model.score} has no entry {max(by_entry)}, which threshold names,",
                "Count from 0.",
            )
            self.source.checks.append(RowCheck(f"{scores.size} <= {max(by_entry)}", subject, fix))
        return _classes_where(scores.sql, f"x >= {threshold}", classes)

    def _entry_at(self, model: Model, key: object, classes: Sequence[Class] | None) -> int:
        """The index, in the model's scores, of a class that `threshold` names."""
        value = self.space.find(key)
        if classes is None and isinstance(value, int) and 0 <= value < MAX_CLASSES:
            return value
        if classes is None or value is None or value not in classes:
            raise SparkEvalError(
                f"threshold names {key!r}, which is neither a model nor a class that model {model.name!r} "
                f"has a score for. Those are {'0, 1, ...' if classes is None else listing(classes)}."
            )
        return list(classes).index(value)

    def _entry_of(self, given: InputColumn) -> InputColumn:
        """A column of the type that decides what the classes are."""
        if given.type == T.NullType():
            return given
        if not given.is_list:
            fix = "Split text with F.split. Where each row has one class, use task='multiclass'."
            raise wrong_type(given.field, given.role, "a list of classes", fix)
        entry = first_entry(self.source, given)
        if isinstance(entry.type, T.BooleanType):
            return replace(entry, field=T.StructField(given.name, T.IntegerType()))
        if not (is_number(entry.type) or is_text(entry.type) or entry.type == T.NullType()):
            fix = "Scores go in scores=."
            raise wrong_type(given.field, given.role, "a list of texts or of whole numbers", fix)
        return replace(entry, field=T.StructField(given.name, entry.type, metadata=_padding_of(given)))

    def _classes_in(self, given: InputColumn, role: str, order: Sequence[Class] | None) -> str:
        """SQL for an array of the column's distinct classes. `order` has the class of each index."""
        entry, kind = self._entry_of(given), self._kind.simpleString()
        self.source.check_shape(given, role, f"{given.sql} IS NULL", "is null", "No class is an empty list.")
        if entry.type == T.NullType():
            return f"CAST({given.sql} AS ARRAY<{kind}>)"
        if self.space.is_text and not is_text(entry.type) and order is None:
            raise SparkEvalError(f"{given} holds numbers, but the classes are text. {GIVE_CLASSES}")
        if self._is_multi_hot(given, entry):
            return self._of_multi_hot(given, role, order)
        is_plain = is_text(entry.type) if self.space.is_text else isinstance(entry.type, T.IntegralType)
        values = f"CAST({given.sql} AS ARRAY<{kind}>)"
        if not is_plain or is_padded(entry.field):
            entry_class = class_sql(
                replace(entry, sql="x"), self.space, order if self.space.is_text else None
            )
            values = f"transform({given.sql}, x -> {entry_class})"
        values = self.source.derive(values)
        self.source.check_shape(given, role, contains_null(given.sql, entry.type), "holds a null")
        problem = (
            "text where the other classes are numbers" if is_text(entry.type) else "a number that is no class"
        )
        fix = GIVE_CLASSES if is_text(entry.type) else "A class is a whole number, and scores go in scores=."
        has_stray = contains_null(values, self._kind)
        if not is_plain:
            example, needs_label = f"CAST({given.sql} AS STRING)", role == "label"
            check = RowCheck(
                has_stray, f"{given} holds {problem}", fix, example=example, needs_label=needs_label
            )
            self.source.checks.append(check)
        return distinct_entries(self.source, values, self._kind, self.unrolled)

    @property
    def _kind(self) -> T.DataType:
        return T.StringType() if self.space.is_text else T.LongType()

    def _is_multi_hot(self, given: InputColumn, entry: InputColumn) -> bool:
        """Booleans and vectors are multi-hot. Lists of numbers are if a scan found only 0s and 1s, of one
        length.
        """
        if not isinstance(given.type, T.ArrayType) or isinstance(given.type.elementType, T.BooleanType):
            return True
        topic = ("multi-hot", given.name)
        if topic in self.source.learned:
            is_multi_hot = bool(self.source.learned[topic] == _EVEN)
            if is_multi_hot:
                self.source.notes.append(f"Column {given.name!r} {_READ_AS_MULTI_HOT}")
            else:
                self.source.doubt_output(None, f"Column {given.name!r} {_READ_AS_CLASSES}")
            return is_multi_hot
        if is_number(entry.type):
            size, least, largest = (f"array_{end}({given.sql})" for end in ("size", "min", "max"))
            # Size and repeats are packed in one number, since every copy of the row is aggregated.
            repeats = f"{size} > 2 OR {size} = 2 AND {least} = {largest}"
            shape = self.source.derive(
                f"CASE WHEN {largest} IN (0, 1) AND {least} IN (0, 1) THEN 2 * {size} + int({repeats}) "
                f"WHEN {size} > 0 THEN -1 END"
            )
            self.source.assumptions.append(
                Assumption(topic, partial(_looks_multi_hot, shape), [shape], [shape])
            )
        return False

    def _of_multi_hot(self, given: InputColumn, role: str, order: Sequence[Class] | None) -> str:
        numbers = NumberList.of(self.source, given)
        assert numbers is not None, "it holds numbers or booleans"
        self.source.check_present(given, role, numbers.missing)
        size = require_one_size(given, numbers, role, f"column {given.name!r}", [len(order)] if order else [])
        values = numbers.whole(size).sql
        if order is None:
            self.widths[given.name] = numbers.size
        has_other = f"size(array_remove(array_remove({values}, 0D), 1D)) > 0"
        self.source.check_shape(
            given, role, has_other, "holds other values than 0 and 1", "Scores go in scores=."
        )
        return _classes_where(values, "x = 1", order)


def _padding_of(given: InputColumn) -> dict[str, str]:
    """The column's metadata without Spark ML's part, whose names of entries are not the label's classes."""
    return {key: value for key, value in (given.field.metadata or {}).items() if key != "ml_attr"}


def _looks_multi_hot(shape: str, evidence: ScanFacts) -> str | None:
    least, largest = evidence.least(shape), evidence.largest(shape)
    if least is None or least < 0 or largest < 2 * 2 + 1:  # Other values, or no repeat.
        return None
    return _EVEN if largest == least | 1 else _UNEVEN


def _classes_where(values: str, condition: str, classes: Sequence[Class] | None) -> str:
    """SQL for the classes of the entries `x`, at the positions `i`, that meet a condition."""
    positions = f"array_remove(transform({values}, (x, i) -> IF({condition}, bigint(i), -1L)), -1L)"
    return positions if classes is None else f"transform({positions}, i -> get({array_of(classes)}, int(i)))"


def with_thresholds(models: list[Model], given: Any) -> list[Model]:
    """Set each model's thresholds. `given` is a number or {class: number}, for all models or by model."""
    names = [model.name for model in models]
    scored = [model.name for model in models if model.score is not None] or names
    is_by_model = isinstance(given, Mapping) and (
        all(key in names for key in given) or any(isinstance(value, Mapping) for value in given.values())
    )
    if is_by_model:
        by_name = by_model(given, names, "threshold")
    else:
        by_name = {} if given is None else dict.fromkeys(scored, given)
    return [_with_class_thresholds(model, by_name) for model in models]


def _with_class_thresholds(model: Model, given: Mapping[str, Any]) -> Model:
    threshold = given.get(model.name)
    if not isinstance(threshold, Mapping):
        return with_threshold(model, given)
    by_class = {key: checked_threshold(model, value) for key, value in threshold.items()}
    return replace(model, class_thresholds=by_class)


def threshold_settings(given: Any) -> dict[str, str]:
    """Describe thresholds by class for the result's settings, which otherwise hold one number per model."""

    def written(entry: Any) -> str:
        if not isinstance(entry, Mapping):
            return as_text(entry)
        return f"({', '.join(sorted(f'{as_text(key)} {written(value)}' for key, value in entry.items()))})"

    return {"threshold": written(given)[1:-1]} if isinstance(given, Mapping) else {}
