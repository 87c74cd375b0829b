"""What all constraints of one call of `monitor` are judged on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from spark_eval.decisions.selection.checks import CheckRules
from spark_eval.monitoring.periods import Periods, window_at
from spark_eval.monitoring.state import Window


@dataclass(frozen=True)
class Scene:
    periods: Periods
    model: str
    latest: int  # the number, in `periods.step`, of the last period that there should be
    last: int
    reference: Window | None
    rules: CheckRules
    is_history: bool = False  # then values are only shown, in every period that has them

    def latest_first(self) -> Iterator[Window]:
        """The missing ones too."""
        periods = self.periods
        first = periods.step.number_at(periods.calendar.start(periods.states[0].number)) + periods.length - 1
        return (window_at(periods, number) for number in range(self.latest, first - 1, -1))

    def has_ended(self, window: Window) -> bool:
        """A period that was evaluated before its end may have few rows for that reason alone."""
        start = self.periods.calendar.start
        if any(state.as_of < start(state.number + 1) for state in window.states):
            return False
        awaits_days = window.states and window.after - 1 > self.periods.states[-1].number
        return not awaits_days or start(window.after) <= window.states[-1].as_of
