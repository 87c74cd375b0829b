"""Evaluate periods into a store, and judge a model's health on the latest ones."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import spark_eval as se
from spark_eval.base.calendars import Calendar
from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.paths import local_path, require_writable, writable_file, write_atomically
from spark_eval.cli.commands.delivery import check_report, refuse_writing_into_inputs
from spark_eval.cli.commands.plan import PeriodsPlan
from spark_eval.cli.commands.tables import (
    describe_input,
    needs_of_evaluation,
    read_tables,
    sections_of,
    spec_of,
)
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import add_flag, add_flags, add_further_tables, add_input
from spark_eval.cli.config.loading import load_deciding_job, validate
from spark_eval.cli.config.sections import (
    JudgingJob,
    MonitorJob,
    MonitorSection,
    PeriodsSection,
    PeriodStoreSection,
)
from spark_eval.cli.console import DONE, UNHEALTHY, Console
from spark_eval.cli.session import Session
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.grammar import parse_constraint
from spark_eval.monitoring.charts import MAX_PERIODS_DRAWN, Timeline
from spark_eval.monitoring.constraint_monitor import needs_reference
from spark_eval.monitoring.evaluate_periods import label_times
from spark_eval.monitoring.tables import periods_overview
from spark_eval.readers.request import Needs
from spark_eval.spark.columns import column_names, quoted
from spark_eval.spark.progress import stage
from spark_eval.spark.sessions import session_zone
from spark_eval.store.files import SparkFiles
from spark_eval.store.periods.judging import judge_periods, judge_store
from spark_eval.store.periods.refresh import periods_to_write
from spark_eval.views.terminal import render_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    add_further_tables(parser)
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
        [arguments.config, *(source.path for source in sources)], store, job.report, job.summary_json
    )
    report = None if job.report is None else check_report(job.report)
    summary = None if job.summary_json is None else writable_file(job.summary_json, "summary")

    files, written, evaluated = None if store is None else SparkFiles.of(session.spark, store), [], []
    periods = None if plan is None else _evaluate(session, job, plan, files)
    if store is not None and periods is not None and periods.states:
        se.write_periods(store, periods, allow_loss=job.allow_loss)
        evaluated = list(periods.to_pandas()["period"])
        numbers = [state.number for state in periods.states]
        written.append(f"Periods: {without_credentials(store)} ({periods.calendar.listed(numbers)})")
    monitor_keywords = None if job.monitor is None else job.monitor.keywords()
    if files is None:
        assert periods is not None, "the config has an input or an output"
        periods, health = judge_periods(periods, monitor_keywords)
    else:
        until, as_of = (job.periods.until, job.periods.as_of) if job.periods else (None, None)
        # A health check on its own must notice that the job which writes the periods has stopped.
        due_by = (as_of or datetime.now(timezone.utc)) if job.require_healthy and job.input is None else None
        periods, health = judge_store(
            files, monitor_keywords, until, due_by, MAX_PERIODS_DRAWN if report else 0
        )
    model, last = (None, None) if health is None else (health.settings.model, health.settings.period)
    console.show(
        render_text(
            [*(health.blocks() if health else ()), periods_overview(Timeline.of(periods, last), model)]
        )
    )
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
        finding = {"ok": None} if health is None else health.summary()
        finding |= {"evaluated": evaluated, "output": store and without_credentials(store)}
        write_atomically(summary, json.dumps(finding, indent=2) + "\n", "summary")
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


def _evaluate(session: Session, job: MonitorJob, plan: PeriodsPlan, files: SparkFiles | None) -> se.Periods:
    section = plan.section
    with plan.at(("periods",)):  # These are checked here, so that an error names the line of the config.
        calendar = Calendar.of(section.every or "day", section.time_zone or session_zone(session.spark))
        calendar.bounds(section.since, section.until)
        label_times(calendar, section.label_delay, section.as_of)

    def read_and_evaluate(keywords: dict[str, Any]) -> se.Periods:
        spec = spec_of(session, job, keywords)
        needs = Needs(texts=column_names(section.partition), expressions=list(map(quoted, keywords["drift"])))
        needs = replace(
            needs + needs_of_evaluation(spec, keywords),
            late_labels=spec.label_columns,
            time_zone=section.time_zone and calendar.time_zone,
        )
        tables: dict[str, Any] = read_tables(session, job, spec, needs)
        return se.evaluate_periods(**keywords, **tables)

    if files is None:
        return read_and_evaluate(plan.keywords())
    if session.shares_our_disk and (local := local_path(files.root.path)):
        require_writable(local, "output")
    spec = spec_of(session, job, plan.keywords())
    return periods_to_write(files, calendar, spec, plan.keywords(), read_and_evaluate, job.allow_loss)
