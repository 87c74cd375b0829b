"""Rows per part and class, with a checksum that shows whether two passes saw the same rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.cli.config.sections import SplitSection
from spark_eval.core.columns import column, find_field
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.fingerprints import Fingerprint, checksum_of_columns
from spark_eval.splits.class_texts import class_name_sql
from spark_eval.splits.strata import is_fractional

MOST_CELLS = 200_000
_USUAL_ORDER = ("train", "gap", "dev", "test")


@dataclass(frozen=True)
class Tally:
    names: tuple[str, ...]  # of a cell's values: "fold", "split" and "class", as far as they apply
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
        rank = {name: at for at, name in enumerate(dict.fromkeys([*order, *_USUAL_ORDER]))}
        return sorted(
            summary, key=lambda row: (row.get("fold"), rank.get(row.get("split", "")), str(row.get("class")))
        )


@dataclass(frozen=True)
class PartCounter:
    hashed: list[T.StructField]  # the columns that decide a row's part
    label: str | None

    @classmethod
    def of(cls, df: DataFrame, section: SplitSection) -> PartCounter:
        roles = {"key": section.key, "stratify": section.stratify, "group": section.group}
        roles["time"] = [section.time] if section.time else None
        fields = {
            role: [find_field(df.schema, name, role) for name in names or []] for role, names in roles.items()
        }
        hashed = [field for found in fields.values() for field in found]
        if section.label is not None:
            return cls(hashed, find_field(df.schema, section.label, "label").name)
        strata = fields["stratify"]
        is_class = len(strata) == 1 and section.bins is None and not _is_continuous(df, strata[0])
        return cls(hashed, strata[0].name if is_class else None)

    def tally(self, df: DataFrame, by: Mapping[str, str]) -> Tally:
        """`by` maps "split" and "fold" to their columns. Without it, there is only a total."""
        groups = {name: column(source) for name, source in by.items()}
        if by and self.label is not None:
            groups["class"] = F.expr(class_name_sql(df, find_field(df.schema, self.label, "label")))
        check = F.expr(checksum_of_columns(self.hashed))
        grouped = df.select(*(group.alias(name) for name, group in groups.items()), check.alias("check"))
        totals = grouped.groupBy(*groups).agg(F.count("*"), F.coalesce(F.sum("check"), F.lit(0)))
        found = totals.limit(MOST_CELLS + 1).collect()
        if len(found) > MOST_CELLS:
            raise SparkEvalError(
                f"Column {self.label!r} has too many values for a summary of class shares: "
                f"over {MOST_CELLS:,} across the parts. Name a column of classes with label."
            )
        return Tally(tuple(groups), {tuple(row[:-2]): Fingerprint(*row[-2:]) for row in found})


def _is_continuous(df: DataFrame, field: T.StructField) -> bool:
    """Spark ML's labels are doubles, so the type alone does not tell."""
    return isinstance(field.dataType, T.FractionalType) and not df.where(is_fractional(field)).isEmpty()
