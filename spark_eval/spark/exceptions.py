"""Classifying Spark's exceptions, and reducing each to one sentence with no Java trace."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pyspark.errors import PySparkException

from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError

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
_VALUE_ERRORS = re.compile(
    "(NumberFormat|Arithmetic|DateTime|IndexOutOfBounds|PatternSyntax|SparkRuntime)Exception|USER_RAISED"
    "|java.lang.RuntimeException"
)
# The message of each of Spark's size limits, and the fix.
_SIZE_LIMITS = {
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
    return bool(_VALUE_ERRORS.search(f"{type(error).__name__} {error}"))


def is_about_input(error: Exception) -> bool:
    return not _NOT_THE_INPUT.search(str(error))


def is_cancelled(error: Exception) -> bool:
    """Whether the user cancelled the job, in which case nothing should be retried."""
    return bool(re.search(r"Job \d+ cancelled(?! because SparkContext)|OPERATION_CANCELED", str(error)))


def is_missing_path(error: Exception) -> bool:
    return "PATH_NOT_FOUND" in str(error)


def fix_for_size_limit(error: Exception) -> str | None:
    """The setting to raise if the error comes from one of Spark's size limits, or else None."""
    text = str(error)
    return next((fix for sign, fix in _SIZE_LIMITS.items() if re.search(sign, text)), None)


@contextmanager
def explaining_size_limits() -> Iterator[None]:
    """Turn an error from one of Spark's size limits into one that names the setting to raise."""
    try:
        yield
    except Exception as error:  # An Arrow stream passes Spark's error on as a plain one.
        fix = None if isinstance(error, SparkEvalError) else fix_for_size_limit(error)
        if fix is None:
            raise
        raise SparkEvalError(
            f"The work is more than Spark's settings allow: {root_cause(error)} {fix}, or ask for less "
            f"at a time."
        ) from None


def root_cause(error: Exception, secrets: Iterable[str] = ()) -> str:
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
    """Silence PySpark 4, which logs a failed query's Java trace, with credentials, even if it is caught."""

    def drop_record(_: logging.LogRecord) -> bool:
        return False

    try:
        from pyspark.logger import PySparkLogger
    except ImportError:
        loggers = []
    else:
        loggers = [PySparkLogger.getLogger(name) for name in _TRACE_LOGGERS]
    for logger in loggers:
        logger.addFilter(drop_record)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop_record)
