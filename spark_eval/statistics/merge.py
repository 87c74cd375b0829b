"""Merges the statistics of several periods into those of all their rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spark_eval.base.names import natural_order
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.cells import GROUP, CellMerger, keys_of, parts_of
from spark_eval.statistics.groups import SLICING, find_groups
from spark_eval.statistics.measures import Measure, MeasureParts, Moments
from spark_eval.statistics.statistics import ModelStatistics, Statistics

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
