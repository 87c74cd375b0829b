"""read_periods(): reads each period's newest record, and only if it is complete."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from pyspark.sql import SparkSession

from spark_eval.base.calendars import Calendar, Moment
from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.custom import Metric
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.shared_settings import first_difference
from spark_eval.monitoring.state import PeriodState
from spark_eval.store.files import LISTED_AT_ONCE, DamagedFile, SparkFiles, StoreError, back_off
from spark_eval.store.layout import Attempt, newest_per_run
from spark_eval.store.periods.records import (
    SETTINGS,
    listed_attempts,
    months_between,
    number_of,
    period_from_record,
)
from spark_eval.store.periods.settings import calendar_of, stored_settings
from spark_eval.store.reading import BadRecord, decode_record, open_record, with_pieces

# records per job: the driver gets little at a time, and Spark can list this many without a job
_READ_AT_ONCE = LISTED_AT_ONCE
_TRIES = 4


class DamagedPeriod(SparkEvalError):
    """A period's record is damaged. Writing the period again fixes it."""


def read_periods(
    spark: SparkSession,
    path: str | os.PathLike[str],
    since: Moment = None,
    until: Moment = None,
    *,
    metrics: Metric | Sequence[Metric] = (),
) -> Periods:
    """Open stored periods. Each is read whole, even while it is being written again.

    Args:
        spark: The Spark session.
        path: The store: the folder that `write_periods` was given.
        since, until: The start of the first period to read, and the end of the last. By default, all.
        metrics: Your own metrics that have `from_counts`, since a function is not stored.

    Returns:
        A `Periods`.

    Raises:
        SparkEvalError: If there is no such period, or one cannot be read, is damaged or is of a later format.

    Example:
        >>> timed = df.selectExpr("*", "date_add('2024-06-01', int(id % 2)) AS day")
        >>> se.write_periods(folder, se.evaluate_periods(timed, task="binary", scores="new", time="day"))
        >>> se.read_periods(spark, folder, since="2024-06-02").between().value("recall")
        1.0
    """
    files, functions = SparkFiles.of(spark, path), [metrics] if isinstance(metrics, Metric) else metrics
    if not isinstance(functions, list | tuple):
        raise SparkEvalError(f"metrics must be an se.Metric or a list of them, not {metrics!r}.")
    settings = stored_settings(files)
    if not settings:
        files.require_access(SETTINGS)
        raise _nothing_stored(files)
    calendar = calendar_of(settings)
    first, after = calendar.bounds(since, until)
    states = read_states(files, calendar, first, after)
    if not states:
        stored = stored_numbers(files, calendar)
        if not stored:
            raise _nothing_stored(files)
        raise SparkEvalError(
            f"{files.root} has no period between since and until. Its periods are {calendar.listed(stored)}."
        )
    custom = tuple(metric for metric in functions if isinstance(metric, Metric))
    return Periods(calendar, tuple(states), calendar, functions=custom, spark=spark, asked_until=after)


def read_states(
    files: SparkFiles, calendar: Calendar, first: int | None, after: int | None, only: Collection[int] = ()
) -> list[PeriodState]:
    """The stored periods from `first` up to `after`, or `only` those of these numbers.

    It retries, since a writer removes the record that it replaces, so one that was listed may be gone.
    """
    months, listed_before = months_between(calendar, first, after), None
    states: dict[Attempt, PeriodState] = {}
    for round_ in range(_TRIES):
        newest = newest_per_run(listed_attempts(files, months))
        numbers = {attempt: number_of(calendar, attempt.key) for attempt in newest}
        wanted = [attempt for attempt, number in numbers.items() if _is_between(number, first, after)]
        wanted = [attempt for attempt in wanted if not only or numbers[attempt] in only]
        try:
            unread = [attempt for attempt in wanted if attempt not in states]
            for start in range(0, len(unread), _READ_AT_ONCE):
                states |= _states(
                    files, {attempt: numbers[attempt] for attempt in unread[start : start + _READ_AT_ONCE]}
                )
            return _require_compatible(
                files, calendar, sorted(map(states.__getitem__, wanted), key=lambda state: state.number)
            )
        except (BadRecord, StoreError) as error:
            if set(wanted) == listed_before or round_ == _TRIES - 1:
                raise _for_a_period(error) from None
            listed_before = set(wanted)
            back_off(round_)
    raise AssertionError("the last round returns or raises")


def states_to_replace(files: SparkFiles, calendar: Calendar, numbers: list[int]) -> dict[int, PeriodState]:
    """The stored periods of these ascending numbers.

    A damaged one is left out, since it has nothing to lose.
    """
    try:
        states = read_states(files, calendar, numbers[0], numbers[-1] + 1, set(numbers)) if numbers else []
    except DamagedPeriod:
        halves = [numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]] if len(numbers) > 1 else []
        states = [state for half in halves for state in states_to_replace(files, calendar, half).values()]
    return {state.number: state for state in states}


def stored_numbers(files: SparkFiles, calendar: Calendar) -> list[int]:
    return sorted({number_of(calendar, attempt.key) for attempt in listed_attempts(files)})


def _is_between(number: int, first: int | None, after: int | None) -> bool:
    return (first is None or number >= first) and (after is None or number < after)


def _states(files: SparkFiles, numbers: dict[Attempt, int]) -> dict[Attempt, PeriodState]:
    try:
        contents = files.read_many([attempt.path for attempt in numbers])
    except DamagedFile:
        contents = {}  # Read them one by one below, so that the error can name the file.

    def state(attempt: Attempt) -> PeriodState:
        content = contents.get(attempt.path)
        record = open_record(files, attempt) if content is None else decode_record(files, attempt, content)
        return period_from_record(with_pieces(files, attempt, record, record.pieces), numbers[attempt])

    return dict(zip(numbers, files.each(state, numbers), strict=True))


def _require_compatible(
    files: SparkFiles, calendar: Calendar, states: list[PeriodState]
) -> list[PeriodState]:
    """Writes are checked, but folders can also be copied by hand."""
    seen: dict[str, object] = {}
    for state in states:
        if difference := first_difference(state.shared_settings, [seen], "an earlier period"):
            raise SparkEvalError(
                f"{calendar.name(state.number)} does not belong in {files.root}. {difference}"
            )
        seen |= state.shared_settings
    return states


def _for_a_period(error: SparkEvalError) -> SparkEvalError:
    if isinstance(error, BadRecord) and error.damage is not None:
        return DamagedPeriod(f"{error.damage}. Evaluate that period and write it again.")
    return error


def _nothing_stored(files: SparkFiles) -> SparkEvalError:
    return SparkEvalError(
        f"There is no period in {files.root}. Give the path that write_periods or the job's output was given."
    )
