"""The sorted pass of an evaluation: ranking metrics, and the points of a classifier's curves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from spark_eval.core.progress import stage
from spark_eval.core.worker_code import ship_by_value
from spark_eval.engine import ranks
from spark_eval.engine.blocks import Arrays, ScoreList
from spark_eval.engine.measures import Weight
from spark_eval.engine.sorted_pass import SortedInput, fingerprint, visit_blocks
from spark_eval.evaluation.class_space import array_of
from spark_eval.evaluation.study import Study
from spark_eval.intervals.estimate import SortedStatistic
from spark_eval.metrics.statistics import Ranks

_FIELDS = {"roc_auc_macro": "roc_auc", "median_absolute_error": "median"}


@dataclass(frozen=True)
class Ranked:
    weights: list[Weight]
    tables: dict[int, dict[int, Arrays]]  # by model, then by class; 0 where there is one list of scores


def sorted_input(
    study: Study, models: Sequence[int], weights: Sequence[Weight], slicings: Sequence[int]
) -> tuple[SortedInput, list[tuple[int, int]]]:
    """What to sort, and the model and class of each lane."""
    rows, classifiers = study.rows, study.plan.classifiers
    field, template = ("residual", "abs({})") if rows.task == "regression" else ("score", "{}")
    target = rows.fields[0].get("is_positive", "1")
    scores, lanes, owners = {}, [], []
    for model in models:
        column = "score" if rows.long else f"score_{model}"
        scores[column] = template.format(rows.of_own_model(field) if rows.long else rows.fields[model][field])
        entries: dict[int, int | None] = {1: None}
        if rows.task == "multiclass":
            assert classifiers is not None and study.classes is not None  # noqa: PT018
            order, values = classifiers.classes_of(study.plan.models[model]), study.classes.values
            target = f"int(array_position({array_of(values)}, label)) - 1"
            true = np.unique(study.classes.of_cells.actual[study.rollups[model].placement.cells]).tolist()
            entries = {k: order.index(values[k]) if order else int(values[k]) for k in true}
        lanes += [ScoreList(column, k, entry, model if rows.long else None) for k, entry in entries.items()]
        owners += [(model, k if rows.task == "multiclass" else 0) for k in entries]
    return SortedInput(rows, study.cells, study.groups, lanes, scores, target, weights, slicings), owners


def rank_rows(study: Study) -> Ranked | None:
    plan, rows = study.plan, study.rows
    metrics = [metric for metric in plan.metrics if metric.definition.needs is Ranks]
    models = [i for i, model in enumerate(plan.models) if model.score or rows.task == "regression"]
    curves = plan.request.curves if rows.task != "regression" else False
    if not models or not (metrics or curves):
        return None
    stage("Sorting scores")
    weights = list(dict.fromkeys([metric.weight for metric in metrics] + [plan.weight] * bool(curves)))
    slicings = range(len(rows.slicings) if metrics or curves == "slices" else 1)
    buckets = rows.buckets if any(metric.definition.interval for metric in metrics) else 1
    wanted = ranks.Wanted(
        frozenset(_FIELDS.get(m.definition.name, m.definition.name) for m in metrics),
        rows=fingerprint(rows, study.cells)[0],
        buckets=buckets,
        curve_slicings=len(slicings) if curves == "slices" else int(curves),
        curve_weighting=weights.index(plan.weight) if curves else 0,
    )
    source, owners = sorted_input(study, models, weights, slicings)
    ship_by_value(ranks.__name__, "spark_eval.metrics")
    merge = partial(ranks.with_jackknife, buckets) if buckets > 1 else None
    tables: dict[int, dict[int, Arrays]] = {model: {} for model in models}
    kept = visit_blocks(source, partial(ranks.visit, wanted), merge)
    for (model, class_), parts in zip(owners, kept, strict=True):
        tables[model][class_] = ranks.joined(parts)
    return Ranked(weights, tables)


def ranks_of(study: Study, ranked: Ranked, model: int, weight: Weight) -> SortedStatistic:
    shape = (len(study.groups), study.rows.buckets, study.class_count)
    return SortedStatistic(*ranks.finished(ranked.tables[model], ranked.weights.index(weight), shape))
