"""A record is a run or a period in one Parquet file, as named tables and a JSON manifest.

A table that is too large for that file lies beside it in pieces, each in a record of its own. Workers decode
records too, so that a large table need not pass through the driver.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import Any

import pyarrow as pa

from spark_eval.version import __version__
from spark_eval.workers.packed_tables import PIECE_BYTES, unpack, unpack_in_blocks

# Raise this only for a change that older readers would misread. They ignore new tables, columns and fields.
FORMAT_VERSION = 3
MANIFEST = "manifest"


class UnreadableRecord(Exception):
    """Its message completes the sentence "The record ...", and says what to do."""

    damage: str | None = None  # the message without the advice; None if the record is intact but too new


def damaged(cause: str = "it is empty, cut short or changed") -> UnreadableRecord:
    problem = UnreadableRecord(
        f"is damaged: {cause}. Write that run again. Or, if the run's folder has an earlier record, delete "
        "this one and retry the run with if_exists set to skip, which restores its plain tables."
    )
    problem.damage = f"is damaged: {cause}"
    return problem


@dataclass(frozen=True)
class Record:
    run_id: str  # or the name of a period
    finished_at: datetime
    written_by: str
    results: Mapping[str, Any]  # each result's settings and other fields, as plain data
    tables: Mapping[str, bytes]  # each a Parquet file, decoded on use
    # the large tables, as their pieces' checksums
    pieces: Mapping[str, Sequence[str]] = field(default_factory=dict)
    contents: Mapping[str, bytes] = field(default_factory=dict)  # the pieces that have been read, by checksum

    @classmethod
    def of(
        cls, run_id: str, finished_at: datetime, results: Mapping[str, Any], tables: Mapping[str, list[bytes]]
    ) -> Record:
        """Make a record of tables that are packed in pieces. The small ones go into the record's own file."""
        inside = _small_enough(tables)
        outside = {name: pieces for name, pieces in tables.items() if name not in inside}
        return cls(
            run_id,
            finished_at,
            __version__,
            results,
            tables={name: pieces[0] for name, pieces in tables.items() if name in inside},
            pieces={name: list(map(digest, pieces)) for name, pieces in outside.items()},
            contents={digest(piece): piece for pieces in outside.values() for piece in pieces},
        )

    def has(self, table: str) -> bool:
        return table in self.tables or table in self.pieces

    def table(self, name: str) -> pa.Table | None:
        """A table that is in the record's own file, or else None."""
        return unpack(self.tables[name]) if name in self.tables else None

    def packed(self, table: str) -> list[bytes]:
        if table in self.tables:
            return [self.tables[table]]
        return [self.contents[checksum] for checksum in self.pieces.get(table, ())]

    def of_piece(self, table: str, number: int) -> Record:
        piece = self.contents[self.pieces[table][number]]
        return Record(self.run_id, self.finished_at, self.written_by, {}, {table: piece})

    def to_arrow(self) -> pa.Table:
        """The rows of the record's file."""
        manifest = {
            "format_version": FORMAT_VERSION,
            "written_by": self.written_by,
            "run_id": self.run_id,
            "finished_at": self.finished_at.isoformat(),
            "tables": list(self.tables),
            "results": self.results,
        }
        if self.pieces:
            manifest["pieces"] = self.pieces
        parts = {MANIFEST: json.dumps(manifest, default=_plain).encode(), **self.tables}
        digests = [digest(content) for content in parts.values()]
        return pa.table({"name": list(parts), "content": list(parts.values()), "sha256": digests})


def decode(file: bytes) -> Record:
    """The record in a file's bytes, with its checksums verified."""
    if not file:
        raise damaged()
    try:
        rows = {row["name"]: row for row in unpack(file).to_pylist()}
        manifest = json.loads(rows[MANIFEST]["content"])
        # Check the version first, since a later format may change everything else.
        if manifest["format_version"] > FORMAT_VERSION and _intact(rows[MANIFEST]):
            raise UnreadableRecord(
                f"has format version {manifest['format_version']}, written by spark-eval "
                f"{manifest.get('written_by', 'of a later version')}. This installation reads up to format "
                f"version {FORMAT_VERSION}. Upgrade spark-eval to read the newer format."
            )
        for name in [MANIFEST, *manifest["tables"]]:
            if name not in rows or not _intact(rows[name]):
                raise damaged(f"its part {name!r} is missing or does not match its checksum")
        return Record(
            manifest["run_id"],
            datetime.fromisoformat(manifest["finished_at"]),
            manifest["written_by"],
            manifest["results"],
            {name: rows[name]["content"] for name in manifest["tables"]},
            manifest.get("pieces", {}),
        )
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise damaged("it is cut short, or is no record at all") from error


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def known_fields(dataclass_type: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The stored fields that a dataclass has. It drops those that a later release added."""
    return {name: stored[name] for name in dataclass_type.__dataclass_fields__ if name in stored}


def _small_enough(tables: Mapping[str, list[bytes]]) -> set[str]:
    """The tables that go into the record's own file: the smallest ones, while there is room."""
    sizes = {name: len(pieces[0]) for name, pieces in tables.items() if len(pieces) == 1}
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[name] for name in names)
    return {name for name, total in zip(names, totals, strict=True) if total <= 2 * PIECE_BYTES}


def _intact(row: Mapping[str, Any]) -> bool:
    return bool(digest(row["content"]) == row["sha256"])


def _plain(value: Any) -> Any:
    """Convert NumPy values for JSON."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"A {type(value).__name__} cannot be stored with a run.")
    return value.tolist()


def with_run_columns(rows: pa.Table, record: Record) -> pa.Table:
    """The rows with `run_id` and `finished_at` in front."""
    time = pa.scalar(record.finished_at, pa.timestamp("us", "UTC"))
    rows = rows.add_column(0, "finished_at", pa.repeat(time, len(rows)))
    return rows.add_column(0, "run_id", pa.repeat(record.run_id, len(rows)))


def rows_of_records(
    batches: Iterable[pa.RecordBatch], table: str, columns: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """For `mapInArrow` over the contents of record files: the rows that they hold of one table."""
    for batch in batches:
        for content in batch.column(0):
            record = decode(content.as_py())
            for block in unpack_in_blocks([record.tables[table]] if table in record.tables else [], columns):
                yield from with_run_columns(block, record).to_batches(10_000)


def verify_records(
    batches: Iterable[pa.RecordBatch], table: str, columns: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """For `mapInArrow` over (path, content): each file's `problem`, or the checksums of a table and its
    pieces.
    """
    for batch in batches:
        results = [
            {"path": path.as_py(), **_verify(content.as_py(), table)}
            for path, content in zip(*batch.columns, strict=True)
        ]
        yield pa.RecordBatch.from_pylist(results, columns)


def _verify(file: bytes, table: str) -> dict[str, object]:
    try:
        record = decode(file)
    except UnreadableRecord as problem:
        return {"problem": str(problem)}
    return {"checksum": digest(record.tables.get(table, b"")), "pieces": record.pieces.get(table, [])}


def as_plain(value: Any) -> Any:
    """A dataclass as nested dicts and lists.

    `asdict` finds no fields in a class that Spark 3.5 has unpickled.
    """
    if hasattr(value, "__dataclass_fields__"):
        return {name: as_plain(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        return {key: as_plain(item) for key, item in value.items()}
    return list(map(as_plain, value)) if isinstance(value, list | tuple) else value
