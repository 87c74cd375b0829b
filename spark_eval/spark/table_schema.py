"""The columns of a result table, with the same types in pandas, Arrow and Spark."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.arrays import IntegerArray
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from spark_eval.base.values import object_array
from spark_eval.spark.frames import from_arrow, from_pieces
from spark_eval.spark.sessions import active_session
from spark_eval.workers.packed_tables import (
    BLOCK_ROWS,
    count_rows,
    is_one_block,
    pack_in_pieces,
    split_into_blocks,
    unpack,
    unpack_in_blocks,
)

_SPARK_TYPES: dict[str, T.DataType] = {
    "text": T.StringType(),
    "number": T.DoubleType(),
    "count": T.LongType(),
    "flag": T.BooleanType(),
    "time": T.TimestampType(),
    "texts": T.ArrayType(T.StringType()),
    "numbers": T.ArrayType(T.DoubleType()),
}


_PANDAS_TYPES = {"number": "float64", "count": "Int64", "flag": "bool"}


@dataclass(frozen=True)
class TableSchema:
    """The columns of a result table, by kind, and how each kind is held in pandas.

    text: object, None for null.     number: float64, NaN for null.     count: Int64.
    flag: bool, never null.          texts, numbers: object, a tuple per row.
    time: datetime64 in UTC, only in a table that is made from rows or columns.
    """

    kinds: Mapping[str, str]

    @property
    def schema(self) -> T.StructType:
        return T.StructType([T.StructField(name, _SPARK_TYPES[kind]) for name, kind in self.kinds.items()])

    def from_columns(self, columns: Mapping[str, Any] | pd.DataFrame) -> pd.DataFrame:
        """A pandas table of the schema's columns, with the same dtypes under every pandas version."""
        return pd.DataFrame({name: _series(columns[name], kind) for name, kind in self.kinds.items()})

    def from_rows(self, rows: Iterable[Mapping[str, Any]] = ()) -> pd.DataFrame:
        """A pandas table from dicts. A column that a dict lacks is null in that row."""
        listed = list(rows)
        return self.from_columns({name: [row.get(name) for row in listed] for name in self.kinds})

    @property
    def arrow_schema(self) -> pa.Schema:
        # How PySpark is told a timestamp's zone differs by version.
        others = to_arrow_schema(
            T.StructType([field for field in self.schema if self.kinds[field.name] != "time"])
        )
        time = pa.timestamp("us", "UTC")
        return pa.schema(
            pa.field(name, time) if kind == "time" else others.field(name)
            for name, kind in self.kinds.items()
        )

    def to_arrow(self, frame: pd.DataFrame) -> pa.Table:
        schema = self.arrow_schema
        arrays = [pa.array(frame[field.name], type=field.type, from_pandas=True) for field in schema]
        return pa.Table.from_arrays(arrays, schema=schema)

    def to_blocks(self, frame: pd.DataFrame) -> Iterator[pa.Table]:
        for start in range(0, max(len(frame), 1), BLOCK_ROWS):
            yield from split_into_blocks(self.to_arrow(frame.iloc[start : start + BLOCK_ROWS]))

    def from_pieces(self, pieces: Sequence[bytes]) -> pd.DataFrame:
        """Unpack a stored table. Equal texts share one Python object, which saves much memory."""
        table, start = self.allocate(count_rows(pieces)), 0
        known: dict[Any, Any] = {}
        for block in unpack_in_blocks(pieces, self.arrow_schema):
            columns = {name: _to_numpy(block[name], kind, known) for name, kind in self.kinds.items()}
            table.fill(slice(start, start + len(block)), columns)
            start += len(block)
        return table.frame()

    def allocate(self, rows: int) -> PreallocatedTable:
        return PreallocatedTable({name: _empty_column(rows, kind) for name, kind in self.kinds.items()})

    def to_spark(self, spark: SparkSession | None, frame: pd.DataFrame) -> DataFrame:
        """Convert to a Spark DataFrame. If `spark` is None, the active session is used."""
        spark = spark or active_session("A result's Spark table")
        blocks = self.to_blocks(frame)
        first = next(blocks)
        if len(first) == len(frame):
            return from_arrow(spark, first, self.schema)
        return self.pieces_to_spark(spark, pack_in_pieces(chain([first], blocks)))

    def pieces_to_spark(self, spark: SparkSession, pieces: Sequence[bytes]) -> DataFrame:
        if len(pieces) == 1 and is_one_block(pieces[0]):
            return from_arrow(spark, unpack(pieces[0]), self.schema)
        return from_pieces(spark, pieces, self.schema, self.arrow_schema)


