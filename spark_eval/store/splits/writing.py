"""Splits a table and writes it, and checks that every pass and the written files have the same rows."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.spark.columns import column, has_column, name_list, require_new_column
from spark_eval.spark.progress import stage
from spark_eval.splits.time_splits import labelled_pair
from spark_eval.store.splits.folder import SplitFolder
from spark_eval.store.splits.lock import locked
from spark_eval.store.splits.summary import PartCounter

# How long a job may write before a job on another machine takes it for killed: in seconds, and as a multiple
# of the time that splitting took.
_SHORTEST_LEASE, _LEASE_IN_PLANNING_TIMES = 120, 10
_UNSTABLE = (
    "The input gave different rows when it was read again, so the split would not be exact. Store it first "
    "if it holds rand(), limit or the current time, or is being written to."
)


def split_and_write(
    df: DataFrame,
    method: Callable[..., Any],
    keywords: dict[str, Any],
    label: str | None,
    folder: SplitFolder | None,
    replaces: bool,
) -> list[dict[str, Any]]:
    """Call `method`, a split function, with `keywords`, and return the summary. Without a folder, write
    nothing.

    Each pass reads the input again, so each is compared with the first.
    """
    started, version = time.monotonic(), [] if folder is None else folder.version
    counter = PartCounter.of(df, keywords, label)
    stage("Splitting")
    first = counter.count(df, by={}).total
    is_by_time_folds, output_column = method.__name__ == "time_folds", keywords.get("output_column")
    if is_by_time_folds:
        by = {"fold": "fold", "split": output_column or "split"}
        for name in by.values():
            require_new_column(df.schema, name)
        rows = _stacked(
            method(df, **{key: keywords[key] for key in keywords.keys() - {"output_column"}}), by["split"]
        )
    else:
        rows, kind = method(df, **keywords), "split" if method.__name__.startswith("split") else "fold"
        by = {kind: output_column or kind}
    planned = counter.count(rows, by)
    # Time folds repeat some rows and leave others out.
    if first != (counter.count(df, by={}) if is_by_time_folds else planned).total:
        raise SparkEvalError(_UNSTABLE)
    parts = keywords.get("parts")
    summary = planned.summary(order=parts if isinstance(parts, dict | list) else ())
    if folder is not None:
        lease = max(_SHORTEST_LEASE, _LEASE_IN_PLANNING_TIMES * (time.monotonic() - started))
        with locked(folder.files, lease) as lock:
            if folder.version and folder.version != version:
                raise _another_job_wrote(folder)
            if not replaces and folder.summary() is not None:
                columns = [*_identity(df, keywords), *by.values()]
                folder.files.reading(lambda: _require_same_parts(folder, rows, columns))
            stage(f"Writing {folder.files.root}")
            folder.withdraw()
            folder.claim()
            folder.write_rows(rows, list(by.values()))
            written = folder.files.reading(lambda: counter.count(folder.read_rows(rows.schema), by))
            if not lock.is_held:  # Our rows may have landed among those of the job that took over.
                folder.withdraw_summary()
                raise _another_job_wrote(folder)
            if written != planned:
                folder.withdraw()
                raise SparkEvalError(_UNSTABLE)
            folder.finish(summary)
    return summary


def _identity(df: DataFrame, keywords: Mapping[str, Any]) -> list[str]:
    """The columns that decide a row's part, apart from its stratum."""
    roles = ["time"] if "time" in keywords and "last" not in keywords else ["key", "group", "time"]
    return [name for role in roles for name in name_list(keywords.get(role), role)] or df.columns


def _require_same_parts(folder: SplitFolder, rows: DataFrame, columns: list[str]) -> None:
    """Models were fitted on the stored training part, so no stored row may move or go.

    New rows may be added.
    """
    stored, changed = folder.read_rows(), "has other columns"
    if all(has_column(stored.schema, name) for name in columns):
        # As text, since a CSV file's key equals the same one in Parquet, and folder names have no type.
        was, now = (
            table.select(*(column(name).cast("string") for name in columns)) for table in (stored, rows)
        )
        if not (moved := was.subtract(now).count()):
            return
        changed = f"differs: {moved:,} of its values of {listing(columns[:-1], 4)} would move or go"
    raise SparkEvalError(
        f"{folder.files.root} holds a finished split that {changed}. A model that was fitted on it would be "
        "tested on its own training rows. Choose another path, or set if_exists to replace."
    )


def _another_job_wrote(folder: SplitFolder) -> SparkEvalError:
    return SparkEvalError(
        f"Another split job wrote to {folder.files.root} while this one ran. Give each its own folder."
    )


def _stacked(folds: list[tuple[DataFrame, DataFrame]], name: str) -> DataFrame:
    parts = [labelled_pair(*pair, name).withColumn("fold", F.lit(fold)) for fold, pair in enumerate(folds)]
    return reduce(lambda above, below: above.union(below), parts)
