"""tabulate(): from statistics to an evaluation's tables, warnings and notes. It starts no Spark job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession

from spark_eval.base.arguments import look_alike_note
from spark_eval.base.errors import listing, warn
from spark_eval.base.values import object_array
from spark_eval.engine.metric_choice import ChosenMetric, metrics_of, require_small_result
from spark_eval.evaluation.estimator import NO_THRESHOLD, Estimator
from spark_eval.evaluation.metric_tables import metric_tables
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.schemas import CONFUSION, EVALUATION_SCHEMAS, EvaluationSettings
from spark_eval.evaluation.slices import RowLabels
from spark_eval.metrics.custom import Metric
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import POSITIVE
from spark_eval.statistics.days import days_of, periods_of
from spark_eval.statistics.groups import GROUP, Groups, values_column
from spark_eval.statistics.measures import ROWS, Weight
from spark_eval.statistics.rollup import ConfusionCells, Rollup
from spark_eval.statistics.statistics import Statistics, group_blocks
from spark_eval.tasks.task import InputWarning, task_named
from spark_eval.version import __version__


def tabulate(
    statistics: Statistics,
    custom: Sequence[Metric] = (),
    spark: SparkSession | None = None,
    warns: bool = True,
) -> Evaluation:
    """Compute every table of an evaluation.

    `custom` are the user's own metrics, whose formulas the statistics cannot hold. `spark` is the session for
    the result's Spark tables. Warnings are always among the notes, and with `warns` they are also emitted.
    """
    manifest = statistics.manifest
    metrics, groups = metrics_of(manifest, custom), Groups.of(statistics.groups, manifest)
    require_small_result(statistics, metrics)
    estimators, places = Estimator.of_models(statistics, groups), RowLabels.of(statistics, groups)
    rollups = [estimator.rollup for estimator in estimators.values()]
    settings = _settings(statistics, metrics, custom)
    with np.errstate(over="ignore", invalid="ignore"):  # Such values become nulls with a note.
        frames = metric_tables(statistics, metrics, estimators, groups, places)
    frames["confusion"] = _confusion_table(statistics, rollups, settings.classes, places)
    frames["curves"] = _table_of_points(statistics, "curves", "threshold", places)
    frames["gains"] = _table_of_points(statistics, "gains", "lowest_score", places)
    in_order = {name: frames[name] for name in EVALUATION_SCHEMAS}
    overall = {model: estimator.rollup.of_groups(groups.overall) for model, estimator in estimators.items()}
    warnings = warnings_on(statistics, overall, metrics)
    for note in warnings.texts if warns else ():
        warn(note)
    notes = [*warnings.texts, *remarks(statistics, overall, metrics)]
    return Evaluation(settings, in_order, dict(statistics.dropped), notes, *warnings, spark)


def suspect_notes(statistics: Statistics, custom: Sequence[Metric]) -> list[str]:
    """The warnings that `tabulate` would give."""
    rollups = task_named(statistics.manifest.task).rollups(statistics)
    overall = {model: rollup.of_groups(statistics.overall) for model, rollup in rollups.items()}
    return warnings_on(statistics, overall, metrics_of(statistics.manifest, custom)).texts


def _confusion_table(
    statistics: Statistics, rollups: Sequence[Rollup], classes: list[str], places: RowLabels
) -> pd.DataFrame:
    blocks = group_blocks(statistics, statistics.manifest.buckets)
    by_model = {
        position: _confusion_cells(rollup, blocks, statistics.manifest.weight)
        for position, rollup in enumerate(rollups)
        if classes and rollup.model.settings.decides
    }
    table = CONFUSION.allocate(sum(len(model_cells.group) for model_cells in by_model.values()))
    names, start = object_array([*classes, None]), 0  # The last is at NO_CLASS.
    for position in list(by_model):
        cells = by_model.pop(position)
        columns = places.at(np.full(len(cells.group), position), cells.group)
        columns |= {"actual": names[cells.actual], "predicted": names[cells.predicted]}
        columns |= {"count": cells.rows, "weight": cells.weight}
        table.fill(slice(start, start + len(cells.group)), columns)
        start += len(cells.group)
    return table.frame()


def _confusion_cells(rollup: Rollup, blocks: Sequence[Array], weight: Weight | None) -> ConfusionCells:
    parts = [rollup.of_groups(block).confusion(weight) for block in blocks]
    parts = [part._replace(group=block[part.group]) for part, block in zip(parts, blocks, strict=True)]
    cells = ConfusionCells(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(cells.group, kind="stable")
    return ConfusionCells(*(column[order] for column in cells))


def _table_of_points(statistics: Statistics, name: str, score: str, places: RowLabels) -> pd.DataFrame:
    """`score` is the table's column that holds scores."""
    tables = enumerate(getattr(model, name) for model in statistics.models.values())
    by_model = {position: table for position, table in tables if table is not None}
    if not by_model:
        return EVALUATION_SCHEMAS[name].from_rows()
    points = pa.concat_tables(by_model.values())
    models = np.repeat(list(by_model), [len(model_points) for model_points in by_model.values()])
    columns = {column: points[column].to_numpy() for column in points.column_names}
    settings = [model.settings for model in statistics.models.values()]
    columns[score] = np.concatenate(
        [settings[position].as_given(table[score].to_numpy()) for position, table in by_model.items()]
    )
    return EVALUATION_SCHEMAS[name].from_columns(places.at(models, columns[GROUP]) | columns)


