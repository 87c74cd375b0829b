"""Compares new periods with the stored ones: spells their slices alike, and refuses a model gone null."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from spark_eval.base.errors import SparkEvalError
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.shared_settings import slice_key, slice_setting, slice_values
from spark_eval.monitoring.state import PeriodState, SharedSettings
from spark_eval.statistics.groups import values_column
from spark_eval.statistics.manifest import SliceColumn
from spark_eval.store.files import SparkFiles
from spark_eval.store.periods.reading import states_to_replace, stored_numbers

_WHOLE, _FLOAT, _TEXT = "whole number", "double", "text"
_NUMBER_SPELLINGS = (_WHOLE, _FLOAT, "float")
_WHOLE_TEXT = re.compile(r"-?(0|[1-9]\d*)(\.0)?")
_MAX_PERIODS_SEARCHED = 7  # for the latest stored one that has rows


@dataclass(frozen=True)
class Continuation:
    """New periods, and the store that they are written to."""

    files: SparkFiles
    periods: Periods
    settings: SharedSettings  # the store's

    def checked(self) -> Periods:
        """The periods, with whole numbers in slices written as in the store.

        pandas turns a column of whole numbers into floats for a single null, and 1.0 would be a new slice.
        """
        if not self.settings:
            return self.periods
        self._refuse_lost_output()
        states = self.periods.states
        filled = [state for state in states if state.statistics is not None]
        for column in dict.fromkeys(column for state in filled for column in state.manifest.slice_columns):
            values = [value for state in filled for value in _values(state, column)]
            if respelling := self._respelling(column, values):
                states = tuple(_respelled(state, column, *respelling) for state in states)
        return self.periods if states is self.periods.states else replace(self.periods, states=states)

    @cached_property
    def _previous(self) -> PeriodState | None:
        """The latest stored period with rows, up to the first new one."""
        calendar, first = self.periods.calendar, self.periods.states[0].number
        earlier = [number for number in stored_numbers(self.files, calendar) if number <= first]
        for number in reversed(earlier[-_MAX_PERIODS_SEARCHED:]):
            state = states_to_replace(self.files, calendar, [number]).get(number)
            if state is not None and state.statistics is not None:
                return state
        return None

    def _refuse_lost_output(self) -> None:
        for state in self.periods.states:
            for model in state.not_launched:
                if self._previous is not None and model in self._previous.models:
                    now, before = (self.periods.calendar.name(own.number) for own in (state, self._previous))
                    raise SparkEvalError(
                        f"Will not write to {self.files.root}: model {model!r} is null in rows of {now}, "
                        f"though it had output in {before}. Fill in those rows, or leave the model out."
                    )

    def _respelling(self, column: SliceColumn, values: Sequence[str]) -> tuple[str, dict[str, str]] | None:
        """The column's spelling in the store and each value's text there, if they differ from ours."""
        stored = self.settings.get(slice_key(column))
        spelled = {
            slice_setting(replace(column, spelling=name)): name for name in (*_NUMBER_SPELLINGS, _TEXT)
        }
        if column.bins or stored not in spelled or not values:
            return None
        theirs = spelled[stored]
        if column.spelling in _NUMBER_SPELLINGS and theirs in _NUMBER_SPELLINGS:
            if theirs == column.spelling or not all(float(value).is_integer() for value in values):
                return None
            return theirs, {value: _number_text(float(value), theirs) for value in values}
        if column.spelling != _TEXT or theirs != _TEXT or not all(map(_WHOLE_TEXT.fullmatch, values)):
            return None
        # A text file has no types, so the last period's values show how the store writes them.
        before = [] if self._previous is None else _values(self._previous, column)
        ours, stored_points = ({"." in value for value in side} for side in (values, before))
        if not all(map(_WHOLE_TEXT.fullmatch, before)) or len(ours) != 1 or stored_points != {not min(ours)}:
            return None
        return _TEXT, {value: value.removesuffix(".0") if "." in value else f"{value}.0" for value in values}


def _values(state: PeriodState, column: SliceColumn) -> list[str]:
    if state.statistics is None or column not in state.manifest.slice_columns:
        return []
    return slice_values(state.statistics, column)


def _number_text(number: float, spelling: str) -> str:
    """A whole number as Spark casts it to text."""
    if spelling == _WHOLE:
        return str(int(number))
    if abs(number) < 1e7:
        return f"{number:.1f}"
    return np.format_float_scientific(number, trim="0", exp_digits=1).replace("e+", "E")


def _respelled(state: PeriodState, column: SliceColumn, spelling: str, texts: dict[str, str]) -> PeriodState:
    statistics, name, new = state.statistics, values_column(column), replace(column, spelling=spelling)
    if statistics is None or not _values(state, column):
        return state
    values = pa.array(map(texts.get, statistics.groups[name].to_pylist()), pa.string())
    groups = statistics.groups.set_column(statistics.groups.column_names.index(name), name, values)
    slicings = tuple(
        tuple(new if own == column else own for own in slicing) for slicing in state.manifest.slicings
    )
    return replace(
        state,
        statistics=replace(statistics, groups=groups, manifest=replace(state.manifest, slicings=slicings)),
        shared_settings={**state.shared_settings, slice_key(column): slice_setting(new)},
    )
