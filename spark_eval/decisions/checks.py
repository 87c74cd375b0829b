"""The one constraint checker. Selection, threshold tuning and monitoring all judge a constraint here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError, counted
from spark_eval.base.values import object_array, repeated
from spark_eval.base.wording import format_distinct, format_interval, format_number, join_few
from spark_eval.decisions.candidates import find_source
from spark_eval.evaluation.metric_values import MetricSource, MetricValues
from spark_eval.evaluation.slices import OVERALL, place_name, slice_name
from spark_eval.intervals.bounds import widened
from spark_eval.intervals.jackknife import MIN_DISAGREEMENTS
from spark_eval.intervals.spreads import Intervals, difference_bounds, spread
from spark_eval.metrics.constraints import Constraint, Scope
from spark_eval.spark.table_schema import TableSchema
from spark_eval.statistics.arrays import Array, ratio

_MAX_ROWS_NEEDED = 1e15  # beyond this the value is at its bound, and no sample would settle the check
_MAX_NAMED = 11
BY_VALUE = "judged by its value, since the metric has no interval"
_OPERATOR_WORDS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least"}
PASSED, FAILED, INSUFFICIENT, EXEMPT = "passed", "failed", "insufficient_evidence", "exempt"
# A row per constraint, model, slice and class. If intervals decide, lower and upper are what was compared
# with the bound, and rows_needed estimates how many more rows of that slice would settle the check. A
# constraint whose slices are all exempt has one more row per model, with a null slice.
CHECKS = TableSchema(
    {"model": "text", "constraint": "text", "slice": "text", "class": "text"}
    | {"value": "number", "bound": "number", "status": "text", "lower": "number", "upper": "number"}
    | {"support": "count", "rows_needed": "count", "note": "text"}
)
TOO_FEW_GROUPS = "fewer than two groups are large enough to compare"


class CheckRules(NamedTuple):
    """How constraints are judged: against which baseline, on how many rows, and by values or by intervals."""

    baseline: str | None
    min_support: int
    confident: bool
    among: int = 1  # intervals against a fixed bound are widened for this number of models
    earlier: MetricSource | None = None  # the reference periods of `monitor`, with the same models


@dataclass(frozen=True)
class ConstraintCheck:
    """One constraint, checked for every model.

    Arrays have a row per model and a column per (slice, class).
    """

    constraint: Constraint
    rules: CheckRules
    models: list[str]
    metric_values: MetricValues
    reference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    status: np.ndarray
    rows_needed: np.ndarray
    notes: np.ndarray
    checked_slices: np.ndarray  # the slices that were read; for a gap or a ratio, its groups
    heavy_tails: np.ndarray
    is_by_value: bool  # intervals were asked for, but the metric has none

    @property
    def judged(self) -> np.ndarray:
        """A mask of the columns that are not exempt by min_support."""
        return np.asarray(self.status[0] != EXEMPT)

    @property
    def is_on_metric(self) -> bool:
        """False for a fact or a column of a user's table, which do not come from rows."""
        return not np.isnan(self.metric_values.rows).all()

    @property
    def passed(self) -> np.ndarray:
        """For each model, whether it passes in every column that is judged."""
        return np.asarray((self.status[:, self.judged] == PASSED).all(axis=1) & self.judged.any())

    @property
    def failed(self) -> np.ndarray:
        """For each model, whether it fails anywhere.

        If it neither passes nor fails, the evidence is too thin.
        """
        return np.asarray((self.status == FAILED).any(axis=1))

    @property
    def margins(self) -> np.ndarray:
        return self.constraint.margin(self.metric_values.values, self.reference)

    @property
    def worst_margin(self) -> np.ndarray:
        """Each model's smallest margin. A null value counts as the worst possible."""
        margins = np.where(np.isnan(self.margins), -np.inf, self.margins)
        return np.asarray(margins[:, self.judged].min(axis=1, initial=np.inf))

    def frame(self) -> pd.DataFrame:
        metric, shape = self.metric_values, self.status.shape
        grids = {
            "model": np.array(self.models, dtype=object)[:, None],
            "constraint": np.array(self.constraint.text, dtype=object),
            "slice": metric.slices,
            "class": metric.classes,
            "value": metric.values,
            "bound": self.constraint.bound(self.reference, metric.values),
            "status": self.status,
            "lower": self.lower,
            "upper": self.upper,
            "support": metric.support,
            "rows_needed": self.rows_needed,
            "note": self.notes,
        }
        frame = CHECKS.from_columns(
            {name: np.broadcast_to(grid, shape).ravel() for name, grid in grids.items()}
        )
        if self.judged.any():
            return frame
        verdict = {"constraint": self.constraint.text, "status": INSUFFICIENT, "note": self._all_exempt}
        return pd.concat([frame, CHECKS.from_rows({"model": model, **verdict} for model in self.models)])

    @property
    def places(self) -> list[str]:
        """The name of each column's slice and class."""
        return list(map(place_name, self.metric_values.slices, self.metric_values.classes))

    def unchecked(self, on: str = "") -> str:
        """A sentence on the exempt slices, or "" if there are none. `on` is " on test", or the like."""
        names = [name for name, is_judged in zip(self.places, self.judged, strict=True) if not is_judged]
        if not names:
            return ""
        return (
            f"{counted(len(names), 'slice')} below min_support {self.rules.min_support:,} "
            f"went unchecked for '{self.constraint}'{on}: {join_few(names, _MAX_NAMED)}."
        )

    def why_not_met(self, model: int, on: str = "", verb: str = "") -> str:
        """A sentence on why a model has not passed, with its worst slice. `on` is " on test", or the like."""
        if not self.judged.any():
            return f"{verb or 'Not enough evidence for'} '{self.constraint}'{on}: {self._all_exempt}."
        failed = self.status[model] == FAILED
        places = np.flatnonzero(failed if failed.any() else self.status[model] == INSUFFICIENT)
        place = places[np.argmin(self.margins[model, places])]  # a null comes first
        others = f" The same goes for {counted(len(places) - 1, 'more check')}." if len(places) > 1 else ""
        verdict = "Fails" if failed.any() else "Not enough evidence for"
        if on and not failed.any() and self.margins[model, place] < 0:
            verdict = "Narrowly misses"
        return f"{verb or verdict} '{self.constraint}'{on}: {self.describe(model, place)}.{others}"

    def describe(self, model: int, place: int) -> str:
        """One value and its bound in words, such as "recall for carrier=AA is 0.51, and must be at least
        0.6".
        """
        metric, index = self.metric_values, (model, place)
        constraint = self.constraint.side_nearest(metric.values[index])
        subject = constraint.subject
        subject += "" if metric.classes[place] is None else f" of class {metric.classes[place]}"
        subject += "" if metric.slices[place] == OVERALL else f" for {metric.slices[place]}"
        if np.isnan(metric.values[index]):
            return f"{subject} is null" + (f" ({self.notes[index]})" if self.notes[index] else "")
        bound = float(constraint.bound(self.reference[index]))
        if np.isnan(bound):
            owned = constraint.metric if constraint.against_overall else subject.removeprefix("the ")
            return f"the {constraint.whose} {owned} is null"
        value, limit = format_distinct(metric.values[index], bound)
        if self.rules.confident and np.isnan(self.lower[index] + self.upper[index]):
            value += f" with {self.notes[index]}"
        elif self.lower[index] < self.upper[index]:
            kind = "paired with the bound:" if constraint.is_relative else "interval"
            why = ", widened for heavy tails" if self.heavy_tails[index] else ""
            why += f"; {self.notes[index]}" if constraint.spread is not None and self.notes[index] else ""
            value += f" ({kind} {format_interval(self.lower[index], self.upper[index])}{why})"
        elif constraint.spread is not None:
            value += f" ({self.notes[index]})"
        text = f"{subject} is {value}, and must be {_OPERATOR_WORDS[constraint.operator]} {limit}"
        if not np.isnan(self.rows_needed[index]):
            text += f"; about {counted(int(self.rows_needed[index]), 'more row')} would settle it"
        return text

    @property
    def _all_exempt(self) -> str:
        most = format_number(self.metric_values.support.max())
        return f"every slice is below min_support {self.rules.min_support:,} (the largest has {most})"


