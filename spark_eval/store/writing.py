"""Writing a run: `write_results` and `check_destination`."""

from __future__ import annotations

import os
import secrets
from typing import Literal, get_args

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, require_choice
from spark_eval.cross_validation.cross_validation import CrossValidation
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.views.view import AttachedResult
from spark_eval.spark.progress import stage, with_progress
from spark_eval.spark.sessions import active_session
from spark_eval.store.files import SparkFiles, StoreError
from spark_eval.store.layout import (
    CLAIMS,
    RECORDS,
    Attempt,
    attempts_among,
    is_own_file,
    run_key,
    table_folder,
)
from spark_eval.store.publishing import StoreEntry
from spark_eval.store.reading import attempts_of_run, stored_table, with_run_fields
from spark_eval.store.run import Run, as_run, published_schemas, run_to_record
from spark_eval.workers.packed_tables import conform_to
from spark_eval.workers.records import Record, with_run_columns

IfExists = Literal["replace", "error", "skip"]

# Readers may rely on these folders, whatever a run holds.
_ALWAYS_PUBLISHED = ("metrics", "confusion", "comparison", "curves", "selection")
_CLAIM_SLOTS = 16  # few enough for the driver to list, and enough that two writers seldom pick the same one


class StoredRun(StoreEntry):
    """One run in a store. It keeps all its records."""

    removes_old_records = False

    def tables(self, record: Record) -> dict[str, bool]:
        return {table: table in _ALWAYS_PUBLISHED or record.has(table) for table in published_schemas()}

    def folder(self, table: str) -> str:
        return table_folder(table, self.key)

    def schema(self, table: str) -> T.StructType:
        return with_run_fields(published_schemas()[table].schema)

    def small_rows(self, record: Record, table: str) -> pa.Table:
        return with_run_columns(
            conform_to(record.table(table), published_schemas()[table].arrow_schema), record
        )

    def large_rows(self, record: Record, attempt: Attempt, table: str) -> DataFrame:
        """Workers read them from the record's files, so they are not sent from the driver again."""
        contents, paths = self.files.scan(f"{RECORDS}/{self.key}")
        listed = [other for other in attempts_among(paths) if other.folder == attempt.folder]
        if contents is None or not listed:
            raise StoreError(f"Its record is not listed in {self.files.root}.")
        return stored_table(
            self.files, (contents, paths), listed[-1:], table, published_schemas()[table].schema
        )

    def stored_but_unpublished(self, name: str, error: StoreError) -> StoreError:
        return StoreError(
            f"Run {name!r} is stored, and read_results opens it, but its plain tables may be "
            f"incomplete. {error} Writing the run again mends them."
        )


@with_progress
def write_results(
    path: str | os.PathLike[str],
    result: Evaluation | CrossValidation | Run,
    *,
    run_id: str | None = None,
    if_exists: IfExists = "replace",
    **attached: AttachedResult | None,
) -> str:
    """Store a run. A write that is cut short leaves every finished run readable.

    Args:
        path: The store: a folder on any filesystem that Spark can write to.
        result: An evaluation or a cross-validation. A `Run` brings its own id, time and other results.
        run_id: Any text. By default, the UTC time and a random suffix.
        if_exists: What to do if that run is stored already: "replace", "error" or "skip".
        **attached: Other results to keep with it: `selection`, `tuning`, `diagnosis` and `findings`.

    Returns:
        The run's id.

    Raises:
        SparkEvalError: If the folder holds other files or cannot be written to, or as `if_exists` says.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> se.write_results(folder, result, run_id="monday")
        'monday'
    """
    run = as_run(result, run_id, **attached)
    files = SparkFiles.of(run.spark or active_session("write_results"), path)
    if (earlier := _earlier_attempts(files, run.run_id, if_exists)) is not None:
        if not files.below(CLAIMS):
            _check_new_store(files)
            claim(files)
        stage(f"Writing run {run.run_id} to {files.root}")
        entry, record = StoredRun(files, run_key(run.run_id)), run_to_record(run)
        entry.publish(record, entry.commit(record, earlier))
    return run.run_id


def check_destination(
    spark: SparkSession,
    path: str | os.PathLike[str],
    run_id: str | None = None,
    if_exists: IfExists = "replace",
) -> bool:
    """Before heavy work: raise now if `write_results` would refuse, or could not write.

    Args:
        spark: The Spark session.
        path, run_id, if_exists: As they will be given to `write_results`.

    Returns:
        True if the run is to be written, and False if it is stored already and `if_exists` is "skip".

    Raises:
        SparkEvalError: Where `write_results` would.

    Example:
        >>> se.check_destination(spark, folder, "monday", if_exists="skip")
        True
    """
    files = SparkFiles.of(spark, path)
    if _earlier_attempts(files, run_id, if_exists) is None:
        return False
    if not files.below(CLAIMS):
        _check_new_store(files)
    claim(files)
    return True


def claim(files: SparkFiles) -> None:
    """Write a tiny file that marks the folder as a store, so that later writers need not search it for
    foreign files.
    """
    marker = files.spark.range(0, 1, 1, 1).select(F.lit("spark-eval result store").alias("this_folder"))
    *first_choices, last_choice = secrets.SystemRandom().sample(range(_CLAIM_SLOTS), 3)
    for slot in first_choices:
        try:
            return files.write(marker, f"{CLAIMS}/{slot}")
        except StoreError:
            continue  # perhaps another writer took the same slot
    return files.write(marker, f"{CLAIMS}/{last_choice}")


def _earlier_attempts(files: SparkFiles, run_id: str | None, if_exists: str) -> list[Attempt] | None:
    """The run's records so far, or None if the write is to be skipped.

    Skipping still repairs a run that was only half published.
    """
    require_choice("if_exists", if_exists, get_args(IfExists))
    earlier = [] if run_id is None else attempts_of_run(files, run_id)
    if earlier and if_exists == "error":
        raise SparkEvalError(
            f"Run {run_id!r} is already stored in {files.root}. "
            "Use another run_id, or set if_exists to 'replace' or 'skip'."
        )
    if earlier and if_exists == "skip":
        StoredRun(files, run_key(run_id)).repair(str(run_id))
        return None
    return earlier


def _check_new_store(files: SparkFiles) -> None:
    files.refuse_foreign_files([RECORDS, *published_schemas()], is_own_file)
    files.require_shared_folder()
