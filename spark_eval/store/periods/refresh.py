"""Evaluates the periods that a job asks for, and again the stored ones that were waiting for labels."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from spark_eval.base.calendars import Calendar
from spark_eval.base.errors import SparkEvalError, warn
from spark_eval.evaluation.goal import same_columns
from spark_eval.metrics.custom import Metric
from spark_eval.monitoring.evaluate_periods import label_times, no_rows
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.shared_settings import model_keywords_of, shared_settings_of_call
from spark_eval.monitoring.state import PeriodState
from spark_eval.spec.slices import Slice, title_of
from spark_eval.spec.spec import DEFAULT_METRICS, Spec
from spark_eval.store.files import SparkFiles
from spark_eval.store.periods.reading import read_states, states_to_replace, stored_numbers
from spark_eval.store.periods.settings import refuse_other_files, require_same_settings, stored_settings
from spark_eval.store.periods.writing import losses_among, losses_text, lost_parts, refuse_losses
from spark_eval.tasks.task import task_named

# look this many periods further back than the label delay, in case the job did not run
_BEYOND_THE_DELAY = 14

Keywords = dict[str, Any]
Evaluate = Callable[[Keywords], Periods]
"""Calls `evaluate_periods` with these keywords, on tables that have the columns which they name."""


def periods_to_write(
    files: SparkFiles,
    calendar: Calendar,
    spec: Spec,
    keywords: Keywords,
    evaluate: Evaluate,
    allow_loss: bool,
) -> Periods:
    """None of the periods loses anything that is stored, unless `allow_loss` permits it.

    `keywords` are those of `evaluate_periods`, without the tables. `spec` has the names of their columns.
    """
    first, _ = calendar.bounds(keywords.get("since"), keywords.get("until"))
    as_of, final_before = label_times(calendar, keywords.get("label_delay"), keywords.get("as_of"))
    is_new = _check_store(files, calendar, spec, keywords.get("missing_label"))
    waiting = (
        [] if is_new or first is None else _provisional_before(files, calendar, first, as_of - final_before)
    )
    model_keywords = model_keywords_of(keywords)
    with_same_models = [state.number for state in waiting if state.model_keywords in (None, model_keywords)]
    try:
        periods = evaluate(
            keywords | {"since": calendar.start(with_same_models[0])} if with_same_models else keywords
        )
    except SparkEvalError as error:
        if not with_same_models:
            raise
        periods = evaluate(keywords)
        _warn_not_refreshed(calendar, with_same_models, error)
        with_same_models = []
    if first is not None and periods.states[-1].number < first:
        raise no_rows(f"from {calendar.name(first)} on")
    states = {
        state.number: state
        for state in periods.states
        if first is None or state.number >= first or state.number in with_same_models
    }
    if is_new:
        return periods

    stored = {state.number: state for state in waiting}
    stored |= states_to_replace(
        files, calendar, sorted(set(stored_numbers(files, calendar)) & states.keys() - stored.keys())
    )
    # Without since, the rows of an earlier period may just be late ones in today's file.
    asked = {number for number in states if first is not None and number >= first}
    to_refresh_separately = [
        old
        for number, old in sorted(stored.items())
        if old.provisional and old.statistics and (number not in asked or not allow_loss)
        if _needs_own_keywords(old, states.get(number), model_keywords, is_asked=number in asked)
    ]
    states |= _refreshed(calendar, to_refresh_separately, keywords, evaluate)
    lost = losses_among(stored, states.values())
    if not allow_loss:
        refuse_losses(files, calendar, {number: text for number, text in lost.items() if number in asked})
    may_replace_all = allow_loss and first is None
    if kept := {number: text for number, text in lost.items() if number not in asked and not may_replace_all}:
        warn(
            f"Some stored periods stay as they are: {losses_text(calendar, kept)} Give the job the "
            "whole table and all labels: it reads only what it needs. To replace them all the same, include "
            "them in since and until, and set allow_loss."
        )
    return replace(periods, states=tuple(states[number] for number in sorted(states.keys() - kept.keys())))


def _check_store(files: SparkFiles, calendar: Calendar, spec: Spec, missing_label: Any) -> bool:
    """Check what can be checked before any row is read. Returns whether the store is new."""
    stored, time = stored_settings(files), str(task_named(spec.task).time_of_periods(spec))
    require_same_settings(files, shared_settings_of_call(calendar, spec, time, missing_label), stored)
    if not stored:
        refuse_other_files(files)
    return not stored


def _provisional_before(
    files: SparkFiles, calendar: Calendar, first: int, delay: timedelta
) -> list[PeriodState]:
    """The stored periods just before this one whose labels were still to come, oldest first."""
    provisional: list[PeriodState] = []
    stretch = first - calendar.number_at(calendar.start(first) - delay) + _BEYOND_THE_DELAY
    while True:
        states = read_states(files, calendar, first - stretch, first)
        provisional = [*(state for state in states if state.provisional), *provisional]
        if not (states and states[0].provisional):
            return provisional
        first -= stretch


def _needs_own_keywords(
    old: PeriodState, new: PeriodState | None, model_keywords: dict[str, Any], is_asked: bool
) -> bool:
    """Whether a provisional period has to be evaluated separately, to keep its models and what it
    measured.
    """
    if old.model_keywords not in (None, model_keywords):
        return not is_asked  # For a period from since to until, the config says which models it has.
    return new is not None and new.statistics is not None and any(lost_parts(old, new))


def _refreshed(
    calendar: Calendar, stored: Sequence[PeriodState], keywords: Keywords, evaluate: Evaluate
) -> dict[int, PeriodState]:
    """Evaluate these provisional periods again, with their own models and thresholds, and all that
    they measured.
    """
    groups: dict[str, list[PeriodState]] = {}
    for state in stored:
        measured = [list(state.manifest.metrics), state.manifest.slicing_names, list(state.distributions)]
        groups.setdefault(json.dumps([state.model_keywords, measured]), []).append(state)
    refreshed: dict[int, PeriodState] = {}
    for group in groups.values():
        numbers = [state.number for state in group]
        bounds = {"since": calendar.start(numbers[0]), "until": calendar.start(numbers[-1] + 1)}
        try:
            periods = evaluate(_keywords_for(group[-1], keywords) | bounds)
            refreshed |= {state.number: state for state in periods.states if state.number in numbers}
        except SparkEvalError as error:
            _warn_not_refreshed(calendar, numbers, error)
    return refreshed


def _warn_not_refreshed(calendar: Calendar, numbers: list[int], error: SparkEvalError) -> None:
    """Only a warning, since a problem in an old period must not keep today's from being stored."""
    warn(f"{calendar.listed(numbers)} cannot be evaluated as before, and may stay provisional. {error}")


