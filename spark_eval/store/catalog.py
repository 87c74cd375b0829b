"""Copies a stored run's main tables into catalog tables, with a partition per run."""

from __future__ import annotations

import re
import secrets

from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.paths import split_url
from spark_eval.spark.columns import quoted
from spark_eval.spark.exceptions import SPARK_ERRORS, is_cancelled, root_cause
from spark_eval.spark.progress import stage
from spark_eval.spark.sessions import settings_of
from spark_eval.store.files import SparkFiles
from spark_eval.store.layout import run_key
from spark_eval.store.run import published_schemas
from spark_eval.store.writing import StoredRun

_TABLES = ("metrics", "confusion", "comparison", "selection")
_COMMITTER, _ON_CONFLICT = "committer.name", "committer.staging.conflict-mode"
_FACTORY = "mapreduce.outputcommitter.factory"
_OVER_WHOLE_TREE = re.compile(r"directory|staging|.*\.(?:directory)?stagingcommitterfactory")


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
            columns = ["run_id", "finished_at", *published_schemas()[table].kinds, "run_key"]
            if not spark.catalog.tableExists(_sql_name(name)):
                _require_only_partition_replaced(spark, name, _location_of_schema(spark, schema))
            elif spark.table(_sql_name(name)).columns == columns:
                _require_only_partition_replaced(spark, name, _location(spark, "TABLE", _sql_name(name)))
            else:
                raise SparkEvalError(
                    f"The table {name} exists and holds something else. Choose another output.table."
                )
    except SPARK_ERRORS as error:
        raise SparkEvalError(f"Cannot use output.table {prefix}: {root_cause(error)}") from None


def write_tables(spark: SparkSession, prefix: str, path: str, run_id: str) -> list[str]:
    files = SparkFiles.of(spark, path)
    stage(f"Writing the tables {prefix}_*")
    try:
        for table in _TABLES:
            _write_table(
                StoredRun(files, run_key(run_id)).read_plain(table),
                _sql_name(f"{prefix}_{table}"),
                run_key(run_id),
            )
    except SPARK_ERRORS as error:
        if is_cancelled(error):
            raise
        raise SparkEvalError(
            f"Run {run_id} is stored, but the tables {prefix}_* could not be written: "
            f"{root_cause(error, files.root.secrets)} Fix that, and run the job again."
        ) from None
    return [f"{prefix}_{table}" for table in _TABLES]


def _write_table(rows: DataFrame, name: str, key: str) -> None:
    spark, view = rows.sparkSession, f"spark_eval_{secrets.token_hex(8)}"
    empty = rows.limit(0).selectExpr("*", "'' AS run_key")
    empty.write.mode("ignore").partitionBy("run_key").saveAsTable(name)
    rows.createTempView(view)
    try:
        # This is the one way to replace a partition that every table format supports. A key holds only
        # [a-z0-9-].
        spark.sql(f"INSERT OVERWRITE TABLE {name} PARTITION (run_key = '{key}') SELECT * FROM {view}")
    finally:
        spark.catalog.dropTempView(view)


def _location_of_schema(spark: SparkSession, schema: str) -> str:
    return _location(
        spark, "SCHEMA", _sql_name(schema) if schema else quoted(spark.catalog.currentDatabase())
    )


def _location(spark: SparkSession, kind: str, name: str) -> str:
    """The path of a table or a schema, or "" if the catalog does not tell."""
    described = spark.sql(f"DESCRIBE {kind} EXTENDED {name}").collect()
    return next((row[1] for row in described if row[0] == "Location"), "")


def _sql_name(name: str) -> str:
    return ".".join(map(quoted, name.split(".")))


def _require_only_partition_replaced(spark: SparkSession, table: str, location: str) -> None:
    """Refuse the S3A settings under which writing one run would delete the table's other runs.

    The store and the split job override those settings for their own writes, but an INSERT statement cannot.
    """
    scheme, rest = split_url(location) or ("", "")
    if scheme not in ("s3", "s3a", "s3n"):
        return
    bucket = rest.lstrip("/").partition("/")[0].rpartition("@")[2]
    modes = settings_of(spark, _s3a_keys(bucket, _ON_CONFLICT))
    replacing = [key for key, mode in modes.items() if mode == "replace"]
    keys = [*_s3a_keys(bucket, _COMMITTER), f"{_FACTORY}.class", f"{_FACTORY}.scheme.{scheme}"]
    if replacing and any(map(_OVER_WHOLE_TREE.fullmatch, settings_of(spark, keys).values())):
        raise SparkEvalError(
            f"Will not write the table {table}: with {replacing[0]}=replace, S3A's directory committer "
            "would delete its other runs. Set that to append, or use another committer."
        )


def _s3a_keys(bucket: str, name: str) -> list[str]:
    """The setting for all buckets and for this one. Which of them wins depends on where each was set."""
    return [f"fs.s3a.{name}", f"fs.s3a.bucket.{bucket}.{name}"]
