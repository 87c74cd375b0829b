"""What is kept of one column's values in a period, so that bins can be chosen later."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_eval.base.values import object_array
from spark_eval.statistics.arrays import Array

MOST_CATEGORIES = 1_000
_FEWEST_ROWS_IN_CLEAR, _LEAST_SHARE_IN_CLEAR = 10, 0.01
_HASHED = re.compile(r"sha256:[0-9a-f]{16}")


def hashed(text: str) -> str:
    """What a category is compared by, since one period may keep it as it is and another as its hash."""
    return text if _HASHED.fullmatch(text) else f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def with_rare_ones_hashed(texts: Array, rows: Array, total: int) -> Array:
    """A rare text may name a person. So does an e-mail address, however common."""
    is_common = rows >= max(_FEWEST_ROWS_IN_CLEAR, _LEAST_SHARE_IN_CLEAR * total)
    pairs = zip(texts, is_common, strict=True)
    return object_array([text if common and "@" not in text else hashed(text) for text, common in pairs])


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

    @cached_property
    def rows_by_hash(self) -> dict[str, float]:
        """Of categories."""
        return dict(zip(map(hashed, self.values), self.rows.tolist(), strict=True))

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
