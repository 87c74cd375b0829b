"""What a command says: results on stdout, and everything else, without credentials, on stderr."""

from __future__ import annotations

import logging
import re
import shutil
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from spark_eval.core import progress
from spark_eval.core.errors import SparkEvalWarning
from spark_eval.core.spark_errors import without_logged_traces
from spark_eval.readers import InputSource, redact

_JVM_FRAME = re.compile(r"^\s+(at [\w$./<>]+\(.*|\.\.\. \d+ more)\n?", re.MULTILINE)
_CLEAR_LINE = "\r\x1b[K"


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.sources: list[InputSource] = []
        """The sources whose credentials are kept out of everything said."""
        self.verbose = False
        self._stage_showing = False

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
            undo.callback(self._clear_stage)
            yield

    def emit(self, record: logging.LogRecord) -> None:
        """A terminal shows only the current stage. A log gets a line for each."""
        text = f"{record.getMessage()}..."
        if sys.stderr.isatty() and not self.verbose:
            self._write(sys.stderr, redact(text, self.sources)[: shutil.get_terminal_size().columns - 1])
            self._stage_showing = True
        else:
            self.tell(text)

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
        self._clear_stage()
        encoding = getattr(stream, "encoding", None) or "utf-8"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()

    def _clear_stage(self) -> None:
        if self._stage_showing:
            self._stage_showing = False
            sys.stderr.write(_CLEAR_LINE)
            sys.stderr.flush()
