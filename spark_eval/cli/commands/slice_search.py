"""The evaluate job's find_slices section."""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

import spark_eval as se
from spark_eval.cli.commands.delivery import Outcome
from spark_eval.cli.commands.job_plan import JobPlan
from spark_eval.cli.config.jobs import EvaluateJob
from spark_eval.cli.config.sections import FindSlicesSection
from spark_eval.core.columns import find_field, has_column
from spark_eval.core.errors import warn
from spark_eval.core.names import find_name
from spark_eval.error_analysis.find_slices import TooFewRows
from spark_eval.error_analysis.losses import checked_metric
from spark_eval.metrics.custom import Metric
from spark_eval.readers import Needs
from spark_eval.reporting.content.subject import Subject


def check_section(job: EvaluateJob, plan: JobPlan, models: list[str]) -> None:
    """Before Spark starts. `models` is empty if only the rows tell their names."""
    section = _section(job)
    with plan.at(("find_slices", "metric")):
        checked_metric(plan.task, _metric(section, plan))
    for keyword in ("model", "against"):
        if models and (name := getattr(section, keyword)) is not None:
            with plan.at(("find_slices", keyword)):
                find_name("model", name, models)
    if section.against is not None and (section.model == section.against or len(models) == 1):
        raise plan.document.error(("find_slices", "against"), "against names the model itself. Name another.")
    if section.dataset is not None and job.evaluate.dataset_column is None:
        raise plan.document.error(("find_slices", "dataset"), "dataset needs evaluate.dataset_column.")


def needs(section: FindSlicesSection, of_evaluation: Needs) -> Needs:
    return replace(of_evaluation, features=section.features)


def require_features(section: FindSlicesSection, df: DataFrame, truth: DataFrame | None) -> None:
    """Before the evaluation, whose work a slip here would waste."""
    of_truth = [] if truth is None else [one for one in truth.schema if not has_column(df.schema, one.name)]
    for name in section.features or ():
        find_field(T.StructType([*df.schema, *of_truth]), name, "features")


def find(
    job: EvaluateJob, plan: JobPlan, outcome: Outcome, df: DataFrame, truth: DataFrame | None
) -> se.Findings | None:
    """By default in the model and the dataset that the run shows."""
    section, subject = (
        _section(job),
        Subject.of(outcome.result, selection=outcome.selection, tuning=outcome.tuning),
    )
    settings, taken = subject.evaluation.settings, inspect.signature(se.find_slices).parameters
    keywords: dict[str, Any] = {name: value for name, value in plan.keywords().items() if name in taken}
    others = [model for model in subject.standings.models if model != section.against]
    keywords["model"] = next(iter(others), None)
    if settings.dataset_column is not None:
        keywords["dataset"] = subject.dataset
    keywords |= section.keywords() | {"metric": _metric(section, plan), "truth": truth}
    if outcome.tuning is not None:
        tuned = {model: value for model, value in outcome.tuning.thresholds.items() if value is not None}
        keywords["threshold"] = tuned
        if untuned := {keywords["model"], section.against} & (
            outcome.tuning.thresholds.keys() - tuned.keys()
        ):
            warn(f"There was no search for slices, since {min(map(str, untuned))} has no feasible threshold.")
            return None
    try:
        return se.find_slices(df, **keywords)
    except TooFewRows as error:  # as on a quiet day
        warn(f"There was no search for slices. {error}")
        return None


def _section(job: EvaluateJob) -> FindSlicesSection:
    assert job.find_slices is not None
    return job.find_slices


def _metric(section: FindSlicesSection, plan: JobPlan) -> str | Metric | None:
    return section.metric and plan.own_metrics.get(section.metric, section.metric)
