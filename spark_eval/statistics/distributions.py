"""What is kept of one column's values in a period, so that bins can be chosen later."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.statistics.arrays import Array

MOST_CATEGORIES = 1_000


@dataclass(frozen=True, eq=False)
class Distribution:
    """Of numbers, some of the values in rising order, with both extremes. Of categories, the commonest."""

    is_number: bool
    total: int  # all rows
    nulls: int  # NaN too
    values: Array
    rows: Array  # with just that value
    rows_in_gap: Array  # of numbers: above that value, and below the next

    @property
    def unlisted(self) -> int:
        """The rows of categories that were too rare to be kept."""
        return int(self.total - self.nulls - self.rows.sum() - self.rows_in_gap.sum())

    def rows_up_to(self, edges: Array) -> Array:
        """At or below each edge. A gap's rows are taken to lie evenly over it."""
        if not len(self.values):
            return np.zeros(len(edges))
        below = np.searchsorted(self.values, edges, side="right") - 1
        at = np.maximum(below, 0)
        # Halves, since the difference of two large numbers may overflow.
        low, high = self.values[at] / 2, self.values[np.minimum(at + 1, len(self.values) - 1)] / 2
        reached = np.divide(edges / 2 - low, high - low, out=np.zeros(len(edges)), where=high > low)
        before_gap = np.cumsum(self.rows + self.rows_in_gap) - self.rows_in_gap
        return np.where(below < 0, 0, before_gap[at] + reached * self.rows_in_gap[at])


Distributions = dict[tuple[str | None, str], Distribution]
"""By model and column. The model is None unless each has rows of its own."""
