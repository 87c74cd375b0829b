import io
import logging
import sys
import time
from types import SimpleNamespace

import pytest

from spark_eval.cli import session
from spark_eval.cli.console import Console
from spark_eval.spark import progress
from spark_eval.spark.progress import begin_pass, with_progress


class Terminal(io.StringIO):
    def isatty(self):
        return True

    @property
    def lines(self):
        """What is on the screen, where a carriage return starts a line over."""
        lines = []
        for written in self.getvalue().split("\n"):
            line = ""
            for part in written.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return lines


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.now)
    monkeypatch.setattr(progress, "TICK_SECONDS", 0.005)
    monkeypatch.setattr(progress, "_spark_draws_a_bar", lambda: False)
    return clock


def on(monkeypatch, stream, name="stderr"):
    monkeypatch.setattr(sys, name, stream)
    return stream


@with_progress
def work(clock, screen):
    """Gives the screen as it is in each pass. They begin at 0, 65 and 3,700 seconds."""
    seen = []

    for clock.now, name in ((0, "Counting"), (65, "Sampling"), (3700, "Sorting")):
        begin_pass(name)
        seen.append(getattr(screen, "lines", None))
    return seen


SHOWN = [[""], ["se.work: Sampling (pass 2), 01:05"], ["se.work: Sorting (pass 3), 1:01:40"]]


def test_a_terminal_shows_the_pass_and_the_time_once_a_call_is_long(monkeypatch, clock):
    screen = on(monkeypatch, Terminal())
    assert work(clock, screen) == SHOWN
    assert screen.lines == [""]


def test_a_notebook_shows_the_same(monkeypatch, clock):
    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    )
    errors = on(monkeypatch, io.StringIO())
    assert work(clock, on(monkeypatch, Terminal(), "stdout")) == SHOWN
    assert errors.getvalue() == ""


def test_a_log_gets_nothing(monkeypatch, clock):
    log = on(monkeypatch, io.StringIO())
    monkeypatch.setattr(sys, "stdout", log)
    work(clock, log)
    assert log.getvalue() == ""


@pytest.mark.parametrize("level", [logging.INFO, logging.WARNING])
def test_a_level_on_the_logger_turns_the_line_off(monkeypatch, clock, caplog, level):
    screen = on(monkeypatch, Terminal())
    with caplog.at_level(level, "spark_eval"):
        work(clock, screen)
    assert screen.getvalue() == ""
    assert caplog.messages[-1:] == (["Sorting (pass 3)"] if level == logging.INFO else [])


def test_the_line_goes_below_sparks_own_bar(monkeypatch, clock):
    monkeypatch.setattr(progress, "_spark_draws_a_bar", lambda: True)
    screen = on(monkeypatch, Terminal())
    work(clock, screen)
    down, up = "\n", "\x1b[A"
    assert f"{down}\r{SHOWN[1][0]}{up}" in screen.getvalue()
    assert screen.getvalue().count(down) == screen.getvalue().count(up)


def test_the_clock_runs_within_a_pass_and_an_error_clears_it(monkeypatch, clock):
    screen = on(monkeypatch, Terminal())

    @with_progress
    def fail():
        begin_pass("Counting")
        clock.now, deadline = 7, time.monotonic() + 30
        while screen.lines == [""] and time.monotonic() < deadline:
            time.sleep(0.005)
        raise ValueError(screen.lines[0])

    with pytest.raises(ValueError, match=r"^se.fail: Counting \(pass 1\), 00:07$"):
        fail()
    assert screen.lines == [""]


def test_a_command_shows_its_stage_until_it_has_something_to_say(monkeypatch, clock):
    screen, console = on(monkeypatch, Terminal()), Console()
    with console.listening():
        assert work(clock, screen)[1] == ["Sampling (pass 2), 01:05"]
        console.tell("Done")
    assert screen.lines == ["Done", ""]


def test_the_work_outlives_its_terminal(monkeypatch, clock):
    screen = on(monkeypatch, Terminal())

    @with_progress
    def log_out():
        clock.now = 7
        begin_pass("Counting")
        screen.close()
        begin_pass("Sorting")
        return "done"

    assert log_out() == log_out() == "done"


def test_a_failed_start_shows_sparks_log_without_our_line():
    error = session._failed_start("Unknown master\n" + "\rStarting Spark, 0:03\r" * 20)
    assert str(error).endswith("log:\nUnknown master")
