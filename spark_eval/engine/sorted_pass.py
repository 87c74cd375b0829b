"""The Spark side of work that needs a sort: choose score ranges, pack, and visit every block."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.core.columns import literal
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.fingerprints import require_same_rows
from spark_eval.core.limits import MOST_VALUES
from spark_eval.core.worker_code import ship_by_value
from spark_eval.engine import blocks, measures
from spark_eval.engine.blocks import FINGERPRINT_LANE, Arrays, Block, Packing, ScoreList, from_bytes, to_bytes
from spark_eval.engine.cells import Cells
from spark_eval.engine.groups import Groups
from spark_eval.engine.measures import Weight
from spark_eval.engine.rows import Rows

ROWS_PER_RANGE = 400_000  # sorts within the processor's cache
MOST_ROWS_PER_RANGE = 10_000_000
MOST_RANGES = 2_000
_QUANTILES_PER_RANGE = 4
_SAMPLE_PER_RANGE = 400
_BLOBS = "lane int, part int, blob binary"

Visit = Callable[[Block], Mapping[int, Arrays]]
"""What is kept of a block, in numbered parts."""
Merge = Callable[[list[Arrays]], Arrays]
"""Joins one lane's parts of the same number."""


@dataclass(frozen=True)
class SortedInput:
    """`rows` has only sound rows, which are those that `cells` counted."""

    rows: Rows
    cells: Cells
    groups: Groups
    lanes: Sequence[ScoreList]
    scores: Mapping[str, str]  # each lane's column, as SQL
    target: str
    weights: Sequence[Weight]
    slicings: Sequence[int]
    dataset: str | None = None  # the only one to read


def fingerprint(rows: Rows, cells: Cells, dataset: str | None = None) -> tuple[int, int]:
    once = cells.each_row_once(rows)
    if rows.dataset and dataset is not None:
        once = once.where(once.table["dataset_text"].to_numpy() == dataset)
    count, hashes = (int(once.column(m).to_numpy().sum()) for m in (measures.ROWS, measures.FINGERPRINT))
    return count, hashes


def visit_blocks(source: SortedInput, visit: Visit, merge: Merge | None = None) -> list[list[Arrays]]:
    """What the visits kept, by lane. `merge` is for the jackknife, so it makes rows bring their buckets."""
    ship_by_value(__name__, blocks.__name__)
    expected = fingerprint(source.rows, source.cells, source.dataset)
    df = _narrowed(source, with_buckets=merge is not None)
    packing = Packing(
        _with_cuts(source, df, expected[0]),
        len(source.groups),
        [_lookup(source, slicing) for slicing in source.slicings],
        list(source.weights),
        with_buckets=merge is not None,
    )
    packed = df.mapInArrow(partial(blocks.pack, packing), _BLOBS)
    kept = _per_part(packed, lambda lane, part, blobs: visit(Block(packing, lane, part, blobs)))
    if merge is not None:
        kept = _per_part(kept, lambda _, part, blobs: {part: merge([from_bytes(blob) for blob in blobs])})
    by_lane: list[list[Arrays]] = [[] for _ in range(len(source.lanes) + 1)]
    for lane, _, blob in kept.collect():
        by_lane[lane].append(from_bytes(blob))
    seen = sum((part["seen"] for part in by_lane.pop(FINGERPRINT_LANE)), np.zeros(2, dtype=np.int64))
    require_same_rows(expected, tuple(seen.tolist()))
    return by_lane


def _per_part(df: DataFrame, work: Callable[[int, int, list[bytes]], Mapping[int, Arrays]]) -> DataFrame:
    def on_group(group):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (Spark would evaluate hints)
        lane, part = int(group["lane"].iloc[0]), int(group["part"].iloc[0])
        if lane == FINGERPRINT_LANE:
            return group
        found = work(lane, part, group["blob"].tolist())
        return pd.DataFrame(
            [(lane, key, to_bytes(value)) for key, value in found.items()], columns=group.columns
        )

    return df.groupBy("lane", "part").applyInPandas(on_group, _BLOBS)


