"""The session that a call works in, and what it can do."""

from __future__ import annotations

from contextvars import ContextVar

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from spark_eval.core.errors import SparkEvalError

_OF_TABLE: ContextVar[SparkSession | None] = ContextVar("session_of_table", default=None)


def active_session(purpose: str) -> SparkSession:
    """This thread's, or else the one that the process started."""
    try:
        return SparkSession.active()
    except PySparkException:
        raise SparkEvalError(
            f"{purpose} needs a Spark session. Start one first: SparkSession.builder.getOrCreate()."
        ) from None


def is_connect(spark: SparkSession) -> bool:
    return "connect" in type(spark).__module__


def session_zone(spark: SparkSession) -> str:
    """Serverless Spark tells it only in a query."""
    return str(spark.sql("SELECT current_timezone()").collect()[0][0])


def is_cluster(spark: SparkSession) -> bool:
    """False on serverless too, which does not tell."""
    try:
        return not str(spark.conf.get("spark.master")).startswith("local")
    except PySparkException:
        return False


def settings_of(spark: SparkSession, keys: list[str]) -> dict[str, str]:
    """In small letters. Empty on serverless, which shows no such setting and lets nobody set one."""
    try:
        # Unlike spark.conf, SET also looks in Hadoop's own configuration files.
        return {
            key: spark.sql(f"SET `{key.replace('`', '``')}`").collect()[0][1].strip().lower() for key in keys
        }
    except AnalysisException:
        return {}


def read_names_as(spark: SparkSession | None) -> None:
    """Whoever takes in a table says whose it is. Its schema alone is then enough to find a column."""
    _OF_TABLE.set(spark)


# Serverless Spark does not tell its settings, so these try them out. Neither starts a job.


def tells_case_apart() -> bool:
    spark = _OF_TABLE.get()
    return spark is not None and spark.range(0).drop("ID").columns == ["id"]


def substitutes_variables() -> bool:
    spark = _OF_TABLE.get()
    return spark is None or spark.range(0).selectExpr("id AS `a${spark_eval_unset}`").columns == ["a"]
