"""The files behind a path, reached only through Spark, so that every filesystem of its works."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.paths import escape_globs
from spark_eval.readers.request import ReadRequest
from spark_eval.spark.exceptions import SPARK_ERRORS, is_missing_path

LINE = "__spark_eval_line"
HEAD_LINES = 200
_LONGEST_HEAD_LINE = 256 * 1024
# Folder values that Spark would take for a number, and then write differently.
_RESPELLED = re.compile(r"[+-]?0\d+|\+\d+|[+-]?[\d.]+(?:[eE][+-]?\d+|[dDfF])|[+-]?\d*\.\d+0")


@dataclass(frozen=True)
class InputFiles:
    request: ReadRequest
    path: str
    uris: list[str]

    def load(self, kind: str, schema: T.StructType | None = None, **options: Any) -> DataFrame:
        reader = self.request.spark.read.format(kind).options(**self.request.options.for_spark)
        if schema is not None:
            reader = reader.schema(with_text_folders(schema, self.uris, self.path))
        return reader.options(**options).load(self.path)

    def lines(self, **options: Any) -> DataFrame:
        """The column LINE, whose bytes are the file's own whatever their encoding."""
        return self.load("text", text_schema([LINE]), **options)

    def head(self, **options: Any) -> bytes:
        """The first lines of one file, decompressed."""
        start = F.substring(F.col(LINE).cast("binary"), 1, _LONGEST_HEAD_LINE)
        place = ("_metadata.file_path", "_metadata.file_block_start")
        rows = self.lines(**options).select(start, *place).where("file_block_start = 0").take(HEAD_LINES)
        return b"\n".join(bytes(line) for line, file, _ in rows if file == rows[0].file_path)


def list_files(request: ReadRequest) -> InputFiles:
    path, listing = load_path(request, "binaryFile")
    uris = sorted(set(listing.inputFiles()))
    if not uris and path.rstrip("/").rpartition("/")[2].startswith(("_", ".")):
        raise SparkEvalError("Spark skips files whose names start with '_' or '.', so rename it.")
    if not uris:
        raise SparkEvalError("there is no data in it.")
    return InputFiles(request, path, uris)


def load_path(request: ReadRequest, kind: str) -> tuple[str, DataFrame]:
    """The path as Spark wants it, and its rows. It is a pattern, or failing that a name such as a[1].csv."""
    path = os.path.expanduser(request.source.path or "")
    for spelling in dict.fromkeys([path, escape_globs(path)]):
        df = load_if_there(request, kind, spelling)
        if df is not None:
            return spelling, df
    raise SparkEvalError(f"there is no such file or folder, so check {request.section}.path.")


def load_if_there(request: ReadRequest, kind: str, path: str) -> DataFrame | None:
    # Given one path that is not there, Spark logs a Java trace. For a mere listing, twice does no harm.
    paths = [path, path] if kind == "binaryFile" else [path]
    try:
        df = request.spark.read.format(kind).options(**request.options.for_spark).load(paths)
        _ = df.schema  # Connect looks for the path only now.
    except SPARK_ERRORS as error:
        if is_missing_path(error):
            return None
        if "Illegal file pattern" in str(error) and path != escape_globs(path):
            return None
        raise
    return df


def text_schema(names: Iterable[str]) -> T.StructType:
    return T.StructType([T.StructField(name, T.StringType()) for name in names])


def with_text_folders(schema: T.StructType, uris: Iterable[str], path: str) -> T.StructType:
    """The schema, with text for each partition column whose folders, such as zip=007, need it."""
    folders = {folder for uri in uris for folder in unquote(uri).split("/")[:-1]} - set(path.split("/"))
    pairs = (folder.partition("=") for folder in folders)
    names = sorted({unquote(name) for name, _, value in pairs if _RESPELLED.fullmatch(value)})
    fields = {field.name: field for field in [*schema, *text_schema(names)]}
    return T.StructType(list(fields.values())) if names else schema
