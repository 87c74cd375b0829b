"""How the stored samples were made: `python -m tests.store.sample FOLDER [--in-pieces | --findings]`.

The sample of a format version is never written again, since it stands for the stores that users have.
A new format version gets a folder of its own.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import SparkSession
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import spark_eval as se
from tests.store.made import shrink_pieces

RUN_ID = "scheduled__2024-06-01T00:00:00+00:00"
FOLDS_RUN_ID = "折り / folds"
MODELS = ["old", "new", "slow"]
FACTS = {"old": {"latency_ms": 80.0}, "new": {"latency_ms": 95.0}, "slow": {"latency_ms": 1500.0}}


def rows():
    """Plain arithmetic, so that no library's random numbers can change them."""
    at = np.arange(600)
    label = (at * 7 % 10 < 4).astype(int)
    leads = {"old": (37, 20), "new": (53, 55), "slow": (71, 60)}
    scores = {model: (at * step % 101 + lead * label + 1) / 170 for model, (step, lead) in leads.items()}
    zone = np.array(["north", "東", None], dtype=object)[at % 3]
    return pd.DataFrame(
        {"id": at, "y": label, "split": np.where(at < 300, "train", "dev"), "geo.zone": zone} | scores
    )


def write(path):
    SparkSession.builder.master("local[2]").getOrCreate()
    keywords = {"task": "binary", "label": "y", "key": "id"}
    tuning = se.tune_threshold(
        rows(),
        maximize="f1",
        dataset="train",
        scores=MODELS,
        metrics=["error", "recall", "f1", "log_loss", "roc_auc"],
        slices=["geo.zone"],
        dataset_column="split",
        baseline="old",
        confidence=0.95,
        curves=True,
        **keywords,
    )
    result = tuning.evaluation
    constraints = ["latency_ms < 100", "recall >= 20% for each geo.zone"]
    choice = se.select(
        result, maximize="roc_auc", dataset="dev", subject_to=constraints, facts=FACTS, confident=True
    )
    diagnosis = se.diagnose(result, target=0.01, model="new")
    se.write_results(path, result, selection=choice, tuning=tuning, diagnosis=diagnosis, run_id=RUN_ID)

    estimators = {"prior": DummyClassifier(), "logistic": LogisticRegression()}
    folds = se.cross_validate(
        rows(), estimators, features=["new"], folds=2, stratify="y", metrics=["error"], **keywords
    )
    se.write_results(path, folds, selection=se.select(folds, minimize="error"), run_id=FOLDS_RUN_ID)


def write_findings(path):
    """A run with findings, which a record holds as one more table."""
    SparkSession.builder.master("local[2]").getOrCreate()
    keywords = {"task": "regression", "label": "y", "predictions": "guess", "key": "id"}
    table = rows().assign(guess=lambda own: own["y"] + own["new"] + (own["geo.zone"] == "東"))
    found = se.find_slices(table, features="geo.zone", **keywords)
    se.write_results(path, se.evaluate(table, **keywords), findings=found, run_id=RUN_ID)


def remove_markers(path):
    for file in [*Path(path).rglob(".*.crc"), *Path(path).rglob("_SUCCESS")]:
        file.unlink()


if __name__ == "__main__":
    if "--in-pieces" in sys.argv:
        shrink_pieces(pytest.MonkeyPatch(), rows=100, size=10_000)
    (write_findings if "--findings" in sys.argv else write)(sys.argv[1])
    remove_markers(sys.argv[1])
