"""Reads lists of items, with their checks: arrays of items, arrays of (item, number) structs, or maps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.classes import CLASS_FIELDS, SCORE_FIELDS
from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.keyed_scores import key_and_value
from spark_eval.columns.lists import contains_null, may_repeat
from spark_eval.columns.source import (
    Fields,
    InputColumn,
    Priority,
    RowCheck,
    SourceColumns,
    describe_row_sql,
    not_finite,
)
from spark_eval.spark.columns import is_number, is_text, quoted, same_name, wrong_type
from spark_eval.spark.text_columns import are_joinable, is_padded
from spark_eval.spec.models import Model
from spark_eval.spec.spec import Spec

NO_RELEVANT_ITEM = "no relevant item"


class Relevant(NamedTuple):
    """SQL for a query's relevant items, each once, and for their grades, the highest first."""

    items: str
    grades: str | None  # None if every item has 1


@dataclass(frozen=True)
class ListReader:
    """Reads a query's relevant items, and each model's ranked ones."""

    source: SourceColumns
    spec: Spec
    depth: int = 0  # the largest k
    unrolled: int = 0  # the longest list in which repeats are sought pair by pair
    item_type: T.DataType | None = None  # to cast all items to

    @property
    def query_text(self) -> str | None:
        """SQL such as `user = 7`."""
        columns = [self.source.take(name, "query") for name in self.spec.keys]
        return describe_row_sql({given.name: given.sql for given in columns}) if columns else None

    def relevant(self, given: InputColumn) -> Relevant:
        """Read the relevant items and their grades, and derive `label`."""
        entries, derive = self._entries(given), self.source.derive
        items = derive(entries.items)
        if entries.values is None:
            self._check_items(given, "label", items)
            relevant = Relevant(derive(f"array_distinct({items})", "label"), None)
            has_none = f"coalesce(array_size({items}), 0) = 0"
        else:
            grades = derive(f"CAST({entries.values} AS ARRAY<DOUBLE>)")
            pairs = derive(f"arrays_zip({grades}, {items})")
            best = derive(f"sort_array(filter({pairs}, x -> x.{grades} > 0), false)")
            self._check_grades(given, items, grades, pairs)
            relevant = Relevant(derive(f"{best}.{items}", "label"), derive(f"{best}.{grades}"))
            has_none = f"NOT coalesce(exists({grades}, x -> NOT x <=> 0D), false)"
        subject = f"{given} has {NO_RELEVANT_ITEM}"
        self.source.checks.append(
            RowCheck(has_none, subject, "", Priority.DROP, NO_RELEVANT_ITEM, needs_label=True)
        )
        return relevant

    def ranked(self, model: Model) -> Fields:
        """The field `predicted`, with the items from best to worst and never null, and flags for warnings."""
        given, derive = model.prediction or model.score, self.source.derive
        assert given is not None
        entries, role = self._entries(given), "score" if model.prediction is None else "prediction"
        items, fields = derive(entries.items), {}
        if model.prediction is None:
            if entries.values is None:
                fix = "A list of items that is in order already goes in predictions=."
                raise wrong_type(given.field, given.role, "a list of (item, score) pairs, or a map", fix)
            scores = derive(f"CAST({entries.values} AS ARRAY<DOUBLE>)")
            # NaN is above infinity. Few lists need the lambda, which is slow.
            has_gaps = derive(
                f"array_max({scores}) > double('inf') OR {contains_null(scores, T.DoubleType())}"
            )
            pairs, fields["has_unscored"] = f"arrays_zip({scores}, {items})", has_gaps
            scored = f"IF({has_gaps}, filter({pairs}, x -> x.{scores} <= double('inf')), {pairs})"
            best = derive(f"sort_array({scored}, false)")
            items, top = derive(f"{best}.{items}"), derive(f"slice({best}.{scores}, 1, {self.depth + 1})")
            fields["has_ties"] = f"size(array_distinct({top})) < size({top})"
        elif isinstance(given.type, T.MapType):
            raise wrong_type(given.field, given.role, "an array, to have an order", "Give a map as scores=.")
        elif isinstance(entries.value_type, T.FractionalType):
            scores = derive(str(entries.values))
            fields["is_unsorted"] = f"get({scores}, 0) < array_max({scores})"
        self._check_items(given, role, items)
        fix = "Each item may have one place in a list. Remove the repeats, or add a column to query=."
        is_suspect = may_repeat(self.source, items, entries.item.dataType, self.unrolled)
        self._check_repeats(given, items, "has an item twice", fix, is_suspect)
        return fields | {"predicted": derive(f"coalesce({items}, array())")}

    def _entries(self, given: InputColumn) -> Entries:
        entries = entries_of(given.field, given.sql, given.role, self.spec.item)
        if self.item_type is None:
            return entries
        return entries._replace(items=f"try_cast({entries.items} AS ARRAY<{self.item_type.simpleString()}>)")

    def _check_items(self, given: InputColumn, role: str, items: str) -> None:
        has_null = contains_null(items, self._entries(given).item.dataType)
        self.source.check_shape(given, role, has_null, "holds a null item", example=self.query_text)

    def _check_grades(self, given: InputColumn, items: str, grades: str, pairs: str) -> None:
        def item_where(condition: str) -> str:
            return self._example(f"get(filter({pairs}, x -> {condition}), 0).{items}")

        self._check_items(given, "label", items)
        self.source.check_shape(
            given,
            "label",
            f"coalesce(exists({grades}, x -> {not_finite('x')}), false)",
            "has a grade that is null, NaN or infinite",
            "An item that is not relevant has 0.",
            example=item_where(not_finite(f"x.{grades}")),
        )
        self.source.checks.append(
            RowCheck(
                f"array_min({grades}) < 0",
                f"{given} has a negative relevance",
                "It must be 0 for an item that is not relevant, and above 0 for one that is.",
                example=item_where(f"x.{grades} < 0"),
            )
        )
        self._check_repeats(given, items, "has several grades for one item", "Keep one, such as the highest.")

    def _check_repeats(
        self, given: InputColumn, items: str, problem: str, fix: str, is_suspect: str = "true"
    ) -> None:
        in_order, size = f"sort_array({items})", f"size({items})"
        twins = f"zip_with({in_order}, slice({in_order}, 2, {size}), (x, y) -> IF(x = y, x, NULL))"
        repeats = self.source.derive(f"{is_suspect} AND size(array_distinct({items})) < {size}")
        example = self._example(f"array_min({twins})")
        self.source.checks.append(RowCheck(repeats, f"{given} {problem}", fix, example=example))

    def _example(self, item: str) -> str:
        return (
            f"concat_ws(', ', {', '.join(filter(None, [self.query_text, describe_row_sql({'item': item})]))})"
        )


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
    """Split a list column into its items and their numbers. `item` may name the item's field in a struct."""
    kind = field.dataType
    if isinstance(kind, T.MapType) and is_number(kind.valueType):
        key = T.StructField("", kind.keyType)
        entries = Entries(f"map_keys({sql})", key, f"map_values({sql})", kind.valueType)
    elif isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.StructType):
        entries = _of_structs(field, kind.elementType, sql, role, item)
    elif isinstance(kind, T.ArrayType):
        entries = Entries(sql, T.StructField("", kind.elementType, metadata=field.metadata))
    elif kind == T.NullType():
        entries = Entries("CAST(NULL AS ARRAY<VOID>)", T.StructField("", kind))
    else:
        fix = "For a table with a row per item, give query=, item= and scores=."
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
    return Entries(items, key, f"{sql}.{quoted(value.name)}", value.dataType)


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
