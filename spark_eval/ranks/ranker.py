"""The driver's side of the ranking metrics: what the sorted pass is asked for, and what its blocks
add up to.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.engine.main_pass import MainPass
from spark_eval.engine.metric_choice import ChosenMetric, classes_measured
from spark_eval.metrics.classification import CALIBRATION_BINS
from spark_eval.ranks.score_ranges import SortedInput, SortedWork
from spark_eval.ranks.sorted_pass import BlockResults, run_sorted_pass
from spark_eval.ranks.summaries import rank_summary, require_small_summaries
from spark_eval.statistics.arrays import Array, distinct_combinations, ratio
from spark_eval.statistics.curves import GAINS_COLUMNS, Curve
from spark_eval.statistics.groups import GROUP
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import Term, Weight
from spark_eval.statistics.ranks import AVERAGE_PRECISION, KS, MEDIAN, ROC_AUC, Cut, Ranks, ranks_table
from spark_eval.statistics.sketches import RankSummary
from spark_eval.tasks.task import SCORE_CURVES, task_named
from spark_eval.workers.cuts import CutCandidates, CutReplicates, CutSet, best_candidates
from spark_eval.workers.packing import columns_of, rows_where
from spark_eval.workers.rank_sums import (
    OF_ROWS,
    CurvePoints,
    RangeSummary,
    RankRequest,
    shifts_table,
    summarize_block,
    with_auc,
    with_jackknife,
)
from spark_eval.workers.row_encoding import Arrays, concatenate_tables
from spark_eval.workers.score_blocks import changes

# Without curves, the gains table comes along with a sort only where it is small beside the rest.
_MAX_UNASKED_GAINS = 1_000


class SortedResults(NamedTuple):
    """What the sorted pass gives for one model."""

    ranks: pa.Table | None = None
    curves: list[Curve] | None = None
    gains: pa.Table | None = None
    summary: RankSummary | None = None


@dataclass(frozen=True)
class RankNeeds:
    """What some metrics and curves need from sorted scores. A weighting is an index into `weights`."""

    manifest: Manifest
    weights: list[Weight | None]
    terms: dict[int, list[Term]]  # by weighting
    with_curves: bool
    with_intervals: bool

    @classmethod
    def of(cls, manifest: Manifest, metrics: Sequence[ChosenMetric], with_curves: bool) -> RankNeeds:
        sorting = [metric for metric in metrics if metric.definition.needs.needs_sort]
        of_rows = [manifest.weight] if with_curves or task_named(manifest.task).has_positive_class else []
        weights = list(dict.fromkeys([*of_rows, *(metric.weight for metric in sorting)]))
        terms: dict[int, list[Term]] = {}
        for metric in sorting:
            terms.setdefault(weights.index(metric.weight), []).extend(metric.definition.terms)
        return cls(
            manifest, weights, terms, with_curves, any(metric.definition.interval for metric in sorting)
        )

    @property
    def is_needed(self) -> bool:
        return bool(self.terms) or self.with_curves

    def request(self, rows: int, overall_lists: int) -> RankRequest:
        manifest = self.manifest
        curve_slicings = len(manifest.slicings_with_curves) if self.with_curves else 0
        gains_slicings = max(curve_slicings, overall_lists <= _MAX_UNASKED_GAINS)
        return replace(
            request_for(self.terms, len(self.weights), rows),
            buckets=manifest.buckets if self.with_intervals else 1,
            curve_slicings=curve_slicings,
            gains_slicings=gains_slicings if task_named(manifest.task).has_positive_class else 0,
            keeps_summary=manifest.is_by_period,
        )

    def ranks(
        self, request: RankRequest, by_class: Mapping[int, Arrays], groups: int, classes: int
    ) -> dict[Weight | None, Ranks]:
        shape = (groups, request.buckets, classes)
        return {
            self.weights[weighting]: finish(by_class, request, weighting, terms, shape)
            for weighting, terms in self.terms.items()
        }

    def results_of(
        self, request: RankRequest, by_class: Mapping[int, Arrays], groups: int, classes: Sequence[str | None]
    ) -> SortedResults:
        """One model's ranks, curves and gains, from the blocks' tables for each class."""
        by_class = {position: tables for position, tables in by_class.items() if position < len(classes)}
        curves = [
            curve for position, tables in by_class.items() for curve in _curves(tables, classes[position])
        ]
        return SortedResults(
            ranks_table(self.ranks(request, by_class, groups, len(classes))) if self.terms else None,
            curves if self.with_curves else None,
            gains_table(by_class.get(0, {})) if request.gains_slicings else None,
        )


class Ranker:
    """Computes the ranks and curves of a main pass, in a scan of its own or along with other sorted work."""

    def __init__(self, main: MainPass) -> None:
        manifest, names = main.rows.manifest, main.statistics.models
        with_curves = bool(manifest.curves) and main.plan.task.curves is SCORE_CURVES
        self.main, self.needs = main, RankNeeds.of(manifest, main.plan.metrics, with_curves)
        self.statistics = main.statistics  # The sort completes them, if the main pass deferred work.
        self._models = [
            name
            for name, model_fields in zip(names, main.rows.fields, strict=True)
            if "sorted" in model_fields
        ]
        self._results: dict[str, SortedResults] | None = None if self._models and self.needs.is_needed else {}

    def results(self) -> dict[str, SortedResults]:
        """The results of the models that have scores. The first call sorts, unless `run_with` has."""
        if self._results is None:
            self.run_with("Sorting scores")
        return self._results or {}

    def run_with(self, purpose: str, *others: SortedWork) -> list[BlockResults]:
        """Run other sorted work, and compute the ranks in the same scan if that is still to do."""
        if self._results is not None:
            return run_sorted_pass(purpose, *others)
        main, manifest, needs = self.main, self.main.rows.manifest, self.needs
        request = needs.request(main.fingerprint.rows, len(self._models) * len(main.statistics.datasets))
        slicings = range(len(manifest.slicings)) if needs.terms else manifest.slicings_with_curves
        source = SortedInput.of(main, self._models, needs.weights, slicings)
        if request.keeps_summary:
            require_small_summaries(source)
        jackknife = partial(with_jackknife, request) if request.buckets > 1 else None
        ranks = SortedWork(
            source, partial(summarize_block, request), jackknife, request.slicings_with_offsets
        )
        results = run_sorted_pass(purpose, *others, ranks, deferred=main.deferred)
        for work, (parts,) in zip(main.deferred, results[len(others) + 1 :], strict=True):
            self.statistics = work.finish(self.statistics, concatenate_tables(list(parts)))
        self._results = self._finished(request, source, results[len(others)])
        return results[: len(others)]

    def _finished(
        self, request: RankRequest, source: SortedInput, kept: BlockResults
    ) -> dict[str, SortedResults]:
        statistics = self.main.statistics
        lists: dict[str, dict[int, Iterator[Arrays]]] = {model: {} for model in self._models}
        for (model, class_position), parts in zip(source.owners, kept, strict=True):
            lists[model][class_position] = parts
        classes, results = classes_measured(statistics), {}
        for model, model_lists in lists.items():
            by_class = {position: concatenate_tables(list(parts)) for position, parts in model_lists.items()}
            results[model] = self.needs.results_of(request, by_class, len(statistics.groups), classes)
            if request.keeps_summary:
                every_class = [*classes, *self.main.plan.task.unseen_classes(statistics)]
                summary = rank_summary(by_class, every_class, self.needs.weights)
                results[model] = results[model]._replace(summary=summary)
        return results


def request_for(terms: Mapping[int, Sequence[Term]], weightings: int, rows: int) -> RankRequest:
    """The request for these terms, which are given by weighting."""
    uncut = {weighting: _without_cuts(of_weighting) for weighting, of_weighting in terms.items()}
    return RankRequest(
        frozenset(term for uncut_terms in uncut.values() for term in uncut_terms),
        rows,
        cut_sets=cut_sets_of(terms, OF_ROWS),
        without_terms=frozenset(index for index in range(weightings) if not uncut.get(index)),
    )


def _without_cuts(terms: Sequence[Term]) -> list[Term]:
    return [term for term in terms if not isinstance(term, Cut)]


def finish(
    by_class: Mapping[int, Arrays],
    request: RankRequest,
    weighting: int,
    terms: Sequence[Term],
    shape: tuple[int, int, int],
) -> Ranks:
    """One model's exact values, from the tables of each class. `shape` counts groups, buckets and classes."""
    whole = _finish_ranks(by_class, weighting, _without_cuts(terms), shape)
    cuts = finish_cuts(by_class.get(0, {}), request.cut_sets, weighting, *shape[:2])
    return Ranks({**whole.values, **cuts.values}, {**whole.replicates, **cuts.replicates})


