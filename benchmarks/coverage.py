"""How often 95% intervals hold the truth, and how often two equally good models are called different.

Simulated rows are added up by bucket here, as Spark would; from there on it is the product's own code.
Run it with `python -m benchmarks.coverage [TRIALS]`. docs/intervals.md has the table.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from spark_eval.evaluation.differences import paired_test_with_notes
from spark_eval.intervals.estimate import Estimate, Population, estimate
from spark_eval.metrics.registry import MetricDefinition, find_metric
from spark_eval.ranks.ranker import finish, request_for
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.manifest import BUCKETS
from spark_eval.statistics.measures import Term
from spark_eval.statistics.metric_input import MetricInput
from spark_eval.statistics.ranks import Cut, CutCounts, Ranks
from spark_eval.statistics.sums import Sums
from spark_eval.workers import rank_sums
from tests.simulations.coverage import (
    AT_CUTS,
    OF_COUNTS,
    SETTINGS,
    TABLES,
    Sample,
    Setting,
    draw,
    row_losses,
    truths,
)
from tests.simulations.sorting import one_block

CONFIDENCE = 0.95
_ROWS_PER_BATCH = 1_000_000


def by_bucket(sample: Sample, values: Array) -> Array:
    slots = np.arange(len(values))[:, None] * BUCKETS + sample.bucket
    return np.bincount(slots.ravel(), values.ravel(), len(values) * BUCKETS).reshape(-1, BUCKETS)


def counts(sample: Sample, model: int, weight: Array) -> Counts:
    y, flagged = sample.label, sample.scores[model] >= 0.5
    cells = (flagged & y, flagged & ~y, ~flagged & y, ~flagged & ~y)
    return Counts(*(by_bucket(sample, weight * cell) for cell in cells))


def sorted_statistic(sample: Sample, model: int, terms: list[Term]) -> Ranks:
    """Through the code that runs in Spark's workers, with each trial as a slice."""
    trials, rows = sample.label.shape
    columns = {"score": sample.scores[model], "label": sample.label, "bucket": sample.bucket}
    columns = {name: values.ravel() for name, values in (columns | {"weight": sample.weight}).items()}
    block = one_block(columns, [np.repeat(np.arange(trials), rows)], trials)
    request = replace(request_for({0: terms}, 1, rows), buckets=BUCKETS)
    parts = rank_sums.summarize_block(request, block).values()
    tables = rank_sums.concatenate_tables([rank_sums.with_jackknife(request, [part]) for part in parts])
    return finish({0: tables}, request, 0, terms, (trials, BUCKETS, 1))


def estimates(sample: Sample, model: int, setting: Setting) -> Iterator[tuple[str, Estimate]]:
    ones, weighted = np.ones(sample.label.shape), counts(sample, model, sample.weight)
    clusters = np.full(len(ones), setting.rows / setting.cluster_size) if setting.cluster_size > 1 else None
    population = Population(
        counts(sample, model, ones), weighted, counts(sample, model, sample.weight**2), clusters
    )
    definitions = [find_metric(name) for name in chain(*TABLES)]
    sorted_terms = [term for one in definitions if one and one.needs.needs_sort for term in one.terms]
    ranks, losses = sorted_statistic(sample, model, sorted_terms), row_losses(sample, model)

    def statistic(definition: MetricDefinition) -> MetricInput:
        if definition.needs is Sums:
            total = by_bucket(sample, sample.weight * losses[definition.name])
            return Sums(weighted.total, {definition.terms[0]: (total,)})
        if definition.terms and isinstance(cut := definition.terms[0], Cut) and definition.needs is CutCounts:
            return CutCounts(ranks, cut, weighted.positives, weighted.negatives)
        return ranks if definition.needs is Ranks else definition.needs.of_binary(weighted, 1 - np.eye(2))

    for definition in filter(None, definitions):
        yield definition.name, estimate(definition, statistic(definition), population, CONFIDENCE)


def disagreements(sample: Sample, name: str) -> Array:
    differ = (sample.scores[0] >= 0.5) != (sample.scores[1] >= 0.5)
    if name in ("accuracy", "precision", "f1", "recall", *OF_COUNTS):
        return (differ & (sample.label | (name not in ("recall", "false_negative_rate")))).sum(
            axis=1, keepdims=True
        )
    return (sample.label | (name not in ("roc_auc", "average_precision", *AT_CUTS))).sum(
        axis=1, keepdims=True
    )


def simulate(setting: Setting, trials: int, seed: int = 0) -> dict[str, tuple[float, float, float]]:
    """By metric: the share of intervals that hold the truth, of false alarms, and of notes on heavy tails."""
    rng = np.random.default_rng(seed)
    truth = truths(setting, rng)
    tallies = {name: np.zeros(4) for name in truth}
    batch = _ROWS_PER_BATCH // setting.rows
    for start in range(0, trials, batch):
        sample = draw(setting, min(batch, trials - start), rng)
        first, second = (dict(estimates(sample, model, setting)) for model in (0, 1))
        for name, own in first.items():
            other = second[name]
            test, _ = paired_test_with_notes(
                own.value - other.value,
                own.replicates,
                other.replicates,
                disagreements(sample, name),
                CONFIDENCE,
            )
            covered = (own.lower <= truth[name]) & (truth[name] <= own.upper)
            alarms, noted = (
                test[2] < 1 - CONFIDENCE,
                own.heavy_tails.ravel(),
            )
            tallies[name] += [covered.sum(), np.isfinite(own.lower).sum(), alarms.sum(), sum(noted)]
    return {
        name: (held / given, alarms / trials, noted / given)
        for name, (held, given, alarms, noted) in tallies.items()
    }


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    found = {name: simulate(setting, trials) for name, setting in SETTINGS.items()}
    for metrics in TABLES:
        print(f"\n| setting | {' | '.join(metrics)} |\n|{'---|' * (len(metrics) + 1)}")
        for name, own in found.items():
            cells = [f"{own[metric][0] * 100:.1f} / {own[metric][1] * 100:.1f}" for metric in metrics]
            print(f"| {name} | {' | '.join(cells)} |")
    print(
        "\nrmse has the note on heavy tails:", {name: f"{own['rmse'][2]:.1%}" for name, own in found.items()}
    )


if __name__ == "__main__":
    main()
