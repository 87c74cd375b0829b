"""evaluate(): `summarize` does all the Spark work, and `tabulate` turns its statistics into tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from pyspark.sql import DataFrame

from spark_eval.engine.main_pass import MainPass, needs_later_passes, run_main_pass
from spark_eval.engine.residual_pass import residual_curves
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.ranks.ranker import Ranker, SortedResults
from spark_eval.spark.columns import Names
from spark_eval.spark.progress import with_progress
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
from spark_eval.statistics.curves import curves_table
from spark_eval.statistics.days import days_of
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.task import RESIDUAL_CURVES, task_frame


@with_progress
def evaluate(
    df: DataFrame,
    task: str,
    label: Label = "label",
    *,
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
    dataset_column: str | None = None,
    baseline: str | None = None,
    confidence: float | None = None,
    cluster: Names = None,
    correction: Literal["holm"] | None = None,
    seed: int = 0,
    days: float | Mapping[Any, float] | None = None,
    time: str | None = None,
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
) -> Evaluation:
    """Exact metrics for every model, dataset and slice. It runs at once, and returns small tables.

    Args:
        df: A Spark or pandas DataFrame.
        task: "binary", "multiclass", "multilabel", "regression", "forecast" or "ranking".
        label: The column of true values. For multilabel and ranking, of lists; or for ranking, of grades.
            For multilabel it may be a list of columns, one of 0 and 1 for each class.
        predictions: Predicted classes, numbers or lists: a column, a list of columns, or {model: column}.
        scores: The same for scores: numbers (binary), arrays, Spark ML vectors, maps, structs or arrays of
            (class, score) pairs. A column per class is {model: {class: column}} or {model: [columns]}.
            With neither this nor `predictions`, Spark ML's `prediction` and `probability` are used.
        logits: True, or {model: True}, for scores that a softmax or sigmoid turns into probabilities.
        lower_is_better: True, or {model: True}, for ranks, distances or scorecard points, in a ranking or
            binary task. False says that a column which looks like a rank is a score.
        model_column: For long input, the column that names each row's model.
        key: The column or columns that identify a row. A key may not repeat within a dataset and model.
        truth: A second table that holds the labels, joined on `key`.
        unmatched: For rows with no partner: "error", or "intersect" to leave them out.
        classes: The class of each entry of a score vector: a list, or {model: list}.
        positive: The positive class, if it is not 1 or true.
        threshold: A score at or above it is positive: a number or {model: number}. It overrides hard
            predictions. For a model with only probabilities the default is 0.5. For multilabel,
            {class: number} may stand for a number.
        metrics: Names and `Metric` objects. The entry "default" stands for the task's default metrics.
        weight: A column name, a Column, or {metric: column}.
        slices: Each entry is a column or a `Slice`, or a list of those to cross.
        dataset_column: The column that says train, dev, test, live or a fold. Datasets are never pooled.
        baseline: The model that the others are compared with.
        confidence: The level of intervals, such as 0.95. Without it there are none.
        cluster: The column or columns within which rows are correlated, such as a user.
        correction: "holm" adjusts the p-values of each dataset and metric for their number.
        seed: Varies how rows are put in buckets for intervals.
        days: The days of full traffic that a dataset stands for: a number or {dataset: number}.
        time: A column of event times, whose span gives the period and the days. For a forecast, the time
            that a row is about.
        costs: {actual: {predicted: cost or column}}. Other cells cost 0 when right and 1 when wrong.
        invalid: For a null, NaN or infinite value: "error" or "drop", or that by role, as in
            {"label": "drop"}. The roles are label, prediction, score and weight.
        curves: True for the overall curves of each dataset; "slices" for those of every slice. For ranking
            it adds metrics at more k, and for a forecast the slices by horizon.
        query: For ranking, the column or columns that say whose list it is. `truth` joins on them.
        item: For ranking, the column of what is ranked, in a table that has a row per item.
        padding: For ranking and multilabel, the id that fills short lists, or a list of such ids. An empty
            list says that an id such as -1 is a real one.
        multi_hot: For multilabel, whether arrays of numbers have an entry per class, as opposed to listing
            classes: True, False or {column: True}.
        series: For a forecast, the column or columns that name a series.
        cutoff: For a forecast, the column of the last time that the model saw.
        history: A table of the series' past, with their columns, `time` and `label`, for mase and rmsse.
        season: The steps in a season, for those two. By default 1.
        step: The distance between two times of a series, such as "1 week" or "1 business day". With
            "observed", each time that a series has is its next step. By default, the times tell.
        quantiles: For a forecast, {model: {quantile: column}}.

    Returns:
        An `Evaluation`.

    Raises:
        SparkEvalError: For a mistake in a keyword or in the rows, or a result past the limits.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"], slices=["country"])
        >>> result.value("recall", "new"), result.value("recall", "new", where={"country": "DE"})
        (0.75, 1.0)
    """
    spec = Spec.from_arguments(locals())
    df = task_frame(df, spec)
    return tabulate(summarize(df, spec), spec.custom_metrics, df.sparkSession)


def summarize(df: DataFrame, spec: Spec) -> Statistics:
    return with_later_passes(run_main_pass(df, spec, may_defer=True))


def with_later_passes(main: MainPass, ranker: Ranker | None = None) -> Statistics:
    """Add the ranks and curves that the spec asks for to the main pass's statistics.

    `ranker` can reuse the sort of an earlier pass over the same rows and slices.
    """
    statistics, task = main.statistics, main.plan.task
    if not (needs_later_passes(main.plan) and main.fingerprint.rows):  # Periods may have no label at all.
        return statistics
    # Refuse a mistake in costs or days now, and not after the heavier passes.
    task.rollups(statistics)
    days_of(statistics)

    wants_curves = bool(statistics.manifest.curves)
    ranker = ranker or Ranker(main)
    sorted_results = ranker.results()
    # A ranker that was passed in holds the statistics of its own, earlier pass.
    statistics = ranker.statistics if main.deferred else statistics
    residuals = residual_curves(main) if wants_curves and task.curves is RESIDUAL_CURVES else {}
    models = {}
    for name, model in statistics.models.items():
        ranks, curves, gains, summary = sorted_results.get(name, SortedResults())
        curves = residuals.get(name, curves)
        models[name] = replace(
            model,
            ranks=ranks,
            curves=None if curves is None else curves_table(curves),
            gains=gains,
            summary=summary,
        )
    return replace(statistics, models=models)
