"""Reading runs. Only a run's newest record is read, and only if it is complete."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError, did_you_mean, listing
from spark_eval.base.paths import split_url
from spark_eval.base.wording import text_if
from spark_eval.decisions.selection.selection import Selection
from spark_eval.evaluation.schemas import METRICS
from spark_eval.spark.sessions import has_local_paths, ship_worker_code
from spark_eval.store.files import ArrowFiles, DamagedFile, SparkFiles, StoreError, StoreFiles
from spark_eval.store.layout import (
    PATH_IN_STORE,
    RECORDS,
    Attempt,
    Root,
    attempts_among,
    newest_per_run,
    pieces_among,
    records_folder,
)
from spark_eval.store.run import Run, restore_result, run_from_record
from spark_eval.workers.packed_tables import unpack_in_blocks
from spark_eval.workers.records import (
    Record,
    UnreadableRecord,
    damaged,
    decode,
    digest,
    rows_of_records,
    verify_records,
    with_run_columns,
)

_MAX_RUNS_NAMED = 5
_RUN_FIELDS = [T.StructField("run_id", T.StringType()), T.StructField("finished_at", T.TimestampType())]
_VERIFICATION = (
    T.StructType()
    .add("path", "string")
    .add("problem", "string")
    .add("checksum", "string")
    .add("pieces", T.ArrayType(T.StringType()))
)


class BadRecord(SparkEvalError):
    damage: str | None = None  # the message without the advice; None if the record is intact but too new


def read_results(spark: SparkSession, path: str | os.PathLike[str], run_id: str | None = None) -> Run:
    """Open a stored run. It is read whole or not at all, even while it is being written again.

    Args:
        spark: The Spark session.
        path: The store: the folder that `write_results` was given.
        run_id: By default, the run that finished last.

    Returns:
        A `Run`, with every result that was stored.

    Raises:
        SparkEvalError: If there is no such run, or its record cannot be read, is damaged or is of a
            later format.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> se.write_results(folder, result, run_id="monday")
        'monday'
        >>> se.read_results(spark, folder).evaluation.value("recall", "new")
        0.75
    """
    return run_from_record(find_record(SparkFiles.of(spark, path), run_id), spark)


def find_record(files: StoreFiles, run_id: str | None, tables: Iterable[str] | None = None) -> Record:
    """The newest record of a run, or of the latest run, with the pieces of these tables (by default all)."""
    current = newest_per_run(attempts_of_run(files, run_id))
    if not current:
        raise _no_such_run(files, run_id)
    record = open_record(files, current[-1])
    return with_pieces(files, current[-1], record, record.pieces if tables is None else tables)


def attempts_of_run(files: StoreFiles, run_id: str | None) -> list[Attempt]:
    """The records of one run, oldest first, or of all runs."""
    return attempts_among(files.below(records_folder(run_id), is_large=run_id is None))


def open_record(files: StoreFiles, attempt: Attempt) -> Record:
    content = files.read(attempt.path)
    if content is None:
        raise StoreError(f"The record {Root(files.root / attempt.path)} was listed, and is gone. Try again.")
    return decode_record(files, attempt, content)


def decode_record(files: StoreFiles, attempt: Attempt, content: bytes) -> Record:
    try:
        return decode(content)
    except UnreadableRecord as problem:
        raise _unreadable(files.root, attempt, problem) from None


def with_pieces(files: StoreFiles, attempt: Attempt, record: Record, tables: Iterable[str]) -> Record:
    """The record with the pieces of these tables read and verified."""
    wanted = [(table, number) for table in tables for number in range(len(record.pieces.get(table, ())))]
    paths = pieces_among(files.below(attempt.pieces_folder)) if wanted else {}

    def fetch(place: tuple[str, int]) -> tuple[str, bytes]:
        table, number = place
        path, checksum = paths.get(attempt.piece_folder(table, number)), record.pieces[table][number]
        try:
            piece = decode((files.read(path) if path else None) or b"").tables.get(table, b"")
        except UnreadableRecord:
            piece = b""
        if digest(piece) != checksum:
            raise _bad_piece(files.root, attempt, table, number, is_listed=path is not None)
        return checksum, piece

    return replace(record, contents=dict(files.each(fetch, wanted)))


def _unreadable(root: Root, attempt: Attempt, problem: object) -> BadRecord:
    subject = f"The record {Root(root / attempt.path)}"
    error = BadRecord(f"{subject} {problem}")
    if isinstance(problem, UnreadableRecord) and problem.damage:
        error.damage = f"{subject} {problem.damage}"
    return error


def _bad_piece(root: Root, attempt: Attempt, table: str, number: int, is_listed: bool) -> SparkEvalError:
    piece = attempt.piece_folder(table, number).split("/", 2)[2]
    fault = "does not match its checksum" if is_listed else "is missing"
    return _unreadable(root, attempt, damaged(f"its piece {piece} {fault}"))


def _nothing_stored(files: StoreFiles) -> SparkEvalError:
    files.require_access(RECORDS)
    is_local = isinstance(files, ArrowFiles) and split_url(files.root.path) is None
    return SparkEvalError(
        f"There is no finished run in {files.root}. "
        "Give the path that write_results or the job's output was given."
        + text_if(is_local, " If Spark's fs.defaultFS is not the local disk, begin with that, as in hdfs://.")
    )


def _no_such_run(files: StoreFiles, run_id: str | None) -> SparkEvalError:
    others = [] if run_id is None else newest_per_run(attempts_of_run(files, None))
    if not others:
        return _nothing_stored(files)
    names = []
    for attempt in others[::-1][:_MAX_RUNS_NAMED]:
        try:
            names.append(open_record(files, attempt).run_id)
        except SparkEvalError:
            continue
    which = "Its runs are" if len(names) == len(others) else f"The latest of its {len(others):,} runs are"
    return SparkEvalError(
        f"There is no finished run {run_id!r} in {files.root}.{did_you_mean(run_id, names)} "
        f"{which} {listing(names)}."
    )


def with_run_fields(schema: T.StructType) -> T.StructType:
    return T.StructType([*_RUN_FIELDS, *schema])


def stored_table(
    files: SparkFiles,
    listing: tuple[DataFrame, list[str]],
    attempts: Sequence[Attempt],
    table: str,
    schema: T.StructType,
) -> DataFrame:
    """One table of these records as a lazy DataFrame, after workers have verified every file that it needs.

    `listing` comes from `files.scan` of a folder that holds the records.
    """
    ship_worker_code()
    all_files, listed = listing
    wanted = {f"{attempt.pieces_folder}/{table}" for attempt in attempts}
    pieces = {
        folder: path for folder, path in pieces_among(listed).items() if folder.rpartition("-")[0] in wanted
    }
    records = _only(all_files, [*(attempt.path for attempt in attempts), *pieces.values()])
    try:
        verify = partial(verify_records, table=table, columns=to_arrow_schema(_VERIFICATION))
        verified = records.mapInArrow(verify, _VERIFICATION)
        by_path = {row.path: row for row in files.reading(verified.collect) or ()}
    except DamagedFile:
        for attempt in attempts:  # Read them one by one, so that the error can name the file.
            with_pieces(files, attempt, open_record(files, attempt), [table])
        raise
    for attempt in attempts:
        outcome = by_path.get(attempt.path)
        if outcome is None or outcome.problem:
            raise _unreadable(files.root, attempt, outcome.problem if outcome else damaged())
        for number, checksum in enumerate(outcome.pieces):
            path = pieces.get(attempt.piece_folder(table, number))
            if path not in by_path or by_path[path].checksum != checksum:
                raise _bad_piece(files.root, attempt, table, number, is_listed=path is not None)
    rows = partial(rows_of_records, table=table, columns=to_arrow_schema(schema))
    return records.select("content").mapInArrow(rows, with_run_fields(schema))


def _only(rows: DataFrame, paths: Iterable[str]) -> DataFrame:
    """Just these files. Spark does not open a file that a condition on `_metadata` rules out."""
    path = F.regexp_extract("_metadata.file_path", PATH_IN_STORE, 0)
    is_wanted = F.array_contains(F.split(F.lit(" ".join(paths)), " "), path)
    return rows.where(is_wanted).select(path.alias("path"), "content")


def read_history(spark: SparkSession, path: str | os.PathLike[str]) -> DataFrame:
    """The metrics of every run that has finished by now, each whole and once.

    Args:
        spark: The Spark session.
        path: The store: the folder that `write_results` was given.

    Returns:
        The metrics table, with `run_id` and `finished_at` in front. Its rows stay on the cluster.

    Raises:
        SparkEvalError: If there is no run, or a record cannot be read, is damaged or is of a later format.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> se.write_results(folder, result, run_id="monday")
        'monday'
        >>> recall = se.read_history(spark, folder).where("metric = 'recall'")
        >>> sorted((row.run_id, row.model, row.value) for row in recall.collect())
        [('monday', 'new', 0.75), ('monday', 'old', 0.5)]
    """
    files = SparkFiles.of(spark, path)
    records, listed = files.scan(RECORDS, is_large=True)
    current = newest_per_run(attempts_among(listed))
    if records is None or not current:
        raise _nothing_stored(files)
    return stored_table(files, (records, listed), current, "metrics", METRICS.schema)


def read_trend(files: StoreFiles) -> DataFrame | pd.DataFrame | None:
    """The history that a report needs, or None if there is only one run. Without Spark, it has no slices."""
    attempts = newest_per_run(attempts_of_run(files, None))
    if len(attempts) <= 1:
        return None
    if isinstance(files, SparkFiles):
        return read_history(files.spark, files.root.path)
    overall = []
    for attempt in attempts:
        record = with_pieces(files, attempt, open_record(files, attempt), ["metrics"])
        for block in unpack_in_blocks(record.packed("metrics"), METRICS.arrow_schema):
            is_overall = pc.equal(pc.list_value_length(block["slice_columns"]), 0)
            overall.append(with_run_columns(block.filter(is_overall), record))
    return pa.concat_tables(overall).to_pandas()


def read_decision(
    path: str | os.PathLike[str], run_id: str | None = None, *, filesystem: Any = None
) -> dict[str, Any]:
    """The decision of a stored run. No Spark session is needed.

    Args:
        path: The store: a local folder, or a URL that pyarrow can open.
        run_id: By default, the run that finished last.
        filesystem: A `pyarrow.fs.FileSystem` with your credentials. `path` is then a path within it.

    Returns:
        What `Selection.summary()` gave.

    Raises:
        SparkEvalError: If there is no such run, it cannot be read, or it holds no selection.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> run_id = se.write_results(folder, result, selection=se.select(result, maximize="f1"))
        >>> se.read_decision(folder, run_id)["winner"]
        'new'
    """
    root = Root.of(path)
    if filesystem is not None and not hasattr(type(filesystem), "get_file_info"):
        raise SparkEvalError(f"filesystem must be a pyarrow.fs.FileSystem, not {type(filesystem).__name__}.")
    try:
        record = find_record(_files_at(root, filesystem), run_id, Selection.schemas)
    except (OSError, pa.ArrowException) as error:
        cause = without_credentials(str(error), root.secrets).rstrip(". ")
        raise StoreError(
            f"{root} cannot be read without Spark: {cause}. Check your access and try again, pass a pyarrow "
            "filesystem as filesystem=, or use read_results."
        ) from None
    if "selection" not in record.results:
        raise SparkEvalError(
            f"Run {record.run_id!r} in {root} holds no decision. "
            "Give the job a select section, or write_results a selection."
        )
    return dict(restore_result(record, "selection", Selection, None).summary())


def _files_at(root: Root, filesystem: Any) -> StoreFiles:
    """A path with no scheme is on the local disk to pyarrow, but on fs.defaultFS to Spark."""
    spark = SparkSession.getActiveSession()
    if spark is None or filesystem is not None or split_url(root.path) or has_local_paths(spark):
        return ArrowFiles.of(root, filesystem)
    files = SparkFiles(spark, root)
    # Such as /dbfs/runs on Databricks, which Spark knows as /runs.
    is_only_local = os.path.isdir(root.path) and not attempts_of_run(files, None)
    return ArrowFiles.of(root) if is_only_local else files
