"""The Spark session that a call works in: what it supports, and how threads and Python workers use it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import pyspark
from pyspark import cloudpickle
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from spark_eval.base.errors import SparkEvalError

_TABLE_SESSION: ContextVar[SparkSession | None] = ContextVar("session_of_table", default=None)
Item = TypeVar("Item")
Answer = TypeVar("Answer")


def active_session(purpose: str) -> SparkSession:
    """This thread's session, or else the one that the process started. `purpose` opens the error."""
    try:
        return SparkSession.active()
    except PySparkException:
        raise SparkEvalError(
            f"{purpose} needs a Spark session. Start one first: SparkSession.builder.getOrCreate()."
        ) from None


def is_connect(spark: SparkSession) -> bool:
    return "connect" in type(spark).__module__


def session_zone(spark: SparkSession) -> str:
    """The session's time zone. Serverless Spark hides the setting, so this runs a query."""
    return str(spark.sql("SELECT current_timezone()").collect()[0][0])


def _master(spark: SparkSession) -> str | None:
    """None on serverless Spark, which hides the setting."""
    try:
        return str(spark.conf.get("spark.master"))
    except PySparkException:
        return None


def is_cluster(spark: SparkSession) -> bool:
    """Whether the master is known, and is not local."""
    return not (_master(spark) or "local").startswith("local")


def settings_of(spark: SparkSession, keys: list[str]) -> dict[str, str]:
    """The values of these settings, in lower case. Empty on serverless Spark, which has no such settings."""
    if _master(spark) is None:
        return {}
    try:
        # Unlike spark.conf, SET also looks in Hadoop's own configuration files.
        return {
            key: spark.sql(f"SET `{key.replace('`', '``')}`").collect()[0][1].strip().lower() for key in keys
        }
    except AnalysisException:
        return {}


def has_local_paths(spark: SparkSession) -> bool:
    """Whether a path with no scheme is on the local disk, and not on HDFS or an object store."""
    return settings_of(spark, ["fs.defaultFS"]).get("fs.defaultFS", "").startswith("file:")


def remember_session(spark: SparkSession | None) -> None:
    """Remember the session of the user's table, for the checks of case sensitivity and variables below."""
    _TABLE_SESSION.set(spark)


# Serverless Spark hides these two settings, so the functions try them out. Neither starts a job.


def is_case_sensitive() -> bool:
    spark = _TABLE_SESSION.get()
    return spark is not None and spark.range(0).drop("ID").columns == ["id"]


def substitutes_variables() -> bool:
    spark = _TABLE_SESSION.get()
    return spark is None or spark.range(0).selectExpr("id AS `a${spark_eval_unset}`").columns == ["a"]


def in_parallel(spark: SparkSession, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Run `action` on each item in threads.

    Tiny Spark jobs mostly wait for the filesystem, so they overlap well.
    """
    pool = ThreadPoolExecutor(max_workers=6)
    try:
        futures = [pool.submit(in_callers_job_group(spark, partial(action, item))) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def in_callers_job_group(spark: SparkSession, work: Callable[[], Answer]) -> Callable[[], Answer]:
    """Wrap `work` for another thread, with this thread's job group and tags, so that Cancel reaches
    its jobs.
    """
    inherit: Any = pyspark.inheritable_thread_target
    try:
        return inherit(spark)(work)
    except (AssertionError, TypeError):  # PySpark 3.5 takes no session here
        return partial(_with_tags, spark, set(spark.getTags()), work) if is_connect(spark) else inherit(work)


def _with_tags(spark: SparkSession, tags: Iterable[str], work: Callable[[], Answer]) -> Answer:
    for tag in tags:
        spark.addTag(tag)
    return work()


def ship_worker_code() -> None:
    """Have the `workers` package pickled into each task, along with the packages of ours that it imports.

    The rest of spark-eval is left alone. Pickling by value is a setting of the whole process, and a user's
    own UDF that mentions `spark_eval.evaluate` must still pickle.
    """
    pending, shipped = {"spark_eval.workers"}, set()
    while pending:
        package = pending.pop()
        cloudpickle.register_pickle_by_value(sys.modules[package])
        shipped.add(package)
        modules = [module for name, module in list(sys.modules.items()) if name.startswith(f"{package}.")]
        imported = [value for module in modules for value in vars(module).values() if callable(value)]
        sources = {".".join(str(getattr(value, "__module__", "")).split(".")[:2]) for value in imported}
        pending |= {source for source in sources if source.startswith("spark_eval.")} - shipped
