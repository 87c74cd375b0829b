"""Formatting numbers and lists of names for messages and views."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Mapping, Sequence

from spark_eval.base.values import is_close


def format_number(value: float, digits: int = 4) -> str:
    """Format with `digits` significant digits, but never round away whole digits: 0.9243, 80 or 1,500."""
    whole_digits = len(f"{abs(value):.0f}") if math.isfinite(value) and abs(value) < 1e15 else 0
    return f"{value + 0.0:,.{max(digits, whole_digits)}g}"


def rounded_up(bound: float) -> str:
    """Format an error bound, rounded up to two digits and to at least a millionth."""
    bound = max(bound, 1e-6)
    step = 10.0 ** (math.floor(math.log10(bound)) - 1)
    return f"{math.ceil(bound / step - 1e-9) * step:.7f}".rstrip("0").rstrip(".")


def format_distinct(value: float, other: float) -> tuple[str, str]:
    """Format two numbers with enough digits to show that they differ, if they do."""
    digits = 4
    while (
        not is_close(value, other)
        and digits < 17
        and format_number(value, digits) == format_number(other, digits)
    ):
        digits += 1
    return format_number(value, digits), format_number(other, digits)


def format_interval(lower: float, upper: float) -> str:
    """Format an interval as "0.1 to 0.2"."""
    return " to ".join(format_distinct(lower, upper))


def join_and(names: Sequence[str]) -> str:
    """Join names as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def join_few(listed: list[str], most: int = 3) -> str:
    """Join at most `most` names, as in "a, b and 5 more"."""
    return join_and(
        listed if len(listed) <= most else [*listed[: most - 1], f"{len(listed) - most + 1:,} more"]
    )


def dropped_rows(dropped: Mapping[str, int], units: str) -> list[str]:
    """A note on the rows that were dropped, or no note if none were. `dropped` counts them by cause."""
    causes = [f"{count:,} for {cause}" for cause, count in dropped.items() if count]
    return [f"{units.capitalize()} were dropped: {join_and(causes)}."] if causes else []


def join_words(*parts: str) -> str:
    """Join the parts that are not empty with spaces."""
    return " ".join(filter(None, parts))


def text_if(condition: object, text: str) -> str:
    """The text if the condition is true, and otherwise ""."""
    return text if condition else ""


def format_confidence(confidence: float) -> str:
    return f"{confidence * 100:g}%"


def in_parentheses(text: str) -> str:
    """ " (text)", or "" for an empty text."""
    return text_if(text, f" ({text})")


def display_width(text: str) -> int:
    """The terminal columns that a text takes. East Asian characters take two."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
