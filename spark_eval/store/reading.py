"""The atomic way into a store: a run's newest record."""

from __future__ import annotations

import os
from typing import Protocol

from pyspark.sql import SparkSession

from spark_eval.core.errors import SparkEvalError, did_you_mean, listing
from spark_eval.store.files import SparkFiles
from spark_eval.store.layout import Attempt, Root, attempts_among, newest_per_run, records_folder
from spark_eval.store.record import Record, UnreadableRecord, decode
from spark_eval.store.run import Run, to_run

_RUNS_NAMED = 5


class StoreFiles(Protocol):
    @property
    def root(self) -> Root: ...

    def below(self, folder: str) -> list[str]: ...

    def read(self, path: str) -> bytes | None: ...


def read_results(spark: SparkSession, path: str | os.PathLike[str], run_id: str | None = None) -> Run:
    """Open a stored run. It is read whole or not at all, even while it is being written again.

    Args:
        spark: The Spark session.
        path: The store: the folder that `write_results` was given.
        run_id: By default, the run that finished last.

    Returns:
        A `Run`, with every result that was stored.

    Raises:
        SparkEvalError: If there is no such run, or its record is damaged or of a later format.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> se.write_results(folder, result, run_id="monday")
        'monday'
        >>> se.read_results(spark, folder).evaluation.value("recall", "new")
        0.75
    """
    return to_run(find_record(SparkFiles.of(spark, path), run_id), spark)


def find_record(files: StoreFiles, run_id: str | None) -> Record:
    current = newest_per_run(attempts_at(files, run_id))
    if not current:
        raise _no_such_run(files, run_id)
    return open_record(files, current[-1])


def attempts_at(files: StoreFiles, run_id: str | None) -> list[Attempt]:
    """The records of one run, oldest first, or of all runs."""
    return attempts_among(files.below(records_folder(run_id)))


def open_record(files: StoreFiles, attempt: Attempt) -> Record:
    try:
        return decode(files.read(attempt.path))
    except UnreadableRecord as problem:
        raise unreadable(files.root, attempt, problem) from None


def unreadable(root: Root, attempt: Attempt, problem: object) -> SparkEvalError:
    return SparkEvalError(f"The record {Root(root / attempt.path)} {problem}")


def nothing_stored(root: Root) -> SparkEvalError:
    return SparkEvalError(
        f"There is no finished run in {root}. Give the path that write_results or the job's output was given."
    )


def _no_such_run(files: StoreFiles, run_id: str | None) -> SparkEvalError:
    others = [] if run_id is None else newest_per_run(attempts_at(files, None))
    if not others:
        return nothing_stored(files.root)
    names = []
    for attempt in others[::-1][:_RUNS_NAMED]:
        try:
            names.append(open_record(files, attempt).run_id)
        except SparkEvalError:
            continue
    which = "Its runs are" if len(names) == len(others) else f"The latest of its {len(others):,} runs are"
    return SparkEvalError(
        f"There is no finished run {run_id!r} in {files.root}.{did_you_mean(run_id, names)} "
        f"{which} {listing(names)}."
    )
