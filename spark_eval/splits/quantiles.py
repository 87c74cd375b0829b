"""The exact value at any rank of a column, per stratum, without sorting the table.

Spark's approximate quantiles change with the partitioning, and a split must not. One pass counts the values
by their leading bits. The next looks only inside the cells that hold a wanted rank. A very large table gets
further passes, so that the driver's load stays bounded.

The passes read the columns `stratum` and `value`, a 64-bit integer. Ranks count from 0, by stratum and then
by value.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.spark.columns import literal
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.hashing import changed_table
from spark_eval.splits.lookup import LOOKED_UP, array_sql, with_lookup

MAX_CELLS = 1_000_000
# A table this small is read whole in the last pass, which then meets every repeated value.
READ_WHOLE = 100_000
_MAX_ENDINGS = 400  # Spark compiles a list this long to a switch
_EVEN_BITS, _FOCUSED_BITS, _MAX_FOCUSES = 6, 10, 9
_EDGES = np.array([-20, -8, -3, -1, 0, 1, 3, 8, 20])


@dataclass(frozen=True)
class Grid:
    """A value's cell is its prefix, `value >> shift`. `merged` may join runs of prefixes into one cell."""

    shift: int
    merged: np.ndarray | None = None  # for every prefix from the lowest, the first of its run

    @classmethod
    def around(cls, shares: Sequence[float]) -> Grid:
        """A grid for uniform values that is fine near these quantiles, and coarse elsewhere.

        Most rows then fall in a few cells, which Spark counts several times faster than many.
        """
        if not 0 < len(shares) <= _MAX_FOCUSES:
            return cls(64 - _EVEN_BITS)
        prefixes = np.arange(2**_FOCUSED_BITS)
        focuses = np.rint(np.array(shares) * len(prefixes))
        is_edge = np.isin(prefixes, focuses[:, None] + _EDGES)
        return cls(64 - _FOCUSED_BITS, np.maximum.accumulate(prefixes * is_edge) - len(prefixes) // 2)

    @property
    def sql(self) -> str:
        prefix = f"shiftright(value, {self.shift})"
        if self.merged is None:
            return prefix
        return f"{array_sql(self.merged)}[CAST({prefix} AS INT) + {len(self.merged) // 2}]"

    def cells_of(self, prefixes: np.ndarray, finer: Grid) -> np.ndarray:
        coarse = prefixes >> (self.shift - finer.shift)
        return coarse if self.merged is None else self.merged[coarse + len(self.merged) // 2]

    def merges(self, prefixes: np.ndarray) -> bool:
        return self.merged is not None and np.isin(self.merged, prefixes).sum() > len(np.unique(prefixes))


@dataclass(frozen=True)
class Histogram:
    """Counts of rows by stratum and prefix, in order. `starts` has the rank of each cell's first row."""

    grid: Grid
    strata: np.ndarray
    prefixes: np.ndarray
    counts: np.ndarray
    starts: np.ndarray
    nulls: int = 0

    def holding(self, ranks: np.ndarray) -> np.ndarray:
        """The index of the cell that holds each rank."""
        return np.searchsorted(self.starts, ranks, side="right") - 1

    def stratum_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        strata, firsts = np.unique(self.strata, return_index=True)
        return strata, np.add.reduceat(self.counts, firsts)


def histogram(rows: DataFrame, grid: Grid) -> Histogram | None:
    """Count the rows in each cell of the grid. None if there are too many cells to collect."""
    cells = rows.selectExpr("stratum", f"{grid.sql} AS prefix").groupBy("stratum", "prefix")
    table = collect_arrow(cells.count().limit(MAX_CELLS + 1))
    if len(table) > MAX_CELLS:
        return None
    strata, prefixes, counts = (column.to_numpy() for column in table.drop_null().columns)
    order = np.lexsort((prefixes, strata))
    nulls = int(table["count"].to_numpy().sum() - counts.sum())
    return Histogram(grid, strata[order], prefixes[order], counts[order], _starts(counts[order]), nulls)


def narrow(rows: DataFrame, cells: Histogram, ranks: np.ndarray) -> Histogram:
    """Refine the cells that hold the ranks until each holds a single value."""
    whole = cells.counts.sum() <= READ_WHOLE
    while cells.grid.shift:
        wanted = np.arange(len(cells.counts)) if whole else np.unique(cells.holding(ranks))
        if not len(wanted):
            return Histogram(Grid(0), wanted, wanted, wanted, wanted)
        inside = rows if whole else _inside(rows, cells, wanted)
        if cells.counts[wanted].sum() <= MAX_CELLS:
            cells = _placed(_single_values(inside), cells, wanted)
        elif cells.grid.merges(cells.prefixes[wanted]):
            # The fine cells missed, and a merged one has no bound on its pieces. Start afresh.
            even = histogram(rows, Grid(64 - _bits_for(len(np.unique(cells.strata)))))
            if even is None or even.counts.sum() != cells.counts.sum():
                raise changed_table()
            cells = even
        else:
            finer = histogram(inside, Grid(max(cells.grid.shift - _bits_for(len(wanted)), 0)))
            cells = _placed(finer, cells, wanted)
    return cells


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def _bits_for(cells: int) -> int:
    """How many more bits can split this many cells without passing the limit."""
    return min(max((MAX_CELLS // cells).bit_length() - 1, 1), 14)


def _inside(rows: DataFrame, cells: Histogram, wanted: np.ndarray) -> DataFrame:
    strata, prefixes = cells.strata[wanted], cells.prefixes[wanted]
    endings = np.unique(prefixes & 0xFFFF).tolist()
    if len(endings) <= _MAX_ENDINGS:
        # Most rows fail this cheap test, and then need no stratum.
        rows = rows.where(f"CAST({cells.grid.sql} & 65535 AS INT) IN ({', '.join(map(str, endings))})")
    # Strata are hashes, so no two cells share a key.
    rows = with_lookup(rows, f"stratum ^ {cells.grid.sql}", strata ^ prefixes, wanted[:, None] * 0)
    return rows.where(f"size({LOOKED_UP}) = 1")


def _single_values(rows: DataFrame) -> Histogram:
    table = collect_arrow(rows.select("stratum", "value")).drop_null()
    strata, values = (column.to_numpy() for column in table.columns)
    order = np.lexsort((values, strata))
    strata, values = strata[order], values[order]
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = (strata[1:] != strata[:-1]) | (values[1:] != values[:-1])
    firsts = np.flatnonzero(is_first)
    return Histogram(Grid(0), strata[firsts], values[firsts], np.diff(firsts, append=len(order)), firsts)


def _placed(finer: Histogram | None, coarse: Histogram, wanted: np.ndarray) -> Histogram:
    """Give the finer cells their ranks in the whole table. Raises unless they add up to the coarse ones."""
    if finer is None or finer.counts.sum() != coarse.counts[wanted].sum():
        raise changed_table()
    among_wanted = _starts(coarse.counts[wanted])
    position = np.searchsorted(among_wanted, finer.starts, side="right") - 1
    parents = wanted[position]
    if (finer.strata != coarse.strata[parents]).any() or (
        coarse.grid.cells_of(finer.prefixes, finer.grid) != coarse.prefixes[parents]
    ).any():
        raise changed_table()
    starts = coarse.starts[parents] + finer.starts - among_wanted[position]
    return Histogram(finer.grid, finer.strata, finer.prefixes, finer.counts, starts)


_MANTISSA = 2**52
_FIRST_BITS = 12


def values_at(df: DataFrame, sql: str, low: float, high: float, ranks: Sequence[int]) -> list[float]:
    """The values of `sql` at these ranks, leaving out nulls. `low` and `high` are its extremes.

    They also give its type: bigint if they are ints, else double, with no NaN or infinity.
    """
    rows = df.selectExpr(f"{sql} AS value").where("value IS NOT NULL")
    whole = isinstance(low, int)
    span = int(high - low) if whole else _ordinal(high) - _ordinal(low)
    rows = (rows if whole else _ordinals(rows)).selectExpr("0L AS stratum", "value")
    cells = histogram(rows, Grid(max(span.bit_length() - _FIRST_BITS, 0)))
    if cells is None or cells.counts.sum() <= max(ranks):
        raise changed_table()
    cells = narrow(rows, cells, np.array(ranks))
    ordinals = cells.prefixes[cells.holding(np.array(ranks))]
    return (ordinals if whole else np.sign(ordinals) * np.abs(ordinals).view(np.float64)).tolist()


def _ordinal(value: float) -> int:
    """A double's bits as an integer that sorts as the doubles do."""
    bits = int(np.float64(abs(value)).view(np.int64))
    return -bits if value < 0 else bits


def _ordinals(rows: DataFrame) -> DataFrame:
    """`_ordinal` in SQL, which has no function for a double's bits. Every step is exact."""
    smallest = literal(sys.float_info.min)
    exponent = f"least(greatest(floor(log2(greatest(abs(value), {smallest}))), -1022), 1023)"
    # The logarithm may be one off beside a power of two, where the spacing of doubles changes.
    steps = (
        f"CASE WHEN scaled >= 2 THEN scaled * {_MANTISSA // 2}L "
        f"WHEN scaled < 1 AND exponent > -1022 THEN (scaled - 1) * {_MANTISSA * 2}L "
        f"ELSE (scaled - 1) * {_MANTISSA}L END"
    )
    bits = f"(exponent + 1023) * {_MANTISSA}L + CAST({steps} AS BIGINT)"
    return (
        rows.selectExpr("value", f"{exponent} AS exponent")
        .selectExpr("*", "abs(value) / power(2, exponent) AS scaled")
        .selectExpr(f"IF(value < 0, -1, 1) * ({bits}) AS value")
    )
