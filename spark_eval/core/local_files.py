"""Files on the driver's own disk."""

from __future__ import annotations

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.paths import local_path


def write_whole(path: Path, text: str, what: str) -> None:
    """Through a draft, so that a reader finds the old file or the new one, never a part."""
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode("utf-8", "xmlcharrefreplace"))
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise cannot_write(what, path, error) from None


def cannot_write(what: str, path: Path, error: OSError) -> SparkEvalError:
    return SparkEvalError(
        f"Cannot write the {what} to {path}: {error.strerror}. "
        "Choose a folder that you may write to, with space."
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
    """The file that the driver is to write, with links followed."""
    local = local_path(path)
    if local is None:
        raise SparkEvalError(
            f"Cannot write the {what} to {without_credentials(path)}: it is written by the driver. "
            "Give a path on the driver's disk (on Databricks, under /Volumes)."
        )
    file = Path(os.path.realpath(local))
    if path.endswith(("/", os.sep)) or (os.path.exists(file) and not os.path.isfile(file)):
        raise SparkEvalError(f"The {what} {path} is a folder or a device. Give the name of a plain file.")
    return file


def writable_file(path: str, what: str) -> Path:
    """The same before heavy work, with a check that the driver may write there."""
    file = driver_file(path, what)
    require_writable(file.parent, what)
    return file
