"""Which format a path holds: by its name, by its files' names, or by its first bytes."""

from __future__ import annotations

import re

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.readers.files import InputFiles, load_if_there
from spark_eval.readers.request import ReadRequest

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


def named_format(request: ReadRequest) -> str | None:
    """The format that the user gave, or that the path's name gives."""
    given = request.source.format
    return _BY_SUFFIX.get(given.lower(), given) if given else _by_suffix(request.source.path or "")


def found_format(files: InputFiles) -> str:
    kinds = {_by_suffix(uri) for uri in files.uris}
    if len(kinds) > 1:
        examples = {_by_suffix(uri): uri.rpartition("/")[2] for uri in files.uris}
        raise SparkEvalError(
            f"it holds files of several kinds ({listing(examples.values())}), so choose some with "
            f"{files.request.options.key('pathGlobFilter')}, such as '*.csv'."
        )
    return kinds.pop() or format_of(files.head())


def format_of(head: bytes) -> str:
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
    actual = format_of(head)
    if actual == "xlsx" != expected and not re.search(rb"\[Content_Types\]|xl/|docProps/|_rels/", head):
        raise SparkEvalError("it is a zip archive, so unpack it first.")
    if actual != expected:
        raise SparkEvalError(
            f"it is not {expected} but looks like {actual}; if so, set {request.section}.format to {actual}."
        )


def is_delta(request: ReadRequest, path: str) -> bool:
    """A Delta table read as Parquet would bring back its deleted rows."""
    return load_if_there(request, "binaryFile", f"{path.rstrip('/')}/_delta_log") is not None


def _by_suffix(path: str) -> str | None:
    name = _COMPRESSED.sub("", path.rstrip("/").rpartition("/")[2].lower())
    return _BY_SUFFIX.get(name.rpartition(".")[2]) if "." in name else None
