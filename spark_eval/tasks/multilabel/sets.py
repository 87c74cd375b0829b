"""The SQL for a row's true and predicted classes, from lists, multi-hot rows or scores with thresholds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import types as T

from spark_eval.base.classes import Class
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_CLASSES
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
from spark_eval.columns.padding import refuse_padding, without_padding
from spark_eval.columns.source import Fields, InputColumn, RowCheck
from spark_eval.columns.vectors import Vector, sigmoid
from spark_eval.spark.columns import find_field, has_column, is_number, is_text, literal, quoted, wrong_type
from spark_eval.spark.text_columns import is_padded
from spark_eval.spec.models import DEFAULT_THRESHOLD, Model, in_precision_of, of_each_model
from spark_eval.tasks.classes.class_space import GIVE_CLASSES, choose_space, with_plain_keys
from spark_eval.tasks.classes.score_shapes import ScoreReader
from spark_eval.tasks.task import TaskInputs

_USUAL_LENGTH = 6


class SetFields:
    """Reads one call's labels, predictions and scores as sets of classes."""

    def __init__(self, inputs: TaskInputs) -> None:
        self.source, self.label, self.spec = inputs.source, inputs.label, inputs.spec
        entry = self._entry_of(self.label)
        self.space = choose_space(entry, inputs.models, None, is_binary=False)
        self.models = [with_plain_keys(model, entry, self.space) for model in inputs.models]
        self.reader = ScoreReader(self.source, self.space, is_binary=False, has_unknown=False)
        self.widths: dict[str, str] = {}  # SQL, by multi-hot column whose classes have no names
        self.listed: dict[str, str] = {}  # SQL, by column that lists classes: its lists, with any repeats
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
        if len(inputs) > 1 and all(given.name in self.listed for given in inputs):
            fields |= self._sequence_fields(inputs[1], derive(fields["predicted"]))
        if model.score is not None:
            fields |= self._of_scores(model, model.score)
        predicted = fields["predicted"] = derive(fields.get("predicted", "slice(label, 1, 0)"))
        return fields | {
            "true": derive("array_size(label)"),
            "flagged": derive(f"array_size({predicted})"),
            "hits": derive(count_shared("label", predicted, self.unrolled)),
        }

    def _sequence_fields(self, prediction: InputColumn, predicted: str) -> Fields:
        """The field `is_aligned`: in a row that repeats a class, whether its two lists are equally long."""
        if self._stated_multi_hot(prediction) is False:
            return {}
        entries = " + ".join(f"size({self.listed[given.name]})" for given in (self.label, prediction))
        is_even = f"size({self.label.sql}) = size({prediction.sql})"
        # Derived, so that the row's copies need not carry its lists along.
        return {
            "is_aligned": self.source.derive(
                f"IF({entries} > size(label) + size({predicted}), {is_even}, NULL)"
            )
        }

    def _of_scores(self, model: Model, given: InputColumn) -> Fields:
        scores = self.reader.read(model, given)
        raw, classes = scores.vector, scores.classes
        if classes is None and (self.space.is_text or is_text(self._entry_of(self.label).type)):
            raise SparkEvalError(
                f"The labels are text, so it is unknown which class each entry of {given.name!r} stands for. "
                "Pass classes= with the class of each entry, in the model's order."
            )
        vector = raw.mapped(sigmoid) if model.logits else raw
        fields = {"score": vector.sql, "sorted": raw.sql}
        if classes is None:
            fields["size"] = raw.size
        if model.logits:
            fields["logit"] = f"IF({raw.least} < 0, -1, {raw.largest})"
        elif model.cuts_at_a_half:
            fields["distance_from_a_half"] = f"greatest(0.5D - {raw.least}, {raw.largest} - 0.5D)"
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
        if _has_field_per_class(given):
            return replace(given, field=T.StructField(given.name, T.StringType()))
        if not given.is_list:
            fix = (
                "Split text with F.split, or in a job with the input option list_separator. For a column per "
                "class, list the true ones in label=, and combine predicted ones with F.array. Where "
                "each row has one class, use task='multiclass'."
            )
            raise wrong_type(given.field, given.role, "a list of classes", fix)
        entry = first_entry(self.source, given)
        if isinstance(entry.type, T.BooleanType):
            return replace(entry, field=T.StructField(given.name, T.IntegerType()))
        if not (is_number(entry.type) or is_text(entry.type) or entry.type == T.NullType()):
            fix = "Scores go in scores=."
            raise wrong_type(given.field, given.role, "a list of texts or of whole numbers", fix)
        return replace(entry, field=T.StructField(given.name, entry.type, metadata=_char_metadata(given)))

    def _classes_in(self, given: InputColumn, role: str, order: Sequence[Class] | None) -> str:
        """SQL for an array of the column's distinct classes. `order` has the class of each index."""
        if isinstance(given.type, T.StructType) and _has_field_per_class(given):
            return self._of_column_per_class(given, given.type, role)
        entry, kind = self._entry_of(given), self._kind.simpleString()
        self.source.check_shape(given, role, f"{given.sql} IS NULL", "is null", "No class is an empty list.")
        if entry.type == T.NullType():
            return f"CAST({given.sql} AS ARRAY<{kind}>)"
        if self.space.is_text and not is_text(entry.type) and order is None:
            raise SparkEvalError(f"{given} holds numbers, but the classes are text. {GIVE_CLASSES}")
        if self._is_multi_hot(given, entry):
            return self._of_multi_hot(given, role, order)
        is_plain = is_text(entry.type) if self.space.is_text else isinstance(entry.type, T.IntegralType)
        listed = f"CAST({given.sql} AS ARRAY<STRING>)" if is_text(entry.type) else given.sql
        listed = without_padding(listed, entry.type, self.spec.padding_ids)
        listed = listed if listed == given.sql else self.source.derive(listed)
        declared = [value for model in self.models for value in self.reader.classes_of(model) or ()]
        if self.spec.padding is None and self.space.find(-1) not in declared:
            refuse_padding(self.source, given, listed, entry.type, role)
        values = f"CAST({listed} AS ARRAY<{kind}>)"
        if not is_plain or is_padded(entry.field):
            entry_class = class_sql(
                replace(entry, sql="x"), self.space, order if self.space.is_text else None
            )
            values = f"transform({listed}, x -> {entry_class})"
        values = self.listed[given.name] = self.source.derive(values)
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

    def _stated_multi_hot(self, given: InputColumn) -> bool | None:
        stated = self.spec.multi_hot
        if isinstance(stated, Mapping):
            by_name = {
                find_field(self.source.schema, name, "multi_hot").name: flag for name, flag in stated.items()
            }
            stated = by_name.get(given.name)
        return None if stated is None else bool(stated)

    def _of_column_per_class(self, given: InputColumn, kind: T.StructType, role: str) -> str:
        """Read a struct with a 0 or 1 for each class."""
        flags = []
        for field in kind:
            part = InputColumn(field, given.role, f"{given.sql}.{quoted(field.name)}")
            if has_column(self.source.schema, field.name):
                self.source.take(field.name, role)  # So that error analysis does not take it for a feature.
            flags.append(self.source.derive(part.double_sql()))
            is_other = f"NOT coalesce({flags[-1]} IN (0D, 1D), false)"
            self.source.check_shape(part, role, is_other, "is not 0 or 1", "Scores go in scores=.")
        classes = [self.space.of(name, role) for name in kind.names]
        return _classes_where(f"array({', '.join(flags)})", "x = 1", classes)

    def _is_multi_hot(self, given: InputColumn, entry: InputColumn) -> bool:
        """Booleans and vectors are multi-hot. Lists of numbers are if the call or the scan says so."""
        if not isinstance(given.type, T.ArrayType) or isinstance(given.type.elementType, T.BooleanType):
            return True
        topic, stated = ("multi-hot", given.name), self._stated_multi_hot(given)
        if stated and is_text(entry.type):
            fix = "For some of the columns only, write multi_hot={column: True}."
            raise wrong_type(given.field, given.role, "of zeros and ones, to be multi_hot", fix)
        if stated is not None or topic in self.source.learned:
            return stated is not False
        if is_number(entry.type):
            size, least, largest = (f"array_{end}({given.sql})" for end in ("size", "min", "max"))
            # Size and repeats are packed in one number, since every copy of the row is aggregated.
            repeats = f"{size} > 2 OR {size} = 2 AND {least} = {largest}"
            shape = self.source.derive(
                f"CASE WHEN get({given.sql}, 0) > 1 THEN -1 "
                f"WHEN {largest} IN (0, 1) AND {least} IN (0, 1) THEN 2 * {size} + int({repeats}) "
                f"WHEN {size} > 0 THEN -1 END"
            )
            self.source.assumptions.append(
                Assumption(topic, partial(_looks_multi_hot, given, shape), [shape], [shape])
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


def _has_field_per_class(given: InputColumn) -> bool:
    return isinstance(given.type, T.StructType) and not given.is_list


def _char_metadata(given: InputColumn) -> dict[str, str]:
    """The column's metadata without Spark ML's part, whose names of entries are not the label's classes."""
    return {key: value for key, value in (given.field.metadata or {}).items() if key != "ml_attr"}


def _looks_multi_hot(given: InputColumn, shape: str, evidence: ScanFacts) -> bool | None:
    """True if the lists can only be multi-hot. `shape` is twice a list's size, plus 1 if it has a repeat."""
    least, largest = evidence.least(shape), evidence.largest(shape)
    if least is None or least < 0:  # It has other values than 0 and 1.
        return None
    is_one_size, has_repeats = least // 2 == largest // 2, largest > 2 * 2
    if is_one_size and has_repeats:
        return True
    if has_repeats or least == 2 * 2:
        raise SparkEvalError(
            f"{given} has only zeros and ones, in lists of {'two' if is_one_size else 'several lengths'}. If "
            "each entry stands for a class, pass multi_hot=True, and give every row the same length. If it "
            "lists the classes 0 and 1, pass multi_hot=False."
        )
    return None


def _classes_where(values: str, condition: str, classes: Sequence[Class] | None) -> str:
    """SQL for the classes of the entries `x`, at the positions `i`, that meet a condition."""
    positions = f"array_remove(transform({values}, (x, i) -> IF({condition}, bigint(i), -1L)), -1L)"
    return positions if classes is None else f"transform({positions}, i -> get({array_of(classes)}, int(i)))"
