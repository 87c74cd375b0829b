"""Evaluate models on a table of predictions, and choose one."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import spark_eval as se
from spark_eval.cli.commands import common_flags, slice_search
from spark_eval.cli.commands.delivery import Delivery, Outcome
from spark_eval.cli.commands.inputs import with_input
from spark_eval.cli.commands.job_plan import JobPlan
from spark_eval.cli.commands.job_tables import Tables, find_usual_columns, needs, read_tables, sections_of
from spark_eval.cli.config import load_deciding_job
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import add_flags
from spark_eval.cli.config.jobs import EvaluateJob
from spark_eval.cli.config.sections import EvaluateSection
from spark_eval.cli.config.validation import validate
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.core.errors import SparkEvalError, warn
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.grammar import parse_metric
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.tunable import require_tunable
from spark_eval.evaluation.result import Evaluation
from spark_eval.readers import Needs
from spark_eval.tasks.base.task import task_named


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common_flags.add_input_and_output(parser)
    common_flags.add_further_tables(parser)
    add_flags(parser, "evaluate", EvaluateSection)
    common_flags.add_choice_and_run(parser)


def run(arguments: argparse.Namespace, session: Session, console: Console) -> int:
    document = load_deciding_job(arguments, session)
    document.values.setdefault("evaluate", {})
    job = validate(document, EvaluateJob)
    sources = [section.source for section in sections_of(job).values()]
    console.sources += sources
    plan = plan_job(document, job)
    delivery = Delivery(job, session, console, [arguments.config, *(source.path for source in sources)])
    outcome = delivery.stored_already()
    if outcome is None:
        find_usual_columns(session, job, plan)
        outcome = evaluate(job, plan, partial(read_tables, session, job, plan))
    return delivery.deliver(outcome, shown=plan.named)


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
        slice_search.check_section(job, plan, models)
    return plan


def evaluate(job: EvaluateJob, plan: JobPlan, read: Callable[[Needs], Tables]) -> Outcome:
    tables = read(needs(plan))
    search = None
    if job.find_slices is not None:
        # Read anew, since a slice column stays as it was typed, and a feature is a number if it can be.
        search = read(slice_search.needs(job.find_slices, needs(plan, with_slices=False)))
        slice_search.check_features(job, plan, search)
    keywords: dict[str, Any] = {**plan.keywords(), **tables}
    by_value: dict[str, Any] = {"confident": False} if job.evaluate.confidence is False else {}
    tuning = None if job.tune is None else se.tune_threshold(**by_value | job.tune.keywords(), **keywords)
    result = se.evaluate(**keywords) if tuning is None else tuning.evaluation
    assert result is not None
    result = with_input(result, job.input, job.truth)
    selection = None if job.select is None else se.select(result, **job.select.keywords())
    outcome = Outcome(result, selection, tuning, _diagnose(job, result, selection))
    if search is None:
        return outcome
    return replace(outcome, findings=slice_search.find(job, plan, outcome, search))


def _diagnose(job: EvaluateJob, result: Evaluation, selection: Selection | None) -> Diagnosis | None:
    if job.diagnose is None:
        return None
    # The winner comes first in the table. With none, the best of the others does.
    leader = result.settings.baseline if selection is None else selection.to_pandas()["model"].iloc[0]
    keywords: dict[str, Any] = {"metric": _diagnosed_metric(job), "model": leader, **job.diagnose.keywords()}
    try:
        return se.diagnose(result, **keywords)
    except SparkEvalError:
        # No feasible threshold is an answer, and must not cost the run.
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
