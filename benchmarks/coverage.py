"""How often 95% intervals hold the truth, and how often two equally good models are called different.

Simulated rows are added up by bucket here, as Spark would; from there on it is the product's own code.
Run it with `python -m benchmarks.coverage [TRIALS]`. docs/intervals.md has the table.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import expit, ndtr
from sklearn import metrics as sk

from spark_eval.engine.sorting import blocks, rank_sums
from spark_eval.engine.sorting.ranking import finish_ranks
from spark_eval.evaluation.comparing import paired
from spark_eval.intervals.estimate import Estimate, estimate
from spark_eval.intervals.population import Population
from spark_eval.metrics.registry import Definition
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import ClassCounts, Counts
from spark_eval.statistics.kind import Statistic
from spark_eval.statistics.manifest import BUCKETS
from spark_eval.statistics.ranks import AVERAGE_PRECISION, ROC_AUC, Ranks
from spark_eval.statistics.sums import Sums
from spark_eval.tasks.base.task import task_named

CONFIDENCE = 0.95
BINARY = ["accuracy", "precision", "recall", "f1", "roc_auc", "average_precision", "log_loss"]
REGRESSION = ["mae", "rmse"]
_ROWS_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class Setting:
    rows: int = 1000
    positives: float = 0.5
    weighted: bool = False
    cluster_size: int = 1
    heavy_tails: bool = False


SETTINGS = {
    "balanced": Setting(),
    "1% positives": Setting(rows=3000, positives=0.01),
    "weighted": Setting(weighted=True),
    "clustered": Setting(rows=2000, cluster_size=20),
    "heavy tails": Setting(heavy_tails=True),
}


@dataclass(frozen=True)
class Sample:
    """Arrays by trial and row; scores and residuals first by model. The two models are equally good."""

    label: Array
    scores: Array
    residuals: Array
    weight: Array
    bucket: Array


def draw(setting: Setting, trials: int, rng: np.random.Generator) -> Sample:
    units = (trials, setting.rows // setting.cluster_size)

    def noise() -> Array:
        own = rng.normal(size=(trials, setting.rows))
        return own if setting.cluster_size == 1 else (own + per_row(rng.normal(size=units))) / np.sqrt(2)

    def per_row(values: Array) -> Array:
        return np.repeat(values, setting.cluster_size, axis=1)

    label, shared = ndtr(noise()) < setting.positives, noise()
    errors = np.array([0.8 * shared + 0.6 * noise() for _ in range(2)])
    # The rarer the positives, the stronger the signal and the higher the bar, as for a real classifier.
    signal = 1.5 if setting.positives > 0.1 else 2.5
    scores = expit(
        signal * (errors + signal * (label - 0.5)) + np.log(setting.positives / (1 - setting.positives))
    )
    tails = np.sqrt(3 / rng.chisquare(3, label.shape)) if setting.heavy_tails else 1  # Student's t, 3 degrees
    weight = rng.lognormal(size=label.shape) if setting.weighted else np.ones(label.shape)
    return Sample(label, scores, errors * tails, weight, per_row(rng.integers(0, BUCKETS, units)))


def truths(setting: Setting, rng: np.random.Generator, rows: int = 6_000_000) -> dict[str, float]:
    """By scikit-learn, on very many rows. Weights are independent of the rest, so they change nothing."""
    sample = draw(setting, rows // setting.rows, rng)
    y, score, residual = sample.label.ravel(), sample.scores[0].ravel(), sample.residuals[0].ravel()
    precision, recall, f1, _ = sk.precision_recall_fscore_support(y, score >= 0.5, average="binary")
    values = [sk.accuracy_score(y, score >= 0.5), precision, recall, f1, sk.roc_auc_score(y, score)]
    values += [sk.average_precision_score(y, score), sk.log_loss(y, score), np.abs(residual).mean()]
    return dict(zip(BINARY + REGRESSION, [*values, np.sqrt(3) if setting.heavy_tails else 1.0], strict=True))


def by_bucket(sample: Sample, values: Array) -> Array:
    slots = np.arange(len(values))[:, None] * BUCKETS + sample.bucket
    return np.bincount(slots.ravel(), values.ravel(), len(values) * BUCKETS).reshape(-1, BUCKETS)


def counts(sample: Sample, model: int, weight: Array) -> Counts:
    y, flagged = sample.label, sample.scores[model] >= 0.5
    cells = (flagged & y, flagged & ~y, ~flagged & y, ~flagged & ~y)
    return Counts(*(by_bucket(sample, weight * cell) for cell in cells))


def sorted_statistic(sample: Sample, model: int) -> Ranks:
    """Through the code that runs in Spark's workers, with each trial as a slice."""
    trials, rows = sample.label.shape
    lookup = blocks.to_bytes({"hashes": np.arange(trials), "groups": np.arange(trials, dtype=np.uint16)})
    packing = blocks.Packing([blocks.ScoreList("score")], trials, [lookup], ["weight"], with_buckets=True)
    tag = sample.label + (sample.bucket << blocks.TAG["bucket"][0])
    table = {"score": sample.scores[model].ravel(), "tag": tag.ravel(), "weight": sample.weight.ravel()}
    table["hash_0"] = np.repeat(np.arange(trials), rows)
    packed = pa.Table.from_batches(blocks.pack(packing, pa.table(table).to_batches())).to_pandas()
    block = blocks.Block(packing, 0, 0, packed["blob"][packed["list"] == 0])
    terms = frozenset([ROC_AUC, AVERAGE_PRECISION])
    parts = rank_sums.visit(rank_sums.RankRequest(terms, rows, BUCKETS), block).values()
    tables = rank_sums.joined([rank_sums.with_jackknife(BUCKETS, [part]) for part in parts])
    return finish_ranks({0: tables}, 0, terms, (trials, BUCKETS, 1))


