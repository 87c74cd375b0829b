"""Builds the tables that have a row per model, group and metric: metrics, comparison, flags and
replicates.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.base.values import object_array, repeated
from spark_eval.engine.metric_choice import ChosenMetric, classes_measured
from spark_eval.evaluation.differences import FEW_DISAGREEMENTS, NEEDS_KEY, NO_TEST, paired_test_with_notes
from spark_eval.evaluation.estimator import Disagreement, Estimator, weight_note
from spark_eval.evaluation.schemas import COMPARISON, FLAGS, METRICS, REPLICATES
from spark_eval.evaluation.slices import Columns, RowLabels
from spark_eval.intervals.estimate import Estimate, add_note
from spark_eval.intervals.jackknife import holm, least_disagreements
from spark_eval.metrics.registry import NEITHER, goodness, rank_by_goodness
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import Groups
from spark_eval.statistics.manifest import Manifest
from spark_eval.statistics.measures import ROWS
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.statistics import Statistics, group_blocks

_OF_ESTIMATES = ("value", "lower", "upper", "support", "note", "heavy_tails", "few_clusters")


@dataclass(frozen=True)
class Estimates:
    """One metric's estimates and disagreements, by model."""

    metric: ChosenMetric
    classes: Sequence[str | None]
    by_model: dict[str, Estimate]
    disagreements: dict[str, Disagreement | None]

    @classmethod
    def of(
        cls, metric: ChosenMetric, classes: Sequence[str | None], estimators: Mapping[str, Estimator]
    ) -> Estimates:
        estimates = cls(metric, _classes_of(metric, classes), {}, {})
        for model, estimator in estimators.items():
            estimates.by_model[model], estimates.disagreements[model] = estimator.estimate(metric)
        return estimates

    def stacked(self, name: str) -> Array:
        """One field of the estimates, as an array by model, group and class."""
        return np.stack([getattr(model_estimate, name) for model_estimate in self.by_model.values()])


def metric_tables(
    statistics: Statistics,
    metrics: Sequence[ChosenMetric],
    estimators: Mapping[str, Estimator],
    groups: Groups,
    places: RowLabels,
) -> dict[str, pd.DataFrame]:
    """Estimate every metric, one block of groups at a time so that the arrays stay small."""
    manifest, classes = statistics.manifest, classes_measured(statistics)
    entries = [(metric.name, class_) for metric in metrics for class_ in _classes_of(metric, classes)]
    names, entry_classes = (object_array(list(part)) for part in zip(*entries, strict=True))
    needs_labels = np.isin(names, [metric.name for metric in metrics if metric.definition.needs_labels])
    shape = (len(estimators), len(groups), len(entries))
    measured, compared, flags = (schema.allocate(math.prod(shape)) for schema in (METRICS, COMPARISON, FLAGS))
    replicates: list[dict[str, Any]] = []
    for block in group_blocks(statistics, len(classes) * manifest.buckets + len(entries)):
        of_block = {model: estimator.of_groups(block) for model, estimator in estimators.items()}
        overall = dict(
            zip(groups.datasets, np.flatnonzero(groups.slicing[block] == 0).tolist(), strict=False)
        )
        values, differences, of_overall = _of_block(metrics, classes, of_block, overall, manifest)
        replicates += of_overall
        model, within, entry = (index.ravel() for index in np.indices((shape[0], len(block), shape[2])))
        shared = places.at(model, block[within])
        shared |= {"metric": names[entry], "class": entry_classes[entry], "value": values["value"]}
        rows = np.stack([_rows(estimator.rollup) for estimator in of_block.values()], axis=1)[
            :, model, within
        ]
        baseline = repeated(manifest.baseline, len(model))
        flat_index = np.ravel_multi_index((model, block[within], entry), shape)
        measured.fill(flat_index, shared | values | {"rows": np.where(needs_labels[entry], rows[0], rows[1])})
        compared.fill(flat_index, shared | differences | {"baseline": baseline})
        flags.fill(flat_index, shared | values | differences)
    if manifest.correction:
        _correct(compared.columns["p_value"].reshape(shape), groups, names)
    return {
        "metrics": measured.frame(),
        "comparison": compared.frame(),
        "flags": flags.frame(),
        "replicates": REPLICATES.from_rows(replicates),
    }


def _rows(rollup: Rollup) -> Array:
    """Each group's labelled rows, and all its rows."""
    labelled, whole = rollup.total(ROWS).sum(axis=1), rollup.with_unlabelled()
    return np.stack([labelled, labelled if whole is rollup else whole.total(ROWS).sum(axis=1)])


