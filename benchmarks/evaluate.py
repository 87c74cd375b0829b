"""The main job against a bare scan, pandas with scikit-learn, MLlib and DuckDB."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable

import duckdb
import numpy as np
from pyspark.ml.evaluation import MulticlassClassificationEvaluator, RegressionEvaluator
from pyspark.sql import DataFrame, SparkSession
from sklearn import metrics as sk

import spark_eval as se
from benchmarks.harness import DATA, ratio, session, timed, timed_in_turns
from benchmarks.workload import (
    MODELS,
    ROWS,
    SLICES,
    Answers,
    answers_of,
    predictions,
    require_agreement,
    through_pandas,
)

METRICS = {
    "binary": ["accuracy", "precision", "recall", "f1", "log_loss"],
    "regression": ["mse", "rmse", "mae", "r2", "mean_residual"],
}
SQL = {
    "accuracy": "avg((({m} >= 0.5) = (label = 1))::int)",
    "precision": "count_if({m} >= 0.5 AND label = 1) / count_if({m} >= 0.5)",
    "recall": "count_if({m} >= 0.5 AND label = 1) / count_if(label = 1)",
    "f1": "2 * count_if({m} >= 0.5 AND label = 1) / (count_if({m} >= 0.5) + count_if(label = 1))",
    "log_loss": "-avg(ln(if(label = 1, {m}, 1 - {m})))",
    "mse": "avg((label - {m}) * (label - {m}))",
    "rmse": "sqrt(avg((label - {m}) * (label - {m})))",
    "mae": "avg(abs(label - {m}))",
    "r2": "1 - avg((label - {m}) * (label - {m})) / var_pop(label)",
    "mean_residual": "avg(label - {m})",
}


def ours(df: DataFrame, task: str) -> se.Evaluation:
    columns = {"scores" if task == "binary" else "predictions": MODELS}
    return se.evaluate(df, task=task, metrics=METRICS[task], slices=SLICES, **columns)


def bare_scan(df: DataFrame, texts: list[str] = SLICES) -> object:
    sums = [f"sum({name})" for name in ("label", *MODELS)] + [f"sum(length({name}))" for name in texts]
    return df.selectExpr(*sums).collect()


def sklearn_binary(y: np.ndarray, score: np.ndarray) -> dict[str, float]:
    flagged = score >= 0.5
    precision, recall, f1, _ = sk.precision_recall_fscore_support(y, flagged, average="binary")
    values = [sk.accuracy_score(y, flagged), precision, recall, f1, sk.log_loss(y, score)]
    return dict(zip(METRICS["binary"], values, strict=True))


def sklearn_regression(y: np.ndarray, p: np.ndarray) -> dict[str, float]:
    mse = sk.mean_squared_error(y, p)
    values = [mse, mse**0.5, sk.mean_absolute_error(y, p), sk.r2_score(y, p), (y - p).mean()]
    return dict(zip(METRICS["regression"], values, strict=True))


def mllib_one_call_per_slice(df: DataFrame, task: str) -> Answers:
    """One model and one metric, on all 25 slices."""
    if task == "binary":
        metric, evaluator = "accuracy", MulticlassClassificationEvaluator(metricName="accuracy")
        df = df.selectExpr("double(label) AS label", "double(m0 >= 0.5) AS prediction", *SLICES)
    else:
        metric, evaluator = "mse", RegressionEvaluator(metricName="mse", predictionCol="m0")
    parts = {"overall": df} | {
        f"country=country_{i}": df.where(f"country = 'country_{i}'") for i in range(20)
    }
    parts |= {f"device={name}": df.where(f"device = '{name}'") for name in ("android", "ios", "web", "tv")}
    return {("m0", name, metric): evaluator.evaluate(part) for name, part in parts.items()}


def by_duckdb(task: str) -> Answers:
    database = duckdb.connect()
    database.read_parquet(str(DATA / f"{task}_{ROWS}" / "*.parquet")).create_view("rows")
    return counted_by_duckdb(database, "rows", task, SLICES)


def counted_by_duckdb(
    database: duckdb.DuckDBPyConnection, table: str, task: str, slices: list[str]
) -> Answers:
    keys = [(model, metric) for model in MODELS for metric in METRICS[task]]
    names = ", ".join(f"'{column}=' || {column}" for column in slices)
    values = ", ".join(SQL[metric].format(m=model) for model, metric in keys)
    query = f"SELECT coalesce({names}, 'overall'), {values} FROM {table}"
    rows = database.execute(f"{query} GROUP BY GROUPING SETS ((), {', '.join(slices)})").fetchall()
    return {
        (m, row[0], metric): value for row in rows for (m, metric), value in zip(keys, row[1:], strict=True)
    }


def peak_memory(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare(spark: SparkSession, task: str) -> None:
    print(f"{task}: {ROWS:,} rows, 4 models, 25 slices, 5 metrics")
    df = predictions(spark, task)
    works = {"a bare scan": lambda: bare_scan(df), "evaluate": lambda: ours(df, task)}
    scan, own = timed_in_turns(works, runs=5, warm_ups=2)
    measure = sklearn_binary if task == "binary" else sklearn_regression
    pandas = timed("toPandas, then scikit-learn", lambda: through_pandas(df, MODELS, SLICES, measure), 1, 0)
    mllib = timed("MLlib, 1 of 4 models and 1 metric", lambda: mllib_one_call_per_slice(df, task), 1, 0)
    duck = timed("DuckDB", lambda: by_duckdb(task))
    for peer, timing in {"scikit-learn": pandas, "MLlib": mllib, "DuckDB": duck}.items():
        require_agreement(answers_of(own.answer), timing.answer, peer)
    calls = len(MODELS) * (5 if task == "binary" else 4)  # MLlib has no mean residual
    ratio("evaluate / a bare scan", own.seconds / scan.seconds, at_most=1.7 if task == "binary" else 1.3)
    ratio("toPandas and scikit-learn / evaluate", pandas.seconds / own.seconds, at_least=20)
    ratio(f"MLlib, scaled by {calls} / evaluate", mllib.seconds * calls / own.seconds, at_least=100)
    ratio("evaluate / DuckDB", own.seconds / duck.seconds)
    if task == "binary":
        large = predictions(spark, task, 10 * ROWS)
        tenfold = timed("evaluate, 10 times the rows", lambda: ours(large, task), 1, 0)
        ratio("time at 10 times the rows", tenfold.seconds / own.seconds, at_most=11)
        memory = peak_memory(lambda: ours(large, task)) / peak_memory(lambda: ours(df, task))
        ratio("the driver's peak Python memory at 10 times the rows", memory, at_most=1.2)


def main() -> None:
    spark = session("6g")  # for toPandas
    for task in METRICS:
        compare(spark, task)
    print("small: 1,000 rows")
    small = predictions(spark, "binary", 1000)
    trivial = timed("a trivial aggregate", lambda: small.selectExpr("sum(label)").collect(), 15, 10)
    own = timed("evaluate", lambda: ours(small, "binary"), 15, 10)
    ratio("evaluate / a trivial aggregate", own.seconds / trivial.seconds, at_most=10)


if __name__ == "__main__":
    main()
