"""What operating points add to an AUC, and what bins add to plain slices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import SparkSession
from sklearn import metrics as sk

import spark_eval as se
from benchmarks.harness import ratio, session, timed_in_turns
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

SIX = ["precision_top_0.01", "recall_top_0.05", "lift_top_1000", "recall_at_fpr_0.01"]
SIX += ["recall_at_precision_0.9", "partial_auc_0.1"]


def by_sklearn(y: np.ndarray, score: np.ndarray) -> dict[str, float]:
    (fpr, tpr, _), (precision, recall, _) = sk.roc_curve(y, score), sk.precision_recall_curve(y, score)
    top = y[np.argsort(-score)]
    values = [top[: ROWS // 100].mean(), top[: ROWS // 20].sum() / y.sum(), top[:1000].mean() / y.mean()]
    values += [
        tpr[fpr <= 0.01].max(),
        recall[precision >= 0.9].max(),
        sk.roc_auc_score(y, score, max_fpr=0.1),
    ]
    return dict(zip(SIX, values, strict=True))


def scans(spark: SparkSession, work: Callable[[], Any]) -> float:
    with counted_by_spark(spark) as counts:
        work()
    return counts.scans(ROWS)


def main() -> None:
    spark = session("2g")
    print(f"operating_points: {ROWS:,} distinct scores")
    evaluate = partial(se.evaluate, predictions(spark, "binary"), "binary")
    cases: dict[str, dict[str, Any]] = {
        "1 model": {"scores": "m0"},
        "4 models, 25 slices": {"scores": MODELS, "slices": SLICES},
        "1 model, intervals": {"scores": "m0", "confidence": 0.95},
    }
    for name, keywords in cases.items():
        works = {
            f"AUC, {name}": partial(evaluate, metrics=["roc_auc"], **keywords),
            f"AUC and six operating points, {name}": partial(evaluate, metrics=["roc_auc", *SIX], **keywords),
        }
        auc, six = timed_in_turns(works, runs=3, warm_ups=1)
        ratio(f"with the six / AUC alone, {name}", six.seconds / auc.seconds, at_most=1.25)
    require_agreement(
        answers_of(six.answer), through_pandas(evaluate.args[0], ["m0"], [], by_sklearn), "scikit-learn"
    )
    alone, with_six = (scans(spark, work) for work in works.values())
    ratio("scans that the six add", with_six - alone, at_most=0)

    slicings: dict[str, Any] = {
        "plain slices": SLICES,
        "three sets of given edges": [se.Slice(name, bins=[0.1, 0.3, 0.5, 0.7]) for name in MODELS[1:]],
        "three sets of quantile bins": [se.Slice(name, bins=5) for name in MODELS[1:]],
    }
    works = {name: partial(evaluate, scores="m0", slices=slices) for name, slices in slicings.items()}
    plain, given, quantiles = timed_in_turns(works, runs=3, warm_ups=1)
    counts = [scans(spark, work) for work in works.values()]
    ratio("scans that given edges add", counts[1] - counts[0], at_most=0)
    ratio("scans that quantile bins add", counts[2] - counts[0], at_most=1)
    ratio("given edges / plain slices", given.seconds / plain.seconds)
    ratio("quantile bins / given edges", quantiles.seconds / given.seconds, at_most=2.5)


if __name__ == "__main__":
    main()
