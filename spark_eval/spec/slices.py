"""`Slice`: a slice column that is computed from the table's columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal, get_args

from spark_eval.base.arguments import require_number, whole_number
from spark_eval.base.errors import SparkEvalError, require_choice
from spark_eval.spark.columns import is_column

Period = Literal["hour", "day", "week", "month", "quarter", "year"]
MAX_BINS = 1_000


@dataclass(frozen=True)
class Slice:
    """Bins of a number, calendar periods or a SQL expression, for use in `slices`.

    Args:
        column: The column to cut. With `sql`, any name. Constraints and `where=` call the slice by it.
        bins: The edges between bins, in rising order; or a number of bins of about equal size.
        every: "hour", "day", "week", "month", "quarter" or "year", in the session's time zone.
        sql: An expression on the table's columns, such as "amount > 1000". It is run as SQL.
        name: What to call the slice instead, where one column is cut in two ways.

    Raises:
        SparkEvalError: For more than one of `bins`, `every` and `sql`, or edges out of order.

    Example:
        >>> result = se.evaluate(df, task="binary", scores="new", slices=[se.Slice("id", bins=[3, 7])])
        >>> list(result.to_pandas()["slice"])
        ['overall', 'id=< 3', 'id=[3, 7)', 'id=>= 7']
        >>> result.value("accuracy", where={"id": "[3, 7)"})
        0.5
    """

    column: str
    _: KW_ONLY
    bins: int | Sequence[float] | None = None
    every: Period | None = None
    sql: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        for keyword in ("column", "name", "sql"):
            text = getattr(self, keyword)
            if (text is not None or keyword == "column") and not (isinstance(text, str) and text.strip()):
                raise SparkEvalError(f"{keyword} of a Slice must be text that is not empty, not {text!r}.")
        if sum(way is not None for way in (self.bins, self.every, self.sql)) > 1:
            raise SparkEvalError(f"Slice {self.title!r} takes just one of bins, every and sql.")
        if self.every is not None:
            require_choice(f"every of slice {self.title!r}", self.every, get_args(Period))
        if self.bins is not None:
            object.__setattr__(self, "bins", _checked_bins(self.bins, f"bins of slice {self.title!r}"))

    @property
    def title(self) -> str:
        """The slice's name in results."""
        return self.name or self.column


def title_of(part: str | Slice) -> str:
    return part if isinstance(part, str) else part.title


def slice_list(entry: object) -> list[str | Slice]:
    """An entry of `slices`, as the list of columns that it crosses."""
    parts = [] if entry is None else [entry] if isinstance(entry, str | Slice) else entry
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str | Slice) for part in parts):
        raise SparkEvalError(
            f"Each entry of slices must be a column name or a list of them, not {entry!r}. For bins, periods "
            "or a condition, use se.Slice."
        )
    return list(parts)


def _checked_bins(bins: Any, keyword: str) -> int | tuple[float, ...]:
    if isinstance(bins, str | Mapping) or is_column(bins) or not isinstance(bins, Iterable):
        return whole_number(f"{keyword}, unless it is a list of edges,", bins, 2, MAX_BINS)
    edges = [_edge(edge, keyword) for edge in bins]
    if not 1 <= len(edges) < MAX_BINS:
        raise SparkEvalError(f"{keyword} must have 1 to {MAX_BINS - 1} edges, not {len(edges):,}.")
    for edge, following in pairwise(edges):
        if edge >= following:
            raise SparkEvalError(
                f"{keyword} must rise, but {following!r} comes after {edge!r}. Sort them, and give each once."
            )
    return tuple(edges)


def _edge(edge: Any, keyword: str) -> float:
    """Check one bin edge. A whole number stays an int, so that it keeps all its digits."""
    number = require_number(edge, f"Each edge in {keyword} (the outer bins are open already)")
    is_whole = isinstance(edge, Integral | Decimal) and edge == int(edge) and abs(number) < 2**63
    return int(edge) if is_whole else number
