"""A feature's sampled values as numbers, in the bins that a search adds up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_eval.error_analysis.features import TOO_LONG, Feature
from spark_eval.statistics.arrays import Array

MOST_LEVELS = 1_000  # values of one feature that are tried one by one
_FEWEST_OF_A_LEVEL = 10  # sampled rows
_TAIL = np.array([0.002, 0.005, 0.01, 0.02, 0.035])
_QUANTILES = np.concatenate([_TAIL, np.arange(1, 20) / 20, 1 - _TAIL[::-1]])
_RARE = -1.0
_EXACT_IN_A_DOUBLE = 2**53
_UNIQUE_SHARE = 0.999
_FIRST_TIME, _LAST_TIME = (np.datetime64(day, "s").astype(float) for day in ("0001-01-01", "10000-01-01"))


@dataclass(frozen=True, eq=False)
class Binned:
    """Bin 0 lies below the first edge, bin i starts at edge i - 1, and the last bin is for missing values."""

    feature: Feature
    values: Array  # NaN where missing. Without an order: a position in `levels`, or -1 for a rare value
    edges: Array
    common: Array  # the values that have a bin to themselves
    bins: Array  # by row
    distinct: int  # values, apart from missing ones
    levels: Sequence[Any] | None = None  # only if the values have no order

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    @property
    def present(self) -> int:
        return int(np.count_nonzero(self.bins != self.size - 1))

    @property
    def is_constant(self) -> bool:
        return self.distinct + (self.present < len(self.bins)) < 2

    @property
    def is_id_like(self) -> bool:
        is_unique = self.feature.kind == "whole" and self.distinct > _UNIQUE_SHARE * self.present
        return not len(self.common) and (is_unique or self.feature.kind == "text")

    def value_of(self, number: float) -> Any:
        return number if self.levels is None else self.levels[int(number)]


def binned(feature: Feature, column: pa.ChunkedArray) -> Binned:
    if feature.kind in ("text", "flag") or _holds_long_codes(column):
        return _by_level(feature, column)
    values = column.cast(pa.float64(), safe=False).to_numpy() + 0.0
    edges, common, distinct = edges_of(values)
    edges, common = (own[can_be_written(feature, own)] for own in (edges, common))
    return Binned(feature, values, edges, common, bins_of(values, edges), distinct)


def can_be_written(feature: Feature, values: Array) -> Array:
    """In a condition. Infinity cannot, nor can a time whose year has more than four digits."""
    is_time = feature.kind in ("date", "time")
    return (values >= _FIRST_TIME) & (values < _LAST_TIME) if is_time else np.isfinite(values)


def edges_of(values: Array) -> tuple[Array, Array, int]:
    """The edges, the common values, and the number of distinct ones."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct):
        return distinct, distinct, 0
    common = _commonest(counts)
    at_quantiles = np.searchsorted(np.cumsum(counts), _QUANTILES * counts.sum(), side="right")
    places = np.unique(np.concatenate([at_quantiles, common, common + 1]))
    edges = distinct[places[places < len(distinct)]]
    # Above the largest finite value lies only infinity, which a bin for one value must not hold.
    is_finite = np.isfinite(np.append(distinct, 0))
    common = common[is_finite[common] & is_finite[common + 1]]
    return edges[np.isfinite(edges)], distinct[common], len(distinct)


def bins_of(values: Array, edges: Array) -> Array:
    bins = np.searchsorted(edges, values, side="right").astype(np.uint16)
    bins[np.isnan(values)] = len(edges) + 1
    return bins


def _by_level(feature: Feature, column: pa.ChunkedArray) -> Binned:
    encoded = pa.concat_arrays(column.chunks).dictionary_encode()
    codes = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    common = _commonest(np.bincount(codes, minlength=len(encoded.dictionary) + 1)[:-1])
    named = zip(encoded.dictionary.take(common).to_pylist(), common, strict=True)
    kept = sorted((level, code) for level, code in named if level != TOO_LONG)
    places, numbers = np.arange(len(kept), dtype=float), np.full(len(encoded.dictionary) + 1, _RARE)
    numbers[[code for _, code in kept]], numbers[-1] = places, np.nan
    bins, levels = bins_of(numbers, places)[codes], [level for level, _ in kept]
    has_long = len(kept) < len(common)  # Their stand-in hides how many values there are.
    return Binned(feature, numbers[codes], places, places, bins, len(encoded.dictionary) + has_long, levels)


def _commonest(counts: Array) -> Array:
    common = np.flatnonzero(counts >= _FEWEST_OF_A_LEVEL)
    return np.sort(common[np.argsort(-counts[common], kind="stable")[:MOST_LEVELS]])


def _holds_long_codes(column: pa.ChunkedArray) -> bool:
    """Whole numbers that a double would round, and that repeat, as hashed names do."""
    if not pa.types.is_int64(column.type):
        return False
    largest = max(abs(end or 0) for end in pc.min_max(column).as_py().values())
    return largest > _EXACT_IN_A_DOUBLE and len(column.unique()) < len(column) / _FEWEST_OF_A_LEVEL
