"""Assigns rows or groups to parts by their hashes, with cutoffs that give each part an exact size."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, counted, empty_table, listing, warn
from spark_eval.spark.columns import Names, literal, quoted
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.hashing import any_null, changed_table, content_hash, identity_fields, identity_hash
from spark_eval.spark.metadata import FOLDS, mark_of_parts, with_mark
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.text_columns import collation_of, folded
from spark_eval.splits.leak_guards import refuse_synthetic_rows, require_stable_columns
from spark_eval.splits.lookup import LOOKED_UP, with_lookup, with_sql
from spark_eval.splits.quantiles import Grid, Histogram, histogram, narrow
from spark_eval.splits.shares import SharesFor, allocate
from spark_eval.splits.strata import Strata

KEY_FIX = "Pass it as group= to keep such rows together, or add columns to key= until it is unique."
_HASH, _GROUP, _STRATUM = "__se_hash", "__se_group", "__se_stratum"
FOLDED = "__se_folded"
_SCRATCH = (_HASH, _GROUP, _STRATUM, FOLDED, LOOKED_UP)
_MAX_BRANCHES = 20


@dataclass(frozen=True)
class SplitUnits:
    """What is assigned to parts: groups if there are any, else keys, else rows by their content."""

    df: DataFrame
    key: list[T.StructField]
    group: list[T.StructField]
    hash_sql: str

    @classmethod
    def of(cls, df: DataFrame, key: Names, group: Names, salted: int) -> SplitUnits:
        keys, groups = identity_fields(df.schema, key, "key"), identity_fields(df.schema, group, "group")
        refuse_synthetic_rows(df)
        require_stable_columns(
            df, groups or keys or df.schema.fields, "group" if groups else "key" if keys else None
        )
        if any(collation_of(field.dataType) for field in groups):
            return cls._of_collated_groups(df, keys, groups, salted)
        if keys or groups:
            return cls(df, keys, groups, identity_hash(groups or keys, salted))
        return cls(df, [], [], content_hash(df.schema, salted))

    @classmethod
    def _of_collated_groups(
        cls, df: DataFrame, keys: list[T.StructField], groups: list[T.StructField], salted: int
    ) -> SplitUnits:
        """Hash the groups so that values which are equal under their collation have one hash."""
        plain: dict[str, str] = {}
        hashed = []
        for field in groups:
            if collation := collation_of(field.dataType):
                name = f"{FOLDED}{len(plain)}"
                plain[name] = folded(quoted(field.name), collation)
                field = T.StructField(name, T.StringType())
            hashed.append(field)
        rows = with_sql(with_sql(df, plain), {FOLDED: identity_hash(hashed, salted)}).drop(*plain)
        return cls(rows, keys, groups, FOLDED)

    @property
    def noun(self) -> str:
        return "group" if self.group else "row"

    @property
    def hash_or_null(self) -> str:
        return f"IF({any_null(self.key + self.group)}, NULL, {self.hash_sql})"

    def refuse_nulls(self) -> None:
        refuse_nulls(self.df, self.key, "key")
        refuse_nulls(self.df, self.group, "group")


@dataclass(frozen=True)
class Assigned:
    """The table with its new column, the number of units in each part, and the strata too small for all
    parts.
    """

    df: DataFrame
    totals: list[int]
    small_strata: np.ndarray


def assign_by_hash_alone(
    units: SplitUnits, names: Sequence[str | int], shares: list[Fraction], output_column: str
) -> DataFrame:
    """Assign by fixed cutoffs, so that a unit's part does not depend on any other row."""
    units.refuse_nulls()
    cutoffs = [int(share * 2**64) - 2**63 for share in itertools.accumulate(shares[:-1])]
    rows = with_sql(units.df, {_HASH: units.hash_sql})
    return _with_part(rows, Strata().sql, np.array([0]), np.array([cutoffs]), names, output_column)


def assign_exactly(
    units: SplitUnits, strata: Strata, names: Sequence[str | int], shares_for: SharesFor, output_column: str
) -> Assigned:
    """Assign by cutoffs that are found for each stratum, so that the parts' sizes are exact."""
    rows, stratum = units.df, strata.sql
    hashed = rows.selectExpr(f"{stratum} AS stratum", f"{units.hash_or_null} AS value")
    if units.group and strata != Strata():
        hashed = _by_rarest_stratum(hashed, len(names))
        groups = hashed.toDF(_STRATUM, _GROUP)
        rows, stratum = rows.join(groups, F.expr(f"{units.hash_sql} = {_GROUP}"), "left"), _STRATUM
    elif units.group:
        hashed = hashed.distinct()

    begin_pass("Counting hashes")
    # Automatic shares depend on the size, which is not known yet. Only a large table needs the speed.
    cells = count_hashes(hashed, len(names), list(itertools.accumulate(map(float, shares_for(10**9)[:-1]))))
    if cells.nulls:
        units.refuse_nulls()
        raise changed_table()
    if not len(cells.counts):
        raise empty_table()
    ids, sizes = cells.stratum_sizes()
    begin_pass("Finding the cutoffs")
    cutoffs = find_cutoffs(hashed, cells, allocate(sizes.tolist(), shares_for(int(sizes.sum()))))
    if units.key and not units.group:
        refuse_repeats(units.df, units.key, units.hash_sql, cutoffs.repeated, KEY_FIX)

    rows = with_sql(rows, {_HASH: units.hash_sql})
    rows = _with_part(rows, stratum, ids, cutoffs.hashes, names, output_column)
    small = ids[sizes < len(names)] if strata != Strata() else ids[:0]
    return Assigned(rows, cutoffs.sizes.sum(axis=0).tolist(), small)


