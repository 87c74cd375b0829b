"""`Vector`: a model's scores for all classes, as SQL on an array of doubles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import types as T

from spark_eval.columns.source import InputColumn, SourceColumns, not_finite

# Spark is slow to build an array. So up to this size, a built vector has a column for each entry too.
MAX_IN_COLUMNS = 12
# A lambda is slow too. So up to this size, a sum over an array is written out term by term.
_MAX_UNROLLED = 32
_TERMS_IN_A_COLUMN = 8  # With more, Spark's code for one column could be too long to compile.


@dataclass(frozen=True)
class Vector:
    """An array of scores. If it is built from `entries`, Spark prunes the form that is not read."""

    source: SourceColumns
    sql: str
    size: str  # SQL, which is a number if that is known
    entries: tuple[str, ...] = ()  # the columns of the single entries

    @classmethod
    def of_entries(cls, source: SourceColumns, entries: Sequence[str]) -> Vector:
        columns = tuple(map(source.derive, entries))
        array = source.derive(f"array({', '.join(columns)})")
        return cls(source, array, str(len(columns)), columns if 2 <= len(columns) <= MAX_IN_COLUMNS else ())

    @classmethod
    def of_size(cls, source: SourceColumns, size: int, entry_at: Callable[[str], str]) -> Vector:
        """A vector of a known size. `entry_at` maps the SQL of a position to the SQL of that entry."""
        if size <= MAX_IN_COLUMNS:
            return cls.of_entries(source, [entry_at(str(i)) for i in range(size)])
        return cls(
            source, source.derive(f"transform(sequence(0, {size - 1}), i -> {entry_at('i')})"), str(size)
        )

    @property
    def largest(self) -> str:
        return f"greatest({', '.join(self.entries)})" if self.entries else f"array_max({self.sql})"

    @property
    def least(self) -> str:
        return f"least({', '.join(self.entries)})" if self.entries else f"array_min({self.sql})"

    def entry(self, position: int | str) -> str:
        """SQL for one entry, which is null outside the vector."""
        if not self.entries:
            return f"get({self.sql}, {position})"
        if isinstance(position, int) and position < len(self.entries):
            return self.entries[position]
        return f"CASE {position} {' '.join(f'WHEN {i} THEN {x}' for i, x in enumerate(self.entries))} END"

    def first_position_of(self, score: str) -> str:
        if not self.entries:
            return f"(int(array_position({self.sql}, {score})) - 1)"
        return f"CASE {score} {' '.join(f'WHEN {x} THEN {i}' for i, x in enumerate(self.entries))} END"

    def total(self, of_score: Callable[[str], str] = str) -> str:
        by_lambda = f"aggregate({self.sql}, 0D, (total, x) -> total + {of_score('x')})"
        return self._sum(lambda score, _: of_score(score), by_lambda)

    def count(self, condition: Callable[[str, str], str]) -> str:
        """SQL for the number of entries that meet `condition`, which gets the SQL of a score and of its
        position.
        """
        by_lambda = f"size(filter({self.sql}, (x, i) -> {condition('x', 'i')}))"
        return self._sum(lambda score, position: f"int({condition(score, position)})", by_lambda)

    def mapped(self, of_score: Callable[[str], str]) -> Vector:
        if self.size.isdigit() and int(self.size) <= MAX_IN_COLUMNS:
            return Vector.of_entries(self.source, [of_score(self.entry(i)) for i in range(int(self.size))])
        return Vector(
            self.source, self.source.derive(f"transform({self.sql}, x -> {of_score('x')})"), self.size
        )

    def looks_finite(self) -> str:
        """A cheap test on the sum of the entries. Only where it is false need each entry be tested."""
        total = self.source.derive(self._sum(lambda score, _: score, by_lambda="double(NULL)"))
        return self.source.derive(f"NOT ({not_finite(total)})")

    def _sum(self, of_entry: Callable[[str, str], str], by_lambda: str) -> str:
        """The sum of a term on each entry's score and position. `by_lambda` is the same for a long array."""
        is_known = self.size.isdigit()
        count = int(self.size) if is_known else _MAX_UNROLLED
        if count > _MAX_UNROLLED:
            return by_lambda
        terms = [of_entry(self.entry(position), str(position)) for position in range(count)]
        if self.entries:
            return f"({' + '.join(terms)})"
        if not is_known:
            terms = [f"IF({self.size} > {position}, {term}, 0)" for position, term in enumerate(terms)]
        starts = range(0, count, _TERMS_IN_A_COLUMN)
        total = " + ".join(self.source.derive(" + ".join(terms[i : i + _TERMS_IN_A_COLUMN])) for i in starts)
        return f"({total})" if is_known else f"IF({self.size} <= {count}, {total}, {by_lambda})"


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
    def of(cls, logits: Vector) -> Softmax:
        # Subtracting the largest logit prevents overflow.
        largest = logits.source.derive(logits.largest)
        total = logits.source.derive(logits.total(lambda logit: f"exp({logit} - {largest})"))

        def probability(logit: str) -> str:
            return f"try_divide(exp({logit} - {largest}), {total})"

        return cls(logits.mapped(probability), probability)


def sigmoid(logit: str) -> str:
    return f"(1 / (1 + exp(-({logit}))))"
