"""The rows in each part and class of a split, with a checksum that shows whether two passes saw the same
rows.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.wording import join_words
from spark_eval.columns.classes import class_name_sql
from spark_eval.spark.columns import column, find_field, name_list
from spark_eval.spark.hashing import Fingerprint, checksum_of_columns
from spark_eval.splits.strata import is_fractional
from spark_eval.views.blocks import Table, name_column, not_shown, number_column
from spark_eval.views.numbers import format_counts, format_percent

_MAX_CELLS = 200_000
_USUAL_ORDER = ("train", "gap", "dev", "test")
_MAX_PARTS_SHOWN = 20
_MAX_CLASSES_SHOWN = 8


@dataclass(frozen=True)
class PartCounts:
    names: tuple[str, ...]  # what the keys of `cells` hold: "fold", "split" and "class", as far as they apply
    cells: dict[tuple[Any, ...], Fingerprint]

    @property
    def total(self) -> Fingerprint:
        return Fingerprint.total(self.cells.values())

    def summary(self, order: Iterable[str]) -> list[dict[str, Any]]:
        """A row per part and class. `share` is the class's share of the part's rows."""
        has_class = "class" in self.names
        part_rows: dict[tuple[Any, ...], int] = defaultdict(int)
        for cell, (rows, _) in self.cells.items():
            part_rows[cell[:-1] if has_class else cell] += rows
        summary = [
            dict(zip(self.names, cell, strict=True))
            | {"rows": rows}
            | ({"share": rows / part_rows[cell[:-1]]} if has_class else {})
            for cell, (rows, _) in self.cells.items()
        ]
        rank = {name: index for index, name in enumerate(dict.fromkeys([*order, *_USUAL_ORDER]))}
        return sorted(
            summary, key=lambda row: (row.get("fold"), rank.get(row.get("split", "")), str(row.get("class")))
        )


@dataclass(frozen=True)
class PartCounter:
    hashed: list[T.StructField]  # the columns that decide a row's part
    label: str | None

    @classmethod
    def of(cls, df: DataFrame, keywords: Mapping[str, Any], label: str | None) -> PartCounter:
        """`keywords` are those of the split function.

        `label` is the column whose class shares are counted.
        """
        roles = ("key", "stratify", "group", "time")
        fields = {
            role: [find_field(df.schema, name, role) for name in name_list(keywords.get(role), role)]
            for role in roles
        }
        hashed = [field for of_role in fields.values() for field in of_role]
        if label is not None:
            return cls(hashed, find_field(df.schema, label, "label").name)
        strata = fields["stratify"]
        is_class = len(strata) == 1 and "bins" not in keywords and not _is_continuous(df, strata[0])
        return cls(hashed, strata[0].name if is_class else None)

    def count(self, df: DataFrame, by: Mapping[str, str]) -> PartCounts:
        """Count in one pass.

        `by` maps "split" and "fold" to their columns. If it is empty, there is only a total.
        """
        groups = {name: column(source) for name, source in by.items()}
        if by and self.label is not None:
            groups["class"] = F.expr(class_name_sql(df, find_field(df.schema, self.label, "label")))
        check = F.expr(checksum_of_columns(self.hashed))
        grouped = df.select(*(group.alias(name) for name, group in groups.items()), check.alias("check"))
        totals = grouped.groupBy(*groups).agg(F.count("*"), F.coalesce(F.sum("check"), F.lit(0)))
        cells = totals.limit(_MAX_CELLS + 1).collect()
        if len(cells) > _MAX_CELLS:
            raise SparkEvalError(
                f"Column {self.label!r} has too many values for a summary of class shares: "
                f"over {_MAX_CELLS:,} across the parts. Name a column of classes with label."
            )
        return PartCounts(tuple(groups), {tuple(row[:-2]): Fingerprint(*row[-2:]) for row in cells})


def _is_continuous(df: DataFrame, field: T.StructField) -> bool:
    """Spark ML's labels are doubles, so the type alone does not tell."""
    return isinstance(field.dataType, T.FractionalType) and not df.where(is_fractional(field)).isEmpty()


def summary_table(summary: Sequence[Mapping[str, Any]]) -> Table:
    """From rows of `fold`, `split`, `class` (as far as they apply), `rows` and `share`."""
    kinds = [name for name in ("fold", "split") if name in summary[0]]
    sizes: Counter[tuple[str, ...]] = Counter()
    classes: Counter[str | None] = Counter()
    shares = {}
    for row in summary:
        part = tuple(str(row[name]) for name in kinds)
        sizes[part] += row["rows"]
        if "class" in row:
            classes[row["class"]] += row["rows"]
            shares[part, row["class"]] = row["share"]
    parts = list(sizes)[:_MAX_PARTS_SHOWN]
    columns = [number_column("rows", format_counts(sizes[part] for part in parts))]
    if len(kinds) == 1:  # time folds overlap, so they have no shares of a whole
        columns.append(
            number_column("of all", [format_percent(sizes[part] / sizes.total()) for part in parts])
        )
    for name, _ in classes.most_common(_MAX_CLASSES_SHOWN):
        cells = [format_percent(shares.get((part, name), 0)) for part in parts]
        columns.append(number_column(f"class {'null' if name is None else name}", cells))
    labels = [name_column(name, [part[index] for part in parts]) for index, name in enumerate(kinds)]
    more = [
        not_shown(len(sizes) - len(parts), "part"),
        not_shown(len(classes) - _MAX_CLASSES_SHOWN, "class", "classes"),
    ]
    return Table([*labels, *columns], caption=join_words(*more), labels=len(labels))
