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
from spark_eval.store.files import SparkFiles
from spark_eval.store.layout import RECORDS
from spark_eval.store.periods.layout import METRICS, OWN_FILE, TERMS
from spark_eval.store.periods.period_record import PERIOD_FORMAT, require_known_format
from spark_eval.version import __version__


def stored_terms(files: SparkFiles) -> list[Terms]:
    found = []
    for path, content in sorted(files.contents(TERMS).items()):
        try:
            plain = json.loads(unpack(content)[TERMS][0].as_py())
        except (pa.ArrowException, OSError, ValueError, KeyError, IndexError):
            raise SparkEvalError(
                f"{without_credentials(unquote(path))} is damaged, or is no file of a period store. "
                "Delete it, or choose another path."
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
            "or another path."
        )


def agree_on(files: SparkFiles, ours: Terms) -> None:
    """Refuse terms that differ from the store's, and add those that are new to it."""
    stored = stored_terms(files)
    require_same_terms(files, ours, stored)
    if ours.keys() <= {key for terms in stored for key in terms}:
        return
    if not stored:
        refuse_other_files(files)
    folder = f"{TERMS}/{secrets.token_hex(8)}"
    plain = {"format_version": PERIOD_FORMAT, "written_by": __version__, TERMS: ours}
    files.write(files.spark.range(0, 1, 1, 1).select(F.lit(json.dumps(plain)).alias(TERMS)), folder)
    try:  # Of two writers that add unlike terms at once, at least the later one sees the other's.
        require_same_terms(files, ours, stored_terms(files))
    except SparkEvalError:
        files.clear(folder)
        raise


def refuse_other_files(files: SparkFiles) -> None:
    files.refuse_foreign([RECORDS, METRICS], lambda file: bool(OWN_FILE.search(file)))
