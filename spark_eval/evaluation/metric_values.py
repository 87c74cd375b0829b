"""One metric's values for every model, with their intervals and paired differences: the input of a
decision.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from spark_eval.base.arguments import find_name
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import matching_texts, object_array, repeated
from spark_eval.evaluation.slices import find_slicing, in_slices, level_of, overall_rows, support_of
from spark_eval.evaluation.tables import EvaluationTables
from spark_eval.intervals.bounds import IntervalMethod, p_value_of, widened, widened_difference
from spark_eval.intervals.spreads import Intervals
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.registry import HIGHER, LOWER, NEITHER, ZERO, goodness, goodness_bounds
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.tasks.task import task_named


@dataclass(frozen=True)
class MetricValues:
    """A metric's values. The 2-D arrays have a row per model and a column per (slice, class). NaN is null."""

    slices: np.ndarray
    classes: np.ndarray
    support: np.ndarray  # per column: what min_support counts
    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    rows: np.ndarray
    notes: np.ndarray
    slicing: tuple[str, ...] = ()
    slice_values: Sequence[tuple[str | None, ...]] = ()  # per column
    level: IntervalMethod | None = None
    metric_support: np.ndarray | None = None  # the rows that each value rests on, such as the flagged ones
    heavy_tails: np.ndarray | bool = False  # as in the evaluation's table of flags
    few_clusters: np.ndarray | bool = False

    @property
    def bounded(self) -> Intervals:
        return Intervals(self.values, self.lower, self.upper)


class Differences(NamedTuple):
    """The paired intervals of each model's value minus one other model's, shaped as in `MetricValues`.

    The intervals and the p-values are adjusted for the number of challengers.
    """

    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray
    notes: np.ndarray
    few_disagreements: np.ndarray | bool = False  # the models disagree on too few rows for a test


class MetricSource(Protocol):
    """Where values come from: a dataset of an evaluation, a cross-validation, a user's table, or facts."""

    @property
    def models(self) -> list[str]: ...

    @property
    def directions(self) -> Mapping[str, str | None]:
        """The direction of each of its metrics. None where it is not known which way is better."""

    def read(self, scope: Scope) -> MetricValues: ...

    def overall(self, scope: Scope) -> MetricValues:
        """The values of the overall slice, which the scope's slices are a part of."""

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        """Every model against `other`. `corrected` also applies the evaluation's own `correction`."""


def class_needed(metric: str, classes: list[str]) -> SparkEvalError:
    return SparkEvalError(
        f"{metric} has a value for each class ({listing(classes)}). "
        f"Name one, as in '{metric}[{classes[0]}]', or use an average such as {metric}_macro. "
        "A constraint can also end in 'for each class'."
    )


