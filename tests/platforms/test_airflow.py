"""The DAG choose_model, in real Airflow."""

import json
import re

import pandas as pd
import pytest
from databricks.sdk.service import jobs
from sklearn.metrics import f1_score

from tests.platforms.airflow_home import AIRFLOW, Airflow
from tests.platforms.programs import FLIGHTS, ROOT, run

TASKS = ["split", "evaluate", "read_decision", "decide", "promote", "keep"]


class Choosing(Airflow):
    def __init__(self, home, project):
        super().__init__(home, project)
        self.predictions, self.output = home / "predictions.parquet", home / "output"
        pd.read_parquet(FLIGHTS).iloc[::10].to_parquet(self.predictions, coerce_timestamps="us")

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
    return Choosing(tmp_path_factory.mktemp("airflow"), dist.parent)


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
