"""The call that people make: 4 models, 8 slicings, a text key, intervals, AUC and a baseline."""

from __future__ import annotations

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from sklearn import metrics as sk

import spark_eval as se
from benchmarks.evaluate import METRICS, bare_scan, sklearn_binary
from benchmarks.harness import generated, ratio, session, timed, timed_in_turns
from benchmarks.workload import (
    MODELS,
    ROWS,
    SLICES,
    answers_of,
    predictions,
    require_agreement,
    through_pandas,
)
from tests.spark_counts import counted_by_spark

FURTHER_SLICES = {"channel": 6, "age_band": 8, "language": 30, "version": 50, "region": 200, "store": 1_000}
ALL_SLICES = [*SLICES, *FURTHER_SLICES]
KEY = "request"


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


def main() -> None:
    spark = session("6g")  # for toPandas
    print(f"realistic: {ROWS:,} rows, 4 models, 8 slicings, 6 metrics, a key, intervals and a baseline")
    df = requests(spark)
    works = {"a bare scan": lambda: bare_scan(df, [*ALL_SLICES, KEY]), "evaluate": lambda: ours(df)}
    with counted_by_spark(spark) as counts:
        works["evaluate"]()
    works["a bare scan"]()
    scan, own = timed_in_turns(works, runs=2, warm_ups=0)
    pandas = timed(
        "toPandas, then scikit-learn, with no intervals or check of the key",
        lambda: through_pandas(df, MODELS, ALL_SLICES, by_sklearn),
        runs=1,
        warm_ups=0,
    )
    require_agreement(answers_of(own.answer), pandas.answer, "scikit-learn")
    ratio("scans", counts.scans(ROWS))
    ratio("evaluate / a bare scan", own.seconds / scan.seconds)
    ratio("toPandas and scikit-learn / evaluate", pandas.seconds / own.seconds)


if __name__ == "__main__":
    main()
