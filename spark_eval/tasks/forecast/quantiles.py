"""Which columns hold each model's quantiles, and the fields that come from them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError, listing, unknown
from spark_eval.base.values import as_number
from spark_eval.columns.lists import number_of
from spark_eval.columns.source import Fields
from spark_eval.metrics.forecast import ends_of, quantile_field, quantile_of
from spark_eval.metrics.regression import pinball_sql
from spark_eval.spec.models import named_columns
from spark_eval.spec.spec import Spec
from spark_eval.statistics.measures import Term, field_names
from spark_eval.tasks.task import AnySpec, TaskInputs

CROSSED = Term("crossed_quantiles", "{quantiles_cross}", "count")
_MEAN_PINBALL, _MEDIAN, _LACKING = "mean_pinball", 0.5, "double(NULL)"
_SHAPE = "quantiles must look like {model: {0.1: column, 0.9: column}}"
Columns = dict[float, str]


def with_quantiles(spec: AnySpec, columns: Sequence[str]) -> AnySpec:
    """Normalize `quantiles` to {model: {quantile: column}}.

    A model with no point forecast uses its median.
    """
    points = dict(named_columns(spec.predictions, "predictions"))
    if not points and spelled_as("prediction", columns):
        points = {"prediction": "prediction"}
    given: Any = spec.quantiles
    if given is None:
        detected = {name: _statsforecast_quantiles(str(column), columns) for name, column in points.items()}
        return replace(
            spec, quantiles={name: quantiles for name, quantiles in detected.items() if quantiles} or None
        )
    if not isinstance(given, Mapping):
        raise SparkEvalError(f"{_SHAPE}, not {given!r}.")
    if given and not any(isinstance(entry, Mapping) for entry in given.values()):
        if len(points) > 1:
            raise SparkEvalError(f"There are several models, so {_SHAPE}.")
        given = {next(iter(points), "median"): given}
    by_model = {name: _checked(name, quantiles) for name, quantiles in given.items()}
    for name, quantiles in by_model.items():
        if name not in points and _MEDIAN not in quantiles:
            raise SparkEvalError(
                f"quantiles names a model that has no column in predictions, and no quantile {_MEDIAN} to "
                f"stand for one. {unknown('model', name, points)}"
            )
    medians = {name: quantiles[_MEDIAN] for name, quantiles in by_model.items() if name not in points}
    return replace(spec, quantiles=by_model, predictions=points | medians if medians else spec.predictions)


def _statsforecast_quantiles(column: str, columns: Sequence[str]) -> Columns:
    """Find a model's quantiles by statsforecast's names: `ets-lo-80` and `ets-hi-80` beside `ets`, or
    beside NeuralForecast's `ets-median`.
    """
    stem = column.removesuffix("-median")
    pattern, quantiles = re.compile(rf"{re.escape(stem)}-(lo|hi)-(\d\d?(?:\.\d+)?)", re.IGNORECASE), {}
    for match in filter(None, map(pattern.fullmatch, columns)):
        quantiles[ends_of(Decimal(match[2]) / 100)[match[1].lower() == "hi"]] = match[0]
    return dict(sorted(quantiles.items()))


def prophet_bands(spec: Spec) -> dict[str, list[str]]:
    """For each model with no quantiles, the names that Prophet would give the ends of its band."""
    points = named_columns(spec.predictions or "prediction", "predictions")
    return {
        name: [f"{column}_lower", f"{column}_upper"]
        for name, column in points.items()
        if name not in _of_models(spec)
    }


def bands_of_unknown_level(spec: Spec, columns: Sequence[str]) -> Iterator[str]:
    for model, (lower, upper) in prophet_bands(spec).items():
        if spelled_as(lower, columns) and spelled_as(upper, columns):
            yield (
                f"{lower} and {upper} are not scored, since their level is unknown. For Prophet's default "
                f"interval_width of 0.8, pass quantiles={ {model: {0.1: lower, 0.9: upper}} }."
            )


def _checked(model: Any, given: Any) -> Columns:
    if not isinstance(given, Mapping) or not given:
        raise SparkEvalError(f"{_SHAPE}, but has {given!r} for {model!r}.")
    numbers = [as_number(quantile) for quantile in given]
    by_quantile = {
        float(q): column for q, column in zip(numbers, given.values(), strict=True) if q and 0 < q < 1
    }
    if len(by_quantile) < len(given):
        raise SparkEvalError(
            f"The quantiles of model {model!r} must be different numbers between 0 and 1, such as 0.9, not "
            f"{listing(given)}."
        )
    return dict(sorted(by_quantile.items()))


def _of_models(spec: Spec) -> dict[str, Columns]:
    return {
        name: dict(quantiles)
        for name, quantiles in (spec.quantiles or {}).items()
        if isinstance(quantiles, Mapping)
    }


def default_metrics(spec: Spec) -> list[str]:
    """The quantile loss, and the coverage of each central interval whose two ends some model has."""
    levels = {
        (1 - 2 * Decimal(repr(low))).normalize()
        for quantiles in _of_models(spec).values()
        for low in quantiles
        if low < _MEDIAN and float(1 - Decimal(repr(low))) in quantiles
    }
    return (
        ["weighted_quantile_loss", *(f"coverage_{level:f}" for level in sorted(levels))]
        if spec.quantiles
        else []
    )


def fields(inputs: TaskInputs) -> list[Fields]:
    """Each model's quantile fields. A quantile that a model lacks is null, and so are its metrics."""
    by_model = _of_models(inputs.spec)
    if inputs.spec.model_column is not None:
        by_model = {model.name: quantiles for model in inputs.models for quantiles in by_model.values()}
    _require_quantiles(inputs, by_model)
    _note_pitfalls(inputs, by_model)
    lacking = {name: _LACKING for name in inputs.fields_read if name == _MEAN_PINBALL or quantile_of(name)}
    return [lacking | _of_model(inputs, model.name, by_model.get(model.name, {})) for model in inputs.models]


