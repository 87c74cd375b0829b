"""A store's files. `SparkFiles` uses only DataFrame reads and writes, so any filesystem of Spark's will do.

`ArrowFiles` reads the same files with pyarrow alone, which saves starting Spark.
"""

from __future__ import annotations

import os
import random
import re
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, tee
from operator import itemgetter
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote, unquote

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameReader, DataFrameWriter, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.paths import escape_globs, in_plain_scheme, local_path, split_url
from spark_eval.spark.exceptions import (
    SPARK_ERRORS,
    explaining_size_limits,
    fix_for_size_limit,
    is_cancelled,
    is_missing_path,
    root_cause,
    without_logged_traces,
)
from spark_eval.spark.frames import collect_arrow, from_arrow
from spark_eval.spark.sessions import Answer, Item, has_local_paths, in_parallel, is_cluster
from spark_eval.store.layout import Root

# If a session turns these on, a file that cannot be read, as after a 403, seems to have no rows.
EVERY_FILE_OR_FAIL = {"ignoreCorruptFiles": "false", "ignoreMissingFiles": "false"}
# S3A's staging committers would otherwise refuse, or delete, all that lies below the destination.
KEEP_OTHER_FILES = {"fs.s3a.committer.staging.conflict-mode": "append"}
# Whatever the session's settings, an overwrite empties the whole folder, and leaves no _SUCCESS file in it.
STATIC_AND_UNMARKED = {
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
    "partitionOverwriteMode": "static",
}

_VANISHED = re.compile("FileNotFoundException|FILE_NOT_EXIST|does not exist|No such file")
_DAMAGED = re.compile("ChecksumException|is not a Parquet file")
_COLON_IN_GLOB = "Relative path in absolute URI"  # Hadoop cannot match a pattern where a name has a colon.
_TRIES = 5
_PROBES = 32
LISTED_AT_ONCE = 32  # For more paths, Spark starts a job.
_BYTES_PER_JOB = 32 * 2**20  # They travel in one message, which Spark limits to 128 MB.


class StoreError(SparkEvalError):
    """The filesystem refused a request. This says nothing about what is stored."""


class DamagedFile(StoreError):
    """A file could be read, but fails its filesystem's checksum or is not Parquet."""


