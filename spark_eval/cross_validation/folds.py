"""The four ways to give folds, as one description of what to train and test on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError, counted, listing
from spark_eval.spark.columns import Names, column, find_field, is_spark_frame, quoted, require_new_column
from spark_eval.spark.hashing import value_hash
from spark_eval.spark.metadata import OVERSAMPLED, marked_columns
from spark_eval.splits.leak_guards import require_stable_columns, synthetic_columns
from spark_eval.splits.lookup import LOOKED_UP, with_lookup, with_sql
from spark_eval.splits.random_splits import MAX_LEFT_OUT, kfold, leave_one_out
from spark_eval.splits.strata import Bins, scalar_field

Pairs = Sequence[tuple[DataFrame, DataFrame]]
FOLD = "__se_fold"
LEAVE_ONE_OUT = "loo"
# Each of these folds is a branch of one query plan, which Spark cannot plan in their thousands.
MAX_SEPARATE_FOLDS = 200


@dataclass(frozen=True)
class Folds:
    """`tested` is every row that is tested, with `column` for users and FOLD, the fold's index.

    Without `pairs`, a fold trains on all the other folds.
    """

    column: str
    names: list[str]
    sizes: list[int]
    tested: DataFrame
    pairs: Pairs | None = None
    leaves_one_out: bool = False

    def train(self, fold: int) -> DataFrame:
        if self.pairs is not None:
            return self.pairs[fold][0]
        return self.tested.where(f"{FOLD} != {fold}").drop(FOLD, self.column)

    def test(self, fold: int) -> DataFrame:
        if self.pairs is not None:
            return _numbered(self.pairs[fold][1], fold, self.column)
        return self.tested.where(f"{FOLD} = {fold}")


def union(tables: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda first, other: first.union(other), tables)


def require_few_folds(count: int, needer: str) -> None:
    if count > MAX_SEPARATE_FOLDS:
        raise SparkEvalError(
            f"{needer} is limited to {MAX_SEPARATE_FOLDS} folds, but there are {count:,}. Use fewer folds."
        )


def without_resampled_rows(df: DataFrame, folds: Any, label: str) -> tuple[DataFrame, Any, Any]:
    """The table and the folds without SMOTE's rows, and the keywords that made those, if there were any.

    Such a row is a near copy of others, so neither it nor its sources may be on the other side of a fold.
    """
    if find_field(df.schema, label, "label").name in marked_columns(df.schema, OVERSAMPLED):
        raise SparkEvalError(
            "The table was oversampled, so the folds would be tested on copies of rows. Pass the table as it "
            "was before, with rebalance='oversample'."
        )
    marked = synthetic_columns(df)
    for name in marked:
        is_real = ~column(name)
        df = df.where(is_real)
        if _are_pairs(folds):
            folds = [[side.where(is_real) for side in pair] for pair in folds]
    return df, folds, next(iter(marked.values()), None)


def folds_are_drawn(folds: Any) -> bool:
    return not isinstance(folds, str | list | tuple) or folds == LEAVE_ONE_OUT


def require_whole_clusters(folds: Folds, cluster: list[str], group: list[str]) -> None:
    """Refuse folds that divide a cluster. Pairs are exempt, since folds by time rightly meet a user again."""
    if not cluster or folds.pairs is not None or (group and set(group) <= set(cluster)):
        return
    by_cluster = folds.tested.groupBy(*map(column, cluster))
    if split := by_cluster.agg(F.expr(f"min({FOLD}) < max({FOLD}) AS {LOOKED_UP}")).where(LOOKED_UP).count():
        raise SparkEvalError(
            f"{counted(split, 'cluster')} of {listing(cluster)} are in several folds, so a model would be "
            "tested on clusters that it was fitted on. Draw the folds with group= set to those columns, or "
            "leave cluster out."
        )


def make_folds(
    df: DataFrame, folds: Any, key: Names, stratify: Names, group: Names, bins: Bins, seed: int, output: str
) -> Folds:
    if not isinstance(folds, str | list | tuple):
        drawn = kfold(
            df, folds, key=key, stratify=stratify, group=group, bins=bins, seed=seed, output_column=output
        )
        return _from_column(drawn, output)
    if stratify or bins is not None or (group and folds != LEAVE_ONE_OUT):
        raise SparkEvalError(
            "stratify, bins and group say how to draw folds, so they need a number in folds=; only group "
            "also goes with 'loo'. Leave them out. For intervals on grouped rows, pass cluster=."
        )
    if folds == LEAVE_ONE_OUT:
        return _from_column(leave_one_out(df, key=key, group=group, output_column=output), output, True)
    if not isinstance(folds, str):
        return _from_pairs(df, folds, output)
    require_stable_columns(df, [scalar_field(df.schema, folds, "folds")], "folds")
    return _from_column(df, folds)


def _from_column(df: DataFrame, name: str, leaves_one_out: bool = False) -> Folds:
    """The folds that a column's values name."""
    field = scalar_field(df.schema, name, "folds")
    hashed = value_hash([(quoted(field.name), field.dataType)], 0)
    folds = (
        df.groupBy(column(field.name).alias("value"), F.expr(f"{hashed} AS hash"))
        .count()
        .orderBy("value")
        .limit(MAX_LEFT_OUT + 1)
        .selectExpr("CAST(value AS STRING)", "hash", "count")
        .collect()
    )
    names, hashes, sizes = (list(values) for values in zip(*folds, strict=True))
    if names[0] is None:
        raise SparkEvalError(
            f"Column {field.name!r} (folds) is null in {counted(sizes[0], 'row')}. Give each row a fold."
        )
    if not 2 <= len(names) <= MAX_LEFT_OUT:
        raise SparkEvalError(
            f"Column {field.name!r} (folds) must name from 2 to {MAX_LEFT_OUT:,} folds, but has "
            f"{'one' if len(names) == 1 else 'more'}. Make folds with kfold."
        )
    index = quoted(field.name)
    if names != [str(fold) for fold in range(len(names))]:
        df, index = (
            with_lookup(df, hashed, np.array(hashes), np.arange(len(names))[:, None]),
            f"{LOOKED_UP}[0]",
        )
    tested = with_sql(df, {FOLD: f"CAST({index} AS INT)"}).drop(LOOKED_UP)
    return Folds(field.name, names, sizes, tested, leaves_one_out=leaves_one_out or max(sizes) == 1)


