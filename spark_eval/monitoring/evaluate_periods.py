"""evaluate_periods(): evaluates each hour, day, week or month, and keeps statistics that merge."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta, timezone
from typing import Any, Literal

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.base.calendars import Calendar, Every, Moment, parse_duration, parse_moment
from spark_eval.base.errors import EmptyTable, SparkEvalError, warn
from spark_eval.base.limits import MAX_DATASETS
from spark_eval.engine.main_pass import MainPass
from spark_eval.engine.period_columns import (
    PeriodSpec,
    first_reaching,
    rows_by_period,
    with_periods_of_truth,
    with_time_limits,
)
from spark_eval.evaluation.evaluate import with_later_passes
from spark_eval.evaluation.tabulate import suspect_notes
from spark_eval.monitoring.drift import distributions_of
from spark_eval.monitoring.empty_columns import passes_over
from spark_eval.monitoring.periods import Periods
from spark_eval.monitoring.shared_settings import (
    model_keywords_of,
    shared_settings_of_call,
    shared_settings_of_rows,
)
from spark_eval.monitoring.state import PeriodState, StoredMetric
from spark_eval.ranks.ranker import Ranker
from spark_eval.spark.columns import Names, has_column, name_list
from spark_eval.spark.progress import with_progress
from spark_eval.spark.sessions import session_zone
from spark_eval.spec.spec import (
    ClassLists,
    Costs,
    Curves,
    Flags,
    Invalid,
    Label,
    Logits,
    Metrics,
    ModelColumns,
    Quantiles,
    ScoreColumns,
    Slices,
    Spec,
    Thresholds,
)
from spark_eval.statistics.statistics import Statistics, of_groups
from spark_eval.tasks.task import task_for, task_frame, task_named

_FURTHEST_FORECAST = timedelta(days=3653)


@with_progress
def evaluate_periods(
    df: DataFrame,
    task: str,
    label: Label = "label",
    *,
    time: str,
    every: Every = "day",
    since: Moment = None,
    until: Moment = None,
    time_zone: str | None = None,
    partition: str | None = None,
    label_delay: str | timedelta | None = None,
    as_of: Moment = None,
    missing_label: Any = None,
    drift: Names = None,
    predictions: ModelColumns | None = None,
    scores: ScoreColumns | None = None,
    logits: Logits = False,
    lower_is_better: Flags = None,
    model_column: str | None = None,
    key: Names = None,
    truth: DataFrame | None = None,
    unmatched: Literal["error", "intersect"] = "error",
    classes: ClassLists = None,
    positive: Any = None,
    threshold: Thresholds = None,
    metrics: Metrics = None,
    weight: Any = None,
    slices: Slices = None,
    baseline: str | None = None,
    confidence: float | None = None,
    cluster: Names = None,
    correction: Literal["holm"] | None = None,
    seed: int = 0,
    costs: Costs = None,
    invalid: Invalid = "error",
    curves: Curves = False,
    query: Names = None,
    item: str | None = None,
    padding: Any = None,
    multi_hot: Flags = None,
    series: Names = None,
    cutoff: str | None = None,
    history: DataFrame | None = None,
    season: int | None = None,
    step: Any = None,
    quantiles: Quantiles = None,
) -> Periods:
    """Evaluate many periods in the scans of one `evaluate`, and keep enough to answer for any window of them.

    Args:
        df, task, label: As for `evaluate`. A row whose label is null, or absent from `truth`, is unlabelled:
            it counts toward the rows, drift and `selection_rate`, and toward no other metric.
        time: The column that says when each row happened: a timestamp, a date, or text that spells one.
        every: "hour", "day", "week" (from Monday) or "month".
        since, until: The start of the first period, and the end of the last. Each period between them is in
            the result, with rows or without. By default, the result has the periods that have rows.
        time_zone: Such as "Europe/Paris". By default, the session's.
        partition: A column with each row's date, by which the table is partitioned. Only the partitions
            from `since` to `until` are then read.
        label_delay: How long labels may take, such as "3 days". A period is provisional for so long after
            its end.
        as_of: When the labels were read. By default, now.
        missing_label: The label of unlabelled rows once their period is final, such as 0 for "no chargeback".
        drift: The columns, of scores or any others, whose distributions `Periods.drift` can compare.
        predictions, scores, logits, lower_is_better, model_column, key, truth, unmatched: As for `evaluate`.
        classes, positive, threshold, metrics, weight, slices, baseline, confidence: As for `evaluate`.
        cluster, correction, seed, costs, invalid, curves, padding, multi_hot: As for `evaluate`.
        query, item, series, cutoff, history, season, step, quantiles: As for `evaluate`. A forecast's period
            goes by its `cutoff`, if it has one.

    Returns:
        A `Periods`, which `write_periods` stores and `monitor` judges.

    Raises:
        SparkEvalError: For a time that is null or in the future, a bound inside a period, or where `evaluate`
            would.

    Example:
        >>> timed = df.selectExpr("*", "date_add('2024-06-01', int(id % 2)) AS day")
        >>> days = se.evaluate_periods(timed, task="binary", scores="new", time="day")
        >>> days.evaluation.value("recall", dataset="2024-06-01"), days.between().value("recall")
        (0.5, 0.75)
    """
    spec = Spec.from_arguments(locals())
    task_type, model_keywords = task_for(spec), model_keywords_of(vars(spec))
    clocks = [str(time)]
    df = task_frame(df, spec, wall_clock=clocks)
    spec = task_type.with_usual_columns(spec, df.columns)
    time = task_type.time_of_periods(spec) or time
    tables = {name: table for name in ("truth", "history") if (table := getattr(spec, name)) is not None}
    frames: dict[str, Any] = {name: task_frame(table, spec, name, clocks) for name, table in tables.items()}
    spec = replace(spec, **frames)
    calendar = Calendar.of(every, session_zone(df.sparkSession) if time_zone is None else time_zone)
    first, after = bounds = calendar.bounds(since, until)
    _require_few_periods(calendar, first, after)
    labels_read_at, final_before = label_times(calendar, label_delay, as_of)
    rows = rows_by_period(df, time, calendar, bounds, partition)
    # Time zones differ by up to a day. A forecast without a cutoff is filed under the future time it is
    # about.
    ahead = (
        _FURTHEST_FORECAST if "cutoff" in task_type.keywords and spec.cutoff is None else timedelta(days=1)
    )
    latest = max(labels_read_at, datetime.now(timezone.utc)) + ahead
    rows = with_time_limits(rows, time, calendar, latest if after is None else None)
    if task_type.has_truth_by_period and spec.truth is not None and has_column(spec.truth.schema, time):
        rows, dated = with_periods_of_truth(rows, spec.truth, time, calendar)
        spec = replace(spec, truth=dated)
    if time != str(spec.time):  # A forecast's label comes after its own time, and not after its cutoff.
        waiting = first_reaching(rows, str(spec.time), calendar, calendar.number_at(final_before))
        if waiting < calendar.number_at(final_before):
            final_before = calendar.start(waiting)
    by_period = PeriodSpec(
        **vars(replace(spec, dataset_column=rows.column)),
        time_checks=rows.checks,
        missing_label=missing_label,
        first_provisional=calendar.number_at(final_before),
        drift=tuple(name_list(drift, "drift")),
    )
    shared_settings = shared_settings_of_call(calendar, spec, time, missing_label)

    def empty(number: int) -> PeriodState:
        days, is_provisional = calendar.days(number, rows.has_dates), number >= by_period.first_provisional
        return PeriodState(
            number,
            days,
            labels_read_at,
            final_before,
            is_provisional,
            shared_settings,
            model_keywords=model_keywords,
        )

    try:
        with_rows = {
            state.number: replace(state, not_launched=absent)
            for main, absent in passes_over(rows.df, by_period)
            for state in _states(main, spec, empty)
        }
    except EmptyTable:
        if bounds == (None, None):
            raise
        if None in bounds:
            raise no_rows(f"before {until}" if first is None else f"from {since} on") from None
        with_rows = {}
    numbers = _numbers(calendar, sorted(with_rows), first, after)
    states = tuple(with_rows.get(number) or empty(number) for number in numbers)
    for warning in _warnings_about(calendar, states, has_truth=truth is not None):
        warn(warning)
    return Periods(calendar, states, calendar, functions=tuple(spec.custom_metrics), spark=df.sparkSession)


def no_rows(when: str) -> SparkEvalError:
    return SparkEvalError(
        f"The table has no rows {when}. To store periods as empty, give both since and until."
    )


def label_times(calendar: Calendar, label_delay: Any, as_of: Moment) -> tuple[datetime, datetime]:
    """When the labels were read, and the time by which a period must have ended to be final."""
    now = datetime.now(timezone.utc) if as_of is None else calendar.instant(parse_moment(as_of, "as_of"))
    delay = parse_duration(0 if label_delay is None else label_delay, "label_delay")
    try:
        return now, calendar.moved(now, delay, -1)
    except OverflowError:
        raise SparkEvalError(f"label_delay is {label_delay!r}, which reaches back too far.") from None


def _states(main: MainPass, spec: Spec, empty: Callable[[int], PeriodState]) -> Iterator[PeriodState]:
    """`empty` gives the state of a period that has no rows."""
    ranker = Ranker(main)
    distributions = distributions_of(ranker)
    statistics = with_later_passes(main, ranker)
    for note in suspect_notes(statistics, spec.custom_metrics):
        warn(note)
    own_metrics = tuple(map(StoredMetric.of, spec.custom_metrics))
    if lost := main.dropped_by_dataset.keys() - statistics.datasets:
        warn(f"In {len(lost):,} of the periods every row was dropped, so they are empty.")
    for dataset, part in zip(statistics.datasets, _by_dataset(statistics), strict=True):
        state, of_dataset = empty(int(dataset)), distributions.get(dataset, {})
        yield replace(
            state,
            shared_settings={
                **state.shared_settings,
                **shared_settings_of_rows(part, of_dataset, own_metrics),
            },
            statistics=replace(part, dropped=main.dropped_by_dataset.get(dataset, {})),
            distributions=of_dataset,
            own_metrics=own_metrics,
            sketch=main.sketches[dataset],
            derived_slices=tuple(map(asdict, spec.derived_slices)),
        )


def _by_dataset(statistics: Statistics) -> Iterator[Statistics]:
    for groups in np.split(np.arange(len(statistics.groups)), statistics.overall[1:]):
        yield of_groups(statistics, groups)


def _numbers(
    calendar: Calendar, period_numbers: list[int], first: int | None, after: int | None
) -> list[int]:
    """The periods to return.

    Without bounds, only those with rows, since the others may belong to another call.
    """
    if first is None and after is None:
        return period_numbers
    numbers = range(
        period_numbers[0] if first is None else first, period_numbers[-1] + 1 if after is None else after
    )
    if strays := [number for number in period_numbers if number not in numbers]:
        raise SparkEvalError(
            f"Spark puts rows in {calendar.listed(strays)}, which to Python is outside since and until. "
            f"Their rules for {calendar.time_zone} differ: update Java, and the tzdata package."
        )
    _require_few_periods(calendar, numbers.start, numbers.stop)
    return list(numbers)


def _require_few_periods(calendar: Calendar, first: int | None, after: int | None) -> None:
    if first is not None and after is not None and after - first > MAX_DATASETS:
        raise SparkEvalError(
            f"From {calendar.name(first)} to {calendar.name(after)} there are {after - first:,} periods; the "
            f"limit is {MAX_DATASETS:,} in one call. Evaluate fewer at a time."
        )


def _warnings_about(calendar: Calendar, states: Sequence[PeriodState], has_truth: bool) -> Iterator[str]:
    """Signs that the labels or the times of these periods are not what the user takes them for."""
    final = [state for state in states if state.statistics is not None and not state.provisional]
    if has_truth and final and not any(state.given_labels() for state in final):
        yield (
            f"No row of {calendar.listed([state.number for state in final])} has a label in truth. Check "
            "that the keys are spelled alike, or give label_delay if the labels are still to come."
        )
    partly = [state for state in final if 0 < state.rows()[1] < state.rows()[0]]
    if partly and len(set().union(*map(_classes_of, partly))) == 1:
        yield (
            f"In {calendar.listed([state.number for state in partly])} the rows that have a label all have "
            "the same one, and the rest are left out. If no label means the other class, give missing_label."
        )
    for model in dict.fromkeys(model for state in states for model in state.not_launched):
        before = calendar.listed([state.number for state in states if model in state.not_launched])
        yield f"Model {model!r} is left out of {before}, since its output begins later."
    filled = {state.number for state in states if state.statistics is not None}
    for number in sorted(filled):
        first, second = (calendar.wall_clock(calendar.start(edge)) for edge in (number, number + 1))
        if first == second and number + 1 not in filled and states[-1].number > number:
            yield (
                f"The hour from {first} came twice, and the second has no rows. A time with no offset cannot "
                "tell them apart, and counts in the first."
            )


def _classes_of(state: PeriodState) -> set[object]:
    if state.statistics is None or "label" not in task_named(state.manifest.task).cell_keys:
        return set()
    cells = [model.cells for model in state.statistics.models.values()]
    return {value for cell in cells for value in cell["label"].unique().to_pylist()}
