"""The refusal of a result that the driver could not hold, before the passes that would compute it."""

from __future__ import annotations

from collections.abc import Sequence

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MOST_VALUES
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.base.task import task_named

_MOST_POINTS = 270  # of one model's curves for one slice and class


def classes_measured(statistics: Statistics) -> list[str | None]:
    """What a metric that is per class has a value for. None stands for a task's only value."""
    task = task_named(statistics.manifest.task)
    return [*task.class_names(statistics)] if task.measures_each_class else [None]


def require_small_result(statistics: Statistics, metrics: Sequence[ChosenMetric]) -> None:
    manifest, classes = statistics.manifest, len(classes_measured(statistics))
    models, slices = len(statistics.models), len(statistics.groups)
    per_slice = sum(classes if metric.definition.needs.per_class else 1 for metric in metrics)
    if models * slices * per_slice > MOST_VALUES:
        raise SparkEvalError(
            f"{models:,} models, {slices:,} slices and {per_slice:,} values for each are more "
            f"than the {MOST_VALUES:,} values that a result may hold. Ask for fewer at a time."
        )
    if slices * classes * manifest.buckets > MOST_VALUES:
        raise SparkEvalError(
            f"{slices:,} slices, {classes:,} classes and {manifest.buckets} buckets for intervals are more "
            f"than {MOST_VALUES:,} counts. Ask for fewer slices, or leave out confidence."
        )
    curve_sets = models * classes * (slices if manifest.curves == "slices" else len(statistics.datasets))
    if manifest.curves and curve_sets * _MOST_POINTS > MOST_VALUES:
        raise SparkEvalError(
            f"curves would draw {curve_sets:,} sets of curves, one for each model, slice and class; the "
            f"limit is {MOST_VALUES // _MOST_POINTS:,}. Leave curves out, or ask for fewer of those "
            "at a time."
        )