def warn_of_small_strata(assigned: Assigned, units: SplitUnits, strata: Strata, part: str) -> None:
    if len(assigned.small_strata):
        names = strata.names(units.df, assigned.small_strata.tolist())
        warn(
            f"{counted(len(assigned.small_strata), 'stratum has', 'strata have')} fewer {units.noun}s "
            f"than the {len(assigned.totals)} {part}s, such as {listing(names)}. "
            f"Every row is placed, but some {part}s lack those strata. Merge rare values, or cut a numeric "
            "column with bins=."
        )


def _by_rarest_stratum(hashed: DataFrame, parts: int) -> DataFrame:
    """One row per group. A group in several strata counts in the one that has the fewest rows in
    the table.
    """
    most = MAX_PIECES // parts
    sizes = collect_arrow(hashed.groupBy("stratum").count().limit(most + 1))
    if len(sizes) > most:
        raise too_many_strata(parts)
    if not len(sizes):
        raise empty_table()
    ids, counts = (column.to_numpy() for column in sizes.columns)
    rarest_first = ids[np.lexsort((ids, counts))]
    rarity = np.arange(len(ids))
    ranked = with_lookup(hashed, "stratum", rarest_first, rarity[:, None])
    # A null hash stands for a null in the key or group. It stays, to be counted and refused.
    groups = ranked.groupBy("value").agg(F.expr(f"min({LOOKED_UP}[0]) AS rarity"))
    groups = with_lookup(groups, "rarity", rarity, rarest_first[:, None])
    return groups.selectExpr(f"{LOOKED_UP}[0] AS stratum", "value")


def _with_part(
    rows: DataFrame,
    stratum: str,
    ids: np.ndarray,
    cutoffs: np.ndarray,
    names: Sequence[str | int],
    output: str,
) -> DataFrame:
    """Add the output column.

    `rows` has the column _HASH, and `cutoffs` has a row for each stratum in `ids`.
    """
    values = [literal(name) if isinstance(name, str) else str(name) for name in names]
    mark = {FOLDS: True} if isinstance(names, range) else mark_of_parts(list(map(str, names)))
    if len(names) > _MAX_BRANCHES:
        rows = with_lookup(rows, stratum, ids, cutoffs)
        part = f"array({', '.join(values)})[size(filter({LOOKED_UP}, __se_cut -> __se_cut <= {_HASH}))]"
        return with_mark(with_sql(rows, {output: part}).drop(*_SCRATCH), output, mark)
    # A hash that is far from every stratum's cutoff has the same part in all, and needs no look-up.
    near, branches = [], []
    for index, (low, high) in enumerate(
        zip(cutoffs.min(axis=0).tolist(), cutoffs.max(axis=0).tolist(), strict=True)
    ):
        branches.append(f"WHEN {_HASH} < {literal(low)} THEN {values[index]}")
        if low < high:
            near.append(f"{_HASH} >= {literal(low)} AND {_HASH} < {literal(high)}")
            branches.append(
                f"WHEN {_HASH} < {literal(high)} AND {_HASH} < {LOOKED_UP}[{index}] THEN {values[index]}"
            )
    if near:
        rows = with_lookup(rows, f"IF({' OR '.join(near)}, {stratum}, NULL)", ids, cutoffs)
    part = f"CASE {' '.join(branches)} ELSE {values[-1]} END"
    return with_mark(with_sql(rows, {output: part}).drop(*_SCRATCH), output, mark)


MAX_PIECES = 500_000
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
    """The first pass: count the hashes by their leading bits. `units` has the columns `stratum` and `value`.

    `expected` has the shares at which the cutoffs will probably fall. It affects only the speed.
    """
    cells = histogram(units, Grid.around(expected)) or histogram(units, Grid(63))
    if cells is None or len(np.unique(cells.strata)) * pieces > MAX_PIECES:
        raise too_many_strata(pieces)
    return cells


def too_many_strata(pieces: int) -> SparkEvalError:
    return SparkEvalError(
        f"There are more than {MAX_PIECES // pieces:,} strata, the limit for {pieces} parts. Stratify by "
        "fewer or coarser columns, or cut a numeric one with bins=. To keep rows together, use group=."
    )


def find_cutoffs(units: DataFrame, cells: Histogram, sizes: np.ndarray) -> Cutoffs:
    """Find the hashes at which to cut. `sizes` has a row for each stratum of `cells` and a column for each
    piece.
    """
    ends = np.cumsum(sizes).reshape(sizes.shape)
    ranks, last = ends[:, :-1].copy(), ends[:, -1:]
    exists = ranks < last
    values = narrow(units, cells, ranks[exists])
    cell_indices = values.holding(ranks[exists])
    hashes = np.full(ranks.shape, _BEYOND)
    hashes[exists], ranks[exists] = values.prefixes[cell_indices], values.starts[cell_indices]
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
    """Raise if a key with one of these hashes repeats. Two different keys may, very rarely, share a hash."""
    if not hashes:
        return
    suspects = df.where(f"{hash_sql} IN ({', '.join(map(literal, hashes))})")
    values = ", ".join(f"CAST({quoted(field.name)} AS STRING)" for field in key)
    repeats = suspects.groupBy(F.expr(f"array({values})").alias("key")).count().where("count > 1")
    for shown, rows in repeats.orderBy("key").limit(1).collect():
        pairs = ", ".join(f"{field.name}={value}" for field, value in zip(key, shown, strict=True))
        raise SparkEvalError(f"The key must be unique, but {pairs} is in {rows:,} rows. {fix}")
