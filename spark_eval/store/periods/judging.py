"""Reads just as much of a store as `monitor` needs: the latest periods, and earlier ones while they
matter.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

from pyspark.sql import Row
from pyspark.sql import functions as F

from spark_eval.base.calendars import Calendar, Moment, parse_moment
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_SLICES
from spark_eval.base.paths import escape_globs
from spark_eval.intervals.estimate import MIN_EXPECTED
from spark_eval.metrics.grammar import parse_constraints
from spark_eval.monitoring.constraint_monitor import is_on_drift, is_on_metric
from spark_eval.monitoring.context import is_named_in
from spark_eval.monitoring.health import Health
from spark_eval.monitoring.monitor import latest_not_in_future, monitor
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.state import PeriodState
from spark_eval.monitoring.stoppages import LOOKBACK
from spark_eval.monitoring.windows import windows_of
from spark_eval.spark.progress import stage
from spark_eval.store.files import EVERY_FILE_OR_FAIL, SparkFiles
from spark_eval.store.periods.reading import read_periods, read_states, stored_numbers
from spark_eval.store.periods.records import BY_PERIOD, PLAIN_TABLE
from spark_eval.store.periods.settings import calendar_of, stored_settings

Judged = tuple[Periods, Health | None]


def judge_store(
    files: SparkFiles,
    monitor_keywords: Mapping[str, Any] | None,
    until: Moment = None,
    due_by: Moment = None,
    earlier_windows: int = 0,
) -> Judged:
    """The periods that were read, and their health.

    An alarm never expires, so this reads back as far as needed.

    Args:
        monitor_keywords: As for `judge_periods`.
        until: The end of the periods that should exist. By default, that of the latest stored one.
        due_by: Without `until`, a time before which all periods should exist, so that a stopped job is
            noticed.
        earlier_windows: How many to read beyond those that are judged, as for the charts of a report.
    """
    settings, keywords = stored_settings(files), monitor_keywords or {}
    if not settings:
        return read_periods(files.spark, files.root.path), None  # This raises, and says that there is none.
    stage(f"Reading periods from {files.root}")
    calendar = calendar_of(settings)
    stored = stored_numbers(files, calendar)
    after = _end_of_periods(calendar, stored, until, due_by)
    if after is None or not (known := [number for number in stored if number < after]):
        return judge_periods(read_periods(files.spark, files.root.path, until=until), monitor_keywords)
    step = replace(calendar, every=keywords.get("every", calendar.every))

    def start_of(number: int, steps_back: int = 0) -> int:
        return calendar.number_at(step.start(step.number_at(calendar.start(number)) - steps_back))

    windows = keywords.get("last", 1) + keywords.get("rolling", 1) + earlier_windows
    first = min(start_of(known[-1], windows), known[-1] - 2 * LOOKBACK)
    if first > known[0]:
        first = min(first, _first_period_for_quiet_slices(files, calendar, keywords, first))
    reference = (
        read_states(files, calendar, *calendar.bounds(*keywords["reference"]))
        if "reference" in keywords
        else []
    )
    states: list[PeriodState] = []
    read_from = known[-1] + 1
    while True:
        first = start_of(max(first, known[0]))
        states, read_from = [*read_states(files, calendar, first, read_from), *states], first
        apart = tuple(state for state in reference if not first <= state.number <= known[-1])
        periods = Periods(
            calendar, tuple(states), calendar, spark=files.spark, asked_until=after, reference_only=apart
        )
        try:
            periods, health = judge_periods(periods, monitor_keywords)
            if first <= known[0] or health is None or not health.needs_earlier:
                return periods, health
        except SparkEvalError:
            if first <= known[0]:  # Otherwise an earlier period may have the model or slice that is named.
                raise
        first -= 2 * (known[-1] - first)


def judge_periods(periods: Periods, monitor_keywords: Mapping[str, Any] | None) -> Judged:
    """Call `monitor`, unless there are no keywords.

    `every` and `rolling` among them apply to the periods first.
    """
    if monitor_keywords is None:
        return periods, None
    keywords = dict(monitor_keywords)
    if "model" not in keywords and periods.models and periods.only_current_model is None:
        raise SparkEvalError(
            f"Say which model to judge, with --model or monitor.model: one of {listing(periods.models, 30)}."
        )
    periods = periods.every(keywords.pop("every")) if "every" in keywords else periods
    rolled = replace(periods, length=keywords.pop("rolling", 1))
    health = monitor(rolled, **keywords)
    if windows_of(rolled):
        return rolled, health
    # Unlike `Periods.rolling`, this accepts a store that is too young for one full window.
    periods, note = replace(health.periods, length=1), f"There is no full window of {rolled.length:,} yet."
    return periods, replace(health, periods=periods, notes=[note, *health.notes])


def _end_of_periods(calendar: Calendar, stored: list[int], until: Moment, due_by: Moment) -> int | None:
    """The number of the period after the last one that should exist."""
    if until is not None:
        return calendar.boundary(until, "until")
    if not stored:
        return None
    after = latest_not_in_future(calendar, stored) + 1
    return (
        after
        if due_by is None
        else max(after, calendar.number_at(calendar.instant(parse_moment(due_by, "as_of"))))
    )


def _first_period_for_quiet_slices(
    files: SparkFiles, calendar: Calendar, keywords: Mapping[str, Any], first: int
) -> int:
    """Where to start reading, if some slice or class had its last value before the period `first`.

    An alarm from back then may still stand, and no later period would show it. The plain table is the quick
    way to find out.
    """
    tests = []
    for constraint in parse_constraints(keywords.get("subject_to"), over_time=True):
        scope = constraint.scope
        if is_on_drift(constraint) or not (scope.columns or scope.for_each_class):
            continue
        columns = F.array(*(F.lit(name) for name in sorted(name.lower() for name in scope.columns)))
        test = F.array_sort(F.transform("slice_columns", F.lower)) == columns.cast("array<string>")
        if is_on_metric(constraint):
            is_judged = F.col("value").isNotNull() & (F.col("support") >= keywords.get("min_support", 0))
            test &= (F.lower("metric") == constraint.metric.lower()) & is_judged
        tests.append((test, MIN_EXPECTED if is_on_metric(constraint) else 0))

    def quiet_slices() -> list[Row]:
        reader = files.spark.read.schema(BY_PERIOD.schema).options(**EVERY_FILE_OR_FAIL)
        rows = reader.parquet(escape_globs(files.root / PLAIN_TABLE))
        rows = rows.where(F.col("model") == keywords["model"]) if "model" in keywords else rows
        which = F.array_compact(F.array(*(F.when(test, index) for index, (test, _) in enumerate(tests))))
        places = rows.select("*", F.explode(which).alias("test")).groupBy(
            "test", "slice_columns", "slice_values", "class"
        )
        seen = places.agg(F.expr("max(unix_seconds(start)) AS last"), F.expr("sum(rows) AS rows"))
        return seen.where(f"last < {int(calendar.start(first).timestamp())}").orderBy("last").take(MAX_SLICES)

    for place in (files.reading(quiet_slices) if tests else None) or ():
        is_retired = is_named_in(keywords.get("retired", ()), place.slice_columns, tuple(place.slice_values))
        if not is_retired and place.rows >= tests[place.test][1]:
            return calendar.number_at(datetime.fromtimestamp(place.last, timezone.utc)) - LOOKBACK
    return first
