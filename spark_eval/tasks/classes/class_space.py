"""Decides what the classes of a call are, and which class each index, entry or key of a model means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import types as T

from spark_eval.base.classes import UNKNOWN, Class, ClassSpace, as_whole_number, words_among
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import as_number, as_text
from spark_eval.columns.source import InputColumn
from spark_eval.spark.columns import is_text
from spark_eval.spark.metadata import count_of_indices, indices_differ, names_in_metadata
from spark_eval.spark.text_columns import is_padded
from spark_eval.spec.models import Model

GIVE_CLASSES = "Pass classes= with the class of each index, in the model's order."


def names_of(given: InputColumn | None, is_binary: bool) -> list[str]:
    """The class names in a column's Spark ML metadata.

    A binary task leaves out the class for unseen values.
    """
    names = [] if given is None or given.parts else names_in_metadata(given.field) or []
    return names[:-1] if is_binary and names[-1:] == [UNKNOWN] else names


def holds_text(given: InputColumn) -> bool:
    return is_text(given.type.elementType if isinstance(given.type, T.ArrayType) else given.type)


def choose_space(label: InputColumn, models: Sequence[Model], positive: Any, is_binary: bool) -> ClassSpace:
    """Decide whether classes are compared as text or as numbers. `label` holds single values."""
    given = [value for model in models for value in model.classes or []]
    if positive is not None:
        given.append(positive)
    if is_text(label.type):
        return ClassSpace(
            _compares_text(models, given, positive, is_binary), is_padded=is_padded(label.field)
        )
    if names := names_of(label, is_binary):
        return _of_indexed_label(tuple(names), models, given, is_binary)
    is_named = any(model.classes is not None for model in models) and bool(words_among(given))
    return ClassSpace(is_named, isinstance(label.type, T.BooleanType) and not is_named)


def _compares_text(models: Sequence[Model], given: Sequence[Any], positive: Any, is_binary: bool) -> bool:
    if given and all(as_number(value) is not None and not isinstance(value, str) for value in given):
        return False
    if is_binary and positive is None:
        return False  # only 1 or true can be positive without being named
    unnamed = [
        model
        for model in models
        if model.prediction
        and not holds_text(model.prediction)
        and not (model.classes or names_of(model.score, is_binary) or names_of(model.prediction, is_binary))
    ]
    keys = [key for model in models if not model.keys_may_be_classes for key in model.keys or []]
    # Numbers for predictions can still match labels such as "1" by value.
    return not unnamed or bool(words_among([*given, *keys]))


def _of_indexed_label(
    names: tuple[str, ...], models: Sequence[Model], given: Sequence[Any], is_binary: bool
) -> ClassSpace:
    """For a label from StringIndexer.

    The classes are its indices, unless its names are numbers, or the call or a model implies names.
    """
    if by_names := ClassSpace.of_numeric_names(names):
        return by_names
    keys = [key for model in models if has_dict_of_columns(model) for key in model.keys or []]
    if words_among([*given, *keys]) or any(
        _is_indexed_otherwise(model, names, is_binary) for model in models
    ):
        return ClassSpace(is_text=True, index_names=names)
    return ClassSpace(is_text=False, index_names=names, holds_indices=True)


def has_dict_of_columns(model: Model) -> bool:
    if model.score is None or model.keys_may_be_classes:
        return False
    return bool(model.score.parts) and not isinstance(model.score.type, T.StructType)


def _is_indexed_otherwise(model: Model, names: Sequence[str], is_binary: bool) -> bool:
    """Whether the model's metadata gives the classes other indices than the label's metadata does."""
    model_names = names_of(model.score, is_binary)
    if sorted(model_names) != sorted(names) or not words_among(model_names):
        model_names = names_of(model.prediction, is_binary)
    return model.classes is None and indices_differ(model_names, names)


def order_of(model: Model, space: ClassSpace, is_binary: bool) -> list[Class] | None:
    """The class of each entry of a model's vector, and of each of its index predictions."""
    if model.classes is not None:
        return space.listed(model.classes, "classes")
    if space.holds_indices:
        return None  # the label is an index too, so they agree as they are
    model_names = names_of(model.score, is_binary) or names_of(model.prediction, is_binary)
    if not space.is_text and words_among(model_names):
        model_names = []  # it holds indices too, though it has no metadata
    names = [name for name in model_names or space.index_names if space.is_text or name != UNKNOWN]
    return space.listed(names, "classes") if len(names) > 1 else None


