"""Against real MLflow, 2 or 3: a SQLite store in a temporary folder, and a server on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path
from urllib.request import urlopen

import mlflow
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.cli.main import run
from spark_eval.cross_validation.cross_validation import SUMMARY, CrossValidation
from spark_eval.store.mlflow_log import check_tracking
from tests.decisions.built import evaluation, value
from tests.platforms.programs import free_port
from tests.test_docstrings import run_example
from tests.views.examples import findings

ODD = ["a<b", "a>b", "../é" * 100]


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.chdir(folder)  # artifacts go to ./mlruns
        yield f"sqlite:///{folder}/mlflow.db"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its address, and the folder that it keeps artifacts in."""
    folder, port = tmp_path_factory.mktemp("server"), str(free_port())
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += ["--workers", "1", "--backend-store-uri", "sqlite:///m.db"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True)
    try:
        while not _answers(f"http://127.0.0.1:{port}/health"):
            assert process.poll() is None
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}", folder / "mlartifacts"
    finally:
        os.killpg(process.pid, signal.SIGKILL)


def _answers(url):
    try:
        return urlopen(url, timeout=10).status == 200
    except OSError:
        return False


def statuses(uri, experiment):
    client = mlflow.MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return [found.info.status for found in runs]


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
    decided = {"spark_eval.winner": "new", "spark_eval.verdict": "not_tested", "spark_eval.promote": "false"}
    assert logged.data.tags.items() >= (decided | {"team": "x"}).items()
    files = Path(client.download_artifacts(logged.info.run_id, "spark_eval"))
    assert json.loads((files / "decision.json").read_text()) == choice.summary()
    assert pd.read_csv(files / "metrics.csv").set_index("slice").loc["os=mac", "value"] == 0.1
    assert mlflow.active_run() is None


def test_findings_are_logged(uri, client, result):
    logged = se.log_to_mlflow(result, findings=findings("hour >= 18"), tracking_uri=uri, experiment="found")
    assert client.get_run(logged).data.params["find_slices.metric"] == "error"
    files = Path(client.download_artifacts(logged, "spark_eval"))
    assert list(pd.read_csv(files / "findings.csv")["slice"]) == ["hour >= 18"]


def test_the_active_run_is_used_and_left_open(uri, client, result):
    mlflow.set_tracking_uri(uri)
    experiment = mlflow.set_experiment("theirs")
    with mlflow.start_run() as theirs:
        assert se.log_to_mlflow(result) == theirs.info.run_id == mlflow.active_run().info.run_id
    assert client.get_run(theirs.info.run_id).data.metrics["new/dev/f1"] == 0.9
    assert client.get_run(se.log_to_mlflow(result)).info.experiment_id == experiment.experiment_id


def test_a_run_that_the_environment_names_is_never_deleted(uri, client, result, monkeypatch):
    mlflow.set_tracking_uri(uri)
    experiment = mlflow.set_experiment("resumed").experiment_id
    clashing, other = (client.create_run(experiment).info.run_id for _ in range(2))
    client.log_param(clashing, "evaluate.task", "another")
    monkeypatch.setenv("MLFLOW_RUN_ID", clashing)
    with pytest.raises(se.SparkEvalError, match="Cannot log to MLflow"):
        se.log_to_mlflow(result, run_id="r")
    monkeypatch.setenv("MLFLOW_RUN_ID", other)
    assert se.log_to_mlflow(result, run_id="r") == other
    monkeypatch.delenv("MLFLOW_RUN_ID", raising=False)
    retried = se.log_to_mlflow(result, run_id="r")
    assert {found.info.run_id for found in client.search_runs([experiment])} == {clashing, other, retried}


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
    logged = se.log_to_mlflow(CrossValidation(result, result, {"summary": summary}, "mean"), tracking_uri=uri)
    assert client.get_run(logged).data.metrics == {"a/mean/f1": 0.8, "a/std/f1": 0.05, "a/pooled/f1": 0.79}


