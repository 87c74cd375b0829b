"""write_periods(): checks what a write would lose, commits each period, and removes its earlier records."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.arguments import require_flag
from spark_eval.base.calendars import Calendar
from spark_eval.base.errors import SparkEvalError, counted, listing
from spark_eval.base.values import as_number
from spark_eval.base.wording import join_and, join_few
from spark_eval.evaluation.schemas import METRICS
from spark_eval.evaluation.slices import slice_name
from spark_eval.monitoring.alignment import slicings_of
from spark_eval.monitoring.context import rows_by_slice
from spark_eval.monitoring.evaluate_windows import evaluate_windows
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.state import MISSING_LABEL, PeriodState
from spark_eval.monitoring.windows import periods_frame, window_at
from spark_eval.spark.progress import stage, with_progress
from spark_eval.spark.sessions import active_session
from spark_eval.store.files import SparkFiles, StoreError, back_off
from spark_eval.store.layout import Attempt
from spark_eval.store.migrations import labels_surely_given
from spark_eval.store.periods.batches import write_batch
from spark_eval.store.periods.continuity import Continuation
from spark_eval.store.periods.reading import states_to_replace
from spark_eval.store.periods.records import (
    BY_PERIOD,
    FEW_PERIODS,
    PLAIN_TABLE,
    attempts_by_key,
    listed_attempts,
    period_from_record,
    period_key,
    period_table_folder,
    period_to_record,
)
from spark_eval.store.periods.settings import add_settings, settings_in_files, settings_to_add
from spark_eval.store.publishing import StoreEntry
from spark_eval.workers.packed_tables import conform_to
from spark_eval.workers.records import Record

_COMMIT_RETRIES = 7


class StoredPeriod(StoreEntry):
    """Unlike a run, a period keeps only its newest record, since it is written again as labels arrive."""

    removes_old_records = True

    def attempts(self) -> list[Attempt]:
        return listed_attempts(self.files, [self.key])

    def tables(self, record: Record) -> dict[str, bool]:
        return {PLAIN_TABLE: True}

    def folder(self, table: str) -> str:
        return period_table_folder(self.key)

    def schema(self, table: str) -> T.StructType:
        return BY_PERIOD.schema

    def small_rows(self, record: Record, table: str) -> pa.Table:
        return conform_to(record.table(table), BY_PERIOD.arrow_schema)

    def large_rows(self, record: Record, attempt: Attempt, table: str) -> DataFrame:
        return BY_PERIOD.pieces_to_spark(self.files.spark, record.packed(table))

    def stored_but_unpublished(self, name: str, error: StoreError) -> StoreError:
        return StoreError(
            f"The period {name} is stored, and read_periods opens it, but its rows of the plain table may be "
            f"old or missing, like those of this call's other periods. {error} Writing them again mends that."
        )

    def commit(self, record: Record, earlier: list[Attempt]) -> Attempt:
        """Commit with retries: a rival may remove the record while Spark is still finishing it."""
        for _ in range(_COMMIT_RETRIES):
            try:
                return super().commit(record, earlier)
            except StoreError:
                if set(now := self.attempts()) <= set(earlier):
                    raise
                earlier = now
        return super().commit(record, earlier)

    def settle(
        self, calendar: Calendar, state: PeriodState, record: Record, attempt: Attempt, checked: list[Attempt]
    ) -> tuple[Record, Attempt]:
        """Compare our record with any that appeared since the `checked` ones, and return the one to keep.

        Of two writers that commit at once, at least one sees the other's record here.
        """
        for rival in self.attempts():
            if rival in checked or rival.folder == attempt.folder or not (rival_record := self.open(rival)):
                continue
            rival_state = period_from_record(rival_record, state.number)
            if lost := losses(rival_state, state):
                self.remove(attempt)
                if losses(state, rival_state):
                    self.publish(rival_record, rival)
                    refuse_losses(self.files, calendar, {state.number: lost})
                return rival_record, rival  # It has all that ours has, as if it had been written later.
            if rival > attempt and losses(state, rival_state):
                replaced, attempt = attempt, self.commit(record, [rival])
                self.remove(replaced)
        return record, attempt

    def replace(self, earlier: list[Attempt], record: Record, attempt: Attempt) -> None:
        """Publish a committed record, and then remove the earlier ones."""
        self.publish(record, attempt, earlier)
        with self._explaining_failure(record.run_id):
            for old in earlier:
                self.remove(old)

    def remove(self, attempt: Attempt) -> None:
        has_pieces = bool(self.files.below(attempt.pieces_folder))
        for folder in [attempt.folder, attempt.pieces_folder] if has_pieces else [attempt.folder]:
            try:
                self.files.clear(folder)
            except StoreError:
                # Two writers that clear one folder at once may fail, and still leave it empty.
                back_off(0)
                if self.files.below(folder):
                    raise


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
    in_files = settings_in_files(files)
    periods = Continuation(
        files, periods, {key: value for own in in_files.settings for key, value in own.items()}
    ).checked()
    published = _published_rows(periods)
    shared = {key: value for state in periods.states for key, value in state.shared_settings.items()}
    new_settings = settings_to_add(files, shared, in_files)
    states = {period_key(calendar, state.number): state for state in periods.states}
    earlier = attempts_by_key(files, states)
    if not allow_loss:
        stored = states_to_replace(files, calendar, [states[key].number for key in states if earlier[key]])
        refuse_losses(files, calendar, losses_among(stored, periods.states))
    if new_settings:
        add_settings(files, new_settings)
    stage(f"Writing {counted(len(periods.states), 'period')} to {files.root}")

    _Write(files, calendar, states, published, earlier, allow_loss).run()


@dataclass(frozen=True)
class _Write:
    """The periods of one call, after the checks. `states` and `earlier` are by key."""

    files: SparkFiles
    calendar: Calendar
    states: Mapping[str, PeriodState]
    published: Mapping[int, pa.Table]
    earlier: Mapping[str, list[Attempt]]
    allow_loss: bool

    def run(self) -> None:
        # Spark empties only one folder in a job, so a period that replaces another gains little from a batch.
        new = [key for key in self.states if not self.earlier[key]]
        batched = self._in_batch(new) if len(new) > FEW_PERIODS else ()
        self.files.each(self._alone, [key for key in self.states if key not in batched])

    def _record(self, key: str) -> Record:
        state = self.states[key]
        return period_to_record(self.calendar.name(state.number), state, self.published[state.number])

    def _settled(self, key: str, record: Record, attempt: Attempt) -> tuple[Record, Attempt]:
        if self.allow_loss:
            return record, attempt
        return StoredPeriod(self.files, key).settle(
            self.calendar, self.states[key], record, attempt, self.earlier[key]
        )

    def _alone(self, key: str) -> None:
        entry, record = StoredPeriod(self.files, key), self._record(key)
        entry.replace(self.earlier[key], *self._settled(key, record, entry.commit(record, self.earlier[key])))

    def _in_batch(self, keys: list[str]) -> Collection[str]:
        """Returns the keys of the periods that it wrote."""
        with ThreadPoolExecutor(4) as pool:  # Arrow compresses without the GIL.
            records = {
                key: own
                for key, own in zip(keys, pool.map(self._record, keys), strict=True)
                if not own.pieces
            }
        committed, finished = write_batch(self.files, records) if records else ({}, set())
        kept, errors = {}, []

        def settle(key: str) -> None:
            try:
                kept[key] = self._settled(key, records[key], committed[key])
            except SparkEvalError as error:  # The others are committed too, and may hide a rival's.
                errors.append(error)

        self.files.each(settle, committed.keys() - finished)
        self.files.each(lambda key: StoredPeriod(self.files, key).replace([], *kept[key]), kept)
        if errors:
            raise errors[0]
        return committed


def _published_rows(periods: Periods) -> dict[int, pa.Table]:
    """Each period's plain rows. An empty period gets one row, so that dashboards see it."""
    windows = [window_at(periods, state.number) for state in periods.states]
    heads = periods_frame(periods.calendar, windows).rename(columns={"rows": "period_rows"})
    metrics = METRICS.from_rows()
    if filled := [window for window in windows if window.filled]:
        metrics = evaluate_windows(periods.calendar, filled, periods.functions, None).frames["metrics"]
    rows = heads.merge(metrics, how="left", left_on="period", right_on="dataset")
    table, positions = BY_PERIOD.to_arrow(rows), rows.groupby("period").indices

    def rows_of(state: PeriodState, period: str) -> pa.Table:
        own = positions[period]
        if state.statistics is not None:
            found = rows.iloc[own]
            is_own = found["model"].isin(state.models) & found["metric"].isin(list(state.manifest.metrics))
            own = own[is_own.to_numpy()]
        return table.take(own)

    return {
        state.number: rows_of(state, period)
        for state, period in zip(periods.states, heads["period"], strict=True)
    }


