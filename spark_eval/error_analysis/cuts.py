"""Moves a cut from the edge of a bin to its best place, and from there to a round number close by."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from spark_eval.error_analysis.conditions import Condition
from spark_eval.error_analysis.features import Kind
from spark_eval.error_analysis.grid import can_be_written
from spark_eval.error_analysis.strength import Yardstick
from spark_eval.statistics.arrays import Array

# The strength that a round number may cost, by the slice's own: little of a weak one's, then about what noise
# moves it by, and never so much that the rows left out make a finding of their own.
_STRENGTHS, _MAY_COST = (0, 30, 300, 1_000), (0, 3, 3, 10)
_DIGITS = 15
_TIME_STEPS = ("Y", "M", "D", "h", "10m", "m", "s", "ms")


def refined(cut: Condition, others: Array, yardstick: Yardstick) -> Condition:
    """`others` are the rows that meet the slice's other conditions."""
    rows = np.flatnonzero(others & ~np.isnan(cut.on.values))
    rows = rows[np.argsort(cut.on.values[rows])]
    values = cut.on.values[rows]
    below = np.pad(np.cumsum(yardstick.amounts[:, rows], axis=1), ((0, 0), (1, 0)))
    sums = below if cut.operator == "<" else below[:, -1:] - below

    def strengths(cuts: Array) -> Array:
        return yardstick.strengths(sums[:, np.searchsorted(values, cuts)])

    places = np.append(values[can_be_written(cut.on.feature, values)], cut.value)
    found = strengths(places)
    if not found.any():
        return cut
    best = float(places[found.argmax()])
    enough = found.max() - np.interp(found.max(), _STRENGTHS, _MAY_COST)
    for pair in _round_neighbours(best, cut.on.feature.kind):
        of_pair = strengths(np.array(pair)) * can_be_written(cut.on.feature, np.array(pair))
        if of_pair.max() >= enough:
            return cut._replace(value=pair[of_pair.argmax()])
    return cut._replace(value=best)


def _round_neighbours(value: float, kind: Kind) -> Iterator[list[float]]:
    """The round values on either side, the roundest first. Hours and weekdays are round as they are."""
    if kind in ("date", "time"):
        for step in _TIME_STEPS[: 3 if kind == "date" else None]:
            start = np.datetime64(round(value * 1e6), "us").astype(f"datetime64[{step}]")
            yield [float(end.astype("datetime64[us]").astype(np.int64) / 1e6) for end in (start, start + 1)]
    elif kind in ("whole", "number") and value:
        top = math.floor(math.log10(abs(value))) + 1
        for step_size in (Decimal(f"{m}e{e}") for e in range(top, top - _DIGITS, -1) for m in (1, 0.5)):
            if kind == "whole" and step_size < 1:
                return
            steps = math.floor(Decimal(value) / step_size)
            yield [float(n * step_size) for n in (steps, steps + 1)]
