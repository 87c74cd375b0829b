"""What a command says: results on stdout, and everything else, without credentials, on stderr."""

from __future__ import annotations

import logging
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TextIO

from spark_eval.core import progress
from spark_eval.core.errors import SparkEvalWarning, printable_lines
from spark_eval.core.spark_errors import without_logged_traces
from spark_eval.core.status_line import StatusLine, write_in_any_encoding
from spark_eval.readers import InputSource, redact

_JVM_FRAME = re.compile(r"^\s+(at [\w$./<>]+\(.*|\.\.\. \d+ more)\n?", re.MULTILINE)


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.sources: list[InputSource] = []
        """The sources whose credentials are kept out of everything said."""
        self.verbose = False
        self._line: StatusLine | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Show stages and warnings. The process is left as it was found, since it may be a notebook's."""
        with ExitStack() as undo:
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
            if sys.stderr.isatty():
                self._line = undo.enter_context(closing(StatusLine(sys.stderr)))
            yield

    def emit(self, record: logging.LogRecord) -> None:
        """A terminal shows only the current stage, with the time so far. A log gets a line for each."""
        if self._line and not self.verbose:
            self._line.show(redact(record.getMessage(), self.sources))
        else:
            self.tell(f"{record.getMessage()}...")

    def show(self, text: str) -> None:
        """Results, as they are: hiding a password such as 1 in them would garble the figures."""
        self._write(sys.stdout, text + "\n")

    def tell(self, text: str) -> None:
        self._write(sys.stderr, redact(text, self.sources) + "\n")

    def failure(self, error: BaseException) -> None:
        trace = "".join(traceback.format_exception(error))
        self.tell((trace if self.verbose else _JVM_FRAME.sub("", trace)).rstrip())

    def _warning(self, message: Warning | str, *_: Any, **__: Any) -> None:
        self.tell(f"Warning: {message}")

    def _write(self, stream: TextIO, text: str) -> None:
        if self._line:
            self._line.clear()
        write_in_any_encoding(stream, printable_lines(text))
