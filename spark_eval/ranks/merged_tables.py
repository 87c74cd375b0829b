"""Computes, from one group's merged scores, the same tables that the blocks of a sorted pass would give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa

from spark_eval.ranks.merged_scores import SLOTS, Arrangement, KnotWeights, MergedScores
from spark_eval.statistics.arrays import Array, positions_in
from spark_eval.statistics.groups import GROUP
from spark_eval.statistics.manifest import BUCKETS
from spark_eval.statistics.measures import Weight
from spark_eval.statistics.ranks import AVERAGE_PRECISION, ROC_AUC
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
from spark_eval.workers.cuts import CutCandidates, Segments, replicates_at_cuts, segment_starts
from spark_eval.workers.placements import auc_shifts, over_all_ranges
from spark_eval.workers.rank_sums import (
    BINS,
    RangeSummary,
    RankRequest,
    average_precision_shifts,
    curve_tables,
    empty_summary,
    levels,
    metric_sums,
    shifts_table,
)
from spark_eval.workers.row_encoding import Arrays, concatenate_tables
from spark_eval.workers.score_blocks import RocSteps, changes

_AREAS = frozenset({ROC_AUC, AVERAGE_PRECISION})


class ListSummary(NamedTuple):
    """One period's summary of one group and class. The lists are by weighting."""

    scores: Array
    parts: list[dict[str, Array]]  # KNOT_PARTS
    bins: list[Array]
    by_bucket: list[Array]  # by bin, label and bucket


def lists_of(
    summary: RankSummary, weights: Sequence[Weight | None]
) -> dict[tuple[int, str | None], ListSummary]:
    """By group and class. What was not kept under a weight is zeros."""
    knots, names = summary.knots, list(map(weight_name, weights))
    columns = {name: knots[name].to_numpy() for name in knots.column_names}
    nothing = np.zeros(len(knots), dtype=np.uint8)
    parts = [
        {part: columns.get(knot_column(part, weight), nothing) for part in KNOT_PARTS} for weight in weights
    ]
    numbers, by_bucket, bin_rows = np.zeros(0, dtype=int), np.zeros((0, 2, BUCKETS)), {}
    if (bins := summary.bins) is not None:
        numbers, by_bucket = bins[BIN].to_numpy(), _unpacked(bins[BY_BUCKET])
        known = bins[WEIGHT].unique().to_pylist()
        runs = _runs(bins[GROUP].to_numpy(), bins[CLASS].to_numpy(), positions_in(bins[WEIGHT], known))
        bin_rows = {(group, class_, known[weight]): rows for (group, class_, weight), rows in runs.items()}
    lists = {}
    for (group, class_), rows in _runs(columns[GROUP], columns[CLASS]).items():
        bin_slices = [bin_rows.get((group, class_, name), slice(0)) for name in names]
        lists[group, summary.classes[class_]] = ListSummary(
            columns[SCORE][rows],
            [{part: values[rows] for part, values in of_weight.items()} for of_weight in parts],
            [numbers[selection] for selection in bin_slices],
            [by_bucket[selection] for selection in bin_slices],
        )
    return lists


def _unpacked(column: pa.ChunkedArray) -> Array:
    packed = pa.concat_arrays(column.chunks)
    return np.frombuffer(packed.buffers()[1], BY_BUCKET_TYPE, len(packed) * 2 * BUCKETS).reshape(
        -1, 2, BUCKETS
    )


def _runs(*keys: Array) -> dict[tuple[int, ...], slice]:
    starts = np.flatnonzero(np.any([changes(key) for key in keys], axis=0))
    run_keys = zip(*(key[starts].tolist() for key in keys), strict=True)
    return dict(zip(run_keys, map(slice, starts.tolist(), [*starts[1:].tolist(), len(keys[0])]), strict=True))


