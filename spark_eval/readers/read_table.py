"""read_table(): the one reader that every command uses."""

from __future__ import annotations

import re

from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.credentials import secrets_in
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.values import as_text
from spark_eval.readers.columnar import read_columnar
from spark_eval.readers.delimited import read_csv
from spark_eval.readers.files import detect_format, list_files, named_format
from spark_eval.readers.json_files import read_json
from spark_eval.readers.request import InputSource, Needs, Options, RawTable, ReadRequest, redact
from spark_eval.readers.shaping import with_needed_columns
from spark_eval.readers.workbooks import read_workbooks
from spark_eval.spark.exceptions import (
    SPARK_ERRORS,
    is_about_a_value,
    is_about_input,
    is_missing_path,
    root_cause,
    without_logged_traces,
)
from spark_eval.spark.sessions import remember_session

_UNTYPED = {"csv": read_csv, "json": read_json, "xlsx": read_workbooks}


def read_table(spark: SparkSession, source: InputSource, needs: Needs, section: str = "input") -> DataFrame:
    """The source's rows, with the needed columns under the requested names and in the types of their roles.

    `section` is the config section that errors refer to. A missing column is left for the job to report,
    since it may be optional or in another table. Only a source with none of the columns is refused.
    """
    remember_session(spark)
    try:
        with without_logged_traces():
            request = ReadRequest(spark, source, needs, section, Options(source.options, section))
            return with_needed_columns(request, _read(request))
    except SparkEvalError as error:
        problem = str(error)
    except SPARK_ERRORS as error:
        if not is_about_input(error):
            raise
        problem = _explained(error, source, section)
    # Raised outside the except block, so that it keeps no link to an exception that may hold credentials.
    raise SparkEvalError(redact(f"Cannot read {source.describe()} ({section}): {problem}", [source]))


def require_working_filter(rows: DataFrame, source: InputSource, section: str) -> None:
    """Raise if the filter is what made a job fail.

    Counting the `rows` from `read_table` runs only the filter.
    """
    try:
        with without_logged_traces():
            rows.count()
        return
    except SPARK_ERRORS as error:
        if not is_about_input(error):
            return
        problem = _explained(error, source, section)
    raise SparkEvalError(redact(f"Cannot read {source.describe()} ({section}): {problem}", [source]))


def _read(request: ReadRequest) -> RawTable:
    source, section = request.source, request.section
    if source.path and source.table:
        raise SparkEvalError(f"give {section}.path or {section}.table, not both.")
    if not (source.path or source.table or source.format):
        raise SparkEvalError(f"give {section}.path or {section}.table.")
    kind = None if source.table else named_format(request)
    files = None
    if source.path and kind is None:
        files = list_files(request)
        kind = detect_format(files)
    if kind not in (*_UNTYPED, "parquet", "orc"):
        return RawTable(_read_as_is(request, kind))
    if not source.path:
        raise SparkEvalError(f"give {section}.path.")
    if kind not in _UNTYPED:
        return RawTable(read_columnar(request, str(kind)))
    request.options.require_effective()
    return _UNTYPED[kind](files or list_files(request))


def _read_as_is(request: ReadRequest, kind: str | None) -> DataFrame:
    source = request.source
    reader = request.spark.read.options(**{key: as_text(value) for key, value in source.options.items()})
    return reader.table(source.table) if source.table else reader.format(str(kind)).load(source.path)


def _explained(error: Exception, source: InputSource, section: str) -> str:
    text = str(error)
    if unknown := re.search(r"Failed to find (?:the )?data source: (\S+?)\.?\s", text):
        return (
            f"this Spark has no data source {unknown[1]!r}, so check {section}.format "
            "or add the source's package with --packages."
        )
    if "TABLE_OR_VIEW_NOT_FOUND" in text:
        return f"there is no such table, so check {section}.table."
    if is_missing_path(error):
        return f"there is no such file or folder, so check {section}.path."
    if "No suitable driver" in text:
        return "Spark has no JDBC driver for that URL, so add one with --jars or --packages."
    if "No FileSystem for scheme" in text or ("ClassNotFoundException" in text and "FileSystem" in text):
        return "this Spark has no connector for that filesystem, so add one with --packages."
    if "Relative path in absolute URI" in text:
        return "Spark cannot read where a file's name holds ':', so rename that file."
    if re.search("Unexpected end of input stream|ZipException|not a gzip file|gzip stream CRC", text):
        return "a compressed file is damaged or cut short."
    reason = root_cause(error, secrets_in(source.path, source.options))
    if source.filter and is_about_a_value(error):
        return (
            f"it failed with {section}.filter {source.filter!r}: {reason} Write the condition so that it "
            "works for every row, as with try_cast and try_divide."
        )
    return reason
