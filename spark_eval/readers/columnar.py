"""Parquet and ORC, which Spark reads as they are unless a file holds a type that it lacks."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.paths import escape_globs
from spark_eval.readers.files import InputFiles, list_files, load_path, with_text_folders
from spark_eval.readers.formats import is_delta, require_format
from spark_eval.readers.request import ReadRequest
from spark_eval.spark.arrow import spark_type, with_leaves
from spark_eval.spark.columns import column, quoted
from spark_eval.spark.exceptions import SPARK_ERRORS, is_about_input, root_cause

_ODD_TYPE = re.compile(r"Illegal Parquet type|Parquet type not|type TIME is not supported")
_LONGEST_FOOTER = 16 * 2**20


def read_columnar(request: ReadRequest, kind: str) -> DataFrame:
    try:
        path, df = load_path(request, kind)
    except SPARK_ERRORS as error:
        if not is_about_input(error):
            raise
        files = list_files(request)
        if kind != "parquet" or not _ODD_TYPE.search(str(error)):
            require_format(request, files.head(), kind)
            if kind == "parquet" and (halves := _half_precision_columns(files, error)):
                raise SparkEvalError(
                    f"this Spark cannot open a file with float16 numbers, as in {listing(halves)}. "
                    "Save them as float32."
                ) from None
            raise SparkEvalError(f"it is damaged, cut short or not all {kind}: {root_cause(error)}") from None
        df = _with_own_schema(files)
    else:
        files = InputFiles(request, path, df.inputFiles())
        if with_text_folders(df.schema, files.uris, path) != df.schema:
            df = files.load(kind, df.schema)
    if kind == "parquet" and _is_folder(files) and is_delta(request, files.path):
        raise SparkEvalError(f"it is a Delta table, so set {request.section}.format to delta.")
    return df


def _half_precision_columns(files: InputFiles, error: Exception) -> list[str]:
    """Spark 3.5 trips over the footer of a file that has one. Later ones name the type."""
    if "NullPointerException" not in str(error):
        return []
    try:
        return [field.name for field in _footer_schema(files) if "halffloat" in str(field.type)]
    except (pa.ArrowException, OSError, IndexError):  # It is damaged, or there is none.
        return []


def _is_folder(files: InputFiles) -> bool:
    name = files.path.rstrip("/").rpartition("/")[2]
    return "*" not in name and [escape_globs(unquote(uri).rpartition("/")[2]) for uri in files.uris] != [name]


def _with_own_schema(files: InputFiles) -> DataFrame:
    """Spark cannot infer the schema, but given one it reads the columns that it balks at as stored."""
    schema = _footer_schema(files)
    fields = [T.StructField(f.name, spark_type(with_leaves(f.type, _as_stored))) for f in schema]
    df = files.load("parquet", T.StructType(fields))
    kinds = {field.name: field.type for field in schema}
    return df.select(*[_as_meant(name, kinds.get(name, pa.null())) for name in df.columns])


def _as_meant(name: str, kind: pa.DataType) -> Column:
    if _is_nanoseconds(kind):
        return _time(name, kind)
    plain = with_leaves(kind, lambda leaf: leaf)
    if plain == pa.float16():
        return F.expr(_from_half_precision(quoted(name))).alias(name)
    if pa.types.is_list(plain) and plain.value_type == pa.float16():
        return F.expr(f"transform({quoted(name)}, half -> {_from_half_precision('half')})").alias(name)
    return column(name)


def _from_half_precision(content: str) -> str:
    """From two bytes, the low one first: a sign, five bits of exponent and ten of fraction."""
    bits = f"int(conv(concat(hex(substring({content}, 2, 1)), hex(substring({content}, 1, 1))), 16, 10))"
    exponent, fraction = f"(shiftright({bits}, 10) & 31)", f"({bits} & 1023)"
    size = (
        f"CASE {exponent} WHEN 0 THEN {fraction} * pow(2, -24) "
        f"WHEN 31 THEN double(IF({fraction} = 0, 'Infinity', 'NaN')) "
        f"ELSE ({fraction} + 1024) * pow(2, {exponent} - 25) END"
    )
    return f"float(IF({bits} >= 32768, -1, 1) * {size})"


def _is_nanoseconds(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.unit == "ns"


def _as_stored(kind: pa.DataType) -> pa.DataType:
    if _is_nanoseconds(kind) or pa.types.is_duration(kind) or pa.types.is_time64(kind):
        return pa.int64()
    if kind == pa.float16():
        return pa.binary()
    return pa.int32() if pa.types.is_null(kind) or pa.types.is_time32(kind) else kind


def _time(name: str, kind: pa.TimestampType) -> Column:
    micros = f"(({quoted(name)} - pmod({quoted(name)}, 1000)) DIV 1000)"
    if kind.tz:
        return F.expr(f"timestamp_micros({micros})").alias(name)
    return F.expr(f"TIMESTAMP_NTZ'1970-01-01 00:00:00' + INTERVAL 1 MICROSECOND * {micros}").alias(name)


def _footer_schema(files: InputFiles) -> pa.Schema:
    listing = files.load("binaryFile").where("length > 0").select("length", "path")
    size, uri = listing.orderBy("length", "path").take(1)[0]
    if _is_here(uri, size):  # Spark would hold the whole file in memory to give its end.
        return pq.read_schema(uri.removeprefix("file:"))
    tail = F.substring("content", -min(size, _LONGEST_FOOTER), _LONGEST_FOOTER)
    footer = files.load("binaryFile").where((F.col("length") == size) & (F.col("path") == uri)).select(tail)
    return pq.read_schema(pa.BufferReader(bytes(footer.take(1)[0][0])))


def _is_here(uri: str, size: int) -> bool:
    path = uri.removeprefix("file:")
    return path != uri and os.path.isfile(path) and os.path.getsize(path) == size
