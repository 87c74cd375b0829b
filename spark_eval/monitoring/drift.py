"""The population stability index (PSI) of each window against a reference, from their distributions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_eval.base.calendars import Calendar
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.wording import format_number
from spark_eval.monitoring.state import Window
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.sketches import MAX_CATEGORIES, Distribution

FLOOR = 1e-4
NUMBER_BINS, CATEGORY_BINS = 10, 100
_NOTICEABLE_NOISE = 0.02


class ColumnDrift(NamedTuple):
    psi: float = np.nan
    null_share: float = np.nan
    note: str | None = None


class ShiftTest(NamedTuple):
    p_value: float
    excess: float  # roughly the PSI minus the part that chance would give


def drift_columns(windows: Sequence[Window]) -> list[str]:
    states = [state for window in windows for state in window.states]
    return list(dict.fromkeys(name for state in states[::-1] for _, name in state.distributions))


def require_drift_columns(windows: Sequence[Window]) -> list[str]:
    if not (columns := drift_columns(windows)):
        raise SparkEvalError(
            "No distributions were kept of these periods. Evaluate them with drift=, such as "
            "drift=['score', 'amount']."
        )
    return columns


def distributions_in(window: Window, model: str | None, column: str) -> tuple[list[Distribution], list[int]]:
    """A column's distribution in each period, and the numbers of the periods that have rows but lack it.

    `model` matters only for long input.
    """
    states = [state for state in window.filled if model is None or model in state.models]
    by_period = {
        state.number: state.distributions.get((None, column)) or state.distributions.get((model, column))
        for state in states
    }
    return list(filter(None, by_period.values())), [
        number for number, distribution in by_period.items() if distribution is None
    ]


@dataclass(frozen=True)
class ReferenceBins:
    """A column's bins, and the reference's row count in each. The last bin is for null."""

    edges: Array | None  # for a numeric column: each bin's upper edge, inclusive
    categories: list[str]  # otherwise the hashes of the commonest categories; a bin for all others follows
    rows: Array

    @classmethod
    def of(cls, parts: Sequence[Distribution]) -> ReferenceBins:
        with_values = [part for part in parts if len(part.values)]
        edges, counts = None, Counter[str]()
        if with_values and with_values[0].is_number:
            edges = _deciles(with_values)
        else:
            for part in with_values:
                counts.update(part.rows_by_hash)
        commonest = sorted(counts, key=lambda value: (-counts[value], value))[:CATEGORY_BINS]
        return cls(edges, commonest, cls(edges, commonest, np.zeros(0)).counted(parts))

    def counted(self, parts: Sequence[Distribution]) -> Array:
        return np.sum([self._counted(part) for part in parts], axis=0)

    def _counted(self, part: Distribution) -> Array:
        if self.edges is not None:
            rows = np.diff(part.rows_up_to(self.edges), prepend=0)
        else:
            rows = np.array([part.rows_by_hash.get(category, 0) for category in self.categories])
        return np.concatenate([rows, [part.total - part.nulls - rows.sum(), part.nulls]])

    def test(self, parts: Sequence[Distribution]) -> ShiftTest:
        """Pearson's chi-squared test.

        The PSI itself is no test, since few rows inflate it, above all through empty bins.
        """
        from scipy.special import chdtrc

        table = np.array([self.rows, self.counted(parts)])
        table = table[:, table.sum(axis=0) > 0]
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        statistic, degrees = np.sum((table - expected) ** 2 / expected), max(table.shape[1] - 1, 1)
        excess = (statistic - degrees) * np.sum(1 / table.sum(axis=1))
        return ShiftTest(float(chdtrc(degrees, statistic)), float(excess))

    def drift(self, parts: Sequence[Distribution]) -> ColumnDrift:
        rows = self.counted(parts)
        expected, observed = (np.maximum(counts / counts.sum(), FLOOR) for counts in (self.rows, rows))
        notes = []
        # Between two samples of one distribution, this is the PSI to expect.
        noise = (np.count_nonzero(self.rows) - 1) * (1 / rows.sum() + 1 / self.rows.sum())
        if noise >= _NOTICEABLE_NOISE:
            notes.append(f"with so few rows, chance alone gives about {format_number(noise, 2)} on average")
        if any(part.unlisted and not set(self.categories) <= part.rows_by_hash.keys() for part in parts):
            notes.append(f"a category outside a period's {MAX_CATEGORIES:,} commonest counts as other")
        psi = float(np.sum((observed - expected) * np.log(observed / expected)))
        return ColumnDrift(psi, float(rows[-1] / rows.sum()), "; ".join(notes) or None)


def _deciles(parts: Sequence[Distribution]) -> Array:
    """For each decile, the smallest stored value that has that share of the rows at or below it."""
    values = np.unique(np.concatenate([part.values for part in parts]))
    targets = np.arange(1, NUMBER_BINS) * sum(part.total - part.nulls for part in parts) / NUMBER_BINS
    low, high = np.zeros(len(targets), dtype=int), np.full(len(targets), len(values) - 1)
    while (low < high).any():
        middle = (low + high) // 2
        is_enough = sum(part.rows_up_to(values[middle]) for part in parts) >= targets
        low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
    edges = values[high]
    # Give a common maximum its own bin, or it would hide the rarer values below it.
    if edges[-1] == values[-1]:
        edges = np.append(edges, np.nextafter(edges[-1], -np.inf))
    return np.unique(edges)


def reference_bins(
    calendar: Calendar, reference: Window, model: str | None, column: str
) -> ReferenceBins | str:
    """The bins of a column, or else a phrase that says why there are none."""
    parts, without = distributions_in(reference, model, column)
    if without:
        return f"not stored for {calendar.listed(without)}, in the reference"
    return ReferenceBins.of(parts) if parts else "the reference has no rows of the model"


def drift_of(
    calendar: Calendar, window: Window, model: str | None, column: str, bins: ReferenceBins | str
) -> ColumnDrift:
    parts, without = distributions_in(window, model, column)
    if without:
        return ColumnDrift(note=f"not stored for {calendar.listed(without)}")
    if not parts:
        return ColumnDrift(note="the period has no rows")
    if isinstance(bins, str):
        return ColumnDrift(
            np.nan, sum(part.nulls for part in parts) / sum(part.total for part in parts), bins
        )
    return bins.drift(parts)


def unknown_drift_column(name: str, columns: Sequence[str]) -> SparkEvalError:
    return SparkEvalError(
        f"No distribution of {name!r} was kept; there are those of {listing(columns)}. Add it to drift= and "
        "evaluate the periods again."
    )
