"""Texts that differ to a computer, and hardly to a reader."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from spark_eval.core.errors import counted
from spark_eval.core.values import as_number
from spark_eval.core.wording import series

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_MOST_SHOWN = 3


def look_alike_note(subject: str, kept_as: str, texts: Iterable[str | None]) -> str | None:
    """Texts look alike that differ only in case, spaces, quotes, a last stop, Unicode form, or in how they
    spell a number.
    """
    by_look: dict[str | Decimal, list[str]] = {}
    for text in dict.fromkeys(texts):
        if text is not None:
            by_look.setdefault(_look(text), []).append(text)
    alike = [group for group in by_look.values() if len(group) > 1]
    if not alike:
        return None
    shown = [series(_told_apart(group[:4])) for group in alike[:_MOST_SHOWN]]
    if len(alike) > _MOST_SHOWN:
        shown.append(f"and {counted(len(alike) - _MOST_SHOWN, 'more set')}")
    return (
        f"{subject} has values that look alike, and are kept apart as {kept_as}: {'; '.join(shown)}. "
        "If they mean the same, give them one spelling first, as with lower() and trim()."
    )


def _look(text: str) -> str | Decimal:
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    # Other signs carry meaning, as in A+, C# and <18.
    plain = " ".join(text.casefold().split()).strip("'\"").rstrip(".,; ") or text.strip()
    number = as_number(plain) if plain[-1:].isdigit() and "e" not in plain and "_" not in plain else None
    return plain if number is None else number


def _told_apart(texts: list[str]) -> list[str]:
    """Two Unicode forms of one name print alike, so they are shown with their code points."""
    print_alike = len({unicodedata.normalize("NFC", text) for text in texts}) < len(texts)
    return list(map(ascii if print_alike else repr, texts))
