"""Writing a run: check the destination, commit the record, publish the tables."""

from __future__ import annotations

import os
import secrets
from typing import Literal, get_args

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from spark_eval.core.arrow import from_arrow
from spark_eval.core.errors import SparkEvalError, require_choice
from spark_eval.core.progress import stage, with_progress
from spark_eval.core.sessions import active_session
from spark_eval.core.spark_errors import naming_spark_caps
from spark_eval.cross_validation.fold_results import CrossValidated
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.error_analysis.result import Findings
from spark_eval.evaluation.result import Evaluation
from spark_eval.store import publishing
from spark_eval.store.files import SparkFiles, StoreError
from spark_eval.store.layout import CLAIMS, RECORDS, Attempt, is_own_file, new_run_id, run_key
from spark_eval.store.reading import attempts_at
from spark_eval.store.record import Record
from spark_eval.store.run import PUBLISHED, to_record

IfExists = Literal["replace", "error", "skip"]
_CLAIM_SLOTS = 16  # few enough for the driver to list, and enough that writers seldom meet in one


@with_progress
def write_results(
    path: str | os.PathLike[str],
    result: Evaluation | CrossValidated,
    *,
    selection: Selection | None = None,
    tuning: Tuning | None = None,
    diagnosis: Diagnosis | None = None,
    findings: Findings | None = None,
    run_id: str | None = None,
    if_exists: IfExists = "replace",
) -> str:
    """Store a run. A write that is cut short leaves every finished run readable.

    Args:
        path: The store: a folder on any filesystem that Spark can write to.
        result: An evaluation or a cross-validation.
        selection, tuning, diagnosis, findings: Other results to keep with it.
        run_id: Any text. By default, the UTC time and a random suffix.
        if_exists: What to do if that run is stored already: "replace", "error" or "skip".

    Returns:
        The run's id.

    Raises:
        SparkEvalError: If the folder holds other files or cannot be written to, or as `if_exists` says.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> se.write_results(folder, result, run_id="monday")
        'monday'
    """
    run_id = new_run_id() if run_id is None else run_id
    record = to_record(
        run_id, result, selection=selection, tuning=tuning, diagnosis=diagnosis, findings=findings
    )
    evaluation = result if isinstance(result, Evaluation) else result.evaluation
    write_record(SparkFiles.of(evaluation.spark or active_session("write_results"), path), record, if_exists)
    return run_id


def write_record(files: SparkFiles, record: Record, if_exists: IfExists) -> None:
    earlier = _earlier_attempts(files, record.run_id, if_exists)
    if earlier is None:
        return
    if not files.below(CLAIMS):
        _check_new_store(files)
        claim(files)
    stage(f"Writing run {record.run_id} to {files.root}")
    attempt = commit(files, record, earlier, run_key(record.run_id))
    publishing.publish(files, record, attempt)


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
    """Write a tiny file. Later writers see it, and need not look through every run for foreign files."""
    marker = files.spark.range(0, 1, 1, 1).select(F.lit("spark-eval result store").alias("this_folder"))
    *first_choices, last_choice = secrets.SystemRandom().sample(range(_CLAIM_SLOTS), 3)
    for slot in first_choices:
        try:
            return files.write(marker, f"{CLAIMS}/{slot}")
        except StoreError:
            continue  # perhaps another writer took the same slot
    return files.write(marker, f"{CLAIMS}/{last_choice}")


def commit(files: SparkFiles, record: Record, earlier: list[Attempt], key: str) -> Attempt:
    """A run or period is stored once the record's own file appears, in a folder that no other writer uses."""
    attempt = Attempt.after(earlier, key, record.finished_at)
    pieces = [(table, number) for table, own in record.pieces.items() for number in range(len(own))]
    files.each(lambda at: _write_file(files, record.of_piece(*at), attempt.piece_folder(*at)), pieces)
    _write_file(files, record, attempt.folder)
    return attempt


def _write_file(files: SparkFiles, record: Record, folder: str) -> None:
    rows = record.to_arrow()
    with naming_spark_caps():
        files.write(from_arrow(files.spark, rows, from_arrow_schema(rows.schema)), folder)


def _earlier_attempts(files: SparkFiles, run_id: str | None, if_exists: str) -> list[Attempt] | None:
    """None if the write is to be skipped. Skipping still mends a run that was only half published."""
    require_choice("if_exists", if_exists, get_args(IfExists))
    earlier = [] if run_id is None else attempts_at(files, run_id)
    if earlier and if_exists == "error":
        raise SparkEvalError(
            f"Run {run_id!r} is already stored in {files.root}. "
            "Use another run_id, or set if_exists to 'replace' or 'skip'."
        )
    if earlier and if_exists == "skip":
        publishing.repair(files, str(run_id))
        return None
    return earlier


def _check_new_store(files: SparkFiles) -> None:
    files.refuse_foreign([RECORDS, *PUBLISHED], is_own_file)
    files.require_shared_folder()