def checks_table(checks: Sequence[ConstraintCheck]) -> pd.DataFrame:
    frames = [CHECKS.from_rows(), *(check.frame() for check in checks)]
    return CHECKS.from_columns(pd.concat(frames, ignore_index=True))


def check_constraint(
    constraint: Constraint, sources: Sequence[MetricSource], rules: CheckRules
) -> ConstraintCheck:
    """Check a constraint for every model, on the first of `sources` that has its metric."""
    try:
        return _check(constraint, *find_source(constraint.scope, *sources), rules)
    except SparkEvalError as error:
        raise SparkEvalError(f"In the constraint '{constraint}': {error}") from None


def _check(constraint: Constraint, source: MetricSource, scope: Scope, rules: CheckRules) -> ConstraintCheck:
    """Compare a metric's values or intervals with the constraint's bound, for every model and slice."""
    metric = groups = source.read(scope)
    if constraint.spread is not None:
        metric = group_gaps(constraint, groups, rules.min_support)
    values, notes, compared = (
        metric.values,
        metric.notes,
        _reference_values(constraint, source, scope, metric, rules),
    )
    reference = compared.value
    if constraint.is_relative:
        notes = np.where(
            np.isnan(reference) & ~np.isnan(values), f"the {constraint.whose} value is null", notes
        )
    known = ~np.isnan(constraint.margin(values, reference))
    lower = upper = np.full(values.shape, np.nan)
    bad_end = good_end = values
    is_by_value = rules.confident and groups.level is not None and not groups.level.has_intervals
    if is_by_value:
        rules, notes = rules._replace(confident=False), np.where(known, BY_VALUE, notes)
    if rules.confident:
        lower, upper, causes = _interval_to_compare(constraint, source, scope, metric, compared, rules)
        bad_end, good_end = constraint.worst_and_best(lower, upper)
        notes = notes.astype(object)
        unbounded = known & (np.isnan(lower) | np.isnan(upper))
        notes[unbounded] = [
            f"no interval ({cause})" if cause else "no interval" for cause in causes[unbounded]
        ]
    status = repeated(INSUFFICIENT, values.shape)
    status[known & ~np.isnan(good_end) & ~constraint.holds(good_end, reference)] = FAILED
    status[known & constraint.holds(bad_end, reference)] = PASSED
    status[:, metric.support < rules.min_support] = EXEMPT

    margin = constraint.margin(values, reference)
    reach = np.where(margin > 0, bad_end, good_end)
    heavy_tails = np.broadcast_to(metric.heavy_tails, values.shape)
    is_open = (status == INSUFFICIENT) & ~heavy_tails
    needed = np.where(is_open, _rows_needed(metric, reach, margin), np.nan)
    return ConstraintCheck(
        constraint,
        rules,
        source.models,
        metric,
        reference,
        lower,
        upper,
        status,
        needed,
        notes,
        groups.slices,
        heavy_tails,
        is_by_value,
    )


