"""Where to cut each stratum's hashes so that every piece has an exact size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, counted
from spark_eval.spark.columns import literal, quoted
from spark_eval.spark.hashing import any_null
from spark_eval.splits.ranks import Grid, Histogram, histogram, narrow

MOST_PIECES = 500_000
_BEYOND = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Cutoffs:
    """Per stratum: the first hash of every piece but the first, and the pieces' sizes.

    The sizes differ from those asked for only where equal hashes lie across a cut. `repeated` has
    some hashes that occur more than once.
    """

    hashes: np.ndarray
    sizes: np.ndarray
    repeated: list[int]


def count_hashes(units: DataFrame, pieces: int, expected: Sequence[float]) -> Histogram:
    """The first pass over a table of `stratum` and `value`, the hash.

    `expected` has the shares at which cuts will probably fall. It affects only the speed.
    """
    cells = histogram(units, Grid.around(expected)) or histogram(units, Grid(63))
    if cells is None or len(np.unique(cells.strata)) * pieces > MOST_PIECES:
        raise too_many_strata(pieces)
    return cells


def too_many_strata(pieces: int) -> SparkEvalError:
    return SparkEvalError(
        f"There are more than {MOST_PIECES // pieces:,} strata, the limit for {pieces} parts. Stratify by "
        "fewer or coarser columns, or cut a numeric one with bins=. To keep rows together, use group=."
    )


def find_cutoffs(units: DataFrame, cells: Histogram, sizes: np.ndarray) -> Cutoffs:
    """`sizes` has a row for each stratum, in the order of `cells`, and a column for each piece."""
    ends = np.cumsum(sizes).reshape(sizes.shape)
    ranks, last = ends[:, :-1].copy(), ends[:, -1:]
    exists = ranks < last
    values = narrow(units, cells, ranks[exists])
    found = values.holding(ranks[exists])
    hashes = np.full(ranks.shape, _BEYOND)
    hashes[exists], ranks[exists] = values.prefixes[found], values.starts[found]
    first = last - sizes.sum(axis=1, keepdims=True)
    seen = np.sort(values.prefixes)
    repeated = np.concatenate([values.prefixes[values.counts > 1], seen[1:][seen[1:] == seen[:-1]]])
    return Cutoffs(hashes, np.diff(np.hstack([first, ranks, last])), repeated[:20].tolist())


def refuse_nulls(df: DataFrame, fields: Sequence[T.StructField], role: str) -> None:
    nullable = [field for field in fields if field.nullable]
    if not nullable:
        return
    counts = [f"count_if({any_null([field])})" for field in nullable]
    for field, nulls in zip(
        nullable, df.where(any_null(nullable)).selectExpr(*counts).collect()[0], strict=True
    ):
        if nulls:
            raise SparkEvalError(
                f"Column {field.name!r} ({role}) is null in {counted(nulls, 'row')}. "
                "Fill those in or filter them out first."
            )


def refuse_repeats(
    df: DataFrame, key: Sequence[T.StructField], hash_sql: str, hashes: list[int], fix: str
) -> None:
    """Looks the hashes up, both to name a key and because two keys may, very rarely, share one."""
    if not hashes:
        return
    suspects = df.where(f"{hash_sql} IN ({', '.join(map(literal, hashes))})")
    values = ", ".join(f"CAST({quoted(field.name)} AS STRING)" for field in key)
    repeats = suspects.groupBy(F.expr(f"array({values})").alias("key")).count().where("count > 1")
    for shown, rows in repeats.orderBy("key").limit(1).collect():
        pairs = ", ".join(f"{field.name}={value}" for field, value in zip(key, shown, strict=True))
        raise SparkEvalError(f"The key must be unique, but {pairs} is in {rows:,} rows. {fix}")
