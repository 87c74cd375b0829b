"""Checks on where a job writes, made before its heavy work, and writes to the driver's own disk."""

from __future__ import annotations

import os
import posixpath
import re
import tempfile
from pathlib import Path

from spark_eval.cli.readers import redact
from spark_eval.errors import SparkEvalError
from spark_eval.local_files import cannot_write

_URL = re.compile(r"([a-z][a-z0-9+.-]+):(/.*)", re.IGNORECASE | re.DOTALL)


def local_path(path: str) -> Path | None:
    """The path on this machine, or None for a URL of some other filesystem."""
    url = _URL.fullmatch(path)
    if url is None:
        return Path(path).expanduser()
    return Path("/" + url[2].lstrip("/")) if url[1].lower() == "file" else None


def canonical(path: str) -> str:
    """One spelling of a path, whatever links, dots and slashes it holds."""
    local = local_path(path)
    if local is not None:
        return Path(os.path.realpath(local)).as_posix()
    scheme, _, rest = path.partition(":")
    return f"{re.sub('^s3[an]$', 's3', scheme.lower())}:{posixpath.normpath('/' + rest.lstrip('/'))}"


def is_within(inner: str, outer: str) -> bool:
    """Whether `inner` is `outer` or lies below it."""
    return (canonical(inner).rstrip("/") + "/").startswith(canonical(outer).rstrip("/") + "/")


def refuse_writing_into(source: str | None, destination: str, what: str) -> None:
    if source is not None and is_within(destination, source):
        raise SparkEvalError(
            f"The {what} {redact(destination, [])} is, or lies inside, {redact(source, [])}, "
            "which the job reads. Choose a path elsewhere."
        )


def require_writable(folder: Path, what: str) -> None:
    """Try a small write in the folder, or in the nearest one above it that exists. Nothing stays behind."""
    try:
        nearest = next(found for found in (folder.absolute(), *folder.absolute().parents) if found.exists())
        with tempfile.TemporaryFile(dir=nearest, prefix=".", buffering=0) as probe:
            probe.write(b"probe")
    except OSError as error:
        raise cannot_write(what, folder, error) from None


def driver_file(path: str, what: str) -> Path:
    """A file that the driver will write itself, after checking that it can."""
    local = local_path(path)
    if local is None:
        raise SparkEvalError(
            f"The {what} is written by the driver, so give a path on its disk "
            f"(on Databricks, under /Volumes), not {redact(path, [])}."
        )
    if os.path.exists(local) and not os.path.isfile(local):
        raise SparkEvalError(f"The {what} {path} is a folder or a device. Give the name of a plain file.")
    local = local.resolve() if os.path.islink(local) else local
    require_writable(local.parent, what)
    return local
