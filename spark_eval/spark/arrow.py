"""Converting tables and types between Arrow and Spark."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from functools import partial, reduce
from weakref import WeakKeyDictionary

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema

from spark_eval.spark.exceptions import explaining_size_limits
from spark_eval.spark.sessions import is_connect, ship_worker_code
from spark_eval.workers.packed_tables import unpack_column

# Spark has no unsigned, 16-bit floating or untyped columns.
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.null(): pa.string(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.date64(): pa.date32(),
}
_takes_arrow: WeakKeyDictionary[SparkSession, bool] = WeakKeyDictionary()


def from_arrow(spark: SparkSession, table: pa.Table, schema: T.StructType) -> DataFrame:
    """A DataFrame from a small Arrow table, which is sent in one message.

    For a large one, see `from_pieces`.
    """
    if takes_arrow(spark):
        return spark.createDataFrame(table, schema)
    # Going through pandas would make the result depend on the session's settings.
    return spark.createDataFrame(list(zip(*(c.to_pylist() for c in table.columns), strict=True)), schema)


def takes_arrow(spark: SparkSession) -> bool:
    """Whether `createDataFrame` accepts an Arrow table.

    Spark 3.5 does not, and the version of Databricks' client does not tell, so this tries it. That starts no
    job.
    """
    if spark not in _takes_arrow:
        try:
            _takes_arrow[spark] = spark.createDataFrame(pa.table({"tried": [0]})).columns == ["tried"]
        except (TypeError, ValueError):
            _takes_arrow[spark] = False
    return _takes_arrow[spark]


def from_pieces(
    spark: SparkSession, pieces: Iterable[bytes], schema: T.StructType, arrow_schema: pa.Schema
) -> DataFrame:
    """A DataFrame from a packed table of any size. Each piece is a task, which a Python worker unpacks."""
    ship_worker_code()
    packed = reduce(lambda above, below: above.union(below), (_one_row(spark, piece) for piece in pieces))
    return packed.mapInArrow(partial(unpack_column, schema=arrow_schema), schema)


def _one_row(spark: SparkSession, piece: bytes) -> DataFrame:
    schema = T.StructType().add("piece", T.BinaryType())
    row = from_arrow(spark, pa.table({"piece": [piece]}), schema).coalesce(1)
    if not is_connect(spark):
        return row
    # A Connect plan carries its data in every message, unless the server keeps it under a name.
    view = f"spark_eval_{hashlib.sha256(piece).hexdigest()[:32]}"
    row.createOrReplaceTempView(view)
    return spark.table(view)


def collect_arrow(df: DataFrame) -> pa.Table:
    """Bring a bounded aggregate to the driver, with nulls and 64-bit integers intact."""
    with explaining_size_limits():
        if hasattr(type(df), "toArrow"):
            return df.toArrow()
        rows = df.collect()
    schema = to_arrow_schema(df.schema)
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    arrays = [pa.array(values, type=field.type) for values, field in zip(columns, schema, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def spark_type(kind: pa.DataType) -> T.DataType:
    return from_arrow_type(with_leaves(kind, nearest_in_spark), prefer_timestamp_ntz=True)


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with `change` applied to each non-nested type in it, inside plain lists, maps and structs."""
    if isinstance(kind, pa.BaseExtensionType):
        return with_leaves(kind.storage_type, change)
    if pa.types.is_dictionary(kind):
        return with_leaves(kind.value_type, change)
    if pa.types.is_map(kind):
        return pa.map_(with_leaves(kind.key_type, change), with_leaves(kind.item_type, change))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(with_leaves(kind.value_type, change))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, with_leaves(field.type, change)) for field in kind])
    return change(kind)


def nearest_in_spark(kind: pa.DataType) -> pa.DataType:
    """The nearest type that every Spark version has."""
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    return pa.duration("us") if pa.types.is_duration(kind) else _WIDER.get(kind, kind)
