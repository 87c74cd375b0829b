"""Readings from the tables of an evaluation or a cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError, listing, unknown
from spark_eval.core.values import matching_texts, object_array
from spark_eval.decisions.sources.metric_source import Differences, MetricValues, Scope, class_needed
from spark_eval.evaluation.result import Evaluation


@dataclass(frozen=True)
class EvaluatedDataset:
    """One dataset of an evaluation."""

    result: Evaluation
    dataset: str

    @property
    def models(self) -> list[str]:
        return self.result.settings.models

    @property
    def directions(self) -> Mapping[str, str | None]:
        return self.result.settings.directions

    def read(self, scope: Scope) -> MetricValues:
        grid = _Grid(self.rows(scope), self.models)
        rows = grid.numbers("rows")
        if scope.metric in self.result.settings.rests_on_positives:
            support = self._positives(grid)
        else:
            support = np.fmax.reduce(rows)
        values, lower, upper = (grid.numbers(name) for name in ("value", "lower", "upper"))
        slices, classes = (grid.places[name].to_numpy() for name in ("slice", "class"))
        return MetricValues(slices, classes, support, values, lower, upper, rows, grid.notes())

    def differences(self, scope: Scope, other: str) -> Differences:
        if other == self.result.settings.baseline:
            grid = _Grid(self.rows(scope, "comparison"), self.models)
            found = Differences(grid.numbers("lower"), grid.numbers("upper"), grid.notes())
        else:
            found = self._compared(scope, other)
        itself = self.models.index(other)
        found.lower[itself], found.upper[itself], found.notes[itself] = 0.0, 0.0, None
        return found

    def _compared(self, scope: Scope, other: str) -> Differences:
        if scope.columns:
            raise SparkEvalError(
                f"Slices have paired intervals only against the evaluation's own baseline, not {other!r}. "
                f"Evaluate again with baseline={other!r}."
            )
        classes = _Grid(self.rows(scope), self.models).places["class"]
        shape = (len(self.models), len(classes))
        found = Differences(np.full(shape, np.nan), np.full(shape, np.nan), np.full(shape, None))
        for at in np.ndindex(shape):
            if self.models[at[0]] != other:
                pair = self.result.compare(
                    scope.metric, self.models[at[0]], other, self.dataset, classes.iloc[at[1]]
                )
                found.lower[at], found.upper[at], found.notes[at] = pair.lower, pair.upper, pair.note
        return found

    def rows(self, scope: Scope, table: str = "metrics") -> pd.DataFrame:
        rows = self.result.frames[table]
        rows = rows[
            (rows["metric"].to_numpy() == scope.metric) & (rows["dataset"].to_numpy() == self.dataset)
        ]
        return self._of_classes(self._in_slices(rows, scope), scope)

    def _in_slices(self, rows: pd.DataFrame, scope: Scope) -> pd.DataFrame:
        slicings, wanted = self.result.settings.slices, {name.lower() for name in scope.columns}
        columns = next((tuple(s) for s in [[], *slicings] if {name.lower() for name in s} == wanted), None)
        if columns is None:
            entry = scope.columns[0] if len(scope.columns) == 1 else list(scope.columns)
            raise SparkEvalError(
                f"The result is not sliced by {entry!r}. Its slicings are {listing(slicings)}. "
                f"Evaluate with {entry!r} among the slices."
            )
        rows = rows.loc[[found == columns for found in rows["slice_columns"]]]
        for name, value in scope.where:
            position = [column.lower() for column in columns].index(name.lower())
            texts = [values[position] for values in rows["slice_values"]]
            match = matching_texts(value, texts)
            if len(match) != 1:
                known = dict.fromkeys("null" if text is None else text for text in texts)
                raise unknown(f"slice of dataset {self.dataset!r} with {name} =", value, known)
            rows = rows.loc[[text == match[0] for text in texts]]
        return rows

    def _of_classes(self, rows: pd.DataFrame, scope: Scope) -> pd.DataFrame:
        classes = rows["class"].dropna().unique().tolist()
        if not classes:
            positive = self.result.settings.positive
            if scope.for_each_class or not (scope.class_ is None or matching_texts(scope.class_, [positive])):
                advice = (
                    "Only precision, recall and F-scores of a multiclass task do."
                    if positive is None
                    else f"It is for the positive class {positive!r}; task='multiclass' measures them all."
                )
                raise SparkEvalError(f"{scope.metric} has no value for each class. {advice}")
            return rows
        if scope.for_each_class:
            return rows
        if scope.class_ is None:
            raise class_needed(scope.metric, classes)
        match = matching_texts(scope.class_, classes)
        if len(match) != 1:
            raise unknown("class", scope.class_, classes)
        return rows[rows["class"].to_numpy() == match[0]]

    def _positives(self, grid: _Grid) -> np.ndarray:
        """The actual positives at each place. Precision's own support is the predicted ones."""
        places, positive = grid.places, self.result.settings.positive
        if positive is None and places["class"].isna().all():
            return np.fmax.reduce(grid.numbers("rows"))
        if not self._actual_counts:
            return np.fmax.reduce(grid.numbers("support"))
        keys = zip(places["slice_columns"], places["slice_values"], places["class"], strict=True)
        counts = [self._actual_counts.get((*at, positive if c is None else c), 0) for *at, c in keys]
        return np.array(counts, dtype=float)

    @cached_property
    def _actual_counts(self) -> dict[tuple[object, ...], int]:
        cells = self.result.frames["confusion"]
        cells = cells[cells["dataset"].to_numpy() == self.dataset]
        by_model: dict[tuple[object, ...], int] = {}
        keys = zip(
            *(cells[name] for name in ("model", "slice_columns", "slice_values", "actual")), strict=True
        )
        for key, count in zip(keys, cells["count"].tolist(), strict=True):
            by_model[key] = by_model.get(key, 0) + count
        counts: dict[tuple[object, ...], int] = {}
        for key, count in by_model.items():
            counts[key[1:]] = max(counts.get(key[1:], 0), count)
        return counts


@dataclass(frozen=True)
class FoldMeans(EvaluatedDataset):
    """The pooled rows of a cross-validation, with the mean over folds as each overall value."""

    summary: pd.DataFrame

    def read(self, scope: Scope) -> MetricValues:
        pooled = super().read(scope)
        if scope.columns:
            return pooled
        rows = self.summary[self.summary["metric"].to_numpy() == scope.metric]
        means = dict(zip(zip(rows["model"], rows["class"], strict=True), rows["mean"], strict=True))
        values = np.array([[means.get((model, c), np.nan) for c in pooled.classes] for model in self.models])
        lost = np.isnan(values) & ~np.isnan(pooled.values)
        return replace(pooled, values=values, notes=np.where(lost, "it has no mean over folds", pooled.notes))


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
        grid = np.full(self.shape, "the model has no value there", dtype=object)
        grid[self.cells] = self.rows["note"].to_numpy()
        return grid
