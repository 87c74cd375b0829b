"""tune_threshold()."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.core.errors import SparkEvalError, warn
from spark_eval.core.fingerprints import require_same_rows
from spark_eval.core.frames import spark_frame
from spark_eval.core.names import one_of
from spark_eval.core.progress import stage
from spark_eval.core.values import same
from spark_eval.core.worker_code import ship_by_value
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.thresholds import search
from spark_eval.decisions.thresholds.goal import Goal, make_goal, request_for
from spark_eval.decisions.thresholds.limits import Setup, group_name, set_up
from spark_eval.decisions.thresholds.result import TUNING, Tuning, TuningSettings
from spark_eval.engine.blocks import Arrays, from_bytes
from spark_eval.engine.sorted_pass import fingerprint, visit_blocks
from spark_eval.evaluation.evaluate import evaluation_of
from spark_eval.evaluation.models import model_named
from spark_eval.evaluation.ranked import sorted_input
from spark_eval.evaluation.request import Spec
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.study import Study, run_study

ThresholdOutcome = tuple[float | None, str | None]
"""A threshold, or None and the reason."""


def tune_threshold(
    df: DataFrame,
    *,
    maximize: str | None = None,
    minimize: str | None = None,
    subject_to: str | Sequence[str] | None = None,
    dataset: Any = None,
    min_support: int = 0,
    **keywords: Any,
) -> Tuning:
    """For each model, the threshold that is best on one metric subject to constraints.

    Every distinct score is tried, and of equally good thresholds the highest wins. Constraints and
    `min_support` are those of `select`; the other keywords are those of `evaluate`. Where a constraint
    names the baseline, that model keeps the threshold it has, and the others are tuned against it.
    """
    goal, df = make_goal(maximize, minimize, subject_to, min_support), spark_frame(df)
    request = request_for(goal, Spec.from_keywords({"task": "binary", **keywords}))
    # The first pass only finds the slices and checks the rows, so it goes without intervals and curves.
    study = run_study(df, replace(request, confidence=None, correction=None, curves=False), more_passes=True)
    name = one_of("dataset", dataset, study.groups.datasets)
    if name.lower() == "test":
        warn(
            "Tuning on the test set makes its numbers too good. Tune on dev, and keep test for the last look."
        )
    tuned = _models_to_tune(study, goal)
    setup = set_up(study, goal, study.groups.datasets.index(name))
    outcomes = _search(study, setup, goal, tuned, name)

    models = study.plan.models
    thresholds = {
        model.name: outcomes[i][0] if i in outcomes else model.threshold
        for i, model in enumerate(models)
        if i in outcomes or model.threshold is not None or not model.decides
    }
    final = run_study(df, replace(request, threshold=thresholds), more_passes=True, keys_checked=True)
    require_same_rows(fingerprint(study.rows, study.cells), fingerprint(final.rows, final.cells))
    evaluation = evaluation_of(final)
    table = _table(evaluation, goal, name, {models[i].name: outcome for i, outcome in outcomes.items()})
    settings = TuningSettings(
        goal.objective,
        "maximize" if goal.maximize else "minimize",
        name,
        [constraint.text for constraint in goal.constraints],
        goal.min_support,
    )
    notes = setup.notes + _replaced_thresholds(request, [models[i].name for i in tuned], evaluation)
    return Tuning(settings, thresholds, {"tuning": table}, notes, evaluation.spark, evaluation)


def _models_to_tune(study: Study, goal: Goal) -> list[int]:
    models, baseline = study.plan.models, study.plan.baseline
    keeps = baseline is not None and (goal.needs_baseline or models[baseline].score is None)
    tuned = [index for index in range(len(models)) if not (keeps and index == baseline)]
    for model in (models[index] for index in tuned):
        if model.score is None:
            raise SparkEvalError(
                f"Model {model.name!r} has only hard predictions, so it has no threshold to tune. "
                "Give its scores with scores=."
            )
    if not tuned:
        raise SparkEvalError(
            "The only model is the baseline, which keeps its threshold here. Add a model to tune."
        )
    return tuned


def _search(
    study: Study, setup: Setup, goal: Goal, tuned: list[int], dataset: str
) -> dict[int, ThresholdOutcome]:
    if setup.unprovable:
        return dict.fromkeys(tuned, (None, setup.unprovable))
    stage("Searching thresholds")
    source, _ = sorted_input(study, tuned, setup.weights, setup.slicings)
    ship_by_value(search.__name__, Constraint.__module__, SparkEvalError.__module__, "spark_eval.metrics")
    kept = visit_blocks(replace(source, dataset=dataset), partial(search.visit, setup.search))
    return {model: _outcome(study, setup, goal, parts) for model, parts in zip(tuned, kept, strict=True)}


def _outcome(study: Study, setup: Setup, goal: Goal, parts: list[Arrays]) -> ThresholdOutcome:
    feasible = np.array([part["best"] for part in parts if "best" in part])
    if len(feasible):
        thresholds, gains = feasible.T
        return float(thresholds[same(gains, gains.max())].max()), None
    closest = min((part["closest"] for part in parts), key=lambda found: (round(found[1], 9), -found[0]))
    threshold, _, index, group, value = closest.tolist()
    if index < 0:
        return None, f"{goal.objective} is undefined at every threshold that meets the constraints."
    limit = setup.search.limits[int(index)]
    constraint = limit.constraint
    bound = float(constraint.bound(from_bytes(limit.by_group)["baseline"][int(group)]))
    found = "undefined" if np.isnan(value) else f"{value:.6g}"
    where = f" for {group_name(study, int(group))}" if constraint.columns else ""
    needed = (
        "the baseline's is undefined" if np.isnan(bound) else f"it must be {constraint.operator} {bound:.6g}"
    )
    return None, (
        f"No threshold meets {'all constraints' if len(goal.constraints) > 1 else repr(constraint.text)}. "
        f"The closest is {threshold:.6g}, where {constraint.metric} is {found}{where} and {needed}."
    )


def _table(evaluation: Evaluation, goal: Goal, dataset: str, outcomes: Mapping[str, ThresholdOutcome]) -> Any:
    rows = []
    for model in evaluation.settings.models:
        kept = (
            evaluation.settings.thresholds.get(model),
            "The baseline keeps the decisions that it makes today.",
        )
        threshold, reason = outcomes.get(model, kept)
        rows += [
            {
                "model": model,
                "threshold": threshold,
                "feasible": model not in outcomes or threshold is not None,
            }
            | {"metric": metric, "value": evaluation.value(metric, model, dataset), "reason": reason}
            for metric in dict.fromkeys([*goal.metrics, *evaluation.settings.directions])
        ]
    return TUNING.from_rows(rows)


def _replaced_thresholds(request: Spec, tuned: list[str], evaluation: Evaluation) -> list[str]:
    given = tuned if request.threshold is not None else []
    if isinstance(request.threshold, Mapping):
        given = [model_named(name, evaluation.settings.models, "threshold") for name in request.threshold]
    return [
        f"The tuned threshold of {name!r} replaces the one that was given." for name in given if name in tuned
    ]
