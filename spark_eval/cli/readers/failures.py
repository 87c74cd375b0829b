"""Spark's exceptions as one sentence, with no Java in it."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

SPARK_ERRORS = (PySparkException, Py4JJavaError)

_TRACE_LOGGERS = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")
_JAVA_CLASS = re.compile(r"\(?(?:[a-z]\w*\.){2,}[\w$]*(?:Exception|Error)\b\)?:? ?")
_NOISE = re.compile(r"^.*Lost task .*?\): |\[[A-Z_.\d]+\] ?| ?SQLSTATE: \w+|;? line \d+ pos \d+;?")
# Faults of the cluster, which no change to the input would mend.
_NOT_THE_INPUT = re.compile(
    r"OutOfMemoryError|ExecutorLostFailure|SparkContext (?:was|has been) shut ?down|stopped SparkContext"
    r"|No space left on device|StatusCode\.UNAVAILABLE|Job \d+ cancelled"
)


def is_about_input(error: Exception) -> bool:
    return not _NOT_THE_INPUT.search(str(error))


def is_missing_path(error: Exception) -> bool:
    return "PATH_NOT_FOUND" in str(error)


def cause(error: Exception) -> str:
    """The first line of the deepest cause."""
    lines = [line for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    causes = [line.partition(": ")[2] for line in lines if line.startswith(("Caused by: ", ": "))]
    sentences = [_JAVA_CLASS.sub("", _NOISE.sub("", line)).strip(" .:;") for line in [lines[0], *causes]]
    return next((sentence for sentence in reversed(sentences) if sentence), lines[0]) + "."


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