@dataclass(frozen=True)
class EvaluatedDataset:
    """One dataset of an evaluation."""

    result: EvaluationTables
    dataset: str
    # the comparisons to adjust for; by default, all models but one
    challengers: int | None = field(default=None, kw_only=True)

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
        settings, frames, selected = self.result.settings, self.result.frames, self.rows(scope)
        grid = _ModelGrid(
            selected.assign(
                metric_support=selected["support"], support=support_of(settings, frames, selected)
            ),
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
            metric_support=grid.numbers("metric_support"),
            heavy_tails=grid.flags(self.result._flag("heavy_tails", selected)),
            few_clusters=grid.flags(self.result._flag("few_clusters", selected)),
            slicing=find_slicing(scope.columns, settings.slices),
            slice_values=list(grid.places["slice_values"]),
            level=level_of(settings, frames, scope.metric, self.dataset),
        )

    def overall(self, scope: Scope) -> MetricValues:
        # Not a subclass's mean over folds, since slices are pooled over folds.
        return EvaluatedDataset.read(self, scope.overall)

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        if other == self.result.settings.baseline:
            grid = _ModelGrid(self.rows(scope, "comparison"), self.models)
            differences = Differences(
                grid.numbers("lower"),
                grid.numbers("upper"),
                grid.numbers("p_value"),
                grid.notes(),
                grid.flags(self.result._flag("few_disagreements", grid.rows)),
            )
        else:
            differences = self._compared(scope, other)
        differences = self._allowing_for_challengers(differences, scope, corrected)
        itself = self.models.index(other)
        differences.lower[itself], differences.upper[itself], differences.notes[itself] = 0.0, 0.0, None
        return differences

    def _allowing_for_challengers(
        self, differences: Differences, scope: Scope, corrected: bool
    ) -> Differences:
        settings = self.result.settings
        level = level_of(settings, self.result.frames, scope.metric, self.dataset)
        if level is None:
            return differences
        rows = _ModelGrid(self.rows(scope), self.models).numbers("rows") if scope.columns else np.inf
        count: Any = max(len(self.models) - 1, 1) if self.challengers is None else self.challengers
        uncorrected = differences.p_value
        if settings.correction is not None:
            uncorrected = np.fmin(p_value_of(differences[:2], rows, level), uncorrected)
            count = np.fmax(count, ratio(differences.p_value, uncorrected)) if corrected else count
        lower, upper = widened_difference(differences.lower, differences.upper, rows, count, level)
        return Differences(lower, upper, np.minimum(uncorrected * count, 1), *differences[3:])

    def _compared(self, scope: Scope, other: str) -> Differences:
        """The paired tests against a model that is not the evaluation's baseline, from the stored
        replicates.
        """
        if scope.columns:
            raise SparkEvalError(
                f"Slices have paired intervals only against the evaluation's own baseline, not {other!r}. "
                f"Evaluate again with baseline={other!r}."
            )
        classes = _ModelGrid(self.rows(scope), self.models).places["class"]
        shape = (len(self.models), len(classes))
        lower, upper, p_values = np.full((3, *shape), np.nan)
        notes, are_few = np.full(shape, None), np.zeros(shape, dtype=bool)
        for index in np.ndindex(shape):
            if (model := self.models[index[0]]) != other:
                pair = self.result.compare(scope.metric, model, other, self.dataset, classes.iloc[index[1]])
                lower[index], upper[index], p_values[index], notes[index], are_few[index] = astuple(pair)[1:]
        return Differences(lower, upper, p_values, notes, are_few)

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
class AdjustedMetrics:
    """An evaluation's values for some of its models, with intervals widened for so many `checks`."""

    source: EvaluatedDataset
    models: list[str]
    checks: int = 1

    @property
    def directions(self) -> Mapping[str, str | None]:
        return self.source.directions

    def read(self, scope: Scope) -> MetricValues:
        metric = self.source.read(scope)
        values, lower, upper, rows = map(
            self._for_models, (metric.values, metric.lower, metric.upper, metric.rows)
        )
        level = metric.level
        if level is not None:
            lower, upper = widened(values, [lower, upper], rows, self.checks, level)
            level = replace(level, confidence=1 - (1 - level.confidence) / self.checks)
        notes = self._for_models(metric.notes, "the model has no rows here")
        metric = replace(
            metric,
            metric_support=self._for_models(np.asarray(metric.metric_support)),
            notes=notes,
            level=level,
        )
        heavy, few = (
            self._for_models(np.asarray(flag), False) for flag in (metric.heavy_tails, metric.few_clusters)
        )
        return replace(
            metric, heavy_tails=heavy, few_clusters=few, values=values, lower=lower, upper=upper, rows=rows
        )

    def overall(self, scope: Scope) -> MetricValues:
        return self.read(scope.overall)

    def differences(self, scope: Scope, other: str, corrected: bool = False) -> Differences:
        differences = replace(self.source, challengers=self.checks).differences(scope, other, corrected)
        lower, upper, p_value = map(self._for_models, differences[:3])
        are_few = self._for_models(np.asarray(differences.few_disagreements), False)
        return Differences(lower, upper, p_value, self._for_models(differences.notes, None), are_few)

    def _for_models(self, grid: Array, absent: object = np.nan) -> Array:
        known, nothing = self.source.models, np.full(grid.shape[1], absent, dtype=grid.dtype)
        return np.array([grid[known.index(model)] if model in known else nothing for model in self.models])


class _ModelGrid:
    """Rows of a long table as arrays with a row per model and a column per (slice, class), NaN if absent."""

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

    def flags(self, values: np.ndarray) -> np.ndarray:
        grid = np.zeros(self.shape, dtype=bool)
        grid[self.cells] = values
        return grid

    def notes(self) -> np.ndarray:
        grid = repeated("the model has no value there", self.shape)
        grid[self.cells] = self.rows["note"].to_numpy()
        return grid


@dataclass(frozen=True)
class Objective:
    """The metric that is optimized: how the models rank on it, and which differences are beyond noise."""

    source: MetricSource
    scope: Scope
    direction: str

    @cached_property
    def metric_values(self) -> MetricValues:
        return self.source.read(self.scope)

    @property
    def values(self) -> np.ndarray:
        return self.metric_values.values[:, 0]

    @property
    def is_exact(self) -> bool:
        """Whether it is a fact or a column of a user's table, whose differences have no noise and no test."""
        return bool(np.isnan(self.metric_values.rows).all())

    @property
    def goodness_values(self) -> np.ndarray:
        """The values, turned so that higher is better."""
        return goodness(self.values, self.direction)

    def against(self, other: int) -> Differences:
        return self.source.differences(self.scope, self.source.models[other], corrected=True)

    def gain_bounds(self, other: int) -> tuple[np.ndarray, np.ndarray]:
        """The paired interval of how much better than model `other` each model is.

        NaN where there is none.
        """
        paired = self.against(other)
        lower, upper = paired.lower[:, 0], paired.upper[:, 0]
        if self.direction != ZERO:
            return goodness_bounds(lower, upper, self.direction)
        # The paired interval is of signed values, so it serves only models on the same side of zero.
        value_lower, value_upper = self.metric_values.lower[:, 0], self.metric_values.upper[:, 0]
        side = np.where(value_lower > 0, 1, np.where(value_upper < 0, -1, 0))
        together = (side == side[other]) & (side != 0)
        near = goodness_bounds(lower, upper, LOWER if side[other] > 0 else HIGHER)
        least, most = goodness_bounds(value_lower, value_upper, ZERO)
        apart = least - most[other], most - least[other]
        return np.where(together, near[0], apart[0]), np.where(together, near[1], apart[1])
