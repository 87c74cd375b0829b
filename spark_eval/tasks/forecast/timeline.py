"""Reads the times of a backtest and its history, and finds the step that they are on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError, counted, empty_table
from spark_eval.spark.columns import ADDED, literal, quoted
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.times import floor_sql
from spark_eval.statistics.arrays import Array
from spark_eval.tasks.forecast.step_search import Cycle, StepSearch, has_one_phase_by_series
from spark_eval.tasks.forecast.steps import OBSERVED, FixedStep, TimeStep, inferred_step, step_of
from spark_eval.tasks.forecast.time_columns import Clock, TimeColumn, clocks_of, stacked

MAX_TIMES_READ = 100_000  # of each column. Spark checks the others.


@dataclass(frozen=True)
class TimeGrid:
    """A regular step that the times are on, and the range of the cutoffs."""

    clock: Clock
    step: TimeStep
    first_origin: str  # SQL for a position that no series's past ends before
    last_origin: str | None  # or after
    has_phase_by_series: bool = False  # as with weekly series on different weekdays
    expected_share: float = 1.0  # of the steps; less if some weekdays or hours never occur

    def with_position(self, rows: DataFrame, column: TimeColumn, name: str) -> DataFrame:
        """Add the position of the last step at or before each row's time."""
        return rows.selectExpr("*", f"{self.step.position_sql(column.value_sql(self.clock))} AS {name}")

    def with_origin(self, rows: DataFrame, time: TimeColumn, cutoff: TimeColumn, name: str) -> DataFrame:
        """Add the position of the last time of each row's series that is not after its cutoff."""
        if not (self.has_phase_by_series and isinstance(self.step, FixedStep)):
            return self.with_position(rows, cutoff, name)
        ahead, seen = time.value_sql(self.clock), cutoff.value_sql(self.clock)
        steps_back = floor_sql(f"{seen} - {ahead}", self.step.micros)
        return rows.selectExpr("*", f"{self.step.position_sql(ahead)} + {steps_back} AS {name}")


@dataclass(frozen=True)
class ObservedTimes:
    """Like `TimeGrid`, where each time of a series, in the backtest or the history, is its next step."""

    clock: Clock
    columns: Sequence[TimeColumn]  # whose times are steps
    cutoff: TimeColumn | None
    step, first_origin, last_origin = OBSERVED, "0", None
    expected_share = 1.0

    def with_position(self, rows: DataFrame, column: TimeColumn, name: str) -> DataFrame:
        times = stacked([*self.columns, *filter(None, [self.cutoff])], self.clock, self.cutoff)
        distinct = times.groupBy("series", "time").agg(F.expr("max(is_step) AS is_step"))
        so_far = "sum(is_step) OVER (PARTITION BY series ORDER BY time)"
        keys = [f"{ADDED}of_series", f"{ADDED}at_time"]
        positions = distinct.selectExpr(f"series AS {keys[0]}", f"time AS {keys[1]}", f"{so_far} AS {name}")
        keyed = rows.selectExpr(
            "*", f"{column.series} AS {keys[0]}", f"{column.value_sql(self.clock)} AS {keys[1]}"
        )
        return keyed.join(positions, keys, "left_outer").drop(*keys)

    def with_origin(self, rows: DataFrame, time: TimeColumn, cutoff: TimeColumn, name: str) -> DataFrame:
        return self.with_position(rows, cutoff, name)


Timeline = TimeGrid | ObservedTimes


