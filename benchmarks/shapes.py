"""Ten classes' scores in each shape, against a bare scan of that shape's own columns."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from sklearn import metrics as sk

import spark_eval as se
from benchmarks.harness import generated, ratio, session, timed_in_turns
from benchmarks.workload import ROWS, answers_of, require_agreement

CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "owl", "yak"]
POSITIONS = range(len(CLASSES))


class Shape(NamedTuple):
    keywords: dict[str, Any]
    read: list[str]  # a number from each column, for which Spark has to decode all of it


def predictions(spark: SparkSession) -> DataFrame:
    def make() -> DataFrame:
        df = spark.range(ROWS, numPartitions=4).selectExpr(f"int(rand(1) * {len(CLASSES)}) AS class_index")
        logits = ", ".join(f"randn({10 + i}) + IF(class_index = {i}, 2, 0)" for i in POSITIONS)
        df = df.selectExpr("*", f"array({logits}) AS logits")
        total = " + ".join(f"exp(logits[{i}])" for i in POSITIONS)
        df = df.selectExpr("*", *(f"exp(logits[{i}]) / ({total}) AS {CLASSES[i]}" for i in POSITIONS))
        return df.selectExpr(
            "*",
            f"array({', '.join(map(repr, CLASSES))})[class_index] AS label",
            f"map({', '.join(f'{name!r}, {name}' for name in CLASSES)}) AS by_class",
        )

    return generated(spark, f"shapes_{ROWS}", make)


LOGITS = {"scores": {"m": "logits"}, "logits": True}
EACH_LOGIT = [f"logits[{i}]" for i in POSITIONS]
SHAPES = {
    "a column per class": Shape({"scores": {"m": CLASSES}}, ["length(label)", *CLASSES]),
    "a map": Shape(
        {"scores": {"m": "by_class"}},
        [
            "length(label)",
            "length(map_keys(by_class)[0])",
            *(f"map_values(by_class)[{i}]" for i in POSITIONS),
        ],
    ),
    "logits, with classes": Shape(LOGITS | {"classes": CLASSES}, ["length(label)", *EACH_LOGIT]),
    "logits, of unknown length": Shape(LOGITS | {"label": "class_index"}, ["class_index", *EACH_LOGIT]),
}


def bare_scan(df: DataFrame, shape: Shape) -> object:
    return df.selectExpr(*(f"sum({sql})" for sql in shape.read)).collect()


def by_sklearn(df: DataFrame) -> dict[tuple[str, str, str], float]:
    rows = df.select("class_index", *CLASSES).toPandas()
    y, probabilities = rows["class_index"].to_numpy(), rows[CLASSES].to_numpy()
    return {
        ("m", "overall", "accuracy"): sk.accuracy_score(y, np.argmax(probabilities, axis=1)),
        ("m", "overall", "log_loss"): sk.log_loss(y, probabilities),
    }


def main() -> None:
    print(f"shapes: {ROWS:,} rows, {len(CLASSES)} classes, the default metrics")
    df = predictions(session("6g"))  # for toPandas
    answers = []
    for name, shape in SHAPES.items():
        works = {
            f"a bare scan of {name}": partial(bare_scan, df, shape),
            "evaluate": partial(se.evaluate, df, task="multiclass", **shape.keywords),
        }
        scan, own = timed_in_turns(works, runs=5, warm_ups=2)
        ratio(f"{name} / a bare scan", own.seconds / scan.seconds, at_most=2.5)
        answers.append(answers_of(own.answer))
    expected = by_sklearn(df)
    for found in answers:
        require_agreement(found, expected, "scikit-learn")


if __name__ == "__main__":
    main()
