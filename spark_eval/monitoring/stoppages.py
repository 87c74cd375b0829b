"""Detects flags, labels or a slice's rows that have stopped arriving, which leaves a metric null or looking
good.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_eval.base.errors import counted
from spark_eval.evaluation.slices import place_name, slice_name
from spark_eval.intervals.estimate import MIN_EXPECTED
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.monitoring.context import CountsOverTime, MonitorContext
from spark_eval.statistics.arrays import Array
from spark_eval.tasks.task import task_named

LOOKBACK = 28  # the usual rate is taken from this many periods, up to the last that had any event
_BY_CHANCE = 0.001
_POSITIVES_WITH_NO_FLAG = 100  # With a recall of 7%, the chance of missing them all is below _BY_CHANCE.


class Silence(NamedTuple):
    """The run of periods without an event (a flag, a label or a row) at the end of one series of counts."""

    last: int  # the index of the last period that had an event
    expected: float  # how many events the usual rate would have given since
    is_stopped: bool


def silence_in(counts: Array, exposure: Array, may_pause: bool = False) -> Silence | None:
    """None if there never was an event. Events scale with `exposure`, so few are expected in a quiet period.

    With `may_pause`, a silence like an earlier one is normal, as for a slice that has rows only at weekends.
    """
    seen = np.flatnonzero(counts)
    if not len(seen):
        return None
    exposed = np.flatnonzero(exposure[: seen[-1] + 1])[-LOOKBACK:]
    seen = seen[seen >= exposed[0]]
    total = np.cumsum(exposure)
    events, before = counts[seen].sum(), exposure[seen[0] : seen[-1] + 1].sum()
    since, pauses = total[-1] - total[seen[-1]], total[seen[1:] - 1] - total[seen[:-1]]
    expected = events * since / before
    # A rate from a handful of events is itself uncertain, which this exact test allows for.
    is_sure = events >= MIN_EXPECTED or (before / (before + since)) ** events < _BY_CHANCE
    is_usual = may_pause and since <= 2 * pauses.max(initial=0)
    return Silence(
        int(seen[-1]), expected, bool(round(expected, 6) >= MIN_EXPECTED and is_sure and not is_usual)
    )


@dataclass
class Stoppages:
    """Looks for stoppages in what one constraint depends on.

    `definition` is None for a count or a custom metric.
    """

    context: MonitorContext
    definition: MetricDefinition | None
    needs_labels: bool
    reads_decisions: bool
    needs_earlier: bool = False  # set if periods before the first one given could change the findings

    def of_model(self) -> Iterator[str]:
        """A sentence for each thing that has stopped on the overall slice."""
        counts = self.context.counts((), by_class=False)
        if not counts.states:
            return
        is_binary = task_named(counts.states[0].manifest.task).has_positive_class
        if is_binary and self.reads_decisions:
            yield from self._stopped("No row was flagged", counts, 0, counts.flagged, counts.rows)
            is_null = self.definition is not None and self.definition.support == "flagged"
            is_due = len(counts.states) >= MIN_EXPECTED and counts.positives.sum() >= _POSITIVES_WITH_NO_FLAG
            if is_null and is_due and not counts.flagged.any():
                yield f"No row was ever flagged, though {counts.positives.sum():,.0f} were positive."
        if self.needs_labels:
            of_labels = list(self._of_labels(counts))
            yield from of_labels
            if is_binary and self._needs_positives and not of_labels:
                yield from self._of_positives(counts, 0, "")
            if is_binary and not of_labels:
                labelled = counts.labelled * _is_final(counts)
                negatives = labelled - counts.positives * _is_final(counts)
                yield from self._stopped("No negative label came", counts, 0, negatives, labelled)

    def of_places(self, counts: CountsOverTime, slicing: tuple[str, ...], places: list[int]) -> Iterator[str]:
        """A sentence for the first thing that has stopped in each of these columns of `counts`."""
        totals = np.array([[state.rows(self.context.model)[0]] for state in counts.states])
        is_final = _is_final(counts)
        for place in places:
            name = slice_name(slicing, counts.slices[place])
            where, usual = f" for {place_name(name, counts.classes[place])}", counts.rows[:, place]
            if usual.max() < self.context.rules.min_support:
                continue
            reasons = []
            if slicing and counts.classes[place] is None:
                fix = f" If it has gone on purpose, add {name!r} to retired."
                reasons += self._stopped(
                    f"No row came{where}", counts, place, counts.rows, totals, fix, may_pause=True
                )
                if self.needs_labels:
                    labelled, rows = counts.labelled * is_final, counts.rows * is_final
                    reasons += self._stopped(f"No label came{where}", counts, place, labelled, rows)
            if self.definition is not None and self.definition.support == "flagged":
                exposure = counts.rows if counts.classes[place] is None else counts.labelled
                reasons += self._stopped(
                    f"No row was flagged{where}", counts, place, counts.flagged, exposure
                )
            elif self._needs_positives:
                reasons += self._of_positives(counts, place, where)
            yield from reasons[:1]

    @property
    def _needs_positives(self) -> bool:
        """Whether the metric is null without positive labels."""
        known = self.definition
        return (
            known is not None
            and known.support != "flagged"
            and (known.rests_on_positives or known.needs.needs_sort)
        )

    def _of_positives(self, counts: CountsOverTime, place: int, where: str) -> list[str]:
        positives, labelled = counts.positives * _is_final(counts), counts.labelled * _is_final(counts)
        return self._stopped(f"No positive label came{where}", counts, place, positives, labelled)

    def _of_labels(self, counts: CountsOverTime) -> Iterator[str]:
        context, is_final = self.context, _is_final(counts)
        given = np.array([[state.given_labels(context.model)] for state in counts.states]) * is_final
        fix = " Check the feed of labels, and that its keys are spelled as the predictions' are."
        yield from self._stopped("No label came", counts, 0, given, counts.rows * is_final, fix)
        final = [state for state in counts.states if not state.provisional]
        if final and not given.any():
            # Without earlier labels, the number of flags is the only hint of how many to expect.
            flagged = (counts.flagged * is_final).sum() if final[-1].imputes_labels else 0
            if max(len(final), flagged) >= MIN_EXPECTED:
                periods = context.periods.calendar.listed([state.number for state in final])
                yield f"No label has ever come, though {periods} should have theirs by now.{fix}"
        waiting = [state.number for state in counts.states if context.is_overdue(state)]
        waiting = [number for number in waiting if not final or number > final[-1].number]
        if len(waiting) >= MIN_EXPECTED:
            yield (
                f"The labels of {counted(len(waiting), 'period')} are due, and no later period is final: "
                f"evaluate {context.periods.calendar.listed(waiting)} again."
            )

    def _stopped(
        self,
        what: str,
        counts: CountsOverTime,
        place: int,
        events: Array,
        exposure: Array,
        fix: str = "",
        may_pause: bool = False,
    ) -> list[str]:
        silence = silence_in(events[:, place], np.broadcast_to(exposure, events.shape)[:, place], may_pause)
        if silence is None:
            self.needs_earlier |= events.shape[1] == 1
            return []
        self.needs_earlier |= silence.expected > 0 and silence.last + 1 < LOOKBACK
        if not silence.is_stopped:
            return []
        last = self.context.periods.calendar.name(counts.states[silence.last].number)
        return [
            f"{what} after {last}, where the earlier periods would have given about "
            f"{silence.expected:,.0f}.{fix}"
        ]


def _is_final(counts: CountsOverTime) -> Array:
    return np.array([[not state.provisional] for state in counts.states])