def test_bad_input_gets_our_error(uri, client, result):
    with pytest.raises(se.SparkEvalError, match=r"selection must come from select\(\), but is a str\.$"):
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


def test_a_server_gets_the_run_and_its_artifacts_whatever_the_global_uri(server, uri, result):
    address, artifacts = server
    mlflow.set_tracking_uri(uri)
    choice = se.select(result, maximize="f1")
    for _ in range(2):
        logged = se.log_to_mlflow(result, choice, tracking_uri=address, experiment="served", run_id="r1")
    assert statuses(address, "served") == ["FINISHED"]
    assert mlflow.MlflowClient(address).get_run(logged).data.metrics["new/dev/f1"] == 0.9
    (decision,) = artifacts.glob(f"*/{logged}/artifacts/spark_eval/decision.json")
    assert json.loads(decision.read_text()) == choice.summary()
    assert mlflow.get_tracking_uri() == uri


@pytest.mark.parametrize("as_global", [False, True], ids=["given", "global"])
def test_artifacts_that_need_a_package_name_it_and_leave_no_run(server, result, monkeypatch, as_global):
    address, name = server[0], f"on s3, {as_global}"
    monkeypatch.setitem(sys.modules, "boto3", None)
    mlflow.MlflowClient(address).create_experiment(name, artifact_location="s3://bucket/artifacts")
    if as_global:
        mlflow.set_tracking_uri(address)
        mlflow.set_experiment(name)
    with pytest.raises(se.SparkEvalError, match=r"artifacts need boto\w+, which this Python lacks"):
        se.log_to_mlflow(result, **{} if as_global else {"tracking_uri": address, "experiment": name})
    assert statuses(address, name) == []
    assert mlflow.active_run() is None


@pytest.mark.parametrize("url", ["http://t0psecret@127.0.0.1:{}", "http://127.0.0.1:{}/x?sig=t0psecret"])
def test_a_token_in_the_uri_is_in_no_message(result, url, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(se.SparkEvalError, match="Cannot log to MLflow") as refused:
        se.log_to_mlflow(result, tracking_uri=url.format(free_port()))
    assert "t0psecret" not in "".join(traceback.format_exception(refused.value))


@pytest.mark.parametrize("by_environment", [False, True])
def test_no_metric_lands_on_the_active_model(uri, client, result, monkeypatch, by_environment):
    if not hasattr(mlflow, "set_active_model"):
        pytest.skip("Logged models came with MLflow 3")
    mlflow.set_tracking_uri(uri)
    mlflow.set_experiment("active model")
    with mlflow.set_active_model(name="in production") as active:
        if by_environment:
            monkeypatch.setenv("MLFLOW_ACTIVE_MODEL_ID", active.model_id)
        logged = se.log_to_mlflow(result, tracking_uri=uri)
        assert mlflow.get_active_model_id() == active.model_id
    assert client.get_run(logged).data.metrics["new/dev/f1"] == 0.9
    assert not client.get_logged_model(active.model_id).metrics


def test_a_store_that_mlflow_refuses_is_found_before_the_job(tmp_path):
    if mlflow.__version__.startswith("2."):
        check_tracking(f"file:{tmp_path}/mlruns")
    else:
        with pytest.raises(se.SparkEvalError, match="sqlite:///"):
            check_tracking(f"file:{tmp_path}/mlruns")
    assert not list(tmp_path.iterdir())


def test_a_second_result_leaves_the_active_run_as_it_was(uri, client, result):
    mlflow.set_tracking_uri(uri)
    mlflow.set_experiment("second result")
    other = evaluation([value("third", "f1", 0.5, "dev")])
    with mlflow.start_run():
        logged = se.log_to_mlflow(result)
        with pytest.raises(se.SparkEvalError, match="already has another evaluate.models.*nested=True"):
            se.log_to_mlflow(other)
        with mlflow.start_run(nested=True):
            assert se.log_to_mlflow(other) != logged
    assert "third/dev/f1" not in client.get_run(logged).data.metrics
