"""Each model's per-row values as SQL, and the checks that its columns must pass.

Faulty rows run through these expressions too before they are set aside, so none may raise in ANSI mode.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyspark.sql import types as T

from spark_eval.core.columns import is_number, is_text, is_vector, literal, wrong_type
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.evaluation.class_space import Class, ClassSpace, array_of, class_names, names_in_metadata
from spark_eval.evaluation.models import Model
from spark_eval.evaluation.source import INFINITY, Input, RowCheck, SourceColumns, not_finite

NAN = "double('NaN')"
SUM_TOLERANCE = 0.02  # probabilities rounded for export do not add up exactly
_GIVE_CLASSES = "Pass classes= with the class of each index, in the model's order."


def regression_fields(source: SourceColumns, label: Input, models: Sequence[Model]) -> list[dict[str, str]]:
    source.derive(label.as_double(), "label")
    source.check_present(label, "label")
    fields = []
    for model in models:
        assert model.prediction is not None
        predicted = source.derive(model.prediction.as_double())
        source.check_present(model.prediction, "prediction")
        fields.append({"label": "label", "predicted": predicted, "residual": f"(label - {predicted})"})
    return fields


@dataclass(frozen=True)
class Classifiers:
    source: SourceColumns
    label: Input
    space: ClassSpace
    positive: Class | None  # None in a multiclass task
    needs_probabilities: str | None  # a metric that was asked for and needs them

    def fields(self, models: Sequence[Model]) -> list[dict[str, str]]:
        self._derive_label(models)
        fields = []
        for index, model in enumerate(models):
            known = len(self.source.checks)
            fields.append(self._multiclass(model) if self.positive is None else self._binary(model))
            self.source.checks[known:] = [replace(check, model=index) for check in self.source.checks[known:]]
        return fields

    def classes_of(self, model: Model) -> list[Class] | None:
        names = class_names(model, self.label, self.space)
        return None if names is None else self.space.listed(names, "classes")

    def _derive_label(self, models: Sequence[Model]) -> None:
        names = None
        if self.space.is_text and not is_text(self.label.type):
            orders = {tuple(model.classes) for model in models if model.classes is not None}
            names = names_in_metadata(self.label) or (list(orders.pop()) if len(orders) == 1 else None)
            if names is None:
                raise SparkEvalError(
                    f"{self.label} holds indices, but the models' classes differ. Use text labels."
                )
        self.source.derive(self.space.column(self.label, names), "label")
        self.source.check_present(self.label, "label")
        if names is not None:
            problem, fix = f"is no index of the classes {listing(names)}", "Fix those rows, or classes=."
        elif not is_text(self.label.type):
            problem, fix = "is not a whole number", "For a continuous label, use task='regression'."
        elif self.positive is not None:
            problem, fix = "is not 0, 1, true or false", "Name the positive class with positive=."
        else:
            problem, fix = "is text where the predictions are numbers", _GIVE_CLASSES
        self._check("label IS NULL", f"{self.label} {problem}", fix, self.label)

    def _check(self, condition: str, subject: str, fix: str, examples: Input | None = None) -> None:
        self.source.checks.append(RowCheck(condition, subject, fix, examples=examples))

    def _hard_prediction(self, model: Model) -> str | None:
        given = model.prediction
        if given is None:
            return None
        names: Sequence[Any] | None = None
        if self.space.is_text and not is_text(given.type):
            names = class_names(model, self.label, self.space)
            if names is None:
                raise SparkEvalError(f"{given} holds numbers, but the labels are text. {_GIVE_CLASSES}")
        elif not is_text(given.type) and names_in_metadata(given) and model.classes is None:
            names = class_names(model, self.label, self.space)
        predicted = self.source.derive(self.space.column(given, names))
        self.source.check_present(given, "prediction")
        problem = "is not a whole number" if names is None else f"is no index of the classes {listing(names)}"
        fix = "A prediction must be a class. Probabilities and other scores go in scores=."
        self._check(f"{predicted} IS NULL", f"{given} {problem}", fix, given)
        return predicted

    def _vector(self, model: Model, given: Input) -> tuple[str, list[Class] | None]:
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
        size = len(classes) if classes else 2 if self.positive is not None else None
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

    def _probability(self, given: Input, is_probability: str, problem: str, sql: str) -> str:
        if self.needs_probabilities:
            fix = f"{self.needs_probabilities} needs probabilities. Convert the scores, or leave it out."
            self._check(f"NOT ({is_probability})", f"{given} {problem}", fix)
        return f"IF({is_probability}, {sql}, {NAN})"

    def _binary(self, model: Model) -> dict[str, str]:
        assert self.positive is not None
        positive = literal(self.positive)
        fields = {"label": "label", "is_positive": f"(label = {positive})", "flagged": "false"}
        if predicted := self._hard_prediction(model):
            fields["other_prediction"] = f"IF({predicted} = {positive}, NULL, xxhash64({predicted}))"
            fields["other_label"] = f"IF(label = {positive}, NULL, xxhash64(label))"
            fields["hard_prediction"] = predicted
            if model.decides:
                fields["flagged"] = f"({predicted} = {positive})"
        if model.score is None:
            return fields
        score = self._binary_score(model, model.score)
        if model.threshold is not None:
            fields["flagged"] = f"({score} >= {literal(_in_precision_of(model.score, model.threshold))})"
        of_label = f"IF({fields['is_positive']}, {score}, 1 - {score})"
        return fields | {
            "score": score,
            "true_probability": self._probability(
                model.score, f"{score} BETWEEN 0 AND 1", "is outside 0 to 1", of_label
            ),
            "brier": f"pow(IF({fields['is_positive']}, 1 - {score}, {score}), 2)",
        }

    def _binary_score(self, model: Model, given: Input) -> str:
        if not given.is_list:
            score = self.source.derive(given.as_double())
            self.source.check_present(given, "score", not_finite(score))
            return score
        vector, classes = self._vector(model, given)
        classes = classes or [0, 1]
        if len(classes) != 2 or self.positive not in classes:
            raise SparkEvalError(
                f"The entries of {given.name!r} stand for {listing(classes)}, but a binary task needs "
                f"two classes, one of them the positive class {self.positive!r}. Check classes=."
            )
        return f"get({vector}, {classes.index(self.positive)})"

    def _multiclass(self, model: Model) -> dict[str, str]:
        fields = {"label": "label"}
        if predicted := self._hard_prediction(model):
            fields["predicted"] = predicted
        if model.score is None:
            return fields
        vector, classes = self._vector(model, model.score)
        best = f"(array_position({vector}, array_max({vector})) - 1)"
        fields.setdefault("predicted", f"get({array_of(classes)}, int({best}))" if classes else best)
        place = (
            f"int(array_position({array_of(classes)}, label)) - 1" if classes else "try_cast(label AS INT)"
        )
        own = f"get({vector}, {place})"
        is_probability = (
            f"array_min({vector}) >= 0 AND array_max({vector}) <= 1 "
            f"AND abs(aggregate({vector}, 0D, (sum, x) -> sum + x) - 1) <= {SUM_TOLERANCE}D"
        )
        problem = "is outside 0 to 1, or does not add up to 1,"
        squares = f"aggregate({vector}, 1 - 2 * {own}, (sum, x) -> sum + x * x)"
        # Lambdas would work out the label's place again for every entry, so it goes in as their argument.
        ahead = f"size(filter({vector}, (x, i) -> x > get({vector}, p) OR (x = get({vector}, p) AND i > p)))"
        return fields | {
            "score": vector,
            "size": f"size({vector})",
            "true_probability": self._probability(model.score, is_probability, problem, own),
            # Halved for two classes, as in scikit-learn.
            "brier": f"greatest({squares}, 0D) * IF(size({vector}) = 2, 0.5D, 1D)",
            "true_rank": f"get(transform(array({place}), p -> {ahead}), 0)",
        }


def _in_precision_of(score: Input, threshold: float) -> float:
    """A float32 score of 0.7 is below the double 0.7, but the user sees the same number."""
    kind = score.type.elementType if isinstance(score.type, T.ArrayType) else score.type
    if not isinstance(kind, T.FloatType):
        return threshold
    with np.errstate(over="ignore"):
        return float(np.float32(threshold))
