"""Work that the main pass leaves to the sorted pass, whose Python workers get every row anyway.

To add up many slicings, Spark must copy each row for each of them. NumPy does it several times faster.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from spark_eval.engine.aggregates import COUNT, parts_of_row
from spark_eval.engine.custom_terms import explaining_user_sql_errors
from spark_eval.engine.group_hashes import GroupHashes, group_hashes
from spark_eval.engine.metric_choice import require_small_result
from spark_eval.engine.plan import Plan
from spark_eval.engine.rows import Rows, hash_sql
from spark_eval.engine.scan import Scan, crossed_sets, groups_by_model, groups_of, scan_slices
from spark_eval.spark.hashing import changed_table
from spark_eval.spark.progress import begin_pass
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import BUCKET, DATASET, GROUP, CellMerger
from spark_eval.statistics.measures import Measure
from spark_eval.statistics.statistics import Statistics, count_rows, with_groups, with_tables
from spark_eval.tasks.task import RESIDUAL_CURVES, Task
from spark_eval.workers.packing import BUCKET_BITS, Reduction
from spark_eval.workers.reductions import CELL, CellSums
from spark_eval.workers.row_encoding import Arrays

MAX_SUMS_IN_A_WORKER = 12_000_000  # cells times their columns; a worker holds them three times over
_NUMBERS_PER_PART = 4_000_000
PARTITIONS = "max(partition) + 1"
"""An aggregate on `Rows.overall`."""


@dataclass(frozen=True)
class Deferred:
    """`reduction` runs in the workers, and `finish` completes the statistics with what its parts gave."""

    reduction: Reduction
    finish: Callable[[Statistics, Arrays], Statistics]
    bits_by_sql: Mapping[str, int]  # the integers that it reads
    numbers: Sequence[str] = ()


def parts_for(numbers: int) -> int:
    """Into how many parts to divide a reduction that shuffles so many numbers. One task holds a part."""
    return math.ceil(numbers / _NUMBERS_PER_PART)


def pays_to_defer_cells(rows: Rows, task: Task, measures: Sequence[Sequence[Measure]]) -> bool:
    """Whether Spark would have to copy the rows for the slicings, and for nothing else."""
    if groups_by_model(rows, task) or any(measure.term.is_pooled for measure in chain(*measures)):
        return False
    # The pass for residuals relies on a checksum that covers the slices.
    bins_residuals = bool(rows.manifest.curves) and task.curves is RESIDUAL_CURVES
    return len(crossed_sets(rows, task)) > 1 and not bins_residuals


def hash_of_cell_keys(task: Task) -> str:
    """An aggregate that gives the hash by which workers tell the task's cell keys apart."""
    return f"min({hash_sql(list(task.cell_keys)) or '0L'})"


def with_deferred_cells(
    plan: Plan, rows: Rows, scan: Scan, overall: Statistics
) -> tuple[Statistics, list[GroupHashes], Deferred] | None:
    """Find the slices, and leave their cells to the workers. None if they are too many for that.

    `scan` and `overall` are those of `rows.overall`.
    """
    begin_pass("Finding the slices")
    with explaining_user_sql_errors(plan.inputs.spec):
        slices = scan_slices(rows)
    if slices is None:
        return None
    if set(slices.table[DATASET].to_pylist()) != set(overall.datasets):
        raise changed_table()
    grouping = groups_of(slices)
    manifest = replace(overall.manifest, slicings=rows.manifest.slicings, confidence=rows.manifest.confidence)
    statistics = replace(overall, manifest=manifest, groups=grouping.table)
    renumbered = statistics.overall
    models = {
        name: with_tables(model, lambda cells: with_groups(cells, renumbered[cells[GROUP].to_numpy()]))
        for name, model in overall.models.items()
    }
    statistics, slicings = replace(statistics, models=models), group_hashes(slices, grouping)
    require_small_result(statistics, plan.metrics)

    names = list(plan.task.cell_keys)
    of_keys, first = np.unique(scan.result(hash_of_cell_keys(plan.task)).to_numpy(), return_index=True)
    keys = GroupHashes(hash_sql(names), of_keys, np.arange(len(first)))
    sizes = np.bincount(grouping.groups, slices.result(COUNT).to_numpy()[grouping.rows])
    key_values, partitions = scan.table.take(first).select(names), scan.result(PARTITIONS).to_numpy().max()
    cells = _cell_sums(rows, statistics, slicings, keys, key_values, sizes, int(partitions))
    return None if cells is None else (statistics, slicings, cells)


