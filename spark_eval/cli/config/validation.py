"""Validates a config against a job's sections, and rewrites pydantic's errors in the user's terms."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from spark_eval.base.errors import SparkEvalError
from spark_eval.cli.config.document import Document, Place
from spark_eval.cli.config.fields import ConfigSection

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
