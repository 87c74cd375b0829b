"""From what the scan sent to each model's cells, which no longer depend on the grain that it chose."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from spark_eval.engine.aggregates import as_parts
from spark_eval.engine.scan import Scan
from spark_eval.statistics.cells import BUCKET, CellMerger
from spark_eval.statistics.groups import Grouping, find_groups
from spark_eval.statistics.measures import Measure, MeasureParts


def groups_of(scan: Scan) -> Grouping:
    grain = scan.key("grain")
    rows_of_slicings = [np.flatnonzero(grain == home) for home in scan.grain_of_slicing]
    return find_groups(scan.table, rows_of_slicings, scan.rows.manifest)


def cells_of_models(
    scan: Scan, grouping: Grouping, cell_keys: Iterable[str], measures: Sequence[Sequence[Measure]]
) -> Iterator[pa.Table]:
    """`measures` are each model's. Models side by side share their keys and counts, in memory too."""
    keys = pa.table({BUCKET: scan.key(BUCKET), **{name: scan.table[name] for name in cell_keys}})
    scanned: dict[tuple[str, ...], MeasureParts] = {}
    merged: dict[tuple[str, ...], MeasureParts] = {}
    for model, merger in enumerate(_mergers(scan, grouping, keys)):
        if scan.by_model:
            merged.clear()
        own = {}
        for measure in measures[model]:
            sql = tuple(scan.aggregates(measure, model))
            if sql not in merged:
                parts = scanned.get(sql) or as_parts(measure.term, [scan.result(one) for one in sql])
                merged[sql] = merger.merge(measure, parts)
                if scan.by_model:  # Every model reads the same columns.
                    scanned[sql] = parts
            own[measure] = merged[sql]
        yield merger.table(own)


def _mergers(scan: Scan, grouping: Grouping, keys: pa.Table) -> Iterator[CellMerger]:
    models = len(scan.fields)
    if not scan.by_model:
        yield from itertools.repeat(CellMerger.of(keys, grouping.rows, grouping.groups), models)
        return
    model = scan.key("model")[grouping.rows]
    ends = np.cumsum(np.bincount(model, minlength=models))
    for own in np.split(np.argsort(model, kind="stable"), ends[:-1]):
        yield CellMerger.of(keys, grouping.rows[own], grouping.groups[own])
