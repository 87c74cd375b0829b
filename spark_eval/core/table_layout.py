"""The columns of a result table, the same in pandas, Arrow and Spark."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from spark_eval.core.arrow import from_arrow
from spark_eval.core.sessions import active_session
from spark_eval.core.values import object_array

_SPARK_TYPES: dict[str, T.DataType] = {
    "text": T.StringType(),
    "number": T.DoubleType(),
    "count": T.LongType(),
    "flag": T.BooleanType(),
    "texts": T.ArrayType(T.StringType()),
    "numbers": T.ArrayType(T.DoubleType()),
}


_PANDAS_TYPES = {"number": "float64", "count": "Int64", "flag": "bool"}


@dataclass(frozen=True)
class TableLayout:
    """The columns of a result table, by kind, and how each kind is held in pandas.

    text: object, None for null.     number: float64, NaN for null.     count: Int64.
    flag: bool, never null.          texts, numbers: object, a tuple per row.
    """

    kinds: Mapping[str, str]

    @property
    def schema(self) -> T.StructType:
        return T.StructType([T.StructField(name, _SPARK_TYPES[kind]) for name, kind in self.kinds.items()])

    def from_columns(self, columns: Mapping[str, Any] | pd.DataFrame) -> pd.DataFrame:
        """These columns, in this order, held the same way under every pandas version."""
        return pd.DataFrame({name: _series(columns[name], kind) for name, kind in self.kinds.items()})

    def from_rows(self, rows: Iterable[Mapping[str, Any]] = ()) -> pd.DataFrame:
        """A column that a row leaves out is null there."""
        listed = list(rows)
        return self.from_columns({name: [row.get(name) for row in listed] for name in self.kinds})

    def to_arrow(self, frame: pd.DataFrame) -> pa.Table:
        schema = to_arrow_schema(self.schema)
        arrays = [pa.array(frame[field.name], type=field.type, from_pandas=True) for field in schema]
        return pa.Table.from_arrays(arrays, schema=schema)

    def from_arrow(self, table: pa.Table) -> pd.DataFrame:
        return self.from_columns({name: table[name].to_pylist() for name in self.kinds})

    def to_spark(self, spark: SparkSession | None, frame: pd.DataFrame) -> DataFrame:
        """In the active session, if the result has none of its own."""
        spark = spark or active_session("A result's Spark table")
        return from_arrow(spark, self.to_arrow(frame), self.schema)


def _series(values: Any, kind: str) -> pd.Series:
    if isinstance(values, pd.Series):
        values = values.array if kind == "count" else values.to_numpy()
    if kind == "count" and isinstance(values, np.ndarray) and values.dtype == float:
        nulls = np.isnan(values)  # pandas converts floats through Python objects, slowly
        values = pd.arrays.IntegerArray(np.where(nulls, 0, values).astype(np.int64), nulls)
    if kind in _PANDAS_TYPES:
        return pd.Series(values, dtype=_PANDAS_TYPES[kind])
    if kind == "text":
        texts = np.array(values, dtype=object)
        texts[pd.isna(texts)] = None
        return pd.Series(texts, dtype=object)
    if isinstance(values, np.ndarray) and set(map(type, values)) == {tuple}:
        return pd.Series(values, dtype=object)
    return pd.Series(object_array([None if row is None else tuple(row) for row in values]), dtype=object)
