"""How one constraint stands after its checks in the latest periods, in a word and in a sentence."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from spark_eval.core.errors import counted
from spark_eval.decisions.selection.checks import BY_VALUE, ConstraintCheck
from spark_eval.decisions.selection.tables import FAILED, INSUFFICIENT, PASSED
from spark_eval.evaluation.slices import slice_name
from spark_eval.monitoring.health import ALARM, HOLDS, NOT_JUDGED, WARNING, WITHIN_NOISE
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.watches.base import Checked, Place, Watch
from spark_eval.monitoring.watches.counts import DriftWatch

_MOST_REASONS = 3


class Standing(NamedTuple):
    constraint: str
    status: str
    period: str | None
    failures: int
    periods: int
    reason: str


class Judgement(NamedTuple):
    """`watch` and `checked` reach back as far as the standing rests on."""

    standing: Standing
    watch: Watch
    checked: Checked
    needs_earlier: bool  # whether periods before the first one could change it


def judged(watch: Watch, at_least: int, among: int | None) -> Judgement:
    """An alarm stands, however old, until a later value at its slice and class meets the limit."""
    last = watch.scene.last
    while True:
        checked = watch.checked(among)
        telling = [at for at, (_, check) in enumerate(checked) if _says_something(check)]
        origin, is_settled = _standing_alarm(watch, checked, telling, at_least)
        is_settled = is_settled and len(telling) >= last
        if is_settled or len(checked) < last + watch.further:
            break
        watch = replace(watch, further=4 * len(checked))
    count = max([min(last, len(checked)), *(at + 1 for at in telling[:last])])
    shown = checked[:count] + ([] if origin is None or origin[0] < count else [checked[origin[0]]])
    standing = _latest_standing(watch, checked[:count], at_least)
    if origin is not None and standing.status != ALARM:
        (window, check), places = checked[origin[0]], origin[1]
        assert check is not None
        alone = replace(check, status=np.where(places, check.status, PASSED))
        reason = f"{alone.objection(0, f' in {window.name}')} No later period shows that it is met again."
        standing = standing._replace(status=ALARM, period=window.name, reason=reason)
    missing = watch.missing_inputs(checked)
    if missing.reasons:
        more = len(missing.reasons) - _MOST_REASONS
        reasons = [*missing.reasons[:_MOST_REASONS], *[f"The same goes for {more:,} more."] * (more > 0)]
        opening = (
            standing.reason if standing.status == ALARM else f"'{watch.constraint}' cannot be relied on."
        )
        standing = standing._replace(status=ALARM, reason=" ".join([opening, *reasons]))
    needs_earlier = missing.needs_earlier or not is_settled
    return Judgement(standing, replace(watch, further=max(count - last, 0)), shown, needs_earlier)


def _standing_alarm(
    watch: Watch, checked: Checked, telling: list[int], at_least: int
) -> tuple[tuple[int, np.ndarray] | None, bool]:
    """The latest alarm that nothing has cleared, with its places, and whether that answer is final."""
    met: set[Place] = set()
    unmet: set[Place] = set()
    checks = [(at, *checked[at]) for at in telling]
    retired = {slice_name(watch.slicing, values) for values in watch.scene.retired_among(watch.slicing)}
    for position, (at, window, check) in enumerate(checks):
        assert check is not None
        places = list(zip(check.found_values.slices, check.found_values.classes, strict=True))
        is_open = np.array([place not in met and place[0] not in retired for place in places], dtype=bool)
        if (failing := is_open & (check.status[0] == FAILED)).any():
            recent = checks[position : position + watch.scene.last]
            if sum(bool(one and one.failed[0]) for _, _, one in recent) >= at_least:
                return (at, failing), True
        met.update(compress(places, watch.meets(window, check)))
        unmet.update(compress(places, is_open & check.judged & ~np.isnan(check.margins[0])))
    earlier = watch.places_with_values(checked[-1][0].first) if checked else set()
    return None, met.issuperset(unmet | earlier)


def skipped_in(watch: Watch, checked: Checked) -> str | None:
    """Why the latest period was passed over for an earlier one."""
    says = [_says_something(check) for _, check in checked]
    return _why_not_judged(watch, checked) if any(says) and not says[0] else None


def _latest_standing(watch: Watch, checked: Checked, at_least: int) -> Standing:
    """A period in which the value is null does not count toward `last`."""
    text = watch.constraint.text
    telling = [(window, check) for window, check in checked if check and _says_something(check)]
    if not telling:
        return Standing(text, NOT_JUDGED, None, 0, 0, _why_not_judged(watch, checked))
    (window, latest), failures = telling[0], sum(bool(check.failed[0]) for _, check in telling)
    status, reason = _in_latest(window, latest)
    if status != HOLDS and isinstance(watch, DriftWatch) and (note := latest.found_values.notes[0, 0]):
        reason += f" {note[0].upper()}{note[1:]}."
    if status == ALARM and watch.scene.last > 1:
        reason += f" It fails in {failures:,} of the last {counted(len(telling), 'period')} judged"
        reason += "." if failures >= at_least else f", and an alarm takes {at_least:,}."
        status = ALARM if failures >= at_least else WARNING
    return Standing(text, status, window.name, failures, len(telling), reason)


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
    if (check.notes[0] == BY_VALUE).any():
        reason += " by its value, since the metric has no interval"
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
