"""The metrics of every finished run, decoded from the records by the executors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from spark_eval.core.worker_code import send_code_with_tasks
from spark_eval.evaluation.tables import METRICS
from spark_eval.store.files import SparkFiles
from spark_eval.store.layout import RECORDS, attempts_among, newest_per_run
from spark_eval.store.reading import nothing_stored, unreadable
from spark_eval.store.record import UnreadableRecord, conformed, damaged, decode

_STAMPS = [T.StructField("run_id", T.StringType()), T.StructField("finished_at", T.TimestampType())]
_PATH_IN_STORE = r"[^/]+/[^/]+/[^/]+/[^/]+$"


def read_history(spark: SparkSession, path: str | os.PathLike[str]) -> DataFrame:
    """The metrics of every run that has finished by now, each whole and once.

    Args:
        spark: The Spark session.
        path: The store: the folder that `write_results` was given.

    Returns:
        The metrics table, with `run_id` and `finished_at` in front. Its rows stay on the cluster.

    Raises:
        SparkEvalError: If there is no run, or a record is damaged or of a later format.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> se.write_results(folder, result, run_id="monday")
        'monday'
        >>> recall = se.read_history(spark, folder).where("metric = 'recall'")
        >>> sorted((row.run_id, row.model, row.value) for row in recall.collect())
        [('monday', 'new', 0.75), ('monday', 'old', 0.5)]
    """
    files = SparkFiles.of(spark, path)
    found, listed = files.scan(RECORDS)
    current = newest_per_run(attempts_among(listed))
    if found is None or not current:
        raise nothing_stored(files.root)
    send_code_with_tasks()
    records = found.select(F.regexp_extract("path", _PATH_IN_STORE, 0).alias("path"), "content")
    records = records.where(
        F.array_contains(F.split(F.lit(" ".join(a.path for a in current)), " "), F.col("path"))
    )

    problems = dict(map(tuple, records.mapInArrow(_problems, "path string, problem string").collect()))
    for attempt in current:
        problem = problems.get(attempt.path, str(damaged()))
        if problem:
            raise unreadable(files.root, attempt, problem)

    columns = to_arrow_schema(METRICS.schema)
    return records.mapInArrow(
        lambda batches: _metrics(batches, columns), T.StructType([*_STAMPS, *METRICS.schema])
    )


def _problems(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        problems = pa.array([_problem(content.as_py()) for content in batch.column(1)], pa.string())
        yield pa.RecordBatch.from_arrays([batch.column(0).cast(pa.string()), problems], ["path", "problem"])


def _problem(file: bytes) -> str:
    try:
        decode(file)
    except UnreadableRecord as problem:
        return str(problem)
    return ""


def _metrics(batches: Iterable[pa.RecordBatch], columns: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for content in batch.column(1):
            record = decode(content.as_py())
            table = conformed(record.table("metrics"), columns)
            time = pa.scalar(record.finished_at, pa.timestamp("us", "UTC"))
            table = table.add_column(0, "finished_at", pa.repeat(time, len(table)))
            yield from table.add_column(0, "run_id", pa.repeat(record.run_id, len(table))).to_batches(10_000)