def _keywords_for(state: PeriodState, keywords: Keywords) -> Keywords:
    """The job's keywords, with a stored period's models and everything that it measured.

    The job's own metrics, slices and drift may not suit other models, so those get only what they had.
    """
    manifest, model_keywords = state.manifest, state.model_keywords or model_keywords_of(keywords)
    inherited = keywords if model_keywords == model_keywords_of(keywords) else {}
    metrics, slices = list(inherited.get("metrics", ())), list(inherited.get("slices", ()))
    named = [metric if isinstance(metric, str) else metric.name for metric in metrics]
    custom = {metric.name: metric for metric in state.own_metrics}
    weights = dict(inherited["weight"]) if isinstance(inherited.get("weight"), dict) else {}
    for name, weight in manifest.metrics.items():
        column = weight.column if weight and weight != manifest.weight else None
        if column and name not in custom:
            weights[name] = column
        if name in named:
            continue
        if name in custom:
            metrics.append(Metric(name, custom[name].direction, like=custom[name].like, weight=column))
        elif name == "log_loss":  # If asked for by name, it is refused for scores that are not probabilities.
            metrics += [DEFAULT_METRICS] * (DEFAULT_METRICS not in named)
        else:
            metrics.append(name)
    derived = {part.title: part for part in (Slice(**given) for given in state.derived_slices)}
    for names in manifest.slicing_names[1:]:
        if not any(same_columns(names, list(map(title_of, slicing))) for slicing in slices):
            slices.append([derived.get(name, name) for name in names])
    return keywords | {
        **model_keywords,
        "metrics": metrics,
        "slices": slices,
        "drift": list(
            dict.fromkeys([*inherited.get("drift", ()), *(name for _, name in state.distributions)])
        ),
        "weight": (weights or None) if manifest.weight is None else keywords.get("weight"),
        "confidence": keywords.get("confidence") or manifest.confidence,
    }
