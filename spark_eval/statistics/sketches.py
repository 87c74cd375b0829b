"""The approximate summaries that are kept of a period: of its sorted scores, its drift columns and
its keys.
"""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.base.values import object_array
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.measures import Weight

CLASS, SCORE = "class", "score"
"""Columns beside GROUP. CLASS is an index into `RankSummary.classes`.

Knots are sorted by group and class, and then by descending score.
"""
KNOT_PARTS = ("negatives", "positives", "negatives_in_gap", "positives_in_gap", "tied", "bin", "bin_of_gap")
"""Each weight has these columns. `tied` is the weight at the knot beyond that of one row."""
WEIGHT, BIN, BY_BUCKET = "weight", "bin", "by_bucket"
BY_BUCKET_TYPE = "<u2"
"""BY_BUCKET holds such a number for each label and bucket. Only their shares of the label's total count."""
MAX_CATEGORIES = 1_000
_MIN_ROWS_IN_CLEAR, _MIN_SHARE_IN_CLEAR = 10, 0.01
_HASHED = re.compile(r"sha256:[0-9a-f]{16}")
NO_HASH = 2**32  # larger than any hash; the minimum over no rows
SketchTable = list[list[int]]
"""A row per bucket: its row count, the sum of its keys' checksums, and the minima of several hashes of its
keys.
"""

# The columns of a SketchTable: the row count, the sum of the keys' checksums, and then the smallest hashes.
_ROWS, _CHECKSUM, FIRST_HASH = 0, 1, 2


class RankSummary(NamedTuple):
    """What is kept of sorted scores so that the ranks of several periods can be merged.

    A knot is one of the scores, with the exact weight of each label at it and in the gap up to the knot
    above.
    """

    classes: tuple[str | None, ...]  # first those that `ranks` has rows for
    knots: pa.Table
    bins: pa.Table | None = None  # for intervals: GROUP, CLASS, WEIGHT, BIN and BY_BUCKET, sorted by those


def weight_name(weight: Weight | None) -> str:
    return "rows" if weight is None else str(weight)


def knot_column(part: str, weight: Weight | None) -> str:
    return f"{part} by {weight_name(weight)}"


def hashed(text: str) -> str:
    """A category's hash.

    Categories are compared by it, since one period may store the text and another the hash.
    """
    return text if _HASHED.fullmatch(text) else f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def with_rare_ones_hashed(texts: Array, rows: Array, total: int) -> Array:
    """Replace the texts that may identify a person by their hashes: rare ones, and e-mail addresses."""
    is_common = rows >= max(_MIN_ROWS_IN_CLEAR, _MIN_SHARE_IN_CLEAR * total)
    pairs = zip(texts, is_common, strict=True)
    return object_array([text if common and "@" not in text else hashed(text) for text, common in pairs])


@dataclass(frozen=True, eq=False)
class Distribution:
    """One column's values in a period, in enough detail to choose bins later.

    For numbers, it holds some of the values in ascending order, with both extremes. For categories, the
    commonest.
    """

    is_number: bool
    total: int  # all rows
    nulls: int  # NaN too
    values: Array
    rows: Array  # the rows that have exactly that value
    rows_in_gap: Array  # for numbers: the rows between that value and the next

    @property
    def unlisted(self) -> int:
        """The rows of categories that were too rare to be kept."""
        return int(self.total - self.nulls - self.rows.sum() - self.rows_in_gap.sum())

    @cached_property
    def rows_by_hash(self) -> dict[str, float]:
        """The rows of each category, by its hash."""
        return dict(zip(map(hashed, self.values), self.rows.tolist(), strict=True))

    def rows_up_to(self, edges: Array) -> Array:
        """The rows at or below each edge. The rows in a gap are assumed to be spread evenly."""
        if not len(self.values):
            return np.zeros(len(edges))
        below = np.searchsorted(self.values, edges, side="right") - 1
        index = np.maximum(below, 0)
        # Halved, since the difference of two large numbers may overflow.
        low, high = self.values[index] / 2, self.values[np.minimum(index + 1, len(self.values) - 1)] / 2
        reached = np.divide(edges / 2 - low, high - low, out=np.zeros(len(edges)), where=high > low)
        before_gap = np.cumsum(self.rows + self.rows_in_gap) - self.rows_in_gap
        return np.where(below < 0, 0, before_gap[index] + reached * self.rows_in_gap[index])


Distributions = dict[tuple[str | None, str], Distribution]
"""By model and column. The model is None unless each has rows of its own."""


@dataclass(frozen=True)
class RowSketch:
    """A few numbers on a period's keys, which show whether a new evaluation of it lacks some of its rows.

    Without a key, its tables have only the row counts.
    """

    key: tuple[str, ...]
    bucketing: str  # two sketches can be compared bucket by bucket only if this is the same
    rows: SketchTable
    labelled: SketchTable  # the rows whose label is in the data, and does not come from `missing_label`

    @property
    def given_labels(self) -> int:
        return sum(bucket[_ROWS] for bucket in self.labelled)

    def lacks_some_of(self, earlier: RowSketch, table: str) -> bool:
        """Whether a key of `earlier` is missing here.

        True is certain. False may be wrong if far more rows were added.
        """
        if not self.key or self.key != earlier.key:
            return False
        new, old = (np.array(getattr(sketch, table)) for sketch in (self, earlier))
        if self.bucketing != earlier.bucketing:
            new, old = _as_one_bucket(new), _as_one_bucket(old)
        hashes = slice(FIRST_HASH, min(new.shape[1], old.shape[1]))
        has_other_rows = (new[:, _ROWS] == old[:, _ROWS]) & (new[:, _CHECKSUM] != old[:, _CHECKSUM])
        lacks_a_least = (new[:, hashes] > old[:, hashes]).any(axis=1)
        return bool(((new[:, _ROWS] < old[:, _ROWS]) | has_other_rows | lacks_a_least).any())


def _as_one_bucket(table: Array) -> Array:
    return np.concatenate([table[:, :FIRST_HASH].sum(axis=0), table[:, FIRST_HASH:].min(axis=0)])[None]
