"""The metadata by which a column that a split added is known again, under any name and after Parquet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.columns import column, has_column, is_text, same_name
from spark_eval.core.stages import TRAIN, stage_of

USUAL_COLUMN, GAP = "split", "gap"
# Parquet files keep these keys, so they never change.
TRAINING_PART = "spark_eval.training_part"  # on a column of parts; empty if no part is for training
FOLDS = "spark_eval.folds"
SYNTHETIC = "spark_eval.synthetic"  # on SMOTE's column, with the keywords that made the rows
OVERSAMPLED, HAS_SYNTHETIC = "spark_eval.oversampled", "spark_eval.has_synthetic"  # on the label
# A column that names folders has no metadata once it is read back, so the others keep it, by its name.
_OF_FOLDERS = "spark_eval.folder_columns"


def with_mark(df: DataFrame, name: str, mark: Mapping[str, Any]) -> DataFrame:
    return _with_marks(df, {name: mark})


def mark_of_parts(parts: Sequence[str]) -> dict[str, str]:
    """The training part is the one named so, or else the first, unless its name says that it is held out."""
    named = [part for part in parts if stage_of(part) == TRAIN]
    return {TRAINING_PART: named[0] if named else "" if stage_of(parts[0]) else parts[0]}


def with_marks_of_folders(df: DataFrame, folder_columns: Sequence[str]) -> DataFrame:
    """For a table that is about to be partitioned by these columns."""
    kept = {name: dict(df.schema[name].metadata) for name in folder_columns}
    return _with_marks(df, {name: {_OF_FOLDERS: kept} for name in df.columns if name not in kept})


def with_training_folder(df: DataFrame) -> DataFrame:
    """Reading just the folder `split=train` leaves that column out. This puts it back."""
    for name, mark in _marks_of_folders(df.schema).items():
        part = mark.get(TRAINING_PART)
        if part and not has_column(df.schema, name):
            files = [unquote(unquote(file)) for file in df.inputFiles()]  # as a URL, and as Spark's folder
            if files and all(f"/{name}={part}/" in file for file in files):
                df = df.select("*", F.lit(part).alias(name))
    return df


def _marks_of_folders(schema: T.StructType) -> dict[str, Any]:
    return {name: mark for one in schema for name, mark in one.metadata.get(_OF_FOLDERS, {}).items()}


def marked_columns(schema: T.StructType, key: str) -> dict[str, Any]:
    """The columns that have this mark, each with its value."""
    of_folders = _marks_of_folders(schema)
    marks = {field.name: {**of_folders.get(field.name, {}), **field.metadata} for field in schema}
    return {name: mark[key] for name, mark in marks.items() if key in mark}


def split_columns(schema: T.StructType) -> dict[str, str | None]:
    """Each with its training part. A column that is only named like one has None, and its values tell."""
    named = [
        field.name for field in schema if same_name(field.name, USUAL_COLUMN) and is_text(field.dataType)
    ]
    return {**dict.fromkeys(named), **marked_columns(schema, TRAINING_PART)}


def guarding_columns(schema: T.StructType) -> list[str]:
    """Those that a reader keeps even if no keyword names them, since the checks for leaks need them."""
    return [*split_columns(schema), *marked_columns(schema, FOLDS), *marked_columns(schema, SYNTHETIC)]


def _with_marks(df: DataFrame, marks: Mapping[str, Mapping[str, Any]]) -> DataFrame:
    return df.select(
        *(
            column(one.name).alias(one.name, metadata={**one.metadata, **marks[one.name]})
            if one.name in marks
            else column(one.name)
            for one in df.schema
        )
    )
