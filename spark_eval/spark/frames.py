"""Tables on their way to and from Spark: a user's pandas DataFrame, and Arrow tables.

A pandas DataFrame is converted in the same way under every pandas and Spark version.
"""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from functools import partial, reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.values import as_text
from spark_eval.spark.columns import is_spark_frame
from spark_eval.spark.exceptions import explaining_size_limits
from spark_eval.spark.sessions import active_session, is_connect, remember_session, ship_worker_code
from spark_eval.workers.packed_tables import unpack_column

_UNCONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


def spark_frame(table: Any, keyword: str = "df", wall_clock: Collection[str] = ()) -> DataFrame:
    """The user's table as a Spark DataFrame. A pandas one goes to the active session."""
    if isinstance(table, pd.DataFrame):
        table = from_pandas(active_session(f"A pandas DataFrame as {keyword}"), table, wall_clock)
    if not is_spark_frame(table):
        raise SparkEvalError(f"{keyword} must be a Spark or pandas DataFrame, not {type(table).__name__}.")
    if table.isStreaming:
        raise SparkEvalError(f"{keyword} is a stream. Pass a batch DataFrame, as from spark.read.")
    remember_session(table.sparkSession)
    return table


def from_pandas(spark: SparkSession, frame: pd.DataFrame, wall_clock: Collection[str] = ()) -> DataFrame:
    """Convert as Spark itself does: missing values become null, and naive times get the session's zone.

    The columns named in `wall_clock` stay without a time zone, and a period in them becomes its start.
    """
    names, table = to_arrow(frame, wall_clock)
    schema = T.StructType([T.StructField(field.name, spark_type(field.type)) for field in table.schema])
    columns = [
        F.col(field.name).cast("timestamp")
        if field.dataType == T.TimestampNTZType() and name.lower() not in map(str.lower, wall_clock)
        else F.col(field.name)
        for name, field in zip(names, schema, strict=True)
    ]
    # A repeated name stays, and is an error only if it is used.
    return from_arrow(spark, table, schema).select(*columns).toDF(*names)


def to_arrow(frame: pd.DataFrame, times: Collection[str] = ()) -> tuple[list[str], pa.Table]:
    """The names of the columns and of any named index, and an Arrow table of their values as c0, c1 and so
    on.
    """
    columns = [(_column_name(label), frame.iloc[:, index]) for index, label in enumerate(frame.columns)]
    taken = {name.lower() for name, _ in columns}
    columns += [
        (_column_name(label), pd.Series(frame.index.get_level_values(level)))
        for level, label in enumerate(frame.index.names)
        if label is not None and _column_name(label).lower() not in taken
    ]
    if not columns:
        raise SparkEvalError("The pandas DataFrame has no columns.")
    for index, (name, values) in enumerate(columns):
        if isinstance(values.dtype, pd.PeriodDtype) and name.lower() in map(str.lower, times):
            columns[index] = name, values.dt.start_time
    table = pa.table({f"c{index}": _to_arrow_array(values) for index, (_, values) in enumerate(columns)})
    return [name for name, _ in columns], table


def _column_name(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return "_".join(str(part) for part in parts if part != "")


def _to_arrow_array(values: pd.Series) -> pa.Array | pa.ChunkedArray:
    kind = values.dtype
    if isinstance(kind, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        return _to_arrow_array(pd.Series(kind.categories)).take(pa.array(codes, mask=codes < 0))
    if isinstance(kind, pd.SparseDtype):
        return _to_arrow_array(values.sparse.to_dense())
    if isinstance(kind, pd.PeriodDtype | pd.IntervalDtype):
        return _as_texts(values)
    if kind == np.float16:
        return _to_arrow_array(values.astype("float32"))
    try:
        return _with_spark_types(
            _from_objects(values) if kind == np.dtype(object) else pa.array(values, from_pandas=True)
        )
    except _UNCONVERTIBLE:
        return _as_texts(values)


def _with_spark_types(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Cast an Arrow array to types that every Spark version has."""
    if array.type == pa.uint64() and (pc.max(array).as_py() or 0) < 2**63:
        return array.cast(pa.int64())
    if pa.types.is_time(array.type):
        raise TypeError("Spark 3.5 has no time of day")
    spark_type(array.type)  # Raises for a type that Spark lacks.
    # Unsafe only in that nanoseconds are cut to Spark's microseconds.
    return array.cast(with_leaves(array.type, nearest_in_spark), safe=False)


def _from_objects(values: pd.Series) -> pa.Array:
    """Convert an object column. Arrow would force mixed values into the type of the first one."""
    cells = values.to_numpy(copy=True)
    cells[pd.isna(cells)] = None
    types = set(map(type, cells)) - {type(None)}
    if types <= {str} or types <= {bool, np.bool_}:
        return pa.array(cells)
    if all(issubclass(kind, numbers.Integral | np.bool_) for kind in types):
        whole = [None if cell is None else int(cell) for cell in cells]
        fits = all(-(2**63) <= cell < 2**63 for cell in whole if cell is not None)
        return pa.array(whole, pa.int64() if fits else pa.decimal128(38, 0))
    if len(types) > 1 and all(issubclass(kind, numbers.Real | np.bool_ | Decimal) for kind in types):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    if all(issubclass(kind, list | tuple | np.ndarray) or hasattr(kind, "toArray") for kind in types):
        return _from_sequences([cell.toArray() if hasattr(cell, "toArray") else cell for cell in cells])
    if all(hasattr(kind, "toordinal") for kind in types) and any(hasattr(kind, "tzinfo") for kind in types):
        zoned = {getattr(cell, "tzinfo", None) is not None for cell in cells if cell is not None}
        if len(zoned) > 1:
            raise ValueError("Only some of the times have a zone")
        times = [None if cell is None else pd.Timestamp(cell).to_pydatetime(warn=False) for cell in cells]
        return pa.array(times, pa.timestamp("us", "UTC" if zoned.pop() else None))
    if all(issubclass(kind, Mapping) for kind in types):  # Arrow takes only text for a struct's names.
        return pa.array([cell and {as_text(key): item for key, item in cell.items()} for cell in cells])
    if len(types) > 1:
        raise TypeError("The values have no type in common")
    return pa.array(cells)


def _from_sequences(cells: list[Any]) -> pa.Array:
    pairs = [item for cell in cells if isinstance(cell, list | tuple) for item in cell]
    if pairs and all(isinstance(item, tuple) and len(item) == 2 for item in pairs):  # (class, score)
        cells = [cell and [{"label": key, "score": score} for key, score in cell] for cell in cells]
    try:
        return pa.array(cells)
    except _UNCONVERTIBLE:  # Arrays of several precisions or dimensions.
        return pa.array([cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells])


def _as_texts(values: pd.Series) -> pa.Array:
    cells = zip(values, values.isna(), strict=True)
    return pa.array([None if is_missing else as_text(cell) for cell, is_missing in cells], pa.string())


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
