"""Evaluate periods into a store, and judge a model's health on the latest ones."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import spark_eval as se
from spark_eval.cli.commands import common_flags
from spark_eval.cli.commands.delivery import check_report, refuse_writing_into_inputs
from spark_eval.cli.commands.inputs import describe_input
from spark_eval.cli.commands.job_plan import PeriodsPlan
from spark_eval.cli.commands.job_tables import sections_of
from spark_eval.cli.commands.period_history import judge_store
from spark_eval.cli.commands.period_refresh import periods_to_write
from spark_eval.cli.config import load_deciding_job
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import add_flag, add_flags
from spark_eval.cli.config.jobs import JudgingJob, MonitorJob
from spark_eval.cli.config.sections import MonitorSection, PeriodsSection, PeriodStoreSection
from spark_eval.cli.config.validation import validate
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.cli.status import DONE, UNHEALTHY
from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.local_files import writable_file, write_whole
from spark_eval.core.progress import stage
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.grammar import parse_constraint
from spark_eval.monitoring.periods import windows_of
from spark_eval.monitoring.watches.subjects import needs_reference
from spark_eval.reporting.text import health_text, periods_text
from spark_eval.reporting.text.layout import sections
from spark_eval.store.files import SparkFiles


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common_flags.add_input(parser)
    common_flags.add_further_tables(parser)
    add_flag(parser, "--output", ("output", "path"), PeriodStoreSection.model_fields["path"])
    add_flags(parser, "periods", PeriodsSection)
    add_flags(parser, "monitor", MonitorSection, but=["every"])
    add_flags(parser, None, MonitorJob)


def run(arguments: argparse.Namespace, session: Session, console: Console) -> int:
    document = load_deciding_job(arguments, session)
    has_input = bool(document.values.get("input"))
    if has_input and "periods" not in document.values:
        document.values["periods"] = {}
    job = validate(document, MonitorJob if has_input else JudgingJob)
    sources = [section.source for section in sections_of(job).values()]
    console.sources += sources
    plan = _plan(document, job)
    store = job.output.path if job.output else None
    refuse_writing_into_inputs(
        [arguments.config, *(one.path for one in sources)], store, job.report, job.summary_json
    )
    report = None if job.report is None else check_report(job.report)
    summary = None if job.summary_json is None else writable_file(job.summary_json, "summary")

    files, written, evaluated = None if store is None else SparkFiles.of(session.spark, store), [], []
    periods = None if plan is None else periods_to_write(session, job, plan, files)
    if store is not None and periods is not None and periods.states:
        se.write_periods(store, periods, allow_loss=job.allow_loss)
        evaluated = list(periods.to_pandas()["period"])
        numbers = [state.number for state in periods.states]
        written.append(f"Periods: {without_credentials(store)} ({periods.calendar.listed(numbers)})")
    if files is None:
        assert periods is not None, "the config has an input or an output"
        periods, health = _judge(job, periods)
    else:
        periods, health = judge_store(files, job, partial(_judge, job))
    model, last = (None, None) if health is None else (health.settings.model, health.settings.period)
    console.show(sections("" if health is None else health_text(health), periods_text(periods, model, last)))
    if report is not None:
        stage("Writing the report")
        source = (
            describe_input(job.input, job.truth)
            if job.input
            else f"the store {without_credentials(str(store))}"
        )
        se.report(health or periods, path=report, title=job.title, description=job.description, input=source)
        written.append(f"Report: {job.report}")
    if summary is not None:
        found = {"ok": None} if health is None else health.summary()
        found |= {"evaluated": evaluated, "output": store and without_credentials(store)}
        write_whole(summary, json.dumps(found, indent=2) + "\n", "summary")
    if written:
        console.show("\n".join(["", *written]))
    return UNHEALTHY if job.require_healthy and health is not None and health.ok is False else DONE


def _plan(document: Document, job: MonitorJob) -> PeriodsPlan | None:
    """None for a job that only judges a store."""
    if job.input is None and job.output is None:
        raise document.error((), "give an input to evaluate, or as output a store of periods to judge.")
    if job.require_healthy and job.monitor is None:
        raise document.error(("require_healthy",), "health needs constraints. Add --subject-to.")
    constraints = [] if job.monitor is None else list(_constraints(document, job.monitor))
    return None if job.input is None else PeriodsPlan(document, job, constraints)


def _constraints(document: Document, monitor: MonitorSection) -> Iterator[Constraint]:
    for position, text in enumerate(monitor.subject_to or []):
        with document.at(("monitor", "subject_to", position)):
            constraint = parse_constraint(text, over_time=True)
            if needs_reference(constraint) and monitor.reference is None:
                raise SparkEvalError(f"'{text}' needs monitor.reference: [SINCE, UNTIL].")
        yield constraint


def _judge(job: MonitorJob, periods: se.Periods) -> tuple[se.Periods, se.Health | None]:
    if job.monitor is None:
        return periods, None
    if job.monitor.model is None and periods.models and periods.only_current_model is None:
        raise SparkEvalError(
            f"Say which model to judge, with --model or monitor.model: one of {listing(periods.models, 30)}."
        )
    if job.monitor.every is not None:
        periods = periods.every(job.monitor.every)
    rolled = replace(periods, length=job.monitor.rolling or 1)
    health = se.monitor(rolled, **job.monitor.keywords("every", "rolling"))
    if windows_of(rolled):
        return rolled, health
    # A young store is no fault of the job's.
    periods, note = replace(health.periods, length=1), f"There is no full window of {rolled.length:,} yet."
    return periods, replace(health, periods=periods, notes=[note, *health.notes])
