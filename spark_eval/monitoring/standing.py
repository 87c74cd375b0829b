"""How one constraint stands after its checks in the latest periods, in a word and in a sentence."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from spark_eval.core.errors import counted
from spark_eval.decisions.selection.checks import ConstraintCheck
from spark_eval.decisions.selection.tables import FAILED, INSUFFICIENT, PASSED
from spark_eval.monitoring.health import ALARM, HOLDS, NOT_JUDGED, WARNING, WITHIN_NOISE
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.watch import Checked, Watch


class Standing(NamedTuple):
    constraint: str
    status: str
    period: str | None
    failures: int
    periods: int
    reason: str


def standing_of(watch: Watch, checked: Checked, at_least: int) -> Standing:
    text = watch.constraint.text
    judged = [(window, check) for window, check in checked if check is not None and _says_something(check)]
    if not judged:
        return Standing(text, NOT_JUDGED, None, 0, 0, _why_not_judged(watch, checked))
    (window, latest), failures = judged[0], sum(bool(check.failed[0]) for _, check in judged)
    status, reason = _in_latest(window, latest)
    if status == ALARM and watch.scene.last > 1:
        reason += f" It fails in {failures:,} of the last {counted(len(judged), 'period')} judged"
        reason += "." if failures >= at_least else f", and an alarm takes {at_least:,}."
        status = ALARM if failures >= at_least else WARNING
    return Standing(text, status, window.name, failures, len(judged), reason)


def _says_something(check: ConstraintCheck) -> bool:
    return bool(np.isin(check.status[0], [PASSED, FAILED]).any() or _are_open(check).any())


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
        reason += f", where it can be checked: {unchecked:,} of {len(check.judged):,} slices cannot"
    return HOLDS, f"{reason}."


def _why_not_judged(watch: Watch, checked: Checked) -> str:
    subject = f"'{watch.constraint}'"
    if not checked:
        needs = "is final and has labels" if watch.needs_labels else "has ended with rows"
        return f"{subject} is not judged: no period {needs} yet."
    window, check = checked[0]
    if check is None:
        return f"{subject} is not judged: what it names has no rows in {window.name}, or in the reference."
    return check.objection(0, f" in {window.name}", "Cannot judge")
