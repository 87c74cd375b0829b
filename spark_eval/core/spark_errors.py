"""Spark's exceptions as one sentence, with no Java in it."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pyspark.errors import PySparkException

from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError

try:
    from py4j.protocol import Py4JJavaError
except ImportError:  # The client of Spark Connect comes without py4j.
    Py4JJavaError = PySparkException

SPARK_ERRORS = (PySparkException, Py4JJavaError)

_LONGEST_CAUSE = 500
_TRACE_LOGGERS = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")
_JAVA_CLASS = re.compile(r"\(?(?:[a-z]\w*\.){2,}[\w$]*(?:Exception|Error)\b\)?:? ?")
_NOISE = re.compile(r"^.*Lost task .*?\): |\[[A-Z_.\d]+\] ?| ?SQLSTATE: \w+|;? line \d+ pos \d+;?")
# Faults of the cluster, which no change to the input would fix.
_NOT_THE_INPUT = re.compile(
    r"OutOfMemoryError|ExecutorLostFailure|SparkContext (?:was|has been) shut ?down|stopped SparkContext"
    r"|No space left on device|StatusCode\.UNAVAILABLE|Job \d+ cancelled"
)
_OF_A_VALUE = re.compile(
    "(NumberFormat|Arithmetic|DateTime|IndexOutOfBounds|PatternSyntax|SparkRuntime)Exception|USER_RAISED"
    "|java.lang.RuntimeException"
)
# What each of Spark's own caps says when it is reached, and the fix.
_CAPS = {
    r"spark\.driver\.maxResultSize": "Raise spark.driver.maxResultSize",
    r"spark\.rpc\.message\.maxSize": "Raise spark.rpc.message.maxSize",
    r"gRPC message exceeds maximum size|message larger than max": (
        "Raise spark.connect.grpc.maxInboundMessageSize on the server"
    ),
    r"spark\.kryoserializer\.buffer\.max": "Raise spark.kryoserializer.buffer.max",
    r"OutOfMemoryError": "Raise spark.driver.memory, or on a cluster perhaps spark.executor.memory",
}


def is_about_a_value(error: Exception) -> bool:
    """Whether an expression failed on some row."""
    return bool(_OF_A_VALUE.search(f"{type(error).__name__} {error}"))


def is_about_input(error: Exception) -> bool:
    return not _NOT_THE_INPUT.search(str(error))


def is_cancelled(error: Exception) -> bool:
    """Whoever cancelled wants no retry, and no other job in its place."""
    return bool(re.search(r"Job \d+ cancelled(?! because SparkContext)|OPERATION_CANCELED", str(error)))


def is_missing_path(error: Exception) -> bool:
    return "PATH_NOT_FOUND" in str(error)


def fix_for_cap(error: Exception) -> str | None:
    """The setting to raise, if the error is that one of Spark's caps on size was reached."""
    text = str(error)
    return next((fix for sign, fix in _CAPS.items() if re.search(sign, text)), None)


@contextmanager
def naming_spark_caps() -> Iterator[None]:
    """Around work that brings much to the driver."""
    try:
        yield
    except Exception as error:  # An Arrow stream passes Spark's error on as a plain one.
        fix = None if isinstance(error, SparkEvalError) else fix_for_cap(error)
        if fix is None:
            raise
        raise SparkEvalError(
            f"The work is more than Spark's settings allow: {cause(error)} {fix}, or ask for less at a time."
        ) from None


def cause(error: Exception, secrets: Iterable[str] = ()) -> str:
    """The first line of the deepest cause, as a sentence without credentials."""
    # Hidden first, since cutting the text could leave part of a credential that no longer matches.
    text = without_credentials(str(error), secrets)
    lines = [line for line in text.splitlines() if line.strip()] or [type(error).__name__]
    causes = [line.partition(": ")[2] for line in lines if line.startswith(("Caused by: ", ": "))]
    sentences = [_JAVA_CLASS.sub("", _NOISE.sub("", line)).strip(" .:;") for line in [lines[0], *causes]]
    deepest = next((sentence for sentence in reversed(sentences) if sentence), lines[0])
    return deepest[:_LONGEST_CAUSE] + "."


@contextmanager
def without_logged_traces() -> Iterator[None]:
    """PySpark 4 logs a query's Java trace, credentials and all, even when the exception is caught."""

    def nothing(_: logging.LogRecord) -> bool:
        return False

    try:
        from pyspark.logger import PySparkLogger
    except ImportError:
        loggers = []
    else:
        loggers = [PySparkLogger.getLogger(name) for name in _TRACE_LOGGERS]
    for logger in loggers:
        logger.addFilter(nothing)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(nothing)
