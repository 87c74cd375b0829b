"""The split job's output folder. The order of its writes makes it safe to kill the driver at any point.

    _claim/          written first and never removed: the part files here are ours to replace
    _writers/        a ticket for as long as a job writes, so that only one does
    split=train/     the rows
    _summary/        removed first and written last: the rows are complete

Spark's own `overwrite` would delete the claim along with the rows, and other people's files too. Its
_SUCCESS file is left out, since nothing in the DataFrame API could take that back before a rewrite.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from spark_eval.base import paths
from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.paths import escape_globs, require_writable
from spark_eval.spark.exceptions import SPARK_ERRORS, is_cancelled, root_cause, without_logged_traces
from spark_eval.spark.metadata import with_partition_marks
from spark_eval.store.files import (
    EVERY_FILE_OR_FAIL,
    KEEP_OTHER_FILES,
    STATIC_AND_UNMARKED,
    SparkFiles,
    StoreError,
    is_there,
)

_CLAIM, _SUMMARY, _STAGING = "_claim", "_summary", "_temporary"
_PART_FILE = re.compile(r"([^/=]+=[^/]*)/([^/=]+=[^/]*/)?part-\d+-[\w.-]+\.parquet")
# Recognizes a failure of the output: by its message, by a staging folder in it, or by the step that failed.
_REFUSED_BY_STORAGE = (
    "(?i)no space left|file too large|quota ?exceeded|read-only file system|mkdirs failed"
    r"|/_temporary/|/__magic|\.(?:setupJob|commitTask|commitJob)\("
)


class SplitFolder:
    def __init__(self, spark: SparkSession, path: str, shares_our_disk: bool) -> None:
        """`shares_our_disk` says that a plain path means the same folder to Spark and to this process."""
        self.spark = spark
        self.local = paths.local_path(path) if shares_our_disk else None
        # The JVM's working directory is this process's first one, which a notebook may have left.
        self.files = SparkFiles.of(spark, path if self.local is None else self.local.absolute())

    def below(self, folder: str) -> list[str]:
        # Spark is slow to find a path missing, and logs a stack trace when it does.
        if self.local is not None and not is_there(self.local / folder, self.files.root):
            return []
        return self.files.below(folder)

    @property
    def is_claimed(self) -> bool:
        return bool(self.below(_CLAIM))

    def summary(self) -> list[dict[str, Any]] | None:
        """The stored summary. None only if the folder certainly holds no finished split."""
        content = self.files.read(_SUMMARY) if self.is_claimed else None
        if content is None:
            return None
        with suppress(ValueError):
            if rows := [json.loads(line) for line in content.splitlines()]:
                return rows
        raise SparkEvalError(
            f"The summary of the split in {self.files.root} is damaged, so its rows may or may not be "
            "complete. Set if_exists to replace to write the split again."
        )

    @property
    def version(self) -> list[str]:
        """A value that changes whenever a job finishes a split here, since Spark gives each file a
        new name.
        """
        return self.below(_SUMMARY)

    def check(self) -> None:
        """Before heavy work: refuse a folder that holds other files, or cannot be written to."""
        if self.local is not None:
            require_writable(self.local, "output")
        self._own_partitions()
        if self.local is None and not self.is_claimed:
            self.files.require_shared_folder()
            self.claim()

    def claim(self) -> None:
        if not self.is_claimed:
            self.files.write_text(
                "This folder belongs to a spark-eval split job.", f"{_CLAIM}/{secrets.token_hex(4)}"
            )

    def withdraw_summary(self) -> None:
        self.files.clear(_SUMMARY)

    def withdraw(self) -> None:
        """Remove the summary and then the rows, including any that a killed attempt left half written."""
        partitions = self._own_partitions()
        if self.is_claimed:
            self.withdraw_summary()
            self.files.each(self.files.clear, [*partitions, _STAGING])

    def write_rows(self, df: DataFrame, by: Sequence[str]) -> None:
        writer = with_partition_marks(df, by).write.options(**STATIC_AND_UNMARKED, **KEEP_OTHER_FILES)
        try:
            with without_logged_traces():
                writer.mode("append").partitionBy(*by).parquet(self.files.root.path)
        except SPARK_ERRORS as error:
            # This also reads the input, so not every failure is the folder's.
            if is_cancelled(error) or not re.search(_REFUSED_BY_STORAGE, str(error)):
                raise
            raise SparkEvalError(
                f"Cannot write to {self.files.root}: {root_cause(error, self.files.root.secrets)} "
                "Check that you may write there and that it has space, and try again."
            ) from None

    def read_rows(self, schema: T.StructType | None = None) -> DataFrame:
        reader = self.spark.read.options(**EVERY_FILE_OR_FAIL)
        reader = reader if schema is None else reader.schema(schema)
        return reader.parquet(escape_globs(self.files.root.path))

    def finish(self, summary: list[dict[str, Any]]) -> None:
        self.files.write_text("\n".join(map(json.dumps, summary)), _SUMMARY)

    def _own_partitions(self) -> set[str]:
        """The partition folders that a split job wrote. It raises if the folder holds any other file."""
        claim, present = self.below(_CLAIM), self.below("")
        if not claim:
            self._refuse([*present, *self.below(_SUMMARY), *self.below(_STAGING)])
            return set()
        base = claim[0].rpartition(f"/{_CLAIM}/")[0] + "/"
        matches = {file: _PART_FILE.fullmatch(file.removeprefix(base)) for file in present}
        self._refuse([file for file, match in matches.items() if match is None])
        return {unquote(match[1]) for match in matches.values() if match}

    def _refuse(self, foreign: list[str]) -> None:
        if foreign:
            raise SparkEvalError(
                f"Will not write to {self.files.root}: it holds files that no split job wrote, such as "
                f"{without_credentials(unquote(min(foreign)))}. Choose an empty folder, or move those away."
            )


def refuse_unfinished(spark: SparkSession, path: str, shares_our_disk: bool) -> StoreError | None:
    """Refuse to read a split job's output, or one part of it, if that job has not finished.

    Returns the error, if one kept it from telling whether the path is such an output.
    """
    folders, obstacle = [path], None
    while "=" in (parent := folders[-1].rstrip("/").rpartition("/"))[2] and parent[0] and len(folders) < 3:
        folders.append(parent[0])
    for folder in (SplitFolder(spark, location, shares_our_disk) for location in folders):
        try:
            is_claimed = folder.is_claimed
        except StoreError as error:
            obstacle = error
            continue
        if is_claimed and not folder.below(_SUMMARY):
            raise SparkEvalError(
                f"{folder.files.root} is the output of a split job that has not finished. "
                "Wait for that job, or run it again."
            )
    return obstacle
