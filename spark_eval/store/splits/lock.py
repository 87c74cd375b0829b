"""A lock for one writer at a time in a folder, built on nothing but Spark's reads and writes.

A writer leaves a ticket, and goes ahead only if it then sees no other. If two do so at once, at least one
sees the other's ticket and waits. A killed writer's ticket expires with its process, if that ran on this
machine, and otherwise with its lease.
"""

from __future__ import annotations

import hashlib
import os
import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

from spark_eval.spark.progress import stage
from spark_eval.store.files import SparkFiles, StoreError, back_off

WRITERS = "_writers"
_TICKET = re.compile(rf"/({WRITERS}/(?P<until>\d+)-(?P<host>\w+)-(?P<process>\d+)-\w+)/")


@dataclass(frozen=True)
class FolderLock:
    """One writer's ticket for a folder."""

    files: SparkFiles
    ticket: str

    @property
    def is_held(self) -> bool:
        """False once the lease has run out and another writer has taken over."""
        return list(_tickets(self.files)) == [self.ticket]


@contextmanager
def locked(files: SparkFiles, lease_seconds: float) -> Iterator[FolderLock]:
    for round_ in count():
        if not any(_tickets(files).values()):
            ticket = (
                f"{WRITERS}/{int(time.time() + lease_seconds)}-{_host()}-{os.getpid()}-{secrets.token_hex(4)}"
            )
            files.write_text("A split job is writing.", ticket)
            others = {name: is_live for name, is_live in _tickets(files).items() if name != ticket}
            if not any(others.values()):
                break
            files.clear(ticket)
        if not round_:
            stage(f"Waiting for another job that writes to {files.root}")
        back_off(min(round_, 3))
    try:
        files.each(files.clear, others)
        yield FolderLock(files, ticket)
    finally:
        with suppress(StoreError):  # It ends with its lease anyway, and must not hide the job's own error.
            files.clear(ticket)


def _tickets(files: SparkFiles) -> dict[str, bool]:
    """Each ticket's folder, and whether its writer may still be running."""
    matches = filter(None, map(_TICKET.search, files.below(WRITERS)))
    return {
        ticket[1]: time.time() < int(ticket["until"])
        and (ticket["host"] != _host() or _is_running(int(ticket["process"])))
        for ticket in matches
    }


def _host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:12]


def _is_running(process: int) -> bool:
    if os.name != "posix":  # On Windows, os.kill ends the process whatever the signal.
        return True
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # It is another user's.
        pass
    return True
