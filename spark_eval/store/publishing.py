"""Writing one run or period: commit its record, and then publish its tables as plain Parquet."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema

from spark_eval.base.paths import escape_globs
from spark_eval.spark.exceptions import explaining_size_limits
from spark_eval.spark.frames import from_arrow
from spark_eval.spark.hashing import fingerprint_of
from spark_eval.store.files import EVERY_FILE_OR_FAIL, DamagedFile, SparkFiles, StoreError, back_off
from spark_eval.store.layout import RECORDS, Attempt, attempts_among
from spark_eval.store.reading import BadRecord, open_record, with_pieces
from spark_eval.workers.packed_tables import BLOCK_BYTES, conform_to, is_one_block, unpack
from spark_eval.workers.records import Record

_ROUNDS = 8


@dataclass(frozen=True)
class StoreEntry(ABC):
    """One run or period in a store. Several writers may work on it at once, with no lock.

    The records are the truth, and the newest one counts. The plain tables are a copy for readers that do not
    have this package. Every writer checks them after its own last change, so the last one leaves them right.
    """

    removes_old_records: ClassVar[bool]
    """If so, a rival's record may be gone while that writer is still publishing."""

    files: SparkFiles
    key: str

    @abstractmethod
    def tables(self, record: Record) -> dict[str, bool]:
        """Every plain table that an entry may have, and whether this record publishes it."""

    @abstractmethod
    def folder(self, table: str) -> str: ...

    @abstractmethod
    def schema(self, table: str) -> T.StructType: ...

    @abstractmethod
    def small_rows(self, record: Record, table: str) -> pa.Table:
        """The plain rows of a table that is in the record's own file."""

    @abstractmethod
    def large_rows(self, record: Record, attempt: Attempt, table: str) -> DataFrame: ...

    @abstractmethod
    def stored_but_unpublished(self, name: str, error: StoreError) -> StoreError: ...

    def attempts(self) -> list[Attempt]:
        """Its records, oldest first."""
        return attempts_among(self.files.below(f"{RECORDS}/{self.key}"), re.escape(self.key))

    def commit(self, record: Record, earlier: list[Attempt]) -> Attempt:
        """The entry is stored once the record's own file appears, in a folder that no other writer uses."""
        attempt = Attempt.after(earlier, self.key, record.finished_at)
        pieces = [
            (table, number) for table, checksums in record.pieces.items() for number in range(len(checksums))
        ]
        self.files.each(
            lambda piece: self._write(record.of_piece(*piece), attempt.piece_folder(*piece)), pieces
        )
        self._write(record, attempt.folder)
        return attempt

    def open(self, attempt: Attempt) -> Record | None:
        """What publishing needs of a record. None if another writer has removed it meanwhile."""
        try:
            record = open_record(self.files, attempt)
            # Pieces that nobody removes can be read later, by Spark's workers.
            return (
                with_pieces(self.files, attempt, record, record.pieces)
                if self.removes_old_records
                else record
            )
        except (BadRecord, StoreError):
            if attempt in self.attempts():
                raise
            return None

    def publish(self, record: Record, attempt: Attempt, replaced: Iterable[Attempt] = ()) -> None:
        """Publish a record that was just committed. `replaced` are earlier ones that had the same tables."""
        with self._explaining_failure(record.run_id):
            tables = [table for table, is_published in self.tables(record).items() if is_published]
            failures = self._write_tables(record, attempt, tables)
            # The writer of another record may still be at work, or may have left tables that this one lacks.
            known = {other.folder for other in (attempt, *replaced)}
            is_in_doubt = bool(failures) or any(other.folder not in known for other in self.attempts())
            if self.removes_old_records and not is_in_doubt:
                is_in_doubt = any(len(self.files.below(self.folder(table))) != 1 for table in tables)
        if is_in_doubt:
            self.repair(record.run_id)

    def repair(self, name: str) -> None:
        """Rewrite the plain tables that differ from the newest record. `name` is the entry's, for errors."""
        failures: list[StoreError] = []
        with self._explaining_failure(name):
            for round_ in range(_ROUNDS):
                if not (attempts := self.attempts()):
                    return  # Two rivals have both withdrawn their records, and each reports why.
                if (record := self.open(attempts[-1])) is None:
                    continue
                if not (stale := self._stale_tables(record, attempts[-1])):
                    return
                if len(attempts) == 1 and not self.removes_old_records and round_ > 1 and failures:
                    break  # No other writer is in the way, so waiting will not help.
                if round_:
                    back_off(round_)
                    stale = self._stale_tables(record, attempts[-1]) if attempts == self.attempts() else []
                failures = self._write_tables(record, attempts[-1], stale)
            raise failures[0] if failures else StoreError("Another writer keeps changing them.")

    def write_table(self, record: Record, attempt: Attempt, table: str) -> None:
        if _is_small(record, table):
            rows = from_arrow(self.files.spark, self.small_rows(record, table), self.schema(table))
        else:
            rows = self.large_rows(record, attempt, table)
        self.files.write(rows, self.folder(table))

    def read_plain(self, table: str) -> DataFrame:
        reader = self.files.spark.read.schema(self.schema(table)).options(**EVERY_FILE_OR_FAIL)
        return reader.parquet(escape_globs(self.files.root / self.folder(table)))

    def _write(self, record: Record, folder: str) -> None:
        rows = record.to_arrow()
        with explaining_size_limits():
            self.files.write(from_arrow(self.files.spark, rows, from_arrow_schema(rows.schema)), folder)

    def _write_tables(self, record: Record, attempt: Attempt, tables: list[str]) -> list[StoreError]:
        """Returns the failures, which may only mean that another writer was in the way."""

        def failure_of(table: str) -> StoreError | None:
            try:
                self.write_table(record, attempt, table)
            except StoreError as error:
                return error
            return None

        return [error for error in self.files.each(failure_of, tables) if error is not None]

    def _stale_tables(self, record: Record, attempt: Attempt) -> list[str]:
        tables = list(self.tables(record))
        are_current = self.files.each(partial(self._is_current, record, attempt), tables)
        return [table for table, is_current in zip(tables, are_current, strict=True) if not is_current]

    def _is_current(self, record: Record, attempt: Attempt, table: str) -> bool:
        """This compares the rows, since a run that is saved again with another decision keeps its time."""
        files, folder = self.files, self.folder(table)
        if (count := len(files.below(folder))) != 1:
            return count == 0 and not self.tables(record)[table]
        try:
            if _is_small(record, table):
                expected = self.small_rows(record, table)
                published = unpack(files.read(folder, most_bytes=2 * BLOCK_BYTES) or b"")
                return bool(conform_to(published, expected.schema).equals(expected))
            stored, columns = self.large_rows(record, attempt, table), self.schema(table)
            fingerprint = files.reading(lambda: fingerprint_of(self.read_plain(table), columns))
        except (pa.ArrowException, OSError, DamagedFile):
            return False
        return fingerprint == files.reading(lambda: fingerprint_of(stored, columns))

    @contextmanager
    def _explaining_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            raise self.stored_but_unpublished(name, error) from None


def _is_small(record: Record, table: str) -> bool:
    """A small table goes to Spark from the driver, which is quicker and needs no Python worker."""
    return is_one_block(record.tables[table]) if table in record.tables else not record.has(table)
