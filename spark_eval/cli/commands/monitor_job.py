"""Evaluate periods into a store, and judge a model's health on the latest ones."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import spark_eval as se
from spark_eval.cli.commands import common_flags
from spark_eval.cli.commands.delivery import check_report, refuse_writing_into_inputs
from spark_eval.cli.commands.inputs import column_names, describe_input
from spark_eval.cli.commands.job_plan import JobPlan
from spark_eval.cli.commands.job_tables import find_usual_columns, needs, read_tables, sections_of
from spark_eval.cli.commands.period_history import PeriodHistory
from spark_eval.cli.config import load_deciding_job
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import add_flag, add_flags
from spark_eval.cli.config.jobs import MonitorJob
from spark_eval.cli.config.sections import MonitorSection, PeriodsSection, PeriodStoreSection
from spark_eval.cli.config.validation import validate
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.cli.status import DONE, UNHEALTHY
from spark_eval.core import paths
from spark_eval.core.calendars import Calendar
from spark_eval.core.columns import quoted
from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.local_files import require_writable, writable_file, write_whole
from spark_eval.core.names import spelled_as
from spark_eval.core.progress import stage
from spark_eval.core.sessions import session_zone
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.goal import baseline_needed, slicings_with
from spark_eval.decisions.grammar import parse_constraint
from spark_eval.monitoring.evaluate_periods import label_times
from spark_eval.monitoring.periods import windows_of
from spark_eval.monitoring.watches.subjects import is_on_drift, is_on_metric, needs_reference
from spark_eval.readers import Needs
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
    if document.values.get("input") and "periods" not in document.values:
        document.values["periods"] = {}
    job = validate(document, MonitorJob)
    sources = [section.source for section in sections_of(job).values()]
    console.sources += sources
    plan = _plan(document, job)
    store = job.output.path if job.output else None
    refuse_writing_into_inputs(
        [arguments.config, *(one.path for one in sources)], store, job.report, job.summary_json
    )
    report = None if job.report is None else check_report(job.report)
    summary = None if job.summary_json is None else writable_file(job.summary_json, "summary")

    history, written, evaluated = None, [], []
    if store is not None:
        history = PeriodHistory(SparkFiles.of(session.spark, store))
    periods = None if plan is None else _evaluate(session, job, plan, history)
    if store is not None and history is not None:
        if periods is not None:
            if not job.allow_loss:
                history.refuse_emptying(periods)
            se.write_periods(store, periods)
            evaluated = list(periods.to_pandas()["period"])
            numbers = [state.number for state in periods.states]
            written.append(f"Periods: {without_credentials(store)} ({periods.calendar.listed(numbers)})")
        periods = history.to_judge(job, periods)
    assert periods is not None, "the config has an input or an output"
    periods, health = _judge(job, periods)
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


class PeriodsPlan(JobPlan):
    """With the metrics, slicings and drift columns that the constraints name."""

    def __init__(self, document: Document, job: MonitorJob, constraints: list[Constraint]) -> None:
        super().__init__(document, "periods", job.periods)
        self.drift: list[str] = list(self.section.drift or [])
        for position, constraint in enumerate(constraints):
            self._add_constraint(constraint, ("monitor", "subject_to", position))
        if job.monitor and job.monitor.confident and self.confidence is None:
            raise document.error(
                ("monitor", "confident"), "confident needs intervals. Set confidence to 0.95."
            )

    def _add_constraint(self, constraint: Constraint, place: tuple[str | int, ...]) -> None:
        with self.at(place):
            if constraint.against_baseline and self.section.baseline is None:
                raise baseline_needed(f"The constraint '{constraint}'")
        self.slices = slicings_with(self.slices, [constraint])
        if is_on_metric(constraint):
            self.add_metric(constraint.metric, place)
        elif is_on_drift(constraint) and constraint.class_ and not spelled_as(constraint.class_, self.drift):
            self.drift.append(constraint.class_)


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


def _evaluate(
    session: Session, job: MonitorJob, plan: PeriodsPlan, history: PeriodHistory | None
) -> se.Periods:
    assert job.input is not None
    section = plan.section
    with plan.at(("periods",)):
        calendar = Calendar.of(section.every or "day", section.time_zone or session_zone(session.spark))
        first, _ = calendar.bounds(section.since, section.until)
        as_of, final_before = label_times(calendar, section.label_delay, section.as_of)
    keywords: dict[str, Any] = plan.keywords() | {"drift": plan.drift}
    find_usual_columns(session, job, plan)
    stale = []
    if history is not None:
        if session.shares_our_disk and (local := paths.local_path(history.files.root.path)):
            require_writable(local, "output")
        history.require_same_call(calendar, plan.spec)
        stale = [] if first is None else history.provisional_before(calendar, first, as_of - final_before)
    if stale:
        keywords["since"] = calendar.start(stale[0].number)
    others = Needs(texts=column_names(section.partition), expressions=list(map(quoted, plan.drift)))
    columns = replace(others + needs(plan), time_zone=section.time_zone and calendar.time_zone)
    keywords |= read_tables(session, job, plan, columns)
    periods = se.evaluate_periods(**keywords)
    return periods if first is None or not stale else PeriodHistory.refreshed(periods, first, stale)


def _judge(job: MonitorJob, periods: se.Periods) -> tuple[se.Periods, se.Health | None]:
    if job.monitor is None:
        return periods, None
    if job.monitor.model is None and len(periods.models) > 1:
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