def _settings(
    statistics: Statistics, metrics: Sequence[ChosenMetric], custom: Sequence[Metric]
) -> EvaluationSettings:
    manifest, task = statistics.manifest, task_named(statistics.manifest.task)
    classes = task.class_names(statistics)
    days = {}
    if manifest.days is not None or manifest.time is not None:
        counts = [None if days.why_unknown else float(days.count) for days in days_of(statistics)]
        days = dict(zip(statistics.datasets, counts, strict=True))
    return EvaluationSettings(
        task=manifest.task,
        label=manifest.label,
        models=list(statistics.models),
        datasets=statistics.datasets,
        directions={metric.name: metric.definition.direction for metric in metrics},
        slices=[list(columns) for columns in manifest.slicing_names[1:]],
        baseline=manifest.baseline,
        classes=classes,
        class_names=manifest.classes.space.names_of_indices,
        positive=classes[POSITIVE] if task.has_positive_class else None,
        thresholds=thresholds_of(statistics),
        rests_on_positives=[metric.name for metric in metrics if metric.definition.rests_on_positives],
        weights={metric.name: metric.weight.title for metric in metrics if metric.weight is not None},
        costs=manifest.costs,
        days=days,
        dataset_column=manifest.dataset_column,
        key=list(manifest.key),
        cluster=list(manifest.cluster),
        confidence=manifest.confidence,
        correction=manifest.correction,
        seed=manifest.seed,
        weight=None if manifest.weight is None else manifest.weight.title,
        own_metrics={metric.name: metric.like for metric in custom},
        derived_slices={column.name: column.meaning for column in manifest.slice_columns if column.meaning},
        time=manifest.time,
        periods=periods_of(statistics),
        version=__version__,
        task_settings=manifest.task_settings,
        training_datasets=[name for name in manifest.training_datasets if name in statistics.datasets],
        shared_keys=list(map(list, manifest.shared_keys)),
    )


def thresholds_of(statistics: Statistics) -> dict[str, float | None]:
    """None for a model that decides nothing. One that makes hard predictions is left out."""
    return {
        name: model.settings.threshold
        for name, model in statistics.models.items()
        if model.settings.threshold is not None or not model.settings.decides
    }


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


def remarks(
    statistics: Statistics, rollups: Mapping[str, Rollup], metrics: Sequence[ChosenMetric]
) -> list[str]:
    manifest, task = statistics.manifest, task_named(statistics.manifest.task)
    notes = [*manifest.remarks, *task.remarks(statistics, rollups)]
    uncut = [name for name, model in statistics.models.items() if model.settings.needs_a_threshold]
    if uncut and any(metric.definition.reads == "predictions" for metric in metrics):
        notes.append(f"The metrics that need a threshold are null for {listing(uncut)}: {NO_THRESHOLD}.")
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
