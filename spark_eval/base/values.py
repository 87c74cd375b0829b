"""Converting Python values to text and to numbers, and comparing floats with a tolerance."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE = 1e-12  # relative: 0.1 + 0.2 is at the bound 0.3, not beyond it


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
    """The `texts` that a user's value refers to: its exact spelling, or else those of equal number."""
    known = list(dict.fromkeys(texts))
    spelled = None if value is None else as_text(value)
    if spelled in known:
        return [spelled]
    if spelled is not None and spelled.rstrip(" ") in known:  # as a char(n) pads it
        return [spelled.rstrip(" ")]
    number = None if value is None else as_number(value)
    return [] if number is None else [t for t in known if t is not None and as_number(t) == number]


def is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def optional_number(value: Any) -> float | None:
    """The value as a float, or None for None and NaN."""
    return None if value is None or math.isnan(value) else float(value)


def object_array(items: list[Any]) -> np.ndarray:
    """A 1-D object array of the items. `np.array` would turn tuples into a second dimension."""
    return np.fromiter(items, dtype=object, count=len(items))


def repeated(item: Any, shape: int | tuple[int, ...]) -> np.ndarray:
    """An object array that is filled with one item. `np.full` would copy a string for each entry."""
    entries = np.empty(shape, dtype=object)
    entries.fill(item)
    return entries


def is_close(values: ArrayLike, others: ArrayLike, scale: ArrayLike = 0.0) -> np.ndarray:
    """Whether floats are equal up to rounding.

    `scale` is the size of any terms that they were summed from.
    """
    a, b = np.asarray(values, dtype=float), np.asarray(others, dtype=float)
    size = np.maximum(np.maximum(np.abs(a), np.abs(b)), np.abs(scale))
    with np.errstate(invalid="ignore", over="ignore"):
        return (a == b) | (np.isfinite(size) & (np.abs(a - b) <= TOLERANCE * size))
