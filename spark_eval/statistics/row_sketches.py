"""A few numbers on a period's keys, which show whether another evaluation of it lacks some of its rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.statistics.arrays import Array

NO_HASH = 2**32  # above every hash, as the least one of no rows
Table = list[list[int]]
"""By bucket: the rows, the sum of their keys' checksums, and the least of several hashes of their keys."""


@dataclass(frozen=True)
class RowSketch:
    """With no key, its tables have only the rows."""

    key: tuple[str, ...]
    bucketing: str  # two sketches can be compared bucket by bucket only if this is the same
    rows: Table
    labelled: Table  # the rows whose label is in the data, and does not come from `missing_label`

    @property
    def given_labels(self) -> int:
        return sum(bucket[0] for bucket in self.labelled)

    def lacks_some_of(self, earlier: RowSketch, table: str) -> bool:
        """True is certain. False is not, if far more rows were added than left out."""
        if not self.key or self.key != earlier.key:
            return False
        ours, theirs = (np.array(getattr(sketch, table)) for sketch in (self, earlier))
        if self.bucketing != earlier.bucketing:
            ours, theirs = _as_one_bucket(ours), _as_one_bucket(theirs)
        hashes = slice(2, min(ours.shape[1], theirs.shape[1]))
        has_other_rows = (ours[:, 0] == theirs[:, 0]) & (ours[:, 1] != theirs[:, 1])
        lacks_a_least = (ours[:, hashes] > theirs[:, hashes]).any(axis=1)
        return bool(((ours[:, 0] < theirs[:, 0]) | has_other_rows | lacks_a_least).any())


def _as_one_bucket(table: Array) -> Array:
    return np.concatenate([table[:, :2].sum(axis=0), table[:, 2:].min(axis=0)])[None]
