"""Builds an `Evaluation` with a dataset for each window of periods, from the stored statistics alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession

from spark_eval.base.arguments import natural_order
from spark_eval.base.calendars import Calendar
from spark_eval.base.errors import SparkEvalError
from spark_eval.engine.metric_choice import metrics_of
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.schemas import EVALUATION_SCHEMAS
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.metrics.custom import Metric
from spark_eval.monitoring.alignment import Alignment, slicings_of
from spark_eval.monitoring.missing import days_of_model, with_missing_noted
from spark_eval.monitoring.shared_settings import TIME
from spark_eval.monitoring.state import PeriodState, Window
from spark_eval.monitoring.window_ranks import PlacedPart, with_ranks
from spark_eval.statistics.groups import GROUP
from spark_eval.statistics.statistics import ModelStatistics, Statistics, merge_statistics, with_groups
from spark_eval.tasks.task import task_named


def evaluate_windows(
    calendar: Calendar,
    windows: Sequence[Window],
    functions: Sequence[Metric],
    spark: SparkSession | None,
    only: Collection[str] | None = None,
) -> Evaluation:
    """`functions` are the custom metrics that the user supplied.

    With `only`, just those metrics are computed.
    """
    by_number = {state.number: state for window in windows for state in window.filled}
    states = [by_number[number] for number in sorted(by_number)]
    if not states:
        numbers = sorted({state.number for window in windows for state in window.states})
        raise SparkEvalError(f"There are no rows to evaluate in {calendar.listed(numbers)}.")
    alignment = Alignment.of(_statistics_of(states))
    if only is not None:
        wanted = {name: weight for name, weight in alignment.manifest.metrics.items() if name in only}
        alignment = replace(alignment, manifest=replace(alignment.manifest, metrics=wanted, curves=False))
    stored_custom = {metric.name: metric for state in states for metric in state.own_metrics}
    stored_custom = {
        name: metric for name, metric in stored_custom.items() if name in alignment.manifest.metrics
    }
    supplied = {metric.name: metric for metric in functions if metric.name in stored_custom}
    custom = [supplied.get(name) or metric.stand_in() for name, metric in stored_custom.items()]
    metrics = metrics_of(alignment.manifest, custom)
    sorting = {metric.name for metric in metrics if metric.definition.needs.needs_sort}

    windows_with_rows = [window for window in windows if window.filled]
    compatible: dict[Hashable, list[Window]] = {}
    for window in windows:
        compatible.setdefault(
            _compatibility_key(window if window.filled else windows_with_rows[0]), []
        ).append(window)
    results = []
    for group in compatible.values():
        group_alignment = alignment if len(compatible) == 1 else alignment.for_some(_statistics_in(group))
        merged, placed, offset = [], [], 0
        for window in group:
            of_window, parts = _merge_window(group_alignment, window, sorting, offset)
            merged.append(of_window)
            placed.append(parts)
            offset += len(of_window.groups)
        statistics = with_ranks(_stacked(group_alignment, merged, group), metrics, placed)
        results.append(tabulate(statistics, custom, spark, warns=False))
    result = results[0] if len(results) == 1 else _concatenated(results, [window.name for window in windows])
    spans = {
        window.name: [calendar.name(window.first), calendar.name(window.after - 1)] for window in windows
    }
    result = replace(
        result, settings=replace(result.settings, time=states[-1].shared_settings[TIME], periods=spans)
    )
    unknown = [
        name for name, metric in stored_custom.items() if metric.needs_function and name not in supplied
    ]
    return with_missing_noted(result, calendar, windows, unknown)


def _compatibility_key(window: Window) -> Hashable:
    """What a window's values depend on, beside its own rows: the confidence level and the classes.

    Only windows that agree on these are evaluated together, so that none changes another's values.
    """
    parts = _statistics_of(window.states)
    task, has_intervals = task_named(parts[-1].manifest.task), all(part.manifest.confidence for part in parts)
    # A macro average counts even the classes that have no rows.
    classes = {name for part in parts for name in task.class_names(part)} if task.copied_fields else ()
    return parts[-1].manifest.confidence if has_intervals else None, frozenset(classes)


def _concatenated(results: Sequence[Evaluation], datasets: list[str]) -> Evaluation:
    """Join evaluations of the same models and metrics on different datasets, with rows in the usual order."""
    each = [result.settings for result in results]
    latest = max(
        each, key=lambda candidate: (candidate.confidence is not None, datasets.index(candidate.datasets[-1]))
    )
    settings = replace(
        latest,
        datasets=datasets,
        classes=sorted({name for evaluation in each for name in evaluation.classes}, key=natural_order)
        if len({tuple(evaluation.classes) for evaluation in each}) > 1
        else latest.classes,
        days={
            name: evaluation.days[name] for name in datasets for evaluation in each if name in evaluation.days
        },
    )
    frames = {}
    for name, layout in EVALUATION_SCHEMAS.items():
        rows = pd.concat(
            [result.frames[name] for result in results if len(result.frames[name])] or [layout.from_rows()]
        )
        order = [
            pd.Index(known).get_indexer(rows[column])
            for column, known in (("dataset", datasets), ("model", settings.models))
        ]
        frames[name] = layout.from_columns(rows.iloc[np.lexsort(order)].reset_index(drop=True))
    notes, warnings = (
        list(dict.fromkeys(text for result in results for text in getattr(result, kind)))
        for kind in ("notes", "warnings")
    )
    doubts = {model: texts for result in results for model, texts in result.output_warnings.items()}
    dropped = dict(sum((Counter(result.dropped) for result in results), Counter()))
    return Evaluation(settings, frames, dropped, notes, warnings, doubts, results[0].spark)


def _statistics_in(windows: Sequence[Window]) -> list[Statistics]:
    by_number = {state.number: state for window in windows for state in window.states}
    return _statistics_of([by_number[number] for number in sorted(by_number)])


def _statistics_of(states: Sequence[PeriodState]) -> list[Statistics]:
    return [state.statistics for state in states if state.statistics is not None]


def _merge_window(
    alignment: Alignment, window: Window, sorting: set[str], offset: int
) -> tuple[Statistics, list[PlacedPart]]:
    """Merge a window's periods, for the slicings that all of them have. `offset` numbers its first group."""
    parts = _statistics_of(window.states)
    if not parts:
        return alignment.empty(window.name), []
    shared = set.intersection(*(set(slicings_of(part.manifest)) for part in parts))
    parts = [alignment.of_slicings(part, shared) for part in parts]
    merged, groups = merge_statistics([alignment.aligned(part, window.name) for part in parts])

    def has_summary(part: Statistics) -> bool:
        return (
            bool(sorting & part.manifest.metrics.keys()) or part.manifest.curves == alignment.manifest.curves
        )

    return merged, [
        PlacedPart(part, group + offset, has_summary(part)) for part, group in zip(parts, groups, strict=True)
    ]


