"""The demo, `select` and `report`, cold, against a bare job that reads the same file and writes one row."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import ratio, timed_in_turns
from spark_eval.cli.commands.demo import SHORT_JOB
from spark_eval.cli.session import LOCAL_DEFAULTS
from spark_eval.store.layout import RECORDS

FLIGHTS = Path(__file__).resolve().parent.parent / "spark_eval" / "data" / "flights.parquet"
COMMAND = "from spark_eval.cli.main import main; main()"
BARE = """
import json, sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map=json.loads(sys.argv[2])).getOrCreate()
spark.read.parquet(sys.argv[1]).selectExpr("avg(late) AS late").write.parquet("out")
spark.stop()
"""


def cold(program: str, *arguments: str) -> None:
    """A new process in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-c", program, *arguments], cwd=folder, check=True, capture_output=True
        )


def main(rounds: int = 3) -> None:
    print("Commands, cold")
    with tempfile.TemporaryDirectory() as kept:
        for _ in range(2):  # so that the report has a trend to read
            subprocess.run([sys.executable, "-c", COMMAND, "demo"], cwd=kept, check=True, capture_output=True)
        store = str(next(Path(kept).rglob(RECORDS)).parent)
        programs = {
            "a bare job, with the demo's Spark settings": [
                BARE,
                str(FLIGHTS),
                json.dumps(LOCAL_DEFAULTS | SHORT_JOB),
            ],
            "a bare job, with Spark's defaults": [BARE, str(FLIGHTS), "{}"],
            "spark-eval demo": [COMMAND, "demo"],
            "spark-eval select": [COMMAND, "select", store],
            "spark-eval report": [COMMAND, "report", store],
        }
        works = {name: partial(cold, *program) for name, program in programs.items()}
        tuned, plain, demo, select, report = (one.seconds for one in timed_in_turns(works, rounds, 0))
    ratio("the demo over a bare job with the same settings", demo / tuned, at_most=2.4)
    ratio("the demo over a bare job with Spark's defaults", demo / plain)
    ratio("select over a bare job with the demo's settings", select / tuned, at_most=0.5)
    ratio("report over the same", report / tuned, at_most=0.5)


if __name__ == "__main__":
    main()
