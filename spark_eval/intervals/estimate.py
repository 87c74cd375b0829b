"""One metric of one model, for all groups at once: value, support, interval and note."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.intervals.bounds import JACCARD, SCALES, student, wilson
from spark_eval.metrics.registry import Definition
from spark_eval.metrics.statistics import (
    Array,
    ClassCounts,
    Counts,
    Ranks,
    Statistic,
    Sums,
    ratio,
    sum_of_others,
)

FEW_UNITS = 30
FEWEST_BUCKETS_PER_CLASS = 10


@dataclass(frozen=True)
class Population:
    """The rows behind a metric, by group and bucket; counts of a multiclass task also by class.

    Regression has no classes, so there every row is a true positive.
    """

    rows: Counts
    weights: Counts
    squared_weights: Counts
    clusters: Array | None = None  # per group, if rows are clustered


@dataclass(frozen=True)
class SortedStatistic:
    """Ranks do not add up over buckets, so they come with their replicates ready."""

    whole: Ranks
    without_each_bucket: Ranks | None = None


Bucketed = Counts | ClassCounts | Sums | SortedStatistic


@dataclass
class Estimate:
    """Arrays by group and class; a metric that is not per class has one class. Replicates add buckets."""

    value: Array
    support: Array
    note: Array
    lower: Array
    upper: Array
    replicates: Array | None = None  # NaN for an empty bucket

    @classmethod
    def missing(cls, support: Array, note: str) -> Estimate:
        value, lower, upper = np.full((3, *support.shape), np.nan)
        return cls(value, support, np.full(support.shape, note, dtype=object), lower, upper)


def add_note(notes: Array, where: Array, text: str) -> None:
    where = np.broadcast_to(where, notes.shape)
    if where.any():
        joined = {old: text if old is None else f"{old}; {text}" for old in set(notes[where])}
        notes[where] = [joined[old] for old in notes[where]]


def _columns(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _whole(statistic: Counts) -> Counts:
    return statistic.map(lambda cells: cells.sum(axis=1))


def margin(definition: Definition, counts: Counts, name: str | None = None) -> Array:
    """A margin of whole groups, by group and class of the metric. By default, its support."""
    values = _columns(getattr(_whole(counts), name or definition.support))
    return values if definition.needs is Counts else values[:, :1]


def occupied_buckets(population: Population) -> Array:
    """By group, one class, and bucket."""
    rows = population.rows.total
    return (rows if rows.ndim == 2 else rows[..., 0])[:, None, :] > 0


def estimate(
    definition: Definition,
    statistic: Bucketed,
    population: Population,
    confidence: float | None,
) -> Estimate:
    whole: Statistic = (
        statistic.whole
        if isinstance(statistic, SortedStatistic)
        else statistic.map(lambda cells: cells.sum(axis=1))
    )
    with np.errstate(invalid="ignore", over="ignore"):
        raw = _columns(definition.formula(whole)) + 0.0
    has_rows = margin(definition, population.rows, "total") > 0
    has_weight = margin(definition, population.weights, "total") > 0
    found = Estimate.missing(margin(definition, population.rows), definition.undefined)
    found.value = np.where(np.isfinite(raw) & has_weight, raw, np.nan)
    defined = ~np.isnan(found.value)
    found.note[defined] = None
    found.note[np.isinf(raw)] = "it is too large for a floating-point number"
    found.note[~has_weight] = "the total weight is zero"
    found.note[~has_rows] = "the model has no rows here"
    if definition.caveat is not None:
        applies, text = definition.caveat
        add_note(found.note, _columns(applies(whole)) & defined, text)
    if confidence is not None and definition.interval is None:
        add_note(found.note, defined, "no interval is sound for this metric")
    elif confidence is not None:
        found.replicates = _replicates(definition, statistic, population)
        _add_bounds(found, definition, whole, population, confidence)
    return found


def _replicates(definition: Definition, statistic: Bucketed, population: Population) -> Array:
    if isinstance(statistic, Counts):
        # Scaled back to the whole, so that a count's replicates estimate the count.
        growth = ratio(statistic.total.sum(axis=1, keepdims=True), sum_of_others(statistic.total, axis=1))
        rest: object = statistic.map(lambda cells: sum_of_others(cells, axis=1) * np.nan_to_num(growth))
    elif isinstance(statistic, ClassCounts | Sums):
        rest = statistic.map(lambda cells: sum_of_others(cells, axis=1))
    else:
        rest = statistic.without_each_bucket
    with np.errstate(invalid="ignore", over="ignore"):
        values = definition.formula(rest)
    by_class = np.moveaxis(values.reshape(*values.shape[:2], -1), 1, -1)
    return np.where(occupied_buckets(population), by_class, np.nan)


def _add_bounds(
    found: Estimate, definition: Definition, whole: Statistic, population: Population, confidence: float
) -> None:
    kind, replicates, occupied = str(definition.interval), found.replicates, occupied_buckets(population)
    assert replicates is not None
    reason = "no interval: the rows show too little spread"
    if kind in SCALES:
        bounds = student(found.value, replicates, occupied, SCALES[kind], confidence)
    else:
        forward, back = JACCARD if kind == "f_score" else SCALES["plain"]
        ceiling = margin(definition, population.weights, "total") if kind == "count" else np.ones((1, 1))
        shares = forward(ratio(found.value, ceiling)), forward(ratio(replicates, ceiling[..., None]))
        trials = _trials(definition, population)
        bounds = back(wilson(*shares, occupied, trials, _units(definition, population), confidence)) * ceiling
        bounds = np.array([np.minimum(bounds[0], found.value), np.maximum(bounds[1], found.value)])
    if kind == "macro":
        thin = _has_thin_class(definition, population)
        bounds[:, thin] = np.nan
        add_note(found.note, thin & ~np.isnan(found.value), "no interval: a class has too few rows")
    else:
        thin = np.zeros(found.value.shape, dtype=bool)
    found.lower, found.upper = bounds
    add_note(found.note, np.isnan(found.lower) & ~np.isnan(found.value) & ~thin, reason)
    if population.clusters is not None:
        few = (population.clusters < FEW_UNITS)[:, None]
        add_note(
            found.note, few & ~np.isnan(found.lower), f"under {FEW_UNITS} clusters: the interval is rough"
        )
    elif kind in SCALES:
        few = margin(definition, population.rows, "total") < FEW_UNITS
        add_note(found.note, few & ~np.isnan(found.lower), f"under {FEW_UNITS} rows: the interval is rough")


def _trial_cells(definition: Definition, counts: Counts) -> list[Array]:
    """The weight of a share's trials, by group, bucket and class. AUC has two kinds of them."""
    if definition.interval == "f_score":
        cells = [counts.flagged + counts.fn]
    elif definition.interval == "area":
        cells = [counts.positives, counts.negatives]
    else:
        cells = [getattr(counts, "total" if definition.interval == "count" else definition.support)]
    classes = slice(None) if definition.needs is Counts else slice(1)
    return [values.reshape(*values.shape[:2], -1)[..., classes] for values in cells]


