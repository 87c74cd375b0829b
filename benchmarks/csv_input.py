"""A job's reading of a CSV file, with all its checks, against Spark's own."""

from __future__ import annotations

from pyspark.sql import DataFrame

from benchmarks.evaluate import bare_scan
from benchmarks.harness import DATA, ratio, session, timed_in_turns
from benchmarks.workload import MODELS, SLICES, predictions
from spark_eval.readers.read_table import read_table
from spark_eval.readers.request import InputSource, Needs

ROWS = 2_000_000
FOLDER = DATA / f"csv_{ROWS}"
NEEDS = Needs(numbers=MODELS, classes=["label"], texts=SLICES)


def main() -> None:
    spark = session()
    print(f"csv_input: {ROWS:,} rows and 8 columns, read and summed")
    table = predictions(spark, "binary", ROWS)
    if not (FOLDER / "_SUCCESS").exists():
        table.write.mode("overwrite").csv(str(FOLDER), header=True)

    def by_spark(**options: object) -> DataFrame:
        return spark.read.csv(str(FOLDER), header=True, **options)

    works = {
        "Spark, inferring the types": lambda: bare_scan(by_spark(inferSchema=True)),
        "Spark, given the types": lambda: bare_scan(by_spark(schema=table.schema)),
        "a job's reader": lambda: bare_scan(read_table(spark, InputSource(path=str(FOLDER)), NEEDS)),
    }
    inferring, given, own = timed_in_turns(works, runs=3, warm_ups=1)
    if not own.answer == inferring.answer == given.answer:
        raise AssertionError(f"{own.answer} here, {inferring.answer} by Spark")
    ratio("a job's reader / Spark, inferring the types", own.seconds / inferring.seconds, at_most=2)
    ratio("a job's reader / Spark, given the types", own.seconds / given.seconds)


if __name__ == "__main__":
    main()
