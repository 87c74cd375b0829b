"""Column metadata: the class names that Spark ML records, and the marks by which a split's columns are
recognized.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.classes import UNKNOWN, ClassSpace
from spark_eval.base.stages import TRAIN, stage_of
from spark_eval.spark.columns import column, has_column, is_text, same_name

USUAL_COLUMN, GAP = "split", "gap"
# The keys of the marks. They survive renaming and Parquet, so users' files hold them and they must never
# change.
# on a split column: the training part's name, or "" if it has none
TRAINING_PART = "spark_eval.training_part"
FOLDS = "spark_eval.folds"
SYNTHETIC = "spark_eval.synthetic"  # on SMOTE's column, with the keywords that made the rows
OVERSAMPLED, HAS_SYNTHETIC = "spark_eval.oversampled", "spark_eval.has_synthetic"  # on the label
# A partition column loses its metadata in Parquet, so the other columns keep a copy under this key.
_PARTITION_MARKS = "spark_eval.folder_columns"


def names_in_metadata(field: T.StructField) -> list[str] | None:
    """The names that Spark ML gives for a column's indices, or for a vector's entries."""
    attribute = _attribute(field)
    if "vals" in attribute:
        return list(attribute["vals"])
    entries = [entry for kind in attribute.get("attrs", {}).values() for entry in kind]
    if entries and all("name" in entry for entry in entries):
        return [entry["name"] for entry in sorted(entries, key=lambda entry: entry["idx"])]
    return None


def indexed_numbers(schema: T.StructType) -> dict[str, list[int]]:
    """The columns in which a StringIndexer renumbered whole numbers, with the number of each index."""
    by_column = {}
    for field in schema:
        space = ClassSpace.of_numeric_names(
            [name for name in _attribute(field).get("vals", ()) if name != UNKNOWN]
        )
        numbers = [] if space is None or space.is_text else list(map(int, space.classes_of_indices))
        if numbers != list(range(len(numbers))):
            by_column[field.name] = numbers
    return by_column


def indices_differ(names: Sequence[str], others: Sequence[str]) -> bool:
    """Whether two columns have classes in common, but not at the same indices."""
    differs = any(ours != theirs for ours, theirs in zip(names, others, strict=False))
    return differs and not set(names).isdisjoint(others)


def count_of_indices(field: T.StructField) -> int | None:
    """The number of classes of a nominal column, or 0 if it is not recorded. None for any other column."""
    attribute = _attribute(field)
    if attribute.get("type") != "nominal":
        return None
    return int(attribute.get("num_vals", len(attribute.get("vals", ()))))


def lacks_last_class(field: T.StructField) -> bool:
    """Whether this is OneHotEncoder's default output for two classes: one entry, which is 1 for index 0."""
    entries = _attribute(field).get("attrs", {})
    return list(entries) == ["binary"] and len(entries["binary"]) == 1


def _attribute(field: T.StructField) -> dict[str, Any]:
    return dict((field.metadata or {}).get("ml_attr", {}))


def with_mark(df: DataFrame, name: str, mark: Mapping[str, Any]) -> DataFrame:
    return _with_marks(df, {name: mark})


def mark_of_parts(parts: Sequence[str]) -> dict[str, str]:
    """The mark for a split column.

    The training part is the one named train, or else the first part, unless that is named dev, test or live.
    """
    named = [part for part in parts if stage_of(part) == TRAIN]
    return {TRAINING_PART: named[0] if named else "" if stage_of(parts[0]) else parts[0]}


def with_partition_marks(df: DataFrame, folder_columns: Sequence[str]) -> DataFrame:
    """Copy the marks of the partition columns to the other columns, before a partitioned write."""
    kept = {name: dict(df.schema[name].metadata) for name in folder_columns}
    return _with_marks(df, {name: {_PARTITION_MARKS: kept} for name in df.columns if name not in kept})


def with_training_folder(df: DataFrame) -> DataFrame:
    """Restore the split column, which is missing when only the folder `split=train` was read."""
    for name, mark in _partition_marks(df.schema).items():
        part = mark.get(TRAINING_PART)
        if part and not has_column(df.schema, name):
            files = [unquote(unquote(file)) for file in df.inputFiles()]  # as a URL, and as Spark's folder
            if files and all(f"/{name}={part}/" in file for file in files):
                df = df.select("*", F.lit(part).alias(name))
    return df


def _partition_marks(schema: T.StructType) -> dict[str, Any]:
    return {name: mark for field in schema for name, mark in field.metadata.get(_PARTITION_MARKS, {}).items()}


def marked_columns(schema: T.StructType, key: str) -> dict[str, Any]:
    """The columns that have this mark, each with its value."""
    of_folders = _partition_marks(schema)
    marks = {field.name: {**of_folders.get(field.name, {}), **field.metadata} for field in schema}
    return {name: mark[key] for name, mark in marks.items() if key in mark}


def split_columns(schema: T.StructType) -> dict[str, str | None]:
    """The split columns, each with its training part. That is None for an unmarked column named `split`."""
    named = [
        field.name for field in schema if same_name(field.name, USUAL_COLUMN) and is_text(field.dataType)
    ]
    return {**dict.fromkeys(named), **marked_columns(schema, TRAINING_PART)}


def leak_check_columns(schema: T.StructType) -> list[str]:
    """The marked columns that the checks for leaks need.

    A reader keeps them even if no keyword names them.
    """
    return [*split_columns(schema), *marked_columns(schema, FOLDS), *marked_columns(schema, SYNTHETIC)]


def _with_marks(df: DataFrame, marks: Mapping[str, Mapping[str, Any]]) -> DataFrame:
    return df.select(
        *(
            column(field.name).alias(field.name, metadata={**field.metadata, **marks[field.name]})
            if field.name in marks
            else column(field.name)
            for field in df.schema
        )
    )
