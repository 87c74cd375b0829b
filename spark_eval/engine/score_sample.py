"""A sample of the scores that the main pass takes along the way: one random score from each cell.

The sorted pass uses it to choose its score ranges, which would otherwise take another scan.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.engine.aggregates import COUNT
from spark_eval.engine.rows import Rows
from spark_eval.engine.scan import Scan, sample_sql
from spark_eval.statistics.arrays import Array, positions_in
from spark_eval.statistics.groups import COPY, DATASET
from spark_eval.tasks.task import Task

_MAX_COLUMNS = 16  # past this, a scan for the sample is small beside the sort


def columns_to_sample(rows: Rows, task: Task) -> list[str]:
    """The SQL of the score columns to sample."""
    if task.measures_each_class or task.has_lists:
        return []
    sorted_models = [
        (model, model_fields) for model, model_fields in enumerate(rows.fields) if "sorted" in model_fields
    ]
    columns = {
        rows.field_sql(model, name): None
        for model, model_fields in sorted_models
        for name in ("sorted", "score")
        if name in model_fields
    }
    return list(columns) if len(columns) <= _MAX_COLUMNS else []


@dataclass(frozen=True)
class ScoreSample:
    """Each array has one entry per cell."""

    scores: dict[str, Array]  # by SQL
    rows: Array
    models: Array
    datasets: Array
    names_of_datasets: list[str]

    @classmethod
    def in_scan(cls, valid: Scan, columns: list[str]) -> ScoreSample:
        """Read the sample from the scan's finest grouping set, which is the one whose largest cell is
        smallest.
        """
        grouping_sets, rows = valid.key("grouping_set"), valid.result(COUNT).to_numpy()
        finest = min(
            np.unique(grouping_sets),
            key=lambda grouping_set: rows[grouping_sets == grouping_set].max(),
            default=0,
        )
        is_once = (valid.key(COPY) == 0) & (valid.rows.manifest.is_long | (valid.key("model") == 0))
        cells = valid.where((grouping_sets == finest) & is_once)
        scores = {sql: cells.result(sample_sql(sql)).to_numpy() for sql in columns}
        names = cells.table[DATASET].unique().to_pylist()
        datasets = positions_in(cells.table[DATASET], names)
        return cls(scores, cells.result(COUNT).to_numpy(), cells.key("model"), datasets, names)

    def of(self, column: str, model: int | None, dataset: str | None) -> tuple[Array, Array] | None:
        """The sampled scores in rising order, and how many rows each stands for. None if there are none."""
        if column not in self.scores:
            return None
        is_wanted = np.isfinite(self.scores[column]) & (self.models == (model or 0))
        if dataset is not None:
            is_wanted &= self.datasets == self.names_of_datasets.index(dataset)
        scores, rows = self.scores[column][is_wanted], self.rows[is_wanted]
        order = np.argsort(scores)
        return (scores[order], rows[order]) if is_wanted.any() else None
