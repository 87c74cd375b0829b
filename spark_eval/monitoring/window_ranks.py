"""The ranks, curves and gains of windows: as they were found for one period, and merged for several."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.engine.metric_choice import ChosenMetric, classes_measured
from spark_eval.ranks.merged_scores import Arrangement
from spark_eval.ranks.merged_tables import ListSummary, MergedList, lists_of
from spark_eval.ranks.ranker import RankNeeds
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.curves import curves_table
from spark_eval.statistics.groups import GROUP, SLICING
from spark_eval.statistics.ranks import ranks_table
from spark_eval.statistics.statistics import ModelStatistics, Statistics, count_rows, with_groups
from spark_eval.tasks.task import SCORE_CURVES, task_named
from spark_eval.workers.rank_sums import RankRequest
from spark_eval.workers.row_encoding import Arrays, concatenate_tables

_MERGED_AT_ONCE = 2  # lists: numpy works outside Python's lock, but each list takes memory while it is merged


class PlacedPart(NamedTuple):
    """One period's statistics in a window, and the number that each of its groups has among all windows'."""

    statistics: Statistics
    groups: Array
    has_summary: bool  # as fine as the windows' metrics and curves need


def with_ranks(
    statistics: Statistics, metrics: Sequence[ChosenMetric], windows: Sequence[Sequence[PlacedPart]]
) -> Statistics:
    manifest = statistics.manifest
    with_curves = bool(manifest.curves) and task_named(manifest.task).curves is SCORE_CURVES
    asked = RankNeeds.of(manifest, metrics, with_curves)
    if not (asked.terms or manifest.curves):
        return statistics
    models = {name: _of_model(statistics, asked, name, windows) for name in statistics.models}
    return replace(statistics, models=models)


def _of_model(
    statistics: Statistics, asked: RankNeeds, name: str, windows: Sequence[Sequence[PlacedPart]]
) -> ModelStatistics:
    model, classes = statistics.models[name], classes_measured(statistics)
    rows = int(count_rows(statistics, name).labelled.max())
    request = replace(asked.request(max(rows, 1), len(statistics.models) * len(windows)), keeps_summary=False)

    def merge(group: int, periods: list[ListSummary]) -> dict[Arrangement, Arrays]:
        slicing = statistics.groups[SLICING][group].as_py()
        return MergedList(request, periods).tables(slicing, model.settings.logits)

    alone: list[PlacedPart] = []
    tables: dict[Arrangement, dict[int, list[Arrays]]] = {"likely": {}, "worst": {}, "best": {}}
    for window in windows:
        parts = [
            part
            for part in window
            if name in part.statistics.models and len(part.statistics.models[name].cells)
        ]
        if len(parts) == 1:
            alone += parts
        elif all(part.has_summary for part in parts):
            lists = {key: periods for key, periods in _lists(parts, name, asked).items() if key[1] in classes}
            with ThreadPoolExecutor(_MERGED_AT_ONCE) as pool:
                merged = pool.map(merge, [group for group, _ in lists], lists.values())
                for (group, class_), arranged in zip(lists, merged, strict=True):
                    for way, arranged_tables in arranged.items():
                        tables[way].setdefault(classes.index(class_), []).append(
                            _in_group(arranged_tables, group)
                        )
    by_class = {
        way: {class_index: concatenate_tables(parts) for class_index, parts in table.items()}
        for way, table in tables.items()
    }
    results = asked.results_of(request, by_class["likely"], len(statistics.groups), classes)
    ranks = None
    if asked.terms:
        ranks = _with_exact(
            _merged_ranks(asked, request, by_class, len(statistics.groups), len(classes)),
            alone,
            name,
            classes,
        )
    curves = None if results.curves is None else curves_table(results.curves)
    return replace(
        model,
        ranks=ranks,
        curves=_joined(curves, alone, name, "curves"),
        gains=_joined(results.gains, alone, name, "gains"),
    )


def _lists(
    parts: Sequence[PlacedPart], model: str, asked: RankNeeds
) -> dict[tuple[int, str | None], list[ListSummary]]:
    lists: dict[tuple[int, str | None], list[ListSummary]] = {}
    for part in parts:
        summary = part.statistics.models[model].summary
        for (group, class_), list_summary in lists_of(summary, asked.weights).items() if summary else ():
            lists.setdefault((int(part.groups[group]), class_), []).append(list_summary)
    return lists


def _in_group(tables: Arrays, group: int) -> Arrays:
    for table in tables.values():
        table[:, 0] = group
    return tables


def _merged_ranks(
    asked: RankNeeds,
    request: RankRequest,
    by_class: dict[Arrangement, dict[int, Arrays]],
    groups: int,
    classes: int,
) -> pa.Table:
    likely = asked.ranks(request, by_class["likely"], groups, classes)
    worst, best = (
        asked.ranks(replace(request, buckets=1), by_class[way], groups, classes) for way in ("worst", "best")
    )
    is_merged = np.zeros((groups, 1), dtype=bool)
    for table in (table for tables in by_class["likely"].values() for table in tables.values()):
        is_merged[table[:, 0].astype(int)] = True
    return ranks_table(
        {
            weight: replace(
                ranks,
                ends=tuple(
                    {term: np.where(is_merged, values, np.nan) for term, values in end[weight].values.items()}
                    for end in (worst, best)
                ),
            )
            for weight, ranks in likely.items()
        }
    )


def _with_exact(
    ranks: pa.Table, parts: Sequence[PlacedPart], model: str, classes: Sequence[str | None]
) -> pa.Table:
    """With the rows of the periods that are alone in their windows."""
    columns = {name: _numbers(ranks[name]).copy() for name in ranks.column_names}
    for part in parts:
        model_statistics = part.statistics.models[model]
        if model_statistics.ranks is None or model_statistics.summary is None:
            continue
        measured = model_statistics.summary.classes[: len(model_statistics.ranks) // len(part.groups)]
        shared = [
            (index, classes.index(class_)) for index, class_ in enumerate(measured) if class_ in classes
        ]
        theirs, ours = np.array(shared).T
        source = (np.arange(len(part.groups))[:, None] * len(measured) + theirs).ravel()
        target = (part.groups[:, None] * len(classes) + ours).ravel()
        for name in columns.keys() & model_statistics.ranks.column_names:
            columns[name][target] = _numbers(model_statistics.ranks[name])[source]
    return pa.table(
        {
            name: values
            if values.ndim == 1
            else pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
            for name, values in columns.items()
        }
    )


def _numbers(column: pa.ChunkedArray) -> Array:
    if pa.types.is_primitive(column.type):
        return column.to_numpy().astype(float)
    return pa.concat_arrays(column.chunks).flatten().to_numpy().reshape(len(column), -1)


def _joined(merged: pa.Table | None, parts: Sequence[PlacedPart], model: str, name: str) -> pa.Table | None:
    tables = [] if merged is None else [merged]
    for part in parts:
        if (part_table := getattr(part.statistics.models[model], name)) is not None:
            tables.append(with_groups(part_table, part.groups[part_table[GROUP].to_numpy()]))
    if not tables:
        return None
    table = pa.concat_tables(tables)
    return table.take(np.argsort(table[GROUP].to_numpy(), kind="stable"))
