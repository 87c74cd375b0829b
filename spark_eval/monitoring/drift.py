"""Drift: the Spark pass that summarizes each period's distributions, and their population stability index."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from pyspark.sql import functions as F

from spark_eval.base.calendars import Calendar
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_DRIFT_SUMMARIES
from spark_eval.base.wording import format_number
from spark_eval.engine.main_pass import MainPass
from spark_eval.engine.period_columns import NULL_NUMBER, DriftColumn
from spark_eval.monitoring.state import Window
from spark_eval.ranks.ranker import Ranker
from spark_eval.ranks.score_ranges import SortedInput, SortedWork
from spark_eval.ranks.sorted_pass import BlockResults, run_sorted_pass
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.hashing import changed_table
from spark_eval.spark.progress import begin_pass
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import DATASET
from spark_eval.statistics.sketches import MAX_CATEGORIES, Distribution, Distributions, with_rare_ones_hashed
from spark_eval.statistics.statistics import count_rows
from spark_eval.workers.knots import QuantileKnots, quantile_knots
from spark_eval.workers.packing import ScoreList, columns_of, rows_where
from spark_eval.workers.row_encoding import concatenate_tables
from spark_eval.workers.score_blocks import changes

FLOOR = 1e-4
NUMBER_BINS, CATEGORY_BINS = 10, 100
_NOTICEABLE_NOISE = 0.02
# A number has a bin of its own if the column has few values, or it has this share of the rows.
_FEW_NUMBERS, _COMMON_NUMBER = 20, 0.05
_COMMON_CATEGORY = 0.01  # of a window's rows
_MIN_ROWS_OF_A_BIN = 10


class ColumnDrift(NamedTuple):
    """How one column's distribution in a window differs from the reference."""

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
    """A column's bins, and the reference's distribution in each period."""

    parts: Sequence[Distribution]
    edges: Array | None  # for a numeric column: each bin's upper edge, inclusive
    categories: Counter[str]  # otherwise the rows of each category, by its hash

    @classmethod
    def of(cls, parts: Sequence[Distribution]) -> ReferenceBins:
        with_values = [part for part in parts if len(part.values)]
        if with_values and with_values[0].is_number:
            return cls(
                parts, np.union1d(_deciles(with_values), _around_common_values(with_values)), Counter()
            )
        return cls(parts, None, _category_rows(parts))

    @cached_property
    def commonest(self) -> list[str]:
        return sorted(self.categories, key=lambda value: (-self.categories[value], value))[:CATEGORY_BINS]

    def table(self, parts: Sequence[Distribution]) -> Array:
        """The rows of the reference and of a window, by bin. The last two are for the rest and null."""
        if self.edges is None:
            binned = self._by_category(parts)
        else:
            up_to = [sum(part.rows_up_to(self.edges) for part in side) for side in (self.parts, parts)]
            binned = np.diff(np.array(up_to), prepend=0)
        total, nulls = np.transpose(
            [np.sum([(part.total, part.nulls) for part in side], axis=0) for side in (self.parts, parts)]
        )
        return np.column_stack([binned, total - nulls - binned.sum(axis=1), nulls])

    def _by_category(self, parts: Sequence[Distribution]) -> Array:
        """A bin for each category that is common on either side, and perhaps one for new ones."""
        window, usual = _category_rows(parts), set(self.commonest)
        total, reference_total = (sum(part.total for part in side) for side in (parts, self.parts))
        least = max(_MIN_ROWS_OF_A_BIN, _COMMON_CATEGORY * total)
        grown = {value for value, rows in window.items() if rows >= least} - usual
        bins = [
            [side[value] for value in (*self.commonest, *sorted(grown))] for side in (self.categories, window)
        ]
        new = sum(
            rows for value, rows in window.items() if value not in self.categories and value not in grown
        )
        # Good and Turing's estimate: new categories come as often as those that the reference has just once.
        once = sum(
            rows == 1 for value, rows in self.categories.items() if value not in usual and value not in grown
        )
        expected = once + sum(part.unlisted for part in self.parts)
        if new * reference_total > expected * total:
            bins = [[*bins[0], expected], [*bins[1], new]]
        return np.array(bins, dtype=float)

    def test(self, parts: Sequence[Distribution]) -> ShiftTest:
        """Pearson's chi-squared test.

        The PSI itself is no test, since few rows inflate it, above all through empty bins.
        """
        from scipy.special import chdtrc

        table = self.table(parts)
        table = table[:, table.sum(axis=0) > 0]
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        statistic, degrees = np.sum((table - expected) ** 2 / expected), max(table.shape[1] - 1, 1)
        excess = (statistic - degrees) * np.sum(1 / table.sum(axis=1))
        return ShiftTest(float(chdtrc(degrees, statistic)), float(excess))

    def drift(self, parts: Sequence[Distribution]) -> ColumnDrift:
        reference, rows = self.table(parts)
        expected, observed = (np.maximum(counts / counts.sum(), FLOOR) for counts in (reference, rows))
        notes = []
        # Between two samples of one distribution, this is the PSI to expect.
        noise = (np.count_nonzero(reference) - 1) * (1 / rows.sum() + 1 / reference.sum())
        if noise >= _NOTICEABLE_NOISE:
            notes.append(f"with so few rows, chance alone gives about {format_number(noise, 2)} on average")
        if any(part.unlisted and not set(self.commonest) <= part.rows_by_hash.keys() for part in parts):
            notes.append(f"a category outside a period's {MAX_CATEGORIES:,} commonest counts as other")
        psi = float(np.sum((observed - expected) * np.log(observed / expected)))
        return ColumnDrift(psi, float(rows[-1] / rows.sum()), "; ".join(notes) or None)


