"""The rows behind a metric: how many there are, and how many independent trials they amount to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from spark_eval.metrics.registry import MetricDefinition
from spark_eval.statistics.arrays import Array, ratio, with_class_axis
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.rollup import Totals

MIN_BUCKETS_PER_CLASS = 10
RowTotals = Totals | Counts


def row_total(definition: MetricDefinition, totals: RowTotals, name: str | None = None) -> Array:
    """A total of the confusion counts, such as "positives", by group and class.

    By default, the metric's support.
    """
    values = with_class_axis(getattr(totals.whole(), name or definition.support), 1)
    return values if definition.needs.per_class else values[:, :1]


@dataclass(frozen=True)
class Population:
    """Totals by group and bucket: of the rows, of their weights, and of their squared weights."""

    rows: RowTotals
    weights: RowTotals
    squared_weights: RowTotals
    clusters: Array | None = None  # per group, if rows are clustered
    scale: float = 1.0  # the factor by which the weights were multiplied before they were squared

    @property
    def occupied(self) -> Array:
        """A mask of the buckets that have rows, shaped (groups, 1, buckets)."""
        return with_class_axis(self.rows.total, 2)[:, None, :, 0] > 0

    def effective_trials(self, definition: MetricDefinition) -> Array:
        """Kish's effective sample size. Without weights, it is the number of trials."""
        pairs = zip(_trials(definition, self.weights), _trials(definition, self.squared_weights), strict=True)
        effective = [
            ratio((self.scale * weights.sum(axis=1)) ** 2, squares.sum(axis=1)) for weights, squares in pairs
        ]
        return np.min(effective, axis=0) * (3 if definition.interval == "area" else 1)

    def in_effective_rows(self, counts: Counts) -> Counts:
        """Weighted counts of whole groups, rescaled so that each label's total is its effective
        sample size.
        """
        weights, squares = (cast(Counts, totals.whole()) for totals in (self.weights, self.squared_weights))
        tp, fn, fp, tn = (
            np.nan_to_num(
                ratio(self.scale * cell * (self.scale * getattr(weights, label)), getattr(squares, label))
            )
            for label, cells in (("positives", (counts.tp, counts.fn)), ("negatives", (counts.fp, counts.tn)))
            for cell in cells
        )
        return Counts(tp, fp, fn, tn)

    def most_clusters(self, definition: MetricDefinition) -> Array:
        """An upper bound on the number of clusters that hold the trials."""
        if self.clusters is None:
            return np.full((1, 1), np.inf)
        buckets = self.rows.total.shape[1]
        filled = np.min([(trials > 0).sum(axis=1) for trials in _trials(definition, self.rows)], axis=0)
        with np.errstate(divide="ignore"):
            return np.minimum(self.clusters[:, None], -buckets * np.log1p(-filled / buckets))

    def has_thin_class(self, definition: MetricDefinition) -> Array:
        """By group, whether a class that the metric averages over has too few rows for an interval."""
        fewest = self.weights.fewest_buckets_of_a_class(predicted_too=definition.reads == "predictions")
        return fewest < MIN_BUCKETS_PER_CLASS


def _trials(definition: MetricDefinition, totals: Any) -> list[Array]:
    """The weight of a proportion's trials, by group, bucket and class.

    AUC has two kinds: positives and negatives.
    """
    if definition.interval == "f_score":
        kinds = [totals.flagged + totals.fn]
    elif definition.class_trials is not None:  # The trials are capped by these, and by the rows.
        kinds = [totals.total, definition.class_trials(totals).sum(axis=-1, keepdims=True)]
    elif definition.interval == "area":
        kinds = [totals.positives, totals.negatives]
    else:
        kinds = [getattr(totals, "total" if definition.interval == "count" else definition.support)]
    classes = slice(None) if definition.needs.per_class else slice(1)
    return [with_class_axis(trials, 2)[..., classes] for trials in kinds]
