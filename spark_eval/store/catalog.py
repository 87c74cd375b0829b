"""A stored run's main tables, copied into catalog tables with a partition per run."""

from __future__ import annotations

from pyspark.sql import SparkSession

from spark_eval.core.columns import quoted
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.paths import without_globs
from spark_eval.core.progress import stage
from spark_eval.core.spark_errors import SPARK_ERRORS, cause
from spark_eval.store.layout import Root, run_key, table_folder
from spark_eval.store.run import PUBLISHED

_TABLES = ("metrics", "confusion", "comparison", "selection")


def check_tables(spark: SparkSession, prefix: str) -> None:
    """Refuse a schema that is not there, and a table of one of these names that is someone else's."""
    schema, _, _ = prefix.rpartition(".")
    try:
        if schema and not spark.catalog.databaseExists(_sql_name(schema)):
            raise SparkEvalError(
                f"output.table is in the schema {schema}, which does not exist. Create it first."
            )
        for table in _TABLES:
            name = f"{prefix}_{table}"
            columns = ["run_id", "finished_at", *PUBLISHED[table].kinds, "run_key"]
            if spark.catalog.tableExists(_sql_name(name)) and spark.table(_sql_name(name)).columns != columns:
                raise SparkEvalError(
                    f"The table {name} exists and holds something else. Choose another output.table."
                )
    except SPARK_ERRORS as error:
        raise SparkEvalError(f"Cannot use output.table {prefix}: {cause(error)}") from None


def write_tables(spark: SparkSession, prefix: str, store: str, run_id: str) -> list[str]:
    stage(f"Writing the tables {prefix}_*")
    try:
        for table in _TABLES:
            _write_table(spark, _sql_name(f"{prefix}_{table}"), store, table, run_key(run_id))
    except SPARK_ERRORS as error:
        raise SparkEvalError(
            f"Run {run_id} is stored, but the tables {prefix}_* could not be written: {cause(error)} "
            "Fix that, and run the job again."
        ) from None
    return [f"{prefix}_{table}" for table in _TABLES]


def _write_table(spark: SparkSession, name: str, store: str, table: str, key: str) -> None:
    rows = spark.read.parquet(without_globs(Root.of(store) / table_folder(table, key)))
    empty = rows.limit(0).selectExpr("*", "'' AS run_key")
    empty.write.mode("ignore").partitionBy("run_key").saveAsTable(name)
    # The one way to replace a single partition that every table format has. A key is [a-z0-9-] only.
    spark.sql(
        f"INSERT OVERWRITE TABLE {name} PARTITION (run_key = '{key}') SELECT * FROM {{rows}}", rows=rows
    )


def _sql_name(name: str) -> str:
    return ".".join(map(quoted, name.split(".")))
