"""Many slices, classes and models with a 2 GB driver: ten times as many cost at most ten times as much."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pyspark.sql import DataFrame

import spark_eval as se
from benchmarks.harness import generated, ratio, session, timed

ROWS = 1_000_000


def slices(df: DataFrame, count: int) -> int:
    df = df.selectExpr("*", f"id % {count} AS slice")
    return (
        se.evaluate(df, "binary", scores=["s0", "s1"], slices=["slice"]).frames["metrics"]["slice"].nunique()
        - 1
    )


def classes(df: DataFrame, count: int) -> int:
    guesses = [f"IF(s{i} < 0.8, id % {count}, pmod(hash(id, {i}), {count})) AS p{i}" for i in range(2)]
    df = df.selectExpr(f"id % {count} AS label", *guesses)
    return len(se.evaluate(df, "multiclass", predictions=["p0", "p1"]).settings.classes)


def models(df: DataFrame, count: int) -> int:
    df = df.selectExpr("*", "id % 20 AS slice")
    return len(
        se.evaluate(df, "binary", scores=[f"s{i}" for i in range(count)], slices=["slice"]).settings.models
    )


def main() -> None:
    spark = session("2g")
    print(f"scale: {ROWS:,} rows, with a 2 GB driver")
    scores = [f"rand({i}) AS s{i}" for i in range(100)]
    df = generated(
        spark, "wide", lambda: spark.range(ROWS).selectExpr("id", "int(rand(-1) < 0.3) AS label", *scores)
    )
    cases: dict[Callable[[DataFrame, int], int], int] = {slices: 100_000, classes: 1_000, models: 100}
    for work, count in cases.items():
        few, many = (
            timed(f"{n:,} {work.__name__}", partial(work, df, n), 2, 1) for n in (count // 10, count)
        )
        if many.answer != count:
            raise AssertionError(f"{many.answer} {work.__name__} came back, not {count}")
        ratio(f"time at 10 times the {work.__name__}", many.seconds / few.seconds, at_most=10)


if __name__ == "__main__":
    main()
