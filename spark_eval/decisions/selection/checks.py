"""One constraint, compared with every model's value at every place that it concerns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spark_eval.core.errors import counted
from spark_eval.core.values import repeated
from spark_eval.core.wording import number, span, told_apart
from spark_eval.decisions.constraints import Constraint, Scope
from spark_eval.decisions.selection.result import (
    CHECKS,
    EXEMPT,
    FAILED,
    INSUFFICIENT,
    PASSED,
    SelectionSettings,
)
from spark_eval.decisions.sources.metric_source import MetricSource, MetricValues
from spark_eval.evaluation.slices import OVERALL

_MOST_ROWS_NEEDED = 1e15  # past this the value is at its bound, and no sample would decide it
_LIMITS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least"}


@dataclass(frozen=True)
class ConstraintCheck:
    """Grids have a row per model and a column per place."""

    constraint: Constraint
    settings: SelectionSettings
    models: list[str]
    found_values: MetricValues
    baseline: np.ndarray  # per place
    lower: np.ndarray
    upper: np.ndarray
    status: np.ndarray
    rows_needed: np.ndarray
    notes: np.ndarray

    @property
    def judged(self) -> np.ndarray:
        """Which places are not exempt."""
        return np.asarray(self.status[0] != EXEMPT)

    @property
    def passed(self) -> np.ndarray:
        return np.asarray((self.status[:, self.judged] == PASSED).all(axis=1) & self.judged.any())

    @property
    def margins(self) -> np.ndarray:
        return self.constraint.margin(self.found_values.values, self.baseline)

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
            "bound": self.constraint.bound(self.baseline),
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

    def objection(self, model: int) -> str:
        """Why a model that has not passed has not, by the place that binds."""
        if not self.judged.any():
            return f"Not enough evidence for '{self.constraint}': {self._all_exempt}."
        failed = self.status[model] == FAILED
        places = np.flatnonzero(failed if failed.any() else self.status[model] == INSUFFICIENT)
        place = places[np.argmin(self.margins[model, places])]  # a null comes first
        others = f" The same goes for {counted(len(places) - 1, 'more check')}." if len(places) > 1 else ""
        verdict = "Fails" if failed.any() else "Not enough evidence for"
        return f"{verdict} '{self.constraint}': {self._finding(model, place)}.{others}"

    def _finding(self, model: int, place: int) -> str:
        found, constraint, at = self.found_values, self.constraint, (model, place)
        subject = constraint.metric
        subject += "" if found.classes[place] is None else f" of class {found.classes[place]}"
        subject += "" if found.slices[place] == OVERALL else f" for {found.slices[place]}"
        if np.isnan(found.values[at]):
            return f"{subject} is null" + (f" ({self.notes[at]})" if self.notes[at] else "")
        bound = float(constraint.bound(self.baseline[place]))
        if np.isnan(bound):
            return f"the baseline's {subject} is null"
        value, limit = told_apart(found.values[at], bound)
        if self.settings.confident and np.isnan(self.lower[at] + self.upper[at]):
            value += f" with {self.notes[at]}"
        elif self.lower[at] < self.upper[at]:
            value += f" (interval {span(self.lower[at], self.upper[at])})"
        text = f"{subject} is {value}, and must be {_LIMITS[constraint.operator]} {limit}"
        if not np.isnan(self.rows_needed[at]):
            text += f"; about {counted(int(self.rows_needed[at]), 'more row')} would settle it"
        return text

    @property
    def _all_exempt(self) -> str:
        most = number(self.found_values.support.max())
        return f"every slice is below min_support {self.settings.min_support:,} (the largest has {most})"


def check_constraint(
    constraint: Constraint, source: MetricSource, scope: Scope, settings: SelectionSettings
) -> ConstraintCheck:
    found = source.read(scope)
    values, notes = found.values, found.notes
    baseline = np.full(values.shape[1], np.nan)
    if constraint.against_baseline:
        baseline = values[source.models.index(str(settings.baseline))]
        notes = np.where(np.isnan(baseline) & ~np.isnan(values), "the baseline's value is null", notes)
    known = ~np.isnan(constraint.margin(values, baseline))

    lower = upper = np.full(values.shape, np.nan)
    bad_end = good_end = values
    if settings.confident:
        lower, upper, causes = found.lower, found.upper, found.notes
        if constraint.against_baseline:
            paired = source.differences(scope, str(settings.baseline))
            lower, upper, causes = baseline + paired.lower, baseline + paired.upper, paired.notes
        bad_end, good_end = (lower, upper) if constraint.is_floor else (upper, lower)
        notes = notes.copy()
        unbounded = known & (np.isnan(lower) | np.isnan(upper))
        notes[unbounded] = [
            f"no interval ({cause})" if cause else "no interval" for cause in causes[unbounded]
        ]

    status = repeated(INSUFFICIENT, values.shape)
    status[known & ~np.isnan(good_end) & ~constraint.holds(good_end, baseline)] = FAILED
    status[known & constraint.holds(bad_end, baseline)] = PASSED
    status[:, found.support < settings.min_support] = EXEMPT

    margin = constraint.margin(values, baseline)
    reach = np.where(margin > 0, bad_end, good_end)
    needed = np.where(status == INSUFFICIENT, _rows_needed(found, reach, margin), np.nan)
    return ConstraintCheck(
        constraint, settings, source.models, found, baseline, lower, upper, status, needed, notes
    )


def _rows_needed(found: MetricValues, reach: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """More rows until the interval, shrinking as 1/sqrt(rows) around the same value, clears the bound."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        needed = np.ceil(found.rows * (((reach - found.values) / margin) ** 2 - 1))
    return np.where(needed < _MOST_ROWS_NEEDED, np.maximum(needed, 1), np.nan)
