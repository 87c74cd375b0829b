"""Reads the relevant items and each model's ranked ones, with their checks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import types as T

from spark_eval.columns.lists import contains_null, distinct_entries, may_repeat
from spark_eval.columns.padding import is_no_padding, refuse_padding, without_padding
from spark_eval.columns.source import (
    Fields,
    InputColumn,
    Priority,
    RowCheck,
    SourceColumns,
    describe_row_sql,
    not_finite,
)
from spark_eval.spark.columns import is_number, is_text, wrong_type
from spark_eval.spec.models import Model, require_direction
from spark_eval.spec.spec import Spec
from spark_eval.tasks.ranking.entries import Entries, entries_of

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
        if self.spec.padding is None:
            self._check_meaning(given, entries, items)
        if entries.values is None:
            self._check_items(given, "label", items)
            distinct = distinct_entries(self.source, items, entries.item.dataType, self.unrolled // 2)
            relevant = Relevant(derive(distinct, "label"), None)
            has_none = f"coalesce(array_size({items}), 0) = 0"
        else:
            grades = derive(f"CAST({entries.values} AS ARRAY<DOUBLE>)")
            pairs = derive(f"arrays_zip({grades}, {items})")
            best = derive(f"sort_array(filter({pairs}, x -> x.{grades} > 0), false)")
            self._check_grades(given, items, grades, pairs)
            relevant = Relevant(derive(f"{best}.{items}", "label"), derive(f"{best}.{grades}"))
            # A grade that is no number is an error, and must not drop its query first.
            has_none = f"NOT coalesce(exists({grades}, x -> x > 0 OR {not_finite('x')}), false)"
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
            if entries.value is None:
                raise wrong_type(given.field, given.role, "a list of (item, score) pairs, or a map")
            for name in (given.name, entries.value.name):
                require_direction(model, given, name)
            scores = self._scores(model, entries)
            # NaN is above infinity. Few lists need the lambda, which is slow.
            has_gaps = derive(
                f"array_max({scores}) > double('inf') OR {contains_null(scores, T.DoubleType())}"
            )
            pairs, fields["has_unscored"] = f"arrays_zip({scores}, {items})", has_gaps
            scored = f"IF({has_gaps}, filter({pairs}, x -> x.{scores} <= double('inf')), {pairs})"
            best = derive(f"sort_array({scored}, false)")
            items, top = derive(f"{best}.{items}"), derive(f"slice({best}.{scores}, 1, {self.depth + 1})")
            fields["has_ties"] = derive(f"size(array_distinct({top})) < size({top})")
            if model.lower_is_better is None:
                fields["has_ranks"] = f"{_look_like_ranks(best, scores)} AND NOT {fields['has_ties']}"
        elif not isinstance(given.type, T.ArrayType | T.NullType):
            raise wrong_type(given.field, given.role, "an array, to have an order", "Give a map as scores=.")
        elif entries.value is not None and isinstance(entries.value.dataType, T.FractionalType):
            self._check_order(given, self._scores(model, entries))
        self._check_items(given, role, items)
        fix = (
            "Each item may have one place in a list. Remove the repeats, or add a column to query=. If that "
            "id only fills short lists, name it in padding=."
        )
        is_suspect = may_repeat(self.source, items, entries.item.dataType, self.unrolled)
        self._check_repeats(given, items, "has an item twice", fix, is_suspect)
        return fields | {"predicted": derive(f"coalesce({items}, array())")}

    def _entries(self, given: InputColumn) -> Entries:
        entries = entries_of(given.field, given.sql, given.role, self.spec.item)
        if self.item_type is not None:
            items = f"try_cast({entries.items} AS ARRAY<{self.item_type.simpleString()}>)"
            entries = entries._replace(items=items, item=T.StructField(entries.item.name, self.item_type))
        kind, padding = entries.item.dataType, self.spec.padding_ids
        if not (padding or (is_text(kind) and entries.values is None)):
            return entries
        items = self.source.derive(entries.items)
        if entries.values is None:
            return entries._replace(items=without_padding(items, kind, padding))
        values = self.source.derive(entries.values)
        is_kept = is_no_padding(f"x.{items}", kind, padding)
        kept = self.source.derive(f"filter(arrays_zip({items}, {values}), x -> {is_kept})")
        return entries._replace(items=f"{kept}.{items}", values=f"{kept}.{values}")

    def _scores(self, model: Model, entries: Entries) -> str:
        """Derive the entries' numbers, with the best one the highest."""
        scores = f"CAST({entries.values} AS ARRAY<DOUBLE>)"
        return self.source.derive(f"transform({scores}, x -> 0D - x)" if model.lower_is_better else scores)

    def _check_order(self, given: InputColumn, scores: str) -> None:
        fix = (
            "To rank by the scores, give the column as scores=. If the lowest is best, pass "
            "lower_is_better=True. To keep the order, give a column of just the items."
        )
        is_unsorted = f"get({scores}, 0) < array_max({scores}) AND NOT isnan(array_max({scores}))"
        subject = f"{given} does not begin with its best score"
        self.source.checks.append(RowCheck(is_unsorted, subject, fix, example=self.query_text))

    def _check_meaning(self, given: InputColumn, entries: Entries, items: str) -> None:
        """Refuse a label whose entries may not all be relevant items."""
        kind, checks = entries.item.dataType, self.source.checks
        if entries.values is None and is_number(kind):
            are_flags = f"get({items}, 2) IN (0, 1) AND array_min({items}) = 0 AND array_max({items}) = 1"
            fix = (
                "It must list the relevant items. If it has a grade for each candidate, give a map from item "
                "to grade, as from map_from_arrays. If 0 and 1 are items, pass padding=[]."
            )
            checks.append(RowCheck(are_flags, f"{given} has only zeros and ones", fix, needs_label=True))
        refuse_padding(self.source, given, items, kind, "label")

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


def _look_like_ranks(pairs: str, field: str) -> str:
    """SQL for whether descending numbers end in 2, 1 or 1, 0, and begin with a whole one near their count."""
    size = f"size({pairs})"
    highest, second_lowest, lowest = (
        f"get({pairs}, {at}).{field}" for at in (0, f"{size} - 2", f"{size} - 1")
    )
    is_whole = f"{highest} BETWEEN 2 AND 2 * {size} AND {highest} = rint({highest})"
    return f"{lowest} IN (0D, 1D) AND {second_lowest} = {lowest} + 1 AND {is_whole}"
