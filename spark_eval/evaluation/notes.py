"""The warnings and the notes on a whole evaluation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spark_eval.base.errors import listing
from spark_eval.base.names import look_alike_note
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.statistics.groups import values_column
from spark_eval.statistics.measures import ROWS
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.task import InputWarning, task_named


class Warnings(NamedTuple):
    """Signs that the input was not what it was taken for. Each names its fix."""

    texts: list[str]
    by_model: dict[str, list[str]]  # those which say that its output may have been misread


def warnings_on(
    statistics: Statistics, rollups: Mapping[str, Rollup], metrics: Sequence[ChosenMetric]
) -> Warnings:
    """Collect the warnings. `rollups` hold the overall groups only, here and in `remarks`."""
    manifest, definitions = statistics.manifest, [metric.definition for metric in metrics]
    with np.errstate(all="ignore"):  # What is undefined gives no note.
        input_warnings = task_named(manifest.task).input_warnings(statistics, rollups, definitions)
    input_warnings = [*input_warnings, InputWarning(_few_scores_note(statistics, rollups))]
    doubts = manifest.doubted_outputs | {text: model for text, model in input_warnings if text}
    by_model: dict[str, list[str]] = {}
    for text, concerned in doubts.items():
        for model in rollups if concerned is None else [concerned]:
            by_model.setdefault(model, []).append(text)
    texts = dict.fromkeys([*manifest.notes, *doubts, *_look_alike_notes(statistics)])
    return Warnings(list(texts), by_model)


def _look_alike_notes(statistics: Statistics) -> list[str]:
    manifest = statistics.manifest
    alike = [
        look_alike_note(
            f"Column {column.name!r} (slices)",
            "slices",
            statistics.groups[values_column(column)].unique().to_pylist(),
        )
        for column in manifest.slice_columns
        if column.spelling == "text"
    ]
    if manifest.dataset_spelling == "text":
        subject = f"Column {manifest.dataset_column!r} (dataset_column)"
        alike.append(look_alike_note(subject, "datasets", statistics.datasets))
    if manifest.is_long:
        alike.append(
            look_alike_note(f"Column {manifest.model_column!r} (model_column)", "models", statistics.models)
        )
    return list(filter(None, alike))


def _few_scores_note(statistics: Statistics, rollups: Mapping[str, Rollup]) -> str | None:
    """Warn if most rows were dropped for their scores, which probably means that those were misread."""
    dropped = sum(count for cause, count in statistics.dropped.items() if cause.startswith("invalid score"))
    kept = max(int(rollup.total(ROWS).sum()) for rollup in rollups.values())
    if dropped <= kept:
        return None
    return (
        f"{dropped:,} rows were dropped for their scores, and only {kept:,} kept, which may not stand for "
        'the rest. Run it without invalid="drop" to see what is wrong with them.'
    )


def remarks(statistics: Statistics, rollups: Mapping[str, Rollup]) -> list[str]:
    manifest, task = statistics.manifest, task_named(statistics.manifest.task)
    notes = task.remarks(statistics, rollups)
    if manifest.confidence is not None and not (manifest.key or manifest.cluster):
        notes.append("With neither key nor cluster, intervals vary a little with the table's partitioning.")
    if manifest.cluster and manifest.confidence is None and not task.has_own_cluster:
        notes.append("cluster has no effect without confidence.")
    if not manifest.pairs_rows:
        sizes = {tuple(rollup.total(ROWS).sum(axis=1)) for rollup in rollups.values()}
        if len(sizes) > 1:
            notes.append(
                "The models have different numbers of rows. Give key to compare them on the same rows."
            )
    unscored = [name for name, model in statistics.models.items() if not model.settings.has_scores]
    if manifest.curves and task.curves.needs_scores and unscored:
        notes.append(f"Curves need scores, so there are none for {listing(unscored)}.")
    return notes
