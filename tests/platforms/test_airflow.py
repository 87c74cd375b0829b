"""jobs/dags in real Airflow, with SQLite. Its jobs go through the spark-submit of this test's environment."""

import json
import os
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from databricks.sdk.service import jobs
from sklearn.metrics import f1_score

from tests.conftest import SPARK_SETTINGS
from tests.platforms.programs import ENVIRONMENTS, FLIGHTS, ROOT, run

AIRFLOW = ENVIRONMENTS / "airflow/bin"
SPARK = Path(sys.executable).parent
TASKS = ["split", "evaluate", "read_decision", "decide", "promote", "keep"]
# Calls the real spark-submit. If the file `lose` exists, one evaluate job seems killed after it has finished.
UNRELIABLE_SUBMIT = """#!/bin/sh
"{spark}/spark-submit" "$@" || exit
case "$*" in *jobs/evaluate.py*) if [ -e "{lose}" ]; then rm "{lose}"; exit 137; fi;; esac
"""


class Airflow:
    def __init__(self, home, project):
        self.home, self.lose = home, home / "lose"
        self.predictions, self.output = home / "predictions.parquet", home / "output"
        pd.read_parquet(FLIGHTS).iloc[::10].to_parquet(self.predictions, coerce_timestamps="us")
        (home / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in SPARK_SETTINGS.items()))
        (home / "spark-submit").write_text(UNRELIABLE_SUBMIT.format(spark=SPARK, lose=self.lose))
        (home / "spark-submit").chmod(0o755)
        # Airflow gets the wheel that leaves its pyspark-client alone. Spark has nothing but the zip.
        (wheel,) = project.glob("dist/databricks/*.whl")
        run("uv", "pip", "install", "--python", AIRFLOW / "python", "--reinstall-package=spark-eval", wheel)
        self.env = {
            "PATH": os.pathsep.join([str(home), str(SPARK), os.environ["PATH"]]),
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_CONF_DIR": home,
            "AIRFLOW_HOME": home,
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
            "AIRFLOW_VAR_SPARK_EVAL_HOME": project,
            "AIRFLOW__CORE__DAGS_FOLDER": ROOT / "jobs/dags",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
            "SCARF_ANALYTICS": "false",
            "OPENLINEAGE_DISABLED": "true",
            "OTEL_SDK_DISABLED": "true",
        }
        self.command("db", "migrate")

    def command(self, *words, status=0):
        return run(AIRFLOW / "airflow", *words, cwd=self.home, env=self.env, status=status)

    def query(self, sql, *values):
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            return database.execute(sql, values).fetchall()

    def trigger(self, status=0, **params):
        """Runs the DAG to its end. Gives the run's id, and each task's state and number of tries."""
        params = {"predictions": str(self.predictions), "output": str(self.output), **params}
        self.log = self.command("dags", "test", "choose_model", "--conf", json.dumps(params), status=status)
        ((run_id,),) = self.query("SELECT run_id FROM dag_run ORDER BY id DESC LIMIT 1")
        tasks = self.query("SELECT task_id, state, try_number FROM task_instance WHERE run_id = ?", run_id)
        return run_id, {task: (state, tries) for task, state, tries in tasks}

    def returned(self, run_id, task):
        sql = "SELECT value FROM xcom WHERE run_id = ? AND task_id = ? AND key = 'return_value'"
        return json.loads(self.query(sql, run_id, task)[0][0])

    def stored_choice(self, run_id):
        table = pd.read_parquet(self.output / "runs/selection")
        return table[table["run_id"] == run_id]


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, dist):
    (dist.parent / "jobs").symlink_to(ROOT / "jobs")
    return Airflow(tmp_path_factory.mktemp("airflow"), dist.parent)


def all_succeed(**but):
    return dict.fromkeys(TASKS, ("success", 1)) | but


def best_on_dev(airflow, run_id, models):
    (folder,) = airflow.output.glob("parts/*" + re.sub("[_:+]+", "*", run_id))
    dev = pd.read_parquet(folder / "part=dev")
    assert "train" not in set(dev["split"])
    return max(models, key=lambda model: f1_score(dev["late"], dev[f"p_{model}"] >= 0.5))


@pytest.fixture(scope="module")
def retried(airflow):
    """A run with a winner, whose evaluate task fails once, after its results were written."""
    airflow.lose.touch()
    return airflow.trigger()


def test_a_winner_is_promoted(airflow, retried):
    run_id, tasks = retried
    assert tasks == all_succeed(evaluate=("success", 2), keep=("skipped", 0)), airflow.log
    fast_enough = ["schedule", "logistic", "boosted"]
    assert airflow.returned(run_id, "promote") == best_on_dev(airflow, run_id, fast_enough)


def test_a_retry_leaves_one_run(airflow, retried):
    run_id, _ = retried
    assert {":", "+"} <= set(run_id)
    choice = airflow.stored_choice(run_id)
    assert sorted(choice["model"]) == ["boosted", "ensemble", "logistic", "schedule"]
    assert list(choice.loc[choice["selected"], "model"]) == [airflow.returned(run_id, "promote")]


def test_with_no_winner_the_model_in_use_is_kept(airflow):
    run_id, tasks = airflow.trigger(subject_to=["latency_ms < 10", "recall > 0.99"])
    assert tasks == all_succeed(promote=("skipped", 0)), airflow.log
    assert airflow.returned(run_id, "keep") == "schedule"
    assert list(airflow.stored_choice(run_id)["selected"]) == [False] * 4


def test_a_failed_job_stops_the_run_and_nothing_is_promoted(airflow):
    _, tasks = airflow.trigger(status=1, predictions=str(airflow.home / "absent.parquet"))
    assert tasks == dict.fromkeys(TASKS, ("upstream_failed", 0)) | {"split": ("failed", 2)}, airflow.log
    assert re.search(r"Error: .*absent\.parquet", airflow.log)


def test_the_documented_databricks_operator_fits_the_dag(airflow):
    """The DAG is only built. No task runs, so no workspace is reached."""
    replacement = re.findall(r"(?s)```py\n(.*?)```", (ROOT / "docs/airflow.md").read_text())[-1]
    source = (ROOT / "jobs/dags/choose_model.py").read_text().replace("@dag(", f"{replacement}\n@dag(")
    script = airflow.home / "on_databricks.py"
    script.write_text(
        f"{source}\nimport json\nbuilt = choose_model()\n"
        "print(json.dumps([built.get_task(name).json for name in ('split', 'evaluate')]))"
    )
    submitted = json.loads(run(AIRFLOW / "python", script, env=airflow.env).splitlines()[-1])
    for name, request in zip(["split", "evaluate"], submitted, strict=True):
        (task,), (environment,) = request["tasks"], request["environments"]
        assert jobs.SubmitTask.from_dict(task).as_dict() == task
        assert jobs.JobEnvironment.from_dict(environment).as_dict() == environment
        assert task["python_wheel_task"]["parameters"][0] == name
