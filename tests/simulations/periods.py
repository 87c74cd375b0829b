"""Periods of one binary model from arrays. Spark's sums are made here; the rest is the product's code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

import numpy as np
import pyarrow as pa

import spark_eval as se
from spark_eval.base.calendars import Calendar
from spark_eval.engine.metric_choice import metrics_of
from spark_eval.monitoring.shared_settings import shared_settings_of_call
from spark_eval.monitoring.state import PeriodState
from spark_eval.ranks.ranker import RankNeeds
from spark_eval.ranks.summaries import rank_summary
from spark_eval.spec.spec import Spec
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import BUCKET, DATASET, CellMerger, Grouping, find_groups, values_column
from spark_eval.statistics.manifest import ClassRules, Manifest, SliceColumn
from spark_eval.statistics.measures import ROWS, Measure
from spark_eval.statistics.statistics import ModelSettings, ModelStatistics, Statistics
from spark_eval.tasks.binary import FLAGGED
from spark_eval.workers import rank_sums
from tests.simulations.sorting import one_block

CALENDAR, SLICE, MODEL = Calendar("day", "UTC"), SliceColumn("g", is_number=True), "m"
FIRST = CALENDAR.number_named("2024-06-01")
_LONG_AFTER = datetime(2100, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True)
class Day:
    """A row whose label is negative has none."""

    label: Array
    score: Array
    slice: Array | None = None
    provisional: bool = False


def simulated_periods(
    days: Sequence[Day | None], metrics: Sequence[str], confidence: float | None = 0.95
) -> se.Periods:
    """From 2024-06-01 on. None is a day that is missing."""
    states = [
        state_of(FIRST + at, day, metrics, confidence) for at, day in enumerate(days) if day is not None
    ]
    return se.Periods(CALENDAR, tuple(states), CALENDAR)


def state_of(number: int, day: Day, metrics: Sequence[str], confidence: float | None) -> PeriodState:
    slicings = ((),) if day.slice is None else ((), (SLICE,))
    manifest = Manifest("binary", "y", dict.fromkeys(metrics), slicings, classes=ClassRules(positive=1))
    manifest = replace(manifest, confidence=confidence, key=("id",), is_by_period=True)
    terms = shared_settings_of_call(CALENDAR, Spec("binary", "y"), "ts")
    state = PeriodState(number, 1.0, _LONG_AFTER, CALENDAR.start(FIRST), day.provisional, terms)
    return replace(state, statistics=_statistics(number, day, manifest)) if len(day.label) else state


def _statistics(number: int, day: Day, manifest: Manifest) -> Statistics:
    rows, slices = len(day.label), np.zeros(len(day.label), dtype=int) if day.slice is None else day.slice
    bucket = np.random.default_rng(number).integers(0, manifest.buckets, rows)
    texts = pa.table(
        {DATASET: pa.repeat("day", rows), values_column(SLICE): pa.array(slices).cast(pa.string())}
    )
    grouping = find_groups(texts, [np.arange(rows)] * len(manifest.slicings), manifest)
    keys = pa.table({BUCKET: bucket, "label": pa.array(day.label.astype(np.int64), mask=day.label < 0)})
    values = {Measure(ROWS): np.ones(rows), Measure(FLAGGED): (day.score >= 0.5).astype(float)}

    def cells(keep: Array) -> pa.Table:
        merger = CellMerger.of(keys, grouping.rows[keep], grouping.groups[keep])
        return merger.table({measure: merger.merge(measure, (own,)) for measure, own in values.items()})

    has_label = day.label[grouping.rows] >= 0
    model = ModelStatistics(ModelSettings(has_scores=True, threshold=0.5), tuple(values), cells(has_label))
    model = replace(model, unlabelled=None if has_label.all() else cells(~has_label))
    asked = RankNeeds.of(manifest, metrics_of(manifest), with_curves=False)
    if asked.terms and has_label.any():
        model = _with_ranks(model, asked, day, bucket, grouping)
    return Statistics(manifest, grouping.table, {MODEL: model})


def _with_ranks(
    model: ModelStatistics, asked: RankNeeds, day: Day, bucket: Array, grouping: Grouping
) -> ModelStatistics:
    groups, of_rows, kept = len(grouping.table), grouping.groups.reshape(-1, len(day.label)), day.label >= 0
    request = asked.request(int(kept.sum()), 1)
    columns = {"score": day.score[kept], "label": day.label[kept], "bucket": bucket[kept]}
    parts = list(rank_sums.summarize_block(request, one_block(columns, of_rows[:, kept], groups)).values())
    if request.buckets > 1:
        parts = [rank_sums.with_jackknife(request, [part]) for part in parts]
    by_class = {0: rank_sums.concatenate_tables(parts)}
    found = asked.results_of(request, by_class, groups, [None])
    return replace(
        model, ranks=found.ranks, gains=found.gains, summary=rank_summary(by_class, [None], [None])
    )
