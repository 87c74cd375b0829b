"""What a sorted pass reads, and how each score list is divided into ranges that one task can sort.

No result depends on where the ranges end.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_VALUES
from spark_eval.engine.main_pass import MainPass
from spark_eval.spark.progress import begin_pass
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.measures import Weight
from spark_eval.workers.packing import ScoreList
from spark_eval.workers.score_blocks import BlockFunction, MergeFunction


@dataclass(frozen=True)
class SortedInput:
    """What to sort. It reads the rows that the main pass counted."""

    main: MainPass
    score_lists: list[ScoreList]  # whose columns are SQL
    owners: list[tuple[str, int]]  # each list's model, and its class's position
    weights: Sequence[Weight | None]
    slicings: Sequence[int]
    dataset: str | None = None  # the only one to read

    @classmethod
    def of(
        cls,
        main: MainPass,
        models: Collection[str],
        weights: Sequence[Weight | None],
        slicings: Sequence[int],
        field: str = "sorted",
    ) -> SortedInput:
        score_lists, owners = [], []
        for position, (model, lists) in enumerate(main.plan.task.sorted_lists(main.statistics).items()):
            if model not in models:
                continue
            column = main.rows.field_sql(position, field)
            owner, sorts_logits = position if main.rows.manifest.is_long else None, field == "sorted"
            score_lists += [
                ScoreList(
                    column,
                    sorted_list.target,
                    sorted_list.entry,
                    owner,
                    sorts_logits and sorted_list.is_logit,
                )
                for sorted_list in lists
            ]
            owners += [(model, sorted_list.class_position) for sorted_list in lists]
        return cls(main, score_lists, owners, weights, slicings)

    @property
    def groups(self) -> int:
        return len(self.main.statistics.groups)


@dataclass(frozen=True)
class SortedWork:
    """One caller's work in a sorted pass: `process` runs on each block, and `merge` joins its results."""

    source: SortedInput
    process: BlockFunction
    merge: MergeFunction | None = None  # if given, each row's bucket is sent along too
    slicings_with_offsets: int | None = None  # as in `SortPlan`


ROWS_PER_RANGE = 400_000  # sorts within the processor's cache
MAX_ROWS_PER_RANGE = 2_500_000  # keeps a worker under 1 GB, with room for an uneven range
USUAL_MAX_RANGES = 2_000
_MAX_MULTIPLE = 4  # how many times the usual number of ranges a very large table may get
_QUANTILES_PER_RANGE = 4
_SAMPLE_PER_RANGE = 400
Grids = list[list[float]]
"""The quantiles of each list."""


def with_cuts(sources: Sequence[SortedInput], df: DataFrame) -> list[list[ScoreList]]:
    """Each source's score lists, with the ends of their ranges. `df` has the rows of all sources."""
    ranges = [_ranges(source, _rows_per_list(source)) for source in sources]
    grids = [
        _from_score_sample(source, _shares(count)) for source, count in zip(sources, ranges, strict=True)
    ]
    if lacking := {
        index: (sources[index], ranges[index]) for index, grid in enumerate(grids) if grid is None
    }:
        begin_pass("Sampling scores")
        for position, grid in zip(lacking, _from_sample(df, list(lacking.values())), strict=True):
            grids[position] = grid
    return [
        list(map(cut_at, source.score_lists, grid or [])) for source, grid in zip(sources, grids, strict=True)
    ]


def _rows_per_list(source: SortedInput) -> float:
    main = source.main
    rows = main.fingerprint_of(source.dataset).rows
    return rows / (len(main.rows.fields) if main.rows.manifest.is_long else 1)


def _shares(ranges: int) -> Array:
    """The levels of the quantiles that the ranges are chosen from. A single range needs none."""
    steps = ranges * _QUANTILES_PER_RANGE if ranges > 1 else 1
    return np.arange(1, steps) / steps


