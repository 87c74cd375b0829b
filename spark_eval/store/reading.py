"""The atomic way into a store: a run's newest record."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from pyspark.sql import SparkSession

from spark_eval.core.errors import SparkEvalError, did_you_mean, listing
from spark_eval.core.threads import Answer, Item
from spark_eval.store.files import SparkFiles, StoreError
from spark_eval.store.layout import (
    RECORDS,
    Attempt,
    Root,
    attempts_among,
    newest_per_run,
    pieces_among,
    records_folder,
)
from spark_eval.store.record import Record, UnreadableRecord, damaged, decode, digest
from spark_eval.store.run import Run, to_run

_RUNS_NAMED = 5


class BadRecord(SparkEvalError):
    damage: str | None = None  # a sentence on it with no advice, unless the record is whole


class StoreFiles(Protocol):
    """As `SparkFiles`. Whatever cannot be read raises a `StoreError`."""

    @property
    def root(self) -> Root: ...

    def below(self, folder: str, is_large: bool = False) -> list[str]: ...

    def read(self, path: str) -> bytes | None: ...

    def require_access(self, folder: str) -> None: ...

    def each(self, action: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]: ...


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
    return to_run(find_record(SparkFiles.of(spark, path), run_id), spark)


def find_record(files: StoreFiles, run_id: str | None, tables: Iterable[str] | None = None) -> Record:
    """With the pieces of these tables at hand; by default of all."""
    current = newest_per_run(attempts_at(files, run_id))
    if not current:
        raise _no_such_run(files, run_id)
    record = open_record(files, current[-1])
    return with_pieces(files, current[-1], record, record.pieces if tables is None else tables)


def attempts_at(files: StoreFiles, run_id: str | None) -> list[Attempt]:
    """The records of one run, oldest first, or of all runs."""
    return attempts_among(files.below(records_folder(run_id), is_large=run_id is None))


def open_record(files: StoreFiles, attempt: Attempt) -> Record:
    content = files.read(attempt.path)
    if content is None:
        raise StoreError(f"The record {Root(files.root / attempt.path)} was listed, and is gone. Try again.")
    return decoded(files, attempt, content)


def decoded(files: StoreFiles, attempt: Attempt, content: bytes) -> Record:
    try:
        return decode(content)
    except UnreadableRecord as problem:
        raise unreadable(files.root, attempt, problem) from None


def with_pieces(files: StoreFiles, attempt: Attempt, record: Record, tables: Iterable[str]) -> Record:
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
            raise bad_piece(files.root, attempt, table, number, is_listed=path is not None)
        return checksum, piece

    return replace(record, contents=dict(files.each(fetch, wanted)))


def unreadable(root: Root, attempt: Attempt, problem: object) -> BadRecord:
    subject = f"The record {Root(root / attempt.path)}"
    error = BadRecord(f"{subject} {problem}")
    if isinstance(problem, UnreadableRecord) and problem.damage:
        error.damage = f"{subject} {problem.damage}"
    return error


def bad_piece(root: Root, attempt: Attempt, table: str, number: int, is_listed: bool) -> SparkEvalError:
    piece = attempt.piece_folder(table, number).split("/", 2)[2]
    fault = "does not match its checksum" if is_listed else "is missing"
    return unreadable(root, attempt, damaged(f"its piece {piece} {fault}"))


def nothing_stored(files: StoreFiles) -> SparkEvalError:
    files.require_access(RECORDS)
    return SparkEvalError(
        f"There is no finished run in {files.root}. "
        "Give the path that write_results or the job's output was given."
    )


def _no_such_run(files: StoreFiles, run_id: str | None) -> SparkEvalError:
    others = [] if run_id is None else newest_per_run(attempts_at(files, None))
    if not others:
        return nothing_stored(files)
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
