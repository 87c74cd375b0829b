"""Long calls announce their stages: on the `spark_eval` logger, and in a terminal or notebook."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from importlib.util import find_spec
from typing import Any, ParamSpec, TextIO, TypeVar

from pyspark.sql import SparkSession

from spark_eval.spark.sessions import is_connect

logger = logging.getLogger("spark_eval")
QUIET_SECONDS = 2.0
TICK_SECONDS = 1.0
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


@dataclass
class _Call:
    """The public function that is running. One that is called by another shares that one's name and line."""

    name: str
    line: Any
    passes: int = 0


_current: ContextVar[_Call | None] = ContextVar("spark_eval_call", default=None)


def with_progress(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Decorate a public function that may take long, so that its stages are shown."""

    @wraps(function)
    def with_line(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        outer, name = _current.get(), f"se.{function.__name__}"
        with nullcontext() if outer else status_line(_screen(), name, QUIET_SECONDS) as line:
            token = _current.set(_Call(outer.name, outer.line) if outer else _Call(name, line))
            try:
                return function(*arguments, **keywords)
            finally:
                _current.reset(token)

    return with_line


def stage(message: str) -> None:
    """Announce the next stage of the running call."""
    logger.info(message)
    if (call := _current.get()) and call.line is not None:
        call.line.set_description_str(f"{call.name}: {message}", refresh=False)
        call.line.update(0)


def begin_pass(message: str) -> None:
    """Announce a stage that reads the user's rows."""
    if call := _current.get():
        call.passes += 1
        message = f"{message} (pass {call.passes})"
    stage(message)


@contextmanager
def status_line(screen: TextIO | None, text: str = "", delay: float = 0) -> Iterator[Any]:
    """A tqdm line that shows a text and the time so far. None without a screen, or without tqdm."""
    if screen is None or find_spec("tqdm") is None:
        yield None
        return
    from tqdm import tqdm

    finished = threading.Event()
    # In a terminal, Spark's own progress bar takes the first line.
    position = int(screen is sys.stderr and _spark_draws_a_bar())
    layout = {"bar_format": "{desc}, {elapsed}", "dynamic_ncols": True, "position": position, "leave": False}
    with tqdm(desc=text, file=screen, delay=delay, miniters=0, mininterval=0, **layout) as line:

        def keep_the_clock_running() -> None:
            while not finished.wait(TICK_SECONDS):
                line.update(0)

        threading.Thread(target=keep_the_clock_running, name="spark-eval progress", daemon=True).start()
        try:
            yield line
        finally:
            finished.set()


def _screen() -> TextIO | None:
    """Where a person would see progress. None if nobody is watching, or if the logger was set up instead."""
    if logger.level != logging.NOTSET or logger.isEnabledFor(logging.INFO):
        return None
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return sys.stdout  # A notebook paints stderr red.
    with suppress(AttributeError, ValueError):  # stderr may be closed, or replaced by some other object.
        return sys.stderr if sys.stderr.isatty() else None
    return None


def _spark_draws_a_bar() -> bool:
    spark = SparkSession.getActiveSession()
    if spark is None or is_connect(spark):
        return False
    return str(spark.conf.get("spark.ui.showConsoleProgress", "false")).lower() == "true"
