"""Checks of the arguments that users pass, and looking up the names that they give."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from spark_eval.base.errors import SparkEvalError, counted, listing, unknown
from spark_eval.base.values import as_number, matching_texts
from spark_eval.base.wording import join_and


def whole_number(keyword: str, value: object, least: int | None = None, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise SparkEvalError(f"{keyword} must be a whole number, not {value!r}.")
    if least is not None and int(value) < least:
        raise SparkEvalError(f"{keyword} must be at least {least:,}, not {value}.")
    if most is not None and int(value) > most:
        raise SparkEvalError(f"{keyword} must be at most {most:,}, not {int(value):,}.")
    return int(value)


def require_number(value: Any, keyword: str, at_least: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal) or not math.isfinite(value):
        raise SparkEvalError(f"{keyword} must be a finite number, not {value!r}.")
    if float(value) < at_least:
        raise SparkEvalError(f"{keyword} must be at least {at_least:g}, not {value!r}.")
    return float(value)


def require_min_support(value: Any) -> int:
    if not require_number(value, "min_support", 0).is_integer():
        raise SparkEvalError(f"min_support must be a whole number, not {value!r}.")
    return int(value)


def require_texts(**given: object) -> None:
    """Check keywords that are text or None."""
    for keyword, value in given.items():
        if not isinstance(value, str | None):
            raise SparkEvalError(f"{keyword} must be text, not {value!r}.")


def require_flag(value: Any, keyword: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SparkEvalError(f"{keyword} must be true or false, not {value!r}.")
    return bool(value)


_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_MAX_LOOK_ALIKES_SHOWN = 3


def position_of(name: object, known: Sequence[str]) -> int | None:
    """The index of the one entry that matches `name` by spelling or by number, or else None."""
    matches = matching_texts(name, known)
    return known.index(str(matches[0])) if len(matches) == 1 else None


def find_name(kind: str, name: object, known: Sequence[str], keyword: str | None = None) -> str:
    """The entry of `known` that `name` refers to. `keyword` is the argument to blame in the error."""
    position = position_of(name, known)
    if position is None:
        error = unknown(kind, name, known)
        raise error if keyword is None else SparkEvalError(f"{keyword} names an unknown {kind}. {error}")
    return known[position]


def one_of(kind: str, name: object, known: Sequence[str], keyword: str | None = None) -> str:
    """Like `find_name`, but `name` may be None if there is only one entry."""
    if name is not None:
        return find_name(kind, name, known)
    if len(known) != 1:
        raise SparkEvalError(f"Say which {kind} with {keyword or kind}=: one of {listing(known, 30)}.")
    return known[0]


def spelled_as(name: str, known: Iterable[str]) -> str | None:
    """The known name that equals `name`, ignoring case if need be. None if there is not exactly one."""
    names = list(known)
    alike = [name] if name in names else [other for other in names if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def natural_order(text: str) -> list[Any]:
    """A sort key that puts `fold 2` before `fold 10`."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [[int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], text]


def look_alike_groups(texts: Iterable[str | None]) -> list[list[str]]:
    """Texts look alike if they differ only in case, spaces, quotes, final punctuation, Unicode form, or in
    how they spell a number.
    """
    by_normalized: dict[str | Decimal, list[str]] = {}
    for text in dict.fromkeys(texts):
        if text is not None:
            by_normalized.setdefault(_normalized(text), []).append(text)
    return [group for group in by_normalized.values() if len(group) > 1]


def look_alike_note(subject: str, kept_as: str, texts: Iterable[str | None]) -> str | None:
    """A warning if some of the texts look alike, or else None."""
    alike = look_alike_groups(texts)
    if not alike:
        return None
    shown = list(map(listed_distinguishably, alike[:_MAX_LOOK_ALIKES_SHOWN]))
    if len(alike) > _MAX_LOOK_ALIKES_SHOWN:
        shown.append(f"and {counted(len(alike) - _MAX_LOOK_ALIKES_SHOWN, 'more set')}")
    return (
        f"{subject} has values that look alike, and are kept apart as {kept_as}: {'; '.join(shown)}. "
        "If they mean the same, give them one spelling first, as with lower() and trim()."
    )


def _normalized(text: str) -> str | Decimal:
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    # Other punctuation carries meaning, as in A+, C# and <18.
    plain = " ".join(text.casefold().split()).strip("'\"").rstrip(".,; ") or text.strip()
    number = as_number(plain) if plain[-1:].isdigit() and "e" not in plain and "_" not in plain else None
    return plain if number is None else number


def listed_distinguishably(texts: list[str]) -> str:
    """A few of the texts, for a message. Unicode forms that print alike show their code points."""
    print_alike = len({unicodedata.normalize("NFC", text) for text in texts}) < len(texts)
    return join_and(list(map(ascii if print_alike else repr, texts[:4])))
