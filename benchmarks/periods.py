"""Periods: 90 days of 2 models and 25 slices, with the default metrics, AUC and intervals.

`python -m benchmarks.periods [ROWS ...]` times the windows at other sizes.
"""

from __future__ import annotations

import datetime as dt
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import spark_eval as se
from benchmarks.harness import DATA, ratio, session, timed_in_turns
from benchmarks.workload import ROWS, answers_of, require_agreement

DAYS, FIRST_DAY = 90, dt.date(2024, 1, 1)
KEYWORDS: dict[str, Any] = {
    "task": "binary",
    "scores": ["old", "new"],
    "slices": ["country"],
    "metrics": ["default", "roc_auc"],
    "key": "id",
    "confidence": 0.95,
}


def daily_table(spark: SparkSession, rows: int) -> DataFrame:
    """Partitioned by `day`."""
    path = DATA / f"daily_{rows}"
    if not (path / "_SUCCESS").exists():
        df = spark.range(rows, numPartitions=DAYS).selectExpr(
            "id",
            f"date_add(DATE '{FIRST_DAY}', int(id * {DAYS} div {rows})) AS day",
            "concat('country_', int(rand(1) * 25)) AS country",
            "int(rand(3) < 0.3) AS label",
        )
        scores = [
            f"1 / (1 + exp(1 - {lead} * label - randn({seed}))) AS {name}"
            for name, lead, seed in (("old", 1.5, 100), ("new", 1.75, 200))
        ]
        time = "timestamp_seconds(unix_date(day) * 86400L + int(rand(4) * 86400)) AS ts"
        df.selectExpr("*", time, *scores).write.mode("overwrite").partitionBy("day").parquet(str(path))
    return spark.read.parquet(str(path))


def by_day(df: DataFrame, **more: Any) -> se.Periods:
    return se.evaluate_periods(df, time="ts", time_zone="UTC", **KEYWORDS, **more)


def fresh(name: str) -> Path:
    shutil.rmtree(DATA / name, ignore_errors=True)
    return DATA / name


def all_at_once(df: DataFrame) -> None:
    print(f"All {DAYS} periods at once, {ROWS:,} rows")
    ours, theirs, drifting = timed_in_turns(
        {
            "evaluate_periods, and its evaluation": lambda: by_day(df).evaluation,
            "evaluate, with the day as its dataset": lambda: se.evaluate(
                df, dataset_column="day", days=1, **KEYWORDS
            ),
            "evaluate_periods, with the drift of 2 scores and a category": lambda: (
                by_day(df, drift=["old", "new", "country"]).evaluation
            ),
        },
        runs=3,
        warm_ups=1,
    )
    found, expected = (
        one.answer.frames["metrics"].set_index(["model", "dataset", "slice", "metric"])["value"]
        for one in (ours, theirs)
    )
    require_agreement(found.to_dict(), expected.to_dict(), "evaluate")
    ratio("periods over evaluate", ours.seconds / theirs.seconds, at_most=1.5)
    ratio("the same with drift", drifting.seconds / theirs.seconds)


def window(spark: SparkSession, df: DataFrame, rows: int) -> tuple[float, se.Periods]:
    print(f"A window of {DAYS} days, {rows:,} rows")
    store, days = DATA / "periods", by_day(df)
    one, every = timed_in_turns(
        {
            "write_periods of 1 day": lambda: se.write_periods(
                fresh("periods"), replace(days, states=days.states[:1])
            ),
            f"write_periods of {DAYS} days": lambda: se.write_periods(fresh("periods"), days),
        },
        runs=3,
        warm_ups=2,
    )
    ratio(f"writing {DAYS} over writing one", every.seconds / one.seconds, at_most=5)
    is_large = rows > ROWS
    (ours,) = timed_in_turns(
        {"read_periods and between": lambda: se.read_periods(spark, store).between()}, 3, 1
    )
    (theirs,) = timed_in_turns(
        {"evaluate": lambda: se.evaluate(df, days=DAYS, **KEYWORDS)},
        1 if is_large else 3,
        0 if is_large else 1,
    )
    found, expected = answers_of(ours.answer), answers_of(theirs.answer)
    require_agreement(
        found, {key: value for key, value in expected.items() if key[2] != "roc_auc"}, "evaluate"
    )
    error = max(abs(found[key] - value) for key, value in expected.items() if key[2] == "roc_auc")
    size = sum(file.stat().st_size for file in store.rglob("*") if file.is_file()) / DAYS / 1e6
    print(f"  the largest error of a merged AUC is {error:.1e}, and a period takes {size:.2f} MB")
    ratio("evaluate over the window", theirs.seconds / ours.seconds, at_least=5)
    return ours.seconds, days


def adding_a_day(spark: SparkSession, df: DataFrame, days: se.Periods) -> None:
    print("Adding a day")
    stores, last = {}, days.states[-1]
    for count in (10, 1_000):  # The same day over and over.
        stores[count] = fresh(f"periods_{count}")
        states = tuple(replace(last, number=last.number - back) for back in range(count, 0, -1))
        for start in range(0, count, 100):
            se.write_periods(stores[count], replace(days, states=states[start : start + 100]))
    since, until = (FIRST_DAY + dt.timedelta(DAYS - back) for back in (1, 0))

    def add(count: int) -> None:
        se.write_periods(stores[count], by_day(df, since=since, until=until, partition="day"))

    small, large = timed_in_turns(
        {f"to a store of {count:,}": lambda count=count: add(count) for count in stores}, 5, 1
    )
    ratio("the large store over the small", large.seconds / small.seconds, at_most=1.5)
    timed_in_turns(
        {
            f"a window of {DAYS} days from the store of 1,000": lambda: se.read_periods(
                spark, stores[1_000], FIRST_DAY, until
            ).between()
        },
        3,
        0,
    )


def main(sizes: list[int]) -> None:
    spark = session("6g")
    df = daily_table(spark, ROWS)
    if not sizes:
        all_at_once(df)
    seconds, days = window(spark, df, ROWS)
    if not sizes:
        adding_a_day(spark, df, days)
    for rows in [size for size in sizes or [10 * ROWS] if size != ROWS]:
        ratio(
            f"the window at {rows:,} rows over that at {ROWS:,}",
            window(spark, daily_table(spark, rows), rows)[0] / seconds,
        )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])))
