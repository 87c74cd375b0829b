"""Processes that a test starts, watches and kills. Linux only, since it reads /proc."""

import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

PATIENCE_SECONDS = 400


class Process:
    """Leads a process group of its own. Its output comes through a pipe, which no file-size limit stops."""

    def __init__(self, command, folder, environment):
        self.folder = folder
        self._popen = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env={name: str(value) for name, value in environment.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self.pid, self._lines = self._popen.pid, []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self._popen.stdout as output:
            for line in output:
                self._lines.append(line)

    @property
    def log(self):
        return "".join(self._lines)

    def reaches(self, condition):
        """Wait until the condition holds, or else until the process ends."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._popen.poll() is None and not condition():
            if time.monotonic() > deadline:
                pytest.fail(f"Gave up waiting for {self._popen.args}:\n{self.log[-10000:]}")
            time.sleep(0.02)
        return self._popen.poll() is None

    def wait_for(self, condition):
        if not self.reaches(condition):
            self._reader.join(10)
            pytest.fail(f"{self._popen.args} ended too soon:\n{self.log[-10000:]}")

    def ends_with(self, status):
        """Gives all that it printed."""
        self.reaches(lambda: False)
        self._reader.join(PATIENCE_SECONDS)
        assert self._popen.returncode == status, self.log[-10000:]
        return self.log

    def kill(self):
        """The whole group at one blow, and then Python workers, which make groups of their own."""
        if self._popen.poll() is None:
            members = family(self.pid)
            os.killpg(self.pid, signal.SIGKILL)
            kill_all(members)
            self._popen.wait()


def family(pid):
    """The process and its descendants, parents first."""
    parents = {int(entry.name): _status(entry)[1] for entry in Path("/proc").glob("[0-9]*")}
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


def command_line(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
    return ""


def kill_all(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for pid in pids:
        _wait_for_threads(pid, "ZX")


@contextmanager
def frozen(pid):
    """Meanwhile, the files that the process writes are exactly as a kill would leave them."""
    os.kill(pid, signal.SIGSTOP)
    try:
        _wait_for_threads(pid, "TZX")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def _wait_for_threads(pid, states):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while any(_status(thread)[0] not in states for thread in _threads(pid)):
        assert time.monotonic() < deadline, f"Process {pid} did not heed a signal"
        time.sleep(0.001)


def _threads(pid):
    with suppress(OSError):
        return list(Path(f"/proc/{pid}/task").iterdir())
    return []


def _status(entry):
    """Its state and its parent. X is the state of the dead."""
    with suppress(OSError, ValueError):
        state, parent, *_ = (entry / "stat").read_text(errors="replace").rpartition(")")[2].split()
        return state, int(parent)
    return "X", None
