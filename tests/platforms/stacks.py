"""What each stack does for test_stacks.py: `python -m tests.platforms.stacks THEIR_STORE OUR_FOLDER`."""

import json
import os
import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyspark
from pyspark.sql import SparkSession

import spark_eval as se
from tests.conftest import SPARK_SETTINGS
from tests.support import frame

ROWS = range(240)
START = datetime(2024, 3, 9, tzinfo=timezone.utc)


def table(spark):
    return frame(
        spark,
        id=list(ROWS),
        name=[f"Zoë 東 {at}" for at in ROWS],
        price=[Decimal(at * 25) / 100 for at in ROWS],
        time=[START + timedelta(hours=at, microseconds=at) for at in ROWS],
        day=[(START + timedelta(days=at // 4)).date() for at in ROWS],
        zone=[("north", "東", None)[at % 3] for at in ROWS],
        label=[int(at * 7 % 10 < 3) for at in ROWS],
        old=[(at * 37 % 101 + 20 * (at * 7 % 10 < 3) + 1) / 170 for at in ROWS],
        new=[(at * 53 % 101 + 55 * (at * 7 % 10 < 3) + 1) / 170 for at in ROWS],
    )


def assignments(spark):
    """For each way to split, the part of every row, in order of id."""
    df, shares = table(spark), {"train": 0.6, "dev": 0.2, "test": 0.2}
    splits = {
        "stratified": se.split(df, shares, key="id", stratify=["label", "zone"], seed=7),
        "composite key": se.split(df, shares, key=["name", "price", "time"]),
        "inexact": se.split(df, shares, key="name", exact=False),
        "no key": se.split(df, shares),
        "grouped": se.split(df, shares, group="day", stratify="label"),
        "by time": se.split_by_time(df, shares, time="time", gap="5 hours"),
        "folds": se.kfold(df, 5, key="id", stratify="label"),
    }
    parts = {
        name: [part for _, part in sorted(rows.select("id", rows.columns[-1]).collect())]
        for name, rows in splits.items()
    }
    kept = se.rebalance(df, "label", method="undersample", key="id").select("id").collect()
    return parts | {"undersampled": sorted(row.id for row in kept)}


def store_run(spark, path):
    """Gives the run's contents as they were before storing."""
    result = se.evaluate(
        table(spark),
        task="binary",
        scores=["old", "new"],
        metrics=["f1", "log_loss", "roc_auc"],
        slices=["zone"],
        baseline="old",
        key="id",
        confidence=0.95,
        curves=True,
    )
    choice = se.select(result, maximize="f1", subject_to=["roc_auc >= 0.6 for each zone"])
    se.write_results(path, result, selection=choice, run_id="manual__2024-06-01T00:00:00+00:00")
    return _contents(result, choice, result.metrics)


def open_run(spark, path):
    run = se.read_results(spark, path)
    return _contents(
        run.evaluation, run.selection, se.read_history(spark, path).drop("run_id", "finished_at")
    )


def _contents(result, choice, metrics):
    tables = {name: getattr(result, name) for name in ("confusion", "comparison", "curves")}
    tables |= {"metrics": metrics.select(result.metrics.columns), "checks": choice.checks}
    contents = {name: sorted(map(repr, df.collect())) for name, df in tables.items()}
    return json.loads(json.dumps(contents | {"decision": choice.summary()}))


def versions():
    return {"pyspark": pyspark.__version__, "pandas": pd.__version__}


def main(their_store, folder):
    os.environ["PYSPARK_PYTHON"] = sys.executable
    spark = SparkSession.builder.config(map=SPARK_SETTINGS).getOrCreate()
    found = {
        "versions": versions(),
        "assignments": assignments(spark),
        "opened": open_run(spark, their_store),
        "stored": store_run(spark, folder / "store"),
    }
    (folder / "found.json").write_text(json.dumps(found))
    spark.stop()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
