"""Scores that each row lists by class: a map, or an array of (class, score) structs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types as T

from spark_eval.base.classes import CLASS_FIELDS, SCORE_FIELDS, ClassSpace, as_whole_number
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_CLASSES
from spark_eval.base.values import as_text
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.lists import NumberList
from spark_eval.columns.source import InputColumn, SourceColumns
from spark_eval.columns.vectors import Vector
from spark_eval.spark.columns import is_number, is_text, literal, quoted, wrong_type

_FIRST_ROWS = 100


@dataclass(frozen=True)
class KeyedScores:
    """`keys` and `values` are SQL for two arrays of one size. The keys are text, or else whole numbers."""

    source: SourceColumns
    given: InputColumn
    keys: str
    values: str
    keys_are_text: bool

    @classmethod
    def of(cls, source: SourceColumns, given: InputColumn) -> KeyedScores | None:
        """Wrap a map or an array of pairs. Returns None for a column of another type."""
        kind = given.type
        if isinstance(kind, T.MapType):
            keys, values = f"map_keys({given.sql})", f"map_values({given.sql})"
            key_type, value_type = kind.keyType, kind.valueType
        elif isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.StructType):
            key, value = _class_and_score(given, kind.elementType)
            keys, values = (f"{given.sql}.{quoted(field.name)}" for field in (key, value))
            key_type, value_type = key.dataType, value.dataType
        else:
            return None
        if not (is_number(value_type) and _can_be_class(key_type)):
            raise wrong_type(given.field, given.role, "from a class to a number")
        are_text = not isinstance(key_type, T.IntegralType)
        keys = f"CAST({keys} AS ARRAY<{'STRING' if are_text else 'BIGINT'}>)"
        return cls(source, given, keys, f"CAST({values} AS ARRAY<DOUBLE>)", are_text)

    def expected_keys(self, classes: Sequence[Any] | None) -> list[Any] | None:
        """The keys that an earlier scan found, or else those that the user's `classes` imply."""
        if self._topic in self.source.learned:
            return list(self.source.learned[self._topic])
        if classes is None:
            return None
        if self.keys_are_text:
            return [as_text(value) for value in classes]
        numbers = [as_whole_number(value) for value in classes]
        return list(range(len(classes))) if None in numbers else numbers

    def keys_of_first_rows(self) -> list[Any]:
        """The keys that most of the first rows have, in their order. The scan then tests them on all rows."""
        rows = self.source.select().selectExpr(f"slice({self.keys}, 1, {MAX_CLASSES + 1})")
        listed = (key for (keys,) in rows.limit(_FIRST_ROWS).collect() for key in keys or ())
        common = _common_keys(Counter(key for key in listed if key is not None))
        return common if 2 <= len(common) <= MAX_CLASSES else list(self._count_of_each_key())

    def vector(self, keys: Sequence[Any], usual_order: Sequence[Any], space: ClassSpace | None) -> Vector:
        """The scores in the order of `keys`. A row that lists them in `usual_order` needs no sort.

        `space` is given if the call named no classes, so that they must be found among the keys.
        """
        source, in_order = self.source, sorted(keys)
        usual = usual_order if sorted(usual_order) == in_order else in_order
        listed, values = source.derive(self.keys), source.derive(self.values)
        is_usual = source.derive(f"{listed} = {_array(usual)}")
        pairs = source.derive(f"IF({is_usual}, NULL, sort_array(arrays_zip({listed}, {values})))")
        ordered = source.derive(f"{pairs}.{values}")
        fits = source.derive(f"coalesce({is_usual} OR {pairs}.{listed} = {_array(in_order)}, false)")
        in_usual, in_sorted = _entry_at(values, usual, keys), _entry_at(ordered, in_order, keys)
        vector = Vector.of_size(source, len(keys), lambda i: f"IF({is_usual}, {in_usual(i)}, {in_sorted(i)})")
        missing = NumberList(source, values, f"array_size({values})").missing
        self._check(keys, listed, fits, f"NOT {vector.looks_finite()} AND {missing}")
        if self._topic not in source.learned:
            source.assumptions.append(self._has_these_keys(keys, listed, fits, space))
        return vector

    @property
    def _topic(self) -> tuple[str, str]:
        return ("keys", self.given.name)

    def _check(self, keys: Sequence[Any], listed: str, fits: str, missing: str) -> None:
        source, given, known = self.source, self.given, listing(keys)
        source.check_present(given, "score", missing)
        fix = "Give every row one score for each class. The best class alone goes in predictions=."
        for condition, problem in (
            (f"size(array_distinct({listed})) < size({listed})", "has two entries for one class"),
            (f"size(array_except({_array(keys)}, {listed})) > 0", f"lacks a score for one of {known}"),
            ("true", f"has a score for a class other than {known}"),
        ):
            source.check_shape(given, "score", f"NOT {fits} AND {condition}", problem, fix)

    def _has_these_keys(
        self, keys: Sequence[Any], listed: str, fits: str, space: ClassSpace | None
    ) -> Assumption:
        """The assumption that `keys` are the keys of all rows."""
        # A key of the first rows may be one that the other rows lack.
        surplus = f"array_except({listed}, {_array(keys)})" if space is None else listed
        differs = f"NOT {fits} AND size({surplus}) > 0"

        def true_keys(evidence: ScanFacts) -> list[Any] | None:
            if not evidence.largest(differs):
                return None
            counts = self._count_of_each_key()
            actual_keys = list(counts) if space is None else _without_rare_keys(counts, space, evidence)
            return None if set(actual_keys) == set(keys) else actual_keys

        return Assumption(self._topic, true_keys, largest=[differs])

    def _count_of_each_key(self) -> dict[Any, int]:
        keys = self.source.select().selectExpr(f"explode({self.keys}) AS entry").dropna()
        counts = keys.groupBy("entry").count().limit(MAX_CLASSES + 1).collect()
        count_by_key = dict(sorted((key, count) for key, count in counts))
        if len(count_by_key) > MAX_CLASSES:
            raise SparkEvalError(
                f"{self.given} has scores for more than {MAX_CLASSES:,} classes, which is the limit. "
                "Check that it is the right column."
            )
        if not count_by_key:
            raise SparkEvalError(f"{self.given} holds no score in any row. Check the table and any filter.")
        return count_by_key


