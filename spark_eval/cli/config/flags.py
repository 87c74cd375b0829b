"""Every key of a config section has a flag of the same name. Flags and --set override the config file."""

from __future__ import annotations

import argparse
import re
import types
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field
from pydantic.fields import FieldInfo

from spark_eval.base.errors import SparkEvalError
from spark_eval.cli.config.document import Bare, Document, parse_value
from spark_eval.cli.config.fields import ConfigSection
from spark_eval.cli.config.sections import InputSection, RunJob, SelectSection, StoreSection

_STRUCTURED = re.compile(r"""\[.*\]|\{.*\}|"[^"]*"|'[^']*'""", re.DOTALL)
_STEP = r"""(?:"([^"]*)"|'([^']*)'|([^.="']+))"""
_ASSIGNMENT = re.compile(rf"(?P<key>{_STEP}(?:\.{_STEP})*)=(?P<value>.*)", re.DOTALL)
# The keys of these mappings hold dots of their own, as in fs.s3a.endpoint.
_FLAT = ("options", "tags")
_EXCLUSIVE_KEYS = [{"path", "table"}, {"maximize", "minimize"}, {"parts", "folds"}]


@dataclass(frozen=True)
class Override:
    place: tuple[str, ...]
    value: Any  # None removes the key
    origin: str

    def apply(self, document: Document) -> None:
        *sections, name = self.place
        values = document.values
        for section in sections:
            if not isinstance(values.get(section), dict):
                if self.value is None:
                    return
                values[section] = {}
            values = values[section]
        document.origins = {p: o for p, o in document.origins.items() if p[: len(self.place)] != self.place}
        # For a model's threshold, null is a value: the model then makes no decisions.
        if self.value is None and name in values and sections[-1:] != ["threshold"]:
            del values[name]
            return
        values[name] = self.value
        document.origins[self.place] = self.origin

    def remove_excluded(self, document: Document) -> None:
        """Remove the keys of the file that this one excludes, as --minimize excludes `maximize`."""
        section = document.values.get(self.place[0])
        if len(self.place) == 2 and self.place[0] != "output" and self.value and isinstance(section, dict):
            for excluded in next((names for names in _EXCLUSIVE_KEYS if self.place[1] in names), ()):
                section.pop(excluded, None)


def apply_overrides(document: Document, overrides: list[Override]) -> None:
    for override in overrides:
        override.remove_excluded(document)
    for override in overrides:
        override.apply(document)


def from_set(assignment: str) -> Override:
    match = _ASSIGNMENT.fullmatch(assignment)
    if match is None:
        raise SparkEvalError("--set takes KEY=VALUE, such as --set input.path=predictions.parquet.")
    place = ["".join(spellings) for spellings in re.findall(_STEP, match["key"])]
    if len(place) > 3 and place[1] in _FLAT:
        place[2:] = [".".join(place[2:])]
    origin = f"--set {match['key']}"
    return Override(tuple(place), word_value(match["value"], origin), origin)


def word_value(word: str, origin: str) -> Any:
    """Parse a word as YAML if it is enclosed in brackets, braces or quotes. Otherwise take it as typed."""
    if _STRUCTURED.fullmatch(word):
        return parse_value(word, origin)
    return None if word == "null" else Bare(word)


def add_flags(
    parser: argparse.ArgumentParser, name: str | None, section: type[ConfigSection], but: Iterable[str] = ()
) -> None:
    """Add a flag for each key that has a description.

    If `name` is None, the keys are the job's top-level ones.
    """
    group = parser.add_argument_group(name or "run")
    for key, field in section.model_fields.items():
        if field.description and key not in but:
            add_flag(group, "--" + key.replace("_", "-"), (name, key) if name else (key,), field)


def add_flag(parser: Any, flag: str, place: tuple[str, ...], field: FieldInfo) -> None:
    shapes = _accepted_shapes(field.annotation)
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
    parser.add_argument(
        flag, action=_CollectFlag, key=(flag, place, frozenset(shapes)), help=meaning, **options
    )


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


class _CollectFlag(argparse.Action):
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


def _accepted_shapes(annotation: Any) -> set[str]:
    """Which of "flag", "one", "list", "lists" and "mapping" a key's type accepts."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return {shape for member in inner if member is not type(None) for shape in _accepted_shapes(member)}
    if origin is typing.Annotated:
        return _accepted_shapes(inner[0])
    if origin is list:
        return {"lists" if "list" in _accepted_shapes(inner[0]) else "list"}
    return {"mapping" if origin is dict else "flag" if annotation is bool else "one"}


def _value(flag: str, words: Sequence[str], shapes: frozenset[str]) -> Any:
    if shapes <= {"one", "list"} and "one" in shapes:  # A column's name may have brackets.
        is_empty = "list" in shapes and list(words) == ["[]"]
        return [] if is_empty else list(map(Bare, words)) if len(words) > 1 else Bare(words[0])
    values = [word_value(word, flag) for word in words]
    if "mapping" in shapes and all(isinstance(value, Bare) and "=" in value for value in values):
        pairs = [word.partition("=") for word in words]
        if len({name for name, _, _ in pairs}) < len(pairs):
            raise SparkEvalError(f"{flag} gives the same name twice. Keep one of the two.")
        return {name: word_value(word, flag) for name, _, word in pairs}
    is_entry = isinstance(values[0], str) and "one" not in shapes and "list" in shapes
    is_crossing = "lists" in shapes and values[0]
    return values if len(values) > 1 or is_entry or is_crossing else values[0]


def add_input(parser: argparse.ArgumentParser) -> None:
    add_config_flags(parser)
    add_flag(parser, "INPUT", ("input", "path"), InputSection.model_fields["path"])
    add_flags(parser, "input", InputSection, but=["path"])


def add_input_and_output(
    parser: argparse.ArgumentParser, section: type[ConfigSection] = StoreSection
) -> None:
    add_input(parser)
    output = parser.add_argument_group("output")
    add_flag(output, "--output", ("output", "path"), section.model_fields["path"])
    add_flag(output, "--if-exists", ("output", "if_exists"), section.model_fields["if_exists"])


def add_selection_and_run(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, "select", SelectSection, but=["baseline"])
    add_flags(parser, None, RunJob)


def add_further_tables(parser: argparse.ArgumentParser) -> None:
    for name, meaning in (
        ("truth", "labels in a second table, joined on --key, on --query, or on --series and --time"),
        ("history", "for forecasts, the table of the series' past"),
    ):
        add_flag(parser, f"--{name}", (name, "path"), Field(description=meaning))
