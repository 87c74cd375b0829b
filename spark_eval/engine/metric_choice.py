"""Which metrics to compute."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.custom import EVERY_TASK, Metric
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.statistics.manifest import CostTable, Manifest
from spark_eval.statistics.measures import Weight
from spark_eval.tasks.base.models import Model
from spark_eval.tasks.base.spec import DEFAULT_METRICS, Spec
from spark_eval.tasks.base.task import Task, task_named


@dataclass(frozen=True)
class ChosenMetric:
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
    """Those that statistics were gathered for. `custom` brings the formulas that are the user's own."""
    task, own = task_named(manifest.task), {metric.name: metric.definition() for metric in custom}
    return [
        ChosenMetric(_given_costs(own.get(name) or task.metric(name), manifest.costs), weight=weight)
        for name, weight in manifest.metrics.items()
    ]


def _given_costs(definition: MetricDefinition, costs: CostTable) -> MetricDefinition:
    """With a reward among the costs, as a column may hold, their mean has no logarithm."""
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
