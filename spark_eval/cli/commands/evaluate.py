"""Evaluate models on a table of predictions, and choose one."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from typing import Any

import spark_eval as se
from spark_eval.base.arguments import find_name
from spark_eval.base.errors import SparkEvalError, warn
from spark_eval.cli.commands.delivery import Delivery
from spark_eval.cli.commands.plan import JobPlan
from spark_eval.cli.commands.tables import (
    Tables,
    needs_of_evaluation,
    read_tables,
    sections_of,
    spec_of,
    with_input,
)
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import (
    add_flags,
    add_further_tables,
    add_input_and_output,
    add_selection_and_run,
)
from spark_eval.cli.config.loading import load_deciding_job, validate
from spark_eval.cli.config.sections import EvaluateJob, EvaluateSection, FindSlicesSection
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.decisions.diagnosis.diagnosis import Diagnosis
from spark_eval.decisions.selection.selection import Selection
from spark_eval.decisions.thresholds.tune import require_tunable
from spark_eval.engine.plan import make_plan
from spark_eval.error_analysis.features import NothingToSearch
from spark_eval.error_analysis.find_slices import SearchSpec
from spark_eval.error_analysis.losses import checked_metric
from spark_eval.evaluation.result import Evaluation
from spark_eval.metrics.custom import Metric
from spark_eval.metrics.grammar import parse_metric
from spark_eval.readers.request import Needs
from spark_eval.spec.spec import Spec
from spark_eval.store.run import Run, as_run
from spark_eval.tasks.task import task_named, units_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_and_output(parser)
    add_further_tables(parser)
    add_flags(parser, "evaluate", EvaluateSection)
    add_selection_and_run(parser)


def run(arguments: argparse.Namespace, session: Session, console: Console) -> int:
    document = load_deciding_job(arguments, session)
    document.values.setdefault("evaluate", {})
    job = validate(document, EvaluateJob)
    sources = [section.source for section in sections_of(job).values()]
    console.sources += sources
    plan = plan_job(document, job)
    delivery = Delivery(job, session, console, [arguments.config, *(source.path for source in sources)])
    if (finished := delivery.stored_already()) is None:
        spec = spec_of(session, job, plan.keywords())
        finished = evaluate(job, plan, spec, partial(read_tables, session, job, spec), delivery.run_id)
    return delivery.deliver(finished, shown=plan.named)


def plan_job(document: Document, job: EvaluateJob) -> JobPlan:
    section = job.evaluate
    plan = JobPlan(document, "evaluate", section, job)
    named = [*_names(section.predictions), *_names(section.scores)]
    # Only the columns' types tell whether a list of them is one multiclass model, or several.
    may_be_one = (
        plan.task.measures_each_class and isinstance(section.scores, list) and len(section.scores) > 1
    )
    models = list(dict.fromkeys(named)) if section.model_column is None and not may_be_one else []
    plan.check_facts(models)
    if job.tune is not None:
        fixed = set(section.threshold) if isinstance(section.threshold, dict) else {section.baseline}
        if section.threshold is not None and (section.baseline is None or fixed != {section.baseline}):
            raise document.error(
                ("evaluate", "threshold"), "with a tune section, only the baseline can have a threshold."
            )
        with plan.at(("tune",)):
            require_tunable(plan.task)
        plan.add_goal("tune", job.tune)
    if job.diagnose is not None:
        if section.dataset_column is None and job.diagnose.target is None:
            raise document.error(("diagnose",), "diagnose compares datasets. Set evaluate.dataset_column.")
        if len(models) > 1 and not (job.diagnose.model or job.select or section.baseline):
            raise document.error(("diagnose",), "with no select section, diagnose needs a model.")
        with plan.at(("diagnose", "metric")):
            metric, _ = parse_metric(_diagnosed_metric(job), "metric")
        plan.add_metric(metric, ("diagnose", "metric"))
    if job.find_slices is not None:
        _check_search(job, plan, models)
    return plan


def evaluate(
    job: EvaluateJob, plan: JobPlan, spec: Spec, read: Callable[[Needs], Tables], run_id: str
) -> Run:
    tables, search = read(needs_of_evaluation(spec, plan.keywords())), None
    if job.find_slices is not None:
        # The search reads again, since a slice column stays text, while a feature is a number if it can be.
        without_slices = needs_of_evaluation(spec, plan.keywords() | {"slices": []})
        search = read(replace(without_slices, features=job.find_slices.features))
        _check_features(job, plan, search)
    keywords: dict[str, Any] = {**plan.keywords(), **tables}
    by_value: dict[str, Any] = {"confident": False} if job.evaluate.confidence is False else {}
    tuning = None if job.tune is None else se.tune_threshold(**by_value | job.tune.keywords(), **keywords)
    result = se.evaluate(**keywords) if tuning is None else tuning.evaluation
    assert result is not None
    result = with_input(result, job.input, job.truth)
    selection = None if job.select is None else se.select(result, **job.select.keywords())
    finished = as_run(
        result, run_id, selection=selection, tuning=tuning, diagnosis=_diagnose(job, result, selection)
    )
    if search is not None:
        finished = as_run(finished, findings=_find_slices(job, plan, finished, search))
    # Readers take the run that finished last, so the time must not be from before a long search.
    return replace(finished, finished_at=datetime.now(timezone.utc))


def _diagnose(job: EvaluateJob, result: Evaluation, selection: Selection | None) -> Diagnosis | None:
    if job.diagnose is None:
        return None
    # The selection's table starts with the winner, or with the best other model if there is none.
    leader = result.settings.baseline if selection is None else selection.to_pandas()["model"].iloc[0]
    keywords: dict[str, Any] = {"metric": _diagnosed_metric(job), "model": leader, **job.diagnose.keywords()}
    try:
        return se.diagnose(result, **keywords)
    except SparkEvalError:
        # Having no feasible threshold is a valid result, and must not fail the run.
        model = result.model_named(keywords["model"])
        if job.tune is None or result.settings.thresholds.get(model) is not None:
            raise
        warn(f"There is no diagnosis, since {model} has no feasible threshold.")
        return None


def _diagnosed_metric(job: EvaluateJob) -> str:
    default = task_named(job.evaluate.task).error_metric
    return (job.diagnose and job.diagnose.metric) or default


def _names(given: str | Iterable[str] | None) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def _check_search(job: EvaluateJob, plan: JobPlan, models: list[str]) -> None:
    """Check the section find_slices before Spark starts.

    `models` is empty if only the rows tell their names.
    """
    section = _search_section(job)
    with plan.at(("find_slices", "metric")):
        _search_metric(section, plan)
    for keyword in ("model", "against"):
        if models and (name := getattr(section, keyword)) is not None:
            with plan.at(("find_slices", keyword)):
                find_name("model", name, models)
    if section.against is not None and (section.model == section.against or len(models) == 1):
        raise plan.document.error(("find_slices", "against"), "against names the model itself. Name another.")
    if section.dataset is not None and job.evaluate.dataset_column is None:
        raise plan.document.error(("find_slices", "dataset"), "dataset needs evaluate.dataset_column.")


def _check_features(job: EvaluateJob, plan: JobPlan, tables: Tables) -> None:
    """Check the features before the evaluation, whose work a mistake here would waste."""
    spec = SearchSpec.from_arguments(
        _search_keywords(job, plan, tables) | {"metrics": [_search_metric(_search_section(job), plan)]}
    )
    make_plan(units_of(tables["df"], spec))


def _find_slices(job: EvaluateJob, plan: JobPlan, finished: Run, tables: Tables) -> se.Findings | None:
    """By default, it searches the model and the dataset that the run shows."""
    view = finished._view()
    section = _search_section(job)
    others = [model for model in view.leaderboard.models if model != section.against]
    keywords: dict[str, Any] = {"model": next(iter(others), None)}
    if view.evaluation.settings.dataset_column is not None:
        keywords["dataset"] = view.dataset
    keywords |= _search_keywords(job, plan, tables)
    if finished.tuning is not None:
        thresholds = finished.tuning.thresholds
        keywords["threshold"] = {model: value for model, value in thresholds.items() if value is not None}
        searched = [model for model in thresholds if model in (keywords["model"], section.against)]
        if untuned := [model for model in searched if thresholds[model] is None]:
            warn(f"There was no search for slices, since {untuned[0]} has no feasible threshold.")
            return None
    try:
        return se.find_slices(**keywords)
    except NothingToSearch as error:  # as on a quiet day
        warn(f"There was no search for slices. {error}")
        return None


def _search_section(job: EvaluateJob) -> FindSlicesSection:
    assert job.find_slices is not None
    return job.find_slices


def _search_keywords(job: EvaluateJob, plan: JobPlan, tables: Tables) -> dict[str, Any]:
    """The section's keywords, and those of the evaluation that `find_slices` takes."""
    taken, metric = inspect.signature(se.find_slices).parameters, _search_metric(_search_section(job), plan)
    keywords = {name: value for name, value in plan.keywords().items() if name in taken}
    # For other tasks, time only gives the period, and its column may be a feature.
    if "series" not in plan.task.keywords:
        keywords.pop("time", None)
    if isinstance(keywords.get("weight"), dict):
        keywords["weight"] = keywords["weight"].get(metric if isinstance(metric, str) else metric.name)
    return keywords | _search_section(job).keywords() | {"metric": metric} | tables


def _search_metric(section: FindSlicesSection, plan: JobPlan) -> str | Metric:
    return checked_metric(plan.task, section.metric and plan.own_metrics.get(section.metric, section.metric))
