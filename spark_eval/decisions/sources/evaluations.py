"""A metric's values from the tables of an evaluation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import find_name
from spark_eval.core.values import matching_texts, object_array, repeated
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.sources.metric_source import Differences, MetricValues, class_needed
from spark_eval.evaluation.evidence import level_of, support_of
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import find_slicing, in_slices, overall_rows
from spark_eval.intervals.widening import p_value_of, widened, widened_difference
from spark_eval.metrics.directions import NEITHER
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.tasks.base.task import task_named


@dataclass(frozen=True)
class EvaluatedDataset:
    """One dataset of an evaluation."""

    result: Evaluation
    dataset: str
    challengers: int | None = field(default=None, kw_only=True)  # by default, all models but one

    @property
    def models(self) -> list[str]:
        return self.result.settings.models

    @property
    def directions(self) -> Mapping[str, str | None]:
        known = self.result.settings.directions
        return {name: None if direction == NEITHER else direction for name, direction in known.items()}

    @property
    def pairs_rows(self) -> bool:
        """Whether the models were scored on the same rows, as far as the tables show."""
        frames, metric = self.result.frames, next(iter(self.directions))
        rows = overall_rows(self.result.rows(metric, dataset=self.dataset))["rows"]
        is_long_without_key = any(not len(tallies) for tallies in frames["replicates"]["tallies"])
        return len(self.models) == 1 or (rows[rows > 0].nunique() <= 1 and not is_long_without_key)

    def read(self, scope: Scope) -> MetricValues:
        settings, frames, found = self.result.settings, self.result.frames, self.rows(scope)
        grid = _Grid(
            found.assign(own_support=found["support"], support=support_of(settings, frames, found)),
            self.models,
        )
        values, lower, upper, rows = (grid.numbers(name) for name in ("value", "lower", "upper", "rows"))
        return MetricValues(
            grid.places["slice"].to_numpy(),
            grid.places["class"].to_numpy(),
            np.fmax.reduce(grid.numbers("support")),
            values,
            lower,
            upper,
            rows,
            grid.notes(),
            own_support=grid.numbers("own_support"),
            slicing=find_slicing(scope.columns, settings.slices),
            slice_values=list(grid.places["slice_values"]),
            level=level_of(settings, frames, scope.metric, self.dataset),
        )

    def overall(self, scope: Scope) -> MetricValues:
        return EvaluatedDataset.read(self, scope.overall)  # and never a mean over folds, as slices are pooled

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        if other == self.result.settings.baseline:
            grid = _Grid(self.rows(scope, "comparison"), self.models)
            found = Differences(
                grid.numbers("lower"), grid.numbers("upper"), grid.numbers("p_value"), grid.notes()
            )
        else:
            found = self._compared(scope, other)
        found = self._allowing_for_challengers(found, scope, corrected)
        itself = self.models.index(other)
        found.lower[itself], found.upper[itself], found.notes[itself] = 0.0, 0.0, None
        return found

    def _allowing_for_challengers(self, found: Differences, scope: Scope, corrected: bool) -> Differences:
        settings = self.result.settings
        level = level_of(settings, self.result.frames, scope.metric, self.dataset)
        if level is None:
            return found
        rows = _Grid(self.rows(scope), self.models).numbers("rows") if scope.columns else np.inf
        count: Any = max(len(self.models) - 1, 1) if self.challengers is None else self.challengers
        plain = found.p_value
        if settings.correction is not None:
            plain = np.fmin(p_value_of(found[:2], rows, level), plain)
            count = np.fmax(count, ratio(found.p_value, plain)) if corrected else count
        lower, upper = widened_difference(found.lower, found.upper, rows, count, level)
        return Differences(lower, upper, np.minimum(plain * count, 1), found.notes)

    def _compared(self, scope: Scope, other: str) -> Differences:
        if scope.columns:
            raise SparkEvalError(
                f"Slices have paired intervals only against the evaluation's own baseline, not {other!r}. "
                f"Evaluate again with baseline={other!r}."
            )
        classes = _Grid(self.rows(scope), self.models).places["class"]
        shape = (len(self.models), len(classes))
        lower, upper, p_values = np.full((3, *shape), np.nan)
        found = Differences(lower, upper, p_values, np.full(shape, None))
        for at in np.ndindex(shape):
            if self.models[at[0]] != other:
                pair = self.result.compare(
                    scope.metric, self.models[at[0]], other, self.dataset, classes.iloc[at[1]]
                )
                lower[at], upper[at], p_values[at], found.notes[at] = astuple(pair)[1:]
        return found

    def rows(self, scope: Scope, table: str = "metrics") -> pd.DataFrame:
        rows = self.result.frames[table]
        rows = rows[
            (rows["metric"].to_numpy() == scope.metric) & (rows["dataset"].to_numpy() == self.dataset)
        ]
        return self._of_classes(
            in_slices(rows, self.result.settings.slices, scope.columns, scope.where), scope
        )

    def _of_classes(self, rows: pd.DataFrame, scope: Scope) -> pd.DataFrame:
        classes = rows["class"].dropna().unique().tolist()
        class_ = self.result.settings.class_named(scope.class_)
        if not classes:
            positive = self.result.settings.positive
            if scope.for_each_class or not (class_ is None or matching_texts(class_, [positive])):
                advice = (
                    f"It is for the positive class {positive!r}; task='multiclass' measures them all."
                    if task_named(self.result.settings.task).has_positive_class
                    else "Only precision, recall and F-scores of a multiclass task do."
                )
                raise SparkEvalError(f"{scope.metric} has no value for each class. {advice}")
            return rows
        if scope.for_each_class:
            return rows
        if scope.class_ is None:
            raise class_needed(scope.metric, classes)
        return rows[rows["class"].to_numpy() == find_name("class", class_, classes)]


@dataclass(frozen=True)
class WidenedMetrics:
    """An evaluation's values for just these models, with intervals that allow for so many checks."""

    source: EvaluatedDataset
    models: list[str]
    checks: int = 1

    @property
    def directions(self) -> Mapping[str, str | None]:
        return self.source.directions

    def read(self, scope: Scope) -> MetricValues:
        found = self.source.read(scope)
        values, lower, upper, rows = map(self._own, (found.values, found.lower, found.upper, found.rows))
        level = found.level
        if level is not None:
            lower, upper = widened(values, [lower, upper], rows, self.checks, level)
            level = replace(level, confidence=1 - (1 - level.confidence) / self.checks)
        notes = self._own(found.notes, "the model has no rows here")
        found = replace(found, own_support=self._own(np.asarray(found.own_support)), notes=notes, level=level)
        return replace(found, values=values, lower=lower, upper=upper, rows=rows)

    def overall(self, scope: Scope) -> MetricValues:
        return self.read(scope.overall)

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        found = replace(self.source, challengers=self.checks).differences(scope, other, corrected)
        lower, upper, p_value = map(self._own, found[:3])
        return Differences(lower, upper, p_value, self._own(found.notes, None))

    def _own(self, grid: Array, absent: object = np.nan) -> Array:
        known, nothing = self.source.models, np.full(grid.shape[1], absent, dtype=grid.dtype)
        return np.array([grid[known.index(model)] if model in known else nothing for model in self.models])


class _Grid:
    """Rows of a long table, arranged by model and place. A model may have no row at some place."""

    def __init__(self, rows: pd.DataFrame, models: list[str]) -> None:
        keys = object_array(list(zip(rows["slice_values"], rows["class"], strict=True)))
        place, _ = pd.factorize(keys)
        self.rows = rows
        self.places = rows.iloc[np.unique(place, return_index=True)[1]]
        self.cells = (pd.Index(models).get_indexer(rows["model"]), place)
        self.shape = (len(models), len(self.places))

    def numbers(self, column: str) -> np.ndarray:
        grid = np.full(self.shape, np.nan)
        grid[self.cells] = self.rows[column].to_numpy(dtype=float, na_value=np.nan)
        return grid

    def notes(self) -> np.ndarray:
        grid = repeated("the model has no value there", self.shape)
        grid[self.cells] = self.rows["note"].to_numpy()
        return grid
