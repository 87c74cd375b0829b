"""Regression: a number is predicted for each row."""

from __future__ import annotations

from typing import ClassVar

from spark_eval.columns.lists import number_of
from spark_eval.columns.source import Fields
from spark_eval.metrics.registry import REGRESSION
from spark_eval.tasks.task import RESIDUAL_CURVES, Task, TaskInputs, register_task


@register_task
class Regression(Task):
    name = "regression"
    title = "Regression"
    metric_sets: ClassVar[tuple[str, ...]] = (REGRESSION,)
    usual_metrics: ClassVar[tuple[str, ...]] = ("mse", "rmse", "mae", "r2", "mean_residual")
    headline_metrics: ClassVar[tuple[str, ...]] = ("rmse",)
    error_metric = "rmse"
    row_losses = ("mae",)
    curves = RESIDUAL_CURVES

    def fields(self, inputs: TaskInputs) -> list[Fields]:
        """`residual` is the label minus the prediction."""
        source = inputs.source
        source.derive(number_of(source, inputs.label, "label"), "label")
        fields = []
        for model in inputs.models:
            assert model.prediction is not None, "it takes no scores"
            predicted = source.derive(number_of(source, model.prediction, "prediction"))
            residual = f"(label - {predicted})"
            fields.append(
                {"label": "label", "predicted": predicted, "residual": residual, "sorted": f"abs{residual}"}
            )
        return fields
