"""YAML as plain data that remembers where each value was written.

Scalars stay text, so that `NO`, `010` and `1e-3` mean what their field needs and not what YAML guesses.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

import yaml

from spark_eval.core.encodings import decode_text, encoding_of
from spark_eval.core.errors import SparkEvalError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # counting each alias as the values that it stands for

Place = tuple[str | int, ...]

_NULLS = ("", "~", "null", "Null", "NULL")
_TEXT_TAG = "tag:yaml.org,2002:str"
_QUOTED_OR_TAB = re.compile(r"""("(?:[^"\\]|\\.)*"|'[^']*')|\t""")
_INDENT = re.compile(r"[ \t-]*")


class Bare(str):
    """A scalar written without quotes, which may stand for a number or a flag."""


def bare(text: str) -> Bare | None:
    return None if text in _NULLS else Bare(text)


@dataclass
class Document:
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[Place, str] = field(default_factory=dict)

    def origin(self, place: Place) -> str | None:
        """The line or flag that gave this value, or else the nearest one around it."""
        around = (place[:length] for length in range(len(place), 0, -1))
        return next((self.origins[outer] for outer in around if outer in self.origins), None)

    @contextmanager
    def at(self, place: tuple[str | int, ...]) -> Iterator[None]:
        """An error in this block is given the line or the flag that it comes from."""
        try:
            yield
        except SparkEvalError as error:
            raise self.error(place, str(error)) from None

    def error(self, place: Place, message: str) -> SparkEvalError:
        origin = self.origin(place)
        return SparkEvalError(f"{origin}: {message}" if origin else message)


def parse_document(content: bytes, name: str) -> Document:
    if len(content) > MAX_BYTES:
        raise SparkEvalError(f"{name} is larger than {MAX_BYTES:,} bytes. Is it the data, not the config?")
    builder = _Builder(_without_tabs(decode_text(content, encoding_of(content)), name), name, numbered=True)
    values = builder.build()
    if not isinstance(values, dict):
        raise SparkEvalError(f"{name} must hold sections such as 'input:' and 'evaluate:', with their keys.")
    return Document(values, builder.origins)


def parse_value(text: str, name: str) -> Any:
    """One value from the command line, such as `[a, b]`."""
    return _Builder(text, name, numbered=False).build()


def _without_tabs(text: str, name: str) -> str:
    """YAML forbids most tabs. Where their width cannot matter, take them for spaces."""
    lines = re.split(r"\r\n|\r|\n", text)
    starts = {
        line[0]: number
        for number, line in reversed(list(enumerate(lines, 1)))
        if line.strip() and not line.lstrip().startswith("#")
    }
    if " " in starts and "\t" in starts:
        tab, space = starts["\t"], starts[" "]
        raise SparkEvalError(
            f"{name}, line {tab}: this line is indented with a tab and line {space} with spaces, "
            "so the nesting is unclear. Use spaces for both."
        )
    indented = (_INDENT.sub(lambda indent: indent[0].expandtabs(4), line, count=1) for line in lines)
    return "\n".join(
        _QUOTED_OR_TAB.sub(lambda match: match[1] or " ", line) if "\t" in line else line for line in indented
    )


class _Builder:
    """Builds from the parser's events, so that it can stop at a limit before memory or the stack does."""

    def __init__(self, text: str, name: str, numbered: bool) -> None:
        self.text, self.name, self.numbered = text, name, numbered
        self.events = yaml.parse(text, Loader=yaml.BaseLoader)
        self.origins: dict[Place, str] = {}
        self.anchors: dict[str, Any] = {}
        self.count = 0

    def build(self) -> Any:
        try:
            documents = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
            value = self.value(next(self.events), ()) if next(documents, None) else None
            for second in documents:
                self.fail(second, "a second YAML document starts here. Remove the '---'.")
            return value
        # PyYAML's own messages quote the line, which may hold a password.
        except yaml.MarkedYAMLError as error:
            problem, context = error.problem_mark, error.context_mark
            line = problem.line if problem else 0
            began = (
                f" ({error.context} from line {context.line + 1})" if context and context.line != line else ""
            )
            what = re.sub(r" '!.*", "", str(error.problem))
            raise SparkEvalError(
                f"{self.at(line)}: this is not valid YAML: {what}{began}. Check the indentation and "
                "brackets, and put quotes around a value that holds ': ' or starts with a sign."
            ) from None
        except yaml.reader.ReaderError as error:
            where = self.at(self.text.count("\n", 0, error.position))
            raise SparkEvalError(f"{where}: there is a control character. Save it as plain text.") from None

    def value(self, event: Any, place: Place) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self.fail(event, "this alias names no finished anchor. Quote a value that starts with '*'.")
            return self.copy(self.anchors[event.anchor], event, len(place))
        self.admit(event, len(place))
        if event.tag not in (None, _TEXT_TAG):
            self.fail(event, "YAML tags are not supported. Quote a value that starts with '!'.")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else bare(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(place)
        else:
            value = self.mapping(place)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def sequence(self, place: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.remember(event, (*place, len(items)))
            items.append(self.value(event, (*place, len(items))))
        return items

    def mapping(self, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                self.fail(event, "a key must be a plain name. Quote a value that starts with '{' or '['.")
            inner = (*place, event.value)
            if event.value == "<<" and not event.style:
                merged = self.merged(event, self.value(next(self.events), inner)) | merged
                continue
            if event.value in own:
                first = f" (first at {self.origins[inner]})" if self.numbered else ""
                self.fail(event, f"the key {event.value!r} is repeated{first}. Keep one of the two.")
            self.remember(event, inner)
            own[event.value] = self.value(next(self.events), inner)
        return merged | own

    def merged(self, event: Any, value: Any) -> dict[str, Any]:
        mappings = value if isinstance(value, list) else [value]
        if not all(isinstance(mapping, dict) for mapping in mappings):
            self.fail(event, "'<<' takes an alias of a mapping, or a list of them.")
        return {key: item for mapping in reversed(mappings) for key, item in mapping.items()}

    def copy(self, value: Any, event: Any, depth: int) -> Any:
        self.admit(event, depth)
        if isinstance(value, dict):
            return {key: self.copy(item, event, depth + 1) for key, item in value.items()}
        return [self.copy(item, event, depth + 1) for item in value] if isinstance(value, list) else value

    def remember(self, event: Any, place: Place) -> None:
        self.origins[place] = self.at(event.start_mark.line)

    def admit(self, event: Any, depth: int) -> None:
        self.count += 1
        if depth > MAX_DEPTH:
            self.fail(event, f"values are nested more than {MAX_DEPTH} deep. Check the brackets.")
        if self.count > MAX_VALUES:
            self.fail(event, f"there are more than {MAX_VALUES:,} values, counting what aliases repeat.")

    def at(self, line: int) -> str:
        return f"{self.name}, line {line + 1}" if self.numbered else self.name

    def fail(self, event: Any, message: str) -> NoReturn:
        raise SparkEvalError(f"{self.at(event.start_mark.line)}: {message}")
