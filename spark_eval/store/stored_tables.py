"""One table of some stored runs as a Spark table, once every file that it rests on is found whole."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.core.worker_code import send_code_with_tasks
from spark_eval.store.files import DamagedFile, SparkFiles
from spark_eval.store.layout import PATH_IN_STORE, Attempt, pieces_among
from spark_eval.store.reading import bad_piece, open_record, unreadable, with_pieces
from spark_eval.store.record import damaged
from spark_eval.store.record_rows import findings_in, rows_in


def stored_table(
    files: SparkFiles,
    listing: tuple[DataFrame, list[str]],
    attempts: Sequence[Attempt],
    table: str,
    schema: T.StructType,
) -> DataFrame:
    """`listing` is from `files.scan`, of a folder that holds these attempts."""
    send_code_with_tasks()
    found, listed = listing
    wanted = {f"{attempt.pieces_folder}/{table}" for attempt in attempts}
    pieces = {
        folder: path for folder, path in pieces_among(listed).items() if folder.rpartition("-")[0] in wanted
    }
    records = _only(found, [*(attempt.path for attempt in attempts), *pieces.values()])
    try:
        findings = {row.path: row for row in files.reading(findings_in(records, table).collect) or ()}
    except DamagedFile:
        for attempt in attempts:  # One by one, the file can be named.
            with_pieces(files, attempt, open_record(files, attempt), [table])
        raise
    for attempt in attempts:
        finding = findings.get(attempt.path)
        if finding is None or finding.problem:
            raise unreadable(files.root, attempt, finding.problem if finding else damaged())
        for number, checksum in enumerate(finding.pieces):
            path = pieces.get(attempt.piece_folder(table, number))
            if path not in findings or findings[path].checksum != checksum:
                raise bad_piece(files.root, attempt, table, number, is_listed=path is not None)
    return rows_in(records, table, schema)


def _only(found: DataFrame, paths: Iterable[str]) -> DataFrame:
    """Spark opens no file that a condition on `_metadata` rules out."""
    path = F.regexp_extract("_metadata.file_path", PATH_IN_STORE, 0)
    is_wanted = F.array_contains(F.split(F.lit(" ".join(paths)), " "), path)
    return found.where(is_wanted).select(path.alias("path"), "content")
