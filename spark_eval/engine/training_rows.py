"""Finds the datasets that hold the training part of a split, in a pass over the split's column alone."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_DATASETS
from spark_eval.base.stages import STAGE_NAMES, TRAIN
from spark_eval.columns.source import SourceColumns
from spark_eval.engine.rows import dataset_text
from spark_eval.spark.columns import column, find_field, has_column, literal, name_list, same_name
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.metadata import (
    FOLDS,
    GAP,
    leak_check_columns,
    marked_columns,
    split_columns,
    with_training_folder,
)
from spark_eval.spark.text_columns import join_key
from spark_eval.spec.spec import Spec


def training_datasets(df: DataFrame, spec: Spec) -> tuple[str, ...]:
    """The datasets that hold training rows. Raises if one mixes them with held-out rows of the same split."""
    if not spec.may_hold_training_rows:
        return ()
    rows = _with_split_of_truth(with_training_folder(df), spec)
    # A split into dev and test alone does not say whether a model was fitted on its rows.
    splits = {name: part for name, part in split_columns(rows.schema).items() if part != ""}
    is_out_of_fold = bool(marked_columns(rows.schema, FOLDS))
    for name, part in splits.items():
        if same_name(name, spec.dataset_column or ""):
            return (part,) if part and not is_out_of_fold else ()
    if not splits:
        return ()
    source, tests = SourceColumns(rows, set()), []
    for name, part in splits.items():
        value = f"CAST({source.take(name, 'split').sql} AS STRING)"
        named_train = f"lower({value}) IN ({', '.join(map(literal, STAGE_NAMES[TRAIN]))})"
        is_training = named_train if part is None else f"{value} = {literal(part)}"
        tests += [f"bool_or({is_training})", f"bool_or(NOT {is_training} AND {value} != {literal(GAP)})"]
    by_dataset = F.expr(dataset_text(source, spec.dataset_column))
    by_dataset_rows = (
        source.select().groupBy(by_dataset).agg(*map(F.expr, tests)).limit(MAX_DATASETS).collect()
    )
    training = []
    for dataset, *holds in by_dataset_rows:
        has_training, has_held_out = holds[::2], holds[1::2]
        if any(held and not trained for trained, held in zip(has_training, has_held_out, strict=True)):
            continue  # One of the splits holds all these rows out.
        for (name, part), is_pooled in zip(splits.items(), has_held_out, strict=True):
            if is_pooled and part is not None:
                raise _pooled(name, part, None if spec.dataset_column is None else dataset)
        if any(has_training) and (any(has_held_out) or not is_out_of_fold):
            training.append(dataset)
    return tuple(sorted(filter(None, training)))


def _with_split_of_truth(df: DataFrame, spec: Spec) -> DataFrame:
    """Join the split's column from `truth`, if only that table has it."""
    truth = None if spec.truth is None else spark_frame(spec.truth, "truth")
    if truth is None or split_columns(df.schema) or not split_columns(truth.schema):
        return df
    ids = name_list(spec.query or spec.key, "key")
    pairs = [[find_field(table.schema, name, "key") for table in (df, truth)] for name in ids]
    aliases = [f"id_{index}" for index in range(len(ids))]
    has_dataset = spec.dataset_column is not None and has_column(df.schema, spec.dataset_column)
    of_df = [str(spec.dataset_column)] if has_dataset else []
    wanted = dict.fromkeys([*leak_check_columns(truth.schema), spec.dataset_column])
    of_truth = [name for name in wanted if name and name not in of_df]
    left = df.select(*(join_key(ours, theirs) for ours, theirs in pairs), *map(column, of_df))
    right = truth.select(*(join_key(theirs, ours) for ours, theirs in pairs), *map(column, of_truth))
    return left.toDF(*aliases, *of_df).join(right.toDF(*aliases, *of_truth), aliases, "inner")


def _pooled(name: str, part: str, dataset: str | None) -> SparkEvalError:
    rows = "The table" if dataset is None else f"Dataset {dataset!r}"
    return SparkEvalError(
        f"{rows} holds both the training part ({part!r}) and held-out rows of the split in column {name!r}. "
        f"Pooled, they would flatter a model that overfits. Pass dataset_column={name!r}, or keep one part. "
        "If no model was fitted on that part, drop the column."
    )
