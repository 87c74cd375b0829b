"""What all constraints of one call of `monitor` are judged on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from spark_eval.decisions.selection.checks import CheckRules
from spark_eval.evaluation.slices import slice_name
from spark_eval.monitoring.counts import CountsOverTime, SliceValues
from spark_eval.monitoring.periods import Periods, window_at
from spark_eval.monitoring.state import PeriodState, Window


@dataclass(frozen=True)
class Scene:
    periods: Periods  # with `asked_until`, and none beyond it
    model: str
    last: int
    reference: Window | None
    rules: CheckRules
    retired: tuple[str, ...] = ()  # slices that have gone on purpose
    needs_intervals: bool = False  # then a period that has none is refused, and not judged by its values
    is_history: bool = False  # then values are only shown, in every period that has them
    _counts: dict[tuple[tuple[str, ...], bool], CountsOverTime] = field(default_factory=dict, repr=False)

    @property
    def after(self) -> int:
        """The end of the periods that there should be."""
        assert self.periods.asked_until is not None
        return self.periods.asked_until

    @property
    def latest(self) -> int:
        """The number of the step that holds the last of them."""
        return self.periods.step.number_at(self.periods.calendar.start(self.after - 1))

    def latest_first(self) -> Iterator[Window]:
        """The missing ones too."""
        periods = self.periods
        first = periods.step.number_at(periods.calendar.start(periods.states[0].number)) + periods.length - 1
        return (window_at(periods, number) for number in range(self.latest, first - 1, -1))

    def counts(self, slicing: tuple[str, ...], by_class: bool) -> CountsOverTime:
        if (slicing, by_class) not in self._counts:
            self._counts[slicing, by_class] = CountsOverTime.of(
                self.periods.states, self.model, slicing, by_class
            )
        return self._counts[slicing, by_class]

    def retired_among(self, slicing: tuple[str, ...]) -> set[SliceValues]:
        """A retired slice that still has rows is judged like any other."""
        if not (self.retired and slicing):
            return set()
        counts = self.counts(slicing, by_class=False)
        gone = [values for at, values in enumerate(counts.slices) if not counts.rows[-1, at]]
        return {values for values in gone if is_named_in(self.retired, slicing, values)}

    def is_overdue(self, state: PeriodState) -> bool:
        """Whether its labels are due by now, and it was not evaluated again."""
        periods = self.periods
        return (
            state.provisional and periods.calendar.start(state.number + 1) <= periods.states[-1].final_before
        )

    def has_ended(self, window: Window) -> bool:
        """A period that was evaluated before its end may have few rows for that reason alone."""
        start = self.periods.calendar.start
        return window.after <= self.after and all(one.as_of >= start(one.number + 1) for one in window.states)


def is_named_in(retired: Sequence[str], slicing: Sequence[str], values: SliceValues) -> bool:
    """By its whole name, or in a crossed slicing by one of its columns."""
    names = [slice_name((column,), (value,)) for column, value in zip(slicing, values, strict=True)]
    wanted = {re.sub(r"\s*=\s*", "=", name.strip()) for name in retired} | set(retired)
    return not wanted.isdisjoint([slice_name(tuple(slicing), values), *names])
