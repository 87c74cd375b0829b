"""A score for each class, in the one form that the engine knows: an array of doubles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from spark_eval.tasks.base.inputs import SourceColumns, not_finite

# Spark is fastest on plain numbers. So up to this size, each entry is also a column of its own.
MOST_SPELLED_OUT = 12


@dataclass(frozen=True)
class Vector:
    """Spark computes only those of its derived columns that a pass reads."""

    sql: str
    size: str  # SQL, which is a number if that is known
    entries: tuple[str, ...] = ()  # those that are spelled out
    is_built: bool = False  # from its entries, which are then cheaper to read than the array

    @classmethod
    def of_entries(cls, source: SourceColumns, entries: Sequence[str]) -> Vector:
        columns = tuple(map(source.derive, entries))
        array = source.derive(f"array({', '.join(columns)})")
        size = len(columns)
        return cls(array, str(size), columns, is_built=True) if _is_short(size) else cls(array, str(size))

    @classmethod
    def of_size(cls, source: SourceColumns, size: int, entry_at: Callable[[str], str]) -> Vector:
        """`entry_at` gives the SQL of an entry from that of its position."""
        if _is_short(size):
            return cls.of_entries(source, [entry_at(str(i)) for i in range(size)])
        return cls(source.derive(f"transform(sequence(0, {size - 1}), i -> {entry_at('i')})"), str(size))

    @classmethod
    def of_array(cls, source: SourceColumns, sql: str, size: int | str) -> Vector:
        """If the size is SQL, the first entries are spelled out all the same, and serve the short rows."""
        count = MOST_SPELLED_OUT if isinstance(size, str) else size if _is_short(size) else 0
        return cls(sql, str(size), tuple(source.derive(f"get({sql}, {i})") for i in range(count)))

    @property
    def largest(self) -> str:
        return self._either(f"greatest({', '.join(self.entries)})", f"array_max({self.sql})")

    @property
    def least(self) -> str:
        return self._either(f"least({', '.join(self.entries)})", f"array_min({self.sql})")

    def entry(self, position: int | str) -> str:
        """Null beyond its ends."""
        if isinstance(position, int) and position < len(self.entries):
            return self.entries[position]
        if not self.is_built:
            return f"get({self.sql}, {position})"
        return f"CASE {position} {' '.join(f'WHEN {i} THEN {x}' for i, x in enumerate(self.entries))} END"

    def first_position_of(self, score: str) -> str:
        cases = " ".join(f"WHEN {x} THEN {i}" for i, x in enumerate(self.entries))
        return self._either(f"CASE {score} {cases} END", f"(int(array_position({self.sql}, {score})) - 1)")

    def total(self, of_score: Callable[[str], str] = str) -> str:
        in_array = f"aggregate({self.sql}, 0D, (total, x) -> total + {of_score('x')})"
        return self._either(self._sum(map(of_score, self.entries)), in_array)

    def count(self, condition: Callable[[str, str], str]) -> str:
        """`condition` gets the SQL of an entry's score, and of its position."""
        holds = (f"int({condition(x, str(i))})" for i, x in enumerate(self.entries))
        return self._either(self._sum(holds), f"size(filter({self.sql}, (x, i) -> {condition('x', 'i')}))")

    def mapped(self, source: SourceColumns, of_score: Callable[[str], str]) -> Vector:
        if self._is_spelled_out:
            return Vector.of_entries(source, list(map(of_score, self.entries)))
        return Vector(source.derive(f"transform({self.sql}, x -> {of_score('x')})"), self.size)

    def looks_finite(self, source: SourceColumns) -> str:
        """A quick test that spares most rows the one of each entry. Where it is false, that one decides."""
        if not self.entries:
            return "false"
        total = source.derive(self._sum(self.entries))
        return source.derive(
            f"coalesce({self.size} <= {len(self.entries)}, false) AND NOT ({not_finite(total)})"
        )

    @property
    def _is_spelled_out(self) -> bool:
        return self.size == str(len(self.entries))

    def _either(self, of_entries: str, of_array: str) -> str:
        if len(self.entries) < 2:
            return of_array
        if self._is_spelled_out:
            return of_entries
        return f"IF({self.size} <= {len(self.entries)}, {of_entries}, {of_array})"

    def _sum(self, terms: Iterable[str]) -> str:
        if not self._is_spelled_out:
            terms = [f"IF({self.size} > {position}, {term}, 0)" for position, term in enumerate(terms)]
        return f"({' + '.join(terms)})"


def _is_short(size: int) -> bool:
    return size <= MOST_SPELLED_OUT
