"""Which classes the user's columns stand for, and SQL that makes labels and predictions comparable."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pyspark.sql import types as T

from spark_eval.core.classes import Class, ClassSpace
from spark_eval.core.columns import is_number, is_text, literal, wrong_type
from spark_eval.core.values import as_number
from spark_eval.tasks.base.inputs import InputColumn
from spark_eval.tasks.base.models import Model


def class_sql(given: InputColumn, space: ClassSpace, names: Sequence[Any] | None = None) -> str:
    """SQL for a column's class, or null if it holds none. `names` turn indices into classes."""
    if is_text(given.type) and space.is_text:
        return given.as_identity()
    number = _whole_number(given)
    if names is None:
        return number
    return f"get({array_of(space.listed(names, 'classes'))}, try_cast({number} AS INT))"


def array_of(classes: Iterable[Class]) -> str:
    return f"array({', '.join(map(literal, classes))})"


def _whole_number(given: InputColumn) -> str:
    number = given.sql
    if isinstance(given.type, T.IntegralType | T.BooleanType):
        return f"CAST({number} AS LONG)"
    if is_text(given.type):
        words = f"CASE lower(trim({number})) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {number} END"
        number = f"try_cast({words} AS DECIMAL(38, 18))"
    elif not is_number(given.type):
        raise wrong_type(given.field, given.role, "text, a whole number or a boolean", _fix_for(given))
    return f"IF(try_cast({number} AS LONG) = {number}, try_cast({number} AS LONG), NULL)"


def _fix_for(given: InputColumn) -> str:
    return "A vector of scores goes in scores=." if given.is_list else "Cast it first."


def names_in_metadata(given: InputColumn | None) -> list[str] | None:
    """What Spark ML says that a column's indices, or a vector's entries, stand for."""
    attribute = (given.field.metadata or {}).get("ml_attr", {}) if given else {}
    if "vals" in attribute:
        return list(attribute["vals"])
    entries = [entry for kind in attribute.get("attrs", {}).values() for entry in kind]
    if entries and all("name" in entry for entry in entries):
        return [entry["name"] for entry in sorted(entries, key=lambda entry: entry["idx"])]
    return None


def names_of_entries(model: Model, label: InputColumn, space: ClassSpace) -> Sequence[Any] | None:
    """The class of each entry of a model's vector, and of each of its index predictions."""
    if model.classes is not None:
        return model.classes
    if names_in_metadata(label) and not space.is_text:
        return None  # the label is an index too, so they agree as they are
    found = names_in_metadata(model.score) or names_in_metadata(model.prediction)
    if found and not space.is_text and any(as_number(name) is None for name in found):
        return None  # the same, though the label does not say so
    return found or names_in_metadata(label)


def choose_space(
    label: InputColumn, models: Sequence[Model], positive: Any, has_positive_class: bool
) -> ClassSpace:
    given = [value for model in models for value in model.classes or []]
    if positive is not None:
        given.append(positive)
    if not is_text(label.type):
        can_be_named = names_in_metadata(label) or any(model.classes is not None for model in models)
        is_named = bool(can_be_named) and any(as_number(value) is None for value in given)
        return ClassSpace(is_named, isinstance(label.type, T.BooleanType) and not is_named)
    if given and all(as_number(value) is not None and not isinstance(value, str) for value in given):
        return ClassSpace(is_text=False)
    if has_positive_class and positive is None:
        return ClassSpace(is_text=False)  # only 1 or true can be positive without being named
    unnamed = [
        model
        for model in models
        if model.prediction
        and not is_text(model.prediction.type)
        and not names_of_entries(model, label, ClassSpace(True))
    ]
    # Numbers for predictions can still match labels such as "1" by value.
    return ClassSpace(is_text=not unnamed or any(as_number(value) is None for value in given))
