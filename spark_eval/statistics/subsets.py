"""The statistics of just some groups, which are numbered from 0 again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spark_eval.statistics.arrays import Array, ranges
from spark_eval.statistics.cells import GROUP
from spark_eval.statistics.data import ModelStatistics, Statistics


def of_groups(statistics: Statistics, groups: Array) -> Statistics:
    """`groups` are in rising order. A model that has no row in them is left out."""
    count = len(statistics.groups)
    if len(groups) == count:
        return statistics
    models = {name: model_of_groups(model, groups, count) for name, model in statistics.models.items()}
    present = {
        name: model for name, model in models.items() if len(model.cells) or model.unlabelled is not None
    }
    return replace(statistics, groups=statistics.groups.take(groups), models=present)


def model_of_groups(model: ModelStatistics, groups: Array, of_all: int) -> ModelStatistics:
    subset = with_tables(model, lambda table: _rows_of(table, groups))
    ranks, unlabelled = model.ranks, subset.unlabelled
    if ranks is not None:
        classes = len(ranks) // of_all
        ranks = ranks.take(ranges(groups * classes, (groups + 1) * classes))
    return replace(
        subset, ranks=ranks, unlabelled=unlabelled if unlabelled is not None and len(unlabelled) else None
    )


def with_tables(model: ModelStatistics, change: Callable[[pa.Table], pa.Table]) -> ModelStatistics:
    """With a change to each table that has the column GROUP, by which it is sorted."""

    def changed(table: pa.Table | None) -> pa.Table | None:
        return None if table is None else change(table)

    summary = model.summary
    return replace(
        model,
        cells=change(model.cells),
        unlabelled=changed(model.unlabelled),
        curves=changed(model.curves),
        gains=changed(model.gains),
        summary=summary and summary._replace(knots=change(summary.knots), bins=changed(summary.bins)),
    )


def with_groups(table: pa.Table, groups: Array) -> pa.Table:
    position = table.column_names.index(GROUP)
    return table.set_column(position, GROUP, pa.array(groups, table.schema.field(position).type))


def _rows_of(table: pa.Table, groups: Array) -> pa.Table:
    own = table[GROUP].to_numpy()
    starts, ends = (np.searchsorted(own, groups.astype(own.dtype), side) for side in ("left", "right"))
    are_neighbours = (starts[1:] == ends[:-1]).all()
    rows = (
        table.slice(starts[0], ends[-1] - starts[0]) if are_neighbours else table.take(ranges(starts, ends))
    )
    return with_groups(rows, np.repeat(np.arange(len(groups)), ends - starts))