def _ranges(source: SortedInput, per_list: float) -> int:
    """The number of ranges for each list of `per_list` rows."""
    # Every range reports on every group, so many groups leave room for fewer ranges.
    affordable = MAX_VALUES // (len(source.score_lists) * source.groups * len(source.weights))
    usual = min(math.ceil(per_list / ROWS_PER_RANGE), USUAL_MAX_RANGES, affordable)
    ranges = max(usual, math.ceil(per_list / MAX_ROWS_PER_RANGE))
    if ranges > _MAX_MULTIPLE * usual:
        raise SparkEvalError(
            f"Sorting {len(source.score_lists):,} lists of {per_list:,.0f} scores for {source.groups:,} "
            "slices is past the limit. Ask for metrics that sort on fewer slices, models or classes."
        )
    return ranges


def _from_score_sample(source: SortedInput, shares: Array) -> Grids | None:
    """The quantiles from the main pass's sample.

    None if that is so coarse that a range might be too large.
    """
    if not len(shares):
        return [[] for _ in source.score_lists]
    score_sample, grids = source.main.score_sample, []
    for score_list in source.score_lists:
        sampled = (
            score_sample.of(score_list.column, score_list.model, source.dataset) if score_sample else None
        )
        if sampled is None or score_list.entry is not None or sampled[1].max() > ROWS_PER_RANGE:
            return None
        scores, rows = sampled
        between = np.interp(shares, (np.cumsum(rows) - rows / 2) / rows.sum(), scores)
        grids.append(between[np.isfinite(between)].tolist())
    return grids


def _from_sample(df: DataFrame, wanted: Sequence[tuple[SortedInput, int]]) -> Iterator[Grids]:
    """The quantiles for each (source, number of ranges), from one sampling scan."""
    fraction = max(ranges * _SAMPLE_PER_RANGE / _rows_per_list(source) for source, ranges in wanted)
    columns = [_score_sql(source, score_list) for source, _ in wanted for score_list in source.score_lists]
    scores = df.sample(fraction=min(1.0, fraction), seed=0).selectExpr(
        f"posexplode(array({', '.join(columns)}))"
    )
    finest = _shares(max(ranges for _, ranges in wanted))
    listed = ", ".join(f"{share!r}D" for share in finest.tolist())
    quantiles = F.expr(f"percentile_approx(col, array({listed}), {max(1000, 4 * len(finest))})")
    by_position: dict[int, list[float]] = dict(scores.groupBy("pos").agg(quantiles).collect())
    grids = map(by_position.get, range(len(columns)))
    for source, ranges in wanted:
        places = np.searchsorted(finest, _shares(ranges)).tolist()
        yield [
            [grid[place] for place in places] if grid else []
            for grid in islice(grids, len(source.score_lists))
        ]


def _score_sql(source: SortedInput, score_list: ScoreList) -> str:
    score = score_list.column if score_list.entry is None else f"get({score_list.column}, {score_list.entry})"
    conditions = [] if score_list.model is None else [f"model = {score_list.model}"]
    if source.dataset is not None and source.main.rows.dataset_sql:
        conditions.append(source.main.rows.is_in_dataset(source.dataset))
    return f"IF({' AND '.join(conditions)}, {score}, NULL)" if conditions else score


def cut_at(score_list: ScoreList, quantiles: Sequence[float]) -> ScoreList:
    """Ranges of about equal size. A score that fills several quantiles gets a range of its own."""
    grid = np.array(quantiles, dtype=float) + 0.0
    common = np.unique(grid[1:][grid[1:] == grid[:-1]])
    regular = grid[_QUANTILES_PER_RANGE - 1 :: _QUANTILES_PER_RANGE]
    cuts = np.unique([*regular, *common, *(math.nextafter(score, math.inf) for score in common)])
    tied = np.searchsorted(cuts, common, side="right")
    return replace(score_list, cuts=tuple(cuts.tolist()), tied_ranges=frozenset(tied.tolist()))
