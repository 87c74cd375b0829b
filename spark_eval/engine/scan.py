"""The one Spark aggregate of the main pass, for all models and slicings, and how its rows become cells."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import FEWER_SLICES, MAX_CELLS, MAX_NUMBERS, MAX_SLICES
from spark_eval.columns.source import Fields
from spark_eval.engine.aggregates import (
    COUNT,
    aggregates_of,
    as_parts,
    with_window_values,
    without_window_values,
)
from spark_eval.engine.rows import Rows, text_sql, with_one_spelling
from spark_eval.spark.frames import collect_arrow
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import (
    BUCKET,
    COPY,
    DATASET,
    ONLY_DATASET,
    CellMerger,
    Grouping,
    find_groups,
    values_column,
)
from spark_eval.statistics.manifest import SliceColumn, Slicing
from spark_eval.statistics.measures import Measure, MeasureParts, field_names
from spark_eval.tasks.task import Task

GroupingSet = frozenset[SliceColumn]
"""Slice columns that the scan groups by together. Each slicing is a subset of some grouping set."""
# Past this many cells, crossing slicings costs more than a second scan that keeps them apart.
MAX_CROSSED_CELLS = 500_000
# Buckets make many cells. With more sums than this, the scan is so slow that it pays to count the cells
# first.
MAX_SUMS_UNCOUNTED = 100
_CELLS = "cells"
_RANDOM = "xxhash64(monotonically_increasing_id(), 1) AS random_order"
# Without slices there are too few cells to sample from, so each block of 65,536 rows gets its own.
_ROW_BLOCK = "pmod(shiftright(monotonically_increasing_id(), 16), 8191) AS row_block"


@dataclass(frozen=True)
class Scan:
    """The aggregate's result: a row per grouping set, failed check, dataset, slice, bucket and cell key.

    If `by_model`, it is grouped by model too. Otherwise each model has its own columns.
    """

    table: pa.Table
    rows: Rows
    grouping_set_of_slicing: list[int]
    by_model: bool
    fields: list[Fields]  # each model's, as the aggregates saw them
    columns: dict[str, str]  # the result column of each aggregate, by its SQL

    def key(self, name: str) -> Array:
        """An integer column that was grouped by, or zeros if the scan did not need it."""
        if name not in self.table.column_names:
            return np.zeros(len(self.table), dtype=np.int64)
        return self.table[name].fill_null(0).to_numpy().astype(np.int64, copy=False)

    def result(self, aggregate: str) -> pa.ChunkedArray:
        return self.table[self.columns[aggregate]]

    def aggregates(self, measure: Measure, model: int) -> list[str]:
        return _aggregates(self.rows, measure, self.fields[model])

    def where(self, keep: Array) -> Scan:
        return self if keep.all() else replace(self, table=self.table.filter(pa.array(keep)))

    def each_row_once(self) -> Scan:
        """The cells that count each input row exactly once, without the copies for other grouping sets or
        models.
        """
        is_first = (self.key("grouping_set") == 0) & (self.key(COPY) == 0)
        return self.where(is_first & (self.rows.manifest.is_long | (self.key("model") == 0)))


def sample_sql(column: str) -> str:
    return f"double(max_by({column}, random_order))"


def scan_rows(
    rows: Rows,
    task: Task,
    measures: Sequence[Sequence[Measure]],
    extras: Sequence[str],
    with_hashes: bool,
    sampled: Sequence[str] = (),
) -> Scan:
    """Run the aggregate. `measures` has a list for each model, and `extras` are further aggregates.

    Each cell samples one value of each column in `sampled`. `with_hashes` adds the columns `hash_<slicing>`,
    by which a later pass finds each row's groups.
    """
    df, fields, keys = _with_keys(rows, task, measures)
    aggregates: list[str] = []
    pools: dict[str, str] = {}
    for model_fields, model_measures in zip(fields, measures, strict=True):
        for measure in model_measures:
            aggregates += _aggregates(rows, measure, model_fields)
            pools |= without_window_values(measure.term, model_fields, rows.weight_sql(measure.weight))[1]
    columns = {sql: f"result_{i}" for i, sql in enumerate(dict.fromkeys([*aggregates, *extras]))}
    most_cells = min(MAX_CELLS, MAX_NUMBERS // len(columns))
    slicings = rows.manifest.slicings
    crossed, apart = crossed_sets(rows, task), _grouping_sets(slicings, 0)
    if pools:  # A pool lies within one slice, so no slicing can be added up from a finer one.
        crossed = apart = list(map(frozenset, slicings))
    attempts = [(apart, most_cells)]
    if crossed != apart:
        # Crossing is faster only if it spares the rows all copies. Otherwise it is a last resort, since
        # columns that go together have fewer cells crossed.
        attempts.insert(len(crossed) > 1, (crossed, min(most_cells, MAX_CROSSED_CELLS)))
    may_be_many = bool(rows.slice_sql or rows.dataset_sql) or len(task.cell_keys) > 1
    counts_first = may_be_many and rows.manifest.buckets > 1 and len(columns) > MAX_SUMS_UNCOUNTED
    if sampled:
        df = df.selectExpr("*", _RANDOM, _ROW_BLOCK)
        columns |= {sample_sql(sql): f"sample_{i}" for i, sql in enumerate(sampled)}
        if not (may_be_many or pools or BUCKET in keys or "model" in keys):
            keys = [*keys, "row_block"]
    for grouping_sets, cap in attempts:
        if counts_first and _fewest_cells(rows, df, grouping_sets, keys) > cap:
            continue
        cells = _grouped(rows, df, grouping_sets, keys, columns, pools).limit(cap + 1)
        table = _collected(rows, _with_cell_count(cells, cap) if may_be_many else cells, with_hashes)
        if _count_of(table) <= cap:
            return Scan(
                table, rows, _covering_sets(slicings, grouping_sets), "model" in keys, fields, columns
            )
    raise _too_many_cells(rows, task, df, most_cells)


def scan_slices(rows: Rows) -> Scan | None:
    """Count the rows of each slice, in a scan that reads no other column. None if there are too many."""
    grouping_sets, columns = _grouping_sets(rows.manifest.slicings, 0), {COUNT: "units"}
    cells = _grouped(rows, rows.df, grouping_sets, rows.dataset_sql, columns, {}).limit(MAX_SLICES + 1)
    table = _collected(rows, _with_cell_count(cells, MAX_SLICES), with_hashes=True)
    covering = _covering_sets(rows.manifest.slicings, grouping_sets)
    return Scan(table, rows, covering, False, [], columns) if _count_of(table) <= MAX_SLICES else None


def _aggregates(rows: Rows, measure: Measure, fields: Fields) -> list[str]:
    weight = rows.weight_sql(measure.weight)
    term, _ = without_window_values(measure.term, fields, weight)
    return aggregates_of(replace(measure, term=term), fields, weight)


def _covering_sets(slicings: Sequence[Slicing], grouping_sets: list[GroupingSet]) -> list[int]:
    """For each slicing, the grouping set that it is added up from."""
    return [
        grouping_sets.index(slicing)
        if slicing in grouping_sets
        else [grouping_set >= slicing for grouping_set in grouping_sets].index(True)
        for slicing in map(frozenset, slicings)
    ]


def _keys_by_model(rows: Rows, task: Task) -> list[str]:
    """The cell keys that differ between the models, as the predicted class does."""
    return [
        key
        for key in task.cell_keys
        if any(model_fields.get(key, key) != key for model_fields in rows.fields)
    ]


def groups_by_model(rows: Rows, task: Task) -> bool:
    """Whether the scan takes a row for each model, as opposed to columns."""
    return bool(rows.manifest.is_long or _keys_by_model(rows, task) or task.copied_fields)


def _with_keys(
    rows: Rows, task: Task, measures: Sequence[Sequence[Measure]]
) -> tuple[DataFrame, list[Fields], list[str]]:
    """The rows to group, each model's fields in them, and the keys other than the slices."""
    keys = ["failed_check", *rows.dataset_sql, *task.cell_keys]
    if rows.manifest.buckets > 1:
        keys.append(BUCKET)
    if not groups_by_model(rows, task):
        return rows.df, rows.fields, keys
    per_model_keys = _keys_by_model(rows, task)
    read = [
        name
        for model_measures in measures
        for measure in model_measures
        for name in field_names(measure.term)
    ]
    names = list(dict.fromkeys([*read, *per_model_keys, *task.copied_fields]))
    df = rows.one_per_model(names)
    if per_model_keys:
        df = df.withColumns({key: F.col(f"own_{key}") for key in per_model_keys})
    shared = [{name: f"own_{name}" for name in names} for _ in rows.fields]
    df = task.copies(df, shared[0])
    # A single model keeps its own SQL, so that a measure and an assumption can share an aggregate.
    is_alone = len(rows.fields) == 1 and not rows.manifest.is_long
    return df, rows.fields if is_alone else shared, [*keys, "model"]


