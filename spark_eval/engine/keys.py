"""The check that no key repeats within a dataset, which also finds the datasets that share keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.stages import STAGE_NAMES
from spark_eval.columns.source import SourceColumns
from spark_eval.engine.deferred import Deferred, parts_for
from spark_eval.engine.period_columns import PERIOD
from spark_eval.engine.rows import Rows, dataset_text
from spark_eval.spark.columns import find_field, has_column, literal
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.progress import begin_pass
from spark_eval.spark.text_columns import collated, collation_of, collation_of_key
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.task import Units
from spark_eval.workers.reductions import NULL_KEY, RepeatedHashes
from spark_eval.workers.row_encoding import Arrays

MAX_SUSPECTS = 1_000
# A task counts its hashes much faster if they fit in the processor's cache.
_HASHES_PER_PARTITION, _MAX_PARTITIONS = 150_000, 2_000


def check_keys(units: Units, count: int | None = None) -> tuple[tuple[str, ...], ...]:
    """Refuse null and repeated keys, and return the pairs of datasets that share keys.

    It reads the key in a narrow pass, so that the main pass needs no shuffle by key. The `count` of the rows,
    if it is known, sizes that shuffle.
    """
    df, spec = units.df if units.keyed is None else units.keyed, units.spec
    collations: list[str | None] = [None] * len(spec.keys)
    if spec.truth is not None:
        truth = spark_frame(spec.truth, "truth")
        sides = [[find_field(table.schema, key, "key") for table in (df, truth)] for key in spec.keys]
        collations = [collation_of_key(*pair) for pair in sides]
        _require_unique(truth, spec.keys, collations, [], "truth", units.key_advice)
    elif spec.model_column is not None:
        collations = [collation_of(find_field(df.schema, key, "key").dataType) for key in spec.keys]
    scope = [
        name for name in (spec.dataset_column, spec.model_column) if name and has_column(df.schema, name)
    ]
    may_share = spec.may_hold_training_rows and spec.dataset_column in scope
    # Usually no key is in two datasets either, and one pass shows both.
    if may_share and _KeyedRows.of(df, spec.keys, collations, scope[1:]).suspects(count) is None:
        return ()
    _require_unique(df, spec.keys, collations, scope, "the table", units.key_advice, count)
    return _datasets_sharing_keys(df, spec.keys, str(spec.dataset_column)) if may_share else ()


def can_defer_keys(units: Units) -> bool:
    """Whether the key is one that only a hash can check, and that the main pass does not rely on."""
    spec = units.spec
    if units.keyed is not None or spec.truth is not None or spec.model_column is not None:
        return False
    types = [find_field(units.df.schema, key, "key").dataType for key in spec.keys]
    return not any(isinstance(kind, T.IntegralType) for kind in types)


def deferred_key_check(units: Units, rows: Rows, key: Sequence[str], count: int) -> Deferred:
    """Have the workers look for hashes that repeat. `check_keys` runs only if there may be such a key."""
    # Usually no key is in two datasets either, which is then known too.
    parts = [*key, *([] if units.spec.may_hold_training_rows else rows.dataset_sql)]
    # A null key gives 0, which is NULL_KEY. Under an IF, Spark would compute the hash anew for each use.
    hashed = f"{_hash_sql(parts)} * int({' AND '.join(f'{part} IS NOT NULL' for part in key)})"

    def finish(statistics: Statistics, found: Arrays) -> Statistics:
        suspects = found["hashes"].tolist()
        if not suspects:
            return statistics
        begin_pass("Checking the keys")
        if len(suspects) <= MAX_SUSPECTS and NULL_KEY not in suspects:
            counts = _with_hashes(rows.df, hashed, suspects).groupBy(*dict.fromkeys(parts)).count()
            if counts.where("count > 1").isEmpty():  # Different keys shared a hash.
                return statistics
        return replace(statistics, manifest=replace(statistics.manifest, shared_keys=check_keys(units)))

    return Deferred(RepeatedHashes(hashed, parts_for(count), MAX_SUSPECTS + 1), finish, {hashed: 64})


def _with_hashes(df: DataFrame, hashed: str, hashes: Sequence[int]) -> DataFrame:
    return df.where(f"{hashed} IN ({', '.join(map(literal, hashes))})")


def _datasets_sharing_keys(
    df: DataFrame, keys: Sequence[str], dataset_column: str
) -> tuple[tuple[str, ...], ...]:
    source = SourceColumns(df, set())
    parts = dict.fromkeys(source.derive(source.take(name, "key").group_sql()) for name in keys)
    datasets = F.expr(f"collect_set({dataset_text(source, dataset_column)}) AS datasets")
    shared = source.select().groupBy(*parts).agg(datasets).select("datasets").where("size(datasets) > 1")
    shared = shared.select(F.array_sort("datasets").alias("datasets")).distinct()
    pairs = shared.selectExpr("explode(datasets) AS one", "datasets")
    pairs = pairs.selectExpr("one", "explode(datasets) AS other").where("one < other").distinct()
    # Pairs with a named stage come first, since those are the ones that decisions ask about.
    stages = ", ".join(literal(name) for names in STAGE_NAMES.values() for name in names)
    first = pairs.orderBy(
        F.expr(f"lower(one) IN ({stages}) OR lower(other) IN ({stages})").desc(), "one", "other"
    )
    return tuple(map(tuple, first.limit(MAX_SUSPECTS).collect()))


class _KeyedRows(NamedTuple):
    """A table reduced to its key columns."""

    df: DataFrame
    parts: list[str]  # the SQL of the key's columns, and then of those that it may not repeat within
    is_null: str
    number: str | None  # a part that is a whole number
    can_be_hashed: bool

    @classmethod
    def of(
        cls, df: DataFrame, keys: Sequence[str], collations: Sequence[str | None], scope: Sequence[str]
    ) -> _KeyedRows:
        source = SourceColumns(df, set())
        parts = [
            source.derive(collated(source.take(name, "key").group_sql(), collation))
            for name, collation in zip_longest([*keys, *scope], collations)
        ]
        whole = [
            index
            for index, name in enumerate(keys)
            if isinstance(source.take(name, "key").type, T.IntegralType)
        ]
        is_null = " OR ".join(f"{part} IS NULL" for part in parts[: len(keys)])
        # Spark's versions disagree on whether a hash heeds a collation.
        return cls(source.select(), parts, is_null, parts[whole[-1]] if whole else None, not any(collations))

    def suspects(self, count: int | None) -> DataFrame | None:
        """Rows that include all whose key is null or repeats. None if there is certainly no such key."""
        if self.number is not None:
            return None if _are_unique(self.df, self.parts, self.is_null, self.number) else self.df
        if not self.can_be_hashed:
            return self.df
        hashed = f"IF({self.is_null}, NULL, {_hash_sql(self.parts)})"
        suspects = _repeated_hashes(self.df, hashed, count)
        if len(suspects) > MAX_SUSPECTS or None in suspects:
            return self.df
        return _with_hashes(self.df, hashed, suspects) if suspects else None


def _require_unique(
    df: DataFrame,
    keys: Sequence[str],
    collations: Sequence[str | None],
    scope: Sequence[str],
    table: str,
    advice: str,
    count: int | None = None,
) -> None:
    """Raise if a key is null, or repeats within the `scope` columns.

    `collations` say which keys are equal.
    """
    keyed = _KeyedRows.of(df, keys, collations, scope)
    rows, parts, is_null = keyed.suspects(count), keyed.parts, keyed.is_null
    if rows is None:
        return
    example = f"concat_ws(', ', {', '.join(f'CAST({part} AS STRING)' for part in parts[: len(keys)])})"
    counted = rows.groupBy(*dict.fromkeys(parts)).count().where(f"count > 1 OR {is_null}")
    nulls, repeats, first = counted.selectExpr(
        f"sum(IF({is_null}, count, 0))", "count(1)", f"min({example})"
    ).collect()[0]
    if nulls:
        raise SparkEvalError(f"Key {list(keys)} is null in {nulls:,} rows of {table}. Give every row a key.")
    if repeats:
        names = ["period" if name == PERIOD else repr(name) for name in scope]
        within = f" for the same {' and '.join(names)}" if scope else ""
        raise SparkEvalError(
            f"Key {list(keys)} repeats in {table}{within}: {repeats:,} of its values, such as {first!r}, "
            f"are in several rows. {advice}"
        )


def _are_unique(df: DataFrame, parts: Sequence[str], is_null: str, number: str) -> bool:
    """Check a key that has an integer column with a bitmap: 64 consecutive ids share one shuffled row."""
    others = [part for part in dict.fromkeys(parts) if part != number]
    bits = f"bit_or(IF({is_null}, 0L, shiftleft(1L, int({number} & 63))))"
    groups = df.groupBy(F.expr(f"shiftright(bigint({number}), 6)"), *others)
    return not groups.agg(F.expr(f"count(1) > bit_count({bits}) AS is_wrong")).where("is_wrong").count()


def _hash_sql(parts: Sequence[str]) -> str:
    return f"xxhash64({', '.join(parts)})"


def _repeated_hashes(df: DataFrame, hashed: str, count: int | None) -> list[Any]:
    """The hashes that occur twice, and None if a key is null. Hashes can collide, so this is no proof."""
    # Shuffled first, since counting before the shuffle would merge nothing.
    hashes = df.selectExpr(f"{hashed} AS hash")
    if count is None:
        hashes = hashes.repartition("hash")
    else:
        hashes = hashes.repartition(min(count // _HASHES_PER_PARTITION + 1, _MAX_PARTITIONS), "hash")
    counts = hashes.groupBy("hash").count()
    suspects = counts.where("count > 1 OR hash IS NULL").select("hash")
    return [row[0] for row in suspects.repartition(1).take(MAX_SUSPECTS + 1)]
