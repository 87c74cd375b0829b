"""A query's relevant items and each model's ranked ones, with their checks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import types as T

from spark_eval.spark.columns import wrong_type
from spark_eval.tasks.base.inputs import Fields, InputColumn, Priority, RowCheck, SourceColumns, not_finite
from spark_eval.tasks.base.list_columns import holds_null
from spark_eval.tasks.base.models import Model
from spark_eval.tasks.base.row_words import values_in_words
from spark_eval.tasks.base.short_lists import may_repeat
from spark_eval.tasks.base.spec import Spec
from spark_eval.tasks.ranking.entries import Entries, entries_of

NO_RELEVANT_ITEM = "no relevant item"


class Relevant(NamedTuple):
    """SQL for a query's relevant items, each once, and for their grades, the highest first."""

    items: str
    grades: str | None  # None if every item has 1


@dataclass(frozen=True)
class ListReader:
    source: SourceColumns
    spec: Spec
    depth: int = 0  # the largest k
    spelled: int = 0  # the longest list in which repeats are sought pair by pair
    item_type: T.DataType | None = None  # to cast all items to

    @property
    def query_text(self) -> str | None:
        """SQL such as `user = 7`."""
        columns = [self.source.take(name, "query") for name in self.spec.keys]
        return values_in_words({given.name: given.sql for given in columns}) if columns else None

    def relevant(self, given: InputColumn) -> Relevant:
        """It derives `label`."""
        entries, derive = self._entries(given), self.source.derive
        items = derive(entries.items)
        if entries.values is None:
            self._check_items(given, "label", items)
            found = Relevant(derive(f"array_distinct({items})", "label"), None)
            has_none = f"coalesce(array_size({items}), 0) = 0"
        else:
            grades = derive(f"CAST({entries.values} AS ARRAY<DOUBLE>)")
            pairs = derive(f"arrays_zip({grades}, {items})")
            best = derive(f"sort_array(filter({pairs}, x -> x.{grades} > 0), false)")
            self._check_grades(given, items, grades, pairs)
            found = Relevant(derive(f"{best}.{items}", "label"), derive(f"{best}.{grades}"))
            has_none = f"NOT coalesce(exists({grades}, x -> NOT x <=> 0D), false)"
        subject = f"{given} has {NO_RELEVANT_ITEM}"
        self.source.checks.append(
            RowCheck(has_none, subject, "", Priority.DROP, NO_RELEVANT_ITEM, needs_label=True)
        )
        return found

    def ranked(self, model: Model) -> Fields:
        """`predicted`, which is never null, and what looks doubtful in it."""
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
            has_gaps = derive(f"array_max({scores}) > double('inf') OR {holds_null(scores, T.DoubleType())}")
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
        is_suspect = may_repeat(self.source, items, entries.item.dataType, self.spelled)
        self._check_repeats(given, items, "has an item twice", fix, is_suspect)
        return fields | {"predicted": derive(f"coalesce({items}, array())")}

    def _entries(self, given: InputColumn) -> Entries:
        found = entries_of(given.field, given.sql, given.role, self.spec.item)
        if self.item_type is None:
            return found
        return found._replace(items=f"try_cast({found.items} AS ARRAY<{self.item_type.simpleString()}>)")

    def _check_items(self, given: InputColumn, role: str, items: str) -> None:
        has_null = holds_null(items, self._entries(given).item.dataType)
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
            f"concat_ws(', ', {', '.join(filter(None, [self.query_text, values_in_words({'item': item})]))})"
        )
