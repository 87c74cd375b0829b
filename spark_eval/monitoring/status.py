"""A constraint's status after its checks in the latest periods, as a word and a sentence."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from spark_eval.base.errors import counted
from spark_eval.decisions.checks import FAILED, INSUFFICIENT, PASSED, ConstraintCheck
from spark_eval.evaluation.slices import slice_name
from spark_eval.monitoring.constraint_monitor import Checked, ConstraintMonitor, Place
from spark_eval.monitoring.count_monitors import DriftMonitor
from spark_eval.monitoring.state import Window

_MAX_REASONS = 3
ALARM, WARNING, WITHIN_NOISE, HOLDS, NOT_JUDGED = "alarm", "warning", "within_noise", "holds", "not_judged"


class ConstraintStatus(NamedTuple):
    constraint: str
    status: str
    period: str | None
    failures: int
    periods: int
    reason: str


class Judgement(NamedTuple):
    """`checker` and `checked` cover all the periods that the outcome depends on."""

    outcome: ConstraintStatus
    checker: ConstraintMonitor
    checked: Checked
    needs_earlier: bool  # whether periods before the first one given could change the outcome


def judge_constraint(checker: ConstraintMonitor, at_least: int, among: int | None) -> Judgement:
    """An alarm remains, however old, until a later value of the same slice and class meets the limit."""
    last = checker.context.last
    while True:
        checked = checker.checked(among)
        with_outcome = [index for index, (_, check) in enumerate(checked) if _has_outcome(check)]
        origin, is_settled = _uncleared_alarm(checker, checked, with_outcome, at_least)
        is_settled = is_settled and len(with_outcome) >= last
        if is_settled or len(checked) < last + checker.further:
            break
        checker = replace(checker, further=4 * len(checked))
    count = max([min(last, len(checked)), *(index + 1 for index in with_outcome[:last])])
    shown = checked[:count] + ([] if origin is None or origin[0] < count else [checked[origin[0]]])
    outcome = _status_in_latest(checker, checked[:count], at_least)
    if origin is not None and outcome.status != ALARM:
        (window, check), places = checked[origin[0]], origin[1]
        assert check is not None
        alone = replace(check, status=np.where(places, check.status, PASSED))
        reason = f"{alone.why_not_met(0, f' in {window.name}')} No later period shows that it is met again."
        outcome = outcome._replace(status=ALARM, period=window.name, reason=reason)
    missing = checker.missing_inputs(checked)
    if missing.reasons:
        more = len(missing.reasons) - _MAX_REASONS
        reasons = [*missing.reasons[:_MAX_REASONS], *[f"The same goes for {more:,} more."] * (more > 0)]
        opening = (
            outcome.reason if outcome.status == ALARM else f"'{checker.constraint}' cannot be relied on."
        )
        outcome = outcome._replace(status=ALARM, reason=" ".join([opening, *reasons]))
    needs_earlier = missing.needs_earlier or not is_settled
    return Judgement(outcome, replace(checker, further=max(count - last, 0)), shown, needs_earlier)


def _uncleared_alarm(
    checker: ConstraintMonitor, checked: Checked, with_outcome: list[int], at_least: int
) -> tuple[tuple[int, np.ndarray] | None, bool]:
    """The latest alarm that no later period has cleared, and whether earlier periods cannot change that
    answer.

    The alarm is given as its index in `checked` and a mask of its failing slices and classes.
    """
    met: set[Place] = set()
    unmet: set[Place] = set()
    checks = [(index, *checked[index]) for index in with_outcome]
    retired = {
        slice_name(checker.slicing, values) for values in checker.context.retired_among(checker.slicing)
    }
    for position, (index, window, check) in enumerate(checks):
        assert check is not None
        places = list(zip(check.metric_values.slices, check.metric_values.classes, strict=True))
        is_open = np.array([place not in met and place[0] not in retired for place in places], dtype=bool)
        if (failing := is_open & (check.status[0] == FAILED)).any():
            recent = checks[position : position + checker.context.last]
            if (
                sum(bool(recent_check and recent_check.failed[0]) for _, _, recent_check in recent)
                >= at_least
            ):
                return (index, failing), True
        met.update(compress(places, checker.meets(window, check)))
        unmet.update(compress(places, is_open & check.judged & ~np.isnan(check.margins[0])))
    earlier = checker.places_with_values(checked[-1][0].first) if checked else set()
    return None, met.issuperset(unmet | earlier)


def why_latest_skipped(checker: ConstraintMonitor, checked: Checked) -> str | None:
    """A sentence on why the latest period was not judged, if an earlier one was judged instead."""
    says = [_has_outcome(check) for _, check in checked]
    return _why_not_judged(checker, checked) if any(says) and not says[0] else None


def _status_in_latest(checker: ConstraintMonitor, checked: Checked, at_least: int) -> ConstraintStatus:
    """The status from the `last` periods. One in which the value is null does not count toward them."""
    text = checker.constraint.text
    with_outcome = [(window, check) for window, check in checked if check and _has_outcome(check)]
    if not with_outcome:
        return ConstraintStatus(text, NOT_JUDGED, None, 0, 0, _why_not_judged(checker, checked))
    (window, latest), failures = with_outcome[0], sum(bool(check.failed[0]) for _, check in with_outcome)
    status, reason = _outcome_of(window, latest)
    if status != HOLDS and isinstance(checker, DriftMonitor) and (note := latest.metric_values.notes[0, 0]):
        reason += f" {note[0].upper()}{note[1:]}."
    if status == ALARM and checker.context.last > 1:
        reason += f" It fails in {failures:,} of the last {counted(len(with_outcome), 'period')} judged"
        reason += "." if failures >= at_least else f", and an alarm takes {at_least:,}."
        status = ALARM if failures >= at_least else WARNING
    return ConstraintStatus(text, status, window.name, failures, len(with_outcome), reason)


def _has_outcome(check: ConstraintCheck | None) -> bool:
    return check is not None and bool(
        np.isin(check.status[0], [PASSED, FAILED]).any() or _spans_bound(check).any()
    )


def _spans_bound(check: ConstraintCheck) -> np.ndarray:
    """A mask of the slices and classes whose interval contains the bound."""
    return (check.status[0] == INSUFFICIENT) & ~np.isnan(check.lower[0] + check.upper[0] + check.margins[0])


def _outcome_of(window: Window, check: ConstraintCheck) -> tuple[str, str]:
    on = f" in {window.name}"
    if check.failed[0]:
        return ALARM, check.why_not_met(0, on)
    is_unsure = check.status[0] == INSUFFICIENT
    beyond = np.flatnonzero(is_unsure & (check.margins[0] < 0))
    if len(beyond):
        place = int(beyond[np.argmin(check.margins[0, beyond])])
        return (
            WITHIN_NOISE,
            f"Misses '{check.constraint}'{on}, but not beyond doubt: {check.describe(0, place)}.",
        )
    reason = f"Meets '{check.constraint}'{on}"
    if check.is_by_value:
        reason += " by its value, since the metric has no interval"
    if unchecked := int(np.sum((is_unsure & np.isnan(check.margins[0])) | ~check.judged)):
        places = "classes" if check.constraint.for_each_class else "slices"
        reason += f", where it can be checked: {unchecked:,} of {len(check.judged):,} {places} cannot"
    return HOLDS, f"{reason}."


def _why_not_judged(checker: ConstraintMonitor, checked: Checked) -> str:
    subject = f"'{checker.constraint}'"
    if not checked:
        needs = "is final and has labels" if checker.needs_labels else "has ended with rows"
        return f"{subject} is not judged: no period {needs} yet."
    window, check = checked[0]
    if check is None:
        return f"Cannot judge {subject}: what it names has no rows in {window.name}, or in the reference."
    return check.why_not_met(0, f" in {window.name}", "Cannot judge")
