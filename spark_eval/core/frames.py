"""The user's table as a Spark DataFrame, and the session that it belongs to."""

from __future__ import annotations

from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.columns import is_spark_frame
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.pandas_input import from_pandas


def active_session(purpose: str) -> SparkSession:
    spark = SparkSession.getActiveSession()
    if spark is None:
        raise SparkEvalError(
            f"{purpose} needs a Spark session. Start one first: SparkSession.builder.getOrCreate()."
        )
    return spark


def spark_frame(table: Any, keyword: str = "df") -> DataFrame:
    """The user's table as a Spark DataFrame. A pandas one goes to the active session."""
    if is_spark_frame(table):
        if table.isStreaming:
            raise SparkEvalError(f"{keyword} is a stream. Pass a batch DataFrame, as from spark.read.")
        return table
    if isinstance(table, pd.DataFrame):
        return from_pandas(active_session(f"A pandas DataFrame as {keyword}"), table)
    raise SparkEvalError(f"{keyword} must be a Spark or pandas DataFrame, not {type(table).__name__}.")
