"""Class labels.

In one evaluation, labels and predictions are compared either all as integers or all as text.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_CLASSES
from spark_eval.base.values import as_number, as_text

Class = int | str
UNKNOWN = "__unknown"
"""The class that a StringIndexer with handleInvalid="keep" adds for values that it has not seen."""
# The names that the two fields of a (class, score) struct may have.
CLASS_FIELDS = ("label", "class", "category", "name", "key")
SCORE_FIELDS = ("score", "prob", "probability", "proba", "confidence", "logit", "value")


@dataclass(frozen=True)
class ClassSpace:
    """Maps the values that users write, such as True, "1" or "cat", to the classes of an evaluation."""

    is_text: bool
    is_boolean: bool = False  # the classes are 0 and 1, and are shown as false and true
    is_padded: bool = False  # the label is a char(n), whose trailing spaces mean nothing
    index_names: tuple[str, ...] = ()  # the class names in the label's Spark ML metadata
    holds_indices: bool = False  # the classes are positions in `index_names`
    respelled: dict[str, str] = field(default_factory=dict)  # maps "1.0" to "1", say, if the labels have "1"

    @classmethod
    def of_numeric_names(cls, names: Sequence[str]) -> ClassSpace | None:
        """For a label that Spark ML indexed: the space of its names, if any of them is a number.

        A number could then mean a name or an index. It always means the name.
        """
        known = [name for name in names if name != UNKNOWN]
        if words_among(known) == known:
            return None
        numbers = [as_whole_number(name) for name in known]
        are_whole = None not in numbers and len(set(numbers)) == len(names)  # The class UNKNOWN needs text.
        return cls(not are_whole, set(names) == {"true", "false"}, index_names=tuple(names))

    def of(self, value: Any, keyword: str) -> Class:
        """The class that a user's value refers to. `keyword` is the argument to blame in the error."""
        class_ = self.find(value)
        if class_ is None:
            known = f"indices of {listing(self.index_names)}" if self.holds_indices else "whole numbers"
            raise SparkEvalError(f"{keyword} names the class {value!r}, but the labels are {known}.")
        return class_

    def find(self, value: Any) -> Class | None:
        """Like `of`, but returns None for a value that no label could have."""
        text, number = as_text(value), as_whole_number(value)
        if not self.is_text:
            is_name = number is None and self.holds_indices and text in self.index_names
            return self.index_names.index(text) if is_name else number
        names = list(self.index_names)
        if number is not None and 0 <= number < len(names) and words_among(names) == names:
            return names[number]
        text = text.rstrip(" ") if self.is_padded else text
        return self.respelled.get(text, text)

    @property
    def classes_of_indices(self) -> list[Class]:
        """The class that each index of the label stands for."""
        return [self.of(name, "label") for name in self.index_names]

    def text(self, value: Class) -> str:
        """The class as the result tables spell it."""
        return as_text(bool(value) if self.is_boolean and value in (0, 1) else value)

    def shown(self, value: Class) -> str:
        """The class for a message: in quotes, or as an index with its name."""
        text, names = self.text(value), self.names_of_indices
        return with_name(text, names) if text in names else repr(text)

    def listed(self, values: Sequence[Any], keyword: str) -> list[Class]:
        """The classes of a user's list, which must have at least two, and no repeats."""
        if len(values) > MAX_CLASSES:
            raise SparkEvalError(f"{keyword} has {len(values):,} entries; the limit is {MAX_CLASSES:,}.")
        classes = [self.of(value, keyword) for value in values]
        if len(set(classes)) < max(len(classes), 2):
            raise SparkEvalError(
                f"{keyword} must name two classes or more, each once, not {listing(values)}."
            )
        return classes

    @property
    def names_of_indices(self) -> dict[str, str]:
        """If the classes are Spark ML indices, each index (as text) with its name, where the two differ."""
        named = enumerate(self.index_names if self.holds_indices else ())
        return {str(index): name for index, name in named if as_number(name) != index}


def with_name(text: str, names: Mapping[str, str]) -> str:
    """ "1 (cat)" for an index that has a name, and otherwise the text itself."""
    return f"{text} ({names[text]})" if text in names else text


def as_whole_number(value: Any) -> int | None:
    number = as_number(value)
    if number is None or not -(2**63) < number < 2**63 or number != int(number):
        return None
    return int(number)


def words_among(values: Iterable[Any]) -> list[Any]:
    """The values that cannot be read as numbers."""
    return [value for value in values if as_number(value) is None]


def respelled_numbers(complete_lists: Sequence[Sequence[str]], others: Iterable[str]) -> dict[str, str]:
    """Map each later spelling of a number to its first spelling, such as "1.0" to "1".

    Two spellings within one of the `complete_lists`, such as the labels, are different classes and are not
    mapped.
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
