"""The table that the evaluation benchmarks share: 4 models, 20 countries and 4 devices."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

import spark_eval as se
from benchmarks.harness import generated

ROWS = 10_000_000
MODELS = ["m0", "m1", "m2", "m3"]
SLICES = ["country", "device"]

Answers = Mapping[tuple[str, str, str], float]
"""By model, slice and metric."""


def predictions(spark: SparkSession, task: str, rows: int = ROWS) -> DataFrame:
    def make() -> DataFrame:
        df = spark.range(rows, numPartitions=max(2, rows // 2_500_000)).selectExpr(
            "id",
            "concat('country_', int(rand(1) * 20)) AS country",
            "array('android', 'ios', 'web', 'tv')[int(rand(2) * 4)] AS device",
            "int(rand(3) < 0.3) AS label" if task == "binary" else "100 + 20 * randn(3) AS label",
        )
        score = "1 / (1 + exp(1 - (1.5 + {i} / 4) * label - randn({i} + 10)))"
        template = score if task == "binary" else "label + (5 + {i}) * randn({i} + 10)"
        return df.selectExpr("*", *(f"{template.format(i=i)} AS {name}" for i, name in enumerate(MODELS)))

    return generated(spark, f"{task}_{rows}", make)


def answers_of(result: se.Evaluation) -> Answers:
    return result.frames["metrics"].set_index(["model", "slice", "metric"])["value"].to_dict()


def slices_of(rows: pd.DataFrame, columns: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "overall", rows
    for column in columns:
        for value, group in rows.groupby(column):
            yield f"{column}={value}", group


def through_pandas(
    df: DataFrame,
    models: list[str],
    slices: list[str],
    measure: Callable[[np.ndarray, np.ndarray], Mapping[str, float]],
) -> Answers:
    """What people do today: toPandas with Arrow, then scikit-learn."""
    rows = df.select("label", *slices, *models).toPandas()
    return {
        (model, name, metric): value
        for name, group in slices_of(rows, slices)
        for model in models
        for metric, value in measure(group["label"].to_numpy(), group[model].to_numpy()).items()
    }


def require_agreement(ours: Answers, theirs: Answers, peer: str, tolerance: float = 1e-9) -> None:
    if not theirs:
        raise AssertionError(f"{peer} gave no answers")
    for key, value in theirs.items():
        if not abs(ours[key] - value) <= tolerance * max(abs(value), 1):
            raise AssertionError(f"{key}: {ours[key]} here, {value} by {peer}")
