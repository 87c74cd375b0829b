"""evaluate()."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.core.columns import Names
from spark_eval.core.errors import listing
from spark_eval.core.frames import spark_frame
from spark_eval.core.values import as_text
from spark_eval.engine.measures import ROWS
from spark_eval.evaluation.assemble import Places, confusion_table, metric_tables
from spark_eval.evaluation.curves import curves_table, require_few_curves
from spark_eval.evaluation.ranked import rank_rows
from spark_eval.evaluation.request import ModelColumns, Spec
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.settings import Settings
from spark_eval.evaluation.study import Study, run_study
from spark_eval.evaluation.tables import LAYOUTS
from spark_eval.metrics import Metric


def evaluate(
    df: DataFrame,
    task: str | None = None,
    label: str = "label",
    *,
    predictions: ModelColumns | None = None,
    scores: ModelColumns | None = None,
    model_column: str | None = None,
    key: Names | None = None,
    truth: DataFrame | None = None,
    unmatched: str = "error",
    classes: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    positive: Any = None,
    threshold: float | Mapping[str, float | None] | None = None,
    metrics: str | Metric | Sequence[str | Metric] | None = None,
    weight: Any = None,
    slices: str | Sequence[Names] | None = None,
    dataset_column: str | None = None,
    baseline: str | None = None,
    confidence: float | None = None,
    cluster: Names | None = None,
    correction: str | None = None,
    seed: int = 0,
    days: float | Mapping[Any, float] | None = None,
    time: str | None = None,
    costs: Mapping[Any, Mapping[Any, float]] | None = None,
    invalid: str | Mapping[str, str] = "error",
    curves: bool | str = False,
) -> Evaluation:
    """Exact metrics for every model, dataset and slice. It runs at once, and returns small tables.

    Args:
        df: A Spark or pandas DataFrame.
        task: "binary", "multiclass" or "regression".
        label: The column of true values.
        predictions: Predicted classes or numbers: a column, a list of columns, or {model: column}.
        scores: The same for scores: numbers (binary), arrays or Spark ML vectors. With neither this nor
            `predictions`, Spark ML's `prediction` and `probability` are used.
        model_column: For long input, the column that names each row's model.
        key: The column or columns that identify a row. A key may not repeat within a dataset and model.
        truth: A second table that holds the labels, joined on `key`.
        unmatched: For rows with no partner: "error", or "intersect" to leave them out.
        classes: The class of each entry of a score vector: a list, or {model: list}.
        positive: The positive class, if it is not 1 or true.
        threshold: A score at or above it is positive: a number or {model: number}. It overrides hard
            predictions. For a model with only scores the default is 0.5.
        metrics: Names and `Metric` objects. The entry "default" stands for the task's default metrics.
        weight: A column name, a Column, or {metric: column}.
        slices: Each entry is a column, or a list of columns to cross.
        dataset_column: The column that says train, dev, test, live or a fold. Datasets are never pooled.
        baseline: The model that the others are compared with.
        confidence: The level of intervals, such as 0.95. Without it there are none.
        cluster: The column or columns within which rows are correlated, such as a user.
        correction: "holm" adjusts the p-values of each dataset and metric for their number.
        seed: Varies how rows are put in buckets for intervals.
        days: The days of full traffic that a dataset stands for: a number or {dataset: number}.
        time: A column of event times, whose span gives the days.
        costs: {actual: {predicted: cost}}. Other cells cost 0 when right and 1 when wrong.
        invalid: For a null, NaN or infinite value: "error" or "drop", or that by role, as in
            {"label": "drop"}. The roles are label, prediction, score and weight.
        curves: True for the overall curves of each dataset; "slices" for those of every slice.
    """
    keywords = {name: value for name, value in locals().items() if name != "df"}
    return evaluation_of(run_study(spark_frame(df), Spec(**keywords)))


def evaluation_of(study: Study) -> Evaluation:
    require_few_curves(study)
    ranked, places = rank_rows(study), Places.of(study)
    with np.errstate(over="ignore", invalid="ignore"):  # such values become nulls with a note
        frames = metric_tables(study, ranked, places)
    frames |= {"confusion": confusion_table(study, places), "curves": curves_table(study, ranked, places)}
    ordered = {name: frames[name] for name in LAYOUTS}
    return Evaluation(_settings(study), ordered, study.dropped, _notes(study), study.rows.df.sparkSession)


def _settings(study: Study) -> Settings:
    plan, request = study.plan, study.plan.request
    texts = study.classes.texts if study.classes else []
    has_days = request.days is not None or request.time is not None
    return Settings(
        task=request.task,
        label=plan.label.name,
        models=[model.name for model in plan.models],
        datasets=study.groups.datasets,
        directions={metric.definition.name: metric.definition.direction for metric in plan.metrics},
        slices=[[column.name for column in slicing] for slicing in plan.rows.slicings[1:]],
        baseline=None if plan.baseline is None else plan.models[plan.baseline].name,
        classes=texts,
        positive=texts[1] if request.task == "binary" else None,
        thresholds={m.name: m.threshold for m in plan.models if m.threshold is not None or not m.decides},
        rests_on_positives=[m.definition.name for m in plan.metrics if m.definition.rests_on_positives],
        weights={m.definition.name: m.weight_name for m in plan.metrics if m.weight_name},
        costs={
            as_text(actual): {as_text(predicted): float(cost) for predicted, cost in row.items()}
            for actual, row in (request.costs or {}).items()
        },
        days={
            name: None if days.why_unknown else float(days.count)
            for name, days in zip(study.groups.datasets, study.days, strict=True)
            if has_days
        },
        dataset_column=request.dataset_column,
        key=request.keys,
        cluster=request.clusters,
        confidence=None if request.confidence is None else float(request.confidence),
        correction=request.correction,
        seed=int(request.seed),
    )


def _notes(study: Study) -> list[str]:
    plan, request = study.plan, study.plan.request
    notes = []
    if request.confidence is not None and not (request.keys or request.clusters):
        notes.append("With neither key nor cluster, intervals vary a little with the table's partitioning.")
    if request.clusters and request.confidence is None:
        notes.append("cluster has no effect without confidence.")
    if not plan.pairs_rows:
        sizes = {tuple(rollup.total(ROWS).sum(axis=1)[study.groups.overall]) for rollup in study.rollups}
        if len(sizes) > 1:
            notes.append(
                "The models have different numbers of rows. Give key to compare them on the same rows."
            )
    if request.curves and study.classes and (hard := [m.name for m in plan.models if m.score is None]):
        notes.append(f"Curves need scores, so there are none for {listing(hard)}.")
    return notes
