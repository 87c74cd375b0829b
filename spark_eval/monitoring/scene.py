"""What all constraints of one call of `monitor` are judged on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from spark_eval.decisions.selection.checks import CheckRules
from spark_eval.monitoring.periods import Periods, window_at
from spark_eval.monitoring.state import Window


@dataclass(frozen=True)
class Scene:
    periods: Periods  # with `asked_until`, and none beyond it
    model: str
    last: int
    reference: Window | None
    rules: CheckRules
    is_history: bool = False  # then values are only shown, in every period that has them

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

    def has_ended(self, window: Window) -> bool:
        """A period that was evaluated before its end may have few rows for that reason alone."""
        start = self.periods.calendar.start
        return window.after <= self.after and all(one.as_of >= start(one.number + 1) for one in window.states)
