"""Writes many new periods in two Spark jobs, where each would otherwise take two of its own.

It only appends, so whatever goes wrong, nothing stored is lost. Another writer may spoil an append to the
same folder, so a listing shows what arrived, and the caller finishes the other periods one by one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress

from pyspark.sql.pandas.types import from_arrow_schema

from spark_eval.store.files import SparkFiles, StoreError
from spark_eval.store.layout import Attempt
from spark_eval.store.periods.records import (
    BATCHES,
    BY_PERIOD,
    PLAIN_TABLE,
    attempts_by_key,
    batch_prefix,
    period_table_folder,
)
from spark_eval.workers.packed_tables import conform_to
from spark_eval.workers.records import Record


def commit_batch(files: SparkFiles, records: Mapping[str, Record]) -> dict[str, Attempt]:
    """Commit the first record of each period, by its key. Returns those that arrived."""
    attempts = {
        key: Attempt.after([], key, record.finished_at)._replace(prefix=batch_prefix(key))
        for key, record in records.items()
    }
    tables = {attempts[key].folder: record.to_arrow() for key, record in records.items()}
    with suppress(StoreError):
        files.append(BATCHES, tables, from_arrow_schema(next(iter(tables.values())).schema))
    listed = attempts_by_key(files, records)
    return {key: found for key in records for found in listed[key] if found.folder == attempts[key].folder}


def publish_batch(
    files: SparkFiles, records: Mapping[str, Record], attempts: Mapping[str, Attempt]
) -> set[str]:
    """Publish the committed `attempts`. Returns the keys of the periods that need nothing more."""
    alone = _without_rival(files, attempts, attempts)
    tables = {
        period_table_folder(key): conform_to(records[key].table(PLAIN_TABLE), BY_PERIOD.arrow_schema)
        for key in alone
    }
    try:
        files.append(PLAIN_TABLE, tables, BY_PERIOD.schema)
        counts = Counter("/".join(file.split("/")[-3:-1]) for file in files.below(PLAIN_TABLE, is_large=True))
        published = [key for key in alone if counts[period_table_folder(key)] == 1]
        return set(_without_rival(files, attempts, published))
    except StoreError:
        return set()


def _without_rival(files: SparkFiles, attempts: Mapping[str, Attempt], keys: Collection[str]) -> list[str]:
    listed = attempts_by_key(files, keys)
    return [key for key in keys if listed[key] == [attempts[key]]]
