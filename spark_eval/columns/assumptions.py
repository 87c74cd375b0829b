"""Facts about a whole column that a plan assumes, so that the usual table needs only one scan.

An example is that all score vectors have one length. The scan computes the minima and maxima that test each
assumption. If one fails, the plan is made again with the true value, and the scan is repeated.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

Topic = tuple[str, str]
"""What an assumption is about, and for which model or column, as in ("size", "model 'new'")."""
Learned = Mapping[Topic, Any]
"""The true values that replace failed assumptions."""


@dataclass(frozen=True)
class ScanFacts:
    """What the scan computed over all rows, valid or not. If it grouped by model, over one model's rows."""

    cells: pa.Table  # the scan's keys, and its results
    results: Mapping[str, str]  # the name of each result, by its aggregate's SQL
    rows: Callable[[], DataFrame]  # for an assumption that needs another query

    def least(self, sql: str) -> Any:
        """None if every value was null."""
        return pc.min(self.cells[self.results[f"min({sql})"]]).as_py()

    def largest(self, sql: str) -> Any:
        return pc.max(self.cells[self.results[f"max({sql})"]]).as_py()

    def values_of(self, cell_key: str) -> list[Any]:
        """The distinct values of a column that the scan grouped by, such as the label."""
        if cell_key not in self.cells.column_names:
            return []
        return sorted(self.cells[cell_key].unique().drop_null().to_pylist())


@dataclass(frozen=True)
class Assumption:
    """One assumption, the aggregates that test it, and the function that reads their results."""

    topic: Topic
    revise: Callable[[ScanFacts], Any]  # returns the true value, or None if the assumption held
    least: Sequence[str] = ()  # the expressions whose minimum `revise` reads
    largest: Sequence[str] = ()
    model: int | None = None  # if the scan groups by model, only this model's rows test it

    @property
    def aggregates(self) -> list[str]:
        return [*(f"min({sql})" for sql in self.least), *(f"max({sql})" for sql in self.largest)]
