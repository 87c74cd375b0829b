"""monitor(): whether a model still meets its constraints in the latest periods."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pandas as pd

from spark_eval.core.arguments import require_flag, require_min_support, whole_number
from spark_eval.core.calendars import Calendar, Moment
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import one_of
from spark_eval.core.wording import series
from spark_eval.decisions.grammar import parse_constraint, parse_constraints
from spark_eval.decisions.selection.checks import CheckRules
from spark_eval.decisions.selection.verdicts import Headline
from spark_eval.monitoring.caveats import absences_in, notes_on
from spark_eval.monitoring.gaps import has_intervals
from spark_eval.monitoring.health import (
    ALARM,
    HOLDS,
    IS_HEALTHY,
    NOT_JUDGED,
    PERIOD_CHECKS,
    STANDINGS,
    Health,
    HealthSettings,
)
from spark_eval.monitoring.periods import Periods, Reference, reference_window
from spark_eval.monitoring.scene import Scene
from spark_eval.monitoring.standing import Standing, judged, skipped_in
from spark_eval.monitoring.watches.base import Checked, Watch
from spark_eval.monitoring.watches.choice import watch_of
from spark_eval.monitoring.watches.counts import DriftWatch, RowsWatch
from spark_eval.monitoring.watches.metrics import MetricWatch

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
    scene = Scene(periods, name, last, earlier, rules, _retired(retired), needs_intervals=bool(confident))

    watches = [watch_of(constraint, scene) for constraint in constraints if periods.models]
    estimated = [watch for watch in watches if isinstance(watch, MetricWatch | DriftWatch)]
    among = max(sum(_count_of(watch.checked()) for watch in estimated), 1) if rules.confident else None
    judgements = [judged(watch, at_least, among) for watch in watches]
    is_judged = len(watches) == len(constraints) and all(
        one.standing.status != NOT_JUDGED for one in judgements
    )
    needs_earlier = len(watches) < len(constraints) or any(one.needs_earlier for one in judgements)
    if has_rows := _presence(scene, watches):
        presence = judged(has_rows, at_least, None)
        if presence.standing.status not in (HOLDS, NOT_JUDGED):
            judgements.insert(0, presence)
    standings, watches = [one.standing for one in judgements], [one.watch for one in judgements]
    checked = [one.checked for one in judgements]

    ok = False if any(standing.status == ALARM for standing in standings) else True if is_judged else None
    absences = [*filter(None, map(skipped_in, watches, checked)), *absences_in(scene, watches)]
    notes = list(notes_on(scene, watches))
    all_hold = bool(standings) and all(standing.status == HOLDS for standing in standings)
    headline = _headline(name, ok, all_hold and not absences)
    calendar = periods.calendar
    settings = HealthSettings(
        name,
        [constraint.text for constraint in constraints],
        periods.step.name(scene.latest),
        earlier and (calendar.name(earlier.first), calendar.name(earlier.after)),
        last,
        int(at_least),
        rules.confident,
        rules.min_support,
        scene.retired,
    )
    frames = {
        "constraints": STANDINGS.from_rows(one._asdict() for one in standings),
        "checks": _checks(checked, name),
    }
    reason = " ".join([f"{headline}.", *_reasons(standings), *absences])
    return Health(settings, frames, periods, ok, headline, reason, notes, needs_earlier)


def latest_real(calendar: Calendar, numbers: Sequence[int]) -> int:
    """Of periods in rising order. One in the future, as from a mistyped date, must not hide the others."""
    tomorrow = calendar.number_at(datetime.now(timezone.utc) + timedelta(days=1))
    return max((number for number in numbers if number <= tomorrow), default=numbers[-1])


def _retired(names: object) -> tuple[str, ...]:
    listed = () if names is None else names if isinstance(names, list | tuple) else [names]
    if not all(isinstance(name, str) and "=" in name for name in listed):
        raise SparkEvalError(f"retired must name slices, as in ['country=XX'], not {names!r}.")
    return tuple(map(str, listed))


def _up_to(periods: Periods, until: Moment) -> Periods:
    """With the later periods set apart."""
    calendar = periods.calendar
    after = periods.asked_until if until is None else calendar.boundary(until, "until")
    after = latest_real(calendar, [state.number for state in periods.states]) + 1 if after is None else after
    states = tuple(state for state in periods.states if state.number < after)
    apart = (*periods.apart, *periods.states[len(states) :])
    if not states:
        raise SparkEvalError(
            f"until is {until}, but the first period is {calendar.name(periods.states[0].number)}."
        )
    return replace(periods, states=states, apart=apart, asked_until=after)


def _presence(scene: Scene, watches: Sequence[Watch]) -> Watch | None:
    """The constraint that goes without saying. A long window must not hide that periods have stopped."""
    periods = scene.periods
    if periods.is_view and periods.states[-1].number < scene.after - 1:
        periods = replace(periods, step=periods.calendar)
    elif any(map(_sets_fewest_rows, watches)):
        return None
    return RowsWatch(_HAS_ROWS, replace(scene, periods=replace(periods, length=1)))


def _sets_fewest_rows(watch: Watch) -> bool:
    is_overall_floor = watch.constraint.is_floor and not watch.constraint.scope.columns
    return isinstance(watch, RowsWatch) and not watch.needs_labels and is_overall_floor


def _count_of(checked: Checked) -> int:
    return max((int(check.judged.sum()) for _, check in checked if check is not None), default=0)


def _checks(checked: Sequence[Checked], model: str) -> pd.DataFrame:
    frames = [
        check.frame().assign(period=window.name) for own in checked for window, check in own[::-1] if check
    ]
    rows = pd.concat(frames, ignore_index=True) if frames else PERIOD_CHECKS.from_rows()
    return PERIOD_CHECKS.from_columns(rows[rows["model"] == model])


def _headline(model: str, ok: bool | None, is_healthy: bool) -> Headline:
    if ok is None:
        return Headline("", model, "cannot be judged yet")
    if is_healthy:
        return Headline("", model, IS_HEALTHY)
    return Headline("No alarm for" if ok else "Alarm for", model, "")


def _reasons(standings: Sequence[Standing]) -> list[str]:
    """Alarms stand alone. Otherwise, whatever is short of holding comes first."""
    if alarms := [standing.reason for standing in standings if standing.status == ALARM]:
        return alarms
    holding = [standing for standing in standings if standing.status == HOLDS]
    reasons = [standing.reason for standing in standings if standing.status != HOLDS]
    if len(holding) == 1:
        return [*reasons, holding[0].reason]
    if holding:
        periods = series(sorted({str(standing.period) for standing in holding}))
        which = f"the other {len(holding)}" if reasons else f"all {len(holding)}" if holding[2:] else "both"
        reasons.append(f"It meets {which} constraints, as last judged in {periods}.")
    return reasons or ["No constraint was given, so only the presence of rows was checked."]
