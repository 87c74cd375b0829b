"""A metric's values from the tables of an evaluation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import find_name
from spark_eval.core.values import matching_texts, object_array, repeated
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.sources.metric_source import Differences, MetricValues, class_needed
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import in_slices
from spark_eval.tasks.base.task import task_named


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

    def _positives(self, grid: _Grid) -> np.ndarray:
        """The actual positives at each place. Precision's own support is the predicted ones."""
        places, positive = grid.places, self.result.settings.positive
        classes = [positive if class_ is None else class_ for class_ in places["class"]]
        if None in classes:
            return np.fmax.reduce(grid.numbers("rows"))
        if not self._actual_counts:
            return np.fmax.reduce(grid.numbers("support"))
        keys = zip(places["slice_columns"], places["slice_values"], classes, strict=True)
        counts = [self._actual_counts.get(key, 0) for key in keys]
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
