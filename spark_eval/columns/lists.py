"""Columns that hold a list in each row: arrays, and Spark ML vectors, also as the structs that files hold."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.source import INFINITY, InputColumn, SourceColumns
from spark_eval.columns.vectors import MAX_IN_COLUMNS, Vector
from spark_eval.spark.columns import is_number, is_stored_vector, is_vector, literal


@dataclass(frozen=True)
class NumberList:
    """SQL for the parts of a list of numbers. Of a sparse vector, `values` has only those at `indices`."""

    source: SourceColumns
    values: str
    size: str
    indices: str | None = None  # null in a dense row

    @classmethod
    def of(cls, source: SourceColumns, given: InputColumn) -> NumberList | None:
        """Wrap an array of numbers or a vector. Returns None for a column of another type."""
        if isinstance(given.type, T.ArrayType):
            if not _holds_numbers(given.type.elementType):
                return None
            values = source.derive(f"CAST({given.sql} AS ARRAY<DOUBLE>)")
            return cls(source, values, f"array_size({values})")
        if not given.is_list:
            return None
        # JSON leaves out what is null, and does not know the type of a list that is always empty.
        values = source.derive(f"try_cast({given.sql}.`values` AS ARRAY<DOUBLE>)")
        if not (is_vector(given.type) or is_stored_vector(given.type, "size", "indices")):
            return cls(source, values, f"array_size({values})")
        is_sparse = f"{given.sql}.type = 0"
        indices = source.derive(f"IF({is_sparse}, try_cast({given.sql}.indices AS ARRAY<INT>), NULL)")
        size = f"IF({is_sparse}, try_cast({given.sql}.size AS INT), array_size({values}))"
        return cls(source, values, size, indices)

    @property
    def size_unless_empty(self) -> str:
        return self.source.derive(f"IF({self.size} > 0, {self.size}, NULL)")

    @property
    def missing(self) -> str:
        """SQL for a list that is null or empty, or holds a null, NaN or infinite value."""
        # array_contains is null if the array holds a null, and array_max is NaN if it holds a NaN.
        largest = f"coalesce(array_max({self.values}), 0D)"
        is_finite = f"{largest} < {INFINITY} AND NOT array_contains({self.values}, -{INFINITY})"
        return f"NOT coalesce({self.size} > 0 AND {is_finite}, false)"

    @property
    def hot_position(self) -> str:
        """SQL for the position of the 1 in a one-hot row; null in any other row."""
        hot_index = f"int(array_position({self.values}, 1D)) - 1"
        is_one_hot = f"{hot_index} >= 0 AND size(array_remove({self.values}, 0D)) = 1"
        position = (
            hot_index if self.indices is None else f"coalesce(get({self.indices}, {hot_index}), {hot_index})"
        )
        return f"IF({is_one_hot}, {position}, NULL)"

    def entry(self, position: int | str) -> str:
        dense = f"get({self.values}, {position})"
        if self.indices is None:
            return dense
        place = f"int(array_position({self.indices}, {position}))"
        stored = f"IF({place} > 0, get({self.values}, {place} - 1), 0D)"
        return f"IF({self.indices} IS NULL, {dense}, {stored})"

    def first(self, count: int) -> Vector:
        return Vector.of_size(self.source, count, self.entry)

    def whole(self, known_size: int | None) -> Vector:
        """The list as a dense vector."""
        dense = self.values
        if self.indices is not None:
            if known_size is not None and known_size <= MAX_IN_COLUMNS:
                return self.first(known_size)
            sparse = f"transform(sequence(0, {self.size} - 1), i -> {self.entry('i')})"
            dense = self.source.derive(f"IF({self.indices} IS NULL, {self.values}, {sparse})")
        return Vector(self.source, dense, str(known_size or self.size_unless_empty))


def contains_null(array: str, kind: T.DataType) -> str:
    """SQL for whether an array of numbers or of texts contains a null."""
    # array_contains gives null for an absent value if the array holds a null. So few rows need the sort.
    may_hold = f"NOT array_contains({array}, {'-1' if is_number(kind) else literal('')}) <=> false"
    return f"{may_hold} AND array_size({array}) > 0 AND get(sort_array({array}), 0) IS NULL"


def _holds_numbers(kind: T.DataType) -> bool:
    return is_number(kind) or isinstance(kind, T.BooleanType)


def only_entry(source: SourceColumns, given: InputColumn, role: str, fix: str) -> InputColumn:
    """Unwrap a list of one element, and check that it has no more. Any other column is returned as it is."""
    if not given.is_list:
        return given
    numbers = NumberList.of(source, given)
    size = f"array_size({given.sql})" if numbers is None else numbers.size
    source.check_shape(given, role, f"{size} > 1", "has more than one entry", fix)
    return first_entry(source, given)


def number_of(source: SourceColumns, given: InputColumn, role: str) -> str:
    """SQL for a number, which may be wrapped in a list of one. Adds the checks on its rows."""
    single = only_entry(source, given, role, "It must hold one number; evaluate several targets one by one.")
    source.check_present(single, role)
    return single.double_sql()


def first_entry(source: SourceColumns, given: InputColumn) -> InputColumn:
    if isinstance(given.type, T.ArrayType):
        kind, sql = given.type.elementType, f"get({given.sql}, 0)"
    else:
        numbers = NumberList.of(source, given)
        assert numbers is not None, "it is a vector"
        kind, sql = T.DoubleType(), f"IF({numbers.size} > 0, {numbers.entry(0)}, NULL)"
    field = T.StructField(given.name, kind, metadata=given.field.metadata)
    return replace(given, field=field, sql=source.derive(sql))


def require_one_size(
    given: InputColumn, numbers: NumberList, role: str, owner: str, allowed: Collection[int] = ()
) -> int | None:
    """Check that the lists of all rows have one size, which must be among the `allowed` ones if any are
    given.

    Returns the size if it is known, which it is when only one is allowed or after a scan has seen several.
    `owner` identifies this use of the column: in long input, each model has its own size.
    """
    source, topic = numbers.source, ("size", f"{role} of {owner}")
    fix, fits = "Every row needs one for each class.", "true"
    if allowed:
        fits = f"{numbers.size} IN ({', '.join(map(str, allowed))})"
        problem = f"does not have {' or '.join(map(str, allowed))} entries"
        source.check_shape(given, role, f"NOT {fits}", problem, fix)
    if len(allowed) == 1:
        return next(iter(allowed))
    if topic in source.learned:
        least, largest, usual = source.learned[topic]
        problem = f"has {least} entries in some rows and {largest} in others: it does not have {usual}"
        source.check_shape(given, role, f"{numbers.size} != {usual}", problem, fix)
        return int(usual)
    measured = source.derive(f"IF({fits}, {numbers.size}, NULL)") if allowed else numbers.size_unless_empty
    source.assumptions.append(Assumption(topic, partial(_sizes, measured), [measured], [measured]))
    return None


def _sizes(size: str, evidence: ScanFacts) -> tuple[int, int, int] | None:
    """If the sizes differ: the smallest, the largest and the most common one."""
    if evidence.least(size) == evidence.largest(size):
        return None
    counts = F.expr("count_if(failed_check = 0) AS valid_rows"), F.expr("count(1) AS all_rows")
    by_size = evidence.rows().where(f"{size} IS NOT NULL").groupBy(size).agg(*counts)
    (best,) = by_size.orderBy("valid_rows", "all_rows", size, ascending=False).limit(1).collect()
    return evidence.least(size), evidence.largest(size), best[0]


MAX_MODELS_UNROLLED = 4  # With more, the unrolled SQL would take long to plan.
_UNUSUAL_ID = -(2**31) + 1


def may_repeat(source: SourceColumns, array: str, kind: T.DataType, longest: int) -> str:
    """SQL that is false only if no entry repeats.

    Spark builds a hash set for each list, which is slow for short ones. So lists of up to `longest` entries
    are compared pair by pair: whole numbers as they are, and other ids by their hash.
    """
    if longest < 2:
        return "true"
    entry = "coalesce(get({0}, {1}), {2})"
    if not isinstance(kind, T.IntegralType):
        entry = "IF(size({0}) > {1}, hash(get({0}, {1})), {2})"
    entries = [source.derive(entry.format(array, index, _UNUSUAL_ID + index)) for index in range(longest)]
    pairs = (f"{later} = {earlier}" for index, later in enumerate(entries) for earlier in entries[:index])
    return f"(size({array}) > {longest} OR {source.derive(' OR '.join(pairs))})"


def distinct_entries(source: SourceColumns, array: str, kind: T.DataType, longest: int) -> str:
    return f"IF({may_repeat(source, array, kind, longest)}, array_distinct({array}), {array})"


def count_shared(first: str, second: str, longest: int) -> str:
    """SQL for the size of the intersection of two lists with no repeats."""
    is_shared = (f"IF(array_contains({second}, get({first}, {index})), 1, 0)" for index in range(longest))
    whole = f"array_size(array_intersect({first}, {second}))"
    return f"IF(size({first}) <= {longest}, {' + '.join(is_shared)}, {whole})" if longest else whole
