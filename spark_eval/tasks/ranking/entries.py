"""The shapes of a list of items: an array of them, an array of (item, number) structs, or a map."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.classes import CLASS_FIELDS, SCORE_FIELDS
from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.columns import is_number, is_text, quoted, same_name, wrong_type
from spark_eval.spark.text_columns import are_joinable, is_padded
from spark_eval.tasks.base.keyed_scores import key_and_value

ITEM, VALUE = "item", "value"
"""The fields of the structs into which a query's rows are gathered."""
_ITEM_FIELDS = (ITEM, "item_id", "id", "doc", "doc_id", *CLASS_FIELDS)
_VALUE_FIELDS = ("rating", "grade", "relevance", *SCORE_FIELDS)


class Entries(NamedTuple):
    """SQL for two arrays of one size."""

    items: str
    item: T.StructField  # its type, and in structs its name
    values: str | None = None  # each item's score or grade
    value_type: T.DataType | None = None


def is_list(field: T.StructField) -> bool:
    return isinstance(field.dataType, T.ArrayType | T.MapType)


def entries_of(field: T.StructField, sql: str, role: str, item: str | None) -> Entries:
    """`item` is the user's name for the items, which a field of the structs may have."""
    kind = field.dataType
    if isinstance(kind, T.MapType) and is_number(kind.valueType):
        key = T.StructField("", kind.keyType)
        found = Entries(f"map_keys({sql})", key, f"map_values({sql})", kind.valueType)
    elif isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.StructType):
        found = _of_structs(field, kind.elementType, sql, role, item)
    elif isinstance(kind, T.ArrayType):
        found = Entries(sql, T.StructField("", kind.elementType, metadata=field.metadata))
    elif kind == T.NullType():
        found = Entries("CAST(NULL AS ARRAY<VOID>)", T.StructField("", kind))
    else:
        fix = "For a table with a row per item, give query=, item= and scores=."
        raise wrong_type(field, role, "a list of items, or of (item, number) pairs", fix)
    require_item_type(found.item.dataType, field, role)
    if is_text(found.item.dataType):  # Ids are compared as they are spelled, whatever their collation.
        items = f"CAST({found.items} AS ARRAY<STRING>)"
        return found._replace(items=f"transform({items}, x -> rtrim(x))" if is_padded(found.item) else items)
    return found


def _of_structs(field: T.StructField, entry: T.StructType, sql: str, role: str, item: str | None) -> Entries:
    key: T.StructField | None
    value: T.StructField | None
    if entry.names == [ITEM, VALUE]:
        key, value = entry.fields
    elif named := [one for one in entry if item is not None and same_name(one.name, item)]:
        key, value = named[0], key_and_value(entry, [named[0].name.lower()], _VALUE_FIELDS)[1]
    else:
        key, value = key_and_value(entry, _ITEM_FIELDS, _VALUE_FIELDS)
    if key is None:
        raise wrong_type(field, role, "a list of (item, number) pairs", "Name the item's field with item=.")
    items = f"{sql}.{quoted(key.name)}"
    if value is None or value is key:
        return Entries(items, key)
    return Entries(items, key, f"{sql}.{quoted(value.name)}", value.dataType)


def require_item_type(kind: T.DataType, field: T.StructField, role: str) -> None:
    if not (is_number(kind) or is_text(kind) or kind == T.NullType()):
        raise wrong_type(field, role, "of items whose ids are numbers or text")


class ItemColumn(NamedTuple):
    """Where a table has items."""

    table: DataFrame
    subject: str
    kind: T.DataType
    one_item: str  # SQL

    def described(self) -> str:
        found = self.table.selectExpr(f"{self.one_item} AS item").dropna().take(1)
        return f"{self.kind.simpleString()} in {self.subject}" + (
            f", such as {found[0][0]!r}" if found else ""
        )


def require_alike_items(ours: ItemColumn, theirs: ItemColumn) -> None:
    kinds = (ours.kind, theirs.kind)
    if not (are_joinable(*kinds) or T.NullType() in kinds or all(map(is_text, kinds))):
        raise SparkEvalError(
            f"The items have type {ours.described()}, but {theirs.described()}. Ids of two types could match "
            "wrongly, or not at all. Cast one of them."
        )
