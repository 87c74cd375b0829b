"""The one reader that every command uses."""

from __future__ import annotations

from pyspark.sql import DataFrame, SparkSession

from spark_eval.cli.readers.source import Needs, Source, redact
from spark_eval.errors import SparkEvalError

__all__ = ["Needs", "Source", "read_table", "redact"]


def read_table(spark: SparkSession, source: Source, needs: Needs, section: str = "input") -> DataFrame:
    """The source's rows. `section` is the config section that messages point to."""
    try:
        reader = spark.read.options(**source.options)
        if source.table:
            df = reader.table(source.table)
        else:
            suffix = (source.path or "").rpartition(".")[2]
            kind = source.format or (suffix if suffix in ("csv", "json", "orc") else "parquet")
            if kind == "csv":
                reader = reader.options(header=True, inferSchema=True, mode="FAILFAST")
            df = reader.format(kind).load(source.path)
        return df.filter(source.filter) if source.filter else df
    except Exception as error:
        raise SparkEvalError(
            redact(f"Cannot read {section} {source.describe()}: {error}", [source])
        ) from None