def _of_block(
    metrics: Sequence[ChosenMetric],
    classes: Sequence[str | None],
    estimators: Mapping[str, Estimator],
    overall: Mapping[str, int],
    manifest: Manifest,
) -> tuple[Columns, Columns, list[dict[str, Any]]]:
    """One block's columns for the tables.

    `overall` has each dataset's overall group, if the block holds those.
    """
    measured, compared = [], []
    replicates: list[dict[str, Any]] = []
    for metric in metrics:  # One at a time, since replicates are large.
        estimates = Estimates.of(metric, classes, estimators)
        measured.append({name: estimates.stacked(name) for name in _OF_ESTIMATES})
        compared.append(_comparison(estimates, manifest))
        replicates += _replicate_rows(estimates, manifest, overall)
    return _side_by_side(measured), _side_by_side(compared), replicates


def _classes_of(metric: ChosenMetric, classes: Sequence[str | None]) -> Sequence[str | None]:
    return classes if metric.definition.needs.per_class else [None]


def _correct(p_values: Array, groups: Groups, metrics: Array) -> None:
    """Holm's correction, in place, of p-values by model, group and metric.

    Each dataset and metric is one family.
    """
    for dataset in _runs(groups.dataset):
        for metric in _runs(metrics):
            p_values[:, dataset, metric] = holm(p_values[:, dataset, metric])


def _runs(values: Array) -> list[slice]:
    """The slices of consecutive equal values."""
    starts = np.flatnonzero(values[1:] != values[:-1]) + 1
    return [slice(*ends) for ends in pairwise([0, *starts, len(values)])]


def _side_by_side(by_metric: list[Columns]) -> Columns:
    """Flatten to columns ordered by model, group, metric and class. It empties its input, to save memory."""
    return {
        name: np.concatenate([columns.pop(name) for columns in by_metric], axis=2).ravel()
        for name in list(by_metric[0])
    }


def _comparison(estimates: Estimates, manifest: Manifest) -> Columns:
    values, baseline = estimates.stacked("value"), manifest.baseline
    notes = estimates.stacked("note")
    notes[~np.isnan(values)] = None
    difference = values - (np.nan if baseline is None else estimates.by_model[baseline].value)
    tests, few_disagreements = np.full((3, *values.shape), np.nan), np.zeros(values.shape, dtype=bool)
    if baseline is not None:
        notes[np.isnan(difference) & ~np.isnan(values)] = "the metric is undefined for the baseline"
        for position, model in enumerate(estimates.by_model):
            if manifest.confidence is not None and model != baseline:
                tests[:, position], reasons = _paired_test(estimates, model, baseline, manifest)
                notes[position] = np.where(np.isnan(difference[position]), notes[position], reasons)
                few_disagreements[position] = reasons == FEW_DISAGREEMENTS
    if note := weight_note(estimates.metric, manifest):
        add_note(notes, ~np.isnan(values), note)
    lower, upper, p_value = tests
    direction = estimates.metric.definition.direction
    return {
        "rank": np.nan * values if direction == NEITHER else rank_by_goodness(goodness(values, direction)),
        "difference": difference,
        "lower": lower,
        "upper": upper,
        "p_value": p_value,
        "few_disagreements": few_disagreements,
        "note": notes,
    }


def _paired_test(estimates: Estimates, model: str, baseline: str, manifest: Manifest) -> tuple[Any, Any]:
    """As from `paired_test_with_notes`, or NaN and the one reason why there is no test at all."""
    of_model, other = estimates.disagreements[model], estimates.disagreements[baseline]
    if not manifest.pairs_rows:
        return np.nan, repeated(NEEDS_KEY, 1)
    if of_model is None or other is None or manifest.confidence is None:
        return np.nan, repeated(NO_TEST, 1)
    rows = of_model.from_baseline
    if rows is None or of_model.is_at_cut:
        least = least_disagreements(of_model.tallies, other.tallies, of_model.count_rows)
        rows = least if rows is None else np.minimum(rows, least)
    ours, theirs = estimates.by_model[model], estimates.by_model[baseline]
    replicates = np.asarray(ours.replicates), np.asarray(theirs.replicates)
    return paired_test_with_notes(ours.value - theirs.value, *replicates, rows, manifest.confidence)


def _replicate_rows(
    estimates: Estimates, manifest: Manifest, overall: Mapping[str, int]
) -> Iterator[dict[str, Any]]:
    for model, by_model in estimates.by_model.items():
        disagreement = estimates.disagreements[model]
        if disagreement is None or by_model.replicates is None:
            continue
        for dataset, group in overall.items():
            for position, class_ in enumerate(estimates.classes):
                yield {
                    "model": model,
                    "dataset": dataset,
                    "metric": estimates.metric.name,
                    "class": class_,
                    "value": by_model.value[group, position],
                    "replicates": by_model.replicates[group, position].tolist(),
                    "tallies": disagreement.tallies[group, position].tolist() if manifest.pairs_rows else [],
                    "tallies_count_rows": disagreement.count_rows,
                }
