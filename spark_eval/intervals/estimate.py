"""One metric of one model, for all groups at once: value, support, interval and note."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_eval.base.values import repeated
from spark_eval.intervals.bounds import SCALES, share_scale, skewed_upper, student, wilson
from spark_eval.intervals.jackknife import standard_error
from spark_eval.intervals.population import Population, margin
from spark_eval.metrics.registry import Definition
from spark_eval.statistics.arrays import Array, ratio, with_class_axis
from spark_eval.statistics.kind import Statistic

_HEAVY_KURTOSIS = 6  # twice that of normal errors
FEWEST_EXPECTED = 10  # events, for their absence to tell. The chance that none comes is 1 in 22,000.
HEAVY_TAILS = "the errors have heavy tails, so the interval may be too narrow"
FEW_UNITS = 30
FEW_CLUSTERS = f"under {FEW_UNITS} clusters"
ROUGH_BY_CLUSTERS = f"{FEW_CLUSTERS}: the interval is rough"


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


def have_note(notes: Array, text: str) -> Array:
    """Where `add_note` added this text. The notes are all that a stored table keeps of such a finding."""
    return np.array([text in str(note).split("; ") for note in notes.flat], dtype=bool).reshape(notes.shape)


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
        counts = np.rint(np.nan_to_num(with_class_axis(applies(whole), 1))).astype(int) * defined
        for count in np.unique(counts[counts > 0]):
            add_note(found.note, counts == count, text.format(count=count))
    if confidence is not None and definition.interval is None:
        add_note(found.note, defined, "no interval is sound for this metric")
    elif confidence is not None:
        found.replicates = _replicates(definition, statistic, population)
        _add_bounds(found, whole, definition, population, confidence)
        _note_rough_bounds(found, definition, population)
    return found


def _replicates(definition: Definition, statistic: Statistic, population: Population) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        values = definition.formula(statistic.without_each_bucket())
    return np.where(population.occupied, np.moveaxis(with_class_axis(values, 2), 1, -1), np.nan)


def _add_bounds(
    found: Estimate, whole: Statistic, definition: Definition, population: Population, confidence: float
) -> None:
    replicates = np.asarray(found.replicates)
    if definition.interval in SCALES:
        scale = SCALES[str(definition.interval)]
        bounds = student(found.value, replicates, population.occupied, scale, confidence)
        if definition.interval in ("log", "log_of_rest"):
            _allow_for_skew(bounds, found, definition, population, confidence)
    else:
        bounds = _bounds_of_share(found.value, replicates, whole, definition, population, confidence)
    defined, is_thin = ~np.isnan(found.value), np.zeros(found.value.shape, dtype=bool)
    if definition.interval == "macro":
        is_thin |= population.has_thin_class(definition)
    bounds[:, is_thin] = np.nan
    if definition.limits is not None:
        least, most = definition.limits
        add_note(found.note, (found.value < least) | (found.value > most), "it lies outside its own bounds")
        bounds = np.clip(bounds, np.fmin(least, found.value), np.fmax(most, found.value))
    found.lower, found.upper = bounds
    add_note(found.note, defined & is_thin, "no interval: a class has too few rows")
    no_spread = defined & ~is_thin & np.isnan(found.lower)
    has_few = population.clusters is not None and population.clusters[:, None] < FEW_UNITS
    add_note(found.note, no_spread & has_few, f"no interval: {FEW_CLUSTERS} show too little spread")
    add_note(found.note, no_spread & np.logical_not(has_few), "no interval: the rows show too little spread")


def _allow_for_skew(
    bounds: Array, found: Estimate, definition: Definition, population: Population, confidence: float
) -> None:
    """Moves the bad end of a loss's bounds outward. Where even that falls short, a note says so."""
    is_rest, power = definition.interval == "log_of_rest", definition.squares_at or 1
    loss, replicates = (
        1 - values if is_rest else values for values in (found.value, np.asarray(found.replicates))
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
        add_note(found.note, has_bounds & (kurtosis > _HEAVY_KURTOSIS), HEAVY_TAILS)


def _bounds_of_share(
    value: Array,
    replicates: Array,
    whole: Any,
    definition: Definition,
    population: Population,
    confidence: float,
) -> Array:
    """A count is taken as a share of the group's weight, and a lift as the recall that it stands for."""
    to_share, from_share = share_scale(definition)
    ceiling = np.ones((1, 1))
    if definition.interval == "count":
        ceiling = margin(definition, population.weights, "total")
    elif definition.interval == "lift":
        ceiling = ratio(whole.total, whole.flagged)[:, None]
    if definition.trials is None:
        trials = population.effective_trials(definition)
    else:
        trials = definition.trials(population.in_effective_rows(whole))[:, None]
    units = population.most_clusters(definition)
    if definition.is_graded:
        trials, units = np.full((1, 1), np.inf), np.minimum(trials, units)
    shares = wilson(
        np.clip(to_share(ratio(value, ceiling)), 0, 1),
        to_share(ratio(replicates, ceiling[..., None])),
        population.occupied,
        trials,
        units,
        confidence,
    )
    lower, upper = from_share(shares) * ceiling
    return np.array([np.minimum(lower, value), np.maximum(upper, value)])


def _note_rough_bounds(found: Estimate, definition: Definition, population: Population) -> None:
    if population.clusters is not None:
        note, count = ROUGH_BY_CLUSTERS, population.clusters[:, None]
    elif definition.interval in SCALES or definition.is_graded:
        note = f"under {FEW_UNITS} rows: the interval is rough"
        count = margin(definition, population.rows, "total")
    else:
        return
    is_rough = (count < FEW_UNITS) & ~np.isnan(found.lower)
    add_note(found.note, is_rough, note)
