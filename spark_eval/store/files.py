"""A store's files, reached only through DataFrame reads and writes, so any filesystem of Spark's will do."""

from __future__ import annotations

import random
import re
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.core.arrow import collect_arrow
from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.paths import local_path, split_url, without_globs
from spark_eval.core.sessions import is_cluster, settings_of
from spark_eval.core.spark_errors import (
    SPARK_ERRORS,
    cause,
    fix_for_cap,
    is_cancelled,
    is_missing_path,
    without_logged_traces,
)
from spark_eval.core.threads import Answer, Item, in_parallel
from spark_eval.store.layout import Root

# A session may turn these on, and a file that cannot be read, as after a 403, then seems to have no rows.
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
_TRIES = 5
_PROBES = 32


class StoreError(SparkEvalError):
    """The filesystem refused, which says nothing about what is stored."""


class DamagedFile(StoreError):
    """A file was read, and fails its filesystem's checksum or is no Parquet."""


@dataclass(frozen=True)
class SparkFiles:
    """Paths are relative to the root, but for the full ones that listings give."""

    spark: SparkSession
    root: Root

    @classmethod
    def of(cls, spark: Any, path: Any) -> SparkFiles:
        if not hasattr(spark, "createDataFrame"):
            raise SparkEvalError(f"The first argument must be the Spark session, not {type(spark).__name__}.")
        return cls(spark, Root.of(path))

    def below(self, folder: str, is_large: bool = False) -> list[str]:
        """Every file below a folder, but for those that Spark hides. Mostly this needs no Spark job."""
        return self.scan(folder, is_large)[1]

    def scan(self, folders: str | list[str], is_large: bool = False) -> tuple[DataFrame | None, list[str]]:
        """Those files as a lazy table of `path` and `content`, and their paths, from one listing.

        The names of several folders must hold no comma or other sign of a pattern.
        """
        if isinstance(folders, str):
            pattern = without_globs(self.root / folders)
        else:
            pattern = f"{without_globs(self.root / '')}{{{','.join(folders)}}}"

        def listed() -> tuple[DataFrame, list[str]]:
            files = self._binary_files(pattern, is_large)
            return files, files.inputFiles()

        return self.reading(listed) or (None, [])

    def contents(self, folder: str) -> dict[str, bytes]:
        """Every file below a folder of small ones, by its full path."""
        return self.reading(lambda: _collected(self._binary_files(without_globs(self.root / folder)))) or {}

    def read_many(self, paths: Sequence[str]) -> dict[str, bytes]:
        """In one job. If one of the files is not there, none is read."""
        reader = self.spark.read.format("binaryFile").options(**EVERY_FILE_OR_FAIL)
        patterns = [without_globs(self.root / path) for path in paths]
        found = self.reading(lambda: _collected(reader.load(patterns))) or {}
        return {path: content for path in paths for full, content in found.items() if full.endswith(path)}

    def read(self, path: str, most_bytes: int | None = None) -> bytes | None:
        """A file, or a folder's only one. None if it is not there; no bytes if it is garbled or too long."""

        def content() -> bytes | None:
            files = self._binary_files(without_globs(self.root / path))
            short = files if most_bytes is None else files.where(f"length <= {most_bytes}")
            if rows := short.select("content").collect():
                return bytes(rows[0][0]) if len(rows) == 1 else b""
            return b"" if files.inputFiles() else None  # an empty file has no row

        try:
            return self.reading(content)
        except DamagedFile:
            return b""

    def require_access(self, folder: str) -> None:
        """Hadoop calls a local path missing if the folder above it is closed. Listing that one tells."""
        if local := local_path(self.root.path):
            is_there(local, self.root)  # The closed one may be further up.
        pattern = f"{without_globs(self.root / folder[:-1])}[{folder[-1]}]"
        self.reading(lambda: self._binary_files(pattern).inputFiles())

    def write(self, df: DataFrame, folder: str) -> None:
        """Replace a folder by one Parquet file, whatever the session's settings for writing."""
        self._save(df.coalesce(1).write.options(compression="snappy", maxRecordsPerFile="0"), folder)

    def write_text(self, text: str, folder: str) -> None:
        """Replace a folder by one text file, which a reader's *.parquet pattern cannot take for rows."""
        writer = self.spark.range(0, 1, 1, 1).select(F.lit(text)).write
        self._save(writer.options(compression="none", **STATIC_AND_UNMARKED), folder, "text")

    def clear(self, folder: str) -> None:
        """Spark cannot delete, but a table with partitions and no rows replaces a folder by an empty one."""
        nothing = self.spark.range(0, 0, 1, 1).selectExpr("id", "id AS part")
        self._save(nothing.write.partitionBy("part").options(**STATIC_AND_UNMARKED), folder)

    def refuse_foreign(self, folders: Sequence[str], is_own: Callable[[str], bool]) -> None:
        for folder, found in zip(folders, self.each(self.below, folders), strict=True):
            if foreign := [file for file in found if not is_own(file)]:
                raise SparkEvalError(
                    f"Will not write to {self.root}: a store needs its subfolder {folder!r}, and that holds "
                    f"something else, such as {without_credentials(unquote(min(foreign)))}. "
                    "Choose another path, or move that away."
                )

    def require_shared_folder(self) -> None:
        """On a cluster, a local path is another folder on each machine, unless all of them mount it."""
        if local_path(self.root.path) is None:
            return
        if not is_cluster(self.spark):
            return
        default = settings_of(self.spark, ["fs.defaultFS"]).get("fs.defaultFS", "")
        if not (split_url(self.root.path) or default.startswith("file:")):
            return
        # Each task writes a file where it runs, and the driver finds only those that are on its own disk.
        folder = f"_probe/{secrets.token_hex(8)}"
        try:
            self._save(self.spark.range(0, _PROBES, 1, _PROBES).write, folder)
            found, failure = len(self.below(folder)), ""
        except StoreError as error:
            found, failure = 0, f" ({error})"
        with suppress(StoreError):
            self.clear(folder)
        if found < _PROBES:
            raise StoreError(
                f"Will not write to {self.root}: it is a local path that the executors do not share with the "
                f"driver{failure}, so its files would be scattered over their machines. Give a path on "
                "storage that all of them reach, such as hdfs://, s3a:// or a network mount."
            )

    def _save(self, writer: Any, folder: str, file_format: str = "parquet") -> None:
        try:
            with without_logged_traces():
                getattr(writer.mode("overwrite").options(**KEEP_OTHER_FILES), file_format)(self.root / folder)
        except SPARK_ERRORS as error:
            if is_cancelled(error):
                raise
            advice = "Check that it is a folder, that you may write there, and that it has space"
            raise StoreError(f"Cannot write to {self.root}: {self._explained(error, advice)}") from None

    def each(self, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        return in_parallel(self.spark, action, items)

    def reading(self, action: Callable[[], Answer]) -> Answer | None:
        """None only if the path is not there."""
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
        reader = self.spark.read.format("binaryFile").options(recursiveFileLookup=True, **EVERY_FILE_OR_FAIL)
        return reader.load([pattern] if once else [pattern, pattern])

    def _explained(self, error: Exception, advice: str) -> str:
        return f"{cause(error, self.root.secrets)} {fix_for_cap(error) or advice}."


def _collected(files: DataFrame) -> dict[str, bytes]:
    table = collect_arrow(files.select("path", "content"))
    return dict(zip(table["path"].to_pylist(), table["content"].to_pylist(), strict=True))


def is_there(path: Path, root: Root) -> bool:
    """On this machine. It raises if that cannot be told."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise StoreError(f"{root} cannot be read: {error.strerror}. Check your access to it.") from None
    return True


def back_off(round_: int) -> None:
    """Wait for a random and growing while, so that two writers fall out of step."""
    time.sleep(random.SystemRandom().uniform(0, 0.5 * 2 ** min(round_, 4)))