def _narrowed(source: SortedInput, with_buckets: bool) -> DataFrame:
    rows = source.rows
    hashes = [rows.group_hash(rows.slicings[slicing]) for slicing in source.slicings]
    parts = {"target": source.target} | {
        name: name for name in ("fingerprint", *["model"] * rows.long, *["bucket"] * with_buckets)
    }
    tag = [f"shiftleft(bigint({sql}), {blocks.TAG[name][0]})" for name, sql in parts.items()]
    df = rows.df
    if rows.dataset and source.dataset is not None:
        df = df.where(f"CAST(dataset AS STRING) = {literal(source.dataset)}")
    return df.selectExpr(
        f"coalesce({' | '.join(tag)}, 0L) AS tag",
        *(f"{sql} AS {name}" for name, sql in source.scores.items()),
        *(f"{sql} AS hash_{i}" for i, sql in enumerate(hashes) if sql),
        *(weight for weight in source.weights if weight),
    )


def groups_by_hash(cells: Cells, groups: Groups, slicing: int) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of a slicing's rows, and the group that each stands for."""
    own = groups.slicing[groups.owners] == slicing
    owners, found = groups.owners[own], cells.key(f"hash_{slicing}")[groups.cells[own]]
    hashes, first, index = np.unique(found, return_index=True, return_inverse=True)
    if (owners[first][index] != owners).any():
        raise SparkEvalError(
            "Two slices have the same 64-bit hash. Change the order or type of their columns."
        )
    return hashes, owners[first]


def _lookup(source: SortedInput, slicing: int) -> bytes:
    hashes, groups = groups_by_hash(source.cells, source.groups, slicing)
    # NumPy sorts 16-bit numbers in linear time.
    kind = np.uint16 if len(source.groups) <= 1 << 16 else np.int32
    return to_bytes({"hashes": hashes, "groups": groups.astype(kind)})


def _with_cuts(source: SortedInput, df: DataFrame, count: int) -> Sequence[ScoreList]:
    per_lane = count / (len(source.rows.fields) if source.rows.long else 1)
    # Every range reports on every group, so many groups leave room for fewer ranges.
    affordable = MOST_VALUES // (len(source.lanes) * len(source.groups) * len(source.weights))
    ranges = min(math.ceil(per_lane / ROWS_PER_RANGE), MOST_RANGES, affordable)
    if ranges * MOST_ROWS_PER_RANGE < per_lane:
        raise SparkEvalError(
            f"Sorting {len(source.lanes):,} lists of {per_lane:,.0f} scores for {len(source.groups):,} "
            "slices is past the limit. Ask for ranking metrics on fewer slices, models or classes."
        )
    if ranges == 1:
        return source.lanes
    points = ranges * _QUANTILES_PER_RANGE
    shares = ", ".join(f"{i / points!r}D" for i in range(1, points))
    sample = df.sample(fraction=min(1.0, ranges * _SAMPLE_PER_RANGE / per_lane), seed=0)
    scores = sample.selectExpr(f"posexplode(array({', '.join(map(_score_sql, source.lanes))}))")
    quantiles = F.expr(f"percentile_approx(col, array({shares}), {max(1000, 4 * points)})")
    grids: dict[int, list[float]] = dict(scores.groupBy("pos").agg(quantiles).collect())
    return [cut_at(lane, grids.get(i) or []) for i, lane in enumerate(source.lanes)]


def _score_sql(lane: ScoreList) -> str:
    score = lane.column if lane.entry is None else f"get({lane.column}, {lane.entry})"
    first, bits = blocks.TAG["model"]
    return (
        score
        if lane.model is None
        else f"IF(shiftright(tag, {first}) % {1 << bits} = {lane.model}, {score}, NULL)"
    )


def cut_at(lane: ScoreList, quantiles: Sequence[float]) -> ScoreList:
    """Ranges of about equal size. A score that fills several quantiles gets a range of its own."""
    grid = np.array(quantiles, dtype=float) + 0.0
    common = np.unique(grid[1:][grid[1:] == grid[:-1]])
    regular = grid[_QUANTILES_PER_RANGE - 1 :: _QUANTILES_PER_RANGE]
    cuts = np.unique([*regular, *common, *(math.nextafter(score, math.inf) for score in common)])
    tied = np.searchsorted(cuts, common, side="right")
    return replace(lane, cuts=tuple(cuts.tolist()), tied_ranges=frozenset(tied.tolist()))
