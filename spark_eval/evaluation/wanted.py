"""Which metrics to compute, and with which weight."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from spark_eval.core.columns import is_column
from spark_eval.core.errors import SparkEvalError, unknown
from spark_eval.core.values import is_finite_number
from spark_eval.engine.measures import Weight
from spark_eval.evaluation.models import Model
from spark_eval.evaluation.request import Spec
from spark_eval.evaluation.source import RowCheck, SourceColumns
from spark_eval.metrics import Definition, Metric, definition_of

_DEFAULTS = {
    "binary": "accuracy error precision recall f1 log_loss",
    "multiclass": "accuracy error precision recall f1 precision_macro recall_macro f1_macro log_loss",
    "regression": "mse rmse mae r2 mean_residual",
}


@dataclass(frozen=True)
class WantedMetric:
    definition: Definition
    by_default: bool  # then a model that cannot have it gets null, not an error
    weight: Weight = None
    weight_name: str | None = None


def choose_metrics(request: Spec, models: Sequence[Model]) -> list[WantedMetric]:
    entries = ["default"] if request.metrics is None else request.metrics
    entries = [entries] if isinstance(entries, str | Metric) else entries
    if not isinstance(entries, list | tuple) or not entries:
        raise SparkEvalError(f"metrics must be a list of names or se.Metric objects, not {entries!r}.")
    chosen: dict[str, WantedMetric] = {}
    for position, entry in enumerate(entries):
        if entry == "default":
            for name in _default_names(request, models):
                chosen.setdefault(name, WantedMetric(definition_of(name, request.task), by_default=True))
            continue
        definition = _definition(entry, position, request.task)
        if isinstance(entry, Metric) and definition.name in chosen:
            raise SparkEvalError(f"Two custom metrics are named {definition.name!r}. Rename one.")
        _require_inputs(definition, request, models)
        chosen[definition.name] = WantedMetric(definition, by_default=False)
    if "expected_cost" in chosen and _has_rewards(request):
        signed = replace(chosen["expected_cost"].definition, interval="plain")
        chosen["expected_cost"] = replace(chosen["expected_cost"], definition=signed)
    return list(chosen.values())


def _default_names(request: Spec, models: Sequence[Model]) -> list[str]:
    names = _DEFAULTS[request.task].split()
    if all(model.score is None for model in models):
        names = [name for name in names if name != "log_loss"]
    names += ["expected_cost"] * (request.costs is not None)
    return names + ["false_positives_per_day"] * (request.days is not None or request.time is not None)


def _definition(entry: object, position: int, task: str) -> Definition:
    if isinstance(entry, str):
        return definition_of(entry, task)
    if not isinstance(entry, Metric):
        raise SparkEvalError(f"Each entry of metrics must be a name or an se.Metric, not {entry!r}.")
    definition = entry.definition(position)
    if task not in definition.tasks:
        raise SparkEvalError(
            f"Metric {entry.name!r} has from_counts, but regression has no counts. Use per_row."
        )
    return definition


def _require_inputs(definition: Definition, request: Spec, models: Sequence[Model]) -> None:
    if definition.per_day and request.days is None and request.time is None:
        raise SparkEvalError(f"{definition.name} needs days=, or time= with the column of event times.")
    for model in models:
        if definition.reads != "predictions" and model.score is None:
            raise SparkEvalError(
                f"{definition.name} needs scores, but model {model.name!r} has only hard predictions. "
                "Give its scores with scores=."
            )


def _has_rewards(request: Spec) -> bool:
    """Whether a cost is negative. This is also where the shape of `costs` is checked."""
    costs = {} if request.costs is None else request.costs
    if not isinstance(costs, Mapping) or not all(isinstance(row, Mapping) for row in costs.values()):
        raise SparkEvalError(f"costs must look like {{actual: {{predicted: cost}}}}, not {costs!r}.")
    prices = [price for row in costs.values() for price in row.values()]
    for price in prices:
        if not is_finite_number(price):
            raise SparkEvalError(f"Each cost in costs must be a finite number, not {price!r}.")
    return any(price < 0 for price in prices)


def with_weights(
    metrics: list[WantedMetric], source: SourceColumns, request: Spec
) -> tuple[list[WantedMetric], Weight]:
    """The metrics with their weights, and the weight of the confusion table and the curves."""
    if request.weight is None:
        return metrics, None
    if not isinstance(request.weight, Mapping):
        weight, name = take_weight(source, request.weight)
        return [
            replace(m, weight=weight, weight_name=name) if m.definition.weighted else m for m in metrics
        ], weight
    by_name = {metric.definition.name: metric for metric in metrics}
    for metric, given in request.weight.items():
        if metric not in by_name:
            raise SparkEvalError(
                f"weight names a metric that is not computed. {unknown('metric', metric, by_name)}"
            )
        if not by_name[metric].definition.weighted:
            raise SparkEvalError(f"{metric} counts rows and is never weighted. Take it out of weight.")
        weight, name = take_weight(source, given)
        by_name[metric] = replace(by_name[metric], weight=weight, weight_name=name)
    return list(by_name.values()), None


def take_weight(source: SourceColumns, given: object) -> tuple[str, str]:
    found = source.take_expression(given, "weight") if is_column(given) else source.take(given, "weight")  # type: ignore[arg-type]
    weight = source.derive(found.as_double(), f"weight_of_{found.sql}")
    source.check_present(found, "weight")
    source.checks.append(RowCheck(f"{weight} < 0", f"{found} is negative", "A weight must be 0 or more."))
    return weight, found.name