def _stacked(alignment: Alignment, merged: Sequence[Statistics], windows: Sequence[Window]) -> Statistics:
    """One `Statistics` with a dataset for each of the merged windows."""
    offsets = np.cumsum([0, *(len(part.groups) for part in merged[:-1])])
    names = sorted(alignment.models, key=natural_order) if alignment.manifest.is_long else alignment.models
    models = {}
    for name in names:
        model_parts = [
            (part.models[name], offset)
            for part, offset in zip(merged, offsets, strict=True)
            if name in part.models
        ]
        days = tuple(days_of_model(window, name) for window in windows)
        models[name] = replace(
            _stacked_model(model_parts) if model_parts else alignment.models[name], days=days
        )
    days_of_windows = {window.name: days_of_model(window, None) for window in windows}
    return Statistics(
        replace(alignment.manifest, days=days_of_windows),
        pa.concat_tables([part.groups for part in merged]).combine_chunks(),
        models,
        dropped=dict(sum((Counter(part.dropped) for part in merged), Counter())),
        predicted_classes=tuple(sorted({value for part in merged for value in part.predicted_classes})),
    )


def _stacked_model(parts: Sequence[tuple[ModelStatistics, int]]) -> ModelStatistics:
    """Each window's moments keep their own centre, since no variance depends on it."""

    def stacked(name: str) -> pa.Table | None:
        tables = [
            (getattr(model, name), offset) for model, offset in parts if getattr(model, name) is not None
        ]
        moved = [with_groups(table, table[GROUP].to_numpy() + offset) for table, offset in tables]
        return pa.concat_tables(moved).combine_chunks() if moved else None

    return replace(parts[0][0], cells=stacked("cells"), unlabelled=stacked("unlabelled"))
