"""How the mix of classes and slices shifts between two datasets, and how much of a gap that explains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.base.values import is_close
from spark_eval.evaluation.metric_values import EvaluatedDataset
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import overall_rows
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.registry import HIGHER, ZERO, MetricDefinition
from spark_eval.statistics.arrays import ratio, sum_of_others
from spark_eval.statistics.counts import ClassCounts, CountsByClass
from spark_eval.tasks.task import task_named

# A shift must be significant, and also large: in the share of rows that move, or in the factor by which one
# class's share changes.
_BEYOND_CHANCE = 0.001
_LARGE_DISTANCE = 0.05
_LARGE_FACTOR = 1.5
_MIN_EXPECTED = 5  # cells that expect fewer rows are merged, as the chi-squared test requires
_MIN_OVERLAP = 0.9


@dataclass(frozen=True)
class DatasetPair:
    """One model and metric on two consecutive datasets."""

    result: Evaluation
    model: str
    scope: Scope
    datasets: tuple[str, str]

    def shifts(self) -> Iterator[dict[str, Any]]:
        cells = [self._confusion(dataset) for dataset in self.datasets]
        classes = [cell.groupby("actual")["count"].sum() for cell in cells]
        # If a row can have several classes, their shares do not add up to a mix that could be reweighted.
        if all(len(counts) for counts in classes) and not task_named(self.result.settings.task).has_lists:
            counts = pd.concat(classes, axis=1).fillna(0)
            shift = _test_shift(counts.to_numpy(dtype=float).T, list(counts.index), _LARGE_FACTOR)
            explained, note = self._explained_by_classes(cells)
            yield {"kind": "class", "slice_columns": (), **shift, "explained": explained, "note": note}
        for columns in self.result.settings.slices:
            names, rows, support, values = self._by_slice(tuple(columns))
            explained, note = self._explained(support, values)
            shift = _test_shift(rows, names, np.inf)
            yield {"kind": "slice", "slice_columns": columns, **shift, "explained": explained, "note": note}

    def _confusion(self, dataset: str) -> pd.DataFrame:
        cells = self.result.frames["confusion"]
        cells = overall_rows(cells[cells["dataset"] == dataset])
        # A model without a threshold has no confusion cells, so use another model's, whose labels are the
        # same.
        model = self.model if (cells["model"] == self.model).any() or cells.empty else cells["model"].iloc[0]
        return cells[cells["model"] == model]

    def _explained_by_classes(self, cells: list[pd.DataFrame]) -> tuple[float | None, str | None]:
        """The change in the metric from giving each dataset the other's mix of classes, averaged over both
        ways.

        If that cannot be computed, None and a note.
        """
        settings, metric = self.result.settings, self.scope.metric
        definition = settings.built_in(metric)
        if definition is not None and definition.ignores_class_mix:
            return 0.0, f"the mix of classes has no effect on {metric}"
        is_known = definition is not None and definition.needs.from_counts and definition.weighted
        is_own = settings.weights.get(metric) == settings.weight and all(
            self.model in set(c["model"]) for c in cells
        )
        if definition is None or not (is_known and is_own) or definition.reads_costs or definition.per_day:
            return None, f"{metric} cannot be reweighted from the confusion table"
        classes = pd.Index(pd.concat(cells)[["actual", "predicted"]].to_numpy().ravel()).unique()
        matrices = np.zeros((2, len(classes), len(classes)))
        for matrix, table in zip(matrices, cells, strict=True):
            actual, predicted = classes.get_indexer(table["actual"]), classes.get_indexer(table["predicted"])
            matrix[actual, predicted] = table["weight"]
        sizes = matrices.sum(axis=2, keepdims=True)
        if ((sizes[0] > 0) != (sizes[1] > 0)).any():
            return None, "a class is in only one of the two datasets"
        # The first axis is the dataset whose error rates are used, and the second is the one whose mix is
        # used.
        mixed = np.nan_to_num(ratio(matrices, sizes))[:, None] * sizes[None]
        class_ = self.scope.class_ or settings.positive
        if class_ is not None and class_ not in classes:
            return None, f"class {class_} is in neither dataset"
        values = _metric_of_matrices(definition, mixed, None if class_ is None else classes.get_loc(class_))
        change = (
            0.0 if is_close(values[:, 0], values[:, 1]).all() else float(np.mean(values[:, 1] - values[:, 0]))
        )
        if np.isnan(change):
            return None, f"{metric} is undefined under the other mix"
        return (0 - change if settings.directions[metric] == HIGHER else change), None

    def _by_slice(self, columns: tuple[str, ...]) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
        """The slices' names, and then their rows, support and values, each as an array by dataset
        and slice.
        """
        tables = [self._rows(dataset, columns) for dataset in self.datasets]
        names = {key: name for t in tables for key, name in zip(t["slice_values"], t["slice"], strict=True)}
        position = {key: index for index, key in enumerate(names)}
        grids = np.full((3, 2, len(names)), np.nan)
        for side, table in enumerate(tables):
            numbers = table[["rows", "support", "value"]].astype(float).to_numpy().T
            grids[:, side, [position[key] for key in table["slice_values"]]] = numbers
        return list(names.values()), np.nan_to_num(grids[0]), np.nan_to_num(grids[1]), grids[2]

    def _rows(self, dataset: str, columns: tuple[str, ...] = ()) -> pd.DataFrame:
        rows = EvaluatedDataset(self.result, dataset).rows(self.scope._replace(for_each=columns))
        return rows[rows["model"] == self.model]

    def _explained(self, support: np.ndarray, values: np.ndarray) -> tuple[float | None, str | None]:
        """The change that the mix of slices alone would make, with each slice held at its mean over both
        datasets.

        This is exact for a metric that is the mean of its slices, as RMSE is once it is squared.
        """
        metric = self.scope.metric
        overall = np.array([self._rows(dataset)["value"].iloc[0] for dataset in self.datasets])
        power = 2 if metric == "rmse" else 1
        with np.errstate(invalid="ignore", divide="ignore"):
            shares, values = support / support.sum(axis=1, keepdims=True), values**power
        if not np.allclose(np.nansum(shares * values, axis=1), overall**power, rtol=1e-9, atol=1e-14):
            kind = "weighted " if metric in self.result.settings.weights else ""
            return None, f"{kind}{metric} is not the mean of its slices, so the gap cannot be split"
        shared = ~np.isnan(values).any(axis=0)
        if not shares[:, shared].sum(axis=1).min() >= _MIN_OVERLAP:
            return None, "too many rows are in slices that only one of the two datasets has"
        held = np.where(shared, values.mean(axis=0), np.nansum(values, axis=0))
        change = float((shares[1] - shares[0]) @ held)
        if metric == "rmse" and change:
            change /= overall.sum()
        direction = self.result.settings.directions[metric]
        if direction == ZERO and overall.prod() < 0:
            return None, f"{metric} changes sign between the two datasets"
        lower_is_worse = direction == HIGHER or (direction == ZERO and overall.sum() < 0)
        return -change if lower_is_worse else change, None


def _metric_of_matrices(definition: MetricDefinition, matrices: np.ndarray, class_: int | None) -> np.ndarray:
    """The metric of confusion matrices whose last two axes are the actual and the predicted class."""
    tp = np.diagonal(matrices, axis1=-2, axis2=-1)
    fn, fp = matrices.sum(axis=-1) - tp, matrices.sum(axis=-2) - tp
    each = CountsByClass(tp, fp, fn, tn=sum_of_others(tp + fn) - fp)
    if definition.needs.per_class:
        return definition.formula(each)[..., class_]
    return definition.formula(ClassCounts(each, np.zeros(tp.shape[:-1])))


def _test_shift(counts: np.ndarray, names: list[str], large_factor: float) -> dict[str, Any]:
    """Compare two mixes. `counts` has a row per dataset and a column per class or slice."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    moved = np.abs(shares[1] - shares[0])
    distance = moved.sum() / 2
    # Of two that change equally, take the rarer.
    largest = np.lexsort([shares.sum(axis=0), -moved.round(12)])[0]
    common = counts.sum(axis=0) * counts.sum(axis=1).min() / counts.sum() >= _MIN_EXPECTED
    p_value = _same_mix_p_value(np.column_stack([counts[:, common], counts[:, ~common].sum(axis=1)]))
    multiplied = (shares.max(axis=0) / large_factor > shares.min(axis=0))[common]
    return {
        "shifted": bool(p_value < _BEYOND_CHANCE and (distance >= _LARGE_DISTANCE or multiplied.any())),
        "distance": distance,
        "p_value": p_value,
        "largest_change": names[largest],
        "previous_share": shares[0, largest],
        "share": shares[1, largest],
    }


def _same_mix_p_value(counts: np.ndarray) -> float:
    """Pearson's chi-squared test."""
    from scipy.special import chdtrc

    counts = counts[:, counts.any(axis=0)]
    if counts.shape[1] < 2:
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(chdtrc(counts.shape[1] - 1, ((counts - expected) ** 2 / expected).sum()))
