"""Turns the knots that the blocks computed into a model's `RankSummary`, which a period stores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_SUMMARY_BYTES
from spark_eval.ranks.score_ranges import SortedInput
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import GROUP
from spark_eval.statistics.manifest import BUCKETS
from spark_eval.statistics.measures import Weight
from spark_eval.statistics.ranks import rest_of
from spark_eval.statistics.sketches import (
    BIN,
    BY_BUCKET,
    BY_BUCKET_TYPE,
    CLASS,
    KNOT_PARTS,
    SCORE,
    WEIGHT,
    RankSummary,
    knot_column,
    weight_name,
)
from spark_eval.workers.knots import OF_EACH_WEIGHTING
from spark_eval.workers.row_encoding import Arrays
from spark_eval.workers.score_blocks import changes

_BYTES_OF_LIST, _BYTES_OF_ROW = 60_000, 300  # at most, for one group and weighting


def require_small_summaries(source: SortedInput) -> None:
    lists = len(source.score_lists) * len(source.weights)
    rows = source.main.fingerprint.rows * len(source.slicings)
    if lists * min(source.groups * _BYTES_OF_LIST, rows * _BYTES_OF_ROW) > MAX_SUMMARY_BYTES:
        raise SparkEvalError(
            f"Metrics that sort keep a summary for each period, slice, model and class. These are "
            f"{lists * source.groups:,}, and one call may have {MAX_SUMMARY_BYTES // _BYTES_OF_LIST:,}. "
            "Evaluate fewer periods at a time with since= and until=, or fewer slices."
        )


def rank_summary(
    by_class: Mapping[int, Arrays], classes: Sequence[str | None], weights: Sequence[Weight | None]
) -> RankSummary | None:
    """The summary from each class's tables, or None for a model that has no row with weight."""
    with_knots = {position: tables for position, tables in by_class.items() if len(tables.get("knots", ()))}
    if not with_knots:
        return None
    has_bins = all("bins" in tables for tables in with_knots.values())
    bins = _bins_table(with_knots, weights) if has_bins else None
    return RankSummary(tuple(classes), _knots_table(with_knots, weights), bins)


def _stacked(by_class: Mapping[int, Arrays], name: str) -> tuple[Array, Array]:
    """Concatenate each class's table of this name, and return each row's class too."""
    tables = [class_tables[name] for class_tables in by_class.values()]
    return np.concatenate(tables), np.repeat(list(by_class), list(map(len, tables))).astype(np.int16)


def _knots_table(by_class: Mapping[int, Arrays], weights: Sequence[Weight | None]) -> pa.Table:
    knots, classes = _stacked(by_class, "knots")
    group, score, *_ = knots.T
    order = np.lexsort((-score, classes, group.astype(np.int32)))
    group, score, *parts = (values[order] for values in knots.T)
    is_top = changes(group) | changes(classes[order])
    columns = {GROUP: group.astype(np.int32), CLASS: classes[order], SCORE: score}
    for index, weight in enumerate(weights):
        knot_columns = dict(zip(OF_EACH_WEIGHTING, parts[index * len(OF_EACH_WEIGHTING) :], strict=False))
        for label, through in (("negatives", knot_columns["fp"]), ("positives", knot_columns["tp"])):
            knot_columns[f"{label}_in_gap"] = rest_of(
                through, knot_columns[label] + np.where(is_top, 0, np.roll(through, 1))
            )
        for part in KNOT_PARTS:
            columns[knot_column(part, weight)] = knot_columns[part].astype(
                np.uint8 if BIN in part else float, copy=False
            )
    return pa.table(columns)


def _bins_table(by_class: Mapping[int, Arrays], weights: Sequence[Weight | None]) -> pa.Table:
    (bins, classes), (by_bucket, _) = _stacked(by_class, "bins"), _stacked(by_class, "by_bucket")
    group, weighting, number = bins.T
    order = np.lexsort((number, weighting, classes, group))
    packed = pa.py_buffer(by_bucket[order].astype(BY_BUCKET_TYPE, copy=False))
    kind = pa.binary(2 * BUCKETS * np.dtype(BY_BUCKET_TYPE).itemsize)
    return pa.table(
        {
            GROUP: group[order].astype(np.int32),
            CLASS: classes[order],
            WEIGHT: pa.array(list(map(weight_name, weights))).take(weighting[order]),
            BIN: number[order].astype(np.uint8),
            BY_BUCKET: pa.Array.from_buffers(kind, len(order), [None, packed]),
        }
    )
