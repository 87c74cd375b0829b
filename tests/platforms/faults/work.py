"""The table and the jobs that meet the faults, and what their output must hold."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import spark_eval as se
from spark_eval.store.layout import run_key

COUNT, FILES = 3000, 3
MODELS = ["weak", "strong"]
OLD, NEW = 0.5, 0.6  # thresholds, by which two writes of one run are told apart
OLD_PARTS, NEW_PARTS = {"train": 0.5, "dev": 0.5}, {"train": 0.8, "test": 0.2}
TRAP = ["--filter", f"trap(id = {COUNT - 1})"]


def _rows():
    rng, ids = np.random.default_rng(6), np.arange(COUNT)
    label = (ids % 3 == 0).astype(int)
    weak, strong = (((1 - skill) * rng.random(COUNT) + skill * label).round(3) for skill in (0.1, 0.3))
    shop = rng.choice(["north", "south", "west"], COUNT)
    rows = pd.DataFrame({"id": ids, "label": label, "shop": shop, "weak": weak, "strong": strong})
    return rows.assign(day=[f"2024-06-0{1 + at % 4}" for at in ids])


ROWS = _rows()


def write_table(folder, rows):
    folder.mkdir(exist_ok=True)
    for number, positions in enumerate(np.array_split(np.arange(len(rows)), FILES)):
        rows.iloc[positions].to_parquet(folder / f"{number}.parquet", index=False)
    return folder


def evaluation(table, store, run_id, threshold, metrics=("f1",)):
    models = ["--task", "binary", "--scores", *MODELS, "--threshold", threshold, "--metrics", *metrics]
    return ["evaluate", table, *models, "--maximize", "f1", "--output", store, "--run-id", run_id]


def split(table, folder, parts):
    shares = [f"{name}={share}" for name, share in parts.items()]
    job = ["split", table, "--parts", *shares, "--key", "id", "--stratify", "label", "--output", folder]
    return job + ["--if-exists", "replace"] * (parts == NEW_PARTS)


def monitoring(table, store, first, after, rows=COUNT):
    """For the days of June 2024 from `first` up to `after`. Two writes of a day differ in their `rows`."""
    models = ["--task", "binary", "--scores", "strong", "--metrics", "f1", "--filter", f"id < {rows}"]
    days = ["--time", "day", "--since", f"2024-06-0{first}", "--until", f"2024-06-0{after}"]
    return ["monitor", table, *models, *days, "--output", store]


def f1_on(day, rows=COUNT):
    own = ROWS[(ROWS["day"] == f"2024-06-0{day}") & (ROWS["id"] < rows)]
    return pytest.approx(f1_score(own["label"], own["strong"] >= 0.5), rel=1e-12)


def f1_by_day(spark, store):
    return list(se.read_periods(spark, store).evaluation.to_pandas()["f1"])


def plain_f1_by_day(store):
    return list(pd.read_parquet(store / "metrics").sort_values("period")["value"])


def f1_at(threshold, model="strong"):
    return pytest.approx(f1_score(ROWS["label"], ROWS[model] >= threshold), rel=1e-12)


def decided_f1(store, run_id):
    """The winner's, as a scheduler with no Spark reads it."""
    (winner,) = (row for row in se.read_decision(store, run_id)["models"] if row["selected"])
    return winner["objective"]


def assert_whole(spark, store, run_id, threshold):
    run = se.read_results(spark, store, run_id)
    for model in MODELS:
        assert run.evaluation.value("f1", model) == f1_at(threshold, model)
    assert run.selection.to_pandas()["objective"][0] == decided_f1(store, run_id) == f1_at(threshold)
    return run


def assert_published(spark, store, run_id, threshold):
    """The run is whole, and each plain table has its rows, once."""
    run = assert_whole(spark, store, run_id, threshold)
    frames = {**run.evaluation.frames, **run.selection.frames}
    for name in ("metrics", "confusion", "comparison", "curves", "selection", "checks"):
        plain = pd.read_parquet(store / name).query("run_id == @run_id")
        assert [time.timestamp() for time in plain["finished_at"]] == (
            [pytest.approx(run.finished_at.timestamp(), abs=1e-5)] * len(frames[name])
        ), name
        # A pattern such as DuckDB's would find the files that a killed write had staged.
        assert len(list((store / name / f"run_key={run_key(run_id)}").rglob("*.parquet"))) == 1, name


def split_sizes(folder):
    """None unless the split is finished, by the sign that the manual gives. If it is, it has every row."""
    summaries = list(folder.glob("_summary/part-*"))
    if not summaries:
        return None
    (summary,) = summaries
    rows = pd.read_parquet(folder).astype({"split": str}).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(rows.drop(columns="split"), ROWS, check_dtype=False)
    assert sum(len(pd.read_parquet(file)) for file in folder.rglob("*.parquet")) == COUNT
    stated = pd.DataFrame(map(json.loads, summary.read_text().splitlines())).groupby("split")["rows"].sum()
    assert stated.to_dict() == rows["split"].value_counts().to_dict()
    return {name: size / COUNT for name, size in stated.items()}
