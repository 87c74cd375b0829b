"""A score for each class, in the one form that the engine knows: an array of doubles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from spark_eval.tasks.base.inputs import SourceColumns

# Spark interprets a lambda, and compiles all else. So up to this size, SQL spells out every entry.
MOST_SPELLED_OUT = 20

OfEntry = Callable[[str, str], str]
"""From the SQL of an entry's score and of its position, the SQL of some value."""


@dataclass(frozen=True)
class Vector:
    sql: str  # a derived column
    known_size: int | None = None

    @property
    def size(self) -> str:
        return f"size({self.sql})" if self.known_size is None else str(self.known_size)

    def entry(self, position: int | str) -> str:
        return f"get({self.sql}, {position})"

    def total(self, of_score: Callable[[str], str]) -> str:
        if is_short(self.known_size):
            return f"({' + '.join(of_score(self.entry(i)) for i in range(self.known_size or 0))})"
        return f"aggregate({self.sql}, 0D, (total, x) -> total + {of_score('x')})"

    def count(self, condition: OfEntry) -> str:
        if is_short(self.known_size):
            holds = (condition(self.entry(i), str(i)) for i in range(self.known_size or 0))
            return f"({' + '.join(f'int({one})' for one in holds)})"
        return f"size(filter({self.sql}, (x, i) -> {condition('x', 'i')}))"

    def mapped(self, source: SourceColumns, of_score: Callable[[str], str]) -> Vector:
        if self.known_size is None:
            return Vector(source.derive(f"transform({self.sql}, x -> {of_score('x')})"))
        return vector_of(source, self.known_size, lambda position: of_score(self.entry(position)))


def is_short(size: int | None) -> bool:
    return size is not None and size <= MOST_SPELLED_OUT


def vector_of(source: SourceColumns, size: int, entry_at: Callable[[str], str]) -> Vector:
    return Vector(source.derive(array_sql(size, entry_at)), size)


def array_sql(size: int, entry_at: Callable[[str], str]) -> str:
    """`entry_at` gives the SQL of an entry from that of its position."""
    if is_short(size):
        return f"array({', '.join(entry_at(str(i)) for i in range(size))})"
    return f"transform(sequence(0, {size - 1}), i -> {entry_at('i')})"
