"""The record: one whole run in one Parquet file, as named tables and a JSON manifest.

Python workers decode records too, so this module uses nothing else of the package.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

# Raise it only for a change that older readers would misread. They ignore new tables, columns and fields.
FORMAT_VERSION = 1
MANIFEST = "manifest"


class UnreadableRecord(Exception):
    """Its text completes the sentence "The record ...", and says what to do."""


def damaged(cause: str = "it is empty, or the filesystem cannot read it") -> UnreadableRecord:
    return UnreadableRecord(
        f"is damaged: {cause}. Write that run again, or delete the file to go back to what was stored before."
    )


@dataclass(frozen=True)
class Record:
    run_id: str
    finished_at: datetime
    written_by: str
    results: Mapping[str, Any]  # each result's settings and other fields, as plain data
    tables: Mapping[str, bytes]  # each a Parquet file, decoded on use

    def table(self, name: str) -> pa.Table | None:
        return unpack(self.tables[name]) if name in self.tables else None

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
        parts = {MANIFEST: json.dumps(manifest, default=_plain).encode(), **self.tables}
        digests = [_digest(content) for content in parts.values()]
        return pa.table({"name": list(parts), "content": list(parts.values()), "sha256": digests})


def decode(file: bytes | None) -> Record:
    """The record in a file's bytes, checked to be whole. None stands for a file that could not be read."""
    if not file:
        raise damaged()
    try:
        rows = {row["name"]: row for row in unpack(file).to_pylist()}
        manifest = json.loads(rows[MANIFEST]["content"])
        # Before anything else is looked at, since a later format may change all the rest.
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
        )
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise damaged("it is cut short, or is no record at all") from error


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue().to_pybytes())


def unpack(file: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(file)).read(use_threads=False)


def conformed(table: pa.Table | None, schema: pa.Schema) -> pa.Table:
    """Exactly these columns. One that an older writer did not know is null."""
    if table is None:
        return schema.empty_table()
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _intact(row: Mapping[str, Any]) -> bool:
    return bool(_digest(row["content"]) == row["sha256"])


def _plain(value: Any) -> Any:
    """NumPy numbers, for JSON."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"A {type(value).__name__} cannot be stored with a run.")
    return value.tolist()
