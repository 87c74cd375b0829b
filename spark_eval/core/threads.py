"""Spark jobs from several threads, which stay in the caller's job group so that Cancel reaches them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import pyspark
from pyspark.sql import SparkSession

from spark_eval.core.sessions import is_connect

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_parallel(spark: SparkSession, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Tiny Spark jobs mostly wait for the driver and the filesystem, so they overlap well."""
    pool = ThreadPoolExecutor(max_workers=6)
    try:
        futures = [pool.submit(in_callers_job_group(spark, partial(action, item))) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def in_callers_job_group(spark: SparkSession, work: Callable[[], Answer]) -> Callable[[], Answer]:
    """The work, to be run in another thread with this one's job group and tags."""
    inherit: Any = pyspark.inheritable_thread_target
    try:
        return inherit(spark)(work)
    except (AssertionError, TypeError):  # PySpark 3.5 takes no session here
        return partial(_with_tags, spark, set(spark.getTags()), work) if is_connect(spark) else inherit(work)


def _with_tags(spark: SparkSession, tags: Iterable[str], work: Callable[[], Answer]) -> Answer:
    for tag in tags:
        spark.addTag(tag)
    return work()
