"""Against real MLflow, with a SQLite store in a temporary folder."""

import json
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.cli.main import run
from spark_eval.cross_validation.fold_results import SUMMARY, StoredFolds
from tests.decisions.built import evaluation, value
from tests.test_docstrings import run_example

ODD = ["a<b", "a>b", "../é" * 100]


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.chdir(folder)  # artifacts go to ./mlruns
        yield f"sqlite:///{folder}/mlflow.db"


@pytest.fixture
def client(uri):
    return mlflow.MlflowClient(uri)


@pytest.fixture
def result():
    values = [value("old", "f1", 0.7, "dev", interval=(0.6, 0.8)), value("new", "f1", 0.9, "dev")]
    values += [value("old", "f1", 0.1, "dev", where={"os": "mac"}), value("old", "recall", None, "dev")]
    return evaluation(values, baseline="old")


def test_metrics_settings_and_the_decision_are_logged(uri, client, result):
    choice = se.select(result, maximize="f1")
    logged = client.get_run(
        se.log_to_mlflow(result, selection=choice, tracking_uri=uri, experiment="a", tags={"team": "x"})
    )
    assert logged.info.status == "FINISHED"
    assert logged.data.metrics == {
        "old/dev/f1": 0.7,
        "old/dev/f1/lower": 0.6,
        "old/dev/f1/upper": 0.8,
        "new/dev/f1": 0.9,
    }
    assert (
        logged.data.params.items() >= {"evaluate.models": '["old", "new"]', "select.objective": "f1"}.items()
    )
    assert (
        logged.data.tags.items()
        >= {"spark_eval.winner": "new", "spark_eval.promote": "true", "team": "x"}.items()
    )
    files = Path(client.download_artifacts(logged.info.run_id, "spark_eval"))
    assert json.loads((files / "decision.json").read_text()) == choice.summary()
    assert pd.read_csv(files / "metrics.csv").set_index("slice").loc["os=mac", "value"] == 0.1
    assert mlflow.active_run() is None


def test_the_active_run_is_used_and_left_open(uri, client, result):
    mlflow.set_tracking_uri(uri)
    experiment = mlflow.set_experiment("theirs")
    with mlflow.start_run() as theirs:
        assert se.log_to_mlflow(result) == theirs.info.run_id == mlflow.active_run().info.run_id
    assert client.get_run(theirs.info.run_id).data.metrics["new/dev/f1"] == 0.9
    assert client.get_run(se.log_to_mlflow(result)).info.experiment_id == experiment.experiment_id


def test_the_same_run_id_twice_gives_one_run(uri, client, result):
    ids = [
        se.log_to_mlflow(result, tracking_uri=uri, experiment="retry", run_id=name)
        for name in ("it's:1", "2", "it's:1")
    ]
    found = client.search_runs([client.get_experiment_by_name("retry").experiment_id])
    assert {logged.info.run_id: logged.info.run_name for logged in found} == {ids[1]: "2", ids[2]: "it's:1"}


def test_odd_names_stay_distinct(uri, client):
    result = evaluation([value(name, "recall", n / 10, name, class_=name) for n, name in enumerate(ODD)])
    assert sorted(client.get_run(se.log_to_mlflow(result, tracking_uri=uri)).data.metrics.values()) == [
        0,
        0.1,
        0.2,
    ]


def test_a_cross_validation_logs_its_summary(uri, client, result):
    summary = SUMMARY.from_rows([{"model": "a", "metric": "f1", "mean": 0.8, "std": 0.05, "pooled": 0.79}])
    logged = se.log_to_mlflow(StoredFolds(result, result, {"summary": summary}, "mean"), tracking_uri=uri)
    assert client.get_run(logged).data.metrics == {"a/mean/f1": 0.8, "a/std/f1": 0.05, "a/pooled/f1": 0.79}


def test_bad_input_gets_our_error(uri, client, result):
    with pytest.raises(se.SparkEvalError, match="selection must be a Selection"):
        se.log_to_mlflow(result, "new", tracking_uri=uri)
    with pytest.raises(se.SparkEvalError, match="Check tracking_uri") as refused:
        se.log_to_mlflow(result, tracking_uri="nosuchscheme://me:hunter2@store")
    assert "hunter2" not in str(refused.value)


def test_a_job_logs_its_run(spark, uri, client, tmp_path):
    pd.DataFrame({"label": [0, 1, 1, 1], "p": [0.1, 0.9, 0.8, 0.2]}).to_parquet(tmp_path / "in.parquet")
    job = ["evaluate", str(tmp_path / "in.parquet"), "--task", "binary", "--scores", "p", "--maximize", "f1"]
    assert (
        run([*job, "--run-id", "r1", "--set", f"mlflow.tracking_uri={uri}", "--set", "mlflow.experiment=job"])
        == 0
    )
    [logged] = client.search_runs([client.get_experiment_by_name("job").experiment_id])
    assert (logged.data.metrics["p/all/accuracy"], logged.data.tags["spark_eval.run_id"]) == (0.75, "r1")


def test_the_docstrings_example_gives_what_it_shows(spark, tmp_path):
    run_example(se.log_to_mlflow, run_example(se, {"spark": spark, "folder": str(tmp_path)}))
