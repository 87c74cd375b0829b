"""The one aggregate of the main pass: at the finest grain, for all models and slicings at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import FEWER_SLICES, MOST_CELLS, MOST_NUMBERS
from spark_eval.engine.aggregates import aggregates_of
from spark_eval.engine.group_names import text_sql, with_one_spelling
from spark_eval.engine.pools import unpooled, with_pools
from spark_eval.engine.rows import Rows
from spark_eval.spark.arrow import collect_arrow
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.cells import BUCKET, COPY
from spark_eval.statistics.groups import DATASET, ONLY_DATASET, values_column
from spark_eval.statistics.manifest import SliceColumn, Slicing
from spark_eval.statistics.measures import Measure, field_names
from spark_eval.tasks.base.inputs import Fields
from spark_eval.tasks.base.task import Task

Grain = frozenset[SliceColumn]
"""Slice columns that are crossed. Each slicing is a part of some grain, and each grain holds every row."""
# Past this many cells, crossing slicings costs more than a second scan that keeps them apart.
MOST_CROSSED_CELLS = 500_000
# Buckets make many cells, and past this many sums their scan is so slow that counting them first adds little.
MOST_SUMS_UNCOUNTED = 100
_CELLS = "cells"
_LOT = "xxhash64(monotonically_increasing_id(), 1) AS lot"
# Where there would be only a cell or two to draw from, each stretch of 65,536 rows gets its own.
_STRETCH = "pmod(shiftright(monotonically_increasing_id(), 16), 8191) AS stretch"


@dataclass(frozen=True)
class Scan:
    """What Spark sent: a row per grain, fault, dataset, slice values, bucket, cell keys and perhaps model."""

    table: pa.Table
    rows: Rows
    grain_of_slicing: list[int]
    by_model: bool
    fields: list[Fields]  # each model's, as the aggregates saw them
    columns: dict[str, str]  # by an aggregate's SQL

    def key(self, name: str) -> Array:
        """A whole-number key; zeros if the pass did not need it."""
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
        """Without the copies that further grains, models and the task made."""
        is_first = (self.key("grain") == 0) & (self.key(COPY) == 0)
        return self.where(is_first & (self.rows.manifest.is_long | (self.key("model") == 0)))


def draw_sql(column: str) -> str:
    return f"double(max_by({column}, lot))"


def scan_rows(
    rows: Rows,
    task: Task,
    measures: Sequence[Sequence[Measure]],
    extras: Sequence[str],
    with_hashes: bool,
    drawn: Sequence[str] = (),
) -> Scan:
    """`measures` are each model's, and `extras` further aggregates. Each cell draws a value of all `drawn`.

    `with_hashes` adds `hash_<slicing>`, by which a later pass finds each row's groups.
    """
    df, fields, keys = _with_keys(rows, task, measures)
    aggregates: list[str] = []
    pools: dict[str, str] = {}
    for own, own_measures in zip(fields, measures, strict=True):
        for measure in own_measures:
            aggregates += _aggregates(rows, measure, own)
            pools |= unpooled(measure.term, own, rows.weight_sql(measure.weight))[1]
    columns = {sql: f"result_{i}" for i, sql in enumerate(dict.fromkeys([*aggregates, *extras]))}
    most_cells = min(MOST_CELLS, MOST_NUMBERS // len(columns))
    slicings = rows.manifest.slicings
    # Buckets and pairs of classes multiply the cells, which leaves less room for crossing.
    crossed = _grains(slicings, 2 if rows.manifest.buckets > 1 or len(task.cell_keys) > 1 else 3)
    apart = _grains(slicings, 0)
    if pools:  # A pool lies within one slice, so no slicing can be added up from a finer one.
        crossed = apart = list(map(frozenset, slicings))
    attempts = [(apart, most_cells)]
    if crossed != apart:
        # Crossing is faster only if it spares the rows all copies. Otherwise it is a last resort, since
        # columns that go together have fewer cells crossed.
        attempts.insert(len(crossed) > 1, (crossed, min(most_cells, MOST_CROSSED_CELLS)))
    may_be_many = bool(rows.slice_sql or rows.dataset_sql) or len(task.cell_keys) > 1
    counts_first = may_be_many and rows.manifest.buckets > 1 and len(columns) > MOST_SUMS_UNCOUNTED
    if drawn:
        df = df.selectExpr("*", _LOT, _STRETCH)
        columns |= {draw_sql(sql): f"draw_{i}" for i, sql in enumerate(drawn)}
        if not (may_be_many or pools or BUCKET in keys or "model" in keys):
            keys = [*keys, "stretch"]
    for grains, cap in attempts:
        if counts_first and _fewest_cells(rows, df, grains, keys) > cap:
            continue
        cells = _grouped(rows, df, grains, keys, columns, pools).limit(cap + 1)
        table = _collected(rows, _all_or_one(cells, cap) if may_be_many else cells, with_hashes)
        if _count_of(table) <= cap:
            homes = [_home(frozenset(one), grains) for one in slicings]
            return Scan(table.combine_chunks(), rows, homes, "model" in keys, fields, columns)
    raise _too_many_cells(rows, task, df, most_cells)


def _aggregates(rows: Rows, measure: Measure, fields: Fields) -> list[str]:
    weight = rows.weight_sql(measure.weight)
    return aggregates_of(unpooled(measure.term, fields, weight)[0], fields, weight, measure.centre)


def _home(slicing: Grain, grains: list[Grain]) -> int:
    return grains.index(slicing) if slicing in grains else [grain >= slicing for grain in grains].index(True)


def _with_keys(
    rows: Rows, task: Task, measures: Sequence[Sequence[Measure]]
) -> tuple[DataFrame, list[Fields], list[str]]:
    """The rows to group, each model's fields in them, and the keys other than the slices."""
    keys = ["fault", *rows.dataset_sql, *task.cell_keys]
    if rows.manifest.buckets > 1:
        keys.append(BUCKET)
    own_keys = [key for key in task.cell_keys if any(own.get(key, key) != key for own in rows.fields)]
    if not (rows.manifest.is_long or own_keys or task.copied_fields):
        return rows.df, rows.fields, keys
    # A key that differs between the models, as the predicted class does, takes a row per model.
    read = [name for own in measures for measure in own for name in field_names(measure.term)]
    names = list(dict.fromkeys([*read, *own_keys, *task.copied_fields]))
    df = rows.one_per_model(names)
    if own_keys:
        df = df.withColumns({key: F.col(f"own_{key}") for key in own_keys})
    shared = [{name: f"own_{name}" for name in names} for _ in rows.fields]
    df = task.copies(df, shared[0])
    # A lone model keeps its own names, so that a measure and an assumption can share an aggregate.
    is_alone = len(rows.fields) == 1 and not rows.manifest.is_long
    return df, rows.fields if is_alone else shared, [*keys, "model"]


