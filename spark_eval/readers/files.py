"""The files behind a path, and their format.

They are reached only through Spark, so all its filesystems work.
"""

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

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.paths import escape_globs
from spark_eval.readers.request import ReadRequest
from spark_eval.spark.exceptions import SPARK_ERRORS, is_missing_path

LINE = "__spark_eval_line"
HEAD_LINES = 200
LONGEST_HEAD_LINE = 256 * 1024
# Partition values that Spark would parse as a number, and then spell differently, such as 007.
_MISREAD_AS_NUMBER = re.compile(r"[+-]?0\d+|\+\d+|[+-]?[\d.]+(?:[eE][+-]?\d+|[dDfF])|[+-]?\d*\.\d+0")
_BY_SUFFIX = {
    **dict.fromkeys(["csv", "tsv", "tab", "psv"], "csv"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    **dict.fromkeys(["xlsx", "xlsm", "excel"], "xlsx"),
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    "orc": "orc",
    "avro": "avro",
}
_COMPRESSED = re.compile(r"\.(?:gz|bz2|deflate|lz4|snappy|zst|zstd)$")
_BY_MAGIC = {
    rb"PAR1": "parquet",
    rb"ORC[\x00-\x08\n\x11]": "orc",
    rb"Obj\x01": "avro",
    rb"PK\x03\x04": "xlsx",
}
_UNREADABLE = {
    rb"\x1f\x8b": "it is compressed with gzip, so its name must end in .gz, in small letters.",
    rb"\xd0\xcf\x11\xe0": "it is an old or password-protected Excel file, so save it as plain .xlsx or CSV.",
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ|7z\xbc\xaf": "Spark cannot undo its compression, so unpack it or use gzip.",
    rb"%PDF-|\x89PNG|ARROW1|\x80[\x02-\x05]|SQLite format": "it is not in a format that Spark reads.",
    rb"(?i)\s*<(?:!doctype|html|\?xml)": "it is a web page or XML, not a table.",
}


@dataclass(frozen=True)
class InputFiles:
    """The files that a path names, and ways to read them."""

    request: ReadRequest
    path: str
    uris: list[str]

    def load(self, kind: str, schema: T.StructType | None = None, **options: Any) -> DataFrame:
        reader = self.request.spark.read.format(kind).options(**self.request.options.for_spark)
        if schema is not None:
            reader = reader.schema(with_text_folders(schema, self.uris, self.path))
        return reader.options(**options).load(self.path)

    def lines(self, **options: Any) -> DataFrame:
        """A DataFrame with the column LINE, which holds the file's own bytes whatever their encoding."""
        return self.load("text", text_schema([LINE]), **options)

    def head(self, **options: Any) -> bytes:
        """The first lines of one file, decompressed."""
        start = F.substring(F.col(LINE).cast("binary"), 1, LONGEST_HEAD_LINE)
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
    """The path as Spark needs it, and its rows.

    It is tried as a glob, and then as a name such as a[1].csv.
    """
    path = os.path.expanduser(request.source.path or "")
    for spelling in dict.fromkeys([path, escape_globs(path)]):
        df = load_if_there(request, kind, spelling)
        if df is not None:
            return spelling, df
    raise SparkEvalError(f"there is no such file or folder, so check {request.section}.path.")


def load_if_there(request: ReadRequest, kind: str, path: str) -> DataFrame | None:
    # Given a single path that does not exist, Spark logs a Java trace. For a listing, repeating the path is
    # harmless.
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
    names = sorted({unquote(name) for name, _, value in pairs if _MISREAD_AS_NUMBER.fullmatch(value)})
    fields = {field.name: field for field in [*schema, *text_schema(names)]}
    return T.StructType(list(fields.values())) if names else schema


def named_format(request: ReadRequest) -> str | None:
    """The format that the user gave, or else the one that the path's suffix implies."""
    given = request.source.format
    return _BY_SUFFIX.get(given.lower(), given) if given else _by_suffix(request.source.path or "")


def detect_format(files: InputFiles) -> str:
    """The format of a folder's files, by their suffix or else by their first bytes."""
    kinds = {_by_suffix(uri) for uri in files.uris}
    if len(kinds) > 1:
        examples = {_by_suffix(uri): uri.rpartition("/")[2] for uri in files.uris}
        raise SparkEvalError(
            f"it holds files of several kinds ({listing(examples.values())}), so choose some with "
            f"{files.request.options.key('pathGlobFilter')}, such as '*.csv'."
        )
    return kinds.pop() or format_of_bytes(files.head())


def format_of_bytes(head: bytes) -> str:
    for magic, problem in _UNREADABLE.items():
        if re.match(magic, head):
            raise SparkEvalError(problem)
    for magic, kind in _BY_MAGIC.items():
        if re.match(magic, head):
            return kind
    text = head[:4096].replace(b"\0", b"").lstrip(b"\xff\xfe\xef\xbb\xbf \t\r\n")
    if not text:
        raise SparkEvalError("it is empty.")
    return "json" if re.match(rb'\{\s*["\'}]|\[\s*(?:[{\[\]]|null\s*[,\]]|$)', text) else "csv"


def require_format(request: ReadRequest, head: bytes, expected: str) -> None:
    actual = format_of_bytes(head)
    if actual == "xlsx" != expected and not re.search(rb"\[Content_Types\]|xl/|docProps/|_rels/", head):
        raise SparkEvalError("it is a zip archive, so unpack it first.")
    if actual != expected:
        raise SparkEvalError(
            f"it is not {expected} but looks like {actual}; if so, set {request.section}.format to {actual}."
        )


def is_delta(request: ReadRequest, path: str) -> bool:
    """Whether the folder is a Delta table. Reading one as Parquet would bring back its deleted rows."""
    return load_if_there(request, "binaryFile", f"{path.rstrip('/')}/_delta_log") is not None


def _by_suffix(path: str) -> str | None:
    name = _COMPRESSED.sub("", path.rstrip("/").rpartition("/")[2].lower())
    return _BY_SUFFIX.get(name.rpartition(".")[2]) if "." in name else None
