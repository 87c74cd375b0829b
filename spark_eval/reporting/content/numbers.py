"""Numbers as they stand in a table."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

NULL = "-"
_DIGITS = 3


@dataclass(frozen=True)
class Scale:
    """Writes the numbers of one column alike."""

    decimals: int
    signed: bool = False

    @classmethod
    def of(cls, values: Iterable[float | None], signed: bool = False, extra: int = 2) -> Scale:
        """Three digits, and up to `extra` more where that tells the values from each other and from 1."""
        finite = {float(value) for value in values if value is not None and math.isfinite(value)}
        largest = max(map(abs, finite), default=0.0) or 0.5
        if largest > 1 and all(value.is_integer() for value in finite):
            return cls(0, signed)
        least = _DIGITS if largest == 1 else max(0, _DIGITS - 1 - math.floor(math.log10(largest)))
        marks = finite | {1.0}
        options = range(least, least + extra + 1)
        return cls(max(options, key=lambda n: (len({round(mark, n) for mark in marks}), -n)), signed)

    def number(self, value: float | None) -> str:
        if value is None or pd.isna(value):
            return NULL
        sign = "+" if self.signed and value else ""
        rounds_away = value != 0 and round(value, self.decimals) == 0
        if rounds_away or abs(value) >= 1e12 or (self.decimals > 7 and value):
            return f"{value:{sign}.{2 if rounds_away else _DIGITS}g}"
        return f"{value + 0.0:{sign},.{min(self.decimals, 7)}f}"

    def estimate(self, value: float | None, lower: float | None, upper: float | None) -> str:
        """0.912 [0.901, 0.922], or the value alone where it has no interval."""
        if pd.isna(value) or pd.isna(lower) or pd.isna(upper):
            return self.number(value)
        return f"{self.number(value)} [{self.number(lower)}, {self.number(upper)}]"


def numbers(values: Iterable[float | None], signed: bool = False) -> list[str]:
    listed = list(values)
    scale = Scale.of(listed, signed)
    return [scale.number(value) for value in listed]


def estimates(rows: pd.DataFrame, value: str = "value", signed: bool = False) -> list[str]:
    """A column of values, each with the interval in the rows' `lower` and `upper`."""
    # Beside an interval, more digits are mostly noise.
    scale = (
        Scale.of(rows[value], signed, extra=0)
        if rows["lower"].notna().any()
        else Scale.of(rows[value], signed)
    )
    return [scale.estimate(*row) for row in zip(rows[value], rows["lower"], rows["upper"], strict=True)]


def counts(values: Iterable[int | None]) -> list[str]:
    return [NULL if value is None or pd.isna(value) else f"{int(value):,}" for value in values]


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share == 0 or share >= 0.01 else f"{share * 100:.2g}%"
