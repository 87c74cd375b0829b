"""The periods that the monitor job writes: those that it was asked for, and those that awaited labels."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import spark_eval as se
from spark_eval.cli.commands.inputs import column_names
from spark_eval.cli.commands.job_plan import PeriodsPlan
from spark_eval.cli.commands.job_tables import find_usual_columns, needs, read_tables
from spark_eval.cli.config.jobs import MonitorJob
from spark_eval.cli.session import Session
from spark_eval.core import paths
from spark_eval.core.calendars import Calendar
from spark_eval.core.columns import quoted
from spark_eval.core.errors import SparkEvalError, warn
from spark_eval.core.local_files import require_writable
from spark_eval.core.sessions import session_zone
from spark_eval.decisions.goal import same_columns
from spark_eval.monitoring.evaluate_periods import label_times, no_rows
from spark_eval.monitoring.losses import lost_parts
from spark_eval.monitoring.state import PeriodState
from spark_eval.monitoring.terms import model_keywords_of, terms_of_call
from spark_eval.readers import Needs
from spark_eval.store.files import SparkFiles
from spark_eval.store.periods.reading import read_states, states_to_replace, stored_numbers
from spark_eval.store.periods.stored_terms import refuse_other_files, require_same_terms, stored_terms
from spark_eval.store.periods.writing import losses_among, losses_text, refuse_losses
from spark_eval.tasks.base.slices import Slice, title_of
from spark_eval.tasks.base.spec import DEFAULT_METRICS

_BEYOND_THE_DELAY = 14  # periods, since the job may not have run for some


def periods_to_write(
    session: Session, job: MonitorJob, plan: PeriodsPlan, files: SparkFiles | None
) -> se.Periods:
    """With a store, none of them loses anything unless `allow_loss` says that it may."""
    section = plan.section
    with plan.at(("periods",)):
        calendar = Calendar.of(section.every or "day", section.time_zone or session_zone(session.spark))
        first, _ = calendar.bounds(section.since, section.until)
        as_of, final_before = label_times(calendar, section.label_delay, section.as_of)
    find_usual_columns(session, job, plan)
    if files is None:
        return _evaluated(session, job, plan, calendar)
    is_new = _check_store(session, files, calendar, plan)
    waiting = (
        [] if is_new or first is None else _provisional_before(files, calendar, first, as_of - final_before)
    )
    ours = model_keywords_of(plan.keywords())
    alike = [state.number for state in waiting if state.model_keywords in (None, ours)]
    try:
        periods = _evaluated(
            session, job, plan, calendar, {"since": calendar.start(alike[0])} if alike else {}
        )
    except SparkEvalError as error:
        if not alike:
            raise
        periods = _evaluated(session, job, plan, calendar)
        _warn_not_refreshed(calendar, alike, error)
        alike = []
    if first is not None and periods.states[-1].number < first:
        raise no_rows(f"from {calendar.name(first)} on")
    states = {
        one.number: one
        for one in periods.states
        if first is None or one.number >= first or one.number in alike
    }
    if is_new:
        return periods

    stored = {state.number: state for state in waiting}
    stored |= states_to_replace(
        files, calendar, sorted(set(stored_numbers(files, calendar)) & states.keys() - stored.keys())
    )
    # Without since, the rows of an earlier period may just be late ones in today's file.
    asked = {number for number in states if first is not None and number >= first}
    own_way = [
        old
        for number, old in sorted(stored.items())
        if old.provisional and old.statistics and (number not in asked or not job.allow_loss)
        if _needs_own_keywords(old, states.get(number), ours, is_asked=number in asked)
    ]
    states |= _refreshed(session, job, plan, calendar, own_way, ours)
    lost = losses_among(stored, states.values())
    if not job.allow_loss:
        refuse_losses(files, calendar, {number: text for number, text in lost.items() if number in asked})
    is_free = job.allow_loss and first is None
    if kept := {number: text for number, text in lost.items() if number not in asked and not is_free}:
        warn(
            f"Some stored periods stay as they are: {losses_text(calendar, kept)} Give the job the "
            "whole table and all labels: it reads only what it needs. To replace them all the same, include "
            "them in since and until, and set allow_loss."
        )
    return replace(periods, states=tuple(states[number] for number in sorted(states.keys() - kept.keys())))


def _check_store(session: Session, files: SparkFiles, calendar: Calendar, plan: PeriodsPlan) -> bool:
    """What can be checked before the rows are read. Gives whether the store is new."""
    if session.shares_our_disk and (local := paths.local_path(files.root.path)):
        require_writable(local, "output")
    spec, terms = plan.spec, stored_terms(files)
    time = str(plan.task.time_of_periods(spec))
    require_same_terms(
        files, terms_of_call(calendar, spec.task, spec.label, time, plan.section.missing_label), terms
    )
    if not terms:
        refuse_other_files(files)
    return not terms


def _provisional_before(
    files: SparkFiles, calendar: Calendar, first: int, delay: timedelta
) -> list[PeriodState]:
    """The stored periods just before this one whose labels were still to come, oldest first."""
    found: list[PeriodState] = []
    stretch = first - calendar.number_at(calendar.start(first) - delay) + _BEYOND_THE_DELAY
    while True:
        states = read_states(files, calendar, first - stretch, first)
        found = [*(state for state in states if state.provisional), *found]
        if not (states and states[0].provisional):
            return found
        first -= stretch


def _needs_own_keywords(
    old: PeriodState, new: PeriodState | None, ours: dict[str, Any], is_asked: bool
) -> bool:
    if old.model_keywords not in (None, ours):
        return not is_asked  # For a period from since to until, the config says which models it has.
    return new is not None and new.statistics is not None and any(lost_parts(old, new))


def _refreshed(
    session: Session,
    job: MonitorJob,
    plan: PeriodsPlan,
    calendar: Calendar,
    stored: Sequence[PeriodState],
    ours: dict[str, Any],
) -> dict[int, PeriodState]:
    """These provisional periods, evaluated with their own models and thresholds, and all that they had."""
    alike: dict[str, list[PeriodState]] = {}
    for state in stored:
        measured = [list(state.manifest.metrics), state.manifest.slicing_names, list(state.distributions)]
        alike.setdefault(json.dumps([state.model_keywords, measured]), []).append(state)
    found: dict[int, PeriodState] = {}
    for group in alike.values():
        numbers, keywords = [state.number for state in group], dict(group[-1].model_keywords or ours)
        own = _plan_of(group[-1], plan, keywords, has_same_models=keywords == ours)
        keywords |= {"since": calendar.start(numbers[0]), "until": calendar.start(numbers[-1] + 1)}
        try:
            again = _evaluated(session, job, own, calendar, keywords)
            found |= {state.number: state for state in again.states if state.number in numbers}
        except SparkEvalError as error:
            _warn_not_refreshed(calendar, numbers, error)
    return found


def _warn_not_refreshed(calendar: Calendar, numbers: list[int], error: SparkEvalError) -> None:
    """The rows of an old period must not keep today's from being stored."""
    warn(f"{calendar.listed(numbers)} cannot be evaluated as before, and may stay provisional. {error}")