def _are_pairs(folds: Any) -> bool:
    return isinstance(folds, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and all(map(is_spark_frame, pair)) for pair in folds
    )


def _from_pairs(df: DataFrame, pairs: Sequence[Any], output: str) -> Folds:
    if not (pairs and _are_pairs(pairs)):
        raise SparkEvalError(
            "A list in folds= must hold (train, test) pairs of DataFrames, as from time_folds."
        )
    require_few_folds(len(pairs), "A list of (train, test) pairs")
    require_new_column(df.schema, output)
    if any(side.dtypes != df.dtypes for pair in pairs for side in pair):
        raise SparkEvalError("The tables in folds= must have the same columns as df. Make them from df.")
    tested = union(_numbered(test, fold, output) for fold, (_, test) in enumerate(pairs))
    sizes: dict[int, int] = dict(tested.groupBy(FOLD).count().collect())
    if empty := [fold for fold in range(len(pairs)) if fold not in sizes]:
        raise SparkEvalError(f"Fold {empty[0]} has no test rows. Take it out of folds=.")
    folds = range(len(pairs))
    return Folds(output, [str(fold) for fold in folds], [sizes[fold] for fold in folds], tested, pairs)


def _numbered(test: DataFrame, fold: int, output: str) -> DataFrame:
    return with_sql(test, {output: str(fold), FOLD: str(fold)})
