"""The realistic call on executors that are processes of their own: what it shuffles, and what it holds."""

from __future__ import annotations

import argparse
import threading

from benchmarks.harness import ratio, session, timed
from benchmarks.memory import peak_bytes, watch_workers
from benchmarks.realistic import ours, requests
from benchmarks.workload import ROWS
from spark_eval.ranks import score_ranges
from tests.spark_counts import SparkCounts, counted_by_spark

MB = 10**6
# Two executors of one core and 4 GB, and Spark's own number of shuffle partitions.
CLUSTER = {
    "spark.master": "local-cluster[2,1,4096]",
    "spark.executor.memory": "4g",
    "spark.sql.shuffle.partitions": "200",
}
HEADINGS = "stage", "tasks", "task s", "longest s", "rows read", "shuffled MB", "largest MB", "spilled MB"


def print_stages(counts: SparkCounts) -> None:
    """The largest task is that which reads the most of a shuffle."""
    print("".join(f"{heading:>13}" for heading in HEADINGS))
    for stage in counts.stages:
        tasks = counts.tasks(stage)
        fetched = [task.shuffleReadMetrics() for task in tasks]
        figures = (
            stage.stageId(),
            len(tasks),
            stage.executorRunTime() / 1000,
            max(task.executorRunTime() for task in tasks) / 1000,
            stage.inputRecords(),
            stage.shuffleWriteBytes() / MB,
            max(one.localBytesRead() + one.remoteBytesRead() for one in fetched) / MB,
            stage.diskBytesSpilled() / MB,
        )
        print("".join(f"{figure:>13,.0f}" for figure in figures))


def main(rows: int) -> None:
    spark = session("1g", most_result="1g", others=CLUSTER)
    print(f"cluster: the realistic call on {rows:,} rows, with a 1 GB driver")
    df = requests(spark, rows)
    workers: list[int] = []
    threading.Thread(target=watch_workers, args=[workers], daemon=True).start()
    with counted_by_spark(spark) as counts:
        result = timed("evaluate", lambda: ours(df), runs=1, warm_ups=0).answer
    expected = df.selectExpr("avg(int((m3 >= 0.5) = (label = 1)))").collect()[0][0]
    if abs(result.value("accuracy", "m3") - expected) > 1e-9:
        raise AssertionError(f"The accuracy is {result.value('accuracy', 'm3')} here, and {expected} by SQL")
    print_stages(counts)
    print(f"  {counts.scans(rows):g} scans, and {sum(counts.shuffles) / MB:,.0f} MB shuffled")
    ratio("bytes shuffled for each row", sum(counts.shuffles) / rows, at_most=80)
    print(f"  The driver got {counts.total('resultSize') / MB:,.0f} MB of results")
    print(
        f"  Its Python took {peak_bytes() / MB:,.0f} MB, and the largest worker {max(workers) / MB:,.0f} MB"
    )
    spark.stop()  # Otherwise the cluster keeps replacing the executors that end with the JVM.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10 * ROWS)
    parser.add_argument("--rows-per-range", type=int, help="to see a worker's memory as on a larger table")
    arguments = parser.parse_args()
    score_ranges.ROWS_PER_RANGE = arguments.rows_per_range or score_ranges.ROWS_PER_RANGE
    main(arguments.rows)