def _plan_of(
    state: PeriodState, plan: PeriodsPlan, keywords: dict[str, Any], has_same_models: bool
) -> PeriodsPlan:
    """What the config adds may not suit other models, so those get just what they had."""
    own, manifest = copy.copy(plan), state.manifest
    assert state.statistics is not None
    if not has_same_models:
        own.spec = replace(
            plan.spec, **{name: keywords[name] for name in ("predictions", "scores", "quantiles")}
        )
        own.metrics, own.slices, own.drift = [], [], []
    own.confidence = plan.confidence or manifest.confidence

    likes = {metric.name: metric for metric in state.own_metrics}
    named = [metric if isinstance(metric, str) else metric.name for metric in own.metrics]
    own.metrics, weights = list(own.metrics), {}
    for name, weight in manifest.metrics.items():
        column = weight.column if weight and weight != manifest.weight else None
        if column and name not in likes:
            weights[name] = column
        if name in named:
            continue
        if name in likes:
            own.metrics.append(se.Metric(name, likes[name].direction, like=likes[name].like, weight=column))
        elif name == "log_loss":  # By name it is refused for a model whose scores are no probabilities.
            own.metrics += [DEFAULT_METRICS] * (DEFAULT_METRICS not in named)
        else:
            own.metrics.append(name)
    own.own_metrics = {metric.name: metric for metric in own.metrics if isinstance(metric, se.Metric)}
    if manifest.weight is None:
        given = plan.section.weight if has_same_models and isinstance(plan.section.weight, dict) else {}
        own.section = plan.section.model_copy(update={"weight": given | weights or None})

    derived = {one.title: one for one in (Slice(**given) for given in state.derived_slices)}
    had = [
        names
        for names in manifest.slicing_names[1:]
        if not any(same_columns(names, list(map(title_of, one))) for one in own.slices)
    ]
    own.slices = [*own.slices, *([derived.get(name, name) for name in names] for names in had)]
    own.drift = list(dict.fromkeys([*own.drift, *(name for _, name in state.distributions)]))
    return own


def _evaluated(
    session: Session,
    job: MonitorJob,
    plan: PeriodsPlan,
    calendar: Calendar,
    changes: dict[str, Any] | None = None,
) -> se.Periods:
    others = Needs(texts=column_names(plan.section.partition), expressions=list(map(quoted, plan.drift)))
    columns = replace(others + needs(plan), time_zone=plan.section.time_zone and calendar.time_zone)
    keywords: dict[str, Any] = plan.keywords() | {"drift": plan.drift} | (changes or {})
    keywords |= read_tables(session, job, plan, columns)
    return se.evaluate_periods(**keywords)
