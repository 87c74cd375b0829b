"""Comparing paths and URLs, and writing files on the driver's own disk."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import secrets
import tempfile
from pathlib import Path

from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError

_URL = re.compile(r"([a-z][a-z0-9+.-]+):(/.*)", re.IGNORECASE | re.DOTALL)
_PLAIN_SCHEMES = {"s3a": "s3", "s3n": "s3"}


def split_url(path: str) -> tuple[str, str] | None:
    """A URL's scheme in lower case, and the text after its colon. None for a plain path."""
    url = _URL.fullmatch(path)
    return None if url is None else (url[1].lower(), url[2])


def local_path(path: str) -> Path | None:
    """The path on this machine, or None for a URL of some other filesystem."""
    url = split_url(path)
    if url is None:
        return Path(os.path.expanduser(path))
    scheme, rest = url
    return Path("/" + rest.lstrip("/")) if scheme == "file" else None


def in_plain_scheme(url: str) -> str:
    """The URL with Hadoop's names for a filesystem, such as s3a, changed to the usual one."""
    scheme, _, rest = url.partition(":")
    return f"{_PLAIN_SCHEMES.get(scheme.lower(), scheme.lower())}:{rest}"


def canonical(path: str) -> str:
    """The path with links, dots and repeated slashes resolved, so that equal paths compare equal."""
    local = local_path(path)
    if local is not None:
        return Path(os.path.realpath(local)).as_posix()
    scheme, _, rest = in_plain_scheme(path).partition(":")
    return f"{scheme}:{posixpath.normpath('/' + rest.lstrip('/'))}"


def is_within(inner: str, outer: str) -> bool:
    """Whether `inner` is `outer` or lies below it."""
    return (canonical(inner).rstrip("/") + "/").startswith(canonical(outer).rstrip("/") + "/")


def refuse_writing_into(source: str | None, destination: str, what: str) -> None:
    if source is not None and is_within(destination, source):
        raise SparkEvalError(
            f"The {what} {without_credentials(destination)} is, or lies inside, "
            f"{without_credentials(source)}, which the job reads. Choose a path elsewhere."
        )


def escape_globs(path: str) -> str:
    """Escape a path for Spark's readers, which treat brackets and stars as a glob. Its writers do not."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def write_atomically(path: Path, text: str, what: str) -> None:
    """Write a file atomically, so that a reader finds the old file or the new one, and never a part."""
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
    """Try a small write in the folder, or in its nearest existing parent. It leaves no file behind."""
    try:
        nearest = next(
            candidate for candidate in (folder.absolute(), *folder.absolute().parents) if candidate.exists()
        )
        with tempfile.TemporaryFile(dir=nearest, prefix=".", buffering=0) as probe:
            probe.write(b"probe")
    except OSError as error:
        raise cannot_write(what, folder, error) from None


def driver_file(path: str, what: str) -> Path:
    """The local file that `path` names, with links followed. `what` names the file in errors."""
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
    """Like `driver_file`, with a check that the driver may write there. Call it before heavy work."""
    file = driver_file(path, what)
    require_writable(file.parent, what)
    return file
