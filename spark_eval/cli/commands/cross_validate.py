"""Cross-validate Spark ML or scikit-learn estimators, and choose one."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

import spark_eval as se
from spark_eval.cli.commands.delivery import Delivery
from spark_eval.cli.commands.estimators import Recipe, read_recipe
from spark_eval.cli.commands.plan import JobPlan
from spark_eval.cli.commands.tables import column_names, needs_of_measures, read_input, with_input
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import add_flags, add_input_and_output, add_selection_and_run
from spark_eval.cli.config.loading import load_deciding_job, validate
from spark_eval.cli.config.sections import CrossValidateJob, CrossValidateSection
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.cross_validation.cross_validate import require_fittable
from spark_eval.readers.request import Needs
from spark_eval.store.run import as_run

_SECTION = "cross_validate"
_OF_TIME_FOLDS = ("time", "cutoffs", "gap", "window", "horizon")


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
