"""The training part of a table, and the size of each class in it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, counted, did_you_mean, empty_table, listing
from spark_eval.base.stages import DEV, STAGE_NAMES, TEST, TRAIN
from spark_eval.base.values import as_text
from spark_eval.columns.classes import class_name_sql, warn_of_look_alikes
from spark_eval.spark.columns import has_column, is_text, literal, quoted
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.hashing import FLOATS
from spark_eval.spark.metadata import TRAINING_PART, USUAL_COLUMN, marked_columns
from spark_eval.spark.text_columns import collated, collation_of, is_padded, plain_text
from spark_eval.splits.strata import Strata, is_fractional, scalar_field, strata_of

MAX_REBALANCED_CLASSES = 100_000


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
    """Count the training rows of each class, and refuse a label that does not hold classes."""
    field = scalar_field(df.schema, label, "label")
    name = quoted(field.name)
    text = class_name_sql(df, field)
    value = (text, T.StringType()) if collation_of(field.dataType) else (name, field.dataType)
    strata = strata_of({field.name: value}, 0)
    parts = _training_parts(df, dataset_column, dataset)
    is_training = " AND ".join(_is_named(*part) for part in parts) or "TRUE"
    if not parts and dataset is not None:
        _refuse_unmarked_split(df, field)
    missing = f"{name} IS NULL" + (f" OR isnan({name})" if isinstance(field.dataType, FLOATS) else "")
    table = collect_arrow(
        df.selectExpr(
            f"{strata.sql} AS id",
            f"{missing} AS missing",
            f"coalesce({is_fractional(field)}, FALSE) AS fractional",
            f"({is_training}) AS training",
            f"{text if is_text(field.dataType) else 'string(NULL)'} AS text",
        )
        .groupBy("id", "missing", "fractional", "text")
        .agg(F.expr("count_if(training) AS size"))
        .limit(MAX_REBALANCED_CLASSES + 1)
    )
    ids, is_missing, fractional, texts, sizes = (np.array(column.to_pylist()) for column in table.columns)
    if not len(table):
        raise empty_table()
    if len(table) > MAX_REBALANCED_CLASSES or fractional.any():
        raise SparkEvalError(
            f"Column {field.name!r} (label) has fractions or more than {MAX_REBALANCED_CLASSES:,} "
            "values, so it does not hold classes. Cut it into classes first."
        )
    if parts and not sizes.any():
        part = parts[-1][0]
        values = df.selectExpr(plain_text(part, quoted(part.name))).distinct().limit(30).collect()
        known = [str(row[0]) for row in values]
        raise SparkEvalError(
            f"No row is in the dataset {dataset!r}.{did_you_mean(dataset, known)} Name one of "
            f"{listing(sorted(known))} with dataset=, or pass dataset=None to use every row."
        )
    if unlabelled := int(sizes[is_missing].sum()):
        raise SparkEvalError(
            f"Column {field.name!r} (label) is null or NaN in {counted(unlabelled, 'training row')}. "
            "Fill those in or filter them out first."
        )
    warn_of_look_alikes(field, sorted(filter(None, texts.tolist())))
    seen = np.flatnonzero(sizes)[np.argsort(ids[sizes > 0])]
    return TrainingClasses(
        field, strata, f"({is_training})", ids[seen], sizes[seen], ids[(sizes == 0) & ~is_missing].tolist()
    )


def _training_parts(
    df: DataFrame, dataset_column: str | None, dataset: object
) -> list[tuple[T.StructField, str]]:
    """Each split's column, with the part in it that a training row has. None means all rows."""
    marked = marked_columns(df.schema, TRAINING_PART)
    if dataset_column is not None:
        names = [dataset_column]
    else:
        names = list(marked) or [USUAL_COLUMN] * has_column(df.schema, USUAL_COLUMN)
    if dataset not in (TRAIN, None) and len(names) != 1:
        cause = f"the table has the splits {listing(names)}" if names else "the table has no column 'split'"
        raise SparkEvalError(f"dataset={dataset!r} needs dataset_column=: {cause}.")
    fields = [scalar_field(df.schema, name, "dataset_column") for name in names]
    if dataset is None:
        return []
    return [(field, (dataset == TRAIN and marked.get(field.name)) or as_text(dataset)) for field in fields]


def _refuse_unmarked_split(df: DataFrame, label: T.StructField) -> None:
    """Refuse a column whose values look like a split's parts: a CSV file or folders lose the split's
    metadata.
    """
    texts = [field for field in df.schema if is_text(field.dataType) and field.name != label.name]

    def has_any(field: T.StructField, names: tuple[str, ...]) -> str:
        return (
            f"bool_or(lower({plain_text(field, quoted(field.name))}) IN ({', '.join(map(literal, names))}))"
        )

    held_out = STAGE_NAMES[DEV] + STAGE_NAMES[TEST]
    tests = [f"{has_any(text, STAGE_NAMES[TRAIN])} AND {has_any(text, held_out)}" for text in texts]
    for field, is_split in zip(texts, df.selectExpr(*tests).collect()[0] if texts else (), strict=True):
        if is_split:
            raise SparkEvalError(
                f"Column {field.name!r} names training and held-out rows. Pass dataset_column={field.name!r} "
                "to leave the held-out rows alone, or dataset=None to use every row."
            )


def _is_named(part: T.StructField, name: str) -> str:
    wanted = literal(name.rstrip(" ") if is_padded(part) else name)
    ours, theirs = (
        collated(sql, collation_of(part.dataType)) for sql in (plain_text(part, quoted(part.name)), wanted)
    )
    return f"({ours} <=> {theirs})"
