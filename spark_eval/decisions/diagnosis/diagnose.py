"""diagnose(): where a model loses most between the target and live traffic, and what to do about it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.arguments import find_name, one_of, require_number, spelled_as
from spark_eval.base.errors import SparkEvalError, listing, require_choice, unknown
from spark_eval.base.stages import STAGE_NAMES, stage_of
from spark_eval.base.values import as_text, is_close
from spark_eval.base.wording import format_distinct, format_interval, format_number, join_and
from spark_eval.decisions.candidates import find_source
from spark_eval.decisions.diagnosis.diagnosis import DIAGNOSIS, SHIFTS, Diagnosis, DiagnosisSettings
from spark_eval.decisions.diagnosis.shifts import DatasetPair
from spark_eval.decisions.user_tables import is_table, names_in, number_or_null, rows_of, small_table
from spark_eval.evaluation.metric_values import EvaluatedDataset
from spark_eval.evaluation.result import Evaluation
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.grammar import parse_metric
from spark_eval.metrics.registry import direction_of, goodness, goodness_bounds
from spark_eval.spark.columns import is_spark_frame
from spark_eval.tasks.task import task_named

# Each remedy closes one gap and leaves the others alone. Early stopping is absent, since it moves two.
REMEDIES = {
    "train": "a bigger model, or a better optimizer",
    "dev": "regularization, or more training data",
    "test": "a bigger dev set",
    "live": "change the dev and test sets, or the metric",
}
_MIN_SHARE_EXPLAINED = 0.1  # a shift is named as a cause only if it explains this share of a gap
_METRIC_OF_PLAIN_NUMBERS = "error"

Row = dict[str, Any]
TARGET = "target"


def diagnose(
    result: Evaluation | Mapping[str, float] | DataFrame | pd.DataFrame,
    metric: str | None = None,
    *,
    target: float | None = None,
    model: str | None = None,
    stages: Mapping[str, Any] | None = None,
    direction: Literal["higher", "lower", "zero"] | None = None,
) -> Diagnosis:
    """Find the largest of four gaps: target to train, train to dev, dev to test, and test to live.

    Args:
        result: An evaluation with a `dataset_column`; or plain numbers, as `{dataset: value}` or a table.
        metric: By default the task's usual one, such as "error", or "rmse" for regression.
        target: The value to aim for, such as human level. Without it, the first gap is left out.
        model: Needed if there are several.
        stages: The dataset for any of "train", "dev", "test" and "live" whose name does not tell.
        direction: "higher" or "lower" is better, for plain numbers of a metric that is not built in.

    Returns:
        A `Diagnosis`. Its `bottleneck` is None when no gap stands out.

    Raises:
        SparkEvalError: If the metric is known at fewer than two stages.

    Example:
        >>> found = se.diagnose({"train": 0.02, "dev": 0.09, "test": 0.10}, "error", target=0.01)
        >>> found.bottleneck, found.remedy
        ('dev', 'regularization, or more training data')
    """
    if isinstance(result, Evaluation):
        metric = _usual_metric(result) if metric is None else metric
        first = EvaluatedDataset(result, result.settings.datasets[0])
        scope = find_source(Scope(*parse_metric(metric, "metric")), first)[1]
        model, datasets = result.model_named(model), result.settings.datasets
        matched = _match_stages(datasets, stages)
        points = {stage: _measured_value(result, scope, model, name) for stage, name in matched.items()}
        known, confidence, spark = first.directions[scope.metric], result.settings.confidence, result.spark
        basis = result.settings.basis([scope.metric])
    else:
        metric = _METRIC_OF_PLAIN_NUMBERS if metric is None else metric
        known = direction_of(parse_metric(metric, "metric")[0].lower())
        numbers, model = _plain_numbers(result, metric, model)
        target = numbers.pop(TARGET, None) if target is None else target
        datasets = list(numbers)
        matched = _match_stages(datasets, stages)
        points = {stage: _plain_value(numbers, name) for stage, name in matched.items()}
        basis = ""
        confidence, spark = None, getattr(result, "sparkSession", None) if is_spark_frame(result) else None

    target = None if target is None else require_number(target, "target")
    settings = DiagnosisSettings(
        metric, _direction(metric, known, direction), model, target, matched, confidence, basis
    )
    usable = {} if target is None else {TARGET: StageValue(target, target, target)}
    usable |= {stage: point for stage, point in points.items() if math.isfinite(point.value)}
    _require_two_stages(settings, usable, datasets)
    gaps = [_gap(settings, usable, previous, stage) for previous, stage in pairwise(usable)]
    shifts = _shifts(result, scope, settings, gaps) if isinstance(result, Evaluation) else []
    worst = _bottleneck(gaps)
    return Diagnosis(
        settings,
        {"diagnosis": DIAGNOSIS.from_rows(gaps), "shifts": SHIFTS.from_rows(shifts)},
        bottleneck=None if worst is None else worst["stage"],
        remedy=None if worst is None else worst["remedy"],
        reason=_reason(settings, gaps, worst, shifts),
        notes=[
            *_remarks(settings, gaps, usable, datasets),
            *(_shift_note(s, metric) for s in shifts if s["shifted"]),
        ],
        spark=spark,
    )


def _usual_metric(result: Evaluation) -> str:
    computed, usual = list(result.settings.directions), task_named(result.settings.task).error_metric
    return usual if usual in computed else one_of("metric", None, computed)


def _direction(metric: str, known: str | None, given: str | None) -> str:
    if given is None:
        if known is None:
            raise SparkEvalError(f"Say which way {metric!r} is better, with direction='higher' or 'lower'.")
        return known
    require_choice("direction", given, ("higher", "lower", "zero"))
    if known not in (None, given):
        raise SparkEvalError(f"The direction of {metric} is {known!r}, not {given!r}. Leave direction out.")
    return given


def _require_two_stages(
    settings: DiagnosisSettings, usable: Mapping[str, StageValue], datasets: list[str]
) -> None:
    if len(usable) < 2:
        raise SparkEvalError(
            f"A diagnosis needs {settings.metric} at two or more of target, {', '.join(STAGE_NAMES)}, "
            f"but has it at {join_and(list(usable)) or 'none'}. The datasets are {listing(datasets)}. "
            "Give a target, evaluate with a dataset_column, or say which dataset is which, "
            "as in stages={'dev': 'july'}."
        )


def _gap(settings: DiagnosisSettings, points: Mapping[str, StageValue], previous: str, stage: str) -> Row:
    """The gap from `previous` to `stage`.

    The datasets are independent, so the widths of their intervals add in quadrature, on each side separately.
    """
    values, lower, upper = np.array([points[previous], points[stage]]).T
    goodness_values = goodness(values, settings.direction)
    least, most = goodness_bounds(lower, upper, settings.direction)
    down, up = goodness_values - least, most - goodness_values
    gap = 0.0 if is_close(*goodness_values) else goodness_values[0] - goodness_values[1]
    return {
        "stage": stage,
        "gap": gap,
        "lower": gap - math.hypot(down[0], up[1]),
        "upper": gap + math.hypot(up[0], down[1]),
        "remedy": "; or ".join(REMEDIES[name] for name in _stages_between(previous, stage)),
        "dataset": settings.stages[stage],
        "value": values[1],
        "previous_stage": previous,
        "previous_value": values[0],
    }


def _stages_between(previous: str, stage: str) -> list[str]:
    """The stages whose gaps add up to this one. There are several if a stage is missing."""
    order = [TARGET, *STAGE_NAMES]
    return order[order.index(previous) + 1 : order.index(stage) + 1]


def _bottleneck(gaps: list[Row]) -> Row | None:
    """The largest gap that is beyond noise. A tie goes to the earlier stage, which should be fixed first."""
    real = [row for row in gaps if row["gap"] > 0 and not row["lower"] <= 0]
    largest = max((row["gap"] for row in real), default=0.0)
    return next((row for row in real if is_close(row["gap"], largest, row["value"])), None)


def _shifts(result: Evaluation, scope: Scope, settings: DiagnosisSettings, gaps: list[Row]) -> list[Row]:
    rows = []
    for gap in (gap for gap in gaps if gap["previous_stage"] != TARGET):
        step = DatasetPair(
            result, str(settings.model), scope, (settings.stages[gap["previous_stage"]], gap["dataset"])
        )
        rows += [gap | shift for shift in step.shifts()]
    return rows


def _reason(settings: DiagnosisSettings, gaps: list[Row], worst: Row | None, shifts: list[Row]) -> str:
    if worst is None:
        if any(row["gap"] > 0 for row in gaps):
            return f"No gap in {settings.metric} stands out from the noise."
        return f"No stage has a worse {settings.metric} than the one before it."
    before, after = format_distinct(worst["previous_value"], worst["value"])
    interval = (
        "" if math.isnan(worst["lower"]) else f" (interval {format_interval(worst['lower'], worst['upper'])})"
    )
    text = (
        f"The bottleneck is {worst['stage']}: {settings.metric} goes from {before} at "
        f"{worst['previous_stage']} to {after} at {worst['stage']}, "
        f"a gap of {format_number(worst['gap'])}{interval}."
    )
    stage_shifts = [shift for shift in shifts if shift["shifted"] and shift["stage"] == worst["stage"]]
    cause = max(stage_shifts, key=lambda shift: shift["explained"] or 0.0, default=None)
    if cause is not None and (cause["explained"] or 0.0) >= _MIN_SHARE_EXPLAINED * worst["gap"]:
        text += f" The shift in the mix of {_mix_name(cause)} accounts for {_part_of_gap(cause)}."
    return text


def _remarks(
    settings: DiagnosisSettings, gaps: list[Row], usable: Mapping[str, StageValue], datasets: list[str]
) -> list[str]:
    notes = [
        f"{settings.metric} is null at {stage}, which is left out."
        for stage in settings.stages
        if stage not in usable
    ]
    unused = [name for name in datasets if name not in (*settings.stages.values(), TARGET)]
    if unused:
        notes.append(f"Left out, as no stage goes by that name: {listing(unused)}. stages= assigns them.")
    for row in gaps:
        step, missing = (
            f"from {row['previous_stage']} to {row['stage']}",
            _stages_between(row["previous_stage"], row["stage"])[:-1],
        )
        if missing:
            notes.append(f"With no {join_and(missing)} set, the gap {step} has more than one possible cause.")
        if settings.confidence is not None and math.isnan(row["lower"]):
            notes.append(f"The gap {step} has no interval, so it is taken at face value.")
        if row["gap"] > 0 >= row["lower"]:
            notes.append(f"The gap {step} is within noise.")
    return notes


def _mix_name(shift: Row) -> str:
    return "classes" if shift["kind"] == "class" else " by ".join(shift["slice_columns"])


def _shift_note(shift: Row, metric: str) -> str:
    mover = ("class " if shift["kind"] == "class" else "") + shift["largest_change"]
    before, after = (format_number(100 * shift[name], 3) for name in ("previous_share", "share"))
    text = (
        f"The mix of {_mix_name(shift)} shifts from {shift['previous_stage']} to {shift['stage']}: "
        f"{mover} goes from {before}% to {after}% of the rows."
    )
    if shift["explained"] is None:
        return f"{text} What that does to {metric} is not known."
    if shift["explained"] == 0:
        return f"{text} That alone does not move {metric}."
    if shift["gap"] > 0 and shift["explained"] > 0:
        return f"{text} That accounts for {_part_of_gap(shift)}."
    way = "worse" if shift["explained"] > 0 else "better"
    return f"{text} That alone would make {metric} {way} by {format_number(abs(shift['explained']), 3)}."


def _part_of_gap(shift: Row) -> str:
    part, gap = (format_number(shift[name], 3) for name in ("explained", "gap"))
    return (
        f"{part} of the gap of {gap}"
        if shift["explained"] <= shift["gap"] or part == gap
        else f"all of the gap of {gap}"
    )


class StageValue(NamedTuple):
    value: float
    lower: float = np.nan
    upper: float = np.nan


def _measured_value(result: Evaluation, scope: Scope, model: str, dataset: str) -> StageValue:
    source = EvaluatedDataset(result, dataset)
    measured, row = source.read(find_source(scope, source)[1]), source.models.index(model)
    return StageValue(measured.values[row, 0], measured.lower[row, 0], measured.upper[row, 0])


def _plain_numbers(table: Any, metric: str, model: Any) -> tuple[dict[str, Any], str | None]:
    """The value for each dataset, and the model's name.

    The table is a dict, or has a row or a column per dataset.
    """
    if isinstance(table, Mapping):
        numbers = {as_text(name): value for name, value in table.items()}
        return numbers, None if model is None else as_text(model)
    if not is_table(table):
        raise SparkEvalError(
            "Pass the result of evaluate(), a table with a 'dataset' column, or a dict such as "
            f"{{'train': 0.08, 'dev': 0.1}}, not {type(table).__name__}."
        )
    rows, name = rows_of(small_table(table), "model", model, None)
    datasets = names_in(rows, "dataset") or names_in(rows, "stage")
    if datasets is None and len(rows) == 1:
        return {column: rows[column].iloc[0] for column in rows.columns if column.lower() != "model"}, name
    if datasets is None or len(set(datasets)) < len(datasets):
        raise SparkEvalError("The table needs a 'dataset' column, and one row for each dataset of a model.")
    column = spelled_as(metric, rows.columns)
    if column is None:
        raise unknown("column", metric, rows.columns)
    return dict(zip(datasets, rows[column], strict=True)), name


def _plain_value(numbers: Mapping[str, Any], dataset: str) -> StageValue:
    return StageValue(number_or_null(numbers[dataset], f"The value for {dataset!r}"))


def _match_stages(datasets: list[str], stages: Any) -> dict[str, str]:
    """The dataset for each stage that has one: as `stages` says, or else by the dataset's name."""
    if stages is not None and not isinstance(stages, Mapping):
        raise SparkEvalError(f"stages must look like {{'dev': 'july'}}, not {stages!r}.")
    chosen: dict[str, str] = {}
    for stage, dataset in (stages or {}).items():
        require_choice("A key of stages", stage, STAGE_NAMES)
        known_name = find_name("dataset", dataset, datasets)
        if known_name in chosen.values():
            raise SparkEvalError(f"stages names the dataset {dataset!r} twice. Give each stage its own.")
        chosen[stage] = known_name
    free = [dataset for dataset in datasets if dataset not in chosen.values()]
    for stage in (stage for stage in STAGE_NAMES if stage not in chosen):
        named = [d for d in free if d.lower() == stage] or [d for d in free if stage_of(d) == stage]
        if len(named) > 1:
            raise SparkEvalError(
                f"Any of {listing(named)} could be the {stage} set. Say which: stages={ {stage: named[0]} }."
            )
        if named:
            chosen[stage] = named[0]
    return {stage: chosen[stage] for stage in STAGE_NAMES if stage in chosen}
