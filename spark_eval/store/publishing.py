"""A committed run as plain Parquet tables, for readers that do not have this package."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.core.arrow import from_arrow
from spark_eval.core.fingerprints import Fingerprint, fingerprint_of
from spark_eval.core.packed_tables import BLOCK_BYTES, conformed, is_one_block, unpack
from spark_eval.core.paths import without_globs
from spark_eval.core.times import micros_of
from spark_eval.store.files import EVERY_FILE_OR_FAIL, DamagedFile, SparkFiles, StoreError, back_off
from spark_eval.store.layout import Attempt, attempts_among, records_folder, run_key, table_folder
from spark_eval.store.reading import attempts_at, open_record
from spark_eval.store.record import Record
from spark_eval.store.record_rows import stamped_schema
from spark_eval.store.run import PUBLISHED
from spark_eval.store.stored_tables import stored_table

# Readers may count on these folders, whatever a run holds.
_ALWAYS = ("metrics", "confusion", "comparison", "curves", "selection")
_ROUNDS = 8


def publish(files: SparkFiles, record: Record, attempt: Attempt) -> None:
    """Publish a record that was just committed, and mend what other writers of that run have done."""
    with _stored_all_the_same(record.run_id):
        failures = _publish_tables(files, record, attempt, _own_tables(record))
        rivals = {found.folder for found in attempts_at(files, record.run_id)} - {attempt.folder}
    # Another record's writer may still be at work, or have left tables that this record lacks.
    if failures or rivals:
        repair(files, record.run_id)


def repair(files: SparkFiles, run_id: str) -> None:
    """Bring a run's tables in line with its newest record.

    Every writer checks after its own last change, so whichever changes a table last leaves it right.
    """
    failures: list[StoreError] = []
    with _stored_all_the_same(run_id):
        for round_ in range(_ROUNDS):
            attempts = attempts_at(files, run_id)
            record = open_record(files, attempts[-1])
            stale = _stale_tables(files, record, attempts[-1])
            if not stale:
                return
            if len(attempts) == 1 and round_ > 1 and failures:
                break  # nobody else is in the way, so waiting will not help
            if round_:
                back_off(round_)
                is_newest = attempts == attempts_at(files, run_id)
                stale = _stale_tables(files, record, attempts[-1]) if is_newest else []
            failures = _publish_tables(files, record, attempts[-1], stale)
        raise failures[0] if failures else StoreError("Another writer keeps changing them.")


def publish_table(files: SparkFiles, record: Record, attempt: Attempt, name: str) -> None:
    if _is_small(record, name):
        layout = PUBLISHED[name]
        own = from_arrow(files.spark, conformed(record.table(name), layout.arrow_schema), layout.schema)
        finished_at = F.timestamp_micros(F.lit(micros_of(record.finished_at)))
        rows = own.select(F.lit(record.run_id).alias("run_id"), finished_at.alias("finished_at"), "*")
    else:
        rows = _stored_rows(files, record, attempt, name)
    files.write(rows, table_folder(name, run_key(record.run_id)))


def published_rows(files: SparkFiles, run_id: str, name: str) -> DataFrame:
    reader = files.spark.read.schema(stamped_schema(PUBLISHED[name].schema)).options(**EVERY_FILE_OR_FAIL)
    return reader.parquet(without_globs(files.root / table_folder(name, run_key(run_id))))


@contextmanager
def _stored_all_the_same(run_id: str) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise StoreError(
            f"Run {run_id!r} is stored, and read_results opens it, but its plain tables may be incomplete. "
            f"{error} Writing the run again mends them."
        ) from None


def _is_small(record: Record, name: str) -> bool:
    """A small table goes to Spark from the driver, which is quicker and needs no Python worker."""
    return is_one_block(record.tables[name]) if name in record.tables else not record.has(name)


def _stored_rows(files: SparkFiles, record: Record, attempt: Attempt, name: str) -> DataFrame:
    found, listed = files.scan(records_folder(record.run_id))
    own = [one for one in attempts_among(listed) if one.folder == attempt.folder]
    if found is None or not own:
        raise StoreError(f"Its record is not listed in {files.root}.")
    return stored_table(files, (found, listed), own[-1:], name, PUBLISHED[name].schema)


def _publish_tables(
    files: SparkFiles, record: Record, attempt: Attempt, tables: list[str]
) -> list[StoreError]:
    def failure(name: str) -> StoreError | None:
        try:
            publish_table(files, record, attempt, name)
        except StoreError as error:
            return error
        return None

    return [error for error in files.each(failure, tables) if error is not None]


def _own_tables(record: Record) -> list[str]:
    return [name for name in PUBLISHED if name in _ALWAYS or record.has(name)]


def _stale_tables(files: SparkFiles, record: Record, attempt: Attempt) -> list[str]:
    current = files.each(lambda name: _is_current(files, record, attempt, name), PUBLISHED)
    return [name for name, fine in zip(PUBLISHED, current, strict=True) if not fine]


def _is_current(files: SparkFiles, record: Record, attempt: Attempt, name: str) -> bool:
    """By content, since a run that is saved again with another decision keeps its time."""
    folder = table_folder(name, run_key(record.run_id))
    found = files.below(folder)
    if len(found) != 1:
        return not found and name not in _own_tables(record)
    if not _is_small(record, name):
        return _has_stored_rows(files, record, attempt, name)
    schema = PUBLISHED[name].arrow_schema
    try:
        table = unpack(files.read(folder, most_bytes=2 * BLOCK_BYTES) or b"")
        times = table["finished_at"].cast(pa.timestamp("us")).cast(pa.int64()).unique().to_pylist()
        has_same_rows = conformed(table, schema).equals(conformed(record.table(name), schema))
    except (pa.ArrowException, OSError, KeyError):
        return False
    return has_same_rows and set(times) <= {micros_of(record.finished_at)}


def _has_stored_rows(files: SparkFiles, record: Record, attempt: Attempt, name: str) -> bool:
    def fingerprint(rows: DataFrame) -> Fingerprint:
        return fingerprint_of(rows, rows.schema)

    stored = _stored_rows(files, record, attempt, name)
    try:
        published = files.reading(lambda: fingerprint(published_rows(files, record.run_id, name)))
    except DamagedFile:
        return False
    return published == files.reading(lambda: fingerprint(stored))