@dataclass(frozen=True)
class SparkFiles:
    """Arguments are paths relative to the root. Listings return full paths."""

    spark: SparkSession
    root: Root

    @classmethod
    def of(cls, spark: Any, path: Any) -> SparkFiles:
        if not hasattr(type(spark), "createDataFrame"):
            raise SparkEvalError(
                f"The first argument, spark, must be the Spark session, not {type(spark).__name__}."
            )
        return cls(spark, Root.of(path))

    def below(self, folder: str, is_large: bool = False) -> list[str]:
        """Every file below a folder, except those that Spark hides. This seldom needs a Spark job."""
        return self.scan(folder, is_large)[1]

    def below_all(self, folders: Sequence[str]) -> list[str]:
        """Every file below these folders, with no Spark job. If a folder is missing, it may omit others."""

        def listed(start: int) -> list[str]:
            patterns = [
                escape_globs(self.root / folder) for folder in folders[start : start + LISTED_AT_ONCE]
            ]
            return self.reading(lambda: self._reader().load(patterns).inputFiles()) or []

        return list(chain(*self.each(listed, range(0, len(folders), LISTED_AT_ONCE))))

    def scan(self, folder: str, is_large: bool = False) -> tuple[DataFrame | None, list[str]]:
        """The files below a folder, as a lazy table of `path` and `content` and as a list of paths."""

        def listed() -> tuple[DataFrame, list[str]]:
            files = self._binary_files(escape_globs(self.root / folder), is_large)
            return files, files.inputFiles()

        return self.reading(listed) or (None, [])

    def contents(self, folder: str) -> dict[str, bytes]:
        """The content of every file below a folder of small files, by full path."""
        return self.reading(lambda: _collected(self._binary_files(escape_globs(self.root / folder)))) or {}

    def read_many(self, paths: Sequence[str]) -> dict[str, bytes]:
        """Read these files in one job. If any of them does not exist, none is returned."""
        reader = self.spark.read.format("binaryFile").options(**EVERY_FILE_OR_FAIL)
        patterns = [escape_globs(self.root / path) for path in paths]
        contents = self.reading(lambda: _collected(reader.load(patterns))) or {}
        return {path: content for path in paths for full, content in contents.items() if full.endswith(path)}

    def read(self, path: str, most_bytes: int | None = None) -> bytes | None:
        """A file, or a folder's only file.

        None if it does not exist, and empty if it is damaged or too long.
        """

        def content() -> bytes | None:
            files = self._binary_files(escape_globs(self.root / path))
            short = files if most_bytes is None else files.where(f"length <= {most_bytes}")
            if rows := short.select("content").collect():
                return bytes(rows[0][0]) if len(rows) == 1 else b""
            return b"" if files.inputFiles() else None  # an empty file has no row

        try:
            return self.reading(content)
        except DamagedFile:
            return b""

    def require_access(self, folder: str) -> None:
        """Raise if a parent folder cannot be listed.

        Hadoop reports the paths below such a folder as missing.
        """
        if local := local_path(self.root.path):
            is_there(local, self.root)  # The folder without permission may be further up.
        pattern = f"{escape_globs(self.root / folder[:-1])}[{folder[-1]}]"
        try:
            self.reading(lambda: self._binary_files(pattern).inputFiles())
        except StoreError as error:
            if _COLON_IN_GLOB not in str(error):
                raise

    def write(self, df: DataFrame, folder: str) -> None:
        """Replace a folder by one Parquet file, whatever the session's settings for writing."""
        self._save(_one_file(df), folder)

    def append(self, parent: str, tables: Iterable[tuple[str, pa.Table]], schema: T.StructType) -> None:
        """Add one file to each of many folders, in a job for every 32 MB.

        Each table follows its folder. Below `parent`, those are named like partitions, as in `year=2024`.
        """
        parts, measured = tee(
            _with_partition(rows, folder.removeprefix(f"{parent}/")) for folder, rows in tables
        )
        jobs = (size // _BYTES_PER_JOB for size in accumulate(part.nbytes for part in measured))
        for _, job in groupby(zip(jobs, parts, strict=True), itemgetter(0)):
            rows = pa.concat_tables(part for _, part in job)
            names = rows.column_names[len(schema) :]
            columns = T.StructType([*schema, *(T.StructField(name, T.StringType()) for name in names)])
            with explaining_size_limits():
                writer = _one_file(from_arrow(self.spark, rows, columns)).partitionBy(*names)
                # Under its own number, a job does not commit the files that a dead writer left behind.
                number = {"mapreduce.job.application.attempt.id": str(secrets.randbits(30))}
                self._save(writer.options(**number, **STATIC_AND_UNMARKED), parent, mode="append")

    def write_text(self, text: str, folder: str) -> None:
        """Replace a folder by one text file, which a reader's *.parquet pattern cannot take for rows."""
        writer = self.spark.range(0, 1, 1, 1).select(F.lit(text)).write
        self._save(writer.options(compression="none", **STATIC_AND_UNMARKED), folder, "text")

    def clear(self, folder: str) -> None:
        """Empty a folder.

        Spark cannot delete, but overwriting with a partitioned table of no rows has that effect.
        """
        nothing = self.spark.range(0, 0, 1, 1).selectExpr("id", "id AS part")
        self._save(nothing.write.partitionBy("part").options(**STATIC_AND_UNMARKED), folder)

    def refuse_foreign_files(self, folders: Sequence[str], is_own: Callable[[str], bool]) -> None:
        """Raise if any of these folders holds a file that the store did not write."""
        for folder, listed in zip(folders, self.each(self.below, folders), strict=True):
            if foreign := [file for file in listed if not is_own(file)]:
                raise SparkEvalError(
                    f"Will not write to {self.root}: a store needs its subfolder {folder!r}, and that holds "
                    f"something else, such as {without_credentials(unquote(min(foreign)))}. "
                    "Choose another path, or move that away."
                )

    def require_shared_folder(self) -> None:
        """Raise if the path is local and the executors of a cluster do not see the driver's folder there."""
        if local_path(self.root.path) is None:
            return
        if not is_cluster(self.spark):
            return
        if not (split_url(self.root.path) or has_local_paths(self.spark)):
            return
        # Each task writes a file where it runs, and the driver finds only those that are on its own disk.
        folder = f"_probe/{secrets.token_hex(8)}"
        try:
            self._save(self.spark.range(0, _PROBES, 1, _PROBES).write, folder)
            count, failure = len(self.below(folder)), ""
        except StoreError as error:
            count, failure = 0, f" ({error})"
        with suppress(StoreError):
            self.clear(folder)
        if count < _PROBES:
            raise StoreError(
                f"Will not write to {self.root}: it is a local path that the executors do not share with the "
                f"driver{failure}, so its files would be scattered over their machines. Give a path on "
                "storage that all of them reach, such as hdfs://, s3a:// or a network mount."
            )

    def _save(self, writer: Any, folder: str, file_format: str = "parquet", mode: str = "overwrite") -> None:
        try:
            with without_logged_traces():
                getattr(writer.mode(mode).options(**KEEP_OTHER_FILES), file_format)(self.root / folder)
        except SPARK_ERRORS as error:
            if is_cancelled(error):
                raise
            advice = "Check that it is a folder, that you may write there, and that it has space"
            raise StoreError(f"Cannot write to {self.root}: {self._explained(error, advice)}") from None

    def each(self, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        return in_parallel(self.spark, action, items)

    def reading(self, action: Callable[[], Answer]) -> Answer | None:
        """Run a read, with retries and clear errors.

        None means that the path does not exist, and nothing else.
        """
        for tries_left in reversed(range(_TRIES)):
            try:
                with without_logged_traces():
                    return action()
            except SPARK_ERRORS as error:
                if is_cancelled(error):
                    raise
                if is_missing_path(error):
                    break
                # A read can trip over a folder that another writer is replacing.
                if not (tries_left and _VANISHED.search(str(error))):
                    kind = DamagedFile if _DAMAGED.search(str(error)) else StoreError
                    explained = self._explained(error, "Check the path and your access to it, and try again")
                    raise kind(f"{self.root} cannot be read: {explained}") from None
        return None

    def _binary_files(self, pattern: str, is_large: bool = False) -> DataFrame:
        # Given just one path, Spark 4 looks for a stream's log in it, and prints a stack trace if the path
        # is missing. A path given twice is read once but listed twice, which is slow on an object store.
        once = is_large and local_path(self.root.path) is None
        return self._reader().load([pattern] if once else [pattern, pattern])

    def _reader(self) -> DataFrameReader:
        return self.spark.read.format("binaryFile").options(recursiveFileLookup=True, **EVERY_FILE_OR_FAIL)

    def _explained(self, error: Exception, advice: str) -> str:
        return f"{root_cause(error, self.root.secrets)} {fix_for_size_limit(error) or advice}."


def _one_file(df: DataFrame) -> DataFrameWriter:
    return df.coalesce(1).write.options(compression="snappy", maxRecordsPerFile="0")


def _with_partition(table: pa.Table, folder: str) -> pa.Table:
    for name, value in (part.split("=") for part in folder.split("/")):
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _collected(files: DataFrame) -> dict[str, bytes]:
    table = collect_arrow(files.select("path", "content"))
    return dict(zip(table["path"].to_pylist(), table["content"].to_pylist(), strict=True))


def is_there(path: Path, root: Root) -> bool:
    """Whether a local path exists. Unlike `Path.exists`, this raises if that cannot be told."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise StoreError(f"{root} cannot be read: {error.strerror}. Check your access to it.") from None
    return True


def back_off(round_: int) -> None:
    """Wait for a random and growing time, so that two writers stop colliding."""
    time.sleep(random.SystemRandom().uniform(0, 0.5 * 2 ** min(round_, 4)))


class StoreFiles(Protocol):
    """What reading a run needs. `SparkFiles` and `ArrowFiles` both provide it."""

    @property
    def root(self) -> Root: ...

    def below(self, folder: str, is_large: bool = False) -> list[str]: ...

    def read(self, path: str) -> bytes | None: ...

    def require_access(self, folder: str) -> None: ...

    def each(self, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]: ...


# A password may hold a slash, and stays as typed so that messages can hide it.
_HOST = r"[^:]+:(?://(?:[^/:@]*:(?!\d+/).*@)?[^/?]*)?"
_URL = re.compile(rf"(?P<host>{_HOST})(?P<path>.*?)(?P<options>(?:\?\w+=.*)?)", re.DOTALL)


@dataclass(frozen=True)
class ArrowFiles:
    """A `StoreFiles`, except that it raises pyarrow's errors rather than `StoreError`."""

    root: Root
    filesystem: Any
    base: str

    @classmethod
    def of(cls, root: Root, filesystem: Any = None) -> ArrowFiles:
        return cls(root, *(_resolved(root.path) if filesystem is None else (filesystem, root.path)))

    def below(self, folder: str, is_large: bool = False) -> list[str]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(Root(self.base) / folder, allow_not_found=True, recursive=True)
        return [info.path for info in self.filesystem.get_file_info(selector) if info.is_file]

    def read(self, path: str) -> bytes:
        with self.filesystem.open_input_file(Root(self.base) / path) as file:
            return bytes(file.read())

    def require_access(self, folder: str) -> None:
        """Nothing to do, since pyarrow's listing raises by itself."""

    def each(self, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        return list(map(action, items))


def _resolved(path: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem, LocalFileSystem

    local = local_path(path)
    if local is not None:
        return LocalFileSystem(), os.path.abspath(local)
    # Spark takes a space or a % in a path literally, while pyarrow expects the path to be URL-encoded.
    url = _URL.fullmatch(in_plain_scheme(path))
    encoded = path if url is None else url["host"] + quote(url["path"]) + url["options"]
    filesystem, base = FileSystem.from_uri(encoded)
    return filesystem, base
