"""Reads scores of any shape (columns, arrays, vectors, maps or pairs) as a `Vector`, with their row
checks.
"""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import types as T

from spark_eval.base.classes import UNKNOWN, Class, ClassSpace
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import as_text
from spark_eval.columns.keyed_scores import KeyedScores
from spark_eval.columns.lists import NumberList, require_one_size
from spark_eval.columns.source import InputColumn, SourceColumns, not_finite
from spark_eval.columns.vectors import Vector
from spark_eval.spark.columns import wrong_type
from spark_eval.spec.models import Model
from spark_eval.tasks.classes.class_space import keys_by_class, order_of


@dataclass(frozen=True)
class Scores:
    """A model's scores as a vector, with the class of each entry."""

    vector: Vector
    classes: list[Class] | None  # the class of each entry; None if that is its index
    is_single: str = "false"  # in a binary task, SQL for a row that has only the positive class's score


@dataclass(frozen=True)
class ScoreReader:
    """Reads the scores of the models of one call."""

    source: SourceColumns
    space: ClassSpace
    is_binary: bool
    has_unknown: bool  # whether Spark ML's vectors may end in an entry for unseen values

    def classes_of(self, model: Model) -> list[Class] | None:
        """The class of each entry of the model's vector, or None if that is the entry's index."""
        if model.keys is None:
            return order_of(model, self.space, self.is_binary)
        classes = list(keys_by_class(model, self.space))
        if model.classes is not None:
            return classes[: len(model.classes)]
        return classes if model.score is not None and model.score.parts else sorted(classes)

    def read(self, model: Model, given: InputColumn) -> Scores:
        classes = self.classes_of(model)
        if given.parts:
            return Scores(self._of_columns(model, given, classes), classes)
        if keyed := KeyedScores.of(self.source, given):
            assert classes is not None
            assert model.keys is not None
            return self._of_keyed(model, keyed, classes)
        if numbers := NumberList.of(self.source, given):
            return self._of_list(model, given, numbers, classes)
        fix = (
            "For a column per class, write scores={model: {class: column}}. If it is the confidence in the "
            "predicted class, give predictions= alone."
        )
        raise wrong_type(given.field, given.role, "a score per class, as in an array or a map", fix)

    def _of_columns(self, model: Model, given: InputColumn, classes: list[Class] | None) -> Vector:
        parts = list(given.parts)
        if model.keys is not None:
            keys, part_of = keys_by_class(model, self.space), dict(zip(model.keys, parts, strict=True))
            if lacking := [value for value, key in keys.items() if key is None]:
                raise SparkEvalError(
                    f"{given} has no score for the class {lacking[0]!r}, but only for {listing(model.keys)}. "
                    "Add one, or fix classes=."
                )
            parts = [part_of[key] for key in keys.values()]
        wanted = model.classes or classes or parts
        if len(wanted) != len(parts) and [*wanted][len(parts) :] != [UNKNOWN]:
            raise SparkEvalError(
                f"{given} has {len(parts)} scores, but the classes are {listing(wanted)}. Give one for each."
            )
        scores = [self.source.derive(part.double_sql()) for part in parts]
        vector = Vector.of_entries(self.source, scores)
        looks_finite = vector.looks_finite()
        for part, score in zip(parts, scores, strict=True):
            self.source.check_present(part, "score", f"NOT {looks_finite} AND {not_finite(score)}")
        return vector

    def _of_keyed(self, model: Model, keyed: KeyedScores, classes: list[Class]) -> Scores:
        """Read a map or pairs. Rows that lack a class, or have one beyond `classes=`, fail the checks."""
        assert model.keys is not None
        key_by_class = keys_by_class(model, self.space)
        if lacking := [value for value in classes if key_by_class[value] is None and not keyed.keys_are_text]:
            raise SparkEvalError(f"{keyed.given} has a score for {lacking[0]!r} in no row. Fix classes=.")
        keys = [as_text(value) if key_by_class[value] is None else key_by_class[value] for value in classes]
        return Scores(keyed.vector(keys, model.keys, self.space if model.classes is None else None), classes)

    def _of_list(
        self, model: Model, given: InputColumn, numbers: NumberList, classes: list[Class] | None
    ) -> Scores:
        size = len(classes) if classes else 2 if self.is_binary else None
        looks_finite = numbers.whole(size).looks_finite()
        self.source.check_present(given, "score", f"NOT {looks_finite} AND {numbers.missing}")
        allowed = [] if size is None else [size]
        if size is not None and self.has_unknown and UNKNOWN not in (classes or ()):
            allowed.append(size + 1)
        if self.is_binary:
            allowed.insert(0, 1)
        known_size = require_one_size(given, numbers, "score", f"model {model.name!r}", allowed)
        if size is None or len(allowed) == 1:
            return Scores(numbers.whole(size or known_size), classes)
        return Scores(numbers.first(size), classes, f"{numbers.size} = 1" if self.is_binary else "false")


def is_single_number(given: InputColumn) -> bool:
    return not given.parts and isinstance(given.type, T.AtomicType | T.NullType)
