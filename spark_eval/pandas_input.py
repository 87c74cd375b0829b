"""A user's pandas DataFrame as a Spark one."""

from __future__ import annotations

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from spark_eval.frames import from_arrow


def from_pandas(spark: SparkSession, frame: pd.DataFrame) -> DataFrame:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return from_arrow(spark, table, from_arrow_schema(table.schema))
