"""One model's estimates of each metric, from its statistics."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from spark_eval.base.wording import rounded_up
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.intervals.estimate import Estimate, Population, add_note, estimate, row_total
from spark_eval.intervals.jackknife import count_clusters
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.statistics.arrays import Array, with_class_axis
from spark_eval.statistics.counts import NEGATIVE, POSITIVE
from spark_eval.statistics.days import Days, days_of
from spark_eval.statistics.groups import GROUP, Groups
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import (
    CLUSTER_BITS,
    DIFFERENT_PREDICTIONS,
    DIFFERENT_SCORES,
    ROWS,
    Weight,
    squared,
)
from spark_eval.statistics.metric_input import MetricInput
from spark_eval.statistics.ranks import CutCounts
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.task import task_named

NO_LABELS = "no row has a label"
NO_THRESHOLD = "the scores lie outside 0 to 1, so give threshold=, or for logits pass logits=True"
MERGED = "merged from periods"
# The binary labels on which a model can move a share or a count, by the margin that it is taken of.
_LABELS_OF_MARGIN = {"positives": [POSITIVE], "negatives": [NEGATIVE]}


def weight_note(metric: ChosenMetric, manifest: Manifest) -> str | None:
    """A note for a metric whose weight is not that of the rows, so that it seems to contradict the others."""
    weight = metric.weight
    if weight is None and manifest.weight is not None and not metric.definition.weighted:
        return f"counts rows, and not their {manifest.weight.title}"
    return None if weight is None or weight == manifest.weight else f"weighted by {weight.title}"


def _note_merged_ranks(
    result: Estimate, metric: ChosenMetric, statistic: MetricInput, manifest: Manifest
) -> None:
    """Add a note on how far a value that was merged from periods can be from the exact one."""
    with np.errstate(invalid="ignore"):
        ends = [
            with_class_axis(metric.definition.formula(extreme.whole()), 1) for extreme in statistic.extremes()
        ]
    if not ends:
        return
    is_merged = ~np.isnan(result.value) & ~np.isnan(ends).all(axis=0)
    # Where one extreme meets no cut, the exact value may not either.
    errors = np.max(np.abs(np.array(ends) - result.value), axis=0)
    # A weight that only values the rows can differ anywhere within a gap, so its extremes are no proof.
    is_proven = not isinstance(statistic, CutCounts) or metric.weight == manifest.weight
    texts = np.array([_merged_note(error, is_proven) for error in errors[is_merged]], dtype=object)
    result.note[is_merged] = [
        text if old is None else f"{old}; {text}"
        for old, text in zip(result.note[is_merged], texts, strict=True)
    ]


def _merged_note(error: float, is_proven: bool) -> str:
    if np.isnan(error):
        return f"{MERGED}, with no bound on its error: exactly, it may be undefined"
    return f"{MERGED}: within {'' if is_proven else 'about '}{rounded_up(error)} of exact"


def _own_days(rollup: Rollup, days: list[Days]) -> list[Days]:
    return days if rollup.model.days is None else list(map(Days, rollup.model.days))


@dataclass(frozen=True)
class Disagreement:
    """The evidence, by group and class, for how many rows a model decides differently from another."""

    tallies: Array  # with a last axis that has an entry or two for each bucket
    count_rows: bool  # if not, they are sums, which only tell whether a bucket differs
    from_baseline: Array | None = None  # the exact number, where it was counted
    is_at_cut: bool = False  # then most of those rows cannot move the metric, and the tallies count too


@dataclass(frozen=True)
class Estimator:
    """Computes one model's metrics, with their intervals, from its rollup."""

    manifest: Manifest
    rollup: Rollup
    days: list[Days]  # of each dataset
    dataset: Array  # each group's, as a position in `days`
    # By metric, the datasets in which it met a score that is no probability. Blocks share it: the overall
    # groups, which come first, hold every score, and what they show goes for each slice.
    lacking_probabilities: dict[str, set[int]] = field(default_factory=dict)

    @classmethod
    def of_models(cls, statistics: Statistics, groups: Groups) -> dict[str, Estimator]:
        rollups, days = task_named(statistics.manifest.task).rollups(statistics), days_of(statistics)
        return {
            model: cls(statistics.manifest, rollup, _own_days(rollup, days), groups.dataset)
            for model, rollup in rollups.items()
        }

    def of_groups(self, groups: Array) -> Estimator:
        return replace(self, rollup=self.rollup.of_groups(groups), dataset=self.dataset[groups])

    def estimate(self, metric: ChosenMetric) -> tuple[Estimate, Disagreement | None]:
        """The metric's estimate, and the input of its paired test, which is None without intervals."""
        definition = metric.definition
        if not definition.needs_labels and self.rollup.model.unlabelled is not None:
            return self._of_all_rows(metric)
        if reason := self._why_unavailable(definition):
            return Estimate.missing(row_total(definition, self.rollup.population(None)), reason), None
        statistic = definition.needs.read(self.rollup, definition.terms, metric.weight)
        population = self._population(metric.weight)
        result = estimate(definition, statistic, population, self.manifest.confidence)
        if self.rollup.model.unlabelled is not None:
            has_rows = np.isin(np.arange(len(result.note)), self.rollup.model.unlabelled[GROUP].to_numpy())
            result.note[has_rows & (self.rollup.total(ROWS).sum(axis=1) == 0)] = NO_LABELS
        if definition.per_day:
            self._divide_by_days(result)
        if definition.reads == "probabilities":
            has_weight = row_total(definition, population.weights, "total") > 0
            is_lacking = (np.isnan(result.value) & has_weight).any(axis=1)
            if self._null_without_probabilities(result, metric.name, is_lacking).all():
                return replace(result, replicates=None), None
        _note_merged_ranks(result, metric, statistic, self.manifest)
        if note := weight_note(metric, self.manifest):
            add_note(result.note, ~np.isnan(result.value), note)
        if result.replicates is None:
            return result, None
        return result, self._disagreement(definition, statistic, result.value, result.replicates)

    def _of_all_rows(self, metric: ChosenMetric) -> tuple[Estimate, Disagreement | None]:
        """Estimate a metric that needs no label on all rows. If only labelled rows have weights, it is
        unweighted.
        """
        whole = replace(self, rollup=self.rollup.with_unlabelled())
        result, disagreement = whole.estimate(metric)
        rows, weight = (
            (whole.rollup.total(ROWS, weighting) - self.rollup.total(ROWS, weighting)).sum(axis=1)
            for weighting in (None, metric.weight)
        )
        if (is_unweighted := (rows > 0) & (weight == 0)).any():
            plain = whole.estimate(replace(metric, weight=None))[0]
            for name, values in vars(result).items():
                if values is not None:
                    values[is_unweighted] = getattr(plain, name)[is_unweighted]
        return result, disagreement

    def _null_without_probabilities(self, result: Estimate, metric: str, is_lacking: Array) -> Array:
        """Set the metric to null where scores are no probabilities: in all groups, or in that period's.
        Returns the mask.
        """
        datasets = self.lacking_probabilities.setdefault(metric, set())
        datasets.update(self.dataset[is_lacking].tolist())
        is_null = np.isin(self.dataset, list(datasets)) | (bool(datasets) and not self.manifest.is_by_period)
        for values in (result.value, result.lower, result.upper, result.replicates):
            if values is not None:
                values[is_null] = np.nan
        result.note[is_null] = "the scores are not probabilities between 0 and 1"
        return is_null

    def _why_unavailable(self, definition: MetricDefinition) -> str | None:
        settings = self.rollup.model.settings
        if definition.reads == "predictions":
            if settings.needs_a_threshold:
                return NO_THRESHOLD
            return None if settings.decides else "the model has no threshold"
        return None if settings.has_scores else "the model has only hard predictions"

    def _population(self, weight: Weight | None) -> Population:
        rows, weights = self.rollup.population(None), self.rollup.population(weight)
        if self.manifest.buckets == 1:
            return Population(rows, weights, weights)
        clusters = count_clusters(self.rollup.total(CLUSTER_BITS)) if self.manifest.cluster else None
        scale = 1.0 if weight is None else self.manifest.scales_of_squares.get(weight, 1.0)
        return Population(rows, weights, self.rollup.population(squared(weight)), clusters, scale)

    def _divide_by_days(self, result: Estimate) -> None:
        days = np.array([days.count for days in self.days])[self.dataset, None]
        result.value, result.lower, result.upper = (
            result.value / days,
            result.lower / days,
            result.upper / days,
        )
        if result.replicates is not None:
            result.replicates = result.replicates / days[..., None]
        reasons = np.array([days.why_unknown for days in self.days], dtype=object)[self.dataset, None]
        result.note = np.where(np.isnan(days), reasons, result.note)

    def _disagreement(
        self, definition: MetricDefinition, statistic: MetricInput, value: Array, replicates: Array
    ) -> Disagreement:
        labels = [NEGATIVE, POSITIVE]
        if statistic.per_class and definition.interval in ("share", "count"):
            # Recall, say, cannot move on a negative row, however the models differ there.
            labels = _LABELS_OF_MARGIN.get(definition.support, labels)
        tallies = statistic.tallies(self.rollup.population(None), labels)
        if tallies is None:
            tallies = replicates - value[..., None]
        is_at_cut = isinstance(statistic, CutCounts)
        if is_at_cut:  # Where no bucket moves it, what is left is rounding.
            tallies = np.round(tallies / np.maximum(np.abs(value[..., None]), 1), 12)
        term = DIFFERENT_PREDICTIONS if definition.reads == "predictions" else DIFFERENT_SCORES
        was_counted = self.rollup.has(term) and value.shape[1] == 1
        exact = (
            self.rollup.different_rows(term, labels, of_pairs=statistic.needs_sort) if was_counted else None
        )
        return Disagreement(tallies, statistic.from_counts, exact, is_at_cut)
