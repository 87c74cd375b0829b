"""A store's files, reached only through DataFrame reads and writes, so any filesystem of Spark's will do."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.paths import without_globs
from spark_eval.core.spark_errors import SPARK_ERRORS, cause, is_missing_path
from spark_eval.store.layout import Root

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_READING = {"recursiveFileLookup": True, "ignoreCorruptFiles": True, "ignoreMissingFiles": True}
_VANISHED = re.compile("FileNotFoundException|does not exist|No such file")
_TRIES = 5


class StoreError(SparkEvalError):
    """The filesystem refused. Another writer may have been in the way."""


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

    def below(self, folder: str) -> list[str]:
        """Every file below a folder, but for those that Spark hides. Mostly this needs no Spark job."""
        return self.scan(folder)[1]

    def scan(self, folder: str) -> tuple[DataFrame | None, list[str]]:
        """Those files as a lazy table of `path` and `content`, and their paths, from one listing."""

        def listed() -> tuple[DataFrame, list[str]]:
            files = self._binary_files(folder)
            return files, files.inputFiles()

        return self._reading(listed) or (None, [])

    def read(self, path: str) -> bytes | None:
        """None unless the path is a file, or a folder of exactly one, that can be read."""
        rows = self._reading(lambda: self._binary_files(path).select("content").collect())
        return bytes(rows[0][0]) if len(rows) == 1 else None

    def write(self, df: DataFrame, folder: str) -> None:
        """Replace a folder by one Parquet file, whatever the session's settings for writing."""
        options = {"compression": "snappy", "maxRecordsPerFile": "0"}
        try:
            df.coalesce(1).write.mode("overwrite").options(**options).parquet(self.root / folder)
        except SPARK_ERRORS as error:
            raise StoreError(
                f"Cannot write to {self.root}: {cause(error)} Check that it is a folder, "
                "that you may write there, and that it has space."
            ) from None

    def _binary_files(self, path: str) -> DataFrame:
        """Lazy. A file that is empty, unreadable or gone has no row."""
        literal = without_globs(self.root / path)
        # Given just one path, Spark 4 looks for a stream's log in it, and prints a stack trace if the path
        # is missing. A path given twice is still read once.
        return self.spark.read.format("binaryFile").options(**_READING).load([literal, literal])

    def _reading(self, action: Callable[[], Any]) -> Any:
        for tries_left in reversed(range(_TRIES)):
            try:
                return action()
            except SPARK_ERRORS as error:
                if is_missing_path(error):
                    return []
                # A listing can trip over a folder that another writer is replacing.
                if not (tries_left and _VANISHED.search(str(error))):
                    raise StoreError(
                        f"Cannot read {self.root}: {cause(error)} Check the path, and your access to it."
                    ) from None


def in_parallel(action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Tiny Spark jobs mostly wait for the driver and the filesystem, so they overlap well."""
    with ThreadPoolExecutor(max_workers=6) as pool:
        return list(pool.map(action, items))


def back_off(round_: int) -> None:
    """Wait for a random and growing while, so that two writers fall out of step."""
    time.sleep(random.SystemRandom().uniform(0, 0.5 * 2 ** min(round_, 4)))