def timeline_of(
    time: TimeColumn, cutoff: TimeColumn | None, past: TimeColumn | None, step: Any, season: int
) -> Timeline:
    """Find the step, and check that every time is on it. Only a cutoff may lie between two steps."""
    on_steps, columns = [time, *filter(None, [past])], [time, *filter(None, [cutoff, past])]
    clocks = clocks_of(columns)
    is_observed = isinstance(step, str) and step.lower() == OBSERVED
    given = None if is_observed else step_of(step, clocks == ["number"])
    begin_pass("Reading the times")
    seen = _distinct_times(columns, clocks)
    if is_observed:
        return ObservedTimes(clocks[0], on_steps, cutoff)
    regular = seen[seen["role"] != (cutoff and cutoff.role)]
    # Days in UTC are uneven on a clock that changes in summer, and that clock's days are uneven in UTC.
    placed = {clock: _aligned_step(given, regular, seen, clock) for clock in clocks}
    # Of two steps that fit alike, the longer one takes fewer to span the times.
    clock = max(
        placed,
        key=lambda candidate: (
            placed[candidate].is_on_step(regular[candidate].to_numpy()).sum(),
            -np.ptp(placed[candidate].positions(regular[candidate].to_numpy())),
        ),
    )
    values, rows, found = regular[clock].to_numpy(), regular["rows"].to_numpy(), placed[clock]
    if step is None:
        search = StepSearch(on_steps, clock, np.unique(values), np.unique(seen[clock]), season)
        found = search.best_step(found).aligned_to(values, rows)
    is_off = not found.is_on_step(values).all()
    by_series = is_off and has_one_phase_by_series(on_steps, clock, found)
    for column in () if by_series else on_steps:
        if is_off or (seen["role"] == column.role).sum() > MAX_TIMES_READ:
            _require_on_step(column, clock, found, was_given=step is not None)
    if past is None:
        found = _through_clock_change(found, values, seen[clock].to_numpy())
    cycle = Cycle.of(found, values)
    expected_share = (
        cycle.occurring / cycle.length if cycle and cycle.is_long and season % cycle.length else 1.0
    )
    origins = seen[clock][seen["role"] == (cutoff or time).role]
    first, last = (found.position_sql(literal(end)) for end in (origins.min(), origins.max()))
    return TimeGrid(
        clock,
        found,
        f"{first} - 1",
        last if len(origins) <= MAX_TIMES_READ else None,
        by_series,
        expected_share,
    )


def _through_clock_change(step: TimeStep, times: Array, with_cutoffs: Array) -> TimeStep:
    """The step that the cutoffs are on too, if the clocks changed between them and all the forecasts."""
    aligned = step.aligned_to(with_cutoffs, np.ones(len(with_cutoffs)))
    first_time, first_cutoff = aligned.positions(np.array([times.min(), with_cutoffs.min()]))
    return aligned if aligned.is_on_step(with_cutoffs).all() and first_cutoff < first_time else step


def _distinct_times(columns: Sequence[TimeColumn], clocks: Sequence[Clock]) -> pd.DataFrame:
    """The earliest distinct times of each column, with their `role`, `rows` and value on each clock."""
    each = []
    for column in columns:
        counts = column.table.selectExpr(quoted(column.field.name)).groupBy(quoted(column.field.name)).count()
        values = [f"{column.value_sql(clock)} AS {clock}" for clock in clocks]
        times = counts.toDF(column.field.name, "spark_eval_rows").selectExpr(
            f"{literal(column.role)} AS role", "spark_eval_rows AS rows", *values
        )
        each.append(times.orderBy(clocks[0]).limit(MAX_TIMES_READ + 1))
    table = collect_arrow(reduce(lambda above, below: above.union(below), each))
    seen = table.to_pandas()
    if not (seen["role"] == columns[0].role).any():
        raise empty_table()
    for column in columns:
        if missing := int(seen["rows"][(seen["role"] == column.role) & seen[clocks[0]].isna()].sum()):
            raise SparkEvalError(
                f"{column} is null or no time in {counted(missing, 'row')}. Fix those, or filter them out."
            )
    return seen


def _aligned_step(
    given: TimeStep | None, regular: pd.DataFrame, seen: pd.DataFrame, clock: Clock
) -> TimeStep:
    values = np.unique(regular[clock])
    step = given or inferred_step(values if len(values) > 1 else np.unique(seen[clock]))
    return step.aligned_to(regular[clock].to_numpy(), regular["rows"].to_numpy())


def _require_on_step(column: TimeColumn, clock: Clock, step: TimeStep, was_given: bool) -> None:
    is_off = f"NOT ({step.is_on_step_sql(column.value_sql(clock))})"
    example = f"CAST(min(IF({is_off}, {quoted(column.field.name)}, NULL)) AS STRING)"
    off, rows, first = column.table.selectExpr(f"count_if({is_off})", "count(1)", example).collect()[0]
    if off:
        which = f"the step of {step}" + ("" if was_given else ", which the other times have,")
        raise SparkEvalError(
            f"{column} is off {which} in {off:,} of {rows:,} rows, such as {first}. Round those times, or "
            f"give the true step, as in step={'0.5' if clock == 'number' else repr('15 minutes')}. If each "
            f"time that occurs is the next step, pass step={OBSERVED!r}."
        )
