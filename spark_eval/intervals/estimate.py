"""One metric of one model, for all groups at once: its value, support, interval and note."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from spark_eval.base.values import repeated
from spark_eval.intervals.bounds import TRANSFORMS, share_transform, skewed_upper, t_interval, wilson_interval
from spark_eval.intervals.jackknife import standard_error
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.statistics.arrays import Array, ratio, with_class_axis
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.metric_input import MetricInput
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


_HEAVY_KURTOSIS = 6  # twice that of normal errors
MIN_EXPECTED = 10  # expected events, for their absence to mean something: its chance is then 1 in 22,000
HEAVY_TAILS = "the errors have heavy tails, so the interval may be too narrow"
FEW_UNITS = 30
FEW_CLUSTERS = f"under {FEW_UNITS} clusters: the interval is rough"


@dataclass
class Estimate:
    """Arrays by group and class.

    A metric that is not per class has one class. Replicates have a bucket axis too.
    """

    value: Array
    support: Array
    note: Array
    lower: Array
    upper: Array
    heavy_tails: Array  # These two masks mark intervals that decisions must not take at face value.
    few_clusters: Array
    replicates: Array | None = None  # NaN for an empty bucket

    @classmethod
    def missing(cls, support: Array, note: str) -> Estimate:
        value, lower, upper = np.full((3, *support.shape), np.nan)
        return cls(
            value, support, repeated(note, support.shape), lower, upper, *np.zeros((2, *support.shape), bool)
        )


def add_note(notes: Array, where: Array, text: str) -> None:
    """Append a text to the notes where the mask is true, in place."""
    where = np.broadcast_to(where, notes.shape)
    if where.any():
        joined = {old: text if old is None else f"{old}; {text}" for old in set(notes[where])}
        notes[where] = [joined[old] for old in notes[where]]


def estimate(
    definition: MetricDefinition, statistic: MetricInput, population: Population, confidence: float | None
) -> Estimate:
    """Compute a metric for all groups, and with a confidence level its interval."""
    whole = statistic.whole()
    with np.errstate(invalid="ignore", over="ignore"):
        raw = with_class_axis(definition.formula(whole), 1) + 0.0  # which turns -0.0 into 0.0
    has_rows = row_total(definition, population.rows, "total") > 0
    has_weight = row_total(definition, population.weights, "total") > 0
    result = Estimate.missing(row_total(definition, population.rows), definition.undefined)
    result.value = np.where(np.isfinite(raw) & has_weight, raw, np.nan)
    defined = ~np.isnan(result.value)
    result.note[defined] = None
    result.note[np.isinf(raw)] = "it is too large for a floating-point number"
    result.note[~has_weight] = "the total weight is zero"
    result.note[~has_rows] = "the model has no rows here"
    if definition.caveat is not None:
        applies, text = definition.caveat
        counts = np.rint(np.nan_to_num(with_class_axis(applies(whole), 1))).astype(int) * defined
        for count in np.unique(counts[counts > 0]):
            add_note(result.note, counts == count, text.format(count=count))
    if confidence is not None and definition.interval is None:
        add_note(result.note, defined, "no interval is sound for this metric")
    elif confidence is not None:
        result.replicates = _replicates(definition, statistic, population)
        _add_bounds(result, whole, definition, population, confidence)
        _note_rough_bounds(result, definition, population)
    return result


def _replicates(definition: MetricDefinition, statistic: MetricInput, population: Population) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        values = definition.formula(statistic.without_each_bucket())
    return np.where(population.occupied, np.moveaxis(with_class_axis(values, 2), 1, -1), np.nan)


def _add_bounds(
    result: Estimate,
    whole: MetricInput,
    definition: MetricDefinition,
    population: Population,
    confidence: float,
) -> None:
    replicates = np.asarray(result.replicates)
    if definition.interval in TRANSFORMS:
        scale = TRANSFORMS[str(definition.interval)]
        bounds = t_interval(result.value, replicates, population.occupied, scale, confidence)
        if definition.interval in ("log", "log_of_rest"):
            _allow_for_skew(bounds, result, definition, population, confidence)
    else:
        bounds = _bounds_of_share(result.value, replicates, whole, definition, population, confidence)
    defined, is_thin = ~np.isnan(result.value), np.zeros(result.value.shape, dtype=bool)
    if definition.interval == "macro":
        is_thin |= population.has_thin_class(definition)
    bounds[:, is_thin] = np.nan
    if definition.limits is not None:
        least, most = definition.limits
        add_note(
            result.note, (result.value < least) | (result.value > most), "it lies outside its own bounds"
        )
        bounds = np.clip(bounds, np.fmin(least, result.value), np.fmax(most, result.value))
    result.lower, result.upper = bounds
    add_note(result.note, defined & is_thin, "no interval: a class has too few rows")
    no_spread = defined & ~is_thin & np.isnan(result.lower)
    has_few = population.clusters is not None and population.clusters[:, None] < FEW_UNITS
    add_note(
        result.note, no_spread & has_few, f"no interval: under {FEW_UNITS} clusters show too little spread"
    )
    add_note(result.note, no_spread & np.logical_not(has_few), "no interval: the rows show too little spread")


def _allow_for_skew(
    bounds: Array, result: Estimate, definition: MetricDefinition, population: Population, confidence: float
) -> None:
    """Move the bad end of a loss's interval outward, in place, and mark it if the tails are too heavy even
    for that.
    """
    is_rest, power = definition.interval == "log_of_rest", definition.squares_at or 1
    loss, replicates = (
        1 - values if is_rest else values for values in (result.value, np.asarray(result.replicates))
    )
    with np.errstate(all="ignore"):
        relative = (replicates / loss[..., None]) ** power
        end = loss * skewed_upper(np.ones(loss.shape), relative, population.occupied, confidence) ** (
            1 / power
        )
    has_bounds = ~np.isnan(bounds[0])
    bad, outward = (
        (bounds[0], np.fmin(bounds[0], 1 - end)) if is_rest else (bounds[1], np.fmax(bounds[1], end))
    )
    bad[has_bounds] = outward[has_bounds]
    if definition.squares_at is not None:
        units = population.effective_trials(definition)
        if population.clusters is not None:
            units = np.minimum(units, population.clusters[:, None])
        kurtosis = 1 + units * standard_error(relative, population.occupied) ** 2
        result.heavy_tails = has_bounds & (kurtosis > _HEAVY_KURTOSIS)
        add_note(result.note, result.heavy_tails, HEAVY_TAILS)


def _bounds_of_share(
    value: Array,
    replicates: Array,
    whole: Any,
    definition: MetricDefinition,
    population: Population,
    confidence: float,
) -> Array:
    """Wilson's interval.

    A count is treated as a share of the group's weight, and a lift as the matching recall.
    """
    to_share, from_share = share_transform(definition)
    ceiling = np.ones((1, 1))
    if definition.interval == "count":
        ceiling = row_total(definition, population.weights, "total")
    elif definition.interval == "lift":
        ceiling = ratio(whole.total, whole.flagged)[:, None]
    if definition.trials is None:
        trials = population.effective_trials(definition)
    else:
        trials = definition.trials(population.in_effective_rows(whole))[:, None]
    units = population.most_clusters(definition)
    if definition.is_graded:
        trials, units = np.full((1, 1), np.inf), np.minimum(trials, units)
    shares = wilson_interval(
        np.clip(to_share(ratio(value, ceiling)), 0, 1),
        to_share(ratio(replicates, ceiling[..., None])),
        population.occupied,
        trials,
        units,
        confidence,
    )
    lower, upper = from_share(shares) * ceiling
    return np.array([np.minimum(lower, value), np.maximum(upper, value)])


def _note_rough_bounds(result: Estimate, definition: MetricDefinition, population: Population) -> None:
    if population.clusters is not None:
        note, count = FEW_CLUSTERS, population.clusters[:, None]
    elif definition.interval in TRANSFORMS or definition.is_graded:
        note = f"under {FEW_UNITS} rows: the interval is rough"
        count = row_total(definition, population.rows, "total")
    else:
        return
    is_rough = (count < FEW_UNITS) & ~np.isnan(result.lower)
    result.few_clusters = is_rough & (population.clusters is not None)
    add_note(result.note, is_rough, note)
