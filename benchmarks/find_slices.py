"""`find_slices` against a bare scan and the sliceline package, and as the rows and the features grow."""

from __future__ import annotations

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import spark_eval as se
from benchmarks.harness import generated, ratio, session, timed_in_turns
from benchmarks.limits import end_at_cap
from benchmarks.memory import peak_bytes

ROWS = 10_000_000
LEVELS = (3, 5, 8, 12, 20, 50, 200, 1_000)
PLANTED = ("t2 = 'value_1' AND x0 >= 0.9", "t0 = 'value_2' AND x3 < 0.2 AND x1 >= 0.9")
PEER_ROWS = {3: (10_000, 20_000, 50_000), 2: (20_000, 50_000, 100_000, 200_000, 400_000)}
PEER_SECONDS, PEER_GIGABYTES = 120, 12


def table(spark: SparkSession, rows: int, features: int = 20) -> DataFrame:
    """Three in five features are numbers. The error is 10%, and 30% in two segments of 1.25% and 1.2%."""
    draws = ("rand({})", "randn({})", "exp(randn({}))")
    numbers = [f"{draws[at % 3].format(100 * at)} AS x{at}" for at in range(features * 3 // 5)]
    texts = [
        f"concat('value_', int(rand({-100 * at - 100}) * {LEVELS[at % len(LEVELS)]})) AS t{at}"
        for at in range(features * 2 // 5)
    ]

    def make() -> DataFrame:
        df = spark.range(rows, numPartitions=max(2, rows // 2_500_000))
        df = df.selectExpr("id", "int(rand(70001) < 0.3) AS label", "rand(80001) AS draw", *numbers, *texts)
        is_wrong = f"draw < IF({' OR '.join(PLANTED)}, 0.3, 0.1)"
        score = f"(abs(label - int({is_wrong})) + rand(90001)) / 2 AS score"
        return df.selectExpr("*", score).drop("draw")

    return generated(spark, f"features_{features}_{rows}", make)


def bare_scan(df: DataFrame) -> object:
    sums = [f"sum(length({name}))" if kind == "string" else f"sum({name})" for name, kind in df.dtypes]
    return df.selectExpr(*sums).collect()


def search(df: DataFrame, key: str | None = "id") -> se.Findings:
    return se.find_slices(df if key else df.drop("id"), task="binary", scores="score", key=key)


def overlaps(df: DataFrame, conditions: list[str]) -> list[float]:
    """Jaccard's, of each planted segment with the finding that is most like it."""
    pairs = [
        "greatest(0D, 0D, {})".format(
            ", ".join(
                f"count_if(({one}) AND {planted}) / count_if(({one}) OR {planted})" for one in conditions
            )
            or "0D"
        )
        for planted in PLANTED
    ]
    return [round(value, 3) for value in df.selectExpr(*pairs).collect()[0]]


def show(df: DataFrame, found: se.Findings, checked: bool = True) -> None:
    rows = found.to_pandas()
    alike = overlaps(df, list(rows["condition"]))
    print(f"  found {list(rows['slice'])}; overlap with the planted: {alike}", flush=True)
    if checked and min(alike) < 0.8:
        raise AssertionError("A planted segment was missed")


def speed() -> None:
    spark = session()
    print(f"find_slices: {ROWS:,} rows, 12 numeric and 8 text features")
    df = table(spark, ROWS)
    works: dict[str, Callable[[], object]] = {
        "a bare scan": partial(bare_scan, df),
        "find_slices with key": partial(search, df),
    }
    scan, own = timed_in_turns(works, runs=5, warm_ups=2)
    show(df, own.answer)
    ratio("find_slices / a bare scan", own.seconds / scan.seconds, at_most=4)
    works = {
        "find_slices with a text key": partial(search, df.withColumn("id", F.concat(F.lit("row-"), "id"))),
        "find_slices without key": partial(search, df, None),
        "worst_rows": lambda: se.worst_rows(df, task="binary", scores="score", key="id").collect(),
    }
    for name, other, target in zip(
        works, timed_in_turns(works, runs=3, warm_ups=1), (3, 4, None), strict=True
    ):
        ratio(f"{name} / a bare scan", other.seconds / scan.seconds, at_most=target)
    works = {
        f"{ROWS // 10:,} rows, {n} features": partial(search, table(spark, ROWS // 10, n)) for n in (20, 200)
    }
    few, many = timed_in_turns(works, runs=3, warm_ups=1)
    show(table(spark, ROWS // 10, 200), many.answer)
    ratio("time at 10 times the features", many.seconds / few.seconds, at_most=10)
    table(spark, ROWS * 10)  # here, so that writing it is no part of the next measurement


def memory(rows: int) -> dict[str, object]:
    """With a heap of 1 GB for the driver and the executor together. No Python worker is used."""
    df = table(session("1g"), rows)
    start, found = time.perf_counter(), search(df)
    return {"seconds": time.perf_counter() - start, "bytes": peak_bytes(), "found": len(found.to_pandas())}


def peer(rows: int, depth: int) -> dict[str, object]:
    """On deciles and levels, since it takes only categories."""
    from sliceline.slicefinder import Slicefinder

    threading.Thread(target=end_at_cap, args=[PEER_GIGABYTES], daemon=True).start()
    spark = session()
    frame = table(spark, rows).toPandas()
    spark.stop()
    errors = ((frame["score"] >= 0.5) != frame["label"]).to_numpy(dtype=float)
    features = frame.drop(columns=["id", "label", "score"])
    planted = [frame.eval(sql.replace(" = ", " == ").replace("AND", "and")).to_numpy() for sql in PLANTED]
    start = time.perf_counter()
    codes = {
        name: pd.qcut(values, 10, labels=False) if name.startswith("x") else pd.factorize(values)[0]
        for name, values in features.items()
    }
    binned = pd.DataFrame(codes)
    # With an alpha of 0.95 or less, a segment of 1% with a tripled error scores below zero.
    finder = Slicefinder(alpha=0.99, k=10, max_l=depth, min_sup=100, verbose=False).fit(binned, errors)
    seconds = time.perf_counter() - start
    members = (
        finder.transform(binned).T.astype(bool) if len(finder.top_slices_) else np.zeros((0, rows), bool)
    )
    alike = [max(((one & own).sum() / (one | own).sum() for one in members), default=0.0) for own in planted]
    return {
        "seconds": seconds,
        "bytes": peak_bytes(),
        "found": len(members),
        "overlap": np.round(alike, 3).tolist(),
    }


def alone(part: str, rows: int, *more: int, seconds: float | None = None) -> dict[str, float] | None:
    """In a process of its own, whose peak memory is then this work's. None if it does not finish."""
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.find_slices", part, *map(str, (rows, *more))]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=seconds, check=True)
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError) as error:
        said = f"{error.stderr}{error.stdout}".splitlines()[-1]
        why = said if isinstance(error, subprocess.CalledProcessError) else f"over {seconds} s"
        print(f"  {part}, {rows:,} rows: did not finish: {why}", flush=True)
        return None
    figures = json.loads(done.stdout.splitlines()[-1])
    rest = {name: value for name, value in figures.items() if name not in ("seconds", "bytes")}
    print(
        f"  {part}, {rows:,} rows: {figures['seconds']:.1f} s, {figures['bytes'] / 1e9:.2f} GB, {rest}",
        flush=True,
    )
    return dict(figures)


def main() -> None:
    speed()
    few, many = (alone("memory", rows) for rows in (ROWS, ROWS * 10))
    if few is None or many is None:
        raise AssertionError("find_slices did not finish with a heap of 1 GB")
    ratio("Python's peak memory at 10 times the rows", many["bytes"] / few["bytes"], at_most=1.1)
    beside_peer()


def beside_peer() -> None:
    for depth, sizes in PEER_ROWS.items():
        print(f"sliceline with {depth} conditions, and find_slices on the same rows")
        for rows in sizes:
            if not alone("peer", rows, depth, seconds=PEER_SECONDS):
                break
            same_rows = table(session(), rows)
            (own,) = timed_in_turns({"find_slices": partial(search, same_rows)}, runs=1, warm_ups=1)
            show(same_rows, own.answer, checked=False)


if __name__ == "__main__":
    if sys.argv[1:]:
        parts: dict[str, Callable[..., object]] = {"memory": memory, "peer": peer}
        print(json.dumps(parts[sys.argv[1]](*map(int, sys.argv[2:]))))
    else:
        main()