def estimates(sample: Sample, model: int, setting: Setting) -> Iterator[tuple[str, Estimate]]:
    ones, weighted = np.ones(sample.label.shape), counts(sample, model, sample.weight)
    clusters = np.full(len(ones), setting.rows / setting.cluster_size) if setting.cluster_size > 1 else None
    population = Population(
        counts(sample, model, ones), weighted, counts(sample, model, sample.weight**2), clusters
    )
    score, residual = sample.scores[model], sample.residuals[model]
    terms = {
        "log_loss": np.log(np.where(sample.label, score, 1 - score)),
        "mae": np.abs(residual),
        "rmse": residual**2,
    }
    shared: dict[type, Statistic] = {
        Counts: weighted,
        ClassCounts: ClassCounts.of_binary(weighted, 1 - np.eye(2)),
        Ranks: sorted_statistic(sample, model),
    }

    def sums(definition: Definition) -> Sums:
        total = by_bucket(sample, sample.weight * terms[definition.name])
        return Sums(weighted.total, {definition.terms[0]: (total,)})

    for name in BINARY + REGRESSION:
        definition = task_named("binary" if name in BINARY else "regression").metric(name)
        statistic = sums(definition) if definition.needs is Sums else shared[definition.needs]
        yield name, estimate(definition, statistic, population, CONFIDENCE)


def disagreements(sample: Sample, name: str) -> Array:
    differ = (sample.scores[0] >= 0.5) != (sample.scores[1] >= 0.5)
    if name in ("accuracy", "precision", "f1", "recall"):
        return (differ & (sample.label | (name != "recall"))).sum(axis=1, keepdims=True)
    return (sample.label | (name not in ("roc_auc", "average_precision"))).sum(axis=1, keepdims=True)


def simulate(setting: Setting, trials: int, seed: int = 0) -> dict[str, tuple[float, float]]:
    """By metric: the share of intervals that hold the truth, and of trials with a false alarm."""
    rng = np.random.default_rng(seed)
    truth = truths(setting, rng)
    tallies = {name: np.zeros(3) for name in truth}
    batch = _ROWS_PER_BATCH // setting.rows
    for start in range(0, trials, batch):
        sample = draw(setting, min(batch, trials - start), rng)
        first, second = (dict(estimates(sample, model, setting)) for model in (0, 1))
        for name, own in first.items():
            other = second[name]
            test, _ = paired(
                own.value - other.value,
                own.replicates,
                other.replicates,
                disagreements(sample, name),
                CONFIDENCE,
            )
            covered = (own.lower <= truth[name]) & (truth[name] <= own.upper)
            tallies[name] += [covered.sum(), np.isfinite(own.lower).sum(), (test[2] < 1 - CONFIDENCE).sum()]
    return {name: (covered / given, alarms / trials) for name, (covered, given, alarms) in tallies.items()}


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    print(f"| setting | {' | '.join(BINARY + REGRESSION)} |\n|{'---|' * (len(BINARY + REGRESSION) + 1)}")
    for name, setting in SETTINGS.items():
        found = simulate(setting, trials).values()
        print(f"| {name} | {' | '.join(f'{c * 100:.1f} / {a * 100:.1f}' for c, a in found)} |", flush=True)


if __name__ == "__main__":
    main()
