"""What the monitor job reads of its store to judge it: the latest periods, and as many more as it takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timezone

from pyspark.sql import Row
from pyspark.sql import functions as F

from spark_eval.cli.config.jobs import MonitorJob
from spark_eval.cli.config.sections import MonitorSection
from spark_eval.core.calendars import Calendar
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.limits import MOST_SLICES
from spark_eval.core.paths import without_globs
from spark_eval.core.progress import stage
from spark_eval.core.times import moment_of
from spark_eval.decisions.grammar import parse_constraints
from spark_eval.intervals.estimate import FEWEST_EXPECTED
from spark_eval.monitoring.health import Health
from spark_eval.monitoring.monitor import latest_real
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.scene import is_named_in
from spark_eval.monitoring.state import PeriodState
from spark_eval.monitoring.stoppages import LOOKBACK
from spark_eval.monitoring.watches.subjects import is_on_drift, is_on_metric
from spark_eval.reporting.content.tracks import MOST_PERIODS_DRAWN
from spark_eval.store.files import EVERY_FILE_OR_FAIL, SparkFiles
from spark_eval.store.periods.layout import METRICS
from spark_eval.store.periods.period_record import BY_PERIOD
from spark_eval.store.periods.reading import read_periods, read_states, stored_numbers
from spark_eval.store.periods.stored_terms import calendar_of, stored_terms

Judged = tuple[Periods, Health | None]


def judge_store(files: SparkFiles, job: MonitorJob, judge: Callable[[Periods], Judged]) -> Judged:
    """An alarm never expires, so it reads further back until `monitor` needs no earlier period."""
    terms, monitor = stored_terms(files), job.monitor or MonitorSection()
    if not terms:
        return judge(read_periods(files.spark, files.root.path))  # which says that there is none
    stage(f"Reading periods from {files.root}")
    calendar = calendar_of(terms)
    stored = stored_numbers(files, calendar)
    after = _end_of_periods(job, calendar, stored)
    if after is None or not (known := [number for number in stored if number < after]):
        return judge(read_periods(files.spark, files.root.path, until=job.periods and job.periods.until))
    step = replace(calendar, every=monitor.every or calendar.every)

    def start_of(number: int, steps_back: int = 0) -> int:
        return calendar.number_at(step.start(step.number_at(calendar.start(number)) - steps_back))

    drawn = 0 if job.report is None else MOST_PERIODS_DRAWN
    first = min(
        start_of(known[-1], (monitor.last or 1) + (monitor.rolling or 1) + drawn), known[-1] - 2 * LOOKBACK
    )
    if first > known[0]:
        first = min(first, _last_seen_of_quiet_slices(files, calendar, monitor, first))
    reference = (
        []
        if monitor.reference is None
        else read_states(files, calendar, *calendar.bounds(*monitor.reference))
    )
    states: list[PeriodState] = []
    read_from = known[-1] + 1
    while True:
        first = start_of(max(first, known[0]))
        states, read_from = [*read_states(files, calendar, first, read_from), *states], first
        apart = tuple(state for state in reference if not first <= state.number <= known[-1])
        periods = Periods(
            calendar, tuple(states), calendar, spark=files.spark, asked_until=after, apart=apart
        )
        try:
            periods, health = judge(periods)
            if first <= known[0] or health is None or not health.needs_earlier:
                return periods, health
        except SparkEvalError:
            if first <= known[0]:  # Otherwise an earlier period may have the model or slice that is named.
                raise
        first -= 2 * (known[-1] - first)


def _end_of_periods(job: MonitorJob, calendar: Calendar, stored: list[int]) -> int | None:
    """The end of those that there should be. A health check alone must notice a job that has stopped."""
    section = job.periods
    if section is not None and section.until is not None:
        return calendar.boundary(section.until, "until")
    if not stored:
        return None
    after = latest_real(calendar, stored) + 1
    if job.input is not None or not job.require_healthy:
        return after
    as_of = section and section.as_of and calendar.instant(moment_of(section.as_of, "as_of"))
    return max(after, calendar.number_at(as_of or datetime.now(timezone.utc)))


def _last_seen_of_quiet_slices(
    files: SparkFiles, calendar: Calendar, monitor: MonitorSection, first: int
) -> int:
    """The earliest period in which a slice or class last had a value, if that is before `first`.

    An alarm there may still stand, and no later period would tell. The plain table is the quick way to ask.
    """
    tests = []
    for constraint in parse_constraints(monitor.subject_to, over_time=True):
        scope = constraint.scope
        if is_on_drift(constraint) or not (scope.columns or scope.for_each_class):
            continue
        columns = F.array(*(F.lit(name) for name in sorted(name.lower() for name in scope.columns)))
        test = F.array_sort(F.transform("slice_columns", F.lower)) == columns.cast("array<string>")
        if is_on_metric(constraint):
            is_judged = F.col("value").isNotNull() & (F.col("support") >= (monitor.min_support or 0))
            test &= (F.lower("metric") == constraint.metric.lower()) & is_judged
        tests.append((test, FEWEST_EXPECTED if is_on_metric(constraint) else 0))

    def quiet_slices() -> list[Row]:
        reader = files.spark.read.schema(BY_PERIOD.schema).options(**EVERY_FILE_OR_FAIL)
        rows = reader.parquet(without_globs(files.root / METRICS))
        rows = rows if monitor.model is None else rows.where(F.col("model") == monitor.model)
        which = F.array_compact(F.array(*(F.when(test, at) for at, (test, _) in enumerate(tests))))
        places = rows.select("*", F.explode(which).alias("test")).groupBy(
            "test", "slice_columns", "slice_values", "class"
        )
        seen = places.agg(F.expr("max(unix_seconds(start)) AS last"), F.expr("sum(rows) AS rows"))
        return (
            seen.where(f"last < {int(calendar.start(first).timestamp())}").orderBy("last").take(MOST_SLICES)
        )

    for place in (files.reading(quiet_slices) if tests else None) or ():
        is_retired = is_named_in(monitor.retired or (), place.slice_columns, tuple(place.slice_values))
        if not is_retired and place.rows >= tests[place.test][1]:
            return calendar.number_at(datetime.fromtimestamp(place.last, timezone.utc)) - LOOKBACK
    return first
