"""How one constraint stands after its checks in the latest periods, in a word and in a sentence."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spark_eval.core.errors import counted
from spark_eval.decisions.selection.checks import ConstraintCheck
from spark_eval.decisions.selection.tables import FAILED, INSUFFICIENT, PASSED
from spark_eval.monitoring.health import ALARM, HOLDS, NOT_JUDGED, WARNING, WITHIN_NOISE
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.watches.base import Checked, Watch
from spark_eval.monitoring.watches.counts import DriftWatch


class Standing(NamedTuple):
    constraint: str
    status: str
    period: str | None
    failures: int
    periods: int
    reason: str


MOST_SKIPPED = 14


def reaching_back(watch: Watch) -> tuple[Watch, Checked]:
    """A period in which the value is null neither counts toward `last` nor clears an alarm."""
    checked = watch.checked()
    if all(_says_something(check) for _, check in checked) or len(checked) < watch.scene.last:
        return watch, checked
    further = replace(watch, further=MOST_SKIPPED).checked()
    telling = [at for at, (_, check) in enumerate(further) if _says_something(check)][: watch.scene.last]
    count = max([len(checked), *(at + 1 for at in telling)])
    return replace(watch, further=count - len(checked)), further[:count]


def skipped_in(watch: Watch, checked: Checked) -> str | None:
    """Why the latest period was passed over for an earlier one."""
    says = [_says_something(check) for _, check in checked]
    return _why_not_judged(watch, checked) if any(says) and not says[0] else None


def standing_of(watch: Watch, checked: Checked, at_least: int) -> Standing:
    text = watch.constraint.text
    judged = [(window, check) for window, check in checked if check and _says_something(check)]
    if not judged:
        return Standing(text, NOT_JUDGED, None, 0, 0, _why_not_judged(watch, checked))
    (window, latest), failures = judged[0], sum(bool(check.failed[0]) for _, check in judged)
    status, reason = _in_latest(window, latest)
    if status == ALARM and isinstance(watch, DriftWatch) and (note := latest.found_values.notes[0, 0]):
        reason += f" {note[0].upper()}{note[1:]}."
    if status == ALARM and watch.scene.last > 1:
        reason += f" It fails in {failures:,} of the last {counted(len(judged), 'period')} judged"
        reason += "." if failures >= at_least else f", and an alarm takes {at_least:,}."
        status = ALARM if failures >= at_least else WARNING
    return Standing(text, status, window.name, failures, len(judged), reason)


def _says_something(check: ConstraintCheck | None) -> bool:
    return check is not None and bool(
        np.isin(check.status[0], [PASSED, FAILED]).any() or _are_open(check).any()
    )


def _are_open(check: ConstraintCheck) -> np.ndarray:
    """The places whose interval spans the limit."""
    return (check.status[0] == INSUFFICIENT) & ~np.isnan(check.lower[0] + check.upper[0] + check.margins[0])


def _in_latest(window: Window, check: ConstraintCheck) -> tuple[str, str]:
    on = f" in {window.name}"
    if check.failed[0]:
        return ALARM, check.objection(0, on)
    is_unsure = check.status[0] == INSUFFICIENT
    beyond = np.flatnonzero(is_unsure & (check.margins[0] < 0))
    if len(beyond):
        place = int(beyond[np.argmin(check.margins[0, beyond])])
        return (
            WITHIN_NOISE,
            f"Misses '{check.constraint}'{on}, but not beyond doubt: {check.finding(0, place)}.",
        )
    reason = f"Meets '{check.constraint}'{on}"
    if unchecked := int(np.sum((is_unsure & np.isnan(check.margins[0])) | ~check.judged)):
        places = "classes" if check.constraint.for_each_class else "slices"
        reason += f", where it can be checked: {unchecked:,} of {len(check.judged):,} {places} cannot"
    return HOLDS, f"{reason}."


def _why_not_judged(watch: Watch, checked: Checked) -> str:
    subject = f"'{watch.constraint}'"
    if not checked:
        needs = "is final and has labels" if watch.needs_labels else "has ended with rows"
        return f"{subject} is not judged: no period {needs} yet."
    window, check = checked[0]
    if check is None:
        return f"Cannot judge {subject}: what it names has no rows in {window.name}, or in the reference."
    return check.objection(0, f" in {window.name}", "Cannot judge")
