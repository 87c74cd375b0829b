"""The training part of a table, and the size of each class in it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.arrow import collect_arrow
from spark_eval.core.columns import has_column, is_text, literal, quoted
from spark_eval.core.errors import SparkEvalError, counted, did_you_mean, empty_table, listing
from spark_eval.core.hashing import FLOATS
from spark_eval.core.text_columns import collated, collation_of, is_padded, plain_text
from spark_eval.core.values import as_text
from spark_eval.splits.class_texts import class_name_sql, warn_of_look_alikes
from spark_eval.splits.strata import Strata, is_fractional, scalar_field, strata_of

MOST_REBALANCED_CLASSES = 100_000


@dataclass(frozen=True)
class TrainingClasses:
    """`ids` and `sizes` are those of the training rows. `unseen` has the ids found only elsewhere."""

    label: T.StructField
    strata: Strata
    is_training: str
    ids: np.ndarray
    sizes: np.ndarray
    unseen: list[int]


def count_classes(df: DataFrame, label: str, dataset_column: str | None, dataset: object) -> TrainingClasses:
    field = scalar_field(df.schema, label, "label")
    name = quoted(field.name)
    text = class_name_sql(df, field)
    value = (text, T.StringType()) if collation_of(field.dataType) else (name, field.dataType)
    strata = strata_of({field.name: value}, 0)
    part = _part_field(df, dataset_column, dataset)
    is_training = "TRUE" if part is None else _is_named(part, as_text(dataset))
    missing = f"{name} IS NULL" + (f" OR isnan({name})" if isinstance(field.dataType, FLOATS) else "")
    table = collect_arrow(
        df.selectExpr(
            f"{strata.sql} AS id",
            f"{missing} AS missing",
            f"coalesce({is_fractional(field)}, FALSE) AS fractional",
            f"{is_training} AS training",
            f"{text if is_text(field.dataType) else 'string(NULL)'} AS text",
        )
        .groupBy("id", "missing", "fractional", "text")
        .agg(F.expr("count_if(training) AS size"))
        .limit(MOST_REBALANCED_CLASSES + 1)
    )
    ids, is_missing, fractional, texts, sizes = (np.array(column.to_pylist()) for column in table.columns)
    if not len(table):
        raise empty_table()
    if len(table) > MOST_REBALANCED_CLASSES or fractional.any():
        raise SparkEvalError(
            f"Column {field.name!r} (label) has fractions or more than {MOST_REBALANCED_CLASSES:,} "
            "values, so it does not hold classes. Cut it into classes first."
        )
    if part is not None and not sizes.any():
        parts = [
            str(row[0])
            for row in df.selectExpr(plain_text(part, quoted(part.name))).distinct().limit(30).collect()
        ]
        raise SparkEvalError(
            f"No row is in the dataset {dataset!r}.{did_you_mean(dataset, parts)} Name one of "
            f"{listing(sorted(parts))} with dataset=, or pass dataset=None to use every row."
        )
    if unlabelled := int(sizes[is_missing].sum()):
        raise SparkEvalError(
            f"Column {field.name!r} (label) is null or NaN in {counted(unlabelled, 'training row')}. "
            "Fill those in or filter them out first."
        )
    warn_of_look_alikes(field, sorted(filter(None, texts.tolist())))
    seen = np.flatnonzero(sizes)[np.argsort(ids[sizes > 0])]
    return TrainingClasses(
        field, strata, is_training, ids[seen], sizes[seen], ids[(sizes == 0) & ~is_missing].tolist()
    )


def _part_field(df: DataFrame, dataset_column: str | None, dataset: object) -> T.StructField | None:
    if dataset_column is None and not has_column(df.schema, "split"):
        if dataset not in ("train", None):
            raise SparkEvalError(
                f"dataset={dataset!r} needs dataset_column=: the table has no column 'split'."
            )
        return None
    field = scalar_field(df.schema, "split" if dataset_column is None else dataset_column, "dataset_column")
    return None if dataset is None else field


def _is_named(part: T.StructField, name: str) -> str:
    wanted = literal(name.rstrip(" ") if is_padded(part) else name)
    ours, theirs = (
        collated(sql, collation_of(part.dataType)) for sql in (plain_text(part, quoted(part.name)), wanted)
    )
    return f"({ours} <=> {theirs})"
