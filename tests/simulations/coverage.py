"""Samples whose metrics have a known true value, to see how often intervals hold it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.special import expit, ndtr
from sklearn import metrics as sk

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.manifest import BUCKETS

BINARY = ["accuracy", "precision", "recall", "f1", "roc_auc", "average_precision", "log_loss"]


REGRESSION = ["mae", "rmse"]


AT_CUTS = ["precision_top_0.05", "recall_top_0.05", "lift_top_0.05", "recall_at_fpr_0.05"]
AT_CUTS += ["recall_at_precision_0.8", "precision_at_recall_0.5", "partial_auc_0.1", "gini"]


OF_COUNTS = ["selection_rate", "false_negative_rate", "negative_predictive_value"]


OF_AMOUNTS = ["smape", "rmsle", "poisson_deviance", "tweedie_deviance_1.5"]


TABLES = [BINARY + REGRESSION, AT_CUTS, OF_COUNTS + OF_AMOUNTS]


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
    """Arrays by trial and row; scores, errors and residuals first by model, of two equally good ones."""

    label: Array
    scores: Array
    errors: Array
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
    return Sample(label, scores, errors, errors * tails, weight, per_row(rng.integers(0, BUCKETS, units)))


def row_losses(sample: Sample, model: int) -> dict[str, Array]:
    """Each row's term. Amounts are log-normal about a prediction of 3, and never have heavy tails."""
    score, residual = sample.scores[model], sample.residuals[model]
    y, p = 3 * np.exp(0.5 * sample.errors[model]), 3.0
    return {
        "log_loss": np.log(np.where(sample.label, score, 1 - score)),
        "mae": np.abs(residual),
        "rmse": residual**2,
        "smape": 2 * np.abs(y - p) / (y + p),
        "rmsle": np.log((1 + y) / (1 + p)) ** 2,
        "poisson_deviance": 2 * (y * np.log(y / p) - y + p),
        "tweedie_deviance_1.5": 4 * (np.sqrt(y) - np.sqrt(p)) ** 2 / np.sqrt(p),
    }


def truths(setting: Setting, rng: np.random.Generator, rows: int = 6_000_000) -> dict[str, float]:
    """By scikit-learn, on very many rows. Weights are independent of the rest, so they change nothing."""
    sample = draw(setting, rows // setting.rows, rng)
    y, score, losses = sample.label.ravel(), sample.scores[0].ravel(), row_losses(sample, 0)
    flagged, auc, top = score >= 0.5, sk.roc_auc_score(y, score), score >= np.quantile(score, 0.95)
    precision, recall, f1, _ = sk.precision_recall_fscore_support(y, flagged, average="binary")
    values = [sk.accuracy_score(y, flagged), precision, recall, f1, auc, sk.average_precision_score(y, score)]
    values += [sk.log_loss(y, score), losses["mae"].mean(), np.sqrt(3) if setting.heavy_tails else 1.0]
    (fpr, tpr, _), (precisions, recalls, _) = sk.roc_curve(y, score), sk.precision_recall_curve(y, score)
    values += [y[top].mean(), top[y].mean(), y[top].mean() / y.mean(), tpr[fpr <= 0.05].max()]
    values += [recalls[precisions >= 0.8].max(), precisions[recalls >= 0.5].max()]
    values += [sk.roc_auc_score(y, score, max_fpr=0.1), 2 * auc - 1]
    values += [flagged.mean(), 1 - recall, 1 - y[~flagged].mean()]
    values += [losses[name].mean() ** (0.5 if name == "rmsle" else 1) for name in OF_AMOUNTS]
    return dict(zip(chain(*TABLES), values, strict=True))
