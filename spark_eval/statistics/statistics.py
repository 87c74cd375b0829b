"""`Statistics`: all that is kept of the rows, and how that of several periods is merged.

It needs no Spark.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.base.arguments import natural_order
from spark_eval.base.classes import Class
from spark_eval.statistics.arrays import Array, ranges
from spark_eval.statistics.groups import (
    DATASET,
    GROUP,
    SLICING,
    CellMerger,
    find_groups,
    keys_of,
    of_whole_rows,
    parts_of,
)
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import ROWS, Measure, MeasureParts, Moments
from spark_eval.statistics.sketches import RankSummary

# in one array of a block, over all models; a metric needs about 30 such arrays at once
_BLOCK_ENTRIES = 1_000_000
_MIN_BLOCK_ENTRIES_PER_MODEL = 8_192  # with fewer, Python's own overhead dominates


@dataclass(frozen=True)
class ModelSettings:
    """How one model's columns were read."""

    has_scores: bool = False
    decides: bool = True  # whether it makes predictions, which a classifier with no threshold does not
    threshold: float | None = None
    classes: tuple[Class, ...] = ()  # the class of each score, if the user or the metadata names them
    logits: bool = False
    # It was given no threshold, so it has 0.5. If its scores were then no probabilities, it decides nothing.
    cuts_at_a_half: bool = False
    lower_is_better: bool = False  # then the statistics hold its scores negated, but not `threshold`

    @property
    def needs_a_threshold(self) -> bool:
        return self.cuts_at_a_half and not self.decides

    def as_given(self, score: Any) -> Any:
        """A score of the statistics, or an array of them, in the terms of the user's column."""
        return 0.0 - score if self.lower_is_better else score


@dataclass(frozen=True, eq=False)
class ModelStatistics:
    """`ranks`, `curves`, `gains` and `summary` come from later passes, if there are any."""

    settings: ModelSettings
    measures: tuple[Measure, ...]
    cells: pa.Table  # GROUP, BUCKET, the task's cell keys, and each measure's columns
    ranks: pa.Table | None = None
    curves: pa.Table | None = None
    gains: pa.Table | None = None
    unlabelled: pa.Table | None = None  # for periods: like `cells`, for the rows whose label is null
    summary: RankSummary | None = None
    days: tuple[float, ...] | None = None  # of each dataset, if the model was there for only some of them


@dataclass(frozen=True, eq=False)
class Statistics:
    """One evaluation's counts and sums: its manifest, its table of groups, and each model's cells."""

    manifest: Manifest
    groups: pa.Table  # as `Grouping.table`; the models' tables refer to its rows by number
    models: dict[str, ModelStatistics]  # by name, in the order of the tables
    dropped: dict[str, int] = field(default_factory=dict)  # rows left out, by cause
    predicted_classes: tuple[Class, ...] = ()  # the predicted classes, if the prediction is not a cell key

    @property
    def overall(self) -> Array:
        """The overall group of each dataset."""
        return np.flatnonzero(self.groups[SLICING].to_numpy() == 0)

    @property
    def datasets(self) -> list[str]:
        return list(self.groups[DATASET].unique().to_pylist())


def of_groups(statistics: Statistics, groups: Array) -> Statistics:
    """The statistics of just these ascending groups, renumbered from 0.

    A model with no row in them is left out.
    """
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
    """Apply `change` to each of a model's tables that is sorted by GROUP."""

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
    """The rows of these groups, with the groups renumbered from 0."""
    table_groups = table[GROUP].to_numpy()
    starts, ends = (
        np.searchsorted(table_groups, groups.astype(table_groups.dtype), side) for side in ("left", "right")
    )
    are_neighbours = (starts[1:] == ends[:-1]).all()
    rows = (
        table.slice(starts[0], ends[-1] - starts[0]) if are_neighbours else table.take(ranges(starts, ends))
    )
    return with_groups(rows, np.repeat(np.arange(len(groups)), ends - starts))


