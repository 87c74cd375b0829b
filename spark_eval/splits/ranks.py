"""The exact value at any rank of a 64-bit column, per stratum, without sorting the table.

One pass counts the values by their leading bits. The next looks only inside the cells that hold a
wanted rank. A table too large for that gets further passes, so the driver's load stays bounded.
The input has the columns `stratum` and `value`. A rank counts from 0, by stratum and then by value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.spark.arrow import collect_arrow
from spark_eval.spark.fingerprints import changed_table
from spark_eval.splits.lookup import FOUND, array_sql, with_lookup

MOST_CELLS = 1_000_000
# A table this small is read whole in the last pass, which then meets every repeated value.
READ_WHOLE = 100_000
_MOST_ENDINGS = 400  # Spark compiles a list this long to a switch
_EVEN_BITS, _FOCUSED_BITS, _MOST_FOCUSES = 6, 10, 9
_EDGES = np.array([-20, -8, -3, -1, 0, 1, 3, 8, 20])


@dataclass(frozen=True)
class Grid:
    """A value's cell is its prefix, `value >> shift`. `merged` may join runs of prefixes into one cell."""

    shift: int
    merged: np.ndarray | None = None  # for every prefix from the lowest, the first of its run

    @classmethod
    def around(cls, shares: Sequence[float]) -> Grid:
        """For uniform values: fine where these shares of them end, and coarse elsewhere.

        Most rows then fall in a few cells, which Spark counts several times faster than many.
        """
        if not 0 < len(shares) <= _MOST_FOCUSES:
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
        own = prefixes >> (self.shift - finer.shift)
        return own if self.merged is None else self.merged[own + len(self.merged) // 2]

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
        return np.searchsorted(self.starts, ranks, side="right") - 1

    def stratum_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        strata, firsts = np.unique(self.strata, return_index=True)
        return strata, np.add.reduceat(self.counts, firsts)


def histogram(rows: DataFrame, grid: Grid) -> Histogram | None:
    """None if there are too many cells to collect."""
    cells = rows.selectExpr("stratum", f"{grid.sql} AS prefix").groupBy("stratum", "prefix")
    table = collect_arrow(cells.count().limit(MOST_CELLS + 1))
    if len(table) > MOST_CELLS:
        return None
    strata, prefixes, counts = (column.to_numpy() for column in table.drop_null().columns)
    order = np.lexsort((prefixes, strata))
    nulls = int(table["count"].to_numpy().sum() - counts.sum())
    return Histogram(grid, strata[order], prefixes[order], counts[order], _starts(counts[order]), nulls)


def narrow(rows: DataFrame, cells: Histogram, ranks: np.ndarray) -> Histogram:
    """Cells of single values, among them those that hold the ranks."""
    whole = cells.counts.sum() <= READ_WHOLE
    while cells.grid.shift:
        wanted = np.arange(len(cells.counts)) if whole else np.unique(cells.holding(ranks))
        if not len(wanted):
            return Histogram(Grid(0), wanted, wanted, wanted, wanted)
        inside = rows if whole else _inside(rows, cells, wanted)
        if cells.counts[wanted].sum() <= MOST_CELLS:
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
    """How many more bits so many cells can be split by."""
    return min(max((MOST_CELLS // cells).bit_length() - 1, 1), 14)


def _inside(rows: DataFrame, cells: Histogram, wanted: np.ndarray) -> DataFrame:
    strata, prefixes = cells.strata[wanted], cells.prefixes[wanted]
    endings = np.unique(prefixes & 0xFFFF).tolist()
    if len(endings) <= _MOST_ENDINGS:
        # Most rows fail this cheap test, and then need no stratum.
        rows = rows.where(f"CAST({cells.grid.sql} & 65535 AS INT) IN ({', '.join(map(str, endings))})")
    # Strata are hashes, so no two cells share a key.
    rows = with_lookup(rows, f"stratum ^ {cells.grid.sql}", strata ^ prefixes, wanted[:, None] * 0)
    return rows.where(f"size({FOUND}) = 1")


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
    """The finer cells, ranked within the whole table. They must add up to the coarse ones."""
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
