"""Work that the main pass leaves to the sorted pass, whose Python workers get every row anyway.

To add up many slicings, Spark must copy each row for each of them. NumPy does it several times faster.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.base.errors import SparkEvalError
from spark_eval.engine.aggregates import parts_of_row
from spark_eval.engine.rows import Rows
from spark_eval.spark.hashing import changed_table
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import BUCKET, CellMerger
from spark_eval.statistics.measures import Measure
from spark_eval.statistics.statistics import Statistics, count_rows
from spark_eval.workers.packing import BUCKET_BITS, GroupLookup, Reduction
from spark_eval.workers.reductions import CELL, CellSums
from spark_eval.workers.row_encoding import DOUBLE_BITS, Arrays, to_bytes

MAX_SUMS_IN_A_WORKER = 12_000_000  # cells times their columns; a worker holds them three times over
_ROWS_PER_PART = 1_000_000


@dataclass(frozen=True)
class Deferred:
    """`reduction` runs in the workers, and `finish` completes the statistics with what its parts gave."""

    reduction: Reduction
    finish: Callable[[Statistics, Arrays], Statistics]
    bits_by_sql: Mapping[str, int]  # the integers that it reads
    numbers: Sequence[str] = ()


def parts_for(rows: int) -> int:
    """The number of parts to divide a reduction into."""
    return math.ceil(rows / _ROWS_PER_PART)


class GroupHashes(NamedTuple):
    """The values of a hash that tells some groups apart, and the group that each stands for."""

    sql: str | None  # None if there is no column to hash
    hashes: Array
    groups: Array

    @classmethod
    def of(cls, sql: str | None, hashes_of_cells: Array, groups_of_cells: Array) -> GroupHashes:
        hashes, first, index = np.unique(hashes_of_cells, return_index=True, return_inverse=True)
        if (groups_of_cells[first][index] != groups_of_cells).any():
            raise _hash_collision()
        return cls(sql, hashes, groups_of_cells[first])

    def lookup(self, bits_by_sql: dict[str, int]) -> GroupLookup:
        """How workers find a row's group: by as few bits of its hash as tell the groups apart.

        Adds that column to `bits_by_sql`.
        """
        if len(self.groups) == 1:
            return GroupLookup(None, to_bytes({"groups": self.groups}))
        for bits in range(len(self.groups).bit_length(), DOUBLE_BITS + 1):
            codes = self.hashes % (2**bits - 1)
            if len(np.unique(codes)) == len(codes):
                column = f"pmod({self.sql}, {2**bits - 1}L)"
                bits_by_sql[column] = bits
                return GroupLookup(column, to_bytes({"codes": codes, "groups": self.groups}))
        raise _hash_collision()


def _hash_collision() -> SparkEvalError:
    return SparkEvalError("Two slices have the same hash. Change the order or type of their columns.")


class CellKeys(NamedTuple):
    """The distinct values of a task's cell keys, such as its labels. A "group" of `hashes` is a row."""

    values: pa.Table
    hashes: GroupHashes


def deferred_cells(
    rows: Rows,
    statistics: Statistics,
    slicings: Sequence[GroupHashes],
    cell_keys: CellKeys,
    rows_of_groups: Array,
) -> Deferred | None:
    """The work of adding up the cells of every group. None if they are too many for a worker."""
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
    buckets, keys = rows.manifest.buckets, len(np.unique(cell_keys.hashes.groups))
    if len(rows_of_groups) * buckets * keys * sum(len(sqls) for _, sqls in distinct) > MAX_SUMS_IN_A_WORKER:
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
        cell_keys.hashes.lookup(bits_by_sql),
        buckets,
        parts_for(int(rows_of_groups[statistics.overall].sum())),
    )
    names = {key: sums.names(index) for index, key in enumerate(distinct)}
    names_by_model = [
        {measure: names[measure.term.rule, sqls] for measure, sqls in of_model.items()}
        for of_model in columns
    ]
    finish = partial(_with_cells, names_by_model, cell_keys.values, keys, rows_of_groups)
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
