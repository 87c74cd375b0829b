"""Splits and folds drawn by hash: uniform, stratified and grouped."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.arguments import whole_number
from spark_eval.base.errors import SparkEvalError, counted, listing, warn
from spark_eval.spark.columns import Names, column, name_list, require_new_column
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.hashing import salt
from spark_eval.spark.metadata import FOLDS, with_mark
from spark_eval.spark.progress import with_progress
from spark_eval.splits.assignment import (
    FOLDED,
    KEY_FIX,
    SplitUnits,
    assign_by_hash_alone,
    assign_exactly,
    refuse_repeats,
    warn_of_small_strata,
)
from spark_eval.splits.lookup import LOOKED_UP, with_lookup, with_sql
from spark_eval.splits.shares import MAX_PARTS, Parts, read_parts
from spark_eval.splits.strata import Bins, find_strata

MAX_LEFT_OUT = 10_000


@with_progress
def split(
    df: DataFrame,
    parts: Parts = "auto",
    *,
    key: Names = None,
    stratify: Names = None,
    group: Names = None,
    bins: Bins = None,
    exact: bool = True,
    seed: int = 0,
    output_column: str = "split",
) -> DataFrame:
    """Add a column that names each row's part. Row order and partitioning do not change it.

    Args:
        df: A Spark or pandas DataFrame.
        parts: Shares by name, such as `{"train": 0.8, "test": 0.2}`, or "auto" or "auto-test".
        key: The columns that identify a row. Without them, identical rows stay together.
        stratify: Columns whose values get the same shares in every part.
        group: Columns whose rows stay in one part. The shares then count groups.
        bins: How many quantile bins a continuous stratify column gets (10), or `{column: bins}`.
        exact: If False, sizes are approximate, and a key keeps its part as the table grows.
        seed: Another seed gives another split.
        output_column: The new column's name. Another name gives another split too.

    Returns:
        The table with the new column.

    Raises:
        SparkEvalError: For shares that cannot be read, or a key that is null or repeats.

    Example:
        >>> parts = se.split(df, {"train": 0.75, "test": 0.25}, key="id", stratify="label")
        >>> sorted(row.label for row in parts.where("split = 'test'").collect())
        [0, 1]
    """
    df = spark_frame(df)
    require_new_column(df.schema, output_column)
    names, shares_for = read_parts(parts)
    salted = salt("split", seed, output_column)
    units = SplitUnits.of(df, key, group, salted)
    if not _is_exact(exact, stratify, bins):
        if isinstance(parts, str):
            raise SparkEvalError(
                f"exact=False cannot go with {parts!r}, whose shares change as the table grows. "
                "Give shares, such as {'train': 0.8, 'test': 0.2}."
            )
        return assign_by_hash_alone(units, names, shares_for(1), output_column)
    strata = find_strata(df, stratify, bins, salted)
    assigned = assign_exactly(units, strata, names, shares_for, output_column)
    warn_of_small_strata(assigned, units, strata, "part")
    if empty := [name for name, total in zip(names, assigned.totals, strict=True) if not total]:
        warn(
            f"No row is in {listing(empty)}: the table has only {counted(sum(assigned.totals), units.noun)}"
            f"{_ties_hint(units)}."
        )
    return assigned.df


@with_progress
def kfold(
    df: DataFrame,
    folds: int = 5,
    *,
    key: Names = None,
    stratify: Names = None,
    group: Names = None,
    bins: Bins = None,
    exact: bool = True,
    seed: int = 0,
    output_column: str = "fold",
) -> DataFrame:
    """Add an integer column with each row's fold, from 0.

    Args:
        df: A Spark or pandas DataFrame.
        folds: How many folds to make.
        key, stratify, group, bins, exact, seed, output_column: As for `split`.

    Returns:
        The table with the new column.

    Raises:
        SparkEvalError: If a fold would be empty, or a key is null or repeats.

    Example:
        >>> sorted(row.fold for row in se.kfold(df, 4, key="id").collect())
        [0, 0, 1, 1, 2, 2, 3, 3]
    """
    df = spark_frame(df)
    require_new_column(df.schema, output_column)
    folds = whole_number("folds", folds, 2, MAX_PARTS)
    shares = [Fraction(1, folds)] * folds
    salted = salt("kfold", seed, output_column)
    units = SplitUnits.of(df, key, group, salted)
    if not _is_exact(exact, stratify, bins):
        return assign_by_hash_alone(units, range(folds), shares, output_column)
    strata = find_strata(df, stratify, bins, salted)
    assigned = assign_exactly(units, strata, range(folds), lambda rows: shares, output_column)
    if not all(assigned.totals):
        raise SparkEvalError(
            f"Cannot fill {folds} folds from {counted(sum(assigned.totals), units.noun)}{_ties_hint(units)}. "
            "Ask for fewer folds."
        )
    warn_of_small_strata(assigned, units, strata, "fold")
    return assigned.df


@with_progress
def leave_one_out(
    df: DataFrame, *, key: Names = None, group: Names = None, output_column: str = "fold"
) -> DataFrame:
    """Give each row, or each group, a fold of its own: 0 to n - 1 in their order, for n up to 10,000.

    Args:
        df: A Spark or pandas DataFrame.
        key: The columns that identify a row.
        group: In place of `key`, the columns whose rows are left out together.
        output_column: The new column's name.

    Returns:
        The table with the new column.

    Raises:
        SparkEvalError: With neither key nor group, or with fewer than 2 or too many folds.

    Example:
        >>> sorted({(row.country, row.fold) for row in se.leave_one_out(df, group="country").collect()})
        [('DE', 0), ('FR', 1)]
    """
    df = spark_frame(df)
    require_new_column(df.schema, output_column)
    units = SplitUnits.of(df, key, group, salt("leave_one_out", 0))
    identity = [
        column(field.name).alias(f"id{index}") for index, field in enumerate(units.group or units.key)
    ]
    if not identity:
        raise SparkEvalError(
            "Leave-one-out needs key= to tell the rows apart, or group= to leave out groups."
        )
    unit_rows = (
        units.df.groupBy(F.expr(units.hash_or_null).alias("hash"), *identity)
        .count()
        .orderBy(*(f"id{index}" for index in range(len(identity))))
        .limit(MAX_LEFT_OUT + 1)
        .select("hash", "count")
        .collect()
    )
    if len(unit_rows) > MAX_LEFT_OUT:
        raise SparkEvalError(
            f"Leave-one-out fits a model per {units.noun}, and is limited to {MAX_LEFT_OUT:,} "
            f"{units.noun}s. The table has more: use k folds."
        )
    if any(hashed is None for hashed, _ in unit_rows):
        units.refuse_nulls()
    if not units.group:
        refuse_repeats(df, units.key, units.hash_sql, [h for h, rows in unit_rows if rows > 1][:20], KEY_FIX)
    if len(unit_rows) < 2:
        raise SparkEvalError(
            f"Leave-one-out needs at least 2 {units.noun}s, but the table has {len(unit_rows)}."
        )
    hashes = np.array([hashed for hashed, _ in unit_rows])
    rows = with_lookup(units.df, units.hash_sql, hashes, np.arange(len(unit_rows))[:, None])
    rows = with_sql(rows, {output_column: f"CAST({LOOKED_UP}[0] AS INT)"}).drop(LOOKED_UP, FOLDED)
    return with_mark(rows, output_column, {FOLDS: True})


def _is_exact(exact: object, stratify: Names, bins: Bins) -> bool:
    if not isinstance(exact, bool | np.bool_):
        raise SparkEvalError(f"exact must be True or False, not {exact!r}.")
    if not exact and (name_list(stratify, "stratify") or bins is not None):
        raise SparkEvalError(
            "exact=False cannot go with stratify or bins: balancing strata makes a row's part depend on "
            "the other rows. Leave one of them out."
        )
    return bool(exact)


def _ties_hint(units: SplitUnits) -> str:
    return (
        "" if units.key or units.group else ", and identical rows stay together unless key= tells them apart"
    )
