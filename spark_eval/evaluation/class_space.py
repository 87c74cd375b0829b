"""How labels and predictions become comparable: all as whole numbers, or all as text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types as T

from spark_eval.core.columns import is_number, is_text, literal, wrong_type
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.limits import MOST_CLASSES
from spark_eval.core.values import as_number, as_text
from spark_eval.evaluation.models import Model
from spark_eval.evaluation.source import Input

Class = int | str


@dataclass(frozen=True)
class ClassSpace:
    is_text: bool
    is_boolean: bool = False  # numbers that read as true and false

    def of(self, value: Any, keyword: str) -> Class:
        """The class that a user's value names."""
        if self.is_text:
            return as_text(value)
        number = as_number(value)
        if number is None or abs(number) >= 2**63 or number != int(number):
            raise SparkEvalError(f"{keyword} names the class {value!r}, but the labels are whole numbers.")
        return int(number)

    def text(self, value: Class) -> str:
        return as_text(bool(value) if self.is_boolean and value in (0, 1) else value)

    def listed(self, values: Sequence[Any], keyword: str) -> list[Class]:
        if len(values) > MOST_CLASSES:
            raise SparkEvalError(f"{keyword} has {len(values):,} entries; the limit is {MOST_CLASSES:,}.")
        classes = [self.of(value, keyword) for value in values]
        if len(set(classes)) < max(len(classes), 2):
            raise SparkEvalError(
                f"{keyword} must name two classes or more, each once, not {listing(values)}."
            )
        return classes

    def column(self, given: Input, names: Sequence[Any] | None = None) -> str:
        """SQL for a column's class, or null if it holds none. `names` turn indices into classes."""
        if is_text(given.type) and self.is_text:
            return given.as_identity()
        number = _whole_number(given)
        if names is None:
            return number
        return f"get({array_of(self.listed(names, 'classes'))}, try_cast({number} AS INT))"


def array_of(classes: Iterable[Class]) -> str:
    return f"array({', '.join(map(literal, classes))})"


def _whole_number(given: Input) -> str:
    number = given.sql
    if isinstance(given.type, T.IntegralType | T.BooleanType):
        return f"CAST({number} AS LONG)"
    if is_text(given.type):
        words = f"CASE lower(trim({number})) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {number} END"
        number = f"try_cast({words} AS DECIMAL(38, 18))"
    elif not is_number(given.type):
        raise wrong_type(given.field, given.role, "text, a whole number or a boolean", _fix_for(given))
    return f"IF(try_cast({number} AS LONG) = {number}, try_cast({number} AS LONG), NULL)"


def _fix_for(given: Input) -> str:
    return "A vector of scores goes in scores=." if given.is_list else "Cast it first."


def names_in_metadata(given: Input | None) -> list[str] | None:
    """What Spark ML says that a column's indices, or a vector's entries, stand for."""
    attribute = (given.field.metadata or {}).get("ml_attr", {}) if given else {}
    if "vals" in attribute:
        return list(attribute["vals"])
    entries = [entry for kind in attribute.get("attrs", {}).values() for entry in kind]
    if entries and all("name" in entry for entry in entries):
        return [entry["name"] for entry in sorted(entries, key=lambda entry: entry["idx"])]
    return None


def class_names(model: Model, label: Input, space: ClassSpace) -> Sequence[Any] | None:
    """The class of each entry of a model's vector, and of each of its index predictions."""
    if model.classes is not None:
        return model.classes
    if names_in_metadata(label) and not space.is_text:
        return None  # the label is an index too, so they agree as they are
    found = names_in_metadata(model.score) or names_in_metadata(model.prediction)
    if found and not space.is_text and any(as_number(name) is None for name in found):
        return None  # the same, though the label does not say so
    return found or names_in_metadata(label)


def choose_space(label: Input, models: Sequence[Model], positive: Any, binary: bool) -> ClassSpace:
    given = [value for model in models for value in model.classes or []]
    given += [] if positive is None else [positive]
    if not is_text(label.type):
        can_be_named = names_in_metadata(label) or any(model.classes is not None for model in models)
        is_named = bool(can_be_named) and any(as_number(value) is None for value in given)
        return ClassSpace(is_named, isinstance(label.type, T.BooleanType) and not is_named)
    if given and all(as_number(value) is not None and not isinstance(value, str) for value in given):
        return ClassSpace(is_text=False)
    if binary and positive is None:
        return ClassSpace(is_text=False)  # only 1 or true can be positive without being named
    unnamed = [
        model
        for model in models
        if model.prediction
        and not is_text(model.prediction.type)
        and not class_names(model, label, ClassSpace(True))
    ]
    # Numbers for predictions can still match labels such as "1" by value.
    return ClassSpace(is_text=not unnamed or any(as_number(value) is None for value in given))