def _finish_ranks(
    by_class: Mapping[int, Arrays], weighting: int, terms: Collection[Term], shape: tuple[int, int, int]
) -> Ranks:
    """AUC, average precision, KS and the median, with the replicates of the first two."""
    groups, buckets, classes = shape
    sums = _over_all_ranges(by_class, weighting, (groups, classes))
    has_both = (sums.positives > 0) & (sums.negatives > 0)
    values = {
        ROC_AUC: np.minimum(ratio(sums.ordered_pairs, sums.negatives * has_both), 1),
        AVERAGE_PRECISION: np.minimum(ratio(sums.precisions, sums.positives), 1),
        KS: np.where(has_both, sums.largest_gap, np.nan),
        MEDIAN: np.where(sums.positives > 0, (sums.upper_median + sums.lower_median) / 2, np.nan),
    }
    replicates = {}
    for term in (term for term in (ROC_AUC, AVERAGE_PRECISION) if buckets > 1 and term in terms):
        replicates[term] = np.repeat(values[term][:, None], buckets, axis=1)
        for position, tables in by_class.items():
            shifts = tables.get(shifts_table(term), np.zeros((0, 2 + buckets)))
            shifts = shifts[shifts[:, 1] == weighting]
            replicates[term][shifts[:, 0].astype(int), :, position] += shifts[:, 2:]
    return Ranks({term: values[term] for term in terms}, replicates)