def crossed_sets(rows: Rows, task: Task) -> list[GroupingSet]:
    """The fewest grouping sets that are likely to have few enough cells."""
    # Buckets and pairs of classes multiply the cells, which leaves less room for crossing.
    has_many_cells = rows.manifest.buckets > 1 or len(task.cell_keys) > 1
    return _grouping_sets(rows.manifest.slicings, 2 if has_many_cells else 3)


def _grouping_sets(slicings: Sequence[Slicing], most_columns: int) -> list[GroupingSet]:
    """Pack the slicings into few grouping sets of at most `most_columns` columns, or a slicing's
    own number.
    """
    grouping_sets: list[GroupingSet] = []
    for slicing in sorted(map(frozenset, slicings), key=len, reverse=True):
        if any(grouping_set >= slicing for grouping_set in grouping_sets):
            continue
        with_room = [
            i for i, grouping_set in enumerate(grouping_sets) if len(grouping_set | slicing) <= most_columns
        ]
        if with_room:
            grouping_sets[with_room[0]] |= slicing
        else:
            grouping_sets.append(slicing)
    return grouping_sets


def _grouped(
    rows: Rows,
    df: DataFrame,
    grouping_sets: list[GroupingSet],
    keys: list[str],
    columns: dict[str, str],
    pools: dict[str, str],
) -> DataFrame:
    """The lazy aggregate. `columns` names the result of each aggregate's SQL."""
    slices = restored = list(rows.slice_sql.values())
    if len(grouping_sets) > 1:
        df, slices, restored = _copy_for_each(rows, df, grouping_sets)
        keys = [*keys, "grouping_set"]
    if pools:
        df = with_window_values(df, pools, [*rows.pool, *(key for key in keys if key != BUCKET), *slices])
    cells = df.groupBy(*keys, *slices).agg(*(F.expr(f"{sql} AS {name}") for sql, name in columns.items()))
    return cells.selectExpr(*keys, *restored, *columns.values()) if len(grouping_sets) > 1 else cells


