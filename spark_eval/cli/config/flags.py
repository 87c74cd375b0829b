"""A flag for each key of a section, under the same name."""

from __future__ import annotations

import argparse
import types
import typing
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic.fields import FieldInfo

from spark_eval.cli.config.document import Bare
from spark_eval.cli.config.fields import ConfigSection
from spark_eval.cli.config.overrides import Override, from_set, word_value
from spark_eval.core.errors import SparkEvalError


def add_flags(
    parser: argparse.ArgumentParser, name: str | None, section: type[ConfigSection], but: Iterable[str] = ()
) -> None:
    """Flags for the section's keys that have a description. With no name, they are the job's own keys."""
    group = parser.add_argument_group(name or "run")
    for key, field in section.model_fields.items():
        if field.description and key not in but:
            add_flag(group, "--" + key.replace("_", "-"), (name, key) if name else (key,), field)


def add_flag(parser: Any, flag: str, place: tuple[str, ...], field: FieldInfo) -> None:
    shapes = _shapes(field.annotation)
    options: dict[str, Any] = {"metavar": place[-1].upper()}
    if not flag.startswith("--"):
        options = {"nargs": "?", "metavar": flag}
    elif shapes == {"flag", "mapping"}:
        options = {"nargs": "*", "const": "true", "metavar": "MODEL=true"}
    elif "flag" in shapes:
        options = {"nargs": "?", "const": "true", "metavar": "false" if shapes == {"flag"} else "slices"}
    elif shapes != {"one"}:
        options["nargs"] = "+"
    meaning = (field.description or "").replace("%", "%%")
    parser.add_argument(flag, action=_Collect, key=(flag, place, frozenset(shapes)), help=meaning, **options)


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="a YAML config; flags and --set override it")
    parser.add_argument(
        "--set",
        action="append",
        metavar="KEY=VALUE",
        help="set any key, such as input.path=day=1; null unsets",
    )


def overrides_of(arguments: argparse.Namespace) -> list[Override]:
    flags = getattr(arguments, "flags", {})
    given = [
        Override(place, _value(flag, words, shapes), flag) for (flag, place, shapes), words in flags.items()
    ]
    return given + [from_set(assignment) for assignment in getattr(arguments, "set", None) or []]


class _Collect(argparse.Action):
    """Gathers each flag's words in `flags`. A flag that takes many may be repeated."""

    def __init__(self, key: tuple[str, tuple[str, ...], frozenset[str]], **options: Any) -> None:
        super().__init__(**options)
        self.key = key

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        flags = vars(namespace).setdefault("flags", {})
        if self.nargs in ("+", "*"):
            flags.setdefault(self.key, []).extend(values)
        elif values is not None:
            flags[self.key] = [values]


def _shapes(annotation: Any) -> set[str]:
    """Which of "flag", "one", "list", "lists" and "mapping" a key takes."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return {shape for member in inner if member is not type(None) for shape in _shapes(member)}
    if origin is typing.Annotated:
        return _shapes(inner[0])
    if origin is list:
        return {"lists" if "list" in _shapes(inner[0]) else "list"}
    return {"mapping" if origin is dict else "flag" if annotation is bool else "one"}


def _value(flag: str, words: Sequence[str], shapes: frozenset[str]) -> Any:
    if shapes == {"one"}:
        return Bare(words[0])
    values = [word_value(word, flag) for word in words]
    if "mapping" in shapes and all(isinstance(value, Bare) and "=" in value for value in values):
        pairs = [word.partition("=") for word in words]
        if len({name for name, _, _ in pairs}) < len(pairs):
            raise SparkEvalError(f"{flag} gives the same name twice. Keep one of the two.")
        return {name: word_value(word, flag) for name, _, word in pairs}
    is_entry = isinstance(values[0], str) and "one" not in shapes and "list" in shapes
    is_crossing = "lists" in shapes and values[0]
    return values if len(values) > 1 or is_entry or is_crossing else values[0]
