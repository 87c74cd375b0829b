"""One constraint, compared with every model's value at every place that it concerns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError, counted
from spark_eval.core.values import repeated
from spark_eval.core.wording import few, number, span, told_apart
from spark_eval.decisions.constraints import Constraint, Scope
from spark_eval.decisions.relative_bounds import against_paired, against_unpaired, bounds_of_few_disagreements
from spark_eval.decisions.selection.tables import CHECKS, EXEMPT, FAILED, INSUFFICIENT, PASSED
from spark_eval.decisions.sources.candidates import locate
from spark_eval.decisions.sources.metric_source import MetricSource, MetricValues
from spark_eval.decisions.sources.spreads import spreads_of
from spark_eval.evaluation.comparing import FEW_DISAGREEMENTS
from spark_eval.evaluation.slices import OVERALL, place_name
from spark_eval.intervals.estimate import HEAVY_TAILS, ROUGH_BY_CLUSTERS, have_note
from spark_eval.intervals.spreads import Bounded
from spark_eval.intervals.widening import widened

_MOST_ROWS_NEEDED = 1e15  # past this the value is at its bound, and no sample would decide it
_MOST_NAMED = 11
BY_VALUE = "judged by its value, since the metric has no interval"
_LIMITS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least"}


class CheckRules(NamedTuple):
    baseline: str | None
    min_support: int
    confident: bool
    among: int = 1  # the number of models that the intervals against a fixed bound allow for
    earlier: MetricSource | None = None  # the reference, which has the same models


@dataclass(frozen=True)
class ConstraintCheck:
    """Grids have a row per model and a column per place."""

    constraint: Constraint
    rules: CheckRules
    models: list[str]
    found_values: MetricValues
    reference: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    status: np.ndarray
    rows_needed: np.ndarray
    notes: np.ndarray
    slices_read: np.ndarray  # for a gap or a ratio, its groups

    @property
    def judged(self) -> np.ndarray:
        """Which places are not exempt."""
        return np.asarray(self.status[0] != EXEMPT)

    @property
    def is_on_metric(self) -> bool:
        """Not on a fact or a plain table's column, which are of no rows."""
        return not np.isnan(self.found_values.rows).all()

    @property
    def passed(self) -> np.ndarray:
        return np.asarray((self.status[:, self.judged] == PASSED).all(axis=1) & self.judged.any())

    @property
    def failed(self) -> np.ndarray:
        """Per model. One that has neither passed nor failed has too little evidence."""
        return np.asarray((self.status == FAILED).any(axis=1))

    @property
    def margins(self) -> np.ndarray:
        return self.constraint.margin(self.found_values.values, self.reference)

    @property
    def worst_margin(self) -> np.ndarray:
        """Per model. A null value is the worst there is."""
        margins = np.where(np.isnan(self.margins), -np.inf, self.margins)
        return np.asarray(margins[:, self.judged].min(axis=1, initial=np.inf))

    def frame(self) -> pd.DataFrame:
        found, shape = self.found_values, self.status.shape
        grids = {
            "model": np.array(self.models, dtype=object)[:, None],
            "constraint": np.array(self.constraint.text, dtype=object),
            "slice": found.slices,
            "class": found.classes,
            "value": found.values,
            "bound": self.constraint.bound(self.reference, found.values),
            "status": self.status,
            "lower": self.lower,
            "upper": self.upper,
            "support": found.support,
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
        return list(map(place_name, self.found_values.slices, self.found_values.classes))

    def unchecked(self, on: str = "") -> str:
        """A sentence on the exempt places, if there are any. `on` names a dataset."""
        names = [name for name, is_judged in zip(self.places, self.judged, strict=True) if not is_judged]
        if not names:
            return ""
        return (
            f"{counted(len(names), 'slice')} below min_support {self.rules.min_support:,} "
            f"went unchecked for '{self.constraint}'{on}: {few(names, _MOST_NAMED)}."
        )

    def objection(self, model: int, on: str = "", verb: str = "") -> str:
        """Why a model that has not passed has not, by the place that binds. `on` names a dataset."""
        if not self.judged.any():
            return f"{verb or 'Not enough evidence for'} '{self.constraint}'{on}: {self._all_exempt}."
        failed = self.status[model] == FAILED
        places = np.flatnonzero(failed if failed.any() else self.status[model] == INSUFFICIENT)
        place = places[np.argmin(self.margins[model, places])]  # a null comes first
        others = f" The same goes for {counted(len(places) - 1, 'more check')}." if len(places) > 1 else ""
        verdict = "Fails" if failed.any() else "Not enough evidence for"
        if on and not failed.any() and self.margins[model, place] < 0:
            verdict = "Narrowly misses"
        return f"{verb or verdict} '{self.constraint}'{on}: {self.finding(model, place)}.{others}"

    def finding(self, model: int, place: int) -> str:
        found, at = self.found_values, (model, place)
        constraint = self.constraint.side_nearest(found.values[at])
        subject = constraint.subject
        subject += "" if found.classes[place] is None else f" of class {found.classes[place]}"
        subject += "" if found.slices[place] == OVERALL else f" for {found.slices[place]}"
        if np.isnan(found.values[at]):
            return f"{subject} is null" + (f" ({self.notes[at]})" if self.notes[at] else "")
        bound = float(constraint.bound(self.reference[at]))
        if np.isnan(bound):
            owned = constraint.metric if constraint.against_overall else subject.removeprefix("the ")
            return f"the {constraint.whose} {owned} is null"
        value, limit = told_apart(found.values[at], bound)
        if self.rules.confident and np.isnan(self.lower[at] + self.upper[at]):
            value += f" with {self.notes[at]}"
        elif self.lower[at] < self.upper[at]:
            kind = "paired with the bound:" if constraint.is_relative else "interval"
            why = ", widened for heavy tails" if have_note(self.notes, HEAVY_TAILS)[at] else ""
            why += f"; {self.notes[at]}" if constraint.spread is not None and self.notes[at] else ""
            value += f" ({kind} {span(self.lower[at], self.upper[at])}{why})"
        elif constraint.spread is not None:
            value += f" ({self.notes[at]})"
        text = f"{subject} is {value}, and must be {_LIMITS[constraint.operator]} {limit}"
        if not np.isnan(self.rows_needed[at]):
            text += f"; about {counted(int(self.rows_needed[at]), 'more row')} would settle it"
        return text

    @property
    def _all_exempt(self) -> str:
        most = number(self.found_values.support.max())
        return f"every slice is below min_support {self.rules.min_support:,} (the largest has {most})"


def checks_table(checks: Sequence[ConstraintCheck]) -> pd.DataFrame:
    frames = [CHECKS.from_rows(), *(check.frame() for check in checks)]
    return CHECKS.from_columns(pd.concat(frames, ignore_index=True))


def check_among(
    constraint: Constraint, sources: Sequence[MetricSource], rules: CheckRules
) -> ConstraintCheck:
    try:
        return _check(constraint, *locate(constraint.scope, *sources), rules)
    except SparkEvalError as error:
        raise SparkEvalError(f"In the constraint '{constraint}': {error}") from None


def _check(constraint: Constraint, source: MetricSource, scope: Scope, rules: CheckRules) -> ConstraintCheck:
    found = groups = source.read(scope)
    if constraint.spread is not None:
        found = spreads_of(constraint, groups, rules.min_support)
    values, notes, compared = found.values, found.notes, _reference(constraint, source, scope, found, rules)
    reference = compared.value
    if constraint.is_relative:
        notes = np.where(
            np.isnan(reference) & ~np.isnan(values), f"the {constraint.whose} value is null", notes
        )
    known = ~np.isnan(constraint.margin(values, reference))
    lower = upper = np.full(values.shape, np.nan)
    bad_end = good_end = values
    if rules.confident and groups.level is not None and not groups.level.has_intervals:
        rules, notes = rules._replace(confident=False), np.where(known, BY_VALUE, notes)
    if rules.confident:
        lower, upper, causes = _interval(constraint, source, scope, found, compared, rules)
        bad_end, good_end = constraint.worst_and_best(lower, upper)
        notes = notes.astype(object)
        unbounded = known & (np.isnan(lower) | np.isnan(upper))
        notes[unbounded] = [
            f"no interval ({cause})" if cause else "no interval" for cause in causes[unbounded]
        ]
    status = repeated(INSUFFICIENT, values.shape)
    status[known & ~np.isnan(good_end) & ~constraint.holds(good_end, reference)] = FAILED
    status[known & constraint.holds(bad_end, reference)] = PASSED
    status[:, found.support < rules.min_support] = EXEMPT

    margin = constraint.margin(values, reference)
    reach = np.where(margin > 0, bad_end, good_end)
    is_open = (status == INSUFFICIENT) & ~have_note(notes, HEAVY_TAILS)
    needed = np.where(is_open, _rows_needed(found, reach, margin), np.nan)
    return ConstraintCheck(
        constraint, rules, source.models, found, reference, lower, upper, status, needed, notes, groups.slices
    )


def _interval(
    constraint: Constraint,
    source: MetricSource,
    scope: Scope,
    found: MetricValues,
    reference: Bounded,
    rules: CheckRules,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two ends that are compared with the bound, and where they are missing, why."""
    if constraint.against_baseline and constraint.spread is None:
        paired = source.differences(scope, str(rules.baseline))
        bounds = np.array(paired[:2])
        if found.level is not None and found.own_support is not None:
            # A model that nearly always agrees with the baseline is no worse by more than those rows allow.
            is_near = have_note(paired.notes, FEW_DISAGREEMENTS) & ~have_note(found.notes, ROUGH_BY_CLUSTERS)
            near = bounds_of_few_disagreements(
                found.values - reference.value, reference, found.own_support, found.level.is_of_share
            )
            bounds = np.where(is_near, near, bounds)
        return *against_paired(constraint, reference, *bounds), paired.notes
    if constraint.is_relative:
        lower, upper = against_unpaired(constraint, found.bounded, reference)
        if constraint.against_baseline:
            itself = source.models.index(str(rules.baseline))
            lower[itself] = upper[itself] = found.values[itself]
        return lower, upper, found.notes
    lower, upper = found.lower, found.upper
    if found.level is not None:
        lower, upper = widened(found.values, [lower, upper], found.rows, rules.among, found.level)
        # A sample may lack the rare huge errors altogether, so the loss must clear its bound twice over.
        is_heavy = have_note(found.notes, HEAVY_TAILS)
        if found.level.definition is not None and found.level.definition.interval == "log_of_rest":
            lower = np.where(is_heavy, 1 - 2 * (1 - lower), lower)
        else:
            upper = np.where(is_heavy, 2 * upper, upper)
    return lower, upper, found.notes


def _reference(
    constraint: Constraint, source: MetricSource, scope: Scope, found: MetricValues, rules: CheckRules
) -> Bounded:
    """What the bound is relative to, by model and place. NaN where it is a plain number."""
    reference = Bounded(*np.full(3, np.nan))
    if constraint.against_baseline:
        reference = Bounded(*(part[source.models.index(str(rules.baseline))] for part in found.bounded))
    elif constraint.against_overall:
        overall = source.overall(scope)
        positions = {class_: at for at, class_ in enumerate(overall.classes)}
        reference = overall.bounded.at([positions[class_] for class_ in found.classes])
    elif rules.earlier is not None and constraint.against_reference:
        earlier = rules.earlier.read(scope)
        earlier = earlier if constraint.spread is None else spreads_of(constraint, earlier, rules.min_support)
        places = {place: at for at, place in enumerate(zip(earlier.slices, earlier.classes, strict=True))}
        # A reference that was stored without intervals counts as exact.
        known = (np.where(np.isnan(part), earlier.values, part) for part in earlier.bounded)
        or_null = Bounded(*(np.pad(part, ((0, 0), (0, 1)), constant_values=np.nan) for part in known))
        reference = or_null.at(
            [places.get(place, -1) for place in zip(found.slices, found.classes, strict=True)]
        )
    return Bounded(*(np.broadcast_to(part, found.values.shape) for part in reference))


def _rows_needed(found: MetricValues, reach: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """More rows until the interval, shrinking as 1/sqrt(rows) around the same value, clears the bound."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        needed = np.ceil(found.rows * (((reach - found.values) / margin) ** 2 - 1))
    return np.where(needed < _MOST_ROWS_NEEDED, np.maximum(needed, 1), np.nan)
