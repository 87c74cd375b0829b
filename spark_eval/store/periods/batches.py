"""Writes many new periods in two Spark jobs, where each would otherwise take two of its own.

It only appends, so whatever goes wrong, nothing stored is lost. Another writer may spoil an append to the
same folder, so a listing shows what arrived, and the caller finishes the other periods one by one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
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


def write_batch(files: SparkFiles, records: Mapping[str, Record]) -> tuple[dict[str, Attempt], set[str]]:
    """Write the first record of each period, by its key.

    Returns the attempts that were committed, and the keys of the periods that need nothing more.
    """
    planned = {
        key: Attempt.after([], key, record.finished_at)._replace(prefix=batch_prefix(key))
        for key, record in records.items()
    }
    tables = ((planned[key].folder, record.to_arrow()) for key, record in records.items())
    with suppress(StoreError):
        files.append(BATCHES, tables, from_arrow_schema(next(iter(records.values())).to_arrow().schema))
    listed = attempts_by_key(files, records)
    committed = {key: own for key in records for own in listed[key] if own.folder == planned[key].folder}
    alone = {key: records[key] for key in committed if len(listed[key]) == 1}
    try:
        published = _publish(files, alone)
        listed = attempts_by_key(files, published)
    except StoreError:
        return committed, set()
    return committed, {key for key in published if listed[key] == [committed[key]]}


def _publish(files: SparkFiles, records: Mapping[str, Record]) -> list[str]:
    """Append the periods' plain rows. Returns the keys of those whose folders then hold just one file."""
    tables = {
        period_table_folder(key): conform_to(record.table(PLAIN_TABLE), BY_PERIOD.arrow_schema)
        for key, record in records.items()
    }
    files.append(PLAIN_TABLE, tables.items(), BY_PERIOD.schema)
    found = Counter(re.findall(rf"{PLAIN_TABLE}/period_key=[^/]+", " ".join(files.below_all(list(tables)))))
    return [key for key in records if found[period_table_folder(key)] == 1]
