"""Remedies for rare classes: weights, and resampling of the training part."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.arguments import whole_number
from spark_eval.base.errors import (
    SparkEvalError,
    counted,
    did_you_mean,
    empty_table,
    listing,
    require_choice,
    warn,
)
from spark_eval.base.stages import DEV, STAGE_NAMES, TEST, TRAIN
from spark_eval.base.values import as_text, is_finite_number
from spark_eval.columns.classes import class_name_sql, warn_of_look_alikes
from spark_eval.spark.columns import (
    Names,
    column,
    has_column,
    is_column,
    is_text,
    literal,
    name_list,
    quoted,
    require_new_column,
)
from spark_eval.spark.frames import collect_arrow, spark_frame
from spark_eval.spark.hashing import (
    FLOATS,
    any_null,
    changed_table,
    content_hash,
    identity_fields,
    identity_hash,
    salt,
)
from spark_eval.spark.metadata import (
    HAS_SYNTHETIC,
    OVERSAMPLED,
    SYNTHETIC,
    TRAINING_PART,
    USUAL_COLUMN,
    marked_columns,
    with_mark,
)
from spark_eval.spark.progress import with_progress
from spark_eval.spark.sessions import ship_worker_code
from spark_eval.spark.text_columns import collated, collation_of, is_padded, plain_text
from spark_eval.splits.assignment import count_hashes, find_cutoffs, refuse_nulls, refuse_repeats
from spark_eval.splits.features import Features
from spark_eval.splits.lookup import LOOKED_UP, with_lookup, with_sql
from spark_eval.splits.strata import Strata, is_fractional, scalar_field, strata_of
from spark_eval.workers.smote import sample_block

METHODS = ("oversample", "undersample", "smote")
MAX_REBALANCED_CLASSES = 100_000


@with_progress
def class_weights(
    df: DataFrame,
    label: str = "label",
    *,
    dataset_column: str | None = None,
    dataset: object = "train",
    output_column: str = "weight",
) -> DataFrame:
    """Add the weight n / (K * n_c) of each row's class, so that all K classes weigh the same.

    Args:
        df: A Spark or pandas DataFrame.
        label: The column of classes.
        dataset_column: The column that names each row's part. By default the one that a split added, or
            "split" if there is one.
        dataset: The part whose rows are counted; None counts all. Every row gets its class's weight.
        output_column: The new column's name.

    Returns:
        The table with the new column.

    Raises:
        SparkEvalError: If the label holds no classes, or is null in a training row.

    Example:
        >>> weighted = se.class_weights(df.where("id >= 4"))  # one positive row, and four negative
        >>> sorted({(row.label, row.weight) for row in weighted.collect()})
        [(0, 0.625), (1, 2.5)]
    """
    df = spark_frame(df)
    require_new_column(df.schema, output_column)
    classes = count_classes(df, label, dataset_column, dataset)
    if classes.unseen:
        warn(
            f"Some classes are not in the dataset {dataset!r}, so their weight is null: "
            f"{listing(classes.strata.names(df, classes.unseen))}. Stratify the split by {label!r}."
        )
    weights = classes.sizes.sum() / (len(classes.sizes) * classes.sizes)
    rows = with_lookup(df, classes.strata.sql, classes.ids, weights[:, None])
    return with_sql(rows, {output_column: f"{LOOKED_UP}[0]"}).drop(LOOKED_UP)


@with_progress
def rebalance(
    df: DataFrame,
    label: str = "label",
    *,
    method: Literal["oversample", "undersample", "smote"] = "oversample",
    ratio: float = 1.0,
    key: Names = None,
    features: Names = None,
    neighbors: int = 5,
    block_size: int = 5_000,
    dataset_column: str | None = None,
    dataset: object = "train",
    seed: int = 0,
    output_column: str = "synthetic",
) -> DataFrame:
    """Resample the training rows until each class is at least `ratio` times the size of the largest.

    Args:
        df: A Spark or pandas DataFrame.
        label: The column of classes.
        method: "oversample" repeats rows of the smaller classes, "undersample" drops rows of the
            larger ones, and "smote" adds points between neighbours.
        ratio: The least size of a class afterwards, as a share of the largest.
        key: The columns that identify a row. Without them the rows are numbered, in a shuffle.
        features: For SMOTE, numeric columns or one vector or array column.
        neighbors, block_size: SMOTE picks among this many nearest rows, within a random block of
            about this many rows of the class.
        dataset_column, dataset: The training part, as for `class_weights`. Other rows pass through.
        seed: Another seed picks other rows.
        output_column: The column in which SMOTE marks the rows that it adds.

    Returns:
        The resampled table.

    Raises:
        SparkEvalError: If the label holds no classes, or a key is null or repeats.

    Example:
        >>> balanced = se.rebalance(df.where("id >= 4"), key="id")  # one positive row, and four negative
        >>> sorted(row.label for row in balanced.collect())
        [0, 0, 0, 0, 1, 1, 1, 1]
    """
    df = spark_frame(df)
    check_rebalancing(method, ratio)
    salted = salt("rebalance", seed)
    smote = None
    if method == "smote":
        require_new_column(df.schema, output_column)
        smote = Smote.of(df.schema, features, label, neighbors, block_size, salted)
    elif features is not None:
        raise SparkEvalError(f"features is only for method='smote', not {method!r}. Leave it out.")
    classes = count_classes(df, label, dataset_column, dataset)
    if len(classes.ids) < 2:
        raise SparkEvalError(
            f"The training rows hold one class, {listing(classes.strata.names(df, classes.ids.tolist()))}, "
            "so there is nothing to balance it with. Check the label, and stratify the split."
        )
    targets = target_sizes(classes.sizes, method, ratio)
    if smote is not None:
        smote.check(df, classes, targets)
        rows = smote.apply(_with_copies(df, classes, targets, key, salted), classes, targets, output_column)
        made_with = {"ratio": float(ratio), "features": name_list(features, "features")}
        rows = with_mark(rows, classes.label.name, {HAS_SYNTHETIC: True})
        return with_mark(rows, output_column, {SYNTHETIC: made_with})
    rows = _with_copies(df, classes, targets, key, salted).drop(ROW_ID)
    if method == "undersample":
        return rows.where(f"{COPIES} > 0").drop(COPIES)
    rows = with_sql(rows, {LOOKED_UP: f"explode(array_repeat(TRUE, {COPIES}))"}).drop(LOOKED_UP, COPIES)
    return with_mark(rows, classes.label.name, {OVERSAMPLED: True})


def check_rebalancing(method: str, ratio: float, keyword: str = "method") -> None:
    require_choice(keyword, method, METHODS)
    if not is_finite_number(ratio) or not 0 < ratio <= 1:
        raise SparkEvalError(
            f"ratio is a smaller class over the largest, so above 0 and at most 1, not {ratio!r}."
        )


def target_sizes(sizes: np.ndarray, method: str, ratio: float) -> np.ndarray:
    if method == "undersample":
        return np.minimum(sizes, int(min(sizes.min() / ratio + 0.5, sizes.max())))
    return np.maximum(sizes, int(sizes.max() * ratio + 0.5))


def _with_copies(
    df: DataFrame, classes: TrainingClasses, targets: np.ndarray, key: Names, salted: int
) -> DataFrame:
    """Adds ROW_ID, and COPIES: how often to take the row. Within a class, those differ by at most one."""
    fields = identity_fields(df.schema, key, "key")
    if fields:
        rows = with_sql(df, {ROW_ID: f"IF({any_null(fields)}, NULL, {identity_hash(fields, salted)})"})
    else:
        # Identical rows are interchangeable, so any numbering of them gives the same table.
        content = content_hash(df.schema, salted)
        number = f"row_number() OVER (PARTITION BY {LOOKED_UP} ORDER BY {LOOKED_UP})"
        rows = with_sql(
            with_sql(df, {LOOKED_UP: content}), {ROW_ID: f"xxhash64({LOOKED_UP}, {number})"}
        ).drop(LOOKED_UP)
    training = rows.where(classes.is_training)
    hashed = training.selectExpr(f"{classes.strata.sql} AS stratum", f"{ROW_ID} AS value")
    each, once_more = np.divmod(targets, classes.sizes)
    cells = count_hashes(hashed, 2, (once_more / classes.sizes).tolist())
    if cells.nulls:
        refuse_nulls(training, fields, "key")
    if not len(cells.counts) or not np.array_equal(cells.stratum_sizes()[1], classes.sizes):
        raise changed_table()
    cutoffs = find_cutoffs(hashed, cells, np.column_stack([once_more, classes.sizes - once_more]))
    if fields:
        refuse_repeats(training, fields, ROW_ID, cutoffs.repeated, "Add columns to key=, or leave it out.")
    rows = with_lookup(rows, classes.strata.sql, classes.ids, np.column_stack([each, cutoffs.hashes]))
    copies = f"IF({classes.is_training}, {LOOKED_UP}[0] + CAST({ROW_ID} < {LOOKED_UP}[1] AS INT), 1)"
    return with_sql(rows, {COPIES: f"CAST({copies} AS INT)"}).drop(LOOKED_UP)


ROW_ID, COPIES = "__se_row", "__se_copies"
_POINT = "__se_point"
# A task makes all of a block's new points at once, so a very rare class is shared among several.
_MAX_NEW_PER_TASK = 200_000


@dataclass(frozen=True)
class Smote:
    """Distributed SMOTE: each task finds neighbours within one random block of one class."""

    features: Features
    neighbors: int
    block_size: int
    salted: int

    @classmethod
    def of(
        cls, schema: T.StructType, features: Names, label: str, neighbors: int, block_size: int, salted: int
    ) -> Smote:
        return cls(
            Features.of(schema, features, label, "SMOTE"),
            whole_number("neighbors", neighbors, 1),
            whole_number("block_size", block_size, 100),
            salted,
        )

    def check(self, df: DataFrame, classes: TrainingClasses, targets: np.ndarray) -> None:
        alone = classes.ids[(classes.sizes < 2) & (targets > classes.sizes)]
        if len(alone):
            raise SparkEvalError(
                "SMOTE draws points between two rows of a class, but there is only one training row with "
                f"{listing(classes.strata.names(df, alone.tolist()))}. Use method='oversample'."
            )
        points = self._growing(df, classes, targets).select(self.features.array().alias("point"))
        is_bad = f"point IS NULL OR exists(point, x -> x IS NULL OR NOT abs(x) < {literal(np.inf)})"
        size = "IF(point IS NULL, NULL, size(point))"
        bad, shortest, longest = points.selectExpr(
            f"count_if({is_bad})", f"min({size})", f"max({size})"
        ).collect()[0]
        names = listing(field.name for field in self.features.fields)
        if bad:
            raise SparkEvalError(
                f"The features {names} are null, NaN or infinite in {counted(bad, 'row')} that SMOTE would "
                "draw from. Impute them first."
            )
        if shortest != longest:
            raise SparkEvalError(
                f"Column {names} (features) has from {shortest} to {longest} entries. Give every row as many."
            )

    def apply(
        self, rows: DataFrame, classes: TrainingClasses, targets: np.ndarray, output_column: str
    ) -> DataFrame:
        """`rows` has ROW_ID and COPIES. A new row takes its other columns from the row that it starts at."""
        growing = self._growing(rows, classes, targets)
        blocks = growing.select(
            F.expr(f"{classes.strata.sql} AS class"),
            F.expr(f"pmod(xxhash64({ROW_ID}), {LOOKED_UP}[0]) AS block"),
            F.expr(f"explode(sequence(0L, {LOOKED_UP}[1] - 1)) AS turn"),
            F.expr(f"{LOOKED_UP}[1] AS turns"),
            F.col(ROW_ID).alias("id"),
            F.expr(f"{COPIES} - 1 AS new"),
            self.features.array().alias("point"),
        )
        ship_worker_code()
        neighbors, salted = self.neighbors, self.salted  # so that the lambda does not capture self
        points = blocks.groupBy("class", "block", "turn").applyInPandas(
            lambda block: sample_block(block, neighbors, salted), "id long, point array<double>"
        )
        made = growing.join(points.toDF(ROW_ID, _POINT), ROW_ID, "inner")
        names = [name for name in rows.columns if name not in (ROW_ID, COPIES)]

        def marked(table: DataFrame, features: dict[str, Column], synthetic: bool) -> DataFrame:
            kept = (features[name].alias(name) if name in features else column(name) for name in names)
            return table.select(*kept, F.lit(synthetic).alias(output_column))

        real = marked(rows, self.features.widened(), False)
        return real.union(marked(made, self.features.from_array(F.col(_POINT)), True))

    def _growing(self, rows: DataFrame, classes: TrainingClasses, targets: np.ndarray) -> DataFrame:
        """The training rows of classes that get new points. FOUND has their blocks, and tasks per block."""
        blocks = np.maximum(classes.sizes // self.block_size, 1)
        turns = -(-(targets - classes.sizes) // (blocks * _MAX_NEW_PER_TASK))
        with_blocks = with_lookup(rows, classes.strata.sql, classes.ids, np.column_stack([blocks, turns]))
        return with_blocks.where(f"{classes.is_training} AND {LOOKED_UP}[1] > 0")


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
    if is_column(dataset):
        raise SparkEvalError(
            "dataset must be the name of a part, such as 'train'. Its column goes in dataset_column=."
        )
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
