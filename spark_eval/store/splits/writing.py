"""Splits a table and writes it, and checks that every pass and the written files have the same rows."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.wording import join_words
from spark_eval.columns.classes import class_name_sql
from spark_eval.spark.columns import column, find_field, has_column, name_list, require_new_column
from spark_eval.spark.hashing import Fingerprint, checksum_of_columns
from spark_eval.spark.progress import stage
from spark_eval.splits.strata import is_fractional
from spark_eval.splits.time_splits import labelled_pair
from spark_eval.store.splits.folder import SplitFolder
from spark_eval.store.splits.lock import locked
from spark_eval.views.blocks import Table, name_column, not_shown, number_column
from spark_eval.views.numbers import format_counts, format_percent

# How long a job may write before a job on another machine takes it for killed: in seconds, and as a multiple
# of the time that splitting took.
_SHORTEST_LEASE, _LEASE_IN_PLANNING_TIMES = 120, 10
_UNSTABLE = (
    "The input gave different rows when it was read again, so the split would not be exact. Store it first "
    "if it holds rand(), limit or the current time, or is being written to."
)
_MAX_CELLS = 200_000
_USUAL_ORDER = ("train", "gap", "dev", "test")
_MAX_PARTS_SHOWN = 20
_MAX_CLASSES_SHOWN = 8


def split_and_write(
    df: DataFrame,
    method: Callable[..., Any],
    keywords: dict[str, Any],
    label: str | None,
    folder: SplitFolder | None,
    replaces: bool,
) -> list[dict[str, Any]]:
    """Call `method`, a split function, with `keywords`, and return the summary. Without a folder, write
    nothing.

    Each pass reads the input again, so each is compared with the first.
    """
    started, version = time.monotonic(), [] if folder is None else folder.version
    counter = PartCounter.of(df, keywords, label)
    stage("Splitting")
    first = counter.count(df, by={}).total
    is_by_time_folds, output_column = method.__name__ == "time_folds", keywords.get("output_column")
    if is_by_time_folds:
        by = {"fold": "fold", "split": output_column or "split"}
        for name in by.values():
            require_new_column(df.schema, name)
        rows = _stacked(
            method(df, **{key: keywords[key] for key in keywords.keys() - {"output_column"}}), by["split"]
        )
    else:
        rows, kind = method(df, **keywords), "split" if method.__name__.startswith("split") else "fold"
        by = {kind: output_column or kind}
    planned = counter.count(rows, by)
    # Time folds repeat some rows and leave others out.
    if first != (counter.count(df, by={}) if is_by_time_folds else planned).total:
        raise SparkEvalError(_UNSTABLE)
    parts = keywords.get("parts")
    summary = planned.summary(order=parts if isinstance(parts, dict | list) else ())
    if folder is not None:
        lease = max(_SHORTEST_LEASE, _LEASE_IN_PLANNING_TIMES * (time.monotonic() - started))
        with locked(folder.files, lease) as lock:
            if folder.version and folder.version != version:
                raise _another_job_wrote(folder)
            if not replaces and folder.summary() is not None:
                columns = [*_identity(df, keywords), *by.values()]
                folder.files.reading(lambda: _require_same_parts(folder, rows, columns))
            stage(f"Writing {folder.files.root}")
            folder.withdraw()
            folder.claim()
            folder.write_rows(rows, list(by.values()))
            written = folder.files.reading(lambda: counter.count(folder.read_rows(rows.schema), by))
            if not lock.is_held:  # Our rows may have landed among those of the job that took over.
                folder.withdraw_summary()
                raise _another_job_wrote(folder)
            if written != planned:
                folder.withdraw()
                raise SparkEvalError(_UNSTABLE)
            folder.finish(summary)
    return summary


def _identity(df: DataFrame, keywords: Mapping[str, Any]) -> list[str]:
    """The columns that decide a row's part, apart from its stratum."""
    roles = ["time"] if "time" in keywords and "last" not in keywords else ["key", "group", "time"]
    return [name for role in roles for name in name_list(keywords.get(role), role)] or df.columns


def _require_same_parts(folder: SplitFolder, rows: DataFrame, columns: list[str]) -> None:
    """Models were fitted on the stored training part, so no stored row may move or go.

    New rows may be added.
    """
    stored, changed = folder.read_rows(), "has other columns"
    if all(has_column(stored.schema, name) for name in columns):
        # As text, since a CSV file's key equals the same one in Parquet, and folder names have no type.
        was, now = (
            table.select(*(column(name).cast("string") for name in columns)) for table in (stored, rows)
        )
        if not (moved := was.subtract(now).count()):
            return
        changed = f"differs: {moved:,} of its values of {listing(columns[:-1], 4)} would move or go"
    raise SparkEvalError(
        f"{folder.files.root} holds a finished split that {changed}. A model that was fitted on it would be "
        "tested on its own training rows. Choose another path, or set if_exists to replace."
    )


def _another_job_wrote(folder: SplitFolder) -> SparkEvalError:
    return SparkEvalError(
        f"Another split job wrote to {folder.files.root} while this one ran. Give each its own folder."
    )


def _stacked(folds: list[tuple[DataFrame, DataFrame]], name: str) -> DataFrame:
    parts = [labelled_pair(*pair, name).withColumn("fold", F.lit(fold)) for fold, pair in enumerate(folds)]
    return reduce(lambda above, below: above.union(below), parts)


@dataclass(frozen=True)
class PartCounts:
    """The rows in each part and class, with a checksum that shows whether two passes saw the same rows."""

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
