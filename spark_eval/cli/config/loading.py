"""Reads the config file, applies the flags and --set, and validates it with errors in the user's terms."""

from __future__ import annotations

import argparse
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.paths import driver_file, local_path, split_url
from spark_eval.cli.config.document import MAX_BYTES, Document, Place, parse_document
from spark_eval.cli.config.fields import ConfigSection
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


Job = TypeVar("Job", bound=ConfigSection)

_MAX_ERRORS = 8
_WRONG_SHAPE = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "float_type": "a number",
    "int_type": "a whole number",
    "bool_type": "true or false",
}
_WRONG_VALUE = {
    "float_parsing": "a number, with a decimal point",
    "int_parsing": "a whole number",
    "bool_parsing": "true or false",
    "literal_error": "{expected}",
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "below {lt:g}",
    "string_too_short": "at least one character",
}


def validate(document: Document, job: type[Job]) -> Job:
    try:
        return job.model_validate(document.values)
    except ValidationError as invalid:
        by_place: dict[Place, list[ErrorDetails]] = defaultdict(list)
        for error in invalid.errors():
            by_place[_place(error, document.values)].append(error)
    # A key that accepts several shapes fails once for each. The shape that the user meant fails deepest.
    deepest = [p for p in by_place if not any(len(q) > len(p) and q[: len(p)] == p for q in by_place)]
    lines = [_line(document, place, by_place[place]) for place in deepest[:_MAX_ERRORS]]
    raise SparkEvalError("\n".join(lines))


def _place(error: ErrorDetails, values: Any) -> Place:
    """The error's location without the steps that pydantic adds for unions."""
    place: list[str | int] = []
    steps: tuple[Any, ...] = error["loc"]
    for step in steps:
        if (isinstance(values, dict) and step in values) or (
            isinstance(values, list) and isinstance(step, int)
        ):
            place.append(step)
            values = values[step]
    missing = error["type"] == "missing" and tuple(place[-1:]) != error["loc"][-1:]
    return (*place, error["loc"][-1]) if missing else tuple(place)


def _line(document: Document, place: Place, errors: list[ErrorDetails]) -> str:
    name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
    first = errors[0]
    if first["type"] == "missing":
        return str(document.error(place, f"{name} is required. {_how_to_give(place)}"))
    if worded := next((error for error in errors if error["type"] == "worded"), None):
        message = f"in {name}, {worded['msg']}" if name else worded["msg"]
        return str(document.error((*place, worded["ctx"]["at"]), message))
    fitting = [error for error in errors if error["type"] not in _WRONG_SHAPE] or errors
    needed = " or ".join(dict.fromkeys(_needed(error) for error in fitting))
    return str(document.error(place, f"{name} must be {needed}, not {_shown(first)}."))


def _how_to_give(place: Place) -> str:
    if place[0] in ("input", "output"):
        return "Give a path as the command's first argument or as --output, or add it to the config."
    return f"Add it to the config, or pass --{str(place[-1]).replace('_', '-')}."


def _needed(error: ErrorDetails) -> str:
    wording = (_WRONG_SHAPE | _WRONG_VALUE).get(error["type"])
    return wording.format(**error.get("ctx", {})) if wording else f"valid ({error['msg']})"


def _shown(error: ErrorDetails) -> str:
    value = error["input"]
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    if value is None:
        return "null"
    # Text where a mapping belongs may be a run of options, with a password among them.
    return "text" if error["type"] in ("dict_type", "model_type") else repr(value)[:80]
