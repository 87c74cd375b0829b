"""write_periods(): each period is committed, published, and rid of its earlier records."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import pandas as pd

from spark_eval.core.arguments import require_flag
from spark_eval.core.calendars import Calendar
from spark_eval.core.errors import SparkEvalError, counted
from spark_eval.core.progress import stage, with_progress
from spark_eval.core.sessions import active_session
from spark_eval.monitoring.losses import losses
from spark_eval.monitoring.periods import Periods, periods_frame, window_at
from spark_eval.monitoring.state import PeriodState
from spark_eval.monitoring.windows import evaluate_windows
from spark_eval.store.files import SparkFiles, StoreError, back_off
from spark_eval.store.layout import Attempt
from spark_eval.store.periods.layout import period_attempts, period_key, records_folder, table_folder
from spark_eval.store.periods.period_record import BY_PERIOD, PUBLISHED, to_record, to_state
from spark_eval.store.periods.reading import states_to_replace
from spark_eval.store.periods.stored_terms import add_terms, terms_to_add
from spark_eval.store.reading import BadRecord, open_record, with_pieces
from spark_eval.store.record import Record
from spark_eval.store.writing import commit

_ROUNDS = 8


@with_progress
def write_periods(path: str | os.PathLike[str], periods: Periods, *, allow_loss: bool = False) -> None:
    """Store periods in place of those same ones, and leave all others as they are.

    A write that is cut short leaves each period whole, old or new. Several writers may run at once.

    Args:
        path: The store: a folder on any filesystem that Spark can write to.
        periods: What `evaluate_periods` or `read_periods` gave.
        allow_loss: Replace a stored period even if it has rows, labels, a model, a metric, a slicing or a
            drift column that the new one lacks.

    Returns:
        Nothing.

    Raises:
        SparkEvalError: If a stored period would lose something; if the label, a threshold, the time zone or
            the like differs from the store's; or if the folder holds other files or cannot be written to.

    Example:
        >>> timed = df.selectExpr("*", "date_add('2024-06-01', int(id % 2)) AS day")
        >>> se.write_periods(folder, se.evaluate_periods(timed, task="binary", scores="new", time="day"))
        >>> se.read_periods(spark, folder)
        Periods(2 from 2024-06-01 to 2024-06-02, every='day')
    """
    if not isinstance(periods, Periods):
        raise SparkEvalError(
            f"In write_periods(path, periods), periods must come from evaluate_periods(), and not be of type "
            f"{type(periods).__name__}."
        )
    if periods.is_view:
        raise SparkEvalError(
            "What every() and rolling() give is a view, and is not stored. Write the periods that it was "
            "made from, and call them again after read_periods."
        )
    files = SparkFiles.of(periods.spark or active_session("write_periods"), path)
    calendar, allow_loss = periods.calendar, require_flag(allow_loss, "allow_loss")
    published = _published_rows(periods)
    new_terms = terms_to_add(
        files, {key: value for one in periods.states for key, value in one.terms.items()}
    )
    keys = {state.number: period_key(calendar, state.number) for state in periods.states}
    earlier = dict(zip(keys, files.each(partial(_attempts, files), keys.values()), strict=True))
    if not allow_loss:
        stored = states_to_replace(files, calendar, [number for number, found in earlier.items() if found])
        refuse_losses(files, calendar, losses_among(stored, periods.states))
    if new_terms:
        add_terms(files, new_terms)
    stage(f"Writing {counted(len(periods.states), 'period')} to {files.root}")

    def write(state: PeriodState) -> None:
        record = to_record(calendar.name(state.number), state, published(state))
        attempt = _commit(files, record, earlier[state.number], keys[state.number])
        if not allow_loss:
            attempt, record = _settled_with_rivals(
                files, calendar, state, record, attempt, earlier[state.number]
            )
        _finish(files, record, attempt, earlier[state.number])

    files.each(write, periods.states)


def losses_among(stored: Mapping[int, PeriodState], states: Iterable[PeriodState]) -> dict[int, str]:
    """By period, what it would lose, if anything."""
    found = {one.number: losses(stored[one.number], one) for one in states if one.number in stored}
    return {number: lost for number, lost in found.items() if lost}


def refuse_losses(files: SparkFiles, calendar: Calendar, lost: Mapping[int, str]) -> None:
    if lost:
        raise SparkEvalError(
            f"Will not write to {files.root}: {losses_text(calendar, lost)} Nothing was changed. Give all "
            "of each period's rows and labels, or narrow since and until. To replace it all the same, set "
            "allow_loss."
        )


def losses_text(calendar: Calendar, lost: Mapping[int, str]) -> str:
    first, *others = sorted(lost)
    more = f" {calendar.listed(others)} would lose something too." if others else ""
    return f"{calendar.name(first)} would lose {lost[first]}.{more}"


def _published_rows(periods: Periods) -> Callable[[PeriodState], pd.DataFrame]:
    """An empty period has one row, with no metric, so that a dashboard sees it too."""
    windows = {state.number: window_at(periods, state.number) for state in periods.states}
    heads = periods_frame(periods.calendar, list(windows.values())).rename(columns={"rows": "period_rows"})
    head_of = dict(zip(windows, heads.to_dict("records"), strict=True))
    filled = [window for window in windows.values() if window.filled]
    metrics = pd.DataFrame({"dataset": []})
    if filled:
        metrics = evaluate_windows(periods.calendar, filled, periods.functions, None).frames["metrics"]
    positions = metrics.groupby("dataset").indices

    def rows_of(state: PeriodState) -> pd.DataFrame:
        head = head_of[state.number]
        if state.statistics is None:
            return BY_PERIOD.from_rows([head])
        rows = metrics.iloc[positions[head["period"]]]
        is_own = rows["model"].isin(state.models) & rows["metric"].isin(
            list(state.statistics.manifest.metrics)
        )
        return BY_PERIOD.from_columns(rows[is_own].assign(**head))

    return rows_of


def _commit(files: SparkFiles, record: Record, earlier: list[Attempt], key: str) -> Attempt:
    """Another writer may see the record and remove it as replaced, before Spark is done with its folder."""
    for round_ in range(_ROUNDS):
        try:
            return commit(files, record, earlier, key)
        except StoreError:
            now = _attempts(files, key)
            if round_ == _ROUNDS - 1 or set(now) <= set(earlier):
                raise
            earlier = now
    raise AssertionError("the last round returns or raises")


def _settled_with_rivals(
    files: SparkFiles,
    calendar: Calendar,
    state: PeriodState,
    record: Record,
    attempt: Attempt,
    checked: list[Attempt],
) -> tuple[Attempt, Record]:
    """The record that is to stand. Of two writers at once, at least one sees the other's here."""
    for rival in _attempts(files, attempt.key):
        if rival in checked or rival.folder == attempt.folder or not (theirs := _whole_record(files, rival)):
            continue
        other = to_state(theirs, state.number)
        if lost := losses(other, state):
            _clear(files, attempt)
            if losses(state, other):
                _finish(files, theirs, rival, [])
                refuse_losses(files, calendar, {state.number: lost})
            return rival, theirs  # It has all that ours has, as if it had been written later.
        if rival > attempt and losses(state, other):
            replaced, attempt = attempt, _commit(files, record, [rival], attempt.key)
            _clear(files, replaced)
    return attempt, record


