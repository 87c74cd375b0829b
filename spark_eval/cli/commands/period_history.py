"""What the monitor job reads of its store: the periods to evaluate again, and those to judge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from spark_eval.cli.config.jobs import MonitorJob
from spark_eval.core.calendars import Calendar
from spark_eval.core.errors import warn
from spark_eval.core.progress import stage
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.state import PeriodState, Terms
from spark_eval.monitoring.terms import terms_of_call
from spark_eval.reporting.content.tracks import MOST_PERIODS_DRAWN
from spark_eval.store.files import SparkFiles
from spark_eval.store.periods.reading import read_periods, read_states, stored_numbers
from spark_eval.store.periods.stored_terms import (
    calendar_of,
    refuse_other_files,
    require_same_terms,
    stored_terms,
)

_STEPS_BEYOND_LAST = 14  # so that a constraint can reach past periods that have no labels


@dataclass(frozen=True)
class PeriodHistory:
    files: SparkFiles

    @cached_property
    def _terms(self) -> list[Terms]:
        """From before this job's write."""
        return stored_terms(self.files)

    def require_same_call(self, calendar: Calendar, section: Any) -> None:
        """What can be checked before the rows are read."""
        ours = terms_of_call(calendar, section.task, section.label or "label", section.time)
        require_same_terms(self.files, ours, self._terms)
        if not self._terms:
            refuse_other_files(self.files)

    def provisional_before(self, calendar: Calendar, first: int, delay: timedelta) -> list[PeriodState]:
        """The stored periods just before this one whose labels were still to come, oldest first."""
        found: list[PeriodState] = []
        stretch = first - calendar.number_at(calendar.start(first) - delay) + _STEPS_BEYOND_LAST
        while self._terms:
            states = read_states(self.files, calendar, first - stretch, first)
            found = [*(state for state in states if state.provisional), *found]
            if not (states and states[0].provisional):
                break
            first -= stretch
        return found

    @staticmethod
    def refreshed(periods: Periods, first: int, stale: Sequence[PeriodState]) -> Periods:
        """Of the periods before `first`, only the stale ones, and none that the input no longer has."""
        now = {state.number: state for state in periods.states}
        gone = [
            old.number for old in stale if old.statistics is not None and now[old.number].statistics is None
        ]
        if gone:
            warn(
                f"The input has no rows of {periods.calendar.listed(gone)}, which await labels. "
                "They stay as they are stored. Give the job the whole table: it reads only what it needs."
            )
        again = {old.number for old in stale}.difference(gone)
        return replace(
            periods, states=tuple(one for one in periods.states if one.number >= first or one.number in again)
        )

    def to_judge(self, job: MonitorJob, evaluated: Periods | None) -> Periods:
        """The latest periods and the reference, however many the store has."""
        terms = stored_terms(self.files)
        if not terms:
            return read_periods(self.files.spark, self.files.root.path)  # which says that there is none
        stage(f"Reading periods from {self.files.root}")
        calendar, monitor = calendar_of(terms), job.monitor
        _, until = calendar.bounds(None, job.periods and job.periods.until)
        numbers = (
            [state.number for state in evaluated.states]
            if evaluated
            else stored_numbers(self.files, calendar)
        )
        known = [number for number in numbers if until is None or number < until]
        if not known:
            return read_periods(
                self.files.spark, self.files.root.path, until=job.periods and job.periods.until
            )
        after = known[-1] + 1 if until is None else until
        step = replace(calendar, every=(monitor and monitor.every) or calendar.every)
        steps = (monitor.last or 1) + (monitor.rolling or 1) if monitor else 0
        steps += _STEPS_BEYOND_LAST if job.report is None else MOST_PERIODS_DRAWN
        first = calendar.number_at(step.start(step.number_at(calendar.start(known[-1])) - steps))
        states = read_states(self.files, calendar, first, after)
        # Periods that wait for labels do not count toward `last`.
        if waiting := sum(state.provisional for state in states):
            states = [*read_states(self.files, calendar, first - waiting, first), *states]
        apart = []
        if monitor is not None and monitor.reference is not None:
            read = {state.number for state in states}
            apart = [
                one
                for one in read_states(self.files, calendar, *calendar.bounds(*monitor.reference))
                if one.number not in read
            ]
        spark = self.files.spark
        return Periods(calendar, tuple(states), calendar, spark=spark, asked_until=after, apart=tuple(apart))
