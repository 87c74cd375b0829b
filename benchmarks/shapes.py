"""Ten classes' scores in each shape, and many models' vectors, against a bare scan of their own columns."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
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
    return measured("m", rows["class_index"].to_numpy(), rows[CLASSES].to_numpy())


def measured(model: str, y: np.ndarray, probabilities: np.ndarray) -> dict[tuple[str, str, str], float]:
    return {
        (model, "overall", "accuracy"): sk.accuracy_score(y, np.argmax(probabilities, axis=1)),
        (model, "overall", "log_loss"): sk.log_loss(y, probabilities),
    }


VECTOR_CLASSES = 20


def vectors(spark: SparkSession, rows: int, models: int) -> DataFrame:
    """Each model's probabilities as a Spark ML vector, with more for the label's class."""

    def make() -> DataFrame:
        df = spark.range(rows, numPartitions=4).selectExpr(f"int(rand(1) * {VECTOR_CLASSES}) AS label")
        drawn = f"transform(sequence(0, {VECTOR_CLASSES - 1}), i -> rand({{}}) + IF(i = label, 0.7D, 0D))"
        df = df.selectExpr("label", *(f"{drawn.format(10 * m + 10)} AS m{m}" for m in range(models)))
        scaled = "aggregate(m{0}, 0D, (total, x) -> total + x, total -> transform(m{0}, x -> x / total))"
        return df.select(
            "label", *(array_to_vector(F.expr(scaled.format(m))).alias(f"m{m}") for m in range(models))
        )

    return generated(spark, f"vectors_{models}_{rows}", make)


def many_models(spark: SparkSession, rows: int, stored: int, models: int) -> float:
    """The seconds for each of the first `models` in a table of `stored`."""
    print(f"{models} models of {VECTOR_CLASSES} classes as vectors, {rows:,} rows")
    df, names = vectors(spark, rows, stored), [f"m{model}" for model in range(models)]
    arrays = df.select("label", *(F.unwrap_udt(name)["values"].alias(name) for name in names))
    # Spark decodes every number of an array to read one of them.
    sums = ["sum(label)", *(f"sum({name}[label])" for name in names)]
    works = {
        "a bare scan": lambda: arrays.selectExpr(*sums).collect(),
        "evaluate": partial(se.evaluate, df, task="multiclass", scores=names),
    }
    scan, own = timed_in_turns(works, runs=3, warm_ups=2)
    rows_of_last = arrays.select("label", names[-1]).toPandas()
    y, probabilities = rows_of_last["label"].to_numpy(), np.stack(rows_of_last[names[-1]])
    require_agreement(answers_of(own.answer), measured(names[-1], y, probabilities), "scikit-learn")
    ratio("evaluate / a bare scan", own.seconds / scan.seconds, at_most=3)
    return own.seconds / models


def main() -> None:
    spark = session("6g")  # for toPandas
    many_models(spark, 2_000_000, 6, 6)
    few, many = (many_models(spark, 500_000, 50, models) for models in (6, 50))
    ratio("time for each model, of 50 / of 6", many / few, at_most=1.2)
    if "--vectors" in sys.argv:
        return
    print(f"shapes: {ROWS:,} rows, {len(CLASSES)} classes, the default metrics")
    df = predictions(spark)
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