def _cell_sums(
    rows: Rows,
    statistics: Statistics,
    slicings: Sequence[GroupHashes],
    cell_keys: GroupHashes,
    key_values: pa.Table,
    rows_of_groups: Array,
    partitions: int,
) -> Deferred | None:
    """The work of adding up every group's cells. A "group" of `cell_keys` is a row of `key_values`."""
    columns = [
        {
            measure: tuple(parts_of_row(measure, model_fields, rows.weight_sql(measure.weight)))
            for measure in model.measures
        }
        for model, model_fields in zip(statistics.models.values(), rows.fields, strict=True)
    ]
    # Models share the measures that read none of their own fields.
    distinct = {
        (measure.term.rule, sqls): measure for of_model in columns for measure, sqls in of_model.items()
    }
    buckets, keys = rows.manifest.buckets, len(cell_keys.groups)
    cells, width = len(rows_of_groups) * buckets * keys, sum(len(sqls) for _, sqls in distinct)
    if cells * width > MAX_SUMS_IN_A_WORKER:
        return None
    bits_by_sql = {BUCKET: BUCKET_BITS} if buckets > 1 else {}
    numbers: list[str] = []
    for (rule, sqls), measure in distinct.items():
        if rule == "bits" or measure.is_flag:
            bits_by_sql[sqls[0]] = 64 if rule == "bits" else 1
        else:
            numbers += sqls
    sums = CellSums(
        [(measure, sqls) for (_, sqls), measure in distinct.items()],
        [slicing.lookup(bits_by_sql) for slicing in slicings],
        cell_keys.lookup(bits_by_sql),
        buckets,
        # Each partition sends every cell in which it has a row.
        min(parts_for(min(partitions * cells, int(rows_of_groups.sum())) * width), cells),
    )
    names = {key: sums.names(index) for index, key in enumerate(distinct)}
    names_by_model = [
        {measure: names[measure.term.rule, sqls] for measure, sqls in of_model.items()}
        for of_model in columns
    ]
    finish = partial(_with_cells, names_by_model, key_values, keys, rows_of_groups)
    return Deferred(sums, finish, bits_by_sql, numbers)


def _with_cells(
    names_by_model: Sequence[Mapping[Measure, Sequence[str]]],
    key_values: pa.Table,
    keys: int,
    rows_of_groups: Array,
    statistics: Statistics,
    sums: Arrays,
) -> Statistics:
    groups, key, bucket = np.unravel_index(
        sums[CELL], (len(rows_of_groups), keys, statistics.manifest.buckets)
    )
    of_cells = {name: key_values[name].take(key) for name in key_values.column_names}
    merger = CellMerger.of(pa.table({BUCKET: bucket, **of_cells}), np.arange(len(groups)), groups)
    models = {}
    for (name, model), names in zip(statistics.models.items(), names_by_model, strict=True):
        parts = {measure: tuple(sums[part] for part in names[measure]) for measure in model.measures}
        cells = merger.table({measure: merger.merge(measure, parts[measure]) for measure in parts})
        models[name] = replace(model, cells=cells)
    statistics = replace(statistics, models=models)
    # The checksum of these passes leaves the slices out, so that the first need not read them.
    if (count_rows(statistics, next(iter(models))).all != rows_of_groups).any():
        raise changed_table()
    return statistics
