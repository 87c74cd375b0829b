"""The SQL that all classifiers share: labels, hard predictions and vectors of scores, with their checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import types as T

from spark_eval.core.classes import Class
from spark_eval.core.columns import is_number, is_text, is_vector, wrong_type
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.tasks.base.class_columns import (
    array_of,
    choose_space,
    class_sql,
    names_in_metadata,
    names_of_entries,
)
from spark_eval.tasks.base.inputs import INFINITY, Fields, InputColumn, RowCheck
from spark_eval.tasks.base.models import Model
from spark_eval.tasks.base.task import TaskInputs

_NAN = "double('NaN')"
_GIVE_CLASSES = "Pass classes= with the class of each index, in the model's order."


class ClassFields:
    def __init__(self, inputs: TaskInputs, has_positive_class: bool) -> None:
        self.source, self.label, self.models = inputs.source, inputs.label, inputs.models
        self.needs_probabilities, self.has_positive_class = inputs.needs_probabilities, has_positive_class
        self.space = choose_space(inputs.label, inputs.models, inputs.spec.positive, has_positive_class)

    def of_each_model(self, fields_of: Callable[[Model], Fields]) -> list[Fields]:
        """The checks that a model's fields bring are marked as that model's."""
        self._derive_label()
        fields, checks = [], self.source.checks
        for position, model in enumerate(self.models):
            known = len(checks)
            fields.append(fields_of(model))
            checks[known:] = [replace(check, model=position) for check in checks[known:]]
        return fields

    def classes_of(self, model: Model) -> list[Class] | None:
        names = names_of_entries(model, self.label, self.space)
        return None if names is None else self.space.listed(names, "classes")

    def _derive_label(self) -> None:
        names = None
        if self.space.is_text and not is_text(self.label.type):
            orders = {tuple(model.classes) for model in self.models if model.classes is not None}
            names = names_in_metadata(self.label) or (list(orders.pop()) if len(orders) == 1 else None)
            if names is None:
                raise SparkEvalError(
                    f"{self.label} holds indices, but the models' classes differ. Use text labels."
                )
        self.source.derive(class_sql(self.label, self.space, names), "label")
        self.source.check_present(self.label, "label")
        if names is not None:
            problem, fix = f"is no index of the classes {listing(names)}", "Fix those rows, or classes=."
        elif not is_text(self.label.type):
            problem, fix = "is not a whole number", "For a continuous label, use task='regression'."
        elif self.has_positive_class:
            problem, fix = "is not 0, 1, true or false", "Name the positive class with positive=."
        else:
            problem, fix = "is text where the predictions are numbers", _GIVE_CLASSES
        self._check("label IS NULL", f"{self.label} {problem}", fix, self.label)

    def _check(self, condition: str, subject: str, fix: str, examples: InputColumn | None = None) -> None:
        self.source.checks.append(RowCheck(condition, subject, fix, examples=examples))

    def hard_prediction(self, model: Model) -> str | None:
        """The column of its predicted classes, if it has one."""
        given = model.prediction
        if given is None:
            return None
        names: Sequence[Any] | None = None
        if self.space.is_text and not is_text(given.type):
            names = names_of_entries(model, self.label, self.space)
            if names is None:
                raise SparkEvalError(f"{given} holds numbers, but the labels are text. {_GIVE_CLASSES}")
        elif not is_text(given.type) and names_in_metadata(given) and model.classes is None:
            names = names_of_entries(model, self.label, self.space)
        predicted = self.source.derive(class_sql(given, self.space, names))
        self.source.check_present(given, "prediction")
        problem = "is not a whole number" if names is None else f"is no index of the classes {listing(names)}"
        fix = "A prediction must be a class. Probabilities and other scores go in scores=."
        self._check(f"{predicted} IS NULL", f"{given} {problem}", fix, given)
        return predicted

    def vector(self, model: Model, given: InputColumn) -> tuple[str, list[Class] | None]:
        """The column of its scores as an array, and each entry's class, unless that is its index."""
        if is_vector(given.type):
            v = given.sql
            stored = f"get({v}.values, int(array_position({v}.indices, i - 1)) - 1)"
            sparse = f"transform(sequence(1, {v}.size), i -> coalesce({stored}, 0D))"
            vector = self.source.derive(f"IF({v}.type = 0, {sparse}, {v}.values)")
        elif isinstance(given.type, T.ArrayType) and is_number(given.type.elementType):
            vector = self.source.derive(f"CAST({given.sql} AS ARRAY<DOUBLE>)")
        else:
            raise wrong_type(
                given.field, given.role, "an array of numbers or a Spark ML vector", "Give a score per class."
            )
        # array_contains is null if the array holds a null, and array_max is NaN if it holds a NaN.
        finite = f"array_max({vector}) < {INFINITY} AND NOT array_contains({vector}, -{INFINITY})"
        self.source.check_present(given, "score", f"NOT coalesce({finite}, false)")
        classes = self.classes_of(model)
        if classes is None and (self.space.is_text or is_text(self.label.type)) and model.classes is None:
            raise SparkEvalError(
                f"The labels are text, so it is unknown which class each entry of {given.name!r} stands for. "
                "Pass classes= with the class of each entry, in the model's order."
            )
        size = len(classes) if classes else 2 if self.has_positive_class else None
        if size is not None:
            self._check(
                f"size({vector}) != {size}",
                f"{given} does not have {size} entries",
                "Give one for each class.",
            )
        is_known = (
            f"array_contains({array_of(classes)}, label)"
            if classes
            else f"label BETWEEN 0 AND size({vector}) - 1"
        )
        self._check(
            f"NOT ({is_known})",
            f"{self.label} has no entry in {given.name!r}",
            f"Its entries stand for {listing(classes) if classes else '0, 1, ...'}. Name them in classes=.",
            self.label,
        )
        return vector, classes

    def probability(self, given: InputColumn, is_probability: str, problem: str, sql: str) -> str:
        """`sql` where the scores are probabilities, and elsewhere NaN or an error."""
        if self.needs_probabilities:
            fix = f"{self.needs_probabilities} needs probabilities. Convert the scores, or leave it out."
            self._check(f"NOT ({is_probability})", f"{given} {problem}", fix)
        return f"IF({is_probability}, {sql}, {_NAN})"
