"""What the DAGs submit, and how they end, with a spark-submit that only records its arguments."""

import json
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.platforms.airflow_home import AIRFLOW, Airflow
from tests.platforms.programs import ROOT, run

ZONE = "Asia/Tokyo"
# A job that has an input fails if the file `lose` exists.
RECORDING_SUBMIT = """#!/bin/sh
echo "$*" >> "{home}/submitted"
case "$*" in *input.path*) [ ! -e "{home}/lose" ];; esac
"""
DAYS_OF_RUNS = """
from types import SimpleNamespace
import pendulum

ended = pendulum.parse("2024-06-09T15:00:00Z")  # midnight in Tokyo
scheduled = CronDataIntervalTimetable("0 0 * * *", timezone=ZONE).infer_manual_data_interval(run_after=ended)
later = ended.add(hours=30)
runs = [SimpleNamespace(data_interval_end=end, run_after=later) for end in (scheduled.end, None)]
print(*(local_day(one, offset) for one in runs for offset in (-1, 0)))
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, dist):
    home = tmp_path_factory.mktemp("airflow")
    (dags := home / "dags").mkdir()
    for file in (ROOT / "jobs/dags").glob("*.py"):
        (dags / file.name).write_text(file.read_text().replace('ZONE = "UTC"', f'ZONE = "{ZONE}"'))
    made = Airflow(home, dist.parent, dags)
    (home / "spark-submit").write_text(RECORDING_SUBMIT.format(home=home))
    cluster = {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}
    made.env["AIRFLOW_CONN_SPARK_DEFAULT"] = json.dumps(cluster)
    return made


def triggered(airflow, dag, status):
    """Each task's state after a manual run, and the arguments of its jobs."""
    (airflow.home / "submitted").unlink(missing_ok=True)
    airflow.command("dags", "test", dag, status=status)
    ((run_id,),) = airflow.query("SELECT run_id FROM dag_run ORDER BY id DESC LIMIT 1")
    states = dict(airflow.query("SELECT task_id, state FROM task_instance WHERE run_id = ?", run_id))
    return states, (airflow.home / "submitted").read_text().splitlines()


def test_a_manual_run_submits_the_last_whole_day_to_a_yarn_cluster(airflow):
    def days():
        today = datetime.now(ZoneInfo(ZONE)).date()
        return [str(today - timedelta(days=1)), str(today)]

    before = days()  # The test may run past midnight.
    states, jobs = triggered(airflow, "monitor_model", 0)
    assert states == {"evaluate": "success", "judge": "success", "alert": "skipped"}
    for job in jobs:
        assert re.findall(r"periods\.(?:since|until)=(\S+)", job) in (before, days())
        assert ("--deploy-mode cluster" in job, f"periods.time_zone={ZONE}" in job) == (True, True)


def test_a_failure_of_evaluate_alerts_even_if_the_store_looks_healthy(airflow):
    airflow.lose.touch()
    try:
        states, _ = triggered(airflow, "monitor_model", 1)
    finally:
        airflow.lose.unlink()
    assert states == {"evaluate": "failed", "judge": "success", "alert": "failed"}


def test_choose_model_submits_to_a_yarn_cluster(airflow):
    states, _ = triggered(airflow, "choose_model", 1)  # No job ran, so there is no decision to read.
    assert [states[task] for task in ("split", "evaluate", "read_decision")] == [
        "success",
        "success",
        "failed",
    ]


def test_east_of_utc_a_run_takes_its_own_day(airflow):
    script = airflow.home / "days.py"
    script.write_text((airflow.home / "dags/monitor_model.py").read_text() + DAYS_OF_RUNS)
    printed = run(AIRFLOW / "python", script, env=airflow.env).splitlines()[-1]
    assert printed == "2024-06-09 2024-06-10 2024-06-10 2024-06-11"
