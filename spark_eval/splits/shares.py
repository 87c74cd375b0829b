"""Turns shares into whole numbers of rows. Users' splits depend on it, so its output must never change."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction

import numpy as np

from spark_eval.base.errors import SparkEvalError, did_you_mean, listing
from spark_eval.base.values import is_finite_number

Parts = Mapping[str, float] | str
SharesFor = Callable[[int], list[Fraction]]
MAX_PARTS = 1_000

# The held-out parts, the rows wanted in each, and the least and the most share for each.
_AUTOMATIC = {
    "auto": (["dev", "test"], 10_000, Fraction(1, 100), Fraction(20, 100)),
    "auto-test": (["test"], 50_000, Fraction(5, 100), Fraction(30, 100)),
}


def read_parts(parts: object) -> tuple[list[str], SharesFor]:
    """The names of the parts, and their shares as a function of the table's size."""
    if isinstance(parts, str) and parts in _AUTOMATIC:
        held_out, wanted, least, most = _AUTOMATIC[parts]

        def automatic(rows: int) -> list[Fraction]:
            share = min(max(Fraction(wanted, rows), least), most)
            return [1 - share * len(held_out), *[share] * len(held_out)]

        return ["train", *held_out], automatic
    if not isinstance(parts, Mapping):
        raise SparkEvalError(
            "parts must be 'auto', 'auto-test' or shares by name, such as {'train': 0.8, 'test': 0.2}, "
            f"not {parts!r}.{did_you_mean(parts, _AUTOMATIC)}"
        )
    names, shares = part_names(parts), _exact_shares(parts)
    return names, lambda rows: shares


def part_names(parts: Iterable[object]) -> list[str]:
    given = list(parts)
    names = [name for name in given if isinstance(name, str) and name]
    if len(set(names)) != len(given):
        raise SparkEvalError(f"Each part needs a name of its own, as text, but they are {listing(given)}.")
    if not 2 <= len(names) <= MAX_PARTS:
        raise SparkEvalError(f"A split has from 2 to {MAX_PARTS:,} parts, not {len(names):,}.")
    return names


def _exact_shares(parts: Mapping[str, float]) -> list[Fraction]:
    for name, share in parts.items():
        if not is_finite_number(share) or share < 1e-9:
            raise SparkEvalError(f"The share of part {name!r} must be a number above 0, not {share!r}.")
    total = math.fsum(parts.values())
    if abs(total - 1) > 1e-6:
        terms = " + ".join(f"{float(share):g}" for share in parts.values())
        raise SparkEvalError(
            f"The shares must sum to 1, but {terms} is {total:.8g}. "
            "Write each as a fraction of the table, such as 0.8."
        )
    # 0.1 stands for one tenth and 1 / 3 for one third, not for the nearest binary fractions.
    shares = [Fraction(float(share)).limit_denominator(10**9) for share in parts.values()]
    whole = sum(shares)
    return [share / whole for share in shares]


def allocate(sizes: Sequence[int], shares: Sequence[Fraction]) -> np.ndarray:
    """Rows for each stratum and part. Each cell, and each part's total, is its quota rounded up or down.

    Every stratum first gets its quotas rounded down. Its spare rows go to the parts that are owed most
    so far, so that a thousand one-row strata do not all land in the largest part.
    """
    unit = math.lcm(*(share.denominator for share in shares))
    weights = [int(share * unit) for share in shares]
    owed = [0] * len(shares)
    floors, fractional, raised = [], [], []
    for size in sizes:
        floor, rests = zip(*(divmod(size * weight, unit) for weight in weights), strict=True)
        owed = [debt + rest for debt, rest in zip(owed, rests, strict=True)]
        candidates = sorted((part for part, rest in enumerate(rests) if rest), key=lambda part: -owed[part])
        extra = [False] * len(shares)
        for part in candidates[: size - sum(floor)]:
            extra[part] = True
            owed[part] -= unit
        floors.append(floor)
        fractional.append([rest > 0 for rest in rests])
        raised.append(extra)
    rounded_up = np.array(raised)
    _fix_totals(rounded_up, np.array(fractional), owed, unit)
    return np.array(floors, dtype=np.int64) + rounded_up


def _fix_totals(rounded_up: np.ndarray, fractional: np.ndarray, owed: list[int], unit: int) -> None:
    """Pass spare rows between parts until no total is a whole row off.

    Such a rounding always exists (Baranyai's lemma), so a chain of exchanges always leads to it.
    """
    while (part := next((p for p, debt in enumerate(owed) if abs(debt) >= unit), None)) is not None:
        sign = 1 if owed[part] > 0 else -1
        can_fall, can_rise = rounded_up, fractional & ~rounded_up
        near, far = (can_rise, can_fall) if sign > 0 else (can_fall, can_rise)
        chains: dict[int, list[tuple[int, int]]] = {part: []}
        queue = deque([part])
        while sign * owed[end := queue.popleft()] >= 0:
            exchanges = near[:, [end]] & far
            for other in np.flatnonzero(exchanges.any(axis=0)).tolist():
                if other not in chains:
                    stratum = int(exchanges[:, other].argmax())
                    chains[other] = [*chains[end], (stratum, end), (stratum, other)]
                    queue.append(other)
        for cell in chains[end]:
            rounded_up[cell] ^= True
        owed[part] -= sign * unit
        owed[end] += sign * unit
