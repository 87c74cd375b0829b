"""Cross-validate Spark ML or scikit-learn estimators, and choose one."""

from __future__ import annotations

import argparse
import importlib
import inspect
import re
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame

import spark_eval as se
from spark_eval.base.errors import SparkEvalError, did_you_mean, listing, require_package
from spark_eval.cli.commands.delivery import Delivery
from spark_eval.cli.commands.plan import JobPlan
from spark_eval.cli.commands.tables import needs_of_measures, read_input, with_input
from spark_eval.cli.config.document import Bare, Document, Place
from spark_eval.cli.config.flags import add_flags, add_input_and_output, add_selection_and_run
from spark_eval.cli.config.loading import load_deciding_job, validate
from spark_eval.cli.config.sections import CrossValidateJob, CrossValidateSection
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.cross_validation.cross_validate import require_fittable
from spark_eval.readers.request import Needs
from spark_eval.spark.columns import column_names
from spark_eval.store.run import as_run

_SECTION = "cross_validate"
_OF_TIME_FOLDS = ("time", "cutoffs", "gap", "window", "horizon")
_CLASS_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+")
_WHOLE = re.compile(r"[-+]?[0-9]+")
_FRACTION = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)
_WORDS = {"true": True, "false": False, ".inf": float("inf"), "-.inf": float("-inf"), ".nan": float("nan")}
_FORM = "{class: sklearn.linear_model.LogisticRegression, params: {C: 0.1}}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_and_output(parser)
    add_flags(parser, _SECTION, CrossValidateSection)
    add_selection_and_run(parser)


def run(arguments: argparse.Namespace, session: Session, console: Console) -> int:
    document = load_deciding_job(arguments, session)
    document.values.setdefault(_SECTION, {})
    job = validate(document, CrossValidateJob)
    console.sources.append(job.input.source)
    section = job.cross_validate
    plan = JobPlan(document, _SECTION, section, job)
    with plan.at((_SECTION, "task")):
        require_fittable(plan.task)
    plan.check_facts(list(section.estimators))
    _check_time_keys(document, section)
    recipes = {
        name: read_recipe(document, (_SECTION, "estimators", name), written)
        for name, written in section.estimators.items()
    }
    delivery = Delivery(job, session, console, [arguments.config, job.input.path])
    finished = delivery.stored_already()
    if finished is None:
        df = read_input(session, job.input, _needs(plan, section, list(recipes.values())))
        estimators = {name: recipe.build() for name, recipe in recipes.items()}
        result = se.cross_validate(df, estimators, **_keywords(plan, section, df))
        result = replace(result, pooled=with_input(result.pooled, job.input))
        selection = None if job.select is None else se.select(result, **job.select.keywords())
        finished = as_run(result, delivery.run_id, selection=selection)
    return delivery.deliver(finished)


def _is_by_time(section: CrossValidateSection) -> bool:
    return section.time is not None and not isinstance(section.folds, str)


def _check_time_keys(document: Document, section: CrossValidateSection) -> None:
    for name in _OF_TIME_FOLDS[1:]:
        if getattr(section, name) is not None and not _is_by_time(section):
            raise document.error(
                (_SECTION, name), f"{name} is for folds by time. Give time, and a number of folds."
            )


def _keywords(plan: JobPlan, section: CrossValidateSection, df: DataFrame) -> dict[str, Any]:
    keywords = plan.keywords("estimators")
    if _is_by_time(section):
        by_time = {name: keywords.pop(name) for name in ("folds", *_OF_TIME_FOLDS) if name in keywords}
        keywords["folds"] = se.time_folds(df, **by_time)
        if any(metric.per_day for metric in plan.definitions):
            keywords |= {} if section.days is not None else {"time": section.time}
    return keywords


def _needs(plan: JobPlan, section: CrossValidateSection, recipes: list[Recipe]) -> Needs:
    label, features = [section.label or "label"], section.features or []
    has_classes = plan.task.has_classes
    # A pipeline may encode text, and may read columns that the config does not list.
    has_pipeline = any(recipe.is_pipeline for recipe in recipes)
    fold_column = section.folds if isinstance(section.folds, str) and section.folds != "loo" else None
    return needs_of_measures(plan.keywords()) + Needs(
        numbers=column_names([] if has_classes else label, [] if has_pipeline else features),
        classes=column_names(
            label if has_classes else [], section.stratify, features if has_pipeline else []
        ),
        times=column_names(section.time),
        texts=column_names(section.key, section.group, section.cluster, fold_column),
        keep_others=not features or any(recipe.is_spark for recipe in recipes),
    )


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
    """Read an estimator: a class name, `{class: ..., params: ...}`, or a list of those as a pipeline."""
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
