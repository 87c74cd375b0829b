"""Signs in newly evaluated periods that their labels or times are not what the user takes them for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spark_eval.core.calendars import Calendar
from spark_eval.monitoring.state import PeriodState
from spark_eval.tasks.base.task import task_named


def doubts_about(calendar: Calendar, states: Sequence[PeriodState], has_truth: bool) -> Iterator[str]:
    final = [state for state in states if state.statistics is not None and not state.provisional]
    if has_truth and final and not any(state.given_labels() for state in final):
        yield (
            f"No row of {calendar.listed([state.number for state in final])} has a label in truth. Check "
            "that the keys are spelled alike, or give label_delay if the labels are still to come."
        )
    partly = [state for state in final if 0 < state.rows()[1] < state.rows()[0]]
    if partly and len(set().union(*map(_classes_of, partly))) == 1:
        yield (
            f"In {calendar.listed([state.number for state in partly])} the rows that have a label all have "
            "the same one, and the rest are left out. If no label means the other class, give missing_label."
        )
    filled = {state.number for state in states if state.statistics is not None}
    for number in sorted(filled):
        first, second = (calendar.wall_clock(calendar.start(one)) for one in (number, number + 1))
        if first == second and number + 1 not in filled and states[-1].number > number:
            yield (
                f"The hour from {first} came twice, and the second has no rows. A time with no offset cannot "
                "tell them apart, and counts in the first."
            )


def _classes_of(state: PeriodState) -> set[object]:
    if state.statistics is None or "label" not in task_named(state.manifest.task).cell_keys:
        return set()
    cells = [model.cells for model in state.statistics.models.values()]
    return {value for own in cells for value in own["label"].unique().to_pylist()}