def group_blocks(statistics: Statistics, entries_of_group: int) -> list[Array]:
    """Divide the groups into blocks, so that arrays by group, bucket and class stay small.

    The first block has all the overall groups.
    """
    size = max(
        1, max(_BLOCK_ENTRIES // len(statistics.models), _MIN_BLOCK_ENTRIES_PER_MODEL) // entries_of_group
    )
    is_slice = statistics.groups[SLICING].to_numpy() != 0
    starts = range(max(size, len(statistics.overall)), len(is_slice), size)
    return [np.sort(block) for block in np.split(np.argsort(is_slice, kind="stable"), starts)]


class RowCounts(NamedTuple):
    all: Array
    labelled: Array


def count_rows(statistics: Statistics, model: str) -> RowCounts:
    """The number of rows, and of labelled rows, in each group."""

    def by_group(cells: pa.Table | None) -> Array:
        if cells is None:
            return np.zeros(len(statistics.groups), dtype=np.int64)
        (rows,), originals = parts_of(cells, Measure(ROWS)), of_whole_rows(cells)
        return np.bincount(
            cells[GROUP].to_numpy()[originals], rows[originals], len(statistics.groups)
        ).astype(np.int64)

    model_statistics = statistics.models[model]
    labelled = by_group(model_statistics.cells)
    return RowCounts(labelled + by_group(model_statistics.unlabelled), labelled)


_CellsOfParts = Sequence[tuple[ModelStatistics, pa.Table, Array]]


def merge_statistics(parts: Sequence[Statistics]) -> tuple[Statistics, list[Array]]:
    """Merge parts that `Alignment` has given one shape. Also returns the new number of each part's groups.

    No row may be in two of the parts. Ranks and curves are not merged here.
    """
    manifest = parts[0].manifest
    every_group = pa.concat_tables([part.groups for part in parts])
    slicing = every_group[SLICING].to_numpy()
    rows_of_slicings = [np.flatnonzero(slicing == position) for position in range(len(manifest.slicings))]
    grouping = find_groups(every_group, rows_of_slicings, manifest)
    new_group = grouping.groups[np.argsort(grouping.rows)]
    new_groups = np.split(new_group, np.cumsum([len(part.groups) for part in parts[:-1]]))

    by_model: dict[str, list[tuple[ModelStatistics, Array]]] = {}
    for part, groups in zip(parts, new_groups, strict=True):
        for name, model in part.models.items():
            by_model.setdefault(name, []).append((model, groups))
    names = sorted(by_model, key=natural_order) if manifest.is_long else list(by_model)
    merged = Statistics(
        manifest,
        grouping.table,
        models={name: _merge_model(by_model[name]) for name in names},
        dropped=dict(sum((Counter(part.dropped) for part in parts), Counter())),
        predicted_classes=tuple(sorted({value for part in parts for value in part.predicted_classes})),
    )
    return merged, new_groups


def _merge_model(parts: list[tuple[ModelStatistics, Array]]) -> ModelStatistics:
    """Each part comes with the new number of each of its groups."""
    models = [model for model, _ in parts]
    settings, measures = models[0].settings, models[0].measures
    cells = [(model, model.cells, groups) for model, groups in parts]
    unlabelled = [
        (model, model.unlabelled, groups) for model, groups in parts if model.unlabelled is not None
    ]
    return ModelStatistics(
        settings,
        measures,
        _merge_cells(measures, cells),
        unlabelled=_merge_cells(measures, unlabelled) if unlabelled else None,
    )


def _merge_cells(measures: Sequence[Measure], parts: _CellsOfParts) -> pa.Table:
    keys = pa.concat_tables([keys_of(cells, measures) for _, cells, _ in parts])
    groups = np.concatenate([new_group[cells[GROUP].to_numpy()] for _, cells, new_group in parts])
    merger = CellMerger.of(keys, np.arange(len(keys)), groups)
    return merger.table(
        {measure: merger.merge(measure, _about_its_centre(measure, parts)) for measure in measures}
    )


def _about_its_centre(measure: Measure, parts: _CellsOfParts) -> MeasureParts:
    """The measure's values in all these cells. Moments about another centre are shifted to the measure's."""
    each = [parts_of(cells, measure) for _, cells, _ in parts]
    if measure.term.rule == "moments":
        centres = [model.measures[model.measures.index(measure)].centre for model, _, _ in parts]
        each = [Moments(*part).shifted(its - measure.centre) for part, its in zip(each, centres, strict=True)]
    return tuple(map(np.concatenate, zip(*each, strict=True)))
