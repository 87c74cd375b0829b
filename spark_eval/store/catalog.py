"""A stored run's main tables, copied into catalog tables with a partition per run."""

from __future__ import annotations

import secrets

from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.columns import quoted
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.progress import stage
from spark_eval.core.spark_errors import SPARK_ERRORS, cause, is_cancelled
from spark_eval.store.committers import require_only_partition_replaced
from spark_eval.store.files import SparkFiles
from spark_eval.store.layout import run_key
from spark_eval.store.publishing import published_rows
from spark_eval.store.run import PUBLISHED

_TABLES = ("metrics", "confusion", "comparison", "selection")


def check_tables(spark: SparkSession, prefix: str) -> None:
    """Refuse a schema that is not there, someone else's table, and a write that would lose other runs."""
    schema, _, _ = prefix.rpartition(".")
    try:
        if schema and not spark.catalog.databaseExists(_sql_name(schema)):
            raise SparkEvalError(
                f"output.table is in the schema {schema}, which does not exist. Create it first."
            )
        for table in _TABLES:
            name = f"{prefix}_{table}"
            columns = ["run_id", "finished_at", *PUBLISHED[table].kinds, "run_key"]
            if not spark.catalog.tableExists(_sql_name(name)):
                require_only_partition_replaced(spark, name, _location_of_schema(spark, schema))
            elif spark.table(_sql_name(name)).columns == columns:
                require_only_partition_replaced(spark, name, _location(spark, "TABLE", _sql_name(name)))
            else:
                raise SparkEvalError(
                    f"The table {name} exists and holds something else. Choose another output.table."
                )
    except SPARK_ERRORS as error:
        raise SparkEvalError(f"Cannot use output.table {prefix}: {cause(error)}") from None


def write_tables(spark: SparkSession, prefix: str, path: str, run_id: str) -> list[str]:
    files = SparkFiles.of(spark, path)
    stage(f"Writing the tables {prefix}_*")
    try:
        for table in _TABLES:
            _write_table(
                published_rows(files, run_id, table), _sql_name(f"{prefix}_{table}"), run_key(run_id)
            )
    except SPARK_ERRORS as error:
        if is_cancelled(error):
            raise
        raise SparkEvalError(
            f"Run {run_id} is stored, but the tables {prefix}_* could not be written: "
            f"{cause(error, files.root.secrets)} Fix that, and run the job again."
        ) from None
    return [f"{prefix}_{table}" for table in _TABLES]


def _write_table(rows: DataFrame, name: str, key: str) -> None:
    spark, view = rows.sparkSession, f"spark_eval_{secrets.token_hex(8)}"
    empty = rows.limit(0).selectExpr("*", "'' AS run_key")
    empty.write.mode("ignore").partitionBy("run_key").saveAsTable(name)
    rows.createTempView(view)
    try:
        # The one way to replace a single partition that every table format has. A key is [a-z0-9-] only.
        spark.sql(f"INSERT OVERWRITE TABLE {name} PARTITION (run_key = '{key}') SELECT * FROM {view}")
    finally:
        spark.catalog.dropTempView(view)


def _location_of_schema(spark: SparkSession, schema: str) -> str:
    return _location(
        spark, "SCHEMA", _sql_name(schema) if schema else quoted(spark.catalog.currentDatabase())
    )


def _location(spark: SparkSession, kind: str, name: str) -> str:
    """Empty where the catalog does not tell."""
    described = spark.sql(f"DESCRIBE {kind} EXTENDED {name}").collect()
    return next((row[1] for row in described if row[0] == "Location"), "")


def _sql_name(name: str) -> str:
    return ".".join(map(quoted, name.split(".")))
