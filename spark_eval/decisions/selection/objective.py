"""The one metric that is optimized: how models rank on it, and which differences are beyond noise."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.values import same
from spark_eval.decisions.sources.metric_source import MetricSource, MetricValues, Scope

_BEST = {"higher": "higher is better", "lower": "lower is better", "zero": "nearest zero is best"}


def merit(values: np.ndarray, direction: str) -> np.ndarray:
    """Values on a scale where higher is better."""
    return values if direction == "higher" else -np.abs(values) if direction == "zero" else -values


def merit_bounds(lower: np.ndarray, upper: np.ndarray, direction: str) -> tuple[np.ndarray, np.ndarray]:
    ends = merit(lower, direction), merit(upper, direction)
    holds_the_best = (direction == "zero") & (lower < 0) & (upper > 0)
    return np.minimum(*ends), np.where(holds_the_best, 0.0, np.maximum(*ends))


def ranks(merits: np.ndarray) -> np.ndarray:
    """1 for the best. Values that are equal but for float noise share a rank; NaN has none."""
    ahead = [np.sum((merits > value) & ~same(merits, value)) for value in merits]
    return np.where(np.isnan(merits), np.nan, 1.0 + np.array(ahead))


def direction_for(goal: str, metric: str, known: str | None) -> str:
    wanted = "higher" if goal == "maximize" else "lower"
    if known is not None and (known == "higher") != (wanted == "higher"):
        other = "minimize" if goal == "maximize" else "maximize"
        raise SparkEvalError(f"{goal}={metric!r} would pick the worst model: {_BEST[known]}. Use {other}=.")
    return known or wanted


@dataclass(frozen=True)
class Objective:
    source: MetricSource
    scope: Scope
    direction: str

    @cached_property
    def found_values(self) -> MetricValues:
        return self.source.read(self.scope)

    @property
    def values(self) -> np.ndarray:
        return self.found_values.values[:, 0]

    @property
    def merits(self) -> np.ndarray:
        return merit(self.values, self.direction)

    def gain_bounds(self, other: int) -> tuple[np.ndarray, np.ndarray]:
        """The paired interval of how much better than `other` each model is; NaN where there is none."""
        paired = self.source.differences(self.scope, self.source.models[other])
        lower, upper = paired.lower[:, 0], paired.upper[:, 0]
        if self.direction != "zero":
            return merit_bounds(lower, upper, self.direction)
        # The paired interval is of signed values, so it serves only models on the same side of zero.
        own_lower, own_upper = self.found_values.lower[:, 0], self.found_values.upper[:, 0]
        side = np.where(own_lower > 0, 1, np.where(own_upper < 0, -1, 0))
        together = (side == side[other]) & (side != 0)
        near = merit_bounds(lower, upper, "lower" if side[other] > 0 else "higher")
        least, most = merit_bounds(own_lower, own_upper, "zero")
        return np.where(together, near[0], least - most[other]), np.where(
            together, near[1], most - least[other]
        )
