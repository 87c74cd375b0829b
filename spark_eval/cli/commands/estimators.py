"""Estimators from a config: a class name, `{class: ..., params: ...}`, or a list of those as a pipeline."""

from __future__ import annotations

import importlib
import inspect
import re
from dataclasses import dataclass
from typing import Any

from spark_eval.base.errors import SparkEvalError, did_you_mean, listing, require_package
from spark_eval.cli.config.document import Bare, Document, Place

_CLASS_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+")
_WHOLE = re.compile(r"[-+]?[0-9]+")
_FRACTION = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)
_WORDS = {"true": True, "false": False, ".inf": float("inf"), "-.inf": float("-inf"), ".nan": float("nan")}
_FORM = "{class: sklearn.linear_model.LogisticRegression, params: {C: 0.1}}"


@dataclass(frozen=True)
class Recipe:
    """An estimator's class and parameters.

    It is checked before Spark starts, and built once there is a session.
    """

    kind: type
    params: dict[str, Any]
    origin: str | None

    @property
    def is_spark(self) -> bool:
        return any(parent.__module__.startswith("pyspark.ml") for parent in self.kind.__mro__)

    @property
    def is_pipeline(self) -> bool:
        return self.kind.__name__ == "Pipeline"

    def build(self) -> Any:
        params = {name: _built(value) for name, value in self.params.items()}
        try:
            return self.kind(**params)
        except (TypeError, ValueError) as error:
            raise SparkEvalError(f"{self.origin}: {self.kind.__name__} refuses its params: {error}") from None


def read_recipe(document: Document, place: Place, written: Any) -> Recipe:
    if isinstance(written, list) and written:
        return _pipeline(document, place, written)
    fields = {"class": written} if isinstance(written, str) else written
    params = (fields.get("params") or {}) if isinstance(fields, dict) else None
    if not isinstance(params, dict) or "class" not in fields or fields.keys() - {"class", "params"}:
        raise document.error(place, f"an estimator is a class name, or {_FORM}, or a list of those.")
    try:
        kind = _find_class(fields["class"])
    except SparkEvalError as error:
        raise document.error((*place, "class"), str(error)) from None
    known = inspect.signature(kind).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())
    values = {}
    for name, value in params.items():
        if name not in known and not takes_any:
            advice = f"{did_you_mean(name, known)} Choose from: {listing(known, 40)}."
            raise document.error(
                (*place, "params", name), f"{kind.__name__} has no parameter {name!r}.{advice}"
            )
        typed = _typed(document, (*place, "params", name), value)
        wants_tuple = name in known and isinstance(known[name].default, tuple) and isinstance(typed, list)
        values[name] = tuple(typed) if wants_tuple else typed
    return Recipe(kind, values, document.origin(place))


def _pipeline(document: Document, place: Place, written: list[Any]) -> Recipe:
    steps = [read_recipe(document, (*place, position), step) for position, step in enumerate(written)]
    if all(step.is_spark for step in steps):
        return Recipe(_find_class("pyspark.ml.Pipeline"), {"stages": steps}, document.origin(place))
    if any(step.is_spark for step in steps):
        raise document.error(place, "a pipeline's steps must all be from Spark ML, or all from scikit-learn.")
    named = [(f"step{position}", step) for position, step in enumerate(steps)]
    return Recipe(_find_class("sklearn.pipeline.Pipeline"), {"steps": named}, document.origin(place))


def _find_class(name: Any) -> type:
    if not isinstance(name, str) or not _CLASS_NAME.fullmatch(name):
        raise SparkEvalError(f"give the class with its module, as in {_FORM}.")
    module_name, _, class_name = name.rpartition(".")
    require_package(name.partition(".")[0], name)
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise SparkEvalError(f"cannot import {module_name}: {error}. Check the spelling.") from None
    kind = getattr(module, class_name, None)
    if kind is None:
        raise SparkEvalError(f"{module_name} has no {class_name}.{did_you_mean(class_name, dir(module))}")
    if not isinstance(kind, type) or not (hasattr(kind, "fit") or hasattr(kind, "transform")):
        raise SparkEvalError(f"{name} is no estimator: it must be a class with fit or transform.")
    return kind


def _typed(document: Document, place: Place, value: Any) -> Any:
    """A parameter has no declared type, so an unquoted scalar is read as YAML 1.2 reads it."""
    if isinstance(value, dict):
        if "class" in value:
            return read_recipe(document, place, value)
        # Keys too, for class_weight: {0: 1, 1: 5}.
        return {_scalar(name): _typed(document, (*place, name), item) for name, item in value.items()}
    if isinstance(value, list):
        return [_typed(document, (*place, position), item) for position, item in enumerate(value)]
    return _scalar(value) if isinstance(value, Bare) else value


def _scalar(text: str) -> Any:
    if _FRACTION.fullmatch(text):
        return int(text) if _WHOLE.fullmatch(text) else float(text)
    return None if text == "None" else _WORDS.get(text.lower(), str(text))


def _built(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_built, value))
    return value.build() if isinstance(value, Recipe) else value
