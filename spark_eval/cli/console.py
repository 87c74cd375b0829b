"""A command's exit statuses and its output.

Results go to stdout, and the rest to stderr, with credentials hidden.
"""

from __future__ import annotations

import logging
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, TextIO

from spark_eval.base.errors import SparkEvalWarning, printable_lines
from spark_eval.readers.request import InputSource, redact
from spark_eval.spark import progress
from spark_eval.spark.exceptions import without_logged_traces
from spark_eval.spark.progress import status_line

_JVM_FRAME = re.compile(r"^\s+(at [\w$./<>]+\(.*|\.\.\. \d+ more)\n?", re.MULTILINE)
DONE = 0
FAILED = 1
BAD_INPUT = 2
NO_WINNER = UNHEALTHY = 3
INTERRUPTED = 130


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.sources: list[InputSource] = []
        """The sources whose credentials are hidden in all messages."""
        self.verbose = False
        self._line: Any = None  # the status line, in a terminal
        self._exit_stack = ExitStack()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Show stages and warnings. The process is restored afterwards, since it may be a notebook's."""
        with self._exit_stack as undo:
            undo.enter_context(warnings.catch_warnings())
            warnings.simplefilter("always", SparkEvalWarning)
            warnings.filterwarnings("ignore", message="PySpark does not yet fully support pandas")
            warnings.showwarning = self._warning
            logger = progress.logger
            undo.callback(logger.setLevel, logger.level)
            undo.callback(setattr, logger, "propagate", logger.propagate)
            undo.callback(logger.removeHandler, self)
            logger.setLevel(logging.INFO)
            logger.propagate = False
            logger.addHandler(self)
            undo.enter_context(without_logged_traces())
            yield

    def emit(self, record: logging.LogRecord) -> None:
        """A terminal shows only the current stage, with the time so far. A log gets a line for each."""
        text = redact(record.getMessage(), self.sources)
        if self._line is not None:
            self._line.set_description_str(text)
        elif sys.stderr.isatty() and not self.verbose:
            self._line = self._exit_stack.enter_context(status_line(sys.stderr, text))
        if self._line is None:
            self.tell(f"{text}...")

    def show(self, text: str) -> None:
        """Print results.

        Nothing is hidden in them, since hiding a password such as 1 would garble the figures.
        """
        self._write(sys.stdout, text + "\n")

    def tell(self, text: str) -> None:
        """Print a message that is not a result."""
        self._write(sys.stderr, redact(text, self.sources) + "\n")

    def failure(self, error: BaseException) -> None:
        trace = "".join(traceback.format_exception(error))
        self.tell((trace if self.verbose else _JVM_FRAME.sub("", trace)).rstrip())

    def _warning(self, message: Warning | str, *_: Any, **__: Any) -> None:
        self.tell(f"Warning: {message}")

    def _write(self, stream: TextIO, text: str) -> None:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        with nullcontext() if self._line is None else self._line.external_write_mode(stream):
            stream.write(printable_lines(text).encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()
