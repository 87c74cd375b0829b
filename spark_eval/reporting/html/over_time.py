"""The report on periods, which opens on health if that was judged."""

from __future__ import annotations

from collections.abc import Iterator

from spark_eval.evaluation.slices import OVERALL
from spark_eval.monitoring.drift import drift_columns
from spark_eval.monitoring.gaps import has_intervals
from spark_eval.monitoring.health import Health
from spark_eval.reporting.content.blocks import Notes, Section, left_out
from spark_eval.reporting.content.health import latest_drift, latest_periods, periods_record
from spark_eval.reporting.content.tracks import (
    Timeline,
    constraint_tracks,
    drift_table,
    drift_track,
    metric_tracks,
    rows_track,
)
from spark_eval.reporting.figures import tracks_chart
from spark_eval.reporting.html.pictures import Picture

_MOST_CONSTRAINTS = 12
_BANDS = "A band is each period's own interval, with no allowance for the number of periods or slices."


def sections_over_time(timeline: Timeline, health: Health | None, source: str | None) -> list[Section]:
    model = None if health is None else health.settings.model
    volume = [
        Picture.of(tracks_chart(timeline, [rows_track(timeline, model)]), "Rows by period"),
        latest_periods(timeline, model),
    ]
    return [
        *(() if health is None else _constraints(timeline, health)),
        *_metrics(timeline, model),
        *(() if health is None else _drift(timeline, health)),
        Section("Periods", volume),
        Section("What was evaluated", [periods_record(timeline, source)]),
    ]


def _constraints(timeline: Timeline, health: Health) -> Iterator[Section]:
    tracks = list(constraint_tracks(health, timeline))
    pictures = [
        Picture.of(tracks_chart(timeline, [one]), f"{one.title}, by period")
        for one in tracks[:_MOST_CONSTRAINTS]
    ]
    lead = "Failures are marked only in the periods that were judged."
    if (health.frames["checks"]["slice"] != OVERALL).any():
        lead += " Of several slices, the one that was worst when last judged stands out."
    lead = " ".join(filter(None, [lead, _on_bands(timeline)]))
    if pictures:
        yield Section(
            "Constraints",
            [*pictures, Notes.of(filter(None, [left_out(len(tracks) - len(pictures), "constraint")]))],
            lead,
        )


def _metrics(timeline: Timeline, model: str | None) -> Iterator[Section]:
    models = list(dict.fromkeys(filter(None, [model, *timeline.periods.models])))
    if tracks := metric_tracks(timeline, models):
        picture = Picture.of(tracks_chart(timeline, tracks), "Metrics by period", _on_bands(timeline))
        yield Section("Trends", [picture])


def _on_bands(timeline: Timeline) -> str:
    return _BANDS if any(has_intervals(one) for window in timeline.windows for one in window.filled) else ""


def _drift(timeline: Timeline, health: Health) -> Iterator[Section]:
    reference = health.settings.reference
    if reference is None or not drift_columns(timeline.windows):
        return
    table = drift_table(timeline, reference, health.settings.model)
    tracks = [
        drift_track(table),
        *([drift_track(table, "null_share")] if (table["null_share"] > 0).any() else []),
    ]
    blocks = [Picture.of(tracks_chart(timeline, tracks), "Drift by period"), latest_drift(table)]
    lead = "PSI against the reference shows that values have moved, and not that the model is worse for it."
    yield Section("Drift", list(filter(None, blocks)), lead)
