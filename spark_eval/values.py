"""Classes and slice values are text in result tables. This is how a Python value finds its text."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from numbers import Real

import numpy as np


def as_text(value: object) -> str:
    """A value as Spark writes it when it casts to text."""
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def as_number(value: object) -> Decimal | None:
    """The number that a value stands for, if any: true, 1, 1.0 and '1' are all 1."""
    text = as_text(value).strip().lower()
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def matching_texts(value: object, texts: Iterable[str | None]) -> list[str | None]:
    """The texts that a user's value names: its own spelling, or else those of equal value."""
    known = list(dict.fromkeys(texts))
    spelled = None if value is None else as_text(value)
    if spelled in known:
        return [spelled]
    number = None if value is None else as_number(value)
    return [] if number is None else [t for t in known if t is not None and as_number(t) == number]


def is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
