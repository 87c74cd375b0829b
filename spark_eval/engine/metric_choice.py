"""Which metrics a call computes, and the limit on the size of their result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.limits import MAX_VALUES
from spark_eval.metrics.custom import EVERY_TASK, Metric
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.spec.models import Model
from spark_eval.spec.spec import DEFAULT_METRICS, Spec
from spark_eval.statistics.manifest import CostTable, Manifest
from spark_eval.statistics.measures import Weight
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.task import Task, task_named


@dataclass(frozen=True)
class ChosenMetric:
    """A metric that a call computes, with its weight."""

    definition: MetricDefinition
    by_default: bool = False  # then a model that cannot have it gets null, not an error
    weight: Weight | None = None

    @property
    def name(self) -> str:
        return self.definition.name


def choose_metrics(task: Task, spec: Spec, models: Sequence[Model]) -> list[ChosenMetric]:
    if not spec.metric_entries:
        raise SparkEvalError(f"metrics must be a list of names or se.Metric objects, not {spec.metrics!r}.")
    chosen: dict[str, ChosenMetric] = {}
    custom = {metric.name for metric in spec.custom_metrics}
    for entry in spec.metric_entries:
        if entry == DEFAULT_METRICS:
            for name in task.default_metrics(spec, models):
                chosen.setdefault(name, ChosenMetric(task.metric(name), by_default=True))
            continue
        definition = _definition(entry, task)
        if definition.name in chosen and definition.name in custom:
            raise SparkEvalError(f"Two metrics are named {definition.name!r}. Rename a custom one.")
        _require_inputs(definition, spec, models)
        chosen[definition.name] = ChosenMetric(definition)
    if any(metric.definition.reads_costs for metric in chosen.values()):
        spec.require_finite_costs()
    return list(chosen.values())


def metrics_of(manifest: Manifest, custom: Iterable[Metric] = ()) -> list[ChosenMetric]:
    """The metrics that a manifest lists. `custom` supplies the formulas of the user's own metrics."""
    task, definitions = task_named(manifest.task), {metric.name: metric.definition() for metric in custom}
    return [
        ChosenMetric(_given_costs(definitions.get(name) or task.metric(name), manifest.costs), weight=weight)
        for name, weight in manifest.metrics.items()
    ]


def _given_costs(definition: MetricDefinition, costs: CostTable) -> MetricDefinition:
    """Use a plain interval for costs that may be negative, since their mean then has no logarithm."""
    may_reward = any(isinstance(cost, str) or cost < 0 for row in costs.values() for cost in row.values())
    return replace(definition, interval="plain") if definition.reads_costs and may_reward else definition


def _definition(entry: object, task: Task) -> MetricDefinition:
    if isinstance(entry, str):
        return task.metric(entry)
    if not isinstance(entry, Metric):
        raise SparkEvalError(f"Each entry of metrics must be a name or an se.Metric, not {entry!r}.")
    definition = entry.definition()
    if entry.like is not None:
        task.metric(entry.like)  # which refuses one of another task
    if definition.metric_set not in (*task.metric_sets, EVERY_TASK):
        raise SparkEvalError(
            f"Metric {entry.name!r} has from_counts, but {task.name} has no counts. Use per_row."
        )
    return definition


def _require_inputs(definition: MetricDefinition, spec: Spec, models: Sequence[Model]) -> None:
    if definition.per_day and spec.days is None and spec.time is None:
        raise SparkEvalError(f"{definition.name} needs days=, or time= with the column of event times.")
    for model in models:
        if definition.reads != "predictions" and model.score is None:
            raise SparkEvalError(
                f"{definition.name} needs scores, but model {model.name!r} has only hard predictions. "
                "Give its scores with scores=."
            )


_MAX_POINTS = 270  # of one model's curves for one slice and class


def classes_measured(statistics: Statistics) -> list[str | None]:
    """The classes for which a per-class metric has a value, or [None] if the task has one value."""
    task = task_named(statistics.manifest.task)
    return [*task.class_names(statistics)] if task.measures_each_class else [None]


def require_small_result(statistics: Statistics, metrics: Sequence[ChosenMetric]) -> None:
    """Refuse a result that the driver could not hold, before the passes that would compute it."""
    manifest, classes = statistics.manifest, len(classes_measured(statistics))
    models, slices = len(statistics.models), len(statistics.groups)
    per_slice = sum(classes if metric.definition.needs.per_class else 1 for metric in metrics)
    if models * slices * per_slice > MAX_VALUES:
        raise SparkEvalError(
            f"{models:,} models, {slices:,} slices and {per_slice:,} values for each are more "
            f"than the {MAX_VALUES:,} values that a result may hold. Ask for fewer at a time."
        )
    if slices * classes * manifest.buckets > MAX_VALUES:
        raise SparkEvalError(
            f"{slices:,} slices, {classes:,} classes and {manifest.buckets} buckets for intervals are more "
            f"than {MAX_VALUES:,} counts. Ask for fewer slices, or leave out confidence."
        )
    curve_sets = models * classes * (slices if manifest.curves == "slices" else len(statistics.datasets))
    if manifest.curves and curve_sets * _MAX_POINTS > MAX_VALUES:
        raise SparkEvalError(
            f"curves would draw {curve_sets:,} sets of curves, one for each model, slice and class; the "
            f"limit is {MAX_VALUES // _MAX_POINTS:,}. Leave curves out, or ask for fewer of those "
            "at a time."
        )
