"""The demo and the example configs. The two runs here are real processes, with a JVM of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

import spark_eval as se
from spark_eval.cli.commands import demo as demo_job
from spark_eval.cli.config import sections as jobs
from spark_eval.cli.config.document import Document, parse_document
from spark_eval.cli.config.loading import validate
from tests.cli.conftest import ROOT
from tests.conftest import QUICK_JAVA

# As in a fresh shell, whatever the session of these tests has put in the environment.
FRESH = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_"))}


def example(name, job):
    return validate(parse_document((ROOT / "conf" / name).read_bytes(), name), job)


def test_the_example_config_is_the_demos_with_the_measured_latencies():
    demo = validate(Document(demo_job.config("out/flights")), jobs.EvaluateJob)
    assert example("flights.yaml", jobs.EvaluateJob) == demo


def test_the_other_examples_name_columns_of_the_demos_data():
    split = example("flights_split.yaml", jobs.SplitJob)
    folds = example("flights_cross_validate.yaml", jobs.CrossValidateJob).cross_validate
    columns = set(pd.read_parquet(ROOT / split.input.path).columns)
    assert {*split.split.key, *split.split.stratify, *folds.features, folds.label} <= columns


def test_the_demo_runs_quietly_from_a_zip_and_agrees_with_scikit_learn(tmp_path):
    package = shutil.make_archive(str(tmp_path / "package"), "zip", ROOT, "spark_eval")
    program = "import spark_eval.cli.main as m; assert '.zip' in m.__file__; m.main(['demo'])"
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=FRESH | {"PYTHONPATH": package},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(line.endswith("...") for line in done.stderr.splitlines()), done.stderr
    assert len(done.stdout.splitlines()) <= 30
    for part in (
        "roc_auc",
        "95% intervals",
        "threshold",
        "Decision: Ship boosted",
        "on test too",
        "Remedy:",
        "Worst slices",
        "Slices found by error: airport_delay >= 4",
    ):
        assert part in done.stdout

    dev = pd.read_parquet(ROOT / "spark_eval/data/flights.parquet").query("split == 'dev'")
    rates, recalls, _ = roc_curve(dev["late"], dev["p_boosted"], drop_intermediate=False)
    metrics = pd.read_parquet(tmp_path / "out/demo/metrics").query("slice == 'overall' and dataset == 'dev'")
    found = metrics.set_index(["model", "metric"])["value"]["boosted"]
    assert (
        np.isclose(np.column_stack([rates, recalls]), found[["false_positive_rate", "recall"]])
        .all(axis=1)
        .any()
    )
    # The limit of 0.1, less two to three standard errors for 10,000 negatives.
    assert 0.091 < found["false_positive_rate"] < 0.0945
    assert "mix of" not in done.stdout
    assert found["roc_auc"] == pytest.approx(roc_auc_score(dev["late"], dev["p_boosted"]))
    assert se.read_decision(tmp_path / "out/demo")["winner"] == "boosted"
    assert "<svg" in (tmp_path / "out/demo/report.html").read_text(encoding="utf-8")
    assert "roc" in set(pd.read_parquet(tmp_path / "out/demo/curves")["curve"])


@pytest.mark.long
@pytest.mark.parametrize(
    "shipping",
    [
        ("--files", "elsewhere/c.yaml"),
        ("--conf", "spark.yarn.dist.files=file:///other,file:{}/elsewhere/c.yaml"),
    ],
    ids=["copied", "as YARN's client mode leaves it"],
)
def test_spark_submit_finds_a_config_given_with_files_and_its_settings_hold(tmp_path, shipping):
    (tmp_path / "elsewhere").mkdir()
    pd.DataFrame({"label": [0, 1], "p": [0.2, 0.4]}).to_parquet(tmp_path / "in.parquet")
    config = {
        "input": {"path": "in.parquet", "filter": "current_timezone() = 'Asia/Tokyo'"},
        "evaluate": {"task": "binary", "scores": "p"},
        "select": {"maximize": "accuracy", "subject_to": "recall > 0"},
    }
    (tmp_path / "elsewhere" / "c.yaml").write_text(json.dumps(config))
    submit = [
        Path(sys.executable).parent / "spark-submit",
        "--master",
        "local[1]",
        *(word.format(tmp_path) for word in shipping),
    ]
    submit += ["--properties-file", ROOT / "conf/spark-defaults.conf", "--conf", "spark.ui.enabled=false"]
    submit += [
        "--conf",
        "spark.sql.session.timeZone=Asia/Tokyo",
        f"--driver-java-options={QUICK_JAVA}",
    ]
    env = FRESH | {
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    job = [ROOT / "jobs/evaluate.py", "--config", "c.yaml", "--require-winner"]
    done = subprocess.run([*submit, *job], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 3, done.stdout[-3000:]
    assert "1 model on 2 rows" in done.stdout
