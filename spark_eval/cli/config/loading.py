"""Reads the config file, wherever spark-submit put it, and applies the flags and --set to it."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path
from urllib.parse import unquote

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.paths import driver_file, local_path, split_url
from spark_eval.cli.config.document import MAX_BYTES, Document, parse_document
from spark_eval.cli.config.flags import apply_overrides, overrides_of
from spark_eval.cli.session import Session, was_submitted
from spark_eval.spark.exceptions import SPARK_ERRORS, root_cause

_LARGEST_SUMMARY = 50_000_000  # bytes
_PATH_SECTIONS = ("input", "truth", "history", "output")
_OTHER_SECTIONS = ("select", "tune", "diagnose", "find_slices", "mlflow", "monitor")


def load_deciding_job(arguments: argparse.Namespace, session: Session) -> Document:
    """For a job that writes `summary_json`.

    An earlier summary is removed first, so that no failure leaves it.
    """
    for override in overrides_of(arguments):
        if override.place == ("summary_json",):
            _remove_summary(override.value)
    document = load_document(arguments, session)
    _remove_summary(document.values.get("summary_json"))
    return document


def _remove_summary(path: object) -> None:
    """Only a file that is a summary is removed, since the path may name an input by mistake."""
    try:
        file = driver_file(str(path), "summary")
        summary = json.loads(file.read_bytes()) if file.stat().st_size <= _LARGEST_SUMMARY else None
    except (OSError, ValueError):
        return
    if isinstance(summary, dict) and ("promote" in summary or "ok" in summary):
        try:
            file.unlink()
        except OSError as error:
            raise SparkEvalError(
                f"Cannot remove the earlier summary {path}: {error.strerror}. Check your access to it."
            ) from None


def load_document(arguments: argparse.Namespace, session: Session) -> Document:
    name = arguments.config
    document = Document() if name is None else parse_document(_content(name, session), name)
    for section in (*_PATH_SECTIONS, *_OTHER_SECTIONS):
        if section in document.values and document.values[section] is None:
            document.values[section] = {}  # a bare `mlflow:` is still a section
    _spell_out_paths(document)
    apply_overrides(document, overrides_of(arguments))
    _spell_out_paths(document)
    return document


def _spell_out_paths(document: Document) -> None:
    """`output: results` is short for `output: {path: results}`."""
    for section in _PATH_SECTIONS:
        if isinstance(document.values.get(section), str):
            document.values[section] = {"path": document.values[section]}


def _content(name: str, session: Session) -> bytes:
    if split_url(name) and not os.path.exists(name):
        return _through_spark(name, session)
    path = Path(name).expanduser()
    if not path.exists() and was_submitted():
        path = _shipped(path, session)
        if not path.exists() and (origin := _sent_to_yarn(path.name, session)):
            if (local := local_path(origin)) is None:
                return _through_spark(origin, session)
            path = local
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SparkEvalError(
            f"Cannot read the config {name}: {error.strerror}. Give its path from {Path.cwd()}, "
            "or on a cluster ship it with spark-submit --files."
        ) from None


def _shipped(path: Path, session: Session) -> Path:
    """A file given to spark-submit with --files arrives under its bare name, here or among Spark's files."""
    from pyspark import SparkFiles

    session.start()
    copy = Path(SparkFiles.get(path.name))
    # YARN's cluster mode puts it in the working directory instead.
    return next((candidate for candidate in (copy, Path(path.name)) if candidate.exists()), path)


def _sent_to_yarn(name: str, session: Session) -> str | None:
    """In client mode YARN gives such a file to the executors alone, but says where it came from."""
    for url in (session.spark.conf.get("spark.yarn.dist.files", None) or "").split(","):
        origin, _, alias = url.partition("#")
        if unquote(alias or origin.rpartition("/")[2]) == name:
            return unquote(origin)
    return None


def _through_spark(url: str, session: Session) -> bytes:
    files = session.spark.read.format("binaryFile")
    try:
        rows = files.load(url).where(f"length <= {MAX_BYTES}").select("content").limit(2).collect()
    except SPARK_ERRORS as error:
        raise SparkEvalError(f"Cannot read the config {url}: {root_cause(error)}") from None
    if len(rows) != 1:
        raise SparkEvalError(f"The config {url} must be one file of at most {MAX_BYTES:,} bytes.")
    return bytes(rows[0][0])
