"""Each metric's estimates for every model, from the study's statistics."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from spark_eval.engine import measures
from spark_eval.engine.measures import Weight
from spark_eval.engine.rollup import Rollup
from spark_eval.evaluation.ranked import Ranked, ranks_of
from spark_eval.evaluation.study import DIFFERENT_PREDICTIONS, DIFFERENT_SCORES, Study
from spark_eval.evaluation.wanted import WantedMetric
from spark_eval.intervals.estimate import Bucketed, Estimate, Population, estimate, margin
from spark_eval.intervals.jackknife import count_clusters
from spark_eval.metrics import Definition
from spark_eval.metrics.statistics import Array, ClassCounts, Counts, Ranks, Sums


@dataclass(frozen=True)
class Evidence:
    """What shows on how many rows a model differs from another, by group and class."""

    tallies: Array  # with a last axis that has an entry or two for each bucket
    count_rows: bool  # if not, they are sums, which only tell whether a bucket differs
    from_baseline: Array | None = None  # the exact number, where it was counted


@dataclass
class Estimator:
    """For one model. It keeps its counts, which most metrics share."""

    study: Study
    ranked: Ranked | None
    model: int
    _counts: dict[Weight, Counts] = field(default_factory=dict)

    @property
    def rollup(self) -> Rollup:
        return self.study.rollups[self.model]

    def counts(self, weight: Weight) -> Counts:
        if weight not in self._counts and self.study.classes is None:
            total = self.rollup.total(measures.total(weight))
            self._counts[weight] = Counts(total, *[np.zeros_like(total)] * 3)
        elif weight not in self._counts:
            self._counts[weight] = self.rollup.counts(weight)
        return self._counts[weight]

    def rows(self) -> Array:
        return self.rollup.total(measures.ROWS).sum(axis=1)

    def estimate(self, metric: WantedMetric) -> tuple[Estimate, Evidence | None]:
        definition, request = metric.definition, self.study.plan.request
        if obstacle := self._obstacle(definition):
            return Estimate.missing(margin(definition, self.counts(None)), obstacle), None
        statistic = self._statistic(metric)
        found = estimate(definition, statistic, self._population(metric.weight), request.confidence)
        if definition.per_day:
            self._divide_by_days(found)
        if definition.reads == "probabilities" and np.isnan(found.value[self._has_weight(metric)]).any():
            return Estimate.missing(found.support, "the scores are not probabilities between 0 and 1"), None
        return found, None if found.replicates is None else self._evidence(definition, statistic, found)

    def _has_weight(self, metric: WantedMetric) -> Array:
        return margin(metric.definition, self.counts(metric.weight), "total") > 0

    def _obstacle(self, definition: Definition) -> str | None:
        model = self.study.plan.models[self.model]
        if definition.reads == "predictions":
            return None if model.decides else "the model has no threshold"
        return None if model.score else "the model has only hard predictions"

    def _statistic(self, metric: WantedMetric) -> Bucketed:
        needs = metric.definition.needs
        if needs is Counts:
            return self.counts(metric.weight)
        if needs is ClassCounts:
            return self.rollup.class_counts(self.counts(metric.weight), metric.weight)
        if needs is Sums:
            return self.rollup.sums(metric.definition.terms, metric.weight)
        assert self.ranked is not None
        return ranks_of(self.study, self.ranked, self.model, metric.weight)

    def _population(self, weight: Weight) -> Population:
        if self.study.rows.buckets == 1:
            return Population(self.counts(None), self.counts(weight), self.counts(weight))
        clusters = count_clusters(self.rollup.cluster_bits()) if self.study.plan.request.clusters else None
        return Population(
            self.counts(None), self.counts(weight), self.counts(measures.squared(weight)), clusters
        )

    def _divide_by_days(self, found: Estimate) -> None:
        dataset = self.study.groups.dataset
        days = np.array([days.count for days in self.study.days])[dataset, None]
        found.value, found.lower, found.upper = found.value / days, found.lower / days, found.upper / days
        if found.replicates is not None:
            found.replicates = found.replicates / days[..., None]
        reasons = np.array([days.why_unknown for days in self.study.days], dtype=object)[dataset, None]
        found.note = np.where(np.isnan(days), reasons, found.note)

    def _evidence(self, definition: Definition, statistic: Bucketed, found: Estimate) -> Evidence:
        counts, binary = self.counts(None), self.study.rows.task == "binary"
        # Recall, say, cannot move on a negative row, however the models differ there.
        one_sided = definition.needs is Counts and definition.interval in ("share", "count")
        labels = {"positives": [1], "negatives": [0]}.get(definition.support if one_sided else "", [0, 1])
        if isinstance(statistic, Sums):
            tallies = np.sum([statistic[term] for term in definition.terms], axis=0)[:, None]
        elif definition.needs is Ranks:
            tallies = np.asarray(found.replicates) - found.value[..., None]
        elif binary or definition.needs is Counts:
            cells = np.concatenate([(counts.fp, counts.tp)[label] for label in labels], axis=1)
            tallies = np.moveaxis(cells.reshape(*cells.shape[:2], -1), 1, -1)
        else:
            tallies = counts.tp.sum(axis=-1)[:, None]
        exact = self._different_rows(definition, labels) if found.value.shape[1] == 1 else None
        return Evidence(tallies, definition.needs in (Counts, ClassCounts), exact)

    def _different_rows(self, definition: Definition, labels: list[int]) -> Array | None:
        by_predictions = definition.reads == "predictions"
        if ("prediction_differs" if by_predictions else "score_differs") not in self.study.rows.fields[
            self.model
        ]:
            return None
        template = DIFFERENT_PREDICTIONS if by_predictions else DIFFERENT_SCORES
        if self.study.rows.task != "binary":
            return self.rollup.total(template).sum(axis=1, keepdims=True)
        different = np.sum(self.rollup.total_by_label(template), axis=2, keepdims=True)[labels].sum(axis=0)
        if definition.needs is not Ranks:
            return different
        # Ranking metrics rest on pairs, so the rarer class limits the evidence.
        classes = [margin(definition, self.counts(None), name) for name in ("positives", "negatives")]
        return np.min([different, *classes], axis=0)