def _grains(slicings: Sequence[Slicing], most_columns: int) -> list[Grain]:
    grains: list[Grain] = []
    for slicing in sorted(map(frozenset, slicings), key=len, reverse=True):
        if any(grain >= slicing for grain in grains):
            continue
        roomy = [i for i, grain in enumerate(grains) if len(grain | slicing) <= most_columns]
        if roomy:
            grains[roomy[0]] |= slicing
        else:
            grains.append(slicing)
    return grains


def _grouped(
    rows: Rows,
    df: DataFrame,
    grains: list[Grain],
    keys: list[str],
    columns: dict[str, str],
    pools: dict[str, str],
) -> DataFrame:
    slices = list(rows.slice_sql.values())
    if len(grains) > 1:
        # A copy of the row per grain, so that the grains' sizes add and never multiply.
        df = df.selectExpr("*", f"explode(array({', '.join(map(str, range(len(grains))))})) AS grain")
        blanked = []
        for column, sql in rows.slice_sql.items():
            homes = ", ".join(str(i) for i, grain in enumerate(grains) if column in grain)
            blanked.append(f"IF(grain IN ({homes}), {sql}, NULL) AS {sql}")
        df = df.selectExpr(*(name for name in df.columns if name not in slices), *blanked)
        keys = [*keys, "grain"]
    if pools:
        df = with_pools(df, pools, [*rows.pool, *(key for key in keys if key != BUCKET), *slices])
    return df.groupBy(*keys, *slices).agg(*(F.expr(f"{sql} AS {name}") for sql, name in columns.items()))


def _fewest_cells(rows: Rows, df: DataFrame, grains: list[Grain], keys: list[str]) -> int:
    """Faults are left out, since only they need every model's column."""
    return _grouped(
        rows, df, grains, [key for key in keys if key != "fault"], {"count(1)": "units"}, {}
    ).count()


def _all_or_one(cells: DataFrame, most: int) -> DataFrame:
    """With their number as _CELLS, for cells that may be many. If they are too many, just one is kept."""
    # After a limit that binds, all rows are in one partition. Naming it spares the log a warning.
    counted = cells.selectExpr("*", f"count(1) OVER (PARTITION BY spark_partition_id()) AS {_CELLS}")
    kept = counted.where(f"{_CELLS} <= {most} OR monotonically_increasing_id() = 0")
    # A task's result is held several times over on its way, so a large one is spread over tasks.
    return kept.hint("rebalance")


def _count_of(cells: pa.Table) -> int:
    """Spark drops a limit that it finds cannot bind, and then _CELLS counts only a partition's."""
    counted = cells[_CELLS][0].as_py() if len(cells) and _CELLS in cells.column_names else 0
    return max(int(counted), len(cells))


def _collected(rows: Rows, grouped: DataFrame, with_hashes: bool) -> pa.Table:
    """With the dataset and the slice values as text, under the names that a table of groups has."""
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
    return table if rows.dataset_sql else table.append_column(DATASET, pa.repeat(ONLY_DATASET, len(table)))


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
