"""Formatting the numbers in a table."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from spark_eval.base.wording import format_confidence

NULL = "-"
_DIGITS = 3


@dataclass(frozen=True)
class NumberFormat:
    """Formats all the numbers of a column with the same decimals."""

    decimals: int
    signed: bool = False

    @classmethod
    def of(cls, values: Iterable[float | None], signed: bool = False, extra: int = 2) -> NumberFormat:
        """Three significant digits, and up to `extra` more if that tells the values from each other and from
        1.
        """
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

    def interval(self, lower: float | None, upper: float | None) -> str:
        """0.901 to 0.922, or "" where there is no interval."""
        return "" if pd.isna(lower) or pd.isna(upper) else f"{self.number(lower)} to {self.number(upper)}"


def format_numbers(values: Iterable[float | None], signed: bool = False) -> list[str]:
    listed = list(values)
    scale = NumberFormat.of(listed, signed)
    return [scale.number(value) for value in listed]


def format_counts(values: Iterable[int | None]) -> list[str]:
    return [NULL if value is None or pd.isna(value) else f"{int(value):,}" for value in values]


def format_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def format_percent(share: float) -> str:
    return f"{share:.1%}" if share == 0 or share >= 0.01 else f"{share * 100:.2g}%"


def with_intervals(confidence: float | None) -> str:
    """ ", with 95% intervals" for the end of a heading, or "" for a result without intervals."""
    return "" if confidence is None else f", with {format_confidence(confidence)} intervals"
