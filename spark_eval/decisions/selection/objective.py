"""The one metric that is optimized: how models rank on it, and which differences are beyond noise."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.sources.metric_source import Differences, MetricSource, MetricValues
from spark_eval.metrics.directions import HIGHER, LOWER, ZERO, merit, merit_bounds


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
    def is_exact(self) -> bool:
        """A fact, or a plain table's column. Its differences have no noise, and so no test either."""
        return bool(np.isnan(self.found_values.rows).all())

    @property
    def merits(self) -> np.ndarray:
        return merit(self.values, self.direction)

    def against(self, other: int) -> Differences:
        return self.source.differences(self.scope, self.source.models[other], corrected=True)

    def gain_bounds(self, other: int) -> tuple[np.ndarray, np.ndarray]:
        """The paired interval of how much better than `other` each model is; NaN where there is none."""
        paired = self.against(other)
        lower, upper = paired.lower[:, 0], paired.upper[:, 0]
        if self.direction != ZERO:
            return merit_bounds(lower, upper, self.direction)
        # The paired interval is of signed values, so it serves only models on the same side of zero.
        own_lower, own_upper = self.found_values.lower[:, 0], self.found_values.upper[:, 0]
        side = np.where(own_lower > 0, 1, np.where(own_upper < 0, -1, 0))
        together = (side == side[other]) & (side != 0)
        near = merit_bounds(lower, upper, LOWER if side[other] > 0 else HIGHER)
        least, most = merit_bounds(own_lower, own_upper, ZERO)
        apart = least - most[other], most - least[other]
        return np.where(together, near[0], apart[0]), np.where(together, near[1], apart[1])
