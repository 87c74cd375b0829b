"""Flags and --set, laid over the config file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from spark_eval.cli.config.document import Bare, Document, parse_value
from spark_eval.core.errors import SparkEvalError

_STRUCTURED = re.compile(r"""\[.*\]|\{.*\}|"[^"]*"|'[^']*'""", re.DOTALL)
_STEP = r"""(?:"([^"]*)"|'([^']*)'|([^.="']+))"""
_ASSIGNMENT = re.compile(rf"(?P<key>{_STEP}(?:\.{_STEP})*)=(?P<value>.*)", re.DOTALL)
# The keys of these mappings hold dots of their own, as in fs.s3a.endpoint.
_FLAT = ("options", "tags")
_RIVALS = [{"path", "table"}, {"maximize", "minimize"}, {"parts", "folds"}]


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
        # A model's null threshold means something of its own.
        if self.value is None and name in values and sections[-1:] != ["threshold"]:
            del values[name]
            return
        values[name] = self.value
        document.origins[self.place] = self.origin

    def displace_rivals(self, document: Document) -> None:
        """Remove what the file says in place of this, as --minimize stands in for its `maximize`."""
        section = document.values.get(self.place[0])
        if len(self.place) == 2 and self.place[0] != "output" and self.value and isinstance(section, dict):
            for rival in next((names for names in _RIVALS if self.place[1] in names), ()):
                section.pop(rival, None)


def apply_overrides(document: Document, overrides: list[Override]) -> None:
    for override in overrides:
        override.displace_rivals(document)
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
    """YAML if it is all in brackets, braces or quotes. Anything else is taken as typed."""
    if _STRUCTURED.fullmatch(word):
        return parse_value(word, origin)
    return None if word == "null" else Bare(word)
