"""The tables that have a row per model, group and metric: metrics, comparison and replicates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.core.values import object_array
from spark_eval.engine.metric_choice import ChosenMetric
from spark_eval.engine.result_size import classes_measured
from spark_eval.evaluation.comparing import NEEDS_KEY, NO_TEST, paired
from spark_eval.evaluation.estimator import Disagreement, Estimator
from spark_eval.evaluation.places import Columns, Places
from spark_eval.evaluation.tables import COMPARISON, METRICS, REPLICATES
from spark_eval.intervals.estimate import Estimate
from spark_eval.intervals.paired import holm, least_disagreements
from spark_eval.metrics.directions import merit, rank_by_merit
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.data import Statistics
from spark_eval.statistics.groups import Groups
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import ROWS

_OF_ESTIMATES = ("value", "lower", "upper", "support", "note")


@dataclass(frozen=True)
class Estimates:
    """One metric's estimates and disagreements, by model."""

    metric: ChosenMetric
    classes: Sequence[str | None]
    found: dict[str, Estimate]
    disagreements: dict[str, Disagreement | None]

    @classmethod
    def of(
        cls, metric: ChosenMetric, classes: Sequence[str | None], estimators: Mapping[str, Estimator]
    ) -> Estimates:
        estimates = cls(metric, classes if metric.definition.needs.per_class else [None], {}, {})
        for model, estimator in estimators.items():
            estimates.found[model], estimates.disagreements[model] = estimator.estimate(metric)
        return estimates

    def stacked(self, name: str) -> Array:
        """A field of the estimates, by model, group and class."""
        return np.stack([getattr(own, name) for own in self.found.values()])


def metric_tables(
    statistics: Statistics,
    metrics: Sequence[ChosenMetric],
    estimators: Mapping[str, Estimator],
    groups: Groups,
    places: Places,
) -> dict[str, pd.DataFrame]:
    manifest, all_classes = statistics.manifest, classes_measured(statistics)
    measured, compared, names = [], [], []
    classes: list[str | None] = []
    replicates: list[dict[str, Any]] = []
    for metric in metrics:  # One at a time, since replicates are large.
        estimates = Estimates.of(metric, all_classes, estimators)
        measured.append({name: estimates.stacked(name) for name in _OF_ESTIMATES})
        compared.append(_comparison(estimates, manifest, groups))
        replicates += _replicate_rows(estimates, manifest, groups)
        names += [metric.name for _ in estimates.classes]
        classes += estimates.classes

    model, group, entry = (index.ravel() for index in np.indices((len(estimators), len(groups), len(names))))
    values = _side_by_side(measured)
    shared = places.at(model, group)
    shared |= {
        "metric": object_array(names)[entry],
        "class": object_array(classes)[entry],
        "value": values["value"],
    }
    rows = np.stack([estimator.rollup.total(ROWS).sum(axis=1) for estimator in estimators.values()])
    baseline = np.full(len(model), manifest.baseline, dtype=object)
    return {
        "metrics": METRICS.from_columns(shared | values | {"rows": rows[model, group]}),
        "comparison": COMPARISON.from_columns(shared | _side_by_side(compared) | {"baseline": baseline}),
        "replicates": REPLICATES.from_rows(replicates),
    }


def _side_by_side(by_metric: list[Columns]) -> Columns:
    """Flat columns, in order of model, group, metric and class. It empties its input as it goes."""
    return {
        name: np.concatenate([columns.pop(name) for columns in by_metric], axis=2).ravel()
        for name in list(by_metric[0])
    }


def _comparison(estimates: Estimates, manifest: Manifest, groups: Groups) -> Columns:
    values, baseline = estimates.stacked("value"), manifest.baseline
    notes = estimates.stacked("note")
    notes[~np.isnan(values)] = None
    difference = values - (np.nan if baseline is None else estimates.found[baseline].value)
    tests = np.full((3, *values.shape), np.nan)
    if baseline is not None:
        notes[np.isnan(difference) & ~np.isnan(values)] = "the metric is undefined for the baseline"
        for position, model in enumerate(estimates.found):
            if manifest.confidence is not None and model != baseline:
                tests[:, position], reasons = _paired_test(estimates, model, baseline, manifest)
                notes[position] = np.where(np.isnan(difference[position]), notes[position], reasons)
    lower, upper, p_value = tests
    if manifest.correction:
        for dataset in range(len(groups.datasets)):
            family = groups.dataset == dataset
            p_value[:, family] = holm(p_value[:, family])
    return {
        "rank": rank_by_merit(merit(values, estimates.metric.definition.direction)),
        "difference": difference,
        "lower": lower,
        "upper": upper,
        "p_value": p_value,
        "note": notes,
    }


def _paired_test(estimates: Estimates, model: str, baseline: str, manifest: Manifest) -> tuple[Any, Any]:
    """As `paired` gives it, or NaN and the one reason why there is no test at all."""
    own, other = estimates.disagreements[model], estimates.disagreements[baseline]
    if not manifest.pairs_rows:
        return np.nan, NEEDS_KEY
    if own is None or other is None or manifest.confidence is None:
        return np.nan, NO_TEST
    rows = own.from_baseline
    if rows is None:
        rows = least_disagreements(own.tallies, other.tallies, own.count_rows)
    ours, theirs = estimates.found[model], estimates.found[baseline]
    replicates = np.asarray(ours.replicates), np.asarray(theirs.replicates)
    return paired(ours.value - theirs.value, *replicates, rows, manifest.confidence)


def _replicate_rows(estimates: Estimates, manifest: Manifest, groups: Groups) -> Iterator[dict[str, Any]]:
    for model, found in estimates.found.items():
        disagreement = estimates.disagreements[model]
        if disagreement is None or found.replicates is None:
            continue
        for dataset, group in zip(groups.datasets, groups.overall, strict=True):
            for position, class_ in enumerate(estimates.classes):
                yield {
                    "model": model,
                    "dataset": dataset,
                    "metric": estimates.metric.name,
                    "class": class_,
                    "value": found.value[group, position],
                    "replicates": found.replicates[group, position].tolist(),
                    "tallies": disagreement.tallies[group, position].tolist() if manifest.pairs_rows else [],
                    "tallies_count_rows": disagreement.count_rows,
                }
