"""A store's terms lie in a few small files, so that a write is checked without reading any period."""

from __future__ import annotations

import json
import secrets
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import functions as F

from spark_eval.core.calendars import Calendar
from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.packed_tables import unpack
from spark_eval.monitoring.state import Terms
from spark_eval.monitoring.terms import EVERY, TIME_ZONE, first_difference
from spark_eval.store.files import SparkFiles, StoreError
from spark_eval.store.layout import RECORDS, Attempt, newest_per_run
from spark_eval.store.periods.layout import METRICS, OWN_FILE, TERMS, period_attempts, records_folder
from spark_eval.store.periods.period_record import PERIOD_FORMAT, require_known_format
from spark_eval.store.reading import BadRecord, open_record
from spark_eval.version import __version__


def stored_terms(files: SparkFiles) -> list[Terms]:
    """Where those files are lost, the records stand in for them."""
    return _terms_in_files(files) or _terms_in_records(files)


def _terms_in_records(files: SparkFiles) -> list[Terms]:
    """Each record has the terms of its own period. A damaged one is named when it is read."""

    def terms_of(attempt: Attempt) -> Terms:
        try:
            plain = open_record(files, attempt).results["period"]
        except BadRecord as error:
            if error.damage is None:
                raise
            return {}
        except StoreError:
            if attempt in period_attempts(files.below(records_folder(attempt.key))):
                raise
            return {}  # Another writer has just replaced it, and so has checked the terms itself.
        require_known_format(plain, str(files.root))
        return dict(plain[TERMS])

    attempts = newest_per_run(period_attempts(files.below(RECORDS, is_large=True)))
    merged = {key: value for terms in files.each(terms_of, attempts) for key, value in terms.items()}
    return [merged] if merged else []


def _terms_in_files(files: SparkFiles) -> list[Terms]:
    found = []
    for path, content in sorted(files.contents(TERMS).items()):
        try:
            plain = json.loads(unpack(content)[TERMS][0].as_py())
        except (pa.ArrowException, OSError, ValueError, KeyError, IndexError):
            raise SparkEvalError(
                f"{without_credentials(unquote(path))} is damaged, or is no file of a period store. "
                "In a period store, delete it: the records hold the same. Otherwise choose another path."
            ) from None
        require_known_format(plain, str(files.root))
        found.append(plain[TERMS])
    return found


def calendar_of(terms: Sequence[Terms]) -> Calendar:
    return Calendar.of(terms[0][EVERY], terms[0][TIME_ZONE])


def require_same_terms(files: SparkFiles, ours: Terms, stored: Sequence[Terms]) -> None:
    if difference := first_difference(ours, stored, "the store"):
        raise SparkEvalError(
            f"Will not write to {files.root}. {difference} Nothing was changed. Use the store's settings, "
            "or evaluate the periods again into another path."
        )


def terms_to_add(files: SparkFiles, ours: Terms) -> Terms:
    """Refuse terms that differ from the store's. Gives what its files of terms lack, if anything."""
    stored = _terms_in_files(files)
    require_same_terms(files, ours, stored)
    if ours.keys() <= {key for terms in stored for key in terms}:
        return {}
    # Terms that look new may be those of a file that was lost.
    in_records = _terms_in_records(files)
    require_same_terms(files, ours, in_records)
    if not stored:
        refuse_other_files(files)
    return {key: value for terms in (*in_records, ours) for key, value in terms.items()}


def add_terms(files: SparkFiles, ours: Terms) -> None:
    folder = f"{TERMS}/{secrets.token_hex(8)}"
    plain = {"format_version": PERIOD_FORMAT, "written_by": __version__, TERMS: ours}
    files.write(files.spark.range(0, 1, 1, 1).select(F.lit(json.dumps(plain)).alias(TERMS)), folder)
    try:  # Of two writers that add unlike terms at once, at least the later one sees the other's.
        require_same_terms(files, ours, _terms_in_files(files))
    except SparkEvalError:
        files.clear(folder)
        raise


def refuse_other_files(files: SparkFiles) -> None:
    files.refuse_foreign([RECORDS, METRICS], lambda file: bool(OWN_FILE.search(file)))
    files.require_shared_folder()