@dataclass(frozen=True)
class MergedList:
    """The same group and class in several periods. Its tables call the group 0."""

    request: RankRequest
    periods: Sequence[ListSummary]

    @cached_property
    def merged(self) -> MergedScores:
        weights = [
            KnotWeights(
                np.array([self._part(weighting, label) for label in ("negatives", "positives")]),
                np.array([self._part(weighting, f"{label}_in_gap") for label in ("negatives", "positives")]),
                self._part(weighting, "tied"),
            )
            for weighting in range(len(self.periods[0].parts))
        ]
        firsts = np.cumsum([0, *(len(period.scores) for period in self.periods[:-1])])
        return MergedScores.of(np.concatenate([period.scores for period in self.periods]), firsts, weights)

    def tables(self, slicing: int, is_logit: bool) -> dict[Arrangement, Arrays]:
        """The tables under each arrangement of the gaps. Only the likely one has curves and intervals."""
        merged, by_arrangement = self.merged, {}
        if not merged.totals.any():
            return {}
        weightings = [
            index for index in range(len(merged.weights)) if index not in self.request.without_terms
        ]
        areas = (
            {weighting: merged.areas(weighting) for weighting in weightings}
            if self.request.terms & _AREAS
            else {}
        )
        others = replace(self.request, terms=self.request.terms - _AREAS)
        for arrangement in get_args(Arrangement):
            parts = [self._of_areas(weighting, *area[arrangement]) for weighting, area in areas.items()]
            cut_steps: list[Array] = []
            if others.terms or others.cut_sets:
                steps = self._likely[0] if arrangement == "likely" else merged.steps(arrangement)[0]
                parts += metric_sums(others, steps.__getitem__, merged.totals, cut_steps)
            if arrangement == "likely":
                parts += curve_tables(
                    self.request,
                    lambda weighting: self._likely[0][weighting],
                    merged.totals,
                    slicing,
                    is_logit,
                )
                if self.request.buckets > 1:
                    parts += [*map(self._shifts, areas), *self._at_cuts(concatenate_tables(parts), cut_steps)]
            by_arrangement[arrangement] = concatenate_tables(parts)
        return by_arrangement

    def _part(self, weighting: int, part: str) -> Array:
        return np.concatenate([period.parts[weighting][part] for period in self.periods])

    @cached_property
    def _likely(self) -> tuple[list[RocSteps], Array]:
        return self.merged.steps("likely")

    def _of_areas(self, weighting: int, ordered_pairs: float, precisions: float) -> Arrays:
        table = empty_summary(np.zeros(1, dtype=int), weighting, self.merged.totals[weighting, :1])
        summary = RangeSummary(*table.T)
        summary.ordered_pairs[:], summary.precisions[:] = ordered_pairs, precisions
        return {"summary": table}

    def _levels(self, weighting: int) -> Array:
        return np.add(*levels(self._likely[0][weighting], self.merged.totals[weighting], self.request.rows))

    def _shifts(self, weighting: int) -> Arrays:
        counts = self._by_bucket(weighting, np.flatnonzero(changes(self._levels(weighting))))
        # Each run of steps stands for a score range whose rows are all tied.
        (sums,) = over_all_ranges(np.stack([counts, counts / 2], axis=1), np.zeros(1, dtype=int))
        by_term = {
            ROC_AUC: auc_shifts(sums),
            AVERAGE_PRECISION: average_precision_shifts(np.moveaxis(counts, 0, -1)),
        }
        return {shifts_table(term): np.array([[0, weighting, *shifts]]) for term, shifts in by_term.items()}

    def _at_cuts(self, tables: Arrays, cut_steps: Sequence[Array]) -> list[Arrays]:
        """The jackknife at the cuts. The segments' indices stand in for their scores."""
        if not self.request.cut_sets:
            return []
        segments, candidates = [], CutCandidates(*tables["candidates"].copy().T)
        for number, (cut_set, steps) in enumerate(zip(self.request.cut_sets, cut_steps, strict=True)):
            starts = segment_starts(changes(self._levels(cut_set.placing)), steps)
            placed, valued = (
                self._by_bucket(weighting, starts).reshape(len(starts), -1)
                for weighting in (cut_set.placing, cut_set.valuing)
            )
            run, kind = np.indices(placed.shape).reshape(2, -1)
            segments.append(
                np.column_stack([0 * run, 0 * run + number, -run, kind, placed.ravel(), valued.ravel()])
            )
            is_area = np.array([cut.kind == "area" for cut in cut_set.cuts])
            is_at_step = candidates.cut_set == number
            is_at_step[is_at_step] = ~is_area[candidates.cut[is_at_step].astype(int)]
            candidates.score[is_at_step] = -np.searchsorted(starts, steps)
        all_segments = Segments(*np.concatenate(segments).T)
        return [
            {"cut_replicates": replicates_at_cuts(self.request.cut_sets, all_segments, candidates, BUCKETS)}
        ]

    def _by_bucket(self, weighting: int, starts: Array) -> Array:
        """The weight by run of steps, label and bucket. Within a period's bin, all steps have the same mix of
        buckets.
        """
        from scipy.sparse import csr_matrix

        merged, knots = self.merged, self.merged.weights[weighting]
        by_bucket = np.concatenate([period.by_bucket[weighting] for period in self.periods])
        sums = np.zeros((len(starts), 2, BUCKETS))
        if not len(by_bucket):
            return sums
        period_of_knot = np.repeat(
            np.arange(len(self.periods)), [len(period.scores) for period in self.periods]
        )
        row_of_bin = np.zeros(len(self.periods) * BINS, dtype=int)
        bins = [
            index * BINS + period.bins[weighting].astype(int) for index, period in enumerate(self.periods)
        ]
        row_of_bin[np.concatenate(bins)] = np.arange(len(by_bucket))
        run_of_slot = np.cumsum(
            np.bincount(self._likely[1][starts[1:]], minlength=len(merged.scores) * SLOTS)
        )
        entries = []
        for weights, slots, part in (
            (knots.at, merged.place * SLOTS + SLOTS - 1, "bin"),
            (knots.in_gap, (merged.top + merged.place) // 2 * SLOTS, "bin_of_gap"),
        ):
            run, row = run_of_slot[slots], row_of_bin[period_of_knot * BINS + self._part(weighting, part)]
            firsts = np.flatnonzero(changes(run) | changes(row))
            entries.append((run[firsts], row[firsts], np.add.reduceat(weights, firsts, axis=1)))
        run, row, weights = (np.concatenate(parts, axis=-1) for parts in zip(*entries, strict=True))
        for label, counts in enumerate(np.moveaxis(by_bucket, 1, 0).astype(float)):
            shares = weights[label] / np.maximum(counts.sum(axis=1), 1)[row]
            sums[:, label] = csr_matrix((shares, (run, row)), shape=(len(starts), len(counts))) @ counts
        return sums