def _category_rows(parts: Sequence[Distribution]) -> Counter[str]:
    counts = Counter[str]()
    for part in parts:  # They hold numbers if the reference had only nulls.
        counts.update({} if part.is_number else part.rows_by_hash)
    return counts


def _around_common_values(parts: Sequence[Distribution]) -> Array:
    """Edges at and just below each common value, so that a move to a neighbouring value changes the bin."""
    values, which = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
    rows = np.bincount(which, np.concatenate([part.rows for part in parts]))
    share = 0 if len(values) <= _FEW_NUMBERS else _COMMON_NUMBER
    common = values[rows >= max(_MIN_ROWS_OF_A_BIN, share * sum(part.total - part.nulls for part in parts))]
    return np.concatenate([common, np.nextafter(common, -np.inf)])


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


_Summaries = Iterator[tuple[str, str | None, str, Distribution]]
"""Each distribution, after its dataset, model and column."""


def distributions_of(ranker: Ranker) -> dict[str, Distributions]:
    """Each dataset's distributions, over the labelled and the unlabelled rows.

    If all rows have a label, the ranker sorts the numbers along with its scores.
    """
    main = ranker.main
    if main.with_unlabelled is None:
        return {}
    statistics, columns = main.statistics, main.plan.drift
    models: list[str | None] = [*statistics.models] if statistics.manifest.is_long else [None]
    count = len(statistics.datasets) * len(models) * len(columns)
    if count > MAX_DRIFT_SUMMARIES:
        raise SparkEvalError(
            f"drift would keep {count:,} distributions, one for each period and column; the limit is "
            f"{MAX_DRIFT_SUMMARIES:,} in one call. Evaluate fewer periods at a time with since= and until=."
        )
    by_dataset: dict[str, Distributions] = {}
    sort = ranker.run_with if main.with_unlabelled.fingerprint == main.fingerprint else run_sorted_pass
    for summarize, is_number in ((partial(_of_numbers, sort), True), (_of_categories, False)):
        of_kind = [column for column in columns if column.is_number == is_number]
        for dataset, model, name, values in (
            summarize(main.with_unlabelled, of_kind, models) if of_kind else ()
        ):
            by_dataset.setdefault(dataset, {})[model, name] = values
    order = [column.name for column in columns]
    return {
        dataset: dict(sorted(distributions.items(), key=lambda item: order.index(item[0][1])))
        for dataset, distributions in by_dataset.items()
    }


