"""The main pass, run and checked. Tables, curves and threshold searches all start from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.limits import MOST_VALUES
from spark_eval.core.progress import stage
from spark_eval.engine import measures
from spark_eval.engine.cells import Cells, aggregate
from spark_eval.engine.groups import Groups, find_groups
from spark_eval.engine.rollup import Rollup, place
from spark_eval.engine.rows import Rows
from spark_eval.evaluation import faults
from spark_eval.evaluation.days import Days, days_of
from spark_eval.evaluation.identity import require_unique_keys
from spark_eval.evaluation.per_row import with_custom_terms
from spark_eval.evaluation.plan import Plan, make_plan
from spark_eval.evaluation.request import Spec
from spark_eval.evaluation.seen_classes import OTHER_CLASS, VECTOR_SIZE, SeenClasses, seen_classes
from spark_eval.metrics.statistics import Counts, Ranks

DIFFERENT_PREDICTIONS = measures.count_of("{prediction_differs}")
DIFFERENT_SCORES = measures.count_of("{score_differs}")


@dataclass(frozen=True)
class Study:
    plan: Plan
    rows: Rows  # the sound ones
    cells: Cells
    groups: Groups
    rollups: list[Rollup]  # one per model
    classes: SeenClasses | None
    days: list[Days]  # one per dataset
    dropped: dict[str, int]

    @property
    def class_count(self) -> int:
        """How many values a per-class metric has."""
        return len(self.classes.values) if self.classes and self.rows.task == "multiclass" else 1


def run_study(df: DataFrame, request: Spec, more_passes: bool = False, keys_checked: bool = False) -> Study:
    """`more_passes` says that the caller will read the rows again, as ranking metrics and curves do."""
    plan = make_plan(df, request)
    rows = _with_disagreements(plan, with_custom_terms(plan))
    more_passes = (
        more_passes or bool(request.curves) or any(m.definition.needs is Ranks for m in plan.metrics)
    )
    if request.keys and not keys_checked:
        stage("Checking the keys")
        require_unique_keys(df, request)
    stage("Counting")
    cells = aggregate(rows, _templates(plan, more_passes), with_hashes=more_passes)
    dropped = faults.settle(rows, cells, plan.checks)
    cells = cells.where(cells.key("fault") == 0)
    classes = seen_classes(plan, rows, cells, plan.classifiers) if plan.classifiers else None
    groups = find_groups(rows, cells)
    rollups = [
        Rollup(cells, model, placement, classes.of_cells if classes else None)
        for model, placement in enumerate(place(cells, groups, len(plan.models), rows.buckets))
    ]
    spans = _spans(rollups, groups) if request.time is not None else None
    sound = replace(rows, df=rows.df.where("fault = 0")) if dropped else rows
    study = Study(
        plan, sound, cells, groups, rollups, classes, days_of(request, groups.datasets, spans), dropped
    )
    _require_few_values(study)
    return study


def _with_disagreements(plan: Plan, rows: Rows) -> Rows:
    """Side by side, the rows on which a model differs from the baseline can be counted exactly."""
    if plan.baseline is None or rows.long or rows.buckets == 1:
        return rows
    baseline = rows.fields[plan.baseline]
    decision = "flagged" if rows.task == "binary" else "predicted"
    fields = [dict(own) for own in rows.fields]
    for own in fields[: plan.baseline] + fields[plan.baseline + 1 :]:
        own["prediction_differs"] = f"({own[decision]} != {baseline[decision]})"
        if "score" in own and "score" in baseline:
            own["score_differs"] = f"({own['score']} != {baseline['score']})"
    return replace(rows, fields=fields)


def _templates(plan: Plan, more_passes: bool) -> list[str]:
    """A template is left out for a model that lacks one of its fields."""
    request, rows = plan.request, plan.rows
    weights = list(dict.fromkeys([None, plan.weight, *(metric.weight for metric in plan.metrics)]))
    weights += [measures.squared(weight) for weight in weights if rows.buckets > 1]
    templates = [measures.total(weight) for weight in weights]
    if rows.task == "binary":
        templates += [template for weight in weights for template in measures.decisions(weight)] + OTHER_CLASS
    for metric in plan.metrics:
        templates += [t for term in metric.definition.terms for t in measures.of_term(term, metric.weight)]
    templates += [*VECTOR_SIZE, DIFFERENT_PREDICTIONS, DIFFERENT_SCORES]
    templates += [measures.FINGERPRINT] * more_passes
    templates += [measures.FIRST_TIME, measures.LAST_TIME] * (request.time is not None)
    templates += [measures.CLUSTER_BITS] * (bool(request.clusters) and rows.buckets > 1)
    return templates + [faults.DISTINCT_KEYS] * (rows.long and bool(request.keys))


def _spans(rollups: list[Rollup], groups: Groups) -> np.ndarray:
    first, last = zip(*(r.extremes(measures.FIRST_TIME, measures.LAST_TIME) for r in rollups), strict=True)
    return np.column_stack([np.min(first, axis=0), np.max(last, axis=0)])[groups.overall]


def _require_few_values(study: Study) -> None:
    plan, slices, classes = study.plan, len(study.groups), study.class_count
    per_slice = sum(classes if metric.definition.needs is Counts else 1 for metric in plan.metrics)
    if len(plan.models) * slices * per_slice > MOST_VALUES:
        raise SparkEvalError(
            f"{len(plan.models):,} models, {slices:,} slices and {per_slice:,} values for each are more "
            f"than the {MOST_VALUES:,} values that a result may hold. Ask for fewer at a time."
        )
    buckets = study.rows.buckets
    if slices * classes * buckets > MOST_VALUES:
        raise SparkEvalError(
            f"{slices:,} slices, {classes:,} classes and {buckets} buckets for intervals are more than "
            f"{MOST_VALUES:,} counts. Ask for fewer slices, or leave out confidence."
        )