def _common_keys(counts: Mapping[Any, int]) -> list[Any]:
    """The keys that occur at least half as often as the most common one."""
    most = max(counts.values(), default=0)
    return [key for key, count in counts.items() if 2 * count >= most]


def _without_rare_keys(counts: Mapping[Any, int], space: ClassSpace, evidence: ScanFacts) -> list[Any]:
    """Leave out keys that most rows lack and that are no row's label. The rows that have them are then
    invalid.
    """
    labels, usual = set(evidence.values_of("label")), set(_common_keys(counts))
    kept = [key for key in counts if key in usual or space.find(key) in labels]
    return kept if len(kept) > 1 else list(counts)


def _array(keys: Sequence[Any]) -> str:
    return f"array({', '.join(map(literal, keys))})"


def _entry_at(values: str, their_keys: Sequence[Any], keys: Sequence[Any]) -> Callable[[str], str]:
    place = {key: position for position, key in enumerate(their_keys)}
    places = f"array({', '.join(str(place[key]) for key in keys)})"
    return lambda i: f"get({values}, get({places}, {i}))"


def _can_be_class(kind: T.DataType) -> bool:
    return is_text(kind) or is_number(kind) or isinstance(kind, T.BooleanType)


def _class_and_score(given: InputColumn, pair: T.StructType) -> tuple[T.StructField, T.StructField]:
    key, score = key_and_value(pair, CLASS_FIELDS, SCORE_FIELDS)
    if score is None or key is None:
        fix = "Name its fields label and score."
        raise wrong_type(given.field, given.role, "an array of (class, score) pairs", fix)
    return key, score


def key_and_value(
    pair: T.StructType, key_names: Sequence[str], value_names: Sequence[str]
) -> tuple[T.StructField | None, T.StructField | None]:
    """Find a pair's key field and value field: by their types, or else by these lower-case names."""
    numbers = [field for field in pair if is_number(field.dataType) and field.name.lower() not in key_names]
    fractions = [field for field in numbers if isinstance(field.dataType, T.FractionalType)]
    value = _single_match(fractions or numbers, value_names)
    return _single_match([field for field in pair if field is not value], key_names), value


def _single_match(fields: list[T.StructField], names: Sequence[str]) -> T.StructField | None:
    matches = fields if len(fields) == 1 else [field for field in fields if field.name.lower() in names]
    return matches[0] if len(matches) == 1 else None