def _over_all_ranges(by_class: Mapping[int, Arrays], weighting: int, shape: tuple[int, int]) -> RangeSummary:
    """Combine the ranges' summaries. Each field of the result is by group and class."""
    whole = RangeSummary(*np.zeros((len(RangeSummary._fields), *shape)))
    whole.upper_median[:] = whole.lower_median[:] = -np.inf
    for position, tables in by_class.items():
        # With intervals, the workers have combined the placements already.
        ranges = columns_of(RangeSummary, with_auc(tables, buckets=1), "summary")
        ranges = rows_where(ranges, ranges.weighting == weighting)
        cells: Any = (ranges.group.astype(int), position)
        whole.negatives[cells], whole.positives[cells] = ranges.negatives, ranges.positives
        np.add.at(whole.ordered_pairs, cells, ranges.ordered_pairs)
        np.add.at(whole.precisions, cells, ranges.precisions)
        np.fmax.at(whole.largest_gap, cells, ranges.largest_gap)
        np.fmax.at(whole.upper_median, cells, ranges.upper_median)
        np.fmax.at(whole.lower_median, cells, ranges.lower_median)
    return whole


def _curves(tables: Arrays, class_: str | None) -> Iterator[Curve]:
    if "points" not in tables:
        return
    points = columns_of(CurvePoints, tables, "points")
    points = rows_where(points, np.argsort(-points.threshold, kind="stable"))
    group, threshold, false_positive_rate, recall, precision = points
    has_both = ~np.isnan(false_positive_rate + recall)
    starts = np.unique(group[has_both])
    origin = np.zeros(len(starts))
    yield Curve("roc", starts, origin + np.inf, origin, origin, class_)
    yield Curve("roc", group, threshold, false_positive_rate, recall, class_)
    yield Curve("precision_recall", group, threshold, recall, precision, class_)

    group, bins, *sums = tables["calibration"].T
    first, into = distinct_combinations([group.astype(int), bins.astype(int)])
    weight, positives, scores = (np.bincount(into, values) for values in sums)
    if not np.isnan(scores).any():  # which marks scores that are not probabilities
        upper_edge = (bins[first] + 1) / CALIBRATION_BINS
        yield Curve(
            "calibration", group[first], upper_edge, ratio(scores, weight), ratio(positives, weight), class_
        )


