"""The call that people make: 4 models, 8 slicings, a text key, intervals, AUC and a baseline."""

from __future__ import annotations

import sys
from itertools import product

import duckdb
import numpy as np
import polars as pl
import polars_ds as pds
from pyspark.sql import DataFrame, SparkSession
from sklearn import metrics as sk

import spark_eval as se
from benchmarks.evaluate import METRICS, bare_scan, counted_by_duckdb, sklearn_binary
from benchmarks.harness import DATA, generated, ratio, session, timed_in_turns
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
from tests.spark_counts import counted_by_spark

FURTHER_SLICES = {"channel": 6, "age_band": 8, "language": 30, "version": 50, "region": 200, "store": 1_000}
ALL_SLICES = [*SLICES, *FURTHER_SLICES]
KEY = "request"
FILES = str(DATA / f"requests_{ROWS}" / "*.parquet")


def requests(spark: SparkSession, rows: int = ROWS) -> DataFrame:
    further = [
        f"concat('{name}_', pmod(xxhash64(id, '{name}'), {values})) AS {name}"
        for name, values in FURTHER_SLICES.items()
    ]
    return generated(
        spark,
        f"requests_{rows}",
        lambda: predictions(spark, "binary", rows).selectExpr("*", f"md5(string(id)) AS {KEY}", *further),
    )


def ours(df: DataFrame) -> se.Evaluation:
    metrics = [*METRICS["binary"], "roc_auc"]
    return se.evaluate(
        df,
        "binary",
        scores=MODELS,
        slices=ALL_SLICES,
        metrics=metrics,
        key=KEY,
        confidence=0.95,
        baseline="m0",
    )


def by_sklearn(y: np.ndarray, score: np.ndarray) -> dict[str, float]:
    return sklearn_binary(y, score) | {"roc_auc": sk.roc_auc_score(y, score)}


def by_polars() -> Answers:
    """A query for each slicing, on one reading of the file."""
    rows = pl.read_parquet(FILES, columns=["label", *ALL_SLICES, *MODELS]).lazy()
    is_positive, keys, values = pl.col("label") == 1, [], []
    for model in MODELS:
        score, flagged = pl.col(model), pl.col(model) >= 0.5
        hits = (flagged & is_positive).sum()
        by_metric = {
            "accuracy": (flagged == is_positive).mean(),
            "precision": hits / flagged.sum(),
            "recall": hits / is_positive.sum(),
            "f1": 2 * hits / (flagged.sum() + is_positive.sum()),
            "log_loss": pds.query_log_loss("label", score),
            "roc_auc": pds.query_roc_auc("label", score),
        }
        keys += [(model, metric) for metric in by_metric]
        values += [value.alias(f"{model} {metric}") for metric, value in by_metric.items()]
    queries = [rows.select(pl.lit("overall"), *values)]
    for name in ALL_SLICES:
        queries.append(rows.group_by(name).agg(values).with_columns((f"{name}=" + pl.col(name)).alias(name)))
    return {
        (model, row[0], metric): value
        for query in queries
        for row in query.collect().rows()
        for (model, metric), value in zip(keys, row[1:], strict=True)
    }


def by_duckdb() -> Answers:
    """One query for the counts and sums. AUC is the Mann-Whitney statistic, from a window by slice."""
    database = duckdb.connect()
    columns = ", ".join(["label", *ALL_SLICES, *MODELS])
    database.execute(f"CREATE TABLE rows AS SELECT {columns} FROM read_parquet(?)", [FILES])
    answers = dict(counted_by_duckdb(database, "rows", "binary", ALL_SLICES))
    for model, column in product(MODELS, [None, *ALL_SLICES]):
        name, within = (f"'{column}=' || {column}", f"PARTITION BY {column}") if column else ("'overall'", "")
        # The scores are all different, so ties need no mean rank.
        ranked = f"SELECT *, rank() OVER ({within} ORDER BY {model}) AS place FROM rows"
        auc = "(sum(place * label) - sum(label) * (sum(label) + 1) / 2) / (sum(label) * sum(1 - label))"
        query = f"SELECT {name}, {auc} FROM ({ranked}) GROUP BY {column or '()'}"
        answers |= {(model, name, "roc_auc"): value for name, value in database.execute(query).fetchall()}
    return answers


def main() -> None:
    spark = session("6g")  # for toPandas
    print(f"realistic: {ROWS:,} rows, 4 models, 8 slicings, 6 metrics, a key, intervals and a baseline")
    df = requests(spark)
    works = {"a bare scan": lambda: bare_scan(df, [*ALL_SLICES, KEY]), "evaluate": lambda: ours(df)}
    with counted_by_spark(spark) as counts:
        works["evaluate"]()
    works["a bare scan"]()
    scan, own = timed_in_turns(works, runs=3, warm_ups=0)
    ratio("scans", counts.scans(ROWS))
    ratio("evaluate / a bare scan", own.seconds / scan.seconds, at_most=6)
    if "--alone" in sys.argv:
        return
    print("The peers give the values alone, with no intervals or check of the key")
    peers = {
        "Polars with polars-ds": by_polars,
        "DuckDB": by_duckdb,
        "toPandas, then scikit-learn": lambda: through_pandas(df, MODELS, ALL_SLICES, by_sklearn),
    }
    timings = timed_in_turns(peers, runs=1, warm_ups=0)
    for name, peer in zip(peers, timings, strict=True):
        require_agreement(answers_of(own.answer), peer.answer, name)
        ratio(f"evaluate / {name}", own.seconds / peer.seconds)
    ratio("evaluate / the fastest peer", own.seconds / min(peer.seconds for peer in timings), at_most=0.5)


if __name__ == "__main__":
    main()
