"""Paths and URLs: which are on this machine, and which lie within which."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path

from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError

_URL = re.compile(r"([a-z][a-z0-9+.-]+):(/.*)", re.IGNORECASE | re.DOTALL)
_PLAIN_SCHEMES = {"s3a": "s3", "s3n": "s3"}


def split_url(path: str) -> tuple[str, str] | None:
    """A URL's scheme in small letters, and what follows its colon. None for a plain path."""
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
    """One spelling of a path, whatever links, dots and slashes it holds."""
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


def without_globs(path: str) -> str:
    """The path for Spark's readers, which take brackets and stars for a pattern. Its writers do not."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)
