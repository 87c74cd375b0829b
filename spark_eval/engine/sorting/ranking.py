"""On the driver: asks the sorted pass for ranks and curves, and finishes what its blocks sent."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.engine.main_pass import MainPass
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.engine.result_size import classes_measured
from spark_eval.engine.sorting.cutting import cut_sets_of, finish_cuts, gains_table
from spark_eval.engine.sorting.packing import Arrays
from spark_eval.engine.sorting.rank_sums import (
    OF_ROWS,
    RangeSummary,
    RankRequest,
    joined,
    visit,
    with_jackknife,
)
from spark_eval.engine.sorting.sorted_input import SortedInput, SortedWork
from spark_eval.engine.sorting.sorted_pass import Kept, visit_blocks
from spark_eval.engine.sorting.summarizing import rank_summary, require_small_summaries
from spark_eval.metrics.losses import CALIBRATION_BINS
from spark_eval.statistics.arrays import Array, distinct_combinations, ratio
from spark_eval.statistics.curves import Curve
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import Term, Weight
from spark_eval.statistics.ranks import AVERAGE_PRECISION, KS, MEDIAN, ROC_AUC, Cut, Ranks, ranks_table
from spark_eval.statistics.sketches import RankSummary
from spark_eval.tasks.base.curve_sets import SCORE_CURVES
from spark_eval.tasks.base.task import task_named

# Without curves, the gains table comes along with a sort only where it is small beside the rest.
_MOST_UNASKED_GAINS = 1_000


class Sorted(NamedTuple):
    """What the sorted pass found of one model."""

    ranks: pa.Table | None = None
    curves: list[Curve] | None = None
    gains: pa.Table | None = None
    summary: RankSummary | None = None


@dataclass(frozen=True)
class RankQuestion:
    """What some metrics and curves need of sorted scores. A weighting is a position in `weights`."""

    manifest: Manifest
    weights: list[Weight | None]
    terms: dict[int, list[Term]]  # by weighting
    with_curves: bool
    with_intervals: bool

    @classmethod
    def of(cls, manifest: Manifest, metrics: Sequence[ChosenMetric], with_curves: bool) -> RankQuestion:
        sorting = [metric for metric in metrics if metric.definition.needs.needs_sort]
        of_rows = [manifest.weight] if with_curves or task_named(manifest.task).has_positive_class else []
        weights = list(dict.fromkeys([*of_rows, *(metric.weight for metric in sorting)]))
        terms: dict[int, list[Term]] = {}
        for metric in sorting:
            terms.setdefault(weights.index(metric.weight), []).extend(metric.definition.terms)
        return cls(manifest, weights, terms, with_curves, any(one.definition.interval for one in sorting))

    @property
    def is_needed(self) -> bool:
        return bool(self.terms) or self.with_curves

    def request(self, rows: int, overall_lists: int) -> RankRequest:
        manifest = self.manifest
        curve_slicings = len(manifest.slicings_with_curves) if self.with_curves else 0
        gains_slicings = max(curve_slicings, overall_lists <= _MOST_UNASKED_GAINS)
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
        return {self.weights[at]: finish(by_class, request, at, own, shape) for at, own in self.terms.items()}

    def answer(
        self, request: RankRequest, by_class: Mapping[int, Arrays], groups: int, classes: Sequence[str | None]
    ) -> Sorted:
        """From one model's tables of each class."""
        by_class = {at: own for at, own in by_class.items() if at < len(classes)}
        curves = [curve for at, own in by_class.items() for curve in _curves(own, classes[at])]
        return Sorted(
            ranks_table(self.ranks(request, by_class, groups, len(classes))) if self.terms else None,
            curves if self.with_curves else None,
            gains_table(by_class.get(0, {})) if request.gains_slicings else None,
        )


