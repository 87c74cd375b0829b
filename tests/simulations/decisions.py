"""Decisions on simulated rows, through Spark and the public functions. A trial is a dataset, or a model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from scipy.optimize import brentq
from scipy.special import ndtr

import spark_eval as se
from spark_eval.evaluation.tables import worst_slices_frame
from spark_eval.statistics.arrays import Array

SLICES = 500


MODELS_TUNED_TOGETHER = 4  # The intervals allow for their number.


_SHARED = {"confidence": 0.95, "key": "id"}


class Simulation:
    def __init__(self, spark: SparkSession, folder: Path, seed: int = 0) -> None:
        self.spark, self.folder, self.rng, self.tables = spark, folder, np.random.default_rng(seed), 0

    def table(self, **columns: Array) -> DataFrame:
        """From arrays by trial and row."""
        shape = columns["label"].shape
        columns |= {"trial": np.indices(shape)[0], "id": np.arange(np.prod(shape)).reshape(shape)}
        self.tables += 1
        path = self.folder / f"{self.tables}.parquet"
        pq.write_table(
            pa.table({name: np.broadcast_to(own, shape).ravel() for name, own in columns.items()}), path
        )
        return self.spark.read.parquet(str(path))

    def promotions(self, trials: int, lead: float = 0.0, rows: int = 2000, challengers: int = 20) -> Array:
        """Who is promoted in each trial, or "". m0 leads by so many standard errors of its difference."""
        label, names = (
            self.rng.integers(0, 2, (trials, rows)),
            ["old", *(f"m{i}" for i in range(challengers))],
        )
        best = brentq(lambda p: p - 0.8 - lead * np.sqrt((0.8 * 0.2 + p * (1 - p)) / rows), 0.7, 1)
        accuracy = dict.fromkeys(names, 0.8) | {"m0": best}
        models = {name: label ^ (self.rng.random(label.shape) > own) for name, own in accuracy.items()}
        result = se.evaluate(
            self.table(label=label, **models), "binary", predictions=names, metrics=["accuracy"],
            dataset_column="trial", baseline="old", **_SHARED,
        )  # fmt: skip
        return np.array([_promoted(se.select(one, maximize="accuracy")) for one in _each(result)])

    def tuned_promotions(self, trials: int, separation: float, of_baseline: float, rows: int = 4000) -> Array:
        """Who is promoted after tuning on dev, with as many rows of test. Separations are in deviations."""
        goal = {"maximize": "recall", "subject_to": "precision >= 0.6", "dataset": "dev"}
        promoted = []
        for _ in range(trials):
            label = (self.rng.random((1, 2 * rows)) < 0.2).astype(int)
            old, new = (
                ndtr(self.rng.normal(size=label.shape) + own * label - 1) for own in (of_baseline, separation)
            )
            df = self.table(label=label, old=old, new=new, part=np.repeat(["dev", "test"], rows))
            tuning = se.tune_threshold(
                df, scores=["old", "new"], baseline="old", dataset_column="part", **goal
            )
            promoted.append(_promoted(se.select(tuning.evaluation, confirm_on="test", **goal)))
        return np.array(promoted)

    def heavy_tails(self, trials: int, rows: int = 2000) -> Array:
        """Whether `rmse <= 5.4` passes, where it is truly 5.42 and errors are Student's t with 3 degrees."""
        errors = self.rng.standard_t(3, (trials, rows)) * 5.42 / np.sqrt(3)
        df = self.table(label=errors, zero=0 * errors)
        result = se.evaluate(df, "regression", predictions="zero", dataset_column="trial", **_SHARED)
        return np.array(
            [se.select(one, minimize="rmse", subject_to="rmse <= 5.4").promote for one in _each(result)]
        )

    def tuned_precision(
        self, trials: int, rows: int, confident: bool | None = None, cluster_size: int = 1
    ) -> Array:
        """The population's precision at each trial's threshold, tuned to 0.9. NaN where none qualified."""
        if trials > MODELS_TUNED_TOGETHER:
            one_call = partial(
                self.tuned_precision, rows=rows, confident=confident, cluster_size=cluster_size
            )
            return in_batches(trials, MODELS_TUNED_TOGETHER, one_call)[""]

        def noise() -> Array:
            shared = np.repeat(self.rng.normal(size=(trials, rows // cluster_size)), cluster_size, axis=1)
            return (shared + self.rng.normal(size=(trials, rows))) / np.sqrt(2)

        label = (ndtr(noise()) < 0.2).astype(int)
        df = self.table(label=label, score=noise() + 2 * label, user=np.arange(rows) // cluster_size)
        tuning = se.tune_threshold(
            df, scores="score", model_column="trial", cluster="user" if cluster_size > 1 else None,
            metrics=["precision"], maximize="recall", subject_to="precision >= 0.9", confident=confident,
        )  # fmt: skip
        thresholds = np.array(list(tuning.thresholds.values()), dtype=float)
        tp, fp = 0.2 * ndtr(2 - thresholds), 0.8 * ndtr(-thresholds)
        return tp / (tp + fp)

    def confirmed_slices(self, trials: int, rows: int = 30_000) -> dict[str, Array]:
        """By metric, whether a trial confirms any of its slices, which are noise and of uneven size."""
        sizes = self.rng.lognormal(size=SLICES)
        city = self.rng.choice(SLICES, (trials, rows), p=sizes / sizes.sum())
        label, noise = self.rng.random(city.shape) < 0.2, self.rng.normal(size=city.shape)
        df = self.table(
            label=label, score=ndtr(noise + 2 * label - 1.5), noise=noise, zero=0 * noise, city=city
        )
        shared = {"slices": ["city"], "dataset_column": "trial", **_SHARED}
        results = [
            se.evaluate(
                df, "binary", scores="score", metrics=["error", "f1", "roc_auc", "log_loss"], **shared
            ),
            se.evaluate(df, "regression", "noise", predictions="zero", metrics=["rmse"], **shared),
        ]
        return {
            metric: np.array(
                [
                    worst_slices_frame(one, metric, None, None, None)["confirmed"].any()
                    for one in _each(result)
                ]
            )
            for result in results
            for metric in result.settings.directions
        }

    def covered_spreads(self, trials: int, rates: list[float], rows: int = 200) -> dict[str, Array]:
        """Whether the intervals hold the true gap and ratio, of groups with these selection rates."""
        group = np.repeat(np.arange(len(rates)), rows)
        flagged = self.rng.random((trials, len(group))) < np.array(rates)[group]
        df = self.table(label=self.rng.random(flagged.shape) < 0.5, flagged=flagged, group=group)
        result = se.evaluate(
            df, "binary", predictions="flagged", metrics=["selection_rate"], slices=["group"],
            dataset_column="trial", **_SHARED,
        )  # fmt: skip
        found = [one.disparity("selection_rate", "group") for one in _each(result)]
        truths = {"gap": max(rates) - min(rates), "ratio": min(rates) / max(rates)}
        bounds = {
            name: np.array([getattr(one, f"{name}_interval") for one in found], dtype=float)
            for name in truths
        }
        return {
            name: (bounds[name][:, 0] <= truth) & (truth <= bounds[name][:, 1])
            for name, truth in truths.items()
        }


def _promoted(choice: se.Selection) -> str:
    return str(choice.winner) if choice.promote else ""


def _each(result: se.Evaluation) -> Iterator[se.Evaluation]:
    """Each dataset as a result of its own, so that no trial searches the tables of all."""
    parts = {name: dict(list(table.groupby("dataset"))) for name, table in result.frames.items()}
    for dataset in result.settings.datasets:
        frames = {name: own.get(dataset, result.frames[name].iloc[:0]) for name, own in parts.items()}
        yield replace(result, settings=replace(result.settings, datasets=[dataset]), frames=frames)


def in_batches(trials: int, size: int, run: Callable[[int], Array | dict[str, Array]]) -> dict[str, Array]:
    batches = [run(min(size, trials - start)) for start in range(0, trials, size)]
    named = [batch if isinstance(batch, dict) else {"": batch} for batch in batches]
    return {name: np.concatenate([batch[name] for batch in named]) for name in named[0]}
