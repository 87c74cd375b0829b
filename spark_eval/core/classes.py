"""What a class is. Labels and predictions are compared all as whole numbers, or all as text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.limits import MOST_CLASSES
from spark_eval.core.values import as_number, as_text

Class = int | str


@dataclass(frozen=True)
class ClassSpace:
    is_text: bool
    is_boolean: bool = False  # numbers that read as true and false

    def of(self, value: Any, keyword: str) -> Class:
        """The class that a user's value names."""
        if self.is_text:
            return as_text(value)
        number = as_number(value)
        if number is None or abs(number) >= 2**63 or number != int(number):
            raise SparkEvalError(f"{keyword} names the class {value!r}, but the labels are whole numbers.")
        return int(number)

    def text(self, value: Class) -> str:
        return as_text(bool(value) if self.is_boolean and value in (0, 1) else value)

    def listed(self, values: Sequence[Any], keyword: str) -> list[Class]:
        if len(values) > MOST_CLASSES:
            raise SparkEvalError(f"{keyword} has {len(values):,} entries; the limit is {MOST_CLASSES:,}.")
        classes = [self.of(value, keyword) for value in values]
        if len(set(classes)) < max(len(classes), 2):
            raise SparkEvalError(
                f"{keyword} must name two classes or more, each once, not {listing(values)}."
            )
        return classes