def _trials(definition: Definition, population: Population) -> Array:
    """Kish's effective number of trials, which without weights is their number."""
    weights, squares = (_trial_cells(definition, c) for c in (population.weights, population.squared_weights))
    effective = [ratio(w.sum(axis=1) ** 2, s.sum(axis=1)) for w, s in zip(weights, squares, strict=True)]
    return np.min(effective, axis=0) * (3 if definition.interval == "area" else 1)


def _units(definition: Definition, population: Population) -> Array:
    """At most how many clusters hold the trials."""
    if population.clusters is None:
        return np.full((1, 1), np.inf)
    buckets = population.rows.tp.shape[1]
    filled = np.min([(cells > 0).sum(axis=1) for cells in _trial_cells(definition, population.rows)], axis=0)
    with np.errstate(divide="ignore"):
        return np.minimum(population.clusters[:, None], -buckets * np.log1p(-filled / buckets))


def _has_thin_class(definition: Definition, population: Population) -> Array:
    counts = population.weights
    if counts.tp.ndim == 2:
        counts = counts.of_both_classes(np.zeros((2, 2))).each
    seen = counts.positives + (0 if definition.needs is Ranks else counts.flagged)
    thin = seen.any(axis=1) & ((counts.positives > 0).sum(axis=1) < FEWEST_BUCKETS_PER_CLASS)
    return thin.any(axis=-1, keepdims=True)
