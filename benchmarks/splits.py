"""An exact, stratified three-way split against a plain pass and against what Spark users write today."""

from __future__ import annotations

import argparse

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

import spark_eval as se
from benchmarks.harness import generated, ratio, session, timed, timed_in_turns

ROWS = 10_000_000
SHARES = {"train": 0.6, "dev": 0.2, "test": 0.2}
STRATA = {"label": "a 1% class", "store": "1,000 strata", "country": "one text stratum of 99%"}


def make_table(spark: SparkSession) -> DataFrame:
    return spark.range(0, ROWS, numPartitions=8).selectExpr(
        "id",
        "CAST(rand(1) < 0.01 AS INT) AS label",
        "CAST(rand(2) * 1000 AS INT) AS store",
        "IF(rand(3) < 0.99, 'US', concat('C', CAST(rand(4) * 20 AS INT))) AS country",
        "timestamp_seconds(1700000000 + id) AS time",
        *(f"randn({10 + n}) AS feature{n}" for n in range(5)),
    )


def materialise(df: DataFrame) -> None:
    df.write.format("noop").mode("overwrite").save()


def ours(df: DataFrame, stratum: str) -> DataFrame:
    return se.split(df, SHARES, key="id", stratify=stratum, seed=7)


def random_split(df: DataFrame) -> None:
    """It gives a table per part, so each is read on its own. Neither exact nor stratified."""
    for part in df.randomSplit(list(SHARES.values()), seed=7):
        materialise(part)


def by_row_number(df: DataFrame, stratum: str) -> DataFrame:
    """Exact, like ours, and like ours read once with the part as a column."""
    sizes = F.broadcast(df.groupBy(stratum).count())
    number = F.row_number().over(Window.partitionBy(stratum).orderBy(F.xxhash64("id")))
    share = F.col("number") / F.col("count")
    part = F.when(share <= 0.6, "train").when(share <= 0.8, "dev").otherwise("test")
    return df.withColumn("number", number).join(sizes, stratum).select(*df.columns, part.alias("split"))


def check_exact(parts: DataFrame, stratum: str) -> None:
    cells = parts.groupBy(stratum).pivot("split", list(SHARES)).count().collect()
    assert sum(sum(row[1:]) for row in cells) == ROWS
    for row in cells:
        assert all(abs(row[name] - share * sum(row[1:])) < 1 for name, share in SHARES.items()), row


def main(strata: tuple[str, ...] = tuple(STRATA)) -> None:
    spark = session()
    df = generated(spark, "splits", lambda: make_table(spark))
    print(f"Three-way split of {ROWS:,} rows and {len(df.columns)} columns, all parts materialised")
    inexact = timed("randomSplit", lambda: random_split(df), runs=1).seconds
    for stratum in strata:
        case = STRATA[stratum]
        check_exact(ours(df, stratum), stratum)
        works = {
            "a plain pass": lambda: materialise(df),
            f"se.split, {case}": lambda s=stratum: materialise(ours(df, s)),
        }
        plain, split = timed_in_turns(works, runs=5, warm_ups=2)
        window = timed(f"row_number, {case}", lambda s=stratum: materialise(by_row_number(df, s)), 1, 0)
        ratio(f"time over a plain pass, {case}", split.seconds / plain.seconds)
        ratio(f"faster than randomSplit, {case}", inexact / split.seconds)
        ratio(f"faster than row_number, {case}", window.seconds / split.seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strata", nargs="+", choices=STRATA, default=list(STRATA))
    main(tuple(parser.parse_args().strata))