def cut_sets_of(terms: Mapping[int, Sequence[Term]], of_rows: int) -> tuple[CutSet, ...]:
    """Group the cuts by their weightings. `terms` are by weighting, and `of_rows` is that of the rows
    themselves.
    """
    cuts: dict[tuple[int, int], list[Cut]] = {}
    for weighting, weighting_terms in terms.items():
        for cut in (term for term in dict.fromkeys(weighting_terms) if isinstance(term, Cut)):
            cuts.setdefault((weighting if cut.kind == "area" else of_rows, weighting), []).append(cut)
    return tuple(CutSet(tuple(cut), *weightings) for weightings, cut in cuts.items())


def finish_cuts(
    tables: Arrays, cut_sets: Sequence[CutSet], weighting: int, groups: int, buckets: int
) -> Ranks:
    """One model's values at the cuts that this weighting values."""
    values: dict[Term, Array] = {}
    replicates = {}
    candidates = columns_of(CutCandidates, tables, "candidates")
    left_out = CutReplicates.of(tables.get("cut_replicates"), buckets)
    for number, cut_set in enumerate(cut_sets):
        for position, cut in enumerate(cut_set.cuts if cut_set.valuing == weighting else ()):
            is_of_cut = (candidates.cut_set == number) & (candidates.cut == position)
            cut_values = _values(cut, rows_where(candidates, is_of_cut), groups)
            values |= {
                term: term_values[:, None] for term, term_values in zip(cut.parts, cut_values, strict=True)
            }
            if buckets > 1:
                rows = rows_where(left_out, (left_out.cut_set == number) & (left_out.cut == position))
                without = np.full((groups, 2, buckets), np.nan)
                without[rows.group.astype(int)] = rows.counts
                for index, term in enumerate(cut.parts):
                    whole = values[term] if cut.kind == "area" else 0 * values[term]  # which keeps a NaN
                    replicates[term] = (without[:, index] + whole)[..., None]
    return Ranks(values, replicates)


def _values(cut: Cut, candidates: CutCandidates, groups: int) -> Array:
    """The values of the cut's terms, by term and group."""
    if cut.kind == "area":
        return np.minimum(np.bincount(candidates.group.astype(int), candidates.tp, groups), 1)[None]
    # Flagging nothing meets any false positive rate.
    counts, best = np.full((2, groups), 0.0 if cut.kind == "fpr" else np.nan), best_candidates(candidates)
    counts[:, best.group.astype(int)] = np.maximum([best.tp, best.fp], 0)
    return counts


def gains_table(tables: Arrays) -> pa.Table:
    """The gains in order of group and share. Where two ranges both hold a share, the higher one counts."""
    points = tables.get("gains", np.zeros((0, 1 + len(GAINS_COLUMNS))))
    group, share, threshold, *_ = points.T
    order = np.lexsort((-threshold, share, group))
    group, *columns = points[order[changes(group[order]) | changes(share[order])]].T
    return pa.table({GROUP: group.astype(np.int64), **dict(zip(GAINS_COLUMNS, columns, strict=True))})
