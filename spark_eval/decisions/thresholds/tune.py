"""tune_threshold(): each model's best threshold on one metric, subject to constraints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.arguments import one_of, require_flag
from spark_eval.base.errors import SparkEvalError, warn
from spark_eval.base.stages import TEST, stage_of
from spark_eval.base.values import is_close
from spark_eval.decisions.checks import CheckRules
from spark_eval.decisions.selection.confirmation import later_failures
from spark_eval.decisions.thresholds.confident import search_confidently
from spark_eval.decisions.thresholds.setup import SearchSetup
from spark_eval.decisions.thresholds.tuning import TUNING, Tuning
from spark_eval.engine.main_pass import run_main_pass
from spark_eval.evaluation.evaluate import with_later_passes
from spark_eval.evaluation.goal import Goal, GoalSettings
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.tabulate import tabulate, thresholds_of
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.ranks.ranker import Ranker
from spark_eval.ranks.score_ranges import SortedInput, SortedWork
from spark_eval.spark.columns import Names
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.hashing import require_same_rows
from spark_eval.spark.progress import with_progress
from spark_eval.spec.models import by_model
from spark_eval.spec.spec import (
    ClassLists,
    Costs,
    Curves,
    Flags,
    Invalid,
    Logits,
    Metrics,
    ModelColumns,
    ScoreColumns,
    Slices,
    Spec,
    Thresholds,
)
from spark_eval.statistics.manifest import USUAL_CONFIDENCE
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.task import Task, task_for, task_named
from spark_eval.workers.row_encoding import Arrays
from spark_eval.workers.threshold_search import NearMiss, best_in_block


class ThresholdOutcome(NamedTuple):
    """The result of one model's search."""

    threshold: float | None
    reason: str | None = None  # why there is no threshold
    by_value: float | None = None  # the best objective, if the constraints had to hold only by value


@with_progress
def tune_threshold(
    df: DataFrame,
    *,
    maximize: str | None = None,
    minimize: str | None = None,
    subject_to: str | Sequence[str] | None = None,
    dataset: Any = None,
    min_support: int = 0,
    confident: bool | None = None,
    task: str = "binary",
    label: str = "label",
    predictions: ModelColumns | None = None,
    scores: ScoreColumns | None = None,
    logits: Logits = False,
    lower_is_better: Flags = None,
    model_column: str | None = None,
    key: Names = None,
    truth: DataFrame | None = None,
    unmatched: Literal["error", "intersect"] = "error",
    classes: ClassLists = None,
    positive: Any = None,
    threshold: Thresholds = None,
    metrics: Metrics = None,
    weight: Any = None,
    slices: Slices = None,
    dataset_column: str | None = None,
    baseline: str | None = None,
    confidence: float | None = None,
    cluster: Names = None,
    correction: Literal["holm"] | None = None,
    seed: int = 0,
    days: float | Mapping[Any, float] | None = None,
    time: str | None = None,
    costs: Costs = None,
    invalid: Invalid = "error",
    curves: Curves = False,
) -> Tuning:
    """For each model, the threshold that is best on one metric subject to constraints.

    Of equally good thresholds, the one that flags the fewest rows wins.

    Args:
        df: A Spark or pandas DataFrame.
        maximize, minimize: The objective; give one of them. It must come from the confusion counts.
        subject_to: Constraints on such metrics, written as for `select`.
        dataset: The dataset to tune on, if there are several.
        min_support: Slices with fewer rows (actual positives, for precision, recall and F) are exempt.
        confident: By default, each constraint is met at the bad end of its interval, so that it holds on new
            rows too, and the evaluation has intervals. Their level is `confidence`, or 0.95. A coarse and a
            fine grid of thresholds are tried. False goes by the values, and tries every distinct score.
        baseline: The model in use now. It keeps its threshold if the call gives one, or if a constraint
            names it.
        threshold: That of the baseline. For other models, the tuned one takes its place.
        task, label, predictions, scores, logits, lower_is_better, model_column: The input, as for `evaluate`.
        key, truth, unmatched, classes, positive: As for `evaluate`.
        metrics, weight, slices, dataset_column, days, time, costs, invalid: What is measured, as for
            `evaluate`. The goal's own metrics and slices are added.
        confidence, cluster, correction, seed, curves: As for `evaluate`, at the tuned thresholds.

    Returns:
        A `Tuning`, with the thresholds and the evaluation at them.

    Raises:
        SparkEvalError: For a goal that no threshold can be tuned on, or as `evaluate` does.

    Example:
        >>> goal = {"maximize": "recall", "subject_to": "precision >= 0.9"}
        >>> se.tune_threshold(df, scores="new", **goal).thresholds  # eight rows prove too little
        {'new': None}
        >>> se.tune_threshold(df, scores="new", confident=False, **goal).thresholds
        {'new': 0.6}
    """
    require_tunable(task_named(task))
    spec = Spec.from_arguments(locals())
    custom_names = [metric.name for metric in spec.custom_metrics]
    goal = Goal.of(maximize, minimize, subject_to, dataset, min_support, custom_names)
    confident = confident is None or require_flag(confident, "confident")
    if confident and spec.confidence is None:
        spec = replace(spec, confidence=USUAL_CONFIDENCE)
    return _tune(spark_frame(df), goal, _spec_for(goal, spec), confident)


