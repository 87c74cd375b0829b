"""YAML as plain data that remembers where each value was written.

Scalars stay text, so that `NO`, `010` and `1e-3` mean what their field needs and not what YAML guesses.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from spark_eval.base.errors import SparkEvalError
from spark_eval.readers.encodings import detect_encoding

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # counting each alias as the values that it stands for

Place = tuple[str | int, ...]

_NULLS = ("", "~", "null", "Null", "NULL")

_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Check the brackets."
_PLAIN_TAGS = [f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")]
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
        """The line or flag that gave this value, or else the one that gave the nearest enclosing value."""
        around = (place[:length] for length in range(len(place), 0, -1))
        return next((self.origins[outer] for outer in around if outer in self.origins), None)

    @contextmanager
    def at(self, place: tuple[str | int, ...]) -> Iterator[None]:
        """Prefix any error in this block with the line or flag that gave the value at `place`."""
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
    document = Document()
    if (encoding := detect_encoding(content)) is None:
        raise SparkEvalError(f"{name} is not text in UTF-8, UTF-16 or windows-1252. Save it as UTF-8.")
    text = _without_tabs(content.decode(encoding).lstrip("\ufeff"), name)
    values = _parse(text, lambda line: f"{name}, line {line + 1}", document.origins)
    if not isinstance(values, dict):
        raise SparkEvalError(f"{name} must hold sections such as 'input:' and 'evaluate:', with their keys.")
    return replace(document, values=values)


def parse_value(text: str, name: str) -> Any:
    """One value from the command line, such as `[a, b]`."""
    return _parse(text, lambda line: name, {})


def _without_tabs(text: str, name: str) -> str:
    """YAML forbids most tabs. Replace them with spaces, unless their width would change the nesting."""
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


def _parse(text: str, where: Callable[[int], str], origins: dict[Place, str]) -> Any:
    """YAML as dicts, lists and text.

    `where` names a line for errors, and `origins` gets each value's line.
    """
    count = itertools.count(1)

    def error(node: yaml.Node, message: str) -> SparkEvalError:
        return SparkEvalError(f"{where(node.start_mark.line)}: {message}")

    def plain(node: yaml.Node, place: Place) -> Any:
        if len(place) > MAX_DEPTH:
            raise error(node, _TOO_DEEP)  # An alias inside its own anchor ends here too.
        if next(count) > MAX_VALUES:
            raise error(node, f"there are more than {MAX_VALUES:,} values, counting what aliases repeat.")
        if node.tag not in _PLAIN_TAGS:
            raise error(node, "YAML tags are not supported. Quote a value that starts with '!'.")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else bare(node.value)
        if isinstance(node, yaml.MappingNode):
            return mapping(node, place)
        origins.update(
            {(*place, index): where(item.start_mark.line) for index, item in enumerate(node.value)}
        )
        return [plain(item, (*place, index)) for index, item in enumerate(node.value)]

    def mapping(node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        values: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise error(key, "a key must be a plain name. Quote a value that starts with '{' or '['.")
            inner = (*place, key.value)
            if key.value == "<<" and not key.style:
                for parent in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    if not isinstance(parent, yaml.MappingNode):
                        raise error(key, "'<<' takes an alias of a mapping, or a list of them.")
                    inherited = plain(parent, inner) | inherited
            elif key.value in values:
                raise error(
                    key,
                    f"the key {key.value!r} is repeated (first at {origins[inner]}). Keep one of the two.",
                )
            else:
                origins[inner] = where(key.start_mark.line)
                values[key.value] = plain(item, inner)
        return inherited | values

    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except RecursionError:
        raise SparkEvalError(f"{where(0)}: {_TOO_DEEP}") from None
    except yaml.reader.ReaderError as invalid:
        line = text.count("\n", 0, invalid.position)
        raise SparkEvalError(f"{where(line)}: there is a control character. Save it as plain text.") from None
    except yaml.MarkedYAMLError as invalid:  # Its own message quotes the line, which may hold a password.
        line, context = invalid.problem_mark.line if invalid.problem_mark else 0, invalid.context_mark
        began = (
            f" ({invalid.context} from line {context.line + 1})" if context and context.line != line else ""
        )
        if (
            isinstance(invalid, yaml.composer.ComposerError)
            and context
            and text.split("\n")[line].startswith("---")
        ):
            raise SparkEvalError(
                f"{where(line)}: a second YAML document starts here. Remove the '---'."
            ) from None
        problem = re.sub(r"(?<=alias) .*| '!.*", "", str(invalid.problem))
        raise SparkEvalError(
            f"{where(line)}: this is not valid YAML: {problem}{began}. Check the indentation and "
            "brackets, and put quotes around a value that holds ': ' or starts with a sign."
        ) from None
    return root and plain(root, ())
