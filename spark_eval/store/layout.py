"""The folders and file names of a store of runs.

records/KEY/SEQUENCE-TIME-RANDOM/*.parquet                   one attempt to write a run
records/KEY/SEQUENCE-TIME-RANDOM-pieces/TABLE-N/*.parquet    a piece of one of its large tables
records/claims/SLOT/*.parquet                                shows that the folder is a store, and writable
TABLE/run_key=KEY/*.parquet                                  that run's rows of a published table
"""

from __future__ import annotations

import hashlib
import os
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple

from spark_eval.base.credentials import secrets_in, without_credentials
from spark_eval.base.errors import SparkEvalError

RECORDS = "records"
CLAIMS = f"{RECORDS}/claims"

_TIME = "%Y%m%dT%H%M%S%fZ"
_KEY = r"r-[a-z0-9-]*[0-9a-f]{20}"
_WRITE = r"([0-9]{6,})-([0-9]{8}T[0-9]{12}Z)-([0-9a-f]{8})"
_FILE = r"[^\W_][\w.-]*\.parquet"  # Not every engine starts the name with "part".
_PIECE = re.compile(
    rf"/(?P<folder>{RECORDS}/(?:{_KEY}|[0-9/]+)/{_WRITE}-pieces/\w+-[0-9]+)/(?P<file>{_FILE})$"
)
_OTHER_OWN_FILE = re.compile(rf"/(run_key={_KEY}|{CLAIMS}/[0-9]+)/[^/]+$")
# A pattern for Spark: the part of a record's or a piece's full path that is within the store.
PATH_IN_STORE = rf"{RECORDS}/{_KEY}/[^/]+/(?:\w+-[0-9]+/)?[^/]+$"


class Attempt(NamedTuple):
    """One write of a run or a period: the name of its record.

    Attempts at one run sort from oldest to newest by `sequence`, since the writers' clocks may disagree.
    """

    key: str
    sequence: int
    time: str
    suffix: str
    file: str = ""
    prefix: str = ""  # its folder's path up to the sequence, if that is not records/KEY/

    @classmethod
    def after(cls, earlier: Iterable[Attempt], key: str, time: datetime) -> Attempt:
        """A new attempt that sorts after the `earlier` ones."""
        sequence = 1 + max((attempt.sequence for attempt in earlier), default=0)
        return cls(key, sequence, time.strftime(_TIME), secrets.token_hex(4))

    @property
    def folder(self) -> str:
        prefix = self.prefix or f"{RECORDS}/{self.key}/"
        return f"{prefix}{self.sequence:06}-{self.time}-{self.suffix}"

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.file}"

    @property
    def pieces_folder(self) -> str:
        return f"{self.folder}-pieces"

    def piece_folder(self, table: str, number: int) -> str:
        return f"{self.pieces_folder}/{table}-{number:04}"


@dataclass(frozen=True)
class Root:
    """A store's path. `str` hides its credentials."""

    path: str

    @classmethod
    def of(cls, path: Any) -> Root:
        text = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not isinstance(text, str) or not text.strip():
            raise SparkEvalError(f"path must name the folder of a result store, not {path!r}.")
        return cls(os.path.expanduser(text))

    def __truediv__(self, relative: str) -> str:
        return f"{self.path.removesuffix('/')}/{relative}"

    def __str__(self) -> str:
        return without_credentials(self.path)

    @property
    def secrets(self) -> set[str]:
        """The credentials in the path, which a filesystem's own message may repeat outside the URL."""
        return secrets_in(self.path, {})


def new_run_id() -> str:
    return f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def run_key(run_id: object) -> str:
    """A folder name for any run id.

    It starts with a letter, so that Spark does not infer another type for it.
    """
    if not isinstance(run_id, str) or not run_id or re.search("[\ud800-\udfff]", run_id):
        raise SparkEvalError(f"run_id must be text, such as 'nightly-2024-06-01', not {run_id!r}.")
    slug = re.sub("[^a-z0-9]+", "-", run_id.lower())[:48].strip("-")
    return "-".join(filter(None, ["r", slug, hashlib.sha256(run_id.encode()).hexdigest()[:20]]))


def records_folder(run_id: str | None) -> str:
    """Where to look for one run's records, or for all."""
    return RECORDS if run_id is None else f"{RECORDS}/{run_key(run_id)}"


def table_folder(table: str, key: str) -> str:
    return f"{table}/run_key={key}"


def attempts_among(files: Iterable[str], key: str = _KEY, lead: str = "") -> list[Attempt]:
    """The records among these files. `key` is the pattern of their parent folder: by default, a run's.

    `lead` is what their own folders' names start with.
    """
    matches = filter(None, map(re.compile(rf"/({key})/{lead}{_WRITE}/({_FILE})$").search, files))
    return sorted(Attempt(m[1], int(m[2]), m[3], m[4], m[5]) for m in matches)


def pieces_among(files: Iterable[str]) -> dict[str, str]:
    """Each piece's path within the store, by its folder."""
    matches = filter(None, map(_PIECE.search, files))
    return {match["folder"]: f"{match['folder']}/{match['file']}" for match in matches}


def newest_per_run(attempts: Iterable[Attempt]) -> list[Attempt]:
    """The newest record of each run, ordered by the time at which the runs finished."""
    newest = {attempt.key: attempt for attempt in sorted(attempts)}
    return sorted(newest.values(), key=lambda attempt: attempt.time)


def is_own_file(file: str) -> bool:
    return bool(attempts_among([file]) or _PIECE.search(file) or _OTHER_OWN_FILE.search(file))
