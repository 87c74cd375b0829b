"""`Vector`: a model's scores for all classes, as SQL on an array of doubles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pyspark.sql import types as T

from spark_eval.columns.source import InputColumn, SourceColumns, not_finite

# Spark is faster on plain numbers than on arrays. So up to this size, each entry also gets a column.
MAX_UNROLLED = 12


@dataclass(frozen=True)
class Vector:
    """An array of scores, and for a short one a column for each entry. Spark prunes the form that is not
    read.
    """

    sql: str
    size: str  # SQL, which is a number if that is known
    entries: tuple[str, ...] = ()  # the columns of the single entries
    is_built: bool = False  # whether the array is built from `entries`, which are then cheaper to read

    @classmethod
    def of_entries(cls, source: SourceColumns, entries: Sequence[str]) -> Vector:
        columns = tuple(map(source.derive, entries))
        array = source.derive(f"array({', '.join(columns)})")
        size = len(columns)
        return cls(array, str(size), columns, is_built=True) if _is_short(size) else cls(array, str(size))

    @classmethod
    def of_size(cls, source: SourceColumns, size: int, entry_at: Callable[[str], str]) -> Vector:
        """A vector of a known size. `entry_at` maps the SQL of a position to the SQL of that entry."""
        if _is_short(size):
            return cls.of_entries(source, [entry_at(str(i)) for i in range(size)])
        return cls(source.derive(f"transform(sequence(0, {size - 1}), i -> {entry_at('i')})"), str(size))

    @classmethod
    def of_array(cls, source: SourceColumns, sql: str, size: int | str) -> Vector:
        """Wrap an array column. If its size is unknown, the first entries get columns, which serve the short
        rows.
        """
        count = MAX_UNROLLED if isinstance(size, str) else size if _is_short(size) else 0
        return cls(sql, str(size), tuple(source.derive(f"get({sql}, {i})") for i in range(count)))

    @property
    def largest(self) -> str:
        return self._entries_or_array(f"greatest({', '.join(self.entries)})", f"array_max({self.sql})")

    @property
    def least(self) -> str:
        return self._entries_or_array(f"least({', '.join(self.entries)})", f"array_min({self.sql})")

    def entry(self, position: int | str) -> str:
        """SQL for one entry, which is null outside the vector."""
        if isinstance(position, int) and position < len(self.entries):
            return self.entries[position]
        if not self.is_built:
            return f"get({self.sql}, {position})"
        return f"CASE {position} {' '.join(f'WHEN {i} THEN {x}' for i, x in enumerate(self.entries))} END"

    def first_position_of(self, score: str) -> str:
        cases = " ".join(f"WHEN {x} THEN {i}" for i, x in enumerate(self.entries))
        return self._entries_or_array(
            f"CASE {score} {cases} END", f"(int(array_position({self.sql}, {score})) - 1)"
        )

    def total(self, of_score: Callable[[str], str] = str) -> str:
        in_array = f"aggregate({self.sql}, 0D, (total, x) -> total + {of_score('x')})"
        return self._entries_or_array(self._sum(map(of_score, self.entries)), in_array)

    def count(self, condition: Callable[[str, str], str]) -> str:
        """SQL for the number of entries that meet `condition`, which gets the SQL of a score and of its
        position.
        """
        holds = (f"int({condition(x, str(i))})" for i, x in enumerate(self.entries))
        return self._entries_or_array(
            self._sum(holds), f"size(filter({self.sql}, (x, i) -> {condition('x', 'i')}))"
        )

    def mapped(self, source: SourceColumns, of_score: Callable[[str], str]) -> Vector:
        if self._is_unrolled:
            return Vector.of_entries(source, list(map(of_score, self.entries)))
        return Vector(source.derive(f"transform({self.sql}, x -> {of_score('x')})"), self.size)

    def looks_finite(self, source: SourceColumns) -> str:
        """A cheap test on the sum of the entries. Only where it is false need each entry be tested."""
        if not self.entries:
            return "false"
        total = source.derive(self._sum(self.entries))
        return source.derive(
            f"coalesce({self.size} <= {len(self.entries)}, false) AND NOT ({not_finite(total)})"
        )

    @property
    def _is_unrolled(self) -> bool:
        return self.size == str(len(self.entries))

    def _entries_or_array(self, of_entries: str, of_array: str) -> str:
        """Choose the SQL on single entries where the vector is short enough, and else that on the array."""
        if len(self.entries) < 2:
            return of_array
        if self._is_unrolled:
            return of_entries
        return f"IF({self.size} <= {len(self.entries)}, {of_entries}, {of_array})"

    def _sum(self, terms: Iterable[str]) -> str:
        if not self._is_unrolled:
            terms = [f"IF({self.size} > {position}, {term}, 0)" for position, term in enumerate(terms)]
        return f"({' + '.join(terms)})"


def _is_short(size: int) -> bool:
    return size <= MAX_UNROLLED


def has_single_precision(given: InputColumn) -> bool:
    """Whether a column's numbers are all float32, however they are nested."""

    def holds_floats(kind: T.DataType) -> bool:
        if isinstance(kind, T.StructType):
            return any(holds_floats(field.dataType) for field in kind)
        inner = getattr(kind, "elementType", None) or getattr(kind, "valueType", None)
        return isinstance(kind, T.FloatType) if inner is None else holds_floats(inner)

    return all(holds_floats(part.type) for part in given.parts or [given])


@dataclass(frozen=True)
class Softmax:
    """The softmax of a vector of logits."""

    vector: Vector  # of the probabilities
    probability: Callable[[str], str]  # from one logit's SQL

    @classmethod
    def of(cls, source: SourceColumns, logits: Vector) -> Softmax:
        # Subtracting the largest logit prevents overflow.
        largest = source.derive(logits.largest)
        total = source.derive(logits.total(lambda logit: f"exp({logit} - {largest})"))

        def probability(logit: str) -> str:
            return f"try_divide(exp({logit} - {largest}), {total})"

        return cls(logits.mapped(source, probability), probability)


def sigmoid(logit: str) -> str:
    return f"(1 / (1 + exp(-({logit}))))"
