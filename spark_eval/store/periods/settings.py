"""A store's shared settings are in a few small files, so that a write can be checked without reading any
period.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import functions as F

from spark_eval.base.calendars import Calendar
from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError
from spark_eval.monitoring.shared_settings import EVERY, TIME_ZONE, first_difference
from spark_eval.monitoring.state import SharedSettings
from spark_eval.store.files import SparkFiles, StoreError
from spark_eval.store.layout import RECORDS, Attempt, newest_per_run
from spark_eval.store.periods.records import (
    BATCHES,
    OWN_FILE,
    PERIOD_FORMAT,
    PLAIN_TABLE,
    SETTINGS,
    listed_attempts,
    require_known_format,
)
from spark_eval.store.reading import BadRecord, open_record
from spark_eval.version import __version__
from spark_eval.workers.packed_tables import unpack


class SettingsInFiles(NamedTuple):
    settings: list[SharedSettings]  # each file's
    has_newest_format: bool  # Only then does an earlier release refuse the store, and not miss some records.


def stored_settings(files: SparkFiles) -> list[SharedSettings]:
    """If those files are lost, the settings are taken from the records."""
    return settings_in_files(files).settings or _settings_in_records(files)


def _settings_in_records(files: SparkFiles) -> list[SharedSettings]:
    """Each record has its own period's settings. A damaged one is skipped here, and reported when read."""

    def settings_of_record(attempt: Attempt) -> SharedSettings:
        try:
            plain = open_record(files, attempt).results["period"]
        except BadRecord as error:
            if error.damage is None:
                raise
            return {}
        except StoreError:
            if attempt in listed_attempts(files, [attempt.key]):
                raise
            return {}  # Another writer has just replaced it, and has checked the settings itself.
        require_known_format(plain, str(files.root))
        return dict(plain[SETTINGS])

    attempts = newest_per_run(listed_attempts(files))
    merged = {
        key: value for settings in files.each(settings_of_record, attempts) for key, value in settings.items()
    }
    return [merged] if merged else []


def settings_in_files(files: SparkFiles) -> SettingsInFiles:
    settings, formats = [], []
    for path, content in sorted(files.contents(SETTINGS).items()):
        try:
            plain = json.loads(unpack(content)[SETTINGS][0].as_py())
        except (pa.ArrowException, OSError, ValueError, KeyError, IndexError):
            raise SparkEvalError(
                f"{without_credentials(unquote(path))} is damaged, or is no file of a period store. "
                "In a period store, delete it: the records hold the same. Otherwise choose another path."
            ) from None
        require_known_format(plain, str(files.root))
        settings.append(plain[SETTINGS])
        formats.append(plain["format_version"])
    return SettingsInFiles(settings, PERIOD_FORMAT in formats)


def calendar_of(settings: Sequence[SharedSettings]) -> Calendar:
    return Calendar.of(settings[0][EVERY], settings[0][TIME_ZONE])


def require_same_settings(files: SparkFiles, ours: SharedSettings, stored: Sequence[SharedSettings]) -> None:
    if difference := first_difference(ours, stored, "the store"):
        raise SparkEvalError(
            f"Will not write to {files.root}. {difference} Nothing was changed. Use the store's settings, "
            "or evaluate the periods again into another path."
        )


def settings_to_add(files: SparkFiles, ours: SharedSettings, in_files: SettingsInFiles) -> SharedSettings:
    """Refuse settings that differ from the store's. Returns those for a new file, if one is needed."""
    stored = in_files.settings
    require_same_settings(files, ours, stored)
    if ours.keys() <= {key for settings in stored for key in settings}:
        return {} if in_files.has_newest_format else ours
    # Settings that look new may have been in a file that was lost.
    in_records = _settings_in_records(files)
    require_same_settings(files, ours, in_records)
    if not stored:
        refuse_other_files(files)
    return {key: value for settings in (*in_records, ours) for key, value in settings.items()}


def add_settings(files: SparkFiles, ours: SharedSettings) -> None:
    folder = f"{SETTINGS}/{secrets.token_hex(8)}"
    plain = {"format_version": PERIOD_FORMAT, "written_by": __version__, SETTINGS: ours}
    files.write(files.spark.range(0, 1, 1, 1).select(F.lit(json.dumps(plain)).alias(SETTINGS)), folder)
    try:  # If two writers add conflicting settings at once, at least the later one sees the other's.
        require_same_settings(files, ours, settings_in_files(files).settings)
    except SparkEvalError:
        files.clear(folder)
        raise


def refuse_other_files(files: SparkFiles) -> None:
    files.refuse_foreign_files([RECORDS, BATCHES, PLAIN_TABLE], lambda file: bool(OWN_FILE.search(file)))
    files.require_shared_folder()
