"""What the periods that were judged lack, and what else a reader of their health should know."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from spark_eval.core.errors import counted
from spark_eval.core.wording import series
from spark_eval.monitoring.periods import window_at
from spark_eval.monitoring.scene import Scene
from spark_eval.monitoring.state import PeriodState
from spark_eval.monitoring.watches.base import Watch


def absences_in(scene: Scene, watches: Sequence[Watch]) -> Iterator[str]:
    """With any of these, a model is not called healthy."""
    calendar, states = scene.periods.calendar, _looked_at(scene, watches)
    if missing := [number for number, state in states.items() if state is None]:
        yield f"Missing: {calendar.listed(missing)}."
    stored = list(filter(None, states.values()))
    ended = [state for state in stored if state.as_of >= calendar.start(state.number + 1)]
    if empty := [state.number for state in ended if not state.rows(scene.model)[0]]:
        yield f"Empty: {calendar.listed(empty)}."
    dropped = {
        one.number: one.statistics.dropped for one in stored if one.statistics and one.statistics.dropped
    }
    if causes := sum(map(Counter, dropped.values()), Counter[str]()):
        rows = counted(causes.total(), "row")
        yield f"Left out of {calendar.listed(list(dropped))}: {rows} ({series(list(causes))})."
    if any(watch.needs_labels for watch in watches):
        with_rows = [state for state in ended if state.rows(scene.model)[0] and not state.provisional]
        if unlabelled := [state.number for state in with_rows if not state.rows(scene.model)[1]]:
            yield f"Final, but with no labels: {calendar.listed(unlabelled)}."
        if overdue := [state.number for state in stored if scene.is_overdue(state)]:
            yield f"The labels of {calendar.listed(overdue)} are due by now: evaluate again to judge them."


def notes_on(scene: Scene, watches: Sequence[Watch]) -> Iterator[str]:
    if any(watch.needs_labels for watch in watches):
        yield from _on_labels(scene, list(filter(None, _looked_at(scene, watches).values())))
    yield from _on_reference(scene, [watch for watch in watches if watch.has_reference])


def _on_labels(scene: Scene, states: Sequence[PeriodState]) -> Iterator[str]:
    calendar = scene.periods.calendar
    if waiting := [state.number for state in states if state.provisional and not scene.is_overdue(state)]:
        yield f"Labels may still come for {calendar.listed(waiting)}: only what needs none is judged."
    counts = {state.number: state.rows(scene.model) for state in states if not state.provisional}
    if partly := {number: own for number, own in counts.items() if 0 < own[1] < own[0]}:
        rows, labelled = map(sum, zip(*partly.values(), strict=True))
        yield (
            f"In {calendar.listed(list(partly))}, {labelled:,} of {rows:,} rows have a label. What needs "
            "labels is judged on those, which may not stand for the rest."
        )


def _on_reference(scene: Scene, watches: Sequence[Watch]) -> Iterator[str]:
    reference, calendar = scene.reference, scene.periods.calendar
    if reference is None or not watches:
        return
    if missing := reference.missing:
        yield f"The reference lacks {calendar.listed(missing)}: no period is stored there."
    judged = {state.number for watch in watches for window in watch.windows for state in window.states}
    if shared := [state.number for state in reference.states if state.number in judged]:
        yield f"The reference holds {calendar.listed(shared)}, so those rows are compared with themselves."
    early = [state.number for state in reference.states if state.provisional]
    if early and any(watch.needs_labels for watch in watches):
        yield f"The reference leaves out {calendar.listed(early)} where labels count, as they may still come."


def _looked_at(scene: Scene, watches: Sequence[Watch]) -> dict[int, PeriodState | None]:
    """From the earliest period that a constraint reached back to. None is one that is missing."""
    periods, states = scene.periods, {state.number: state for state in scene.periods.states}
    firsts = [window.first for watch in watches for window in watch.windows]
    first = min([window_at(periods, scene.latest - scene.last + 1).first, *firsts])
    if any(watch.needs_labels and not watch.windows for watch in watches):
        first = periods.states[0].number
    return {number: states.get(number) for number in range(max(first, periods.states[0].number), scene.after)}
