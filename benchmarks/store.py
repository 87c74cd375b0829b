"""The result store: what a write costs, and how each operation grows from 100 stored runs to 1,000."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pyspark.sql import SparkSession

import spark_eval as se
from benchmarks.harness import ratio, session, timed
from spark_eval.evaluation.result import Evaluation
from spark_eval.store.layout import Attempt, run_key, table_folder
from spark_eval.store.run import as_run, published_schemas, run_to_record
from spark_eval.workers.packed_tables import pack

FLIGHTS = Path(se.__file__).parent / "data" / "flights.parquet"
FEW, MANY = 100, 1_000


def demo_results(spark: SparkSession) -> tuple[Evaluation, se.Selection]:
    result = se.evaluate(
        spark.read.parquet(str(FLIGHTS)),
        task="binary",
        label="late",
        scores=["p_schedule", "p_logistic", "p_boosted", "p_ensemble"],
        slices=["carrier", "origin"],
        dataset_column="split",
        baseline="p_schedule",
    )
    return result, se.select(result, maximize="f1", dataset="dev", subject_to="error < 0.5 for each origin")


def fill(store: Path, result: Evaluation, choice: se.Selection, runs: int) -> None:
    """One real write, then the same files under other run ids: a thousand real writes take too long."""
    se.write_results(store, result, selection=choice, run_id="run 0")
    record = run_to_record(as_run(result, "run 0", selection=choice))
    for number in range(1, runs):
        copy = replace(record, run_id=f"run {number}")
        folder = store / Attempt.after([], run_key(copy.run_id), copy.finished_at).folder
        folder.mkdir(parents=True)
        (folder / "part-0.parquet").write_bytes(pack(copy.to_arrow()))
        for table in (table for table in published_schemas() if (store / table).exists()):
            source, target = (store / table_folder(table, run_key(r.run_id)) for r in (record, copy))
            shutil.copytree(source, target)


def operations(
    spark: SparkSession, store: Path, result: Evaluation, choice: se.Selection
) -> dict[str, Callable[[], object]]:
    return {
        "read_history, counted": lambda: se.read_history(spark, store).count(),
        "read_results, the newest": lambda: se.read_results(spark, store),
        "read_results, by id": lambda: se.read_results(spark, store, "run 7"),
        "read_decision, the newest": lambda: se.read_decision(store),
        "write_results": lambda: se.write_results(store, result, selection=choice),
    }


def main() -> None:
    spark = session()
    result, choice = demo_results(spark)
    rows = len(result.frames["metrics"])
    print(f"Stored runs of {rows:,} metric rows each")
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for runs in (FEW, MANY):
            store = Path(folder) / str(runs)
            fill(store, result, choice, runs)
            for name, work in operations(spark, store, result, choice).items():
                timing = timed(f"{name}, {runs:,} runs", work, runs=2, warm_ups=int(runs == FEW))
                seconds[name, runs] = timing.seconds
                if name.startswith("read_history"):
                    assert timing.answer == runs * rows
        bare = timed(
            "a bare write of the metrics table",
            lambda: result.metrics.coalesce(1).write.mode("overwrite").parquet(f"{folder}/bare"),
        )
    for name in dict.fromkeys(name for name, _ in seconds):
        ratio(
            f"{name}: {MANY:,} runs over {FEW}", seconds[name, MANY] / seconds[name, FEW], at_most=MANY / FEW
        )
    ratio(
        "write_results (a record and 6 tables) over the bare write",
        seconds["write_results", MANY] / bare.seconds,
    )


if __name__ == "__main__":
    main()
