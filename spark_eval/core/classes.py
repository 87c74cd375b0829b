"""What a class is. Labels and predictions are compared all as whole numbers, or all as text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.limits import MOST_CLASSES
from spark_eval.core.values import as_number, as_text

Class = int | str
UNKNOWN = "__unknown"
"""The class that a StringIndexer with handleInvalid="keep" adds for values that it has not seen."""
# What a pair of a class and its score may call its two fields.
CLASS_FIELDS = ("label", "class", "category", "name", "key")
SCORE_FIELDS = ("score", "prob", "probability", "proba", "confidence", "logit", "value")


class UntypedText(str):
    """A value from a config or a flag, where 1 and "1" are the same."""


@dataclass(frozen=True)
class ClassSpace:
    is_text: bool
    is_boolean: bool = False  # numbers that read as true and false
    is_padded: bool = False  # the label is a char(n), whose trailing spaces mean nothing
    index_names: tuple[str, ...] = ()  # what Spark ML says that the label's indices stand for
    holds_indices: bool = False  # whether the classes are those indices, and not their names
    respelled: dict[str, str] = field(default_factory=dict)  # other spellings of the labels' classes

    def of(self, value: Any, keyword: str) -> Class:
        """The class that a user's value names."""
        found = self.find(value)
        if found is None:
            known = f"indices of {listing(self.index_names)}" if self.holds_indices else "whole numbers"
            raise SparkEvalError(f"{keyword} names the class {value!r}, but the labels are {known}.")
        return found

    def find(self, value: Any) -> Class | None:
        """As `of`, but None for a value that no label could be."""
        text, number = as_text(value), as_whole_number(value)
        if not self.is_text:
            is_name = number is None and self.holds_indices and text in self.index_names
            return self.index_names.index(text) if is_name else number
        if text not in self.index_names and number is not None and 0 <= number < len(self.index_names):
            return self.index_names[number]
        text = text.rstrip(" ") if self.is_padded else text
        return self.respelled.get(text, text)

    def positive(self, value: Any) -> Class:
        """As `of`, but Python's own text is a name before it is an index."""
        is_text = isinstance(value, str) and not isinstance(value, UntypedText)
        if is_text and self.holds_indices and value in self.index_names:
            return self.index_names.index(value)
        return self.of(value, "positive")

    def text(self, value: Class) -> str:
        return as_text(bool(value) if self.is_boolean and value in (0, 1) else value)

    def shown(self, value: Class) -> str:
        """For a message: quoted, and an index with its name."""
        text, names = self.text(value), self.names_of_indices
        return with_name(text, names) if text in names else repr(text)

    def listed(self, values: Sequence[Any], keyword: str) -> list[Class]:
        if len(values) > MOST_CLASSES:
            raise SparkEvalError(f"{keyword} has {len(values):,} entries; the limit is {MOST_CLASSES:,}.")
        classes = [self.of(value, keyword) for value in values]
        if len(set(classes)) < max(len(classes), 2):
            raise SparkEvalError(
                f"{keyword} must name two classes or more, each once, not {listing(values)}."
            )
        return classes

    @property
    def names_of_indices(self) -> dict[str, str]:
        """For classes that are indices: the name of each that has another, by its text in the tables."""
        named = enumerate(self.index_names if self.holds_indices else ())
        return {str(index): name for index, name in named if as_number(name) != index}


def with_name(text: str, names: Mapping[str, str]) -> str:
    """A class for a reader: an index with its name beside it."""
    return f"{text} ({names[text]})" if text in names else text


def as_whole_number(value: Any) -> int | None:
    number = as_number(value)
    if number is None or not -(2**63) < number < 2**63 or number != int(number):
        return None
    return int(number)


def words_among(values: Iterable[Any]) -> list[Any]:
    """Those that stand for no number."""
    return [value for value in values if as_number(value) is None]


def respelled_numbers(complete_lists: Sequence[Sequence[str]], others: Iterable[str]) -> dict[str, str]:
    """For each text that spells a number in a second way, such as "1.0" beside "1", the first way.

    Two spellings within one complete list, such as the labels, are two classes, and stay as they are.
    """
    spellings: dict[Decimal | None, list[str]] = {}
    two_classes: set[Decimal | None] = {None}
    for texts in complete_lists:
        numbers: set[Decimal | None] = set()
        for text in dict.fromkeys(texts):
            number = as_number(text)
            (two_classes if number in numbers else numbers).add(number)
            spellings.setdefault(number, []).append(text)
    for text in others:
        spellings.setdefault(as_number(text), []).append(text)
    same = [texts for number, texts in spellings.items() if number not in two_classes]
    return {text: texts[0] for texts in same for text in texts if text != texts[0]}
