"""Exact AUC and average precision against MLlib, and pandas with scikit-learn."""

from __future__ import annotations

import numpy as np
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.sql import DataFrame
from sklearn import metrics as sk

import spark_eval as se
from benchmarks.harness import ratio, session, timed
from benchmarks.workload import (
    MODELS,
    ROWS,
    SLICES,
    answers_of,
    predictions,
    require_agreement,
    through_pandas,
)


def ours(df: DataFrame, models: list[str], slices: list[str]) -> se.Evaluation:
    return se.evaluate(
        df, task="binary", scores=models, slices=slices, metrics=["roc_auc", "average_precision"]
    )


def by_sklearn(y: np.ndarray, score: np.ndarray) -> dict[str, float]:
    return {"roc_auc": sk.roc_auc_score(y, score), "average_precision": sk.average_precision_score(y, score)}


def main() -> None:
    spark = session("2g")
    print(f"ranking: {ROWS:,} distinct scores, with a 2 GB driver")
    df = predictions(spark, "binary")
    one = timed("AUC and AP, 1 model", lambda: ours(df, ["m0"], []))
    pandas = timed("toPandas, then scikit-learn", lambda: through_pandas(df, ["m0"], [], by_sklearn), 2, 0)
    require_agreement(answers_of(one.answer), pandas.answer, "scikit-learn")
    ratio("toPandas and scikit-learn / ours, 1 model", pandas.seconds / one.seconds, at_least=1)
    large = predictions(spark, "binary", 10 * ROWS)
    tenfold = timed("AUC and AP, 1 model, 10 times the rows", lambda: ours(large, ["m0"], []), 1, 0)
    ratio("time at 10 times the rows", tenfold.seconds / one.seconds, at_most=12)
    four = timed("AUC and AP, 4 models, 25 slices", lambda: ours(df, MODELS, SLICES), 2, 0)
    pandas = timed(
        "toPandas, then scikit-learn", lambda: through_pandas(df, MODELS, SLICES, by_sklearn), 1, 0
    )
    require_agreement(answers_of(four.answer), pandas.answer, "scikit-learn")
    ratio("toPandas and scikit-learn / ours, 4 models", pandas.seconds / four.seconds, at_least=3)
    evaluator = BinaryClassificationEvaluator(rawPredictionCol="m0")
    mllib = timed("MLlib's default AUC, which is binned", lambda: evaluator.evaluate(df), 1, 0)
    require_agreement(answers_of(one.answer), {("m0", "overall", "roc_auc"): mllib.answer}, "MLlib", 1e-3)
    ratio("MLlib / ours, 1 model", mllib.seconds / one.seconds)


if __name__ == "__main__":
    main()