def _of_model(inputs: TaskInputs, model: str, columns: Columns) -> Fields:
    source, of_model = inputs.source, f" of model {model!r}" if inputs.spec.model_column is None else ""
    values = {
        q: source.derive(number_of(source, source.take(column, f"quantile {q!r}{of_model}"), "prediction"))
        for q, column in columns.items()
    }
    model_fields = {quantile_field(q): sql for q, sql in values.items()}
    if values:
        losses = " + ".join(pinball_sql(q, f"(label - {sql})") for q, sql in values.items())
        model_fields[_MEAN_PINBALL] = f"({losses}) / {len(values)}"
    if len(values) > 1:
        model_fields["quantiles_cross"] = " OR ".join(
            f"{a} > {b}" for a, b in itertools.pairwise(values.values())
        )
    return model_fields


def _require_quantiles(inputs: TaskInputs, by_model: Mapping[str, Columns]) -> None:
    for metric in inputs.metrics:
        read = [name for term in metric.terms for name in field_names(term)]
        needed = sorted({q for name in read if (q := quantile_of(name))})
        if (needed or _MEAN_PINBALL in read) and not any(
            quantiles.keys() >= set(needed) for quantiles in by_model.values()
        ):
            which = f"the quantiles {listing(needed)}" if needed else "quantiles"
            raise SparkEvalError(
                f"{metric.name} needs {which}, which no model has. Name their columns: {_SHAPE}."
            )


def _note_pitfalls(inputs: TaskInputs, by_model: Mapping[str, Columns]) -> None:
    known = {q for quantiles in by_model.values() for q in quantiles}
    if _MEAN_PINBALL in inputs.fields_read and len({tuple(quantiles) for quantiles in by_model.values()}) > 1:
        inputs.source.doubt_output(
            None,
            "The models have different quantiles, so their weighted_quantile_loss cannot be compared. Give "
            "each the same ones, or use quantile_loss_<q>.",
        )
    for metric in inputs.metrics:
        kind, _, quantile = metric.name.partition("_")
        if kind == "pinball" and float(as_number(quantile) or 0) in known:
            inputs.source.notes.append(
                f"{metric.name} is of the column in predictions. For that of the quantile, ask for "
                f"quantile_loss_{quantile}."
            )
