"""The items and numbers in a list column: an array of items, an array of (item, number) structs, or a map.

A struct with a number for each item, which is how Spark reads a JSON object, counts as a map.
"""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.classes import CLASS_FIELDS, SCORE_FIELDS, as_whole_number
from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.classes import array_of
from spark_eval.columns.keyed_scores import key_and_value
from spark_eval.spark.columns import is_number, is_text, quoted, same_name, wrong_type
from spark_eval.spark.text_columns import are_joinable, is_padded

ITEM, VALUE = "item", "value"
"""The fields of the structs into which a query's rows are gathered."""
_ITEM_FIELDS = (ITEM, "item_id", "id", "doc", "doc_id", *CLASS_FIELDS)
_VALUE_FIELDS = ("rating", "grade", "relevance", *SCORE_FIELDS)


class Entries(NamedTuple):
    """SQL for two arrays of one size."""

    items: str
    item: T.StructField  # its type, and in structs its name
    values: str | None = None  # each item's score or grade
    value: T.StructField | None = None  # like `item`


def is_list(field: T.StructField) -> bool:
    return isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType)


def entries_of(field: T.StructField, sql: str, role: str, item: str | None) -> Entries:
    """Split a list column into its items and their numbers. `item` may name the item's field in a struct."""
    kind = field.dataType
    if isinstance(kind, T.MapType) and is_number(kind.valueType):
        key = T.StructField("", kind.keyType)
        entries = Entries(f"map_keys({sql})", key, f"map_values({sql})", T.StructField("", kind.valueType))
    elif isinstance(kind, T.StructType) and all(is_number(entry.dataType) for entry in kind) and len(kind):
        entries = _of_field_per_item(kind, sql)
    elif isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.StructType):
        entries = _of_structs(field, kind.elementType, sql, role, item)
    elif isinstance(kind, T.ArrayType):
        entries = Entries(sql, T.StructField("", kind.elementType, metadata=field.metadata))
    elif kind == T.NullType():
        entries = Entries("CAST(NULL AS ARRAY<VOID>)", T.StructField("", kind))
    else:
        fix = (
            "For a table with a row per item, give query=, item= and scores=. Wrap a single item in F.array."
        )
        raise wrong_type(field, role, "a list of items, or of (item, number) pairs", fix)
    require_item_type(entries.item.dataType, field, role)
    if is_text(entries.item.dataType):  # Ids are compared as they are spelled, whatever their collation.
        items = f"CAST({entries.items} AS ARRAY<STRING>)"
        return entries._replace(
            items=f"transform({items}, x -> rtrim(x))" if is_padded(entries.item) else items
        )
    return entries


def _of_structs(field: T.StructField, entry: T.StructType, sql: str, role: str, item: str | None) -> Entries:
    key: T.StructField | None
    value: T.StructField | None
    if entry.names == [ITEM, VALUE]:
        key, value = entry.fields
    elif named := [
        entry_field for entry_field in entry if item is not None and same_name(entry_field.name, item)
    ]:
        key, value = named[0], key_and_value(entry, [named[0].name.lower()], _VALUE_FIELDS)[1]
    else:
        key, value = key_and_value(entry, _ITEM_FIELDS, _VALUE_FIELDS)
    if key is None:
        raise wrong_type(field, role, "a list of (item, number) pairs", "Name the item's field with item=.")
    items = f"{sql}.{quoted(key.name)}"
    if value is None or value is key:
        return Entries(items, key)
    return Entries(items, key, f"{sql}.{quoted(value.name)}", value)


def _of_field_per_item(kind: T.StructType, sql: str) -> Entries:
    """A field that is null is an item that the row does not have."""
    are_numbers = all(str(as_whole_number(name)) == name for name in kind.names)
    ids = array_of(map(int, kind.names) if are_numbers else kind.names)
    # By position, since two ids may differ only in letter case.
    fields = [f"item_{position}" for position in range(len(kind))]
    renamed = f"CAST({sql} AS STRUCT<{', '.join(f'{name}: DOUBLE' for name in fields)}>)"
    numbers = f"get(transform(array({renamed}), s -> array({', '.join(f's.{name}' for name in fields)})), 0)"
    pair = f"named_struct('{ITEM}', x, '{VALUE}', y)"
    pairs = f"filter(zip_with({ids}, {numbers}, (x, y) -> {pair}), x -> x.{VALUE} IS NOT NULL)"
    item = T.StructField("", T.LongType() if are_numbers else T.StringType())
    value = T.StructField("", T.DoubleType())
    return Entries(f"{pairs}.{ITEM}", item, f"{pairs}.{VALUE}", value)


def require_item_type(kind: T.DataType, field: T.StructField, role: str) -> None:
    if not (is_number(kind) or is_text(kind) or kind == T.NullType()):
        raise wrong_type(field, role, "of items whose ids are numbers or text")


class ItemColumn(NamedTuple):
    """A column that holds item ids, for the check that two tables have the same type of id."""

    table: DataFrame
    subject: str
    kind: T.DataType
    one_item: str  # SQL

    def described(self) -> str:
        examples = self.table.selectExpr(f"{self.one_item} AS item").dropna().take(1)
        return f"{self.kind.simpleString()} in {self.subject}" + (
            f", such as {examples[0][0]!r}" if examples else ""
        )


def require_alike_items(ours: ItemColumn, theirs: ItemColumn) -> None:
    kinds = (ours.kind, theirs.kind)
    if not (are_joinable(*kinds) or T.NullType() in kinds or all(map(is_text, kinds))):
        raise SparkEvalError(
            f"The items have type {ours.described()}, but {theirs.described()}. Ids of two types could match "
            "wrongly, or not at all. Cast one of them."
        )
