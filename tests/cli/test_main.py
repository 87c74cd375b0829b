import os
import subprocess
import sys
import warnings

import pydantic
import pyspark
import pytest
from pyspark.sql import SparkSession

from spark_eval.cli import session as sessions
from spark_eval.cli.commands import evaluate as evaluate_job
from spark_eval.cli.main import main
from spark_eval.cli.session import Session
from spark_eval.spark import progress
from tests.cli.conftest import ROOT

JOB = ["evaluate", "in.csv", "--task", "binary"]


@pytest.fixture
def no_session_yet(monkeypatch):
    """As in a fresh process. Gives the settings that a new session is asked for."""
    asked = {}

    def get_or_create(builder):
        asked.update(builder._options)
        raise KeyboardInterrupt

    monkeypatch.setattr(Session, "_running", lambda _: None)
    monkeypatch.setattr(SparkSession.Builder, "getOrCreate", get_or_create)
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], **_only("JAVA_HOME")})
    return asked


def _only(name):
    return {name: os.environ[name]} if name in os.environ else {}


@pytest.mark.parametrize("argv", [[], ["--help"], ["--version"], ["evaluate", "--help"], ["split", "-h"]])
def test_success_is_a_plain_return_as_a_databricks_task_needs(argv, capsys):
    assert main(argv) is None
    assert "spark-eval" in capsys.readouterr().out


def test_failure_is_a_system_exit_with_the_status():
    with pytest.raises(SystemExit) as leaving:
        main(["evaluate"])
    assert leaving.value.code == 2


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["evalute"], "invalid choice: 'evalute'"),
        (["evaluate", "--task", "binary"], "input is required"),
        (["evaluate", "in.csv"], "evaluate.task is required. Add it to the config, or pass --task."),
        ([*JOB, "--maximise", "f1"], "There is no flag --maximise. Did you mean '--maximize'?"),
        ([*JOB, "--seed", "x"], "--seed: evaluate.seed must be a whole number"),
        ([*JOB, "--output", ""], "--output: output.path must be at least one character"),
        ([*JOB, "--set", "evaluate.lable=y"], "--set evaluate.lable: in evaluate, there is no key 'lable'"),
        ([*JOB, "--set", "seed"], "--set takes KEY=VALUE"),
        ([*JOB, "--scores", "a=p", "a=q"], "the same name twice"),
        ([*JOB, "--maximize", "f1", "--minimize", "error"], "not both"),
        (["evaluate", "--config", "absent.yaml"], "Cannot read the config absent.yaml"),
        (["select"], "Give the folder"),
    ],
)
def test_bad_arguments(refusal, monkeypatch, argv, message):
    monkeypatch.delenv("PYSPARK_GATEWAY_PORT", raising=False)
    assert message in refusal(*argv)


def test_credentials_reach_no_stage_warning_or_traceback(command, monkeypatch):
    def fail(*_):
        progress.stage("Opening hunter2")
        warnings.warn("hunter2 is weak", stacklevel=1)
        raise RuntimeError(
            "Denied for hunter2 at jdbc:x://db?password=swordfish\n\tat org.Driver.open(Driver.java:1)"
        )

    monkeypatch.setattr(evaluate_job, "plan_job", fail)
    done = command(*JOB, "--options", "password=hunter2", "url=jdbc:x://db?password=swordfish")
    assert done.status == 1
    assert done.err.startswith("Opening ***...\nWarning: *** is weak\nTraceback")
    assert done.err.endswith("RuntimeError: Denied for *** at jdbc:x://db?password=***\n")
    assert not progress.logger.handlers


@pytest.mark.parametrize(
    ("breaking", "message"),
    [
        (
            lambda patch: os.environ.update(JAVA_HOME="/nowhere"),
            "none was found in JAVA_HOME (/nowhere): install Java",
        ),
        (
            lambda patch: patch.setattr(pyspark, "__version__", "3.4.1"),
            "needs Spark 3.5 or newer, and this is 3.4.1",
        ),
        (lambda patch: patch.setattr(pydantic, "VERSION", "1.10.6"), "pip install 'pydantic>=2.5'"),
        (lambda patch: patch.setitem(sys.modules, "yaml", None), "pip install PyYAML"),
        (
            lambda patch: (
                os.environ.update(SPARK_REMOTE="sc://127.0.0.1") or patch.setitem(sys.modules, "grpc", None)
            ),
            "pyspark[connect]",
        ),
    ],
)
def test_a_missing_piece_gets_one_sentence_with_the_fix(
    command, no_session_yet, monkeypatch, breaking, message
):
    breaking(monkeypatch)
    done = command(*JOB)
    assert (done.status, len(done.err.splitlines())) == (2, 1)
    assert message in done.err


def test_a_missing_extra_is_named_before_spark_starts(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert "pip install mlflow" in refusal(*JOB, "--set", "mlflow.experiment=x")


def test_a_package_that_the_workers_lack_is_named(spark, command, monkeypatch):
    def on_workers(*_):
        spark.range(1).mapInArrow(lambda batches: __import__("no_such_package"), "id long").collect()

    monkeypatch.setattr(evaluate_job, "plan_job", on_workers)
    done = command(*JOB)
    assert done.status == 2
    assert done.err.splitlines()[-1].startswith("Error: Spark's Python workers cannot import no_such_package")


def test_local_defaults_yield_to_the_users_own_set_up(command, no_session_yet, tmp_path):
    command(*JOB)
    assert no_session_yet.items() >= sessions.LOCAL_DEFAULTS.items()
    assert "spark.master" not in no_session_yet

    (tmp_path / "spark-defaults.conf").touch()
    for variable, settings in [("SPARK_CONF_DIR", {"spark.app.name"}), ("PYSPARK_GATEWAY_PORT", set())]:
        no_session_yet.clear()
        os.environ[variable] = str(tmp_path)
        command(*JOB)
        assert set(no_session_yet) == settings


def test_a_running_session_is_used_as_it_is(spark, cli, tmp_path):
    before = spark.sql("SET").collect()
    (tmp_path / "c.yaml").write_text("input: absent.csv\nevaluate: {task: binary, scores: p}")
    assert "Cannot read absent.csv" in cli("evaluate", "--config", f"file:{tmp_path}/c.yaml").err
    assert spark.sql("SET").collect() == before


def test_without_java_make_says_so_in_one_sentence():
    done = subprocess.run(
        ["sh", ROOT / "scripts/check_java.sh"],
        env={**os.environ, "JAVA_HOME": "/nowhere"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "install Java 17" in done.stderr
