"""The shown metric over stored runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.core.columns import is_spark_frame
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.evaluation.slices import overall_rows
from spark_eval.reporting.content.subject import Subject

MOST_RUNS = 60
_KEPT = ["run_id", "finished_at", "model", "dataset", "value", "lower", "upper"]
_NEEDED = [*_KEPT, "metric", "class", "slice_columns"]
_MOST_ROWS = 200_000


@dataclass(frozen=True)
class Trend:
    """`runs` is when each finished, oldest first. `points` has run_id, model, value, lower and upper."""

    runs: pd.Series
    points: pd.DataFrame
    left_out: int


def trend_of(subject: Subject, history: Any) -> Trend:
    if not (is_spark_frame(history) or isinstance(history, pd.DataFrame)):
        raise SparkEvalError(f"history must come from read_history(), but is a {type(history).__name__}.")
    if lacking := [name for name in _NEEDED if name not in history.columns]:
        raise SparkEvalError(f"history must come from read_history(), but lacks {listing(lacking)}.")
    rows = (
        _collected(subject, history) if is_spark_frame(history) else overall_rows(subject.of_metric(history))
    )
    rows = rows.loc[rows["model"].isin(subject.standings.top()), _KEPT]
    if subject.folds is None:
        rows = rows[rows["dataset"] == subject.dataset]
    else:
        rows = _fold_means(rows, subject.folds.evaluation.settings.datasets)
    runs = pd.to_datetime(rows.groupby("run_id")["finished_at"].max(), utc=True).sort_values(kind="stable")
    shown = runs.tail(MOST_RUNS)
    return Trend(shown, rows[rows["run_id"].isin(shown.index)], len(runs) - len(shown))


def _collected(subject: Subject, history: DataFrame) -> pd.DataFrame:
    wanted = (
        (F.col("metric") == subject.scope.metric)
        & F.col("class").eqNullSafe(F.lit(subject.scope.class_))
        & (F.size("slice_columns") == 0)
        & F.col("model").isin(subject.standings.top())
    )
    if subject.folds is None:
        wanted &= F.col("dataset") == subject.dataset
    # As a number, since a collected timestamp is in the driver's time zone.
    rows = history.where(wanted).withColumn("finished_at", F.expr("unix_micros(finished_at)")).select(_KEPT)
    found = rows.orderBy(F.desc("finished_at")).limit(_MOST_ROWS).collect()
    table = pd.DataFrame(found, columns=_KEPT).astype(dict.fromkeys(("value", "lower", "upper"), float))
    return table.assign(finished_at=pd.to_datetime(table["finished_at"], unit="us", utc=True))


def _fold_means(rows: pd.DataFrame, folds: list[str]) -> pd.DataFrame:
    """Of the runs that have these very folds, with a value for each."""
    means = [
        {**found.iloc[0], "value": found["value"].mean(skipna=False)}
        for _, found in rows.groupby(["run_id", "model"])
        if set(found["dataset"]) == set(folds)
    ]
    return pd.DataFrame(means, columns=_KEPT).assign(lower=float("nan"), upper=float("nan"))
