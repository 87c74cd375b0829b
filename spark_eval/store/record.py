"""The record: a run or a period in one Parquet file, as named tables and a JSON manifest.

A table that is too large for that file lies beside it in pieces, each in a record of its own. Python
workers decode records too, so this module uses only what travels with them.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import Any

import pyarrow as pa

from spark_eval.core.packed_tables import PIECE_BYTES, unpack
from spark_eval.version import __version__

# Raise it only for a change that older readers would misread. They ignore new tables, columns and fields.
FORMAT_VERSION = 3
MANIFEST = "manifest"


class UnreadableRecord(Exception):
    """Its text completes the sentence "The record ...", and says what to do."""

    damage: str | None = None  # the same with no advice, unless the record is whole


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
    pieces: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the other tables, as checksums
    contents: Mapping[str, bytes] = field(default_factory=dict)  # the pieces that are at hand, by checksum

    @classmethod
    def of(
        cls, run_id: str, finished_at: datetime, results: Mapping[str, Any], tables: Mapping[str, list[bytes]]
    ) -> Record:
        """`tables` are packed in pieces."""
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
        """One that lies in the record's own file."""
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
    """The record in a file's bytes, checked to be whole."""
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
            manifest.get("pieces", {}),
        )
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise damaged("it is cut short, or is no record at all") from error


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def known_fields(dataclass_type: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Without the fields that a later version added."""
    return {name: stored[name] for name in dataclass_type.__dataclass_fields__ if name in stored}


def _small_enough(tables: Mapping[str, list[bytes]]) -> set[str]:
    """The tables that the record's own file takes: the smallest, while it has room."""
    sizes = {name: len(pieces[0]) for name, pieces in tables.items() if len(pieces) == 1}
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[name] for name in names)
    return {name for name, total in zip(names, totals, strict=True) if total <= 2 * PIECE_BYTES}


def _intact(row: Mapping[str, Any]) -> bool:
    return bool(digest(row["content"]) == row["sha256"])


def _plain(value: Any) -> Any:
    """NumPy numbers, for JSON."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"A {type(value).__name__} cannot be stored with a run.")
    return value.tolist()