def _of_numbers(
    sort: Callable[..., list[BlockResults]],
    main: MainPass,
    columns: Sequence[DriftColumn],
    models: Sequence[str | None],
) -> _Summaries:
    lists = [(index, model, column) for index, model in enumerate(models) for column in columns]
    source = SortedInput(
        main,
        [
            ScoreList(column.sql, target=None, model=None if model is None else model_index)
            for model_index, model, column in lists
        ],
        owners=[],
        weights=[None],
        slicings=[0],
    )
    datasets = main.statistics.groups[DATASET].to_pylist()
    (kept,) = sort("Sorting numbers for drift", SortedWork(source, quantile_knots))
    for (_, model, column), parts in zip(lists, kept, strict=True):
        knots = columns_of(QuantileKnots, concatenate_tables(list(parts)), "knots")
        order = np.lexsort((knots.value, knots.group))
        for rows in np.split(order, np.flatnonzero(changes(knots.group[order]))[1:]):
            group = int(knots.group[rows[0]])
            yield datasets[group], model, column.name, _from_knots(rows_where(knots, rows))


def _from_knots(knots: QuantileKnots) -> Distribution:
    _, values, rows, at_or_above = knots
    in_gap = at_or_above - rows - np.append(at_or_above[1:], 0)
    kept = values != NULL_NUMBER
    total, nulls = int(at_or_above[0]), int(rows[~kept].sum())
    return Distribution(True, total, nulls, values[kept], rows[kept], in_gap[kept])


def _of_categories(
    main: MainPass, columns: Sequence[DriftColumn], models: Sequence[str | None]
) -> _Summaries:
    """Count the most common values of each text column, by dataset."""
    begin_pass("Counting categories for drift")
    rows, place = main.rows, ["dataset", "model", "pos"]
    values = rows.df.selectExpr(
        "CAST(dataset AS STRING) AS dataset",
        "model" if rows.manifest.is_long else "0 AS model",
        f"posexplode(array({', '.join(column.sql for column in columns)}))",
    )
    counts = values.groupBy(*place, "col").agg(F.expr("count(1) AS units"))
    # Null comes first, so that it is always kept.
    rank = f"row_number() OVER (PARTITION BY {', '.join(place)} ORDER BY isnull(col) DESC, units DESC, col)"
    kept = counts.selectExpr("*", f"{rank} AS place").where(f"place <= {MAX_CATEGORIES + 1}")
    totals = _rows_by_dataset(main, models)
    for (dataset, model, position), categories in (
        collect_arrow(kept).to_pandas().sort_values("place").groupby(place)
    ):
        is_null, units = categories["col"].isna().to_numpy(), categories["units"].to_numpy(float)
        total = totals[models[model]].get(dataset, 0)
        if units.sum() > total or (units.sum() < total and len(categories) <= MAX_CATEGORIES):
            raise changed_table()
        texts, listed = categories["col"].to_numpy(object)[~is_null], units[~is_null]
        texts = with_rare_ones_hashed(texts, listed, total)
        distribution = Distribution(False, total, int(units[is_null].sum()), texts, listed, 0 * listed)
        yield dataset, models[model], columns[position].name, distribution


def _rows_by_dataset(main: MainPass, models: Sequence[str | None]) -> dict[str | None, dict[str, int]]:
    statistics = main.statistics
    return {
        model: dict(
            zip(
                statistics.datasets,
                count_rows(statistics, name).all[statistics.overall].tolist(),
                strict=True,
            )
        )
        for model, name in zip(models, statistics.models, strict=False)
    }