class Ranker:
    """Finds the ranks and curves of one main pass, in a scan of their own or in that of other sorted work."""

    def __init__(self, main: MainPass) -> None:
        manifest, names = main.rows.manifest, main.statistics.models
        with_curves = bool(manifest.curves) and main.plan.task.curves is SCORE_CURVES
        self.main, self.asked = main, RankQuestion.of(manifest, main.plan.metrics, with_curves)
        self._models = [name for name, own in zip(names, main.rows.fields, strict=True) if "sorted" in own]
        self._found: dict[str, Sorted] | None = None if self._models and self.asked.is_needed else {}

    def found(self) -> dict[str, Sorted]:
        """For the models that have something to sort."""
        if self._found is None:
            self.along_with("Sorting scores")
        return self._found or {}

    def along_with(self, purpose: str, *others: SortedWork) -> list[Kept]:
        """Does the other work, and in the same scan its own if that is still to do."""
        if self._found is not None:
            return visit_blocks(purpose, *others)
        main, manifest, asked = self.main, self.main.rows.manifest, self.asked
        request = asked.request(main.fingerprint.rows, len(self._models) * len(main.statistics.datasets))
        slicings = range(len(manifest.slicings)) if asked.terms else manifest.slicings_with_curves
        source = SortedInput.of(main, self._models, asked.weights, slicings)
        if request.keeps_summary:
            require_small_summaries(source)
        jackknife = partial(with_jackknife, request) if request.buckets > 1 else None
        *kept, own = visit_blocks(purpose, *others, SortedWork(source, partial(visit, request), jackknife))
        self._found = self._finished(request, source, own)
        return kept

    def _finished(self, request: RankRequest, source: SortedInput, kept: Kept) -> dict[str, Sorted]:
        statistics = self.main.statistics
        lists: dict[str, dict[int, Iterator[Arrays]]] = {model: {} for model in self._models}
        for (model, class_position), parts in zip(source.owners, kept, strict=True):
            lists[model][class_position] = parts
        classes, found = classes_measured(statistics), {}
        for model, own_lists in lists.items():
            by_class = {at: joined(list(parts)) for at, parts in own_lists.items()}
            found[model] = self.asked.answer(request, by_class, len(statistics.groups), classes)
            if request.keeps_summary:
                every_class = [*classes, *self.main.plan.task.unseen_classes(statistics)]
                summary = rank_summary(by_class, every_class, self.asked.weights)
                found[model] = found[model]._replace(summary=summary)
        return found


def request_for(terms: Mapping[int, Sequence[Term]], weightings: int, rows: int) -> RankRequest:
    """`terms` are by weighting."""
    uncut = {at: _without_cuts(own) for at, own in terms.items()}
    return RankRequest(
        frozenset(term for own in uncut.values() for term in own),
        rows,
        cut_sets=cut_sets_of(terms, OF_ROWS),
        without_terms=frozenset(at for at in range(weightings) if not uncut.get(at)),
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
    groups, buckets, classes = shape
    found = _over_all_ranges(by_class, weighting, (groups, classes))
    has_both = (found.positives > 0) & (found.negatives > 0)
    values = {
        ROC_AUC: np.minimum(ratio(found.ordered_pairs, found.negatives * has_both), 1),
        AVERAGE_PRECISION: np.minimum(ratio(found.precisions, found.positives), 1),
        KS: np.where(has_both, found.largest_gap, np.nan),
        MEDIAN: np.where(found.positives > 0, (found.upper_median + found.lower_median) / 2, np.nan),
    }
    replicates = {}
    if buckets > 1:
        shifts = np.zeros((groups, 2 * buckets, classes))
        for position, tables in by_class.items():
            own = _of_weighting(tables, "shifts", weighting, columns=2 + 2 * buckets)
            shifts[own[:, 0].astype(int), :, position] = own[:, 2:]
        for term, moved in zip((ROC_AUC, AVERAGE_PRECISION), np.split(shifts, 2, axis=1), strict=True):
            if term in terms:
                replicates[term] = values[term][:, None] + moved
    return Ranks({term: values[term] for term in terms}, replicates)


def _over_all_ranges(by_class: Mapping[int, Arrays], weighting: int, shape: tuple[int, int]) -> RangeSummary:
    """Each field by group and class."""
    whole = RangeSummary(*np.zeros((len(RangeSummary._fields), *shape)))
    whole.upper_median[:] = whole.lower_median[:] = -np.inf
    for position, tables in by_class.items():
        ranges = RangeSummary(*_of_weighting(tables, "summary", weighting, len(RangeSummary._fields)).T)
        at: Any = (ranges.group.astype(int), position)
        whole.negatives[at], whole.positives[at] = ranges.negatives, ranges.positives
        np.add.at(whole.ordered_pairs, at, ranges.ordered_pairs)
        np.add.at(whole.precisions, at, ranges.precisions)
        np.fmax.at(whole.largest_gap, at, ranges.largest_gap)
        np.fmax.at(whole.upper_median, at, ranges.upper_median)
        np.fmax.at(whole.lower_median, at, ranges.lower_median)
    return whole


def _of_weighting(tables: Arrays, name: str, weighting: int, columns: int) -> Array:
    """The rows of a table whose second column is the weighting. A list with no rows sent no table."""
    table = tables.get(name, np.zeros((0, columns)))
    return table[table[:, 1] == weighting]


def _curves(tables: Arrays, class_: str | None) -> Iterator[Curve]:
    if "points" not in tables:
        return
    points = tables["points"]
    group, threshold, false_positive_rate, recall, precision = points[
        np.argsort(-points[:, 1], kind="stable")
    ].T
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
