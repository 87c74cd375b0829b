"""monitor(): whether a model still meets its constraints in the latest periods."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pandas as pd

from spark_eval.base.arguments import one_of, require_flag, require_min_support, whole_number
from spark_eval.base.calendars import Calendar, Moment
from spark_eval.base.errors import SparkEvalError, counted
from spark_eval.base.wording import join_and
from spark_eval.decisions.checks import CheckRules
from spark_eval.metrics.grammar import parse_constraint, parse_constraints
from spark_eval.monitoring.constraint_monitor import Checked, ConstraintMonitor
from spark_eval.monitoring.context import MonitorContext
from spark_eval.monitoring.count_monitors import DriftMonitor, RowCountMonitor
from spark_eval.monitoring.health import PERIOD_CHECKS, STATUSES, Health, HealthSettings
from spark_eval.monitoring.metric_monitor import MetricMonitor, monitor_for
from spark_eval.monitoring.missing import has_intervals
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.state import PeriodState
from spark_eval.monitoring.status import (
    ALARM,
    HOLDS,
    NOT_JUDGED,
    ConstraintStatus,
    judge_constraint,
    why_latest_skipped,
)
from spark_eval.monitoring.windows import Reference, reference_window, window_at
from spark_eval.views.blocks import Headline

_HAS_ROWS = parse_constraint("rows > 0")


def monitor(
    periods: Periods,
    subject_to: str | Sequence[str] | None = None,
    *,
    reference: Reference | None = None,
    model: str | None = None,
    last: int = 1,
    at_least: int = 1,
    confident: bool | None = None,
    min_support: int = 0,
    retired: str | Sequence[str] | None = None,
    until: Moment = None,
) -> Health:
    """Judge a model on its latest periods. No rows are read again.

    A constraint that needs labels skips the periods that are provisional or have none. It is an alarm too
    when the flags, the labels or a slice's rows have stopped, when labels depend on the model's decision, and
    when the latest period is missing or empty. An alarm stands until its cause is gone.

    Args:
        periods: What `evaluate_periods` or `read_periods` gave, or their `every` or `rolling`.
        subject_to: Constraints as for `select`. A bound may also name `reference`, as in
            "roc_auc >= reference - 0.02". Beside the metrics there are `rows`, `labelled`, `labelled_share`,
            `psi[column]` and `null_share[column]`.
        reference: (since, until): the periods that `reference` and `psi` compare with.
        model: Needed if the latest period has several.
        last, at_least: A constraint raises an alarm if it fails in the latest period that it is judged on,
            and in `at_least` of the `last`.
        confident: By default, in a period that has intervals a check fails only if its whole interval does,
            which is widened for the number of checks. False goes by the values, and True needs intervals.
        min_support: Smaller slices are exempt. It counts as in `select`.
        retired: Slices that have gone on purpose, such as "country=XX".
        until: The end of the last period that there should be. By default, the `until` of `read_periods`, or
            else the end of the last one that there is.

    Returns:
        A `Health`. Its `ok` is False for an alarm, and None while some constraint cannot be judged.

    Raises:
        SparkEvalError: For a constraint that cannot be read or names what was not stored, or a reference with
            no labels for a metric that needs them.

    Example:
        >>> timed = df.selectExpr("*", "date_add('2024-06-01', int(id % 2)) AS day")
        >>> days = se.evaluate_periods(timed, task="binary", scores="new", time="day")
        >>> health = se.monitor(days, "precision >= 0.7")
        >>> print(health.ok, health.reason.partition(". ")[2])
        False Fails 'precision >= 0.7' in 2024-06-02: precision is 0.6667, and must be at least 0.7.
    """
    if not isinstance(periods, Periods):
        raise SparkEvalError(
            f"periods must come from evaluate_periods() or read_periods(), and not be of type "
            f"{type(periods).__name__}."
        )
    constraints = parse_constraints(subject_to, over_time=True)
    last = whole_number("last", last, 1)
    if whole_number("at_least", at_least, 1) > last:
        raise SparkEvalError(f"at_least is {at_least}, so last must be {at_least} or more, not {last}.")
    confident = None if confident is None else require_flag(confident, "confident")
    periods = _up_to(periods, until)
    has_any_intervals = any(has_intervals(state) for state in periods.states if state.statistics)
    rules = CheckRules(
        None, require_min_support(min_support), has_any_intervals if confident is None else confident
    )
    model = periods.only_current_model if model is None else model
    name = one_of("model", model, periods.models) if periods.models else str(model or "the model")
    earlier = None if reference is None else reference_window(periods, reference)
    context = MonitorContext(
        periods, name, last, earlier, rules, _retired(retired), needs_intervals=bool(confident)
    )

    checkers = [monitor_for(constraint, context) for constraint in constraints if periods.models]
    estimated = [checker for checker in checkers if isinstance(checker, MetricMonitor | DriftMonitor)]
    among = max(sum(_count_of(checker.checked()) for checker in estimated), 1) if rules.confident else None
    judgements = [judge_constraint(checker, at_least, among) for checker in checkers]
    is_judged = len(checkers) == len(constraints) and all(
        judgement.outcome.status != NOT_JUDGED for judgement in judgements
    )
    needs_earlier = len(checkers) < len(constraints) or any(
        judgement.needs_earlier for judgement in judgements
    )
    if has_rows := _rows_are_present(context, checkers):
        presence = judge_constraint(has_rows, at_least, None)
        if presence.outcome.status not in (HOLDS, NOT_JUDGED):
            judgements.insert(0, presence)
    outcomes, checkers = (
        [judgement.outcome for judgement in judgements],
        [judgement.checker for judgement in judgements],
    )
    checked = [judgement.checked for judgement in judgements]

    ok = False if any(outcome.status == ALARM for outcome in outcomes) else True if is_judged else None
    absences = [*filter(None, map(why_latest_skipped, checkers, checked)), *_absences(context, checkers)]
    notes = list(_notes(context, checkers))
    all_hold = bool(outcomes) and all(outcome.status == HOLDS for outcome in outcomes)
    headline = _headline(name, ok, all_hold and not absences)
    calendar = periods.calendar
    settings = HealthSettings(
        name,
        [constraint.text for constraint in constraints],
        periods.step.name(context.latest),
        earlier and (calendar.name(earlier.first), calendar.name(earlier.after)),
        last,
        int(at_least),
        rules.confident,
        rules.min_support,
        context.retired,
    )
    frames = {
        "constraints": STATUSES.from_rows(outcome._asdict() for outcome in outcomes),
        "checks": _checks(checked, name),
    }
    explanation = " ".join([*_reasons(outcomes), *absences])
    is_healthy = bool(ok and all_hold and not absences)
    return Health(
        settings, frames, periods, ok, is_healthy, headline, explanation, notes, needs_earlier, periods.spark
    )


def latest_not_in_future(calendar: Calendar, numbers: Sequence[int]) -> int:
    """The last of these ascending periods, ignoring future ones, which come from mistyped dates."""
    tomorrow = calendar.number_at(datetime.now(timezone.utc) + timedelta(days=1))
    return max((number for number in numbers if number <= tomorrow), default=numbers[-1])


def _retired(names: object) -> tuple[str, ...]:
    listed = () if names is None else names if isinstance(names, list | tuple) else [names]
    if not all(isinstance(name, str) and "=" in name for name in listed):
        raise SparkEvalError(f"retired must name slices, as in ['country=XX'], not {names!r}.")
    return tuple(map(str, listed))


def _up_to(periods: Periods, until: Moment) -> Periods:
    """The periods before `until`. Later ones remain available to the reference."""
    calendar = periods.calendar
    after = periods.asked_until if until is None else calendar.boundary(until, "until")
    after = (
        latest_not_in_future(calendar, [state.number for state in periods.states]) + 1
        if after is None
        else after
    )
    states = tuple(state for state in periods.states if state.number < after)
    apart = (*periods.reference_only, *periods.states[len(states) :])
    if not states:
        raise SparkEvalError(
            f"until is {until}, but the first period is {calendar.name(periods.states[0].number)}."
        )
    return replace(periods, states=states, reference_only=apart, asked_until=after)


def _rows_are_present(
    context: MonitorContext, checkers: Sequence[ConstraintMonitor]
) -> ConstraintMonitor | None:
    """The implicit `rows > 0` constraint. It judges single periods, since a long window would hide a stop."""
    periods = context.periods
    if periods.is_view and periods.states[-1].number < context.after - 1:
        periods = replace(periods, step=periods.calendar)
    elif any(map(_sets_fewest_rows, checkers)):
        return None
    return RowCountMonitor(_HAS_ROWS, replace(context, periods=replace(periods, length=1)))


def _sets_fewest_rows(checker: ConstraintMonitor) -> bool:
    is_overall_floor = checker.constraint.is_floor and not checker.constraint.scope.columns
    return isinstance(checker, RowCountMonitor) and not checker.needs_labels and is_overall_floor


def _count_of(checked: Checked) -> int:
    return max((int(check.judged.sum()) for _, check in checked if check is not None), default=0)


def _checks(checked: Sequence[Checked], model: str) -> pd.DataFrame:
    frames = [
        check.frame().assign(period=window.name)
        for window_checks in checked
        for window, check in window_checks[::-1]
        if check
    ]
    rows = pd.concat(frames, ignore_index=True) if frames else PERIOD_CHECKS.from_rows()
    return PERIOD_CHECKS.from_columns(rows[rows["model"] == model])


def _headline(model: str, ok: bool | None, is_healthy: bool) -> Headline:
    if ok is None:
        return Headline("", model, "cannot be judged yet")
    if is_healthy:
        return Headline("", model, "is healthy")
    return Headline("No alarm for" if ok else "Alarm for", model, "")


def _reasons(outcomes: Sequence[ConstraintStatus]) -> list[str]:
    """The sentences of the reason: only the alarms if there are any, and otherwise whatever does not hold
    first.
    """
    if alarms := [outcome.reason for outcome in outcomes if outcome.status == ALARM]:
        return alarms
    holding = [outcome for outcome in outcomes if outcome.status == HOLDS]
    reasons = [outcome.reason for outcome in outcomes if outcome.status != HOLDS]
    if len(holding) == 1:
        return [*reasons, holding[0].reason]
    if holding:
        periods = join_and(sorted({str(outcome.period) for outcome in holding}))
        which = f"the other {len(holding)}" if reasons else f"all {len(holding)}" if holding[2:] else "both"
        reasons.append(f"It meets {which} constraints, as last judged in {periods}.")
    return reasons or ["No constraint was given, so only the presence of rows was checked."]


def _absences(context: MonitorContext, checkers: Sequence[ConstraintMonitor]) -> Iterator[str]:
    """Sentences on periods, rows or labels that are missing.

    With any of these, a model is not called healthy.
    """
    calendar, states = context.periods.calendar, _periods_examined(context, checkers)
    if missing := [number for number, state in states.items() if state is None]:
        yield f"Missing: {calendar.listed(missing)}."
    stored = list(filter(None, states.values()))
    ended = [state for state in stored if state.as_of >= calendar.start(state.number + 1)]
    if empty := [state.number for state in ended if not state.rows(context.model)[0]]:
        yield f"Empty: {calendar.listed(empty)}."
    dropped = {
        state.number: state.statistics.dropped
        for state in stored
        if state.statistics and state.statistics.dropped
    }
    if causes := sum(map(Counter, dropped.values()), Counter[str]()):
        rows = counted(causes.total(), "row")
        yield f"Left out of {calendar.listed(list(dropped))}: {rows} ({join_and(list(causes))})."
    if any(checker.needs_labels for checker in checkers):
        with_rows = [state for state in ended if state.rows(context.model)[0] and not state.provisional]
        if unlabelled := [state.number for state in with_rows if not state.rows(context.model)[1]]:
            yield f"Final, but with no labels: {calendar.listed(unlabelled)}."
        if overdue := [state.number for state in stored if context.is_overdue(state)]:
            yield f"The labels of {calendar.listed(overdue)} are due by now: evaluate again to judge them."


def _notes(context: MonitorContext, checkers: Sequence[ConstraintMonitor]) -> Iterator[str]:
    if any(checker.needs_labels for checker in checkers):
        yield from _on_labels(context, list(filter(None, _periods_examined(context, checkers).values())))
    yield from _on_reference(context, [checker for checker in checkers if checker.has_reference])


def _on_labels(context: MonitorContext, states: Sequence[PeriodState]) -> Iterator[str]:
    calendar = context.periods.calendar
    if waiting := [state.number for state in states if state.provisional and not context.is_overdue(state)]:
        yield f"Labels may still come for {calendar.listed(waiting)}: only what needs none is judged."
    counts = {state.number: state.rows(context.model) for state in states if not state.provisional}
    if partly := {
        number: period_counts
        for number, period_counts in counts.items()
        if 0 < period_counts[1] < period_counts[0]
    }:
        rows, labelled = map(sum, zip(*partly.values(), strict=True))
        yield (
            f"In {calendar.listed(list(partly))}, {labelled:,} of {rows:,} rows have a label. What needs "
            "labels is judged on those, which may not stand for the rest."
        )


def _on_reference(context: MonitorContext, checkers: Sequence[ConstraintMonitor]) -> Iterator[str]:
    reference, calendar = context.reference, context.periods.calendar
    if reference is None or not checkers:
        return
    if missing := reference.missing:
        yield f"The reference lacks {calendar.listed(missing)}: no period is stored there."
    judged = {state.number for checker in checkers for window in checker.windows for state in window.states}
    if shared := [state.number for state in reference.states if state.number in judged]:
        yield f"The reference holds {calendar.listed(shared)}, so those rows are compared with themselves."
    early = [state.number for state in reference.states if state.provisional]
    if early and any(checker.needs_labels for checker in checkers):
        yield f"The reference leaves out {calendar.listed(early)} where labels count, as they may still come."


def _periods_examined(
    context: MonitorContext, checkers: Sequence[ConstraintMonitor]
) -> dict[int, PeriodState | None]:
    """By number, the periods from the earliest that any constraint looked at. None for a missing period."""
    periods, states = context.periods, {state.number: state for state in context.periods.states}
    firsts = [window.first for checker in checkers for window in checker.windows]
    first = min([window_at(periods, context.latest - context.last + 1).first, *firsts])
    if any(checker.needs_labels and not checker.windows for checker in checkers):
        first = periods.states[0].number
    return {
        number: states.get(number) for number in range(max(first, periods.states[0].number), context.after)
    }
