"""From a study to the tables of its evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.core.values import object_array
from spark_eval.evaluation import comparing
from spark_eval.evaluation.estimates import Estimator, Evidence
from spark_eval.evaluation.ranked import Ranked
from spark_eval.evaluation.study import Study
from spark_eval.evaluation.tables import COMPARISON, CONFUSION, METRICS, REPLICATES, slice_name
from spark_eval.evaluation.wanted import WantedMetric
from spark_eval.intervals.estimate import Estimate
from spark_eval.intervals.paired import holm, least_disagreements
from spark_eval.metrics.statistics import Array, Counts

Columns = dict[str, Array]


@dataclass(frozen=True)
class Places:
    """The columns that say where a row of a table belongs, by model and by group."""

    models: Array
    groups: Columns

    @classmethod
    def of(cls, study: Study) -> Places:
        groups = study.groups
        columns = object_array([tuple(c.name for c in slicing) for slicing in study.rows.slicings])[
            groups.slicing
        ]
        return cls(
            object_array([model.name for model in study.plan.models]),
            {
                "dataset": object_array(groups.datasets)[groups.dataset],
                "slice": object_array(list(map(slice_name, columns, groups.values))),
                "slice_columns": columns,
                "slice_values": groups.values,
            },
        )

    def at(self, models: Array, groups: Array) -> Columns:
        return {"model": self.models[models]} | {name: values[groups] for name, values in self.groups.items()}


def metric_tables(study: Study, ranked: Ranked | None, places: Places) -> dict[str, pd.DataFrame]:
    plan = study.plan
    estimators = [Estimator(study, ranked, model) for model in range(len(plan.models))]
    blocks, names, classes, replicates = [], [], [], []
    for metric in plan.metrics:
        estimates, evidence = zip(*(estimator.estimate(metric) for estimator in estimators), strict=True)
        per_class = study.classes and plan.rows.task == "multiclass" and metric.definition.needs is Counts
        own: list[Any] = study.classes.texts if study.classes and per_class else [None]
        block = {name: np.stack([getattr(e, name) for e in estimates]) for name in _OF_ESTIMATES}
        blocks.append(block | _comparison(study, metric, block["value"], estimates, evidence))
        names += [metric.definition.name] * len(own)
        classes += own
        replicates += _replicate_rows(study, metric, own, estimates, evidence)

    values = {
        name: np.concatenate([block.pop(name) for block in blocks], axis=2).ravel()
        for name in list(blocks[0])
    }
    model, group, column = (
        index.ravel() for index in np.indices((len(estimators), len(study.groups), len(names)))
    )
    shared = places.at(model, group) | {
        "metric": object_array(names)[column],
        "class": object_array(classes)[column],
    }
    shared |= {"value": values["value"]}
    rows = np.stack([estimator.rows() for estimator in estimators])[model, group]
    baseline = np.full(
        len(model), None if plan.baseline is None else plan.models[plan.baseline].name, dtype=object
    )
    paired = {name.removeprefix("paired_"): values[name] for name in values if name.startswith("paired_")}
    return {
        "metrics": METRICS.from_columns(shared | values | {"rows": rows}),
        "comparison": COMPARISON.from_columns(shared | paired | {"baseline": baseline}),
        "replicates": REPLICATES.from_rows(replicates),
    }


_OF_ESTIMATES = ("value", "lower", "upper", "support", "note")


def _comparison(
    study: Study,
    metric: WantedMetric,
    values: Array,
    estimates: tuple[Estimate, ...],
    evidence: tuple[Evidence | None, ...],
) -> Columns:
    plan, confidence = study.plan, study.plan.request.confidence
    difference = values - (np.nan if plan.baseline is None else values[plan.baseline])
    tests = np.full((3, *values.shape), np.nan)
    notes = np.where(np.isnan(values), np.stack([estimate.note for estimate in estimates]), None)  # type: ignore[call-overload]
    if plan.baseline is not None:
        notes[np.isnan(difference) & ~np.isnan(values)] = "the metric is undefined for the baseline"
    for model, (own, proof) in enumerate(zip(estimates, evidence, strict=True)):
        if confidence is None or plan.baseline in (None, model):
            continue
        base, base_proof, defined = (
            estimates[plan.baseline],
            evidence[plan.baseline],
            ~np.isnan(difference[model]),
        )
        if proof is None or base_proof is None or not plan.pairs_rows:
            notes[model, defined] = comparing.NO_TEST if plan.pairs_rows else comparing.NEEDS_KEY
            continue
        disagreements = proof.from_baseline
        if disagreements is None:
            disagreements = least_disagreements(proof.tallies, base_proof.tallies, proof.count_rows)
        replicates = np.asarray(own.replicates), np.asarray(base.replicates)
        tests[:, model], reasons = comparing.paired(difference[model], *replicates, disagreements, confidence)
        notes[model, defined] = reasons[defined]
    if plan.request.correction:
        for dataset in range(len(study.groups.datasets)):
            family = study.groups.dataset == dataset
            tests[2][:, family] = holm(tests[2][:, family])
    columns = {
        "rank": comparing.ranks(values, metric.definition.direction),
        "difference": difference,
        "note": notes,
    }
    columns |= dict(zip(("lower", "upper", "p_value"), tests, strict=True))
    return {f"paired_{name}": column for name, column in columns.items()}


def _replicate_rows(
    study: Study,
    metric: WantedMetric,
    classes: list[Any],
    estimates: tuple[Estimate, ...],
    evidence: tuple[Evidence | None, ...],
) -> list[dict[str, Any]]:
    return [
        {
            "model": model.name,
            "dataset": dataset,
            "metric": metric.definition.name,
            "class": class_,
            "value": own.value[group, place],
            "replicates": own.replicates[group, place].tolist(),
            "tallies": proof.tallies[group, place].tolist() if study.plan.pairs_rows else [],
            "tallies_count_rows": proof.count_rows,
        }
        for model, own, proof in zip(study.plan.models, estimates, evidence, strict=True)
        if proof is not None and own.replicates is not None
        for dataset, group in zip(study.groups.datasets, study.groups.overall, strict=True)
        for place, class_ in enumerate(classes)
    ]


def confusion_table(study: Study, places: Places) -> pd.DataFrame:
    deciding = [index for index, model in enumerate(study.plan.models) if model.decides]
    if study.classes is None or not deciding:
        return CONFUSION.from_rows()
    found = [study.rollups[model].confusion(study.plan.weight) for model in deciding]
    group, actual, predicted, count, weight = (np.concatenate(column) for column in zip(*found, strict=True))
    texts = object_array(study.classes.texts)
    return CONFUSION.from_columns(
        places.at(np.repeat(deciding, [len(cells[0]) for cells in found]), group)
        | {"actual": texts[actual], "predicted": texts[predicted], "count": count, "weight": weight}
    )
