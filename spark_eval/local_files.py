"""Files on the driver's own disk."""

from __future__ import annotations

import contextlib
import secrets
from pathlib import Path

from spark_eval.errors import SparkEvalError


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