Schemas = Mapping[str, TableSchema]


@dataclass(frozen=True)
class PreallocatedTable:
    """A table that is filled block by block, in place, so that it is never in memory twice."""

    columns: Mapping[str, Any]

    def fill(self, rows: slice | np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        """Set these rows. A null is None in a column of texts, and NaN in one of numbers or counts."""
        for name, column in self.columns.items():
            column[rows] = _as_counts(columns[name]) if isinstance(column, IntegerArray) else columns[name]

    def frame(self) -> pd.DataFrame:
        series = {
            name: pd.Series(column, dtype=column.dtype, copy=False) for name, column in self.columns.items()
        }
        return pd.DataFrame(series, copy=False)


def _empty_column(rows: int, kind: str) -> Any:
    if kind == "count":
        return IntegerArray(np.zeros(rows, dtype=np.int64), np.ones(rows, dtype=bool))
    return np.empty(rows, dtype=_PANDAS_TYPES.get(kind, object))


def _as_counts(values: Any) -> Any:
    """Convert floats to nullable integers. pandas itself does so slowly, through Python objects."""
    if not isinstance(values, np.ndarray) or values.dtype != float:
        return values
    nulls = np.isnan(values)
    return IntegerArray(np.where(nulls, 0, values).astype(np.int64), nulls)


def _to_numpy(column: pa.ChunkedArray, kind: str, known: dict[Any, Any]) -> Any:
    """Convert an Arrow column. `known` holds the texts seen so far, so that equal ones are shared."""
    values = pa.concat_arrays(column.chunks)
    if kind == "count":
        return IntegerArray(values.fill_null(0).to_numpy(), values.is_null().to_numpy(zero_copy_only=False))
    if kind in _PANDAS_TYPES:
        return (values.fill_null(False) if kind == "flag" else values).to_numpy(zero_copy_only=False)
    if kind == "numbers":
        return _tuples(values.to_pylist())
    _, first, codes = np.unique(_codes(values).to_numpy(), return_index=True, return_inverse=True)
    distinct = values.take(first).to_pylist()
    shared = [known.setdefault(value, value) for value in (distinct if kind == "text" else _tuples(distinct))]
    return object_array(shared)[codes]


def _codes(values: pa.Array) -> pa.Array:
    """A number for each text or list of texts, the same for equal ones."""
    if pa.types.is_list(values.type):
        entries = pa.ListArray.from_arrays(values.offsets, _codes(values.values).cast(pa.string()))
        values = pc.if_else(values.is_valid(), pc.binary_join(entries, " "), None)
    return values.dictionary_encode().indices.fill_null(-1)


def _tuples(rows: Iterable[Iterable[Any] | None]) -> np.ndarray:
    return object_array([None if row is None else tuple(row) for row in rows])


def _series(values: Any, kind: str) -> pd.Series:
    if isinstance(values, pd.Series):
        values = values.array if kind == "count" else values.to_numpy()
    if kind in _PANDAS_TYPES:
        return pd.Series(_as_counts(values) if kind == "count" else values, dtype=_PANDAS_TYPES[kind])
    if kind == "time":
        return pd.Series(pd.to_datetime(list(values), utc=True))
    if kind == "text":
        texts = np.array(values, dtype=object)
        texts[pd.isna(texts)] = None
        return pd.Series(texts, dtype=object)
    if isinstance(values, np.ndarray) and set(map(type, values)) == {tuple}:
        return pd.Series(values, dtype=object)
    return pd.Series(_tuples(values), dtype=object)