def losses(stored: PeriodState, new: PeriodState) -> str:
    """What would be lost, in words, such as "198 of its 200 rows". Empty if nothing would."""
    if stored.statistics is None:
        return ""
    if new.statistics is None:
        return f"all its {stored.rows()[0]:,} rows"
    return join_and(
        [*filter(None, [_lost_rows(stored, new) or _lost_labels(stored, new)]), *lost_parts(stored, new)]
    )


def lost_parts(stored: PeriodState, new: PeriodState) -> Iterator[str]:
    """The models, metrics, slicings and drift columns that only the stored period has. Both have rows."""
    slicings = slicings_of(new.manifest)
    for kind, lost in {
        "the model": [name for name in stored.models if name not in new.models],
        "the metric": [name for name in stored.manifest.metrics if name not in new.manifest.metrics],
        "the slices by": [
            ", ".join(names) for names in stored.manifest.slicing_names if frozenset(names) not in slicings
        ],
        "the drift column": sorted(
            {name for _, name in stored.distributions} - {name for _, name in new.distributions}
        ),
    }.items():
        if lost:
            yield f"{kind} {listing(lost)}"


def _lost_rows(stored: PeriodState, new: PeriodState) -> str:
    for model in _shared_models(stored, new):
        if (lost := stored.rows(model)[0] - new.rows(model)[0]) > 0:
            return f"{lost:,} of its {stored.rows(model)[0]:,} rows"
    if stored.sketch and new.sketch and stored.sketch.key and stored.sketch.key == new.sketch.key:
        return "rows whose keys are not among the new ones" * new.sketch.lacks_some_of(stored.sketch, "rows")
    # Without a key, only a slice that shrinks by half shows that rows were replaced. A few may just have
    # moved.
    for model in filter(None, _shared_models(stored, new)):
        for slicing in stored.manifest.slicing_names[1:]:
            had, has = (rows_by_slice([state], model, slicing) for state in (stored, new))
            by_number = {_as_numbers(values): rows for values, rows in has.items()}  # 1 may now be 1.0
            now = {values: has.get(values, by_number.get(_as_numbers(values), [0]))[0] for values in had}
            shrunk = [values for values, rows in had.items() if 2 * now[values] < rows[0]]
            # A null may be filled in later, along with the label.
            if has and (shrunk := [values for values in shrunk if None not in values]):
                return f"rows of {join_few([slice_name(slicing, values) for values in shrunk])}"
    return ""


def _as_numbers(values: Iterable[str | None]) -> tuple[object, ...]:
    return tuple(value if as_number(value) is None else as_number(value) for value in values)


def _lost_labels(stored: PeriodState, new: PeriodState) -> str:
    for model in _shared_models(stored, new):
        had = stored.given_labels(model)
        if new.imputes_labels and not stored.provisional and MISSING_LABEL not in stored.shared_settings:
            had = labels_surely_given(stored, model)
        if (lost := had - new.given_labels(model)) > 0:
            return f"{lost:,} of its {had:,} labels"
    lacks_some = stored.sketch and new.sketch and new.sketch.lacks_some_of(stored.sketch, "labelled")
    return "the labels of some of its rows" if lacks_some else ""


def _shared_models(stored: PeriodState, new: PeriodState) -> list[str | None]:
    """The models of both periods, and then None, which stands for the one with the most rows."""
    return [*(model for model in stored.models if model in new.models), None]


def losses_among(stored: Mapping[int, PeriodState], states: Iterable[PeriodState]) -> dict[int, str]:
    """What each period would lose, for those that would lose anything."""
    by_period = {
        state.number: losses(stored[state.number], state) for state in states if state.number in stored
    }
    return {number: lost for number, lost in by_period.items() if lost}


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
