"""Finding what a user names among the models, datasets, classes or metrics that there are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from spark_eval.core.errors import SparkEvalError, listing, unknown
from spark_eval.core.values import matching_texts


def position_of(name: object, known: Sequence[str]) -> int | None:
    """Where the one thing stands that this value names, by its spelling or else by its number."""
    matches = matching_texts(name, known)
    return known.index(str(matches[0])) if len(matches) == 1 else None


def find_name(kind: str, name: object, known: Sequence[str], keyword: str | None = None) -> str:
    """`keyword` is where the name was given, if the error should say so."""
    position = position_of(name, known)
    if position is None:
        error = unknown(kind, name, known)
        raise error if keyword is None else SparkEvalError(f"{keyword} names an unknown {kind}. {error}")
    return known[position]


def one_of(kind: str, name: object, known: Sequence[str], keyword: str | None = None) -> str:
    """As `find_name`, but where there is only one, it need not be named."""
    if name is not None:
        return find_name(kind, name, known)
    if len(known) != 1:
        raise SparkEvalError(f"Say which {kind} with {keyword or kind}=: one of {listing(known, 30)}.")
    return known[0]


def spelled_as(name: str, known: Iterable[str]) -> str | None:
    """The known name that a user means: as spelled, or else in another letter case."""
    names = list(known)
    alike = [name] if name in names else [other for other in names if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def natural_order(text: str) -> list[Any]:
    """Sorts `fold 2` before `fold 10`."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [[int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], text]