def predicts_indices(given: InputColumn, order: Sequence[Class], classes_were_given: bool) -> bool:
    """With numeric classes: whether the predictions are indices into `order`, and not the classes
    themselves.
    """
    count = count_of_indices(given.field)
    if count is None:
        return not classes_were_given and bool(names_in_metadata(given.field))
    return count == len(order) or not _has_index_for_each_number(count, order)


def predicts_unknown(model: Model, is_binary: bool) -> bool:
    """Whether its predictions have one index beyond its classes, as after handleInvalid="keep"."""
    count = None if model.prediction is None else count_of_indices(model.prediction.field)
    classes = model.classes or ([0, 1] if is_binary else None)
    if count is None or classes is None or count != len(classes) + 1:
        return False
    return not _has_index_for_each_number(count, classes)


def _has_index_for_each_number(count: int, classes: Sequence[Any]) -> bool:
    """Whether there is an index for each number from 0 to the largest class, as after fitting on
    raw labels.
    """
    return not words_among(classes) and count == max(as_number(value) or 0 for value in classes) + 1


def with_plain_keys(model: Model, label: InputColumn, space: ClassSpace) -> Model:
    """Match a list of score columns to the classes by name if the names fit, and else by position."""
    if not model.keys_may_be_classes:
        return model
    assert model.keys is not None
    named = [space.find(key) for key in model.keys]
    if model.classes is not None:
        fits = set(named) == set(space.listed(model.classes, "classes"))
        if not fits:
            _require_same_order(model, model.keys, list(map(as_text, model.classes)))
    elif space.index_names:
        fits = not set(map(as_text, model.keys)).isdisjoint(space.index_names)
    else:
        fits = is_text(label.type) if space.is_text else None not in named
    return replace(model, keys=model.keys if fits else None, keys_may_be_classes=False)


def _require_same_order(model: Model, columns: Sequence[str], classes: list[str]) -> None:
    """Refuse columns such as p_cat and p_dog that would be matched by position to dog and cat."""
    endings = [
        max((text for text in classes if name.lower().endswith(f"_{text.lower()}")), key=len, default="")
        for name in columns
    ]
    # A number may be a column's position, as in p_0.
    if endings != classes and sorted(endings) == sorted(classes) and words_among(classes):
        raise SparkEvalError(
            f"{model.score} is in another order than the classes, {listing(classes)}. List the columns in "
            "that order, or give them as {model: {class: column}}."
        )


def keys_by_class(model: Model, space: ClassSpace) -> dict[Class, Any]:
    """The key of each class's score, in the order of the model's vector.

    None for a class that has no score.
    """
    assert model.keys is not None
    declared = None if model.classes is None else space.listed(model.classes, "classes")
    key_by_class: dict[Class, Any] = {}
    for key in model.keys:
        value = _class_of_key(key, space, declared)
        if value is None:
            known = f"indices of {listing(space.index_names)}" if space.holds_indices else "numbers"
            raise SparkEvalError(
                f"{model.score} has a score for {key!r}, but the labels are {known}. Pass classes= with the "
                "class that each label stands for, or give the scores as {model: {class: column}}."
            )
        if key_by_class.setdefault(value, key) != key:
            raise SparkEvalError(
                f"{model.score} has two entries for one class: {key_by_class[value]!r} and {key!r}. Keep one."
            )
    return key_by_class if declared is None else dict.fromkeys(declared) | key_by_class


def _class_of_key(key: Any, space: ClassSpace, declared: Sequence[Class] | None) -> Class | None:
    value, index = space.find(key), as_whole_number(key)
    if declared and len(words_among(declared)) == len(declared) and index is not None:
        return declared[index] if 0 <= index < len(declared) else value
    return value
