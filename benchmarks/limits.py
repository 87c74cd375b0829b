"""The memory that the driver and a Python worker need at each limit.

`python -m benchmarks.limits [CASE ...]` runs each case in a process of its own, with Spark's default caps
on results and messages. The process is killed if its Python passes the case's cap.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from sklearn.linear_model import LogisticRegression

import spark_eval as se
from benchmarks.harness import generated, ratio, session, timed, timed_in_turns
from benchmarks.memory import peak_bytes, watch_workers
from spark_eval.ranks import score_ranges
from spark_eval.store import catalog

GB = 2**30
ROWS = 4_000_000
SIX = [f"s{model}" for model in range(6)]
EIGHT_METRICS = ["accuracy", "error", "precision", "recall", "f1", "specificity", "log_loss", "brier"]


def table(spark: SparkSession) -> DataFrame:
    scores = [f"(label + 4 * rand({model})) / 5 AS s{model}" for model in range(6)]
    rows = spark.range(ROWS).selectExpr("id", "int(rand(-1) < 0.3) AS label")
    return generated(spark, "limits", lambda: rows.selectExpr("*", *scores))


def sliced(df: DataFrame, slices: int, rows_in_each: int, **keywords: Any) -> se.Evaluation:
    df = df.where(f"id < {slices * rows_in_each}").selectExpr(
        "*", f"concat('store ', id % {slices}) AS store"
    )
    return se.evaluate(df, "binary", **{"scores": SIX, "slices": ["store"], "baseline": "s0", **keywords})


def many_models(df: DataFrame, models: int, rows: int = 100_000, **keywords: Any) -> se.Evaluation:
    """As long input, which is how so many models come."""
    df = df.where(f"id < {rows}").selectExpr("*", f"concat('m', id % {models}) AS model")
    return se.evaluate(df, "binary", scores="s0", model_column="model", **keywords)


def many_classes(df: DataFrame, classes: int, slices: int = 0, **keywords: Any) -> se.Evaluation:
    df = df.where(f"id < {slices * 100}") if slices else df
    guess = f"IF(s0 < 0.8, id % {classes}, (id + int(s1 * 5)) % {classes}) AS guess"
    df = df.selectExpr(f"id % {classes} AS label", guess, f"pmod(hash(id), {max(slices, 1)}) AS store")
    return se.evaluate(
        df, "multiclass", predictions="guess", slices=["store"] if slices else None, **keywords
    )


def many_lists(df: DataFrame, models: int, slices: int) -> se.Evaluation:
    scores = {f"m{model}": f"(s0 + {model} * s1) / {model + 1}" for model in range(models)}
    df = df.selectExpr("*", *(f"{sql} AS {model}" for model, sql in scores.items()))
    return sliced(df, slices, 2, scores=list(scores), metrics=["roc_auc"], baseline=None)


def many_datasets(df: DataFrame, datasets: int) -> se.Evaluation:
    df = df.selectExpr("*", f"id % {datasets} AS part")
    return se.evaluate(df, "binary", scores=SIX, dataset_column="part")


def in_ranges(df: DataFrame, rows_per_range: int) -> se.Evaluation:
    """Ranges grow only in a huge table, or with very many slices. Here their size is set."""
    score_ranges.ROWS_PER_RANGE = rows_per_range
    df = df.sparkSession.range(10_000_000).selectExpr(
        "int(rand(0) < 0.3) AS label", "rand(1) AS score", "rand(2) AS amount", "id % 20 AS store"
    )
    keywords = {"slices": ["store"], "weight": "amount", "confidence": 0.95, "curves": True}
    return se.evaluate(df, "binary", scores="score", metrics=["roc_auc", "average_precision"], **keywords)


def with_features(spark: SparkSession, rows: int, features: int, rare: float) -> DataFrame:
    columns = [f"rand({feature}) AS x{feature}" for feature in range(features)]
    return spark.range(rows).selectExpr("id", f"int(rand(-1) < {rare}) AS label", *columns)


def fitted(spark: SparkSession) -> dict[str, float]:
    df = with_features(spark, 1_000_000, 50, rare=0.3)
    models, features = {"m": LogisticRegression()}, df.columns[2:]
    work = partial(se.cross_validate, df, models, "binary", features=features, folds=2, key="id")
    return {"seconds": timed("cross-validate", work, 1, 0).seconds}


def synthesized(spark: SparkSession) -> dict[str, float]:
    df = with_features(spark, 200_000, 100, rare=0.02)
    rows = se.rebalance(df, method="smote", features=df.columns[2:], key="id")
    return {"seconds": timed("SMOTE", rows.write.format("noop").mode("overwrite").save, 1, 0).seconds}


def stored_and_read(spark: SparkSession, slices: int) -> dict[str, float]:
    """48 values for each slice. Every one differs, so they do not compress."""
    result = sliced(table(spark), slices, 19, metrics=EIGHT_METRICS, weight="s5")
    values, total = len(result.frames["metrics"]), result.frames["metrics"]["value"].sum()
    with tempfile.TemporaryDirectory() as folder:
        se.write_results(f"{folder}/warm", sliced(table(spark), 2_000, 19))
        written = timed(
            f"write {values:,} values", partial(se.write_results, f"{folder}/store", result), 1, 0
        )
        del result
        read = timed("read them", partial(se.read_results, spark, f"{folder}/store"), 1, 0)
        run = read.answer
        assert run.evaluation.frames["metrics"]["value"].sum() == total
        counts = {
            "count the history": lambda: se.read_history(spark, f"{folder}/store").count(),
            "count them as a Spark table": lambda: run.evaluation.metrics.count(),
            "copy them to catalog tables": lambda: in_catalog(spark, folder, run.run_id),
        }
        assert {found.answer for found in timed_in_turns(counts, 1, 0)} == {values}
        timed("write the report", partial(se.report, run, path=f"{folder}/report.html"), 1, 0)
    return {"seconds": written.seconds + read.seconds}


def in_catalog(spark: SparkSession, folder: str, run_id: str) -> int:
    spark.sql(f"CREATE SCHEMA bench LOCATION '{folder}/schema'")
    catalog.write_tables(spark, "bench.run", f"{folder}/store", run_id)
    return spark.table("bench.run_metrics").count()


def evaluated(work: Callable[[DataFrame], se.Evaluation], spark: SparkSession) -> dict[str, float]:
    df = table(spark)
    timing = timed("evaluate", lambda: work(df), 1, 0)
    print(
        f"  {len(timing.answer.frames['metrics']):,} values, {len(timing.answer.frames['curves']):,} points"
    )
    return {"seconds": timing.seconds}


@dataclass(frozen=True)
class Case:
    work: Callable[[SparkSession], dict[str, float]]
    driver_memory: str = "2g"
    python_cap: float = 6  # in GB


def at_limit(work: Callable[..., se.Evaluation], python_cap: float = 6, **keywords: Any) -> Case:
    return Case(partial(evaluated, partial(work, **keywords)), python_cap=python_cap)


CASES = {
    "store 1 million values": Case(partial(stored_and_read, slices=20_832), "1g"),
    "store a tenth of the limit": Case(partial(stored_and_read, slices=20_832)),
    "store 10 million values": Case(partial(stored_and_read, slices=208_320)),
    "150,000 slices with intervals": at_limit(sliced, 2, slices=150_000, rows_in_each=1, confidence=0.95),
    "models": at_limit(many_models, models=1_000, confidence=0.95),
    "classes": at_limit(many_classes, classes=5_000, confidence=0.95, metrics=["accuracy", "f1"]),
    "datasets": at_limit(many_datasets, datasets=10_000),
    "slices and values": at_limit(sliced, slices=249_999, rows_in_each=16),
    "cells and sums": at_limit(
        sliced, slices=21_500, rows_in_each=180, confidence=0.95, metrics=EIGHT_METRICS
    ),
    "counts": at_limit(many_classes, classes=1_000, slices=9_999, metrics=["f1_macro"]),
    "ranks": at_limit(many_lists, models=40, slices=249_999),
    "ranks with intervals": at_limit(
        sliced, slices=150_000, rows_in_each=4, confidence=0.95, metrics=["roc_auc"]
    ),
    "curves": at_limit(sliced, slices=6_170, rows_in_each=600, curves="slices"),
    "a usual range of scores": at_limit(in_ranges, rows_per_range=score_ranges.ROWS_PER_RANGE),
    "the largest range of scores": at_limit(in_ranges, rows_per_range=score_ranges.MAX_ROWS_PER_RANGE),
    "scikit-learn": Case(fitted),
    "SMOTE": Case(synthesized),
}


def end_at_cap(cap: float) -> None:
    """A limit on the address space would also count what Arrow merely reserves, and bind the JVM."""
    while peak_bytes() <= cap * GB:
        time.sleep(0.05)
    print(f"  Python passed its cap of {cap:g} GB", flush=True)
    os._exit(1)


def run_case(name: str, findings: str) -> None:
    case = CASES[name]
    threading.Thread(target=end_at_cap, args=[case.python_cap], daemon=True).start()
    workers: list[int] = []
    threading.Thread(target=watch_workers, args=[workers], daemon=True).start()
    found = case.work(session(case.driver_memory, most_result="1g"))
    print(f"  Python took {peak_bytes() / GB:.2f} GB, under a cap of {case.python_cap:g}")
    if workers:
        print(f"  The largest Python worker took {max(workers) / GB:.2f} GB")
    with open(findings, "w") as file:
        json.dump(found, file)


def main(names: list[str]) -> None:
    seconds, failed = {}, []
    for name in names:
        print(f"limits: {name}, with spark.driver.memory={CASES[name].driver_memory}", flush=True)
        with tempfile.NamedTemporaryFile() as findings:
            command = [sys.executable, "-W", "ignore", "-m", __spec__.name, "--alone", name, findings.name]
            if subprocess.run(command).returncode:
                failed.append(name)
            else:
                seconds[name] = json.load(findings)["seconds"]
    whole, tenth = (seconds.get(name) for name in ("store 10 million values", "store a tenth of the limit"))
    if whole and tenth:
        ratio("write and read at the limit, over a tenth as many", whole / tenth, at_most=12)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--alone"]:
        run_case(*sys.argv[2:])
    else:
        main(sys.argv[1:] or list(CASES))