def _finish(files: SparkFiles, record: Record, attempt: Attempt, earlier: list[Attempt]) -> None:
    try:
        _publish(files, record, attempt)
        for old in earlier:
            _clear(files, old)
    except StoreError as error:
        raise StoreError(
            f"The period {record.run_id} is stored, and read_periods opens it, but its rows of the plain "
            f"table may be old or missing. {error} Writing it again mends them."
        ) from None


def _publish(files: SparkFiles, record: Record, attempt: Attempt) -> None:
    """Every writer of a period checks after its own last change, so whichever is last leaves it right."""
    folder, failure = table_folder(attempt.key), None
    for round_ in range(_ROUNDS):
        try:
            files.write(BY_PERIOD.pieces_to_spark(files.spark, record.packed(PUBLISHED)), folder)
        except StoreError as error:
            failure = error  # perhaps another writer of this period was in the way
        else:
            failure = None
        newest = max(_attempts(files, attempt.key), default=attempt)
        if newest.folder == attempt.folder:
            if failure is None and len(files.below(folder)) == 1:
                return
        elif theirs := _whole_record(files, newest):
            attempt, record = newest, theirs
        back_off(round_)
    raise failure or StoreError("Another writer keeps changing them.")


def _whole_record(files: SparkFiles, attempt: Attempt) -> Record | None:
    """None if another writer has removed it meanwhile."""
    try:
        record = open_record(files, attempt)
        return with_pieces(files, attempt, record, record.pieces)
    except (BadRecord, StoreError):
        if attempt in _attempts(files, attempt.key):
            raise
        return None


def _clear(files: SparkFiles, attempt: Attempt) -> None:
    """Two writers that clear one folder at once trip over each other, but it is empty all the same."""
    for folder in [attempt.folder, *[attempt.pieces_folder] * bool(files.below(attempt.pieces_folder))]:
        try:
            files.clear(folder)
        except StoreError:
            back_off(0)
            if files.below(folder):
                raise


def _attempts(files: SparkFiles, key: str) -> list[Attempt]:
    return period_attempts(files.below(records_folder(key)))
