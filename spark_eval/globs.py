"""Brackets and stars in a path are letters when Spark writes, but a pattern when it reads."""

import re


def without_globs(path: str) -> str:
    """The path as Spark's readers must be given it."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)