def _copy_for_each(
    rows: Rows, df: DataFrame, grouping_sets: list[GroupingSet]
) -> tuple[DataFrame, list[str], list[str]]:
    """Copy each row for each grouping set, so that the sets' sizes add up and do not multiply.

    The sets put their values in shared columns, since Spark groups faster by few. Returns those columns too,
    and the SQL that makes the slice columns from them again.
    """
    types = dict(df.select(*rows.slice_sql.values()).dtypes)
    shared: dict[tuple[str, int], dict[int, str]] = {}  # by type and position: each set's column
    for number, grouping_set in enumerate(grouping_sets):
        used: Counter[str] = Counter()
        for sql in (sql for column, sql in rows.slice_sql.items() if column in grouping_set):
            shared.setdefault((types[sql], used[types[sql]]), {})[number] = sql
            used[types[sql]] += 1
    by_name = {f"slice_values_{index}": by_set for index, by_set in enumerate(shared.values())}

    def of_grouping_set(cases: Iterable[tuple[int, str]], name: str) -> str:
        whens = " ".join(f"WHEN {number} THEN {sql}" for number, sql in cases)
        return f"CASE grouping_set {whens} END AS {name}"

    df = df.selectExpr(
        "*", f"explode(array({', '.join(map(str, range(len(grouping_sets))))})) AS grouping_set"
    )
    df = df.selectExpr("*", *(of_grouping_set(by_set.items(), name) for name, by_set in by_name.items()))
    places = [(sql, number, name) for name, by_set in by_name.items() for number, sql in by_set.items()]
    restored = [
        of_grouping_set(((number, name) for held, number, name in places if held == sql), sql)
        for sql in types
    ]
    return df, list(by_name), restored


def _fewest_cells(rows: Rows, df: DataFrame, grouping_sets: list[GroupingSet], keys: list[str]) -> int:
    """A lower bound on the number of cells.

    It ignores failed checks, which would need every model's column.
    """
    return _grouped(
        rows, df, grouping_sets, [key for key in keys if key != "failed_check"], {"count(1)": "units"}, {}
    ).count()


def _with_cell_count(cells: DataFrame, most: int) -> DataFrame:
    """Add the number of cells as a column. If there are more than `most`, keep only one, to carry that
    number.
    """
    # After a limit that binds, all rows are in one partition. Naming it spares the log a warning.
    counted = cells.selectExpr("*", f"count(1) OVER (PARTITION BY spark_partition_id()) AS {_CELLS}")
    kept = counted.where(f"{_CELLS} <= {most} OR monotonically_increasing_id() = 0")
    # A task's result is held several times over on its way, so a large one is spread over tasks.
    return kept.hint("rebalance")


def _count_of(cells: pa.Table) -> int:
    """The number of cells. Spark drops a limit that cannot bind, and then _CELLS counts only one
    partition.
    """
    counted = cells[_CELLS][0].as_py() if len(cells) and _CELLS in cells.column_names else 0
    return max(int(counted), len(cells))


