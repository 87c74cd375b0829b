"""The exact value at any rank of a 64-bit column, per stratum, without sorting the table.

One pass counts the values by their leading bits. The next looks only inside the cells that hold a
wanted rank. A table too large for that gets further passes, so the driver's load stays bounded.
The input has the columns `stratum` and `value`. A rank counts from 0, by stratum and then by value.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.columns import literal
from spark_eval.errors import SparkEvalError
from spark_eval.frames import collect_arrow
from spark_eval.sampling.lookup import broadcast_table

MOST_CELLS = 1_000_000
# A table this small is read whole in the last pass, which then meets every repeated value.
READ_WHOLE = 100_000
_MOST_INLINE = 64


@dataclass(frozen=True)
class Cells:
    """Counts of `value >> shift` by stratum, in order. `starts` has the rank of each cell's first row."""

    shift: int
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


def histogram(rows: DataFrame, shift: int) -> Cells | None:
    """None if there are too many cells to collect."""
    cells = rows.selectExpr("stratum", f"shiftright(value, {shift}) AS prefix").groupBy("stratum", "prefix")
    table = collect_arrow(cells.count().limit(MOST_CELLS + 1))
    if len(table) > MOST_CELLS:
        return None
    known = table.drop_null()
    strata, prefixes, counts = (column.to_numpy() for column in known.columns)
    order = np.lexsort((prefixes, strata))
    nulls = int(table["count"].to_numpy().sum() - counts.sum())
    return Cells(shift, strata[order], prefixes[order], counts[order], _starts(counts[order]), nulls)


def narrow(rows: DataFrame, cells: Cells, ranks: np.ndarray) -> Cells:
    """Cells of single values, among them those that hold the ranks."""
    whole = cells.counts.sum() <= READ_WHOLE
    while cells.shift:
        wanted = np.arange(len(cells.counts)) if whole else np.unique(cells.holding(ranks))
        if not len(wanted):
            return Cells(0, wanted, wanted, wanted, wanted)
        inside = rows if whole else _inside(rows, cells, wanted)
        if cells.counts[wanted].sum() <= MOST_CELLS:
            finer: Cells | None = _single_values(inside)
        else:
            bits = min(max((MOST_CELLS // len(wanted)).bit_length() - 1, 1), 14)
            finer = histogram(inside, max(cells.shift - bits, 0))
        cells = _placed(finer, cells, wanted)
    return cells


def changed_table() -> SparkEvalError:
    return SparkEvalError(
        "The table gave different rows when it was read again. It changes, or rests on something "
        "non-deterministic such as rand(), limit or sample. Write it to storage first, and read it back."
    )


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def _inside(rows: DataFrame, cells: Cells, wanted: np.ndarray) -> DataFrame:
    strata, prefixes = cells.strata[wanted], cells.prefixes[wanted]
    prefix = f"shiftright(value, {cells.shift})"
    distinct = np.unique(prefixes).tolist()
    if len(distinct) <= _MOST_INLINE:
        # Most rows fail this test, and then need no stratum.
        rows = rows.where(f"{prefix} IN ({', '.join(map(literal, distinct))})")
    if len(wanted) <= _MOST_INLINE:
        pairs = zip(strata.tolist(), prefixes.tolist(), strict=True)
        return rows.where(
            " OR ".join(f"stratum = {literal(s)} AND {prefix} = {literal(p)}" for s, p in pairs)
        )
    table = broadcast_table(rows, {"stratum": strata, "prefix": prefixes})
    return rows.selectExpr("*", f"{prefix} AS prefix").join(table, ["stratum", "prefix"], "left_semi")


def _single_values(rows: DataFrame) -> Cells:
    table = collect_arrow(rows.select("stratum", "value")).drop_null()
    strata, values = (column.to_numpy() for column in table.columns)
    order = np.lexsort((values, strata))
    strata, values = strata[order], values[order]
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = (strata[1:] != strata[:-1]) | (values[1:] != values[:-1])
    firsts = np.flatnonzero(is_first)
    return Cells(0, strata[firsts], values[firsts], np.diff(firsts, append=len(order)), firsts)


def _placed(finer: Cells | None, coarse: Cells, wanted: np.ndarray) -> Cells:
    """The finer cells, ranked within the whole table. They must add up to the coarse ones."""
    if finer is None or finer.counts.sum() != coarse.counts[wanted].sum():
        raise changed_table()
    among_wanted = _starts(coarse.counts[wanted])
    position = np.searchsorted(among_wanted, finer.starts, side="right") - 1
    parents = wanted[position]
    if (finer.strata != coarse.strata[parents]).any() or (
        finer.prefixes >> (coarse.shift - finer.shift) != coarse.prefixes[parents]
    ).any():
        raise changed_table()
    starts = coarse.starts[parents] + finer.starts - among_wanted[position]
    return Cells(finer.shift, finer.strata, finer.prefixes, finer.counts, starts)
