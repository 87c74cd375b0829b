"""One metric of one model, for all groups at once: value, support, interval and note."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_eval.core.values import repeated
from spark_eval.intervals.bounds import JACCARD, SCALES, student, wilson
from spark_eval.intervals.population import Population, margin
from spark_eval.metrics.registry import Definition
from spark_eval.statistics.arrays import Array, ratio, with_class_axis
from spark_eval.statistics.kind import Statistic

FEW_UNITS = 30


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
        return cls(value, support, repeated(note, support.shape), lower, upper)


def add_note(notes: Array, where: Array, text: str) -> None:
    where = np.broadcast_to(where, notes.shape)
    if where.any():
        joined = {old: text if old is None else f"{old}; {text}" for old in set(notes[where])}
        notes[where] = [joined[old] for old in notes[where]]


def estimate(
    definition: Definition, statistic: Statistic, population: Population, confidence: float | None
) -> Estimate:
    whole = statistic.whole()
    with np.errstate(invalid="ignore", over="ignore"):
        raw = with_class_axis(definition.formula(whole), 1) + 0.0  # which turns -0.0 into 0.0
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
        add_note(found.note, with_class_axis(applies(whole), 1) & defined, text)
    if confidence is not None and definition.interval is None:
        add_note(found.note, defined, "no interval is sound for this metric")
    elif confidence is not None:
        found.replicates = _replicates(definition, statistic, population)
        _add_bounds(found, found.replicates, definition, population, confidence)
        _note_rough_bounds(found, definition, population)
    return found


def _replicates(definition: Definition, statistic: Statistic, population: Population) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        values = definition.formula(statistic.without_each_bucket())
    return np.where(population.occupied, np.moveaxis(with_class_axis(values, 2), 1, -1), np.nan)


def _add_bounds(
    found: Estimate, replicates: Array, definition: Definition, population: Population, confidence: float
) -> None:
    if definition.interval in SCALES:
        scale = SCALES[str(definition.interval)]
        bounds = student(found.value, replicates, population.occupied, scale, confidence)
    else:
        bounds = _bounds_of_share(found.value, replicates, definition, population, confidence)
    defined, is_thin = ~np.isnan(found.value), np.zeros(found.value.shape, dtype=bool)
    if definition.interval == "macro":
        is_thin |= population.has_thin_class(definition)
    bounds[:, is_thin] = np.nan
    found.lower, found.upper = bounds
    add_note(found.note, defined & is_thin, "no interval: a class has too few rows")
    no_spread = defined & ~is_thin & np.isnan(found.lower)
    add_note(found.note, no_spread, "no interval: the rows show too little spread")


def _bounds_of_share(
    value: Array, replicates: Array, definition: Definition, population: Population, confidence: float
) -> Array:
    """A count is taken as a share of the group's weight."""
    to_share, from_share = JACCARD if definition.interval == "f_score" else SCALES["plain"]
    is_count = definition.interval == "count"
    ceiling = margin(definition, population.weights, "total") if is_count else np.ones((1, 1))
    shares = wilson(
        to_share(ratio(value, ceiling)),
        to_share(ratio(replicates, ceiling[..., None])),
        population.occupied,
        population.effective_trials(definition),
        population.most_clusters(definition),
        confidence,
    )
    lower, upper = from_share(shares) * ceiling
    return np.array([np.minimum(lower, value), np.maximum(upper, value)])


def _note_rough_bounds(found: Estimate, definition: Definition, population: Population) -> None:
    if population.clusters is not None:
        units, count = "clusters", population.clusters[:, None]
    elif definition.interval in SCALES:
        units, count = "rows", margin(definition, population.rows, "total")
    else:
        return
    is_rough = (count < FEW_UNITS) & ~np.isnan(found.lower)
    add_note(found.note, is_rough, f"under {FEW_UNITS} {units}: the interval is rough")
