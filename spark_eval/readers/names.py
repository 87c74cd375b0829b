"""Matching the names that a user asked for to those in a header."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

from spark_eval.spark.columns import name_folding

_INVISIBLE = re.compile("[\ufeff\u200b\0]")


def tidy(name: str) -> str:
    return " ".join(_INVISIBLE.sub("", name).split())


def loose(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub("[ _]", "", tidy(unicodedata.normalize("NFKC", name)).casefold())


def matches(name: str, names: Sequence[str]) -> list[str]:
    """The names that this one stands for, by the strictest comparison that finds any."""
    for form in (str, lambda text: tidy(text).casefold(), loose):
        if found := [other for other in names if form(other) == form(name)]:
            return found
    return []


def distinct(header: Iterable[str]) -> tuple[list[str], frozenset[str]]:
    """A name for each column that Spark can tell from the others, and the names that were repeated."""
    names = [tidy(cell) or f"_c{index}" for index, cell in enumerate(header)]
    fold = name_folding(names)
    taken = set(map(fold, names))
    first: dict[str, str] = {}
    repeated = set()
    for index, name in enumerate(names):
        if fold(name) not in first:
            first[fold(name)] = name
            continue
        repeated.add(first[fold(name)])
        while fold(names[index]) in taken:
            names[index] += f"_{index}"
        taken.add(fold(names[index]))
    return names, frozenset(repeated)
