"""SQL that reads a column as classes, so that labels and predictions can be compared."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.arguments import look_alike_note
from spark_eval.base.classes import Class, ClassSpace, with_name
from spark_eval.base.errors import warn
from spark_eval.columns.lists import NumberList, first_entry, only_entry, require_one_size
from spark_eval.columns.source import InputColumn, SourceColumns
from spark_eval.spark.columns import is_number, is_text, literal, quoted, wrong_type
from spark_eval.spark.metadata import lacks_last_class, names_in_metadata
from spark_eval.spark.text_columns import collation_of, plain_text, replaced, respelled_by_collation

_SCORES_ELSEWHERE = "A vector of scores goes in scores=."


def class_sql(given: InputColumn, space: ClassSpace, order: Sequence[Class] | None = None) -> str:
    """SQL for a column's class, or null if it holds none. `order` turns indices into classes."""
    if is_text(given.type) and space.is_text:
        return replaced(given.group_sql(), space.respelled)
    number = _whole_number(given)
    if is_text(given.type) and space.holds_indices:
        index = f"nullif(array_position({array_of(space.index_names)}, {given.group_sql()}), 0) - 1"
        return f"coalesce({number}, {index})"
    return number if order is None else f"get({array_of(order)}, try_cast({number} AS INT))"


def array_of(classes: Iterable[Any]) -> str:
    return f"array({', '.join(map(literal, classes))})"


def number_in(text: str) -> str:
    """SQL for the number that a text holds, by the rule of `as_number`; null for any other text."""
    words = f"CASE lower(trim({text})) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
    return f"try_cast({words} AS DECIMAL(38, 18))"


def _whole_number(given: InputColumn) -> str:
    number = given.sql
    if isinstance(given.type, T.IntegralType | T.BooleanType):
        return f"CAST({number} AS LONG)"
    if is_text(given.type):
        number = number_in(given.group_sql())
    elif not is_number(given.type):
        is_nested = isinstance(given.type, T.ArrayType | T.MapType | T.StructType)
        fix = _SCORES_ELSEWHERE if is_nested else "Cast it first."
        raise wrong_type(given.field, given.role, "text, a whole number or a boolean", fix)
    return f"IF(try_cast({number} AS LONG) = {number}, try_cast({number} AS LONG), NULL)"


def single_value(source: SourceColumns, given: InputColumn) -> InputColumn:
    """The column whose type decides what the classes are: the column itself, or a list's first entry."""
    return first_entry(source, given) if given.is_list else given


def read_class(
    source: SourceColumns,
    given: InputColumn,
    role: str,
    space: ClassSpace,
    order: Sequence[Class] | None = None,
    one_hot_order: Sequence[Class] | None = None,
) -> str:
    """Like `class_sql`, for a single value, a list of one or a one-hot row. Adds the checks on its rows."""
    numbers = NumberList.of(source, given)
    if numbers is None:
        given = only_entry(source, given, role, "It must hold one class.")
        source.check_present(given, role)
        return class_sql(given, space, order)
    if lacks_last_class(given.field):
        fix = "Give the column that was encoded, or use OneHotEncoder(dropLast=False)."
        raise wrong_type(given.field, given.role, "one-hot with an entry for each class", fix)
    source.check_present(given, role, numbers.missing)
    require_one_size(given, numbers, role, f"column {given.name!r}")
    hot = InputColumn(
        T.StructField(given.name, T.IntegerType()), given.role, source.derive(numbers.hot_position)
    )
    fix = "One-hot rows have one 1 among zeros, as from OneHotEncoder(dropLast=False)."
    if role != "label":
        fix = _SCORES_ELSEWHERE
    source.check_shape(given, role, f"{numbers.size} > 1 AND {hot.sql} IS NULL", "is not one-hot", fix)
    alone = class_sql(first_entry(source, given), space, order)
    return f"IF({numbers.size} = 1, {alone}, {class_sql(hot, space, order or one_hot_order)})"


MAX_SPELLINGS = 100_000


def class_name_sql(df: DataFrame, field: T.StructField) -> str:
    """SQL for a text that is the same in all rows of one class. For a collated column, this runs a query."""
    text = plain_text(field, quoted(field.name))
    collation = collation_of(field.dataType)
    if collation is None:
        return text
    texts = df.selectExpr(text).dropna().distinct().limit(MAX_SPELLINGS).collect()
    return replaced(text, respelled_by_collation(df.sparkSession, sorted(row[0] for row in texts), collation))


def shown_classes(field: T.StructField, texts: Iterable[str]) -> list[str]:
    """The classes as messages show them: each of Spark ML's indices with its name."""
    space = ClassSpace(False, index_names=tuple(names_in_metadata(field) or ()), holds_indices=True)
    names = {} if is_text(field.dataType) else space.names_of_indices
    return [
        with_name(str(space.find(text)), names) if str(space.find(text)) in names else text for text in texts
    ]


def warn_of_look_alikes(field: T.StructField, texts: Iterable[str | None]) -> None:
    if is_text(field.dataType) and (
        note := look_alike_note(f"Column {field.name!r} (label)", "classes", texts)
    ):
        warn(note)
