"""A committed run as plain Parquet tables, for readers that do not have this package."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone

import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from spark_eval.core.arrow import from_arrow
from spark_eval.store.files import SparkFiles, StoreError, back_off, in_parallel
from spark_eval.store.layout import Attempt, run_key, table_folder
from spark_eval.store.reading import attempts_at, open_record
from spark_eval.store.record import Record, conformed, unpack
from spark_eval.store.run import PUBLISHED

# Readers may count on these folders, whatever a run holds.
_ALWAYS = ("metrics", "confusion", "comparison", "curves", "selection")
_ROUNDS = 8


def publish(files: SparkFiles, record: Record, attempt: Attempt) -> None:
    """Publish a record that was just committed, and mend what other writers of that run have done."""
    failures = _publish_tables(files, record, _own_tables(record))
    rivals = {found.folder for found in attempts_at(files, record.run_id)} - {attempt.folder}
    # Another record's writer may still be at work, or have left tables that this record lacks.
    if failures or rivals:
        repair(files, record.run_id)


def repair(files: SparkFiles, run_id: str) -> None:
    """Bring a run's tables in line with its newest record.

    Every writer checks after its own last change, so whichever changes a table last leaves it right.
    """
    failures: list[StoreError] = []
    for round_ in range(_ROUNDS):
        attempts = attempts_at(files, run_id)
        record = open_record(files, attempts[-1])
        stale = _stale_tables(files, record)
        if not stale:
            return
        if len(attempts) == 1 and round_ > 1 and failures:
            break  # nobody else is in the way, so waiting will not help
        if round_:
            back_off(round_)
            stale = _stale_tables(files, record) if attempts == attempts_at(files, run_id) else []
        failures = _publish_tables(files, record, stale)
    cause = failures[0] if failures else "Another writer keeps changing them."
    raise StoreError(
        f"Run {run_id!r} is stored, and read_results opens it, but its plain tables are incomplete. {cause} "
        "Writing the run again mends them."
    )


def publish_table(files: SparkFiles, record: Record, name: str) -> None:
    schema = PUBLISHED[name].schema
    rows = from_arrow(files.spark, conformed(record.table(name), to_arrow_schema(schema)), schema)
    finished_at = F.timestamp_micros(F.lit(_microseconds(record.finished_at)))
    stamped = rows.select(F.lit(record.run_id).alias("run_id"), finished_at.alias("finished_at"), "*")
    files.write(stamped, table_folder(name, run_key(record.run_id)))


def _publish_tables(files: SparkFiles, record: Record, tables: list[str]) -> list[StoreError]:
    def failure(name: str) -> StoreError | None:
        try:
            publish_table(files, record, name)
        except StoreError as error:
            return error
        return None

    return [error for error in in_parallel(failure, tables) if error is not None]


def _own_tables(record: Record) -> list[str]:
    return [name for name in PUBLISHED if name in _ALWAYS or name in record.tables]


def _stale_tables(files: SparkFiles, record: Record) -> list[str]:
    current = in_parallel(lambda name: _is_current(files, record, name), PUBLISHED)
    return [name for name, fine in zip(PUBLISHED, current, strict=True) if not fine]


def _is_current(files: SparkFiles, record: Record, name: str) -> bool:
    folder = table_folder(name, run_key(record.run_id))
    found = files.below(folder)
    if len(found) != 1:
        return not found and name not in _own_tables(record)
    try:
        times = unpack(files.read(folder) or b"")["finished_at"].cast(pa.timestamp("us")).cast(pa.int64())
    except (pa.ArrowException, OSError, KeyError):
        return False
    return bool(times.to_pylist() == [_microseconds(record.finished_at)] * len(record.table(name) or ()))


def _microseconds(time: datetime) -> int:
    return (time - datetime.fromtimestamp(0, timezone.utc)) // timedelta(microseconds=1)