def _interval_to_compare(
    constraint: Constraint,
    source: MetricSource,
    scope: Scope,
    metric: MetricValues,
    reference: Intervals,
    rules: CheckRules,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower and upper ends to compare with the bound, and notes on why any are missing."""
    if constraint.against_baseline and constraint.spread is None:
        paired = source.differences(scope, str(rules.baseline))
        bounds = np.array(paired[:2])
        if metric.level is not None and metric.metric_support is not None:
            # A model that almost always agrees with the baseline can differ from it only by those few rows.
            is_near = paired.few_disagreements & np.logical_not(metric.few_clusters)
            near = _bounds_with_few_disagreements(
                metric.values - reference.value, reference, metric.metric_support, metric.level.is_of_share
            )
            bounds = np.where(is_near, near, bounds)
        return *_against_paired(constraint, reference, *bounds), paired.notes
    if constraint.is_relative:
        lower, upper = _against_unpaired(constraint, metric.bounded, reference)
        if constraint.against_baseline:
            itself = source.models.index(str(rules.baseline))
            lower[itself] = upper[itself] = metric.values[itself]
        return lower, upper, metric.notes
    lower, upper = metric.lower, metric.upper
    if metric.level is not None:
        lower, upper = widened(metric.values, [lower, upper], metric.rows, rules.among, metric.level)
        # A sample may miss the rare huge errors altogether, so the loss must clear its bound twice over.
        is_heavy = metric.heavy_tails
        if metric.level.definition is not None and metric.level.definition.interval == "log_of_rest":
            lower = np.where(is_heavy, 1 - 2 * (1 - lower), lower)
        else:
            upper = np.where(is_heavy, 2 * upper, upper)
    return lower, upper, metric.notes


def _reference_values(
    constraint: Constraint, source: MetricSource, scope: Scope, metric: MetricValues, rules: CheckRules
) -> Intervals:
    """The values that a relative bound refers to, shaped like the metric's. NaN for a fixed bound."""
    reference = Intervals(*np.full(3, np.nan))
    if constraint.against_baseline:
        reference = Intervals(*(part[source.models.index(str(rules.baseline))] for part in metric.bounded))
    elif constraint.against_overall:
        overall = source.overall(scope)
        positions = {class_: index for index, class_ in enumerate(overall.classes)}
        reference = overall.bounded.at([positions[class_] for class_ in metric.classes])
    elif rules.earlier is not None and constraint.against_reference:
        earlier = rules.earlier.read(scope)
        earlier = earlier if constraint.spread is None else group_gaps(constraint, earlier, rules.min_support)
        places = {
            place: index for index, place in enumerate(zip(earlier.slices, earlier.classes, strict=True))
        }
        # A reference that was stored without intervals counts as exact.
        known = (np.where(np.isnan(part), earlier.values, part) for part in earlier.bounded)
        or_null = Intervals(*(np.pad(part, ((0, 0), (0, 1)), constant_values=np.nan) for part in known))
        reference = or_null.at(
            [places.get(place, -1) for place in zip(metric.slices, metric.classes, strict=True)]
        )
    return Intervals(*(np.broadcast_to(part, metric.values.shape) for part in reference))


def _rows_needed(metric: MetricValues, interval_end: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """How many more rows it takes for the interval to clear the bound, if it shrinks as 1/sqrt(rows)."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        needed = np.ceil(metric.rows * (((interval_end - metric.values) / margin) ** 2 - 1))
    return np.where(needed < _MAX_ROWS_NEEDED, np.maximum(needed, 1), np.nan)


def _against_paired(
    constraint: Constraint, baseline: Intervals, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """A value's interval for comparing with `factor * baseline`, with the baseline's noise moved into it.

    `lower` and `upper` are the paired bounds on value - baseline. Then value - factor * baseline is that
    difference plus (1 - factor) * baseline.
    """
    lower, upper = baseline.value + lower, baseline.value + upper
    if constraint.factor == 1:
        return lower, upper
    reaches = (1 - constraint.factor) * (np.array([baseline.lower, baseline.upper]) - baseline.value)
    return lower + reaches.min(axis=0), upper + reaches.max(axis=0)


def _bounds_with_few_disagreements(
    difference: Array, baseline: Intervals, support: Array, is_share: bool
) -> Array:
    """Bounds on a difference between two models that disagree on too few rows for a paired test.

    Another sample could hold about that many more disagreements. Each moves a rate by at most 1 / support,
    and any other metric by about twice one row's standard deviation, which the baseline's interval reveals.
    """
    effect_of_a_row = np.maximum((baseline.upper - baseline.lower) / 2 * np.sqrt(support), is_share)
    reach = MIN_DISAGREEMENTS * ratio(effect_of_a_row, support)
    return np.array([difference - reach, difference + reach])


def _against_unpaired(constraint: Constraint, value: Intervals, reference: Intervals) -> tuple[Array, Array]:
    """A value's interval for comparing with an estimated bound, as if the two were independent.

    They share rows, so this errs on the wide side.
    """
    scaled = Intervals(*(constraint.factor * part for part in reference))
    lower, upper = difference_bounds(value, scaled)
    return lower + scaled.value, upper + scaled.value


def compared_sets(
    constraint: Constraint,
    slicing: Sequence[str],
    values: Iterable[tuple[str | None, ...]],
    classes: Iterable[object],
) -> dict[tuple[str, object], list[int]]:
    """The groups that a gap or ratio compares, as indices, keyed by the slice and class that they share."""
    across = {spelled_as(name, slicing) for name in constraint.across}
    kept = [index for index, name in enumerate(slicing) if name not in across]
    sets: dict[tuple[tuple[str | None, ...], object], list[int]] = {}
    for position, (slice_values, class_) in enumerate(zip(values, classes, strict=True)):
        sets.setdefault((tuple(slice_values[index] for index in kept), class_), []).append(position)
    columns = tuple(slicing[index] for index in kept)
    return {(slice_name(columns, shared), class_): groups for (shared, class_), groups in sets.items()}


def group_gaps(constraint: Constraint, groups: MetricValues, min_support: int) -> MetricValues:
    """The gap or ratio of each set of groups, and then a column for each group that is below min_support."""
    assert constraint.spread is not None
    sets = compared_sets(constraint, groups.slicing, groups.slice_values, groups.classes)
    is_small, shape = groups.support < min_support, (len(groups.values), len(sets))
    (values, lower, upper, rows), support = np.full((4, *shape), np.nan), np.full(len(sets), np.nan)
    notes = repeated(TOO_FEW_GROUPS, shape)
    for place, members in enumerate(sets.values()):
        large = [group for group in members if not is_small[group]]
        if len(large) > 1:
            gap = spread(constraint.spread, groups.bounded.at(large), groups.rows[:, large], groups.level)
            values[:, place], lower[:, place], upper[:, place] = gap
            rows[:, place], support[place] = groups.rows[:, large].sum(axis=1), groups.support[large].min()
            notes[:, place] = [_gap_note(groups, model, large, gap.value[model]) for model in range(shape[0])]
    slices, classes = (object_array(list(part)) for part in zip(*sets, strict=True))
    parts: dict[str, Any] = {"slices": slices, "classes": classes, "support": support, "values": values}
    parts |= {"lower": lower, "upper": upper, "rows": rows, "notes": notes}
    for name, of_gaps in parts.items():
        parts[name] = np.concatenate([of_gaps, getattr(groups, name)[..., is_small]], axis=-1)
    return MetricValues(**parts)


def _gap_note(groups: MetricValues, model: int, members: list[int], value: Array) -> str:
    """Which groups have the extreme values, or why there is no gap."""
    values, names = groups.values[model, members], groups.slices[members]
    if np.isnan(values).any():
        first_missing = int(np.argmax(np.isnan(values)))
        return f"{names[first_missing]} has no value: {groups.notes[model, members[first_missing]]}"
    if np.isnan(value):
        return "a value is negative, or all are zero"
    least, largest = format_distinct(values.min(), values.max())
    return f"from {least} for {names[values.argmin()]} to {largest} for {names[values.argmax()]}"
