"""Parquet and ORC, which Spark reads as they are unless a file holds a type that it lacks."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.paths import escape_globs
from spark_eval.readers.files import (
    InputFiles,
    is_delta,
    list_files,
    load_path,
    require_format,
    with_text_folders,
)
from spark_eval.readers.request import ReadRequest
from spark_eval.spark.columns import column, quoted
from spark_eval.spark.exceptions import SPARK_ERRORS, is_about_input, root_cause
from spark_eval.spark.frames import spark_type, with_leaves

_UNSUPPORTED_TYPE = re.compile(r"Illegal Parquet type|Parquet type not|type TIME is not supported")
_LONGEST_FOOTER = 16 * 2**20


def read_columnar(request: ReadRequest, kind: str) -> DataFrame:
    try:
        path, df = load_path(request, kind)
    except SPARK_ERRORS as error:
        if not is_about_input(error):
            raise
        files = list_files(request)
        if kind != "parquet" or not _UNSUPPORTED_TYPE.search(str(error)):
            require_format(request, files.head(), kind)
            if kind == "parquet" and "NullPointerException" in str(error):  # as Spark 3.5 fails on float16
                with suppress(pa.ArrowException, OSError, IndexError):
                    _refuse_float16(_footer_schema(files))
            raise SparkEvalError(f"it is damaged, cut short or not all {kind}: {root_cause(error)}") from None
        df = _with_own_schema(files)
    else:
        files = InputFiles(request, path, df.inputFiles())
        if with_text_folders(df.schema, files.uris, path) != df.schema:
            df = files.load(kind, df.schema)
    if kind == "parquet" and _is_folder(files) and is_delta(request, files.path):
        raise SparkEvalError(f"it is a Delta table, so set {request.section}.format to delta.")
    return df


def _is_folder(files: InputFiles) -> bool:
    name = files.path.rstrip("/").rpartition("/")[2]
    return "*" not in name and [escape_globs(unquote(uri).rpartition("/")[2]) for uri in files.uris] != [name]


def _with_own_schema(files: InputFiles) -> DataFrame:
    """Spark cannot infer the schema.

    Given one, it reads the unsupported types as the integers that are stored.
    """
    schema = _footer_schema(files)
    _refuse_float16(schema)
    fields = [T.StructField(field.name, spark_type(with_leaves(field.type, _as_stored))) for field in schema]
    df = files.load("parquet", T.StructType(fields))
    times = {field.name: field.type for field in schema if _is_nanoseconds(field.type)}
    return df.select(
        *[_from_nanoseconds(name, times[name]) if name in times else column(name) for name in df.columns]
    )


def _refuse_float16(schema: pa.Schema) -> None:
    if names := [field.name for field in schema if "halffloat" in str(field.type)]:
        raise SparkEvalError(
            f"Spark cannot read float16 numbers, as in {listing(names)}. Save them as float32."
        )


def _is_nanoseconds(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.unit == "ns"


def _as_stored(kind: pa.DataType) -> pa.DataType:
    if _is_nanoseconds(kind) or pa.types.is_duration(kind) or pa.types.is_time64(kind):
        return pa.int64()
    return pa.int32() if pa.types.is_null(kind) or pa.types.is_time32(kind) else kind


def _from_nanoseconds(name: str, kind: pa.TimestampType) -> Column:
    micros = f"(({quoted(name)} - pmod({quoted(name)}, 1000)) DIV 1000)"
    if kind.tz:
        return F.expr(f"timestamp_micros({micros})").alias(name)
    return F.expr(f"TIMESTAMP_NTZ'1970-01-01 00:00:00' + INTERVAL 1 MICROSECOND * {micros}").alias(name)


def _footer_schema(files: InputFiles) -> pa.Schema:
    listing = files.load("binaryFile").where("length > 0").select("length", "path")
    size, uri = listing.orderBy("length", "path").take(1)[0]
    if _is_local_file(uri, size):  # Spark would hold the whole file in memory to give its end.
        return pq.read_schema(uri.removeprefix("file:"))
    tail = F.substring("content", -min(size, _LONGEST_FOOTER), _LONGEST_FOOTER)
    footer = files.load("binaryFile").where((F.col("length") == size) & (F.col("path") == uri)).select(tail)
    return pq.read_schema(pa.BufferReader(bytes(footer.take(1)[0][0])))


def _is_local_file(uri: str, size: int) -> bool:
    path = uri.removeprefix("file:")
    return path != uri and os.path.isfile(path) and os.path.getsize(path) == size
