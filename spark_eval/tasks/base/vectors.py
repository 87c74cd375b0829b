"""A score for each class, in the one form that the engine knows: an array of doubles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spark_eval.tasks.base.inputs import SourceColumns, not_finite

# Spark is fastest on plain numbers. So up to this size, each entry is also a column of its own.
MOST_SPELLED_OUT = 20


@dataclass(frozen=True)
class Vector:
    """Spark computes only those of its derived columns that a pass reads."""

    sql: str
    known_size: int | None = None
    entries: tuple[str, ...] = ()  # if it is spelled out

    @classmethod
    def of_entries(cls, source: SourceColumns, entries: Sequence[str]) -> Vector:
        columns = tuple(map(source.derive, entries))
        array = source.derive(f"array({', '.join(columns)})")
        return cls(array, len(columns), columns if is_short(len(columns)) else ())

    @classmethod
    def of_size(cls, source: SourceColumns, size: int, entry_at: Callable[[str], str]) -> Vector:
        """`entry_at` gives the SQL of an entry from that of its position."""
        if is_short(size):
            return cls.of_entries(source, [entry_at(str(i)) for i in range(size)])
        return cls(source.derive(f"transform(sequence(0, {size - 1}), i -> {entry_at('i')})"), size)

    @property
    def size(self) -> str:
        return f"size({self.sql})" if self.known_size is None else str(self.known_size)

    @property
    def largest(self) -> str:
        return f"greatest({', '.join(self.entries)})" if len(self.entries) > 1 else f"array_max({self.sql})"

    @property
    def least(self) -> str:
        return f"least({', '.join(self.entries)})" if len(self.entries) > 1 else f"array_min({self.sql})"

    def entry(self, position: int | str) -> str:
        """Null beyond its ends."""
        if not self.entries:
            return f"get({self.sql}, {position})"
        if isinstance(position, int):
            return self.entries[position]
        return f"CASE {position} {' '.join(f'WHEN {i} THEN {x}' for i, x in enumerate(self.entries))} END"

    def first_position_of(self, score: str) -> str:
        if not self.entries:
            return f"(int(array_position({self.sql}, {score})) - 1)"
        return f"CASE {score} {' '.join(f'WHEN {x} THEN {i}' for i, x in enumerate(self.entries))} END"

    def total(self, of_score: Callable[[str], str] = str) -> str:
        if self.entries:
            return f"({' + '.join(map(of_score, self.entries))})"
        return f"aggregate({self.sql}, 0D, (total, x) -> total + {of_score('x')})"

    def count(self, condition: Callable[[str, str], str]) -> str:
        """`condition` gets the SQL of an entry's score, and of its position."""
        if self.entries:
            return f"({' + '.join(f'int({condition(x, str(i))})' for i, x in enumerate(self.entries))})"
        return f"size(filter({self.sql}, (x, i) -> {condition('x', 'i')}))"

    def mapped(self, source: SourceColumns, of_score: Callable[[str], str]) -> Vector:
        if self.entries:
            return Vector.of_entries(source, list(map(of_score, self.entries)))
        return Vector(source.derive(f"transform({self.sql}, x -> {of_score('x')})"), self.known_size)

    def looks_finite(self, source: SourceColumns) -> str:
        """A quick test that spares most rows the one of each entry. Where it is false, that one decides."""
        return source.derive(f"NOT ({not_finite(source.derive(self.total()))})") if self.entries else "false"


def is_short(size: int) -> bool:
    return size <= MOST_SPELLED_OUT
