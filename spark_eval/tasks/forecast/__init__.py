"""Forecasts: a number is predicted for later times of each series, perhaps with quantiles."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.source import Fields
from spark_eval.metrics.forecast import SCALED, UNSCALED
from spark_eval.metrics.registry import FORECAST, REGRESSION
from spark_eval.spec.models import Model
from spark_eval.spec.spec import Spec
from spark_eval.statistics.measures import ROWS, Measure, Weight
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.forecast import quantiles
from spark_eval.tasks.forecast.backtest import HORIZON, SEASON, STEP, with_horizons
from spark_eval.tasks.forecast.scales import GAP_SHARE, LEAST_COUNT, POOL, SCALES, require_few_gaps
from spark_eval.tasks.forecast.steps import OBSERVED
from spark_eval.tasks.regression import Regression
from spark_eval.tasks.task import AnySpec, ColumnRoles, TaskInputs, Units, register_task

_USUAL_COLUMNS = {"series": "unique_id", "time": "ds", "cutoff": "cutoff"}  # as statsforecast names them


@register_task
class Forecast(Regression):
    name = "forecast"
    title = "Forecasting"
    keywords = ("series", "cutoff", "history", "season", "step", "quantiles")
    metric_sets = (REGRESSION, FORECAST)
    usual_metrics = ("wape", "mae", "rmse", "mean_residual")
    headline_metrics = ("mase", "wape")
    error_metric = "wape"
    has_usual_columns = True
    has_own_cluster = True
    can_be_fitted = False
    ordered_slice = HORIZON

    def default_metrics(self, spec: Spec, models: Sequence[Model]) -> list[str]:
        scaled = [] if spec.history is None else ["mase", "rmsse"]
        return [*scaled, *self.usual_metrics, *quantiles.default_metrics(spec)]

    def with_usual_columns(self, spec: AnySpec, columns: Sequence[str]) -> AnySpec:
        usual = {key: spelled_as(name, columns) for key, name in _USUAL_COLUMNS.items()}
        filled = {key: name for key, name in usual.items() if name and getattr(spec, key) is None}
        if spec.label == Spec.label and spec.truth is None and not spelled_as(spec.label, columns):
            filled["label"] = spelled_as("y", columns) or spec.label
        return quantiles.with_quantiles(replace(spec, **filled), columns)  # type: ignore[arg-type]

    def column_roles(self, spec: Spec) -> ColumnRoles:
        roles, bands = super().column_roles(spec), quantiles.prophet_bands(spec)
        return roles._replace(
            numbers=[*roles.numbers, spec.quantiles, bands],
            times=[spec.cutoff],
            ids=[spec.series, spec.time],
            optional=[*roles.optional, HORIZON, bands],
        )

    def wall_clock_columns(self, spec: Spec) -> list[str]:
        return [str(getattr(spec, key) or _USUAL_COLUMNS[key]) for key in ("time", "cutoff")]

    def time_of_periods(self, spec: Spec) -> str | None:
        return spec.cutoff or spec.time

    def to_units(self, df: DataFrame, spec: Spec) -> Units:
        return with_horizons(df, spec)

    def fields(self, inputs: TaskInputs) -> list[Fields]:
        """The regression fields, and `absolute_scale`, `squared_scale`, `mean_pinball` and `quantile_0_9` or
        the like.
        """
        fields, scales = super().fields(inputs), {}
        for metric in (metric for metric in inputs.metrics if SCALED in metric.terms):
            if inputs.spec.history is None:
                raise SparkEvalError(
                    f"{metric.name} is scaled by each series's past. Give that table as history=, with the "
                    "same columns for the series, the time and the label."
                )
            scales = {field: inputs.source.take(name, "history").sql for field, name in SCALES.items()}
        return [
            model_fields | scales | more
            for model_fields, more in zip(fields, quantiles.fields(inputs), strict=True)
        ]

    def pool(self, inputs: TaskInputs) -> list[str]:
        return [inputs.source.take(name, "series").sql for name in (*POOL, inputs.spec.cutoff) if name]

    def measures(self, weights: Sequence[Weight | None]) -> list[Measure]:
        return list(map(Measure, (quantiles.CROSSED, GAP_SHARE, LEAST_COUNT)))

    def checked(
        self, statistics: Statistics, inputs: TaskInputs, fields: list[Fields], rows: DataFrame
    ) -> Statistics:
        rollups = {
            name: rollup.of_groups(statistics.overall) for name, rollup in self.rollups(statistics).items()
        }
        require_few_gaps(next(iter(rollups.values())))
        for note, share in _crossings(rollups):
            if share > 0.5:
                raise SparkEvalError(f"{note} Check which column is which quantile, in quantiles=.")
        return statistics

    def remarks(self, statistics: Statistics, rollups: Mapping[str, Rollup]) -> list[str]:
        notes = [f"{note} They are scored as they are." for note, _ in _crossings(rollups)]
        settings, rollup = statistics.manifest.task_settings, next(iter(rollups.values()))
        measured = [measure for measure in rollup.model.measures if measure.term.name == UNSCALED.name]
        if measured:
            notes.append(
                f"mase and rmsse are scaled by each series's past changes over {settings[SEASON]} of "
                f"{'the observed times' if settings[STEP] == OBSERVED else settings[STEP]}."
            )
            if unscaled := round(rollup.parts(measured[0])[0].sum()):
                notes[-1] += (
                    f" They leave out {unscaled:,} series, counted once for each cutoff, whose scale is zero "
                    "or unknown."
                )
        return notes


def _crossings(rollups: Mapping[str, Rollup]) -> Iterator[tuple[str, float]]:
    """For each model that has crossed quantiles: a note, and their share of its rows."""
    for name, rollup in rollups.items():
        crossed, rows = rollup.count(quantiles.CROSSED), rollup.count(ROWS)
        if crossed:
            yield f"The quantiles of model {name!r} cross in {crossed:,} of {rows:,} rows.", crossed / rows