def _collected(rows: Rows, grouped: DataFrame, with_hashes: bool) -> pa.Table:
    """Collect the cells, with the dataset and the slice values as text."""
    manifest = rows.manifest
    names = {sql: values_column(column) for column, sql in rows.slice_sql.items()}
    names |= dict.fromkeys(rows.dataset_sql, DATASET)
    texts = {sql: text_sql(sql, column.spelling, column.bins) for column, sql in rows.slice_sql.items()}
    texts |= {sql: text_sql(sql, manifest.dataset_spelling) for sql in rows.dataset_sql}
    added = [f"{text} AS {sql}_text" for sql, text in texts.items()]
    if with_hashes:
        added += [f"{rows.group_hash(i) or '0L'} AS hash_{i}" for i in range(len(manifest.slicings))]
    table = collect_arrow(grouped.selectExpr("*", *added).drop(*names))
    table = table.rename_columns([names.get(name.removesuffix("_text"), name) for name in table.column_names])
    collations = {values_column(column): column.collation for column in rows.slice_sql}
    for name, collation in (collations | {DATASET: manifest.dataset_collation}).items():
        if collation is not None:
            table = with_one_spelling(grouped.sparkSession, table, name, collation)
    if not rows.dataset_sql:
        table = table.append_column(DATASET, pa.repeat(ONLY_DATASET, len(table)))
    return table.combine_chunks()


def _too_many_cells(rows: Rows, task: Task, df: DataFrame, most: int) -> SparkEvalError:
    manifest = rows.manifest
    slicings = {
        f"Slicing by {[column.name for column in slicing]}": [rows.slice_sql[column] for column in slicing]
        for slicing in manifest.slicings[1:]
    }
    suspects = slicings | {subject: [key] for key, subject in task.cell_keys.items()}
    suspects |= {f"Column {manifest.dataset_column!r}": [sql] for sql in rows.dataset_sql}
    counts = [f"approx_count_distinct(struct({', '.join(columns)}), 0.02)" for columns in suspects.values()]
    count, suspect = max(zip(df.selectExpr(*counts).collect()[0], suspects, strict=True))
    fix = "Check that it is the right column. For a continuous label, use task='regression'."
    if suspect in slicings:
        fix = FEWER_SLICES
    if manifest.buckets > 1:
        fix += f" Intervals take {manifest.buckets} times as many, so leaving out confidence helps too."
    return SparkEvalError(
        f"{suspect} gives about {count:,} different values, and the statistics would have more than "
        f"{most:,} cells. {fix}"
    )


def groups_of(scan: Scan) -> Grouping:
    """Find the groups (slices of datasets), and which of the scan's rows belong to each."""
    grouping_set = scan.key("grouping_set")
    rows_of_slicings = [np.flatnonzero(grouping_set == home) for home in scan.grouping_set_of_slicing]
    return find_groups(scan.table, rows_of_slicings, scan.rows.manifest)


def cells_of_models(
    scan: Scan, grouping: Grouping, cell_keys: Iterable[str], measures: Sequence[Sequence[Measure]]
) -> Iterator[pa.Table]:
    """Yield each model's cells by group and bucket. In wide input, the models share their key columns in
    memory.
    """
    keys = pa.table({BUCKET: scan.key(BUCKET), **{name: scan.table[name] for name in cell_keys}})
    scanned: dict[tuple[str, ...], MeasureParts] = {}
    merged: dict[tuple[str, ...], MeasureParts] = {}
    for model, merger in enumerate(_mergers(scan, grouping, keys)):
        if scan.by_model:
            merged.clear()
        parts_by_measure = {}
        for measure in measures[model]:
            sql = tuple(scan.aggregates(measure, model))
            if sql not in merged:
                parts = scanned.get(sql) or as_parts(
                    measure.term, [scan.result(aggregate) for aggregate in sql]
                )
                merged[sql] = merger.merge(measure, parts)
                if scan.by_model:  # Every model reads the same columns.
                    scanned[sql] = parts
            parts_by_measure[measure] = merged[sql]
        yield merger.table(parts_by_measure)


def _mergers(scan: Scan, grouping: Grouping, keys: pa.Table) -> Iterator[CellMerger]:
    models = len(scan.fields)
    if not scan.by_model:
        yield from itertools.repeat(CellMerger.of(keys, grouping.rows, grouping.groups), models)
        return
    model = scan.key("model")[grouping.rows]
    ends = np.cumsum(np.bincount(model, minlength=models))
    for of_model in np.split(np.argsort(model, kind="stable"), ends[:-1]):
        yield CellMerger.of(keys, grouping.rows[of_model], grouping.groups[of_model])
