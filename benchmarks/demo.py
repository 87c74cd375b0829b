"""The whole demo, cold, against a bare Spark job that reads the same file and writes one row."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ratio
from spark_eval.cli.commands.demo_job import SHORT_JOB
from spark_eval.cli.session import LOCAL_DEFAULTS

FLIGHTS = Path(__file__).resolve().parent.parent / "spark_eval" / "data" / "flights.parquet"
DEMO = "from spark_eval.cli.main import main; main(['demo'])"
BARE = """
import json, sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map=json.loads(sys.argv[2])).getOrCreate()
spark.read.parquet(sys.argv[1]).selectExpr("avg(late) AS late").write.parquet("out")
spark.stop()
"""


def cold(program: str, *arguments: str) -> float:
    """Seconds for a new process, with a new JVM, in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", program, *arguments], cwd=folder, check=True, capture_output=True
        )
        return time.perf_counter() - start


def main(rounds: int = 3) -> None:
    print("The demo, cold")
    programs = {
        "spark-eval demo": [DEMO],
        "a bare job, with the demo's Spark settings": [
            BARE,
            str(FLIGHTS),
            json.dumps(LOCAL_DEFAULTS | SHORT_JOB),
        ],
        "a bare job, with Spark's defaults": [BARE, str(FLIGHTS), "{}"],
    }
    # In turns, so that a slow spell of the machine falls on all alike.
    timings = [[cold(*program) for program in programs.values()] for _ in range(rounds)]
    demo, tuned, plain = medians = [statistics.median(seconds) for seconds in zip(*timings, strict=True)]
    for name, seconds in zip(programs, medians, strict=True):
        print(f"  {name:<66}{seconds:>9.2f} s")
    ratio("the demo over a bare job with the same settings", demo / tuned, at_most=2.5)
    ratio("the demo over a bare job with Spark's defaults", demo / plain)


if __name__ == "__main__":
    main()
