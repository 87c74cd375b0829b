"""Small tables on their way between Arrow and Spark."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema


def from_arrow(spark: SparkSession, table: pa.Table, schema: T.StructType) -> DataFrame:
    if hasattr(DataFrame, "toArrow"):
        return spark.createDataFrame(table, schema)
    # Spark 3.5 takes no Arrow table, and its route through pandas depends on the session's settings.
    return spark.createDataFrame(list(zip(*(c.to_pylist() for c in table.columns), strict=True)), schema)


def collect_arrow(df: DataFrame) -> pa.Table:
    """Bring a small aggregate to the driver, with nulls and 64-bit integers intact."""
    if hasattr(type(df), "toArrow"):
        return df.toArrow()
    schema = to_arrow_schema(df.schema)
    columns = list(zip(*df.collect(), strict=True)) or [()] * len(schema)
    arrays = [pa.array(values, type=field.type) for values, field in zip(columns, schema, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)