def _tune(df: DataFrame, goal: Goal, spec: Spec, confident: bool) -> Tuning:
    needs_intervals = confident and bool(goal.constraints)

    first = run_main_pass(df, spec, reads_again=True)
    dataset = one_of("dataset", goal.dataset, first.statistics.datasets)
    if stage_of(dataset) == TEST:
        warn(
            "Tuning on the test set makes its numbers too good. Tune on dev, and keep test for the last look."
        )
    given = by_model(spec.threshold, list(first.statistics.models), "threshold")
    tuned = _models_to_tune(first.statistics, goal, given)
    setup = SearchSetup(first.statistics, first.plan.metrics, goal, dataset)
    setup.require_few_slices(needs_intervals)
    # Ranks and curves do not depend on the threshold, so the scan that searches for it computes them too.
    ranker = Ranker(first)
    outcomes = _search_thresholds(ranker, setup, tuned, dataset, needs_intervals)

    chosen = thresholds_of(first.statistics) | {
        model: outcome.threshold for model, outcome in outcomes.items()
    }
    thresholds = {model: chosen[model] for model in first.statistics.models if model in chosen}
    final = run_main_pass(df, replace(spec, threshold=thresholds), reads_again=True, earlier=first)
    require_same_rows(first.fingerprint, final.fingerprint)
    evaluation = tabulate(with_later_passes(final, ranker), spec.custom_metrics, df.sparkSession)
    of_baseline = outcomes.get(str(evaluation.settings.baseline), ThresholdOutcome(None)).by_value
    by_value = {} if of_baseline is None else {goal.scope.metric: of_baseline}
    evaluation = replace(
        evaluation, settings=replace(evaluation.settings, tuned_on=dataset, baseline_without_margin=by_value)
    )
    basis = evaluation.settings.basis(evaluation.settings.directions)
    settings = GoalSettings(
        goal.objective, goal.sense, dataset, goal.subject_to, goal.min_support, needs_intervals, basis
    )
    table = _table(evaluation, goal, dataset, outcomes)
    notes = setup.notes + [
        f"The tuned threshold of {name!r} replaces the one that was given." for name in given if name in tuned
    ]
    rules = CheckRules(evaluation.settings.baseline, goal.min_support, confident)
    feasible = [model for model in tuned if thresholds[model] is not None]
    failures = later_failures(evaluation, feasible, goal.constraints, rules, dataset)
    return Tuning(settings, thresholds, {"tuning": table}, notes, failures, evaluation, evaluation.spark)


def _models_to_tune(statistics: Statistics, goal: Goal, given: Mapping[str, Any]) -> list[str]:
    """All but a baseline whose threshold is fixed: that is the model in production, to be beaten as it is."""
    tuned = []
    for name, model in statistics.models.items():
        has_scores = model.settings.has_scores
        is_fixed = goal.names_baseline or given.get(name) is not None or not has_scores
        if name == statistics.manifest.baseline and is_fixed:
            continue
        if not has_scores:
            raise SparkEvalError(
                f"Model {name!r} has only hard predictions, so it has no threshold to tune. "
                "Give its scores with scores=."
            )
        tuned.append(name)
    if not tuned:
        raise SparkEvalError(
            "The only model is the baseline, which keeps its threshold here. Add a model to tune."
        )
    return tuned


def _search_thresholds(
    ranker: Ranker, setup: SearchSetup, tuned: list[str], dataset: str, confident: bool
) -> dict[str, ThresholdOutcome]:
    if setup.unprovable:
        return dict.fromkeys(tuned, ThresholdOutcome(None, setup.unprovable))
    if confident:
        searches = search_confidently(ranker, setup, tuned, dataset)
        return {model: _outcome(setup, model, parts, confident) for model, parts in searches.items()}
    source = SortedInput.of(ranker.main, tuned, setup.weights, setup.slicings, "score")
    work = SortedWork(replace(source, dataset=dataset), partial(best_in_block, setup.search))
    (kept,) = ranker.run_with("Searching thresholds", work)
    return {
        model: _outcome(setup, model, list(parts), confident)
        for model, parts in zip(tuned, kept, strict=True)
    }


def _outcome(setup: SearchSetup, model: str, parts: list[Arrays], confident: bool) -> ThresholdOutcome:
    """Combine the best thresholds of the parts, which are blocks of scores or, in a confident
    search, grids.
    """
    if not parts:
        return ThresholdOutcome(None, "The model has no rows in this dataset.")
    by_value = max((float(part["by_value"][0]) for part in parts if "by_value" in part), default=None)
    by_value = by_value if by_value is None or setup.search.maximize else -by_value
    as_given = setup.estimators[model].rollup.model.settings.as_given
    feasible = np.array([part["best"] for part in parts if "best" in part])
    if len(feasible):
        thresholds, gains = feasible.T
        return ThresholdOutcome(
            as_given(float(thresholds[is_close(gains, gains.max())].max())), by_value=by_value
        )
    misses = [NearMiss(*part["closest"].tolist()) for part in parts]
    closest = min(misses, key=lambda miss: (round(miss.shortfall, 9), -miss.threshold))
    closest = closest._replace(threshold=as_given(closest.threshold))
    return ThresholdOutcome(None, _why_infeasible(setup, closest, confident), by_value)


def _why_infeasible(setup: SearchSetup, closest: NearMiss, confident: bool) -> str:
    """The sentences on why no threshold meets the constraints, and which came closest."""
    if closest.constraint < 0:
        return f"{setup.goal.objective} is undefined at every threshold that meets the constraints."
    constraint = setup.search.constraints[int(closest.constraint)].constraint.side_nearest(closest.value)
    bound = closest.bound
    unmet = "all constraints" if len(setup.goal.constraints) > 1 else repr(constraint.text)
    value_text = "undefined" if np.isnan(closest.value) else f"{closest.value:.6g}"
    if confident and not np.isnan(closest.value):
        end = "lower" if constraint.is_floor else "upper"
        value_text += (
            " (with no interval)" if np.isnan(closest.bad_end) else f" ({end} bound {closest.bad_end:.6g})"
        )
    is_slice = constraint.scope.columns and constraint.spread is None
    where = f" for {setup.group_name(int(closest.group))}" if is_slice else ""
    needed = f"it must be {constraint.operator} {bound:.6g}"
    if np.isnan(bound):
        needed = (
            "the baseline's is undefined" if constraint.against_baseline else "the overall one is undefined"
        )
    is_met_by_value = confident and not constraint.is_relative and constraint.holds(closest.value)
    return (
        f"No threshold {'surely ' if confident else ''}meets {unmet}. "
        f"The closest is {closest.threshold:.6g}, where {constraint.subject} is {value_text}{where} and "
        f"{needed}."
        + " More rows would narrow the interval; confident=False goes by the value."
        * bool(is_met_by_value)
    )


def _table(
    evaluation: Evaluation, goal: Goal, dataset: str, outcomes: Mapping[str, ThresholdOutcome]
) -> pd.DataFrame:
    rows, settings = [], evaluation.settings
    for model in settings.models:
        kept = ThresholdOutcome(
            settings.thresholds.get(model), "The baseline keeps the decisions that it makes today."
        )
        threshold, reason, _ = outcomes.get(model, kept)
        feasible = model not in outcomes or threshold is not None
        of_model = {"model": model, "threshold": threshold, "feasible": feasible, "reason": reason}
        for metric in dict.fromkeys([*goal.metrics, *settings.directions]):
            rows.append(of_model | {"metric": metric, "value": evaluation.value(metric, model, dataset)})
    return TUNING.from_rows(rows)


def require_tunable(task: Task) -> None:
    if not task.has_positive_class:
        each = " For several classes, tune each as a binary task." if "threshold" in task.keywords else ""
        raise SparkEvalError(f"Only a binary task has a threshold to tune, not task={task.name!r}.{each}")


def _spec_for(goal: Goal, spec: Spec) -> Spec:
    """The user's evaluation, plus the metrics and slicings that the goal names.

    It refuses an untunable goal.
    """
    task = task_for(spec)
    require_tunable(task)
    named = {goal.objective: goal.scope} | {
        constraint.text: constraint.scope for constraint in goal.constraints
    }
    for text, scope in named.items():
        if scope.for_each_class or scope.class_ is not None:
            raise SparkEvalError(f"{text!r} names a class, but binary metrics concern the positive one.")
    goal.require_baseline(spec.baseline)
    custom = {metric.name: metric.definition() for metric in spec.custom_metrics}
    definitions = {name: custom.get(name) or _built_in(task, name) for name in goal.metrics}
    for name, definition in definitions.items():
        if not definition.needs.from_counts:
            raise SparkEvalError(
                f"{name} does not come from the confusion counts, so a threshold cannot be tuned on it. "
                "Use it in select, and tune on a metric such as f1, recall or expected_cost."
            )
    goal.direction(definitions[goal.scope.metric].direction)
    metrics = [*spec.metric_entries, *(name for name in goal.metrics if name not in custom)]
    return replace(spec, metrics=metrics, slices=goal.with_slicings(spec.slicings))


def _built_in(task: Task, name: str) -> MetricDefinition:
    try:
        return task.metric(name)
    except SparkEvalError as error:
        raise SparkEvalError(f"{error} A fact such as latency belongs in select, not in tuning.") from None
