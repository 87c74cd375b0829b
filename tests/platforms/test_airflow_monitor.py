"""The DAG monitor_model under Airflow's real scheduler: a backfill, a retry, an alarm and late labels."""

import os
import shutil
from datetime import datetime, timezone

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.platforms.airflow_home import AIRFLOW, Airflow
from tests.platforms.faults.processes import Process
from tests.platforms.programs import ROOT, free_port

TODAY = pd.Timestamp(datetime.now(timezone.utc).date(), tz="UTC")
BROKEN, GOOD, WAITING, YESTERDAY = range(-4, 0)  # Labels take two days, so the last two are provisional.
RUNS = """
    SELECT date(logical_date), task_id, task_instance.state, try_number
    FROM dag_run JOIN task_instance USING (dag_id, run_id)
"""


def name_of(day):
    return str((TODAY + pd.Timedelta(days=day)).date())


def _rows():
    """200 on each day. Today's are there in case the test runs past midnight."""
    rng, day = np.random.default_rng(0), np.repeat(np.arange(BROKEN, 1), 200)
    late = rng.integers(0, 2, len(day))
    score = 0.6 * rng.random(len(day)) + 0.4 * np.where(day == BROKEN, 1 - late, late)
    times = TODAY + pd.to_timedelta(day + 0.5, "D")
    return pd.DataFrame(
        {"id": range(len(day)), "day": day, "time": times, "origin": "JFK", "p_boosted": score, "late": late}
    )


ROWS = _rows()


@pytest.fixture
def airflow(tmp_path, dist):
    """Its scheduler and API server are running. The DAG has only its paths changed."""
    (dags := tmp_path / "dags").mkdir()
    source = (ROOT / "jobs/dags/monitor_model.py").read_text()
    (dags / "monitor_model.py").write_text(source.replace('"/data/', f'"{tmp_path}/'))
    made, port = Airflow(tmp_path, dist.parent, dags), free_port()
    made.env |= {
        "PATH": f"{made.env['PATH']}{os.pathsep}{AIRFLOW}",
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "AIRFLOW__CORE__PARALLELISM": "1",
        "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "2",
        "NO_PROXY": "127.0.0.1",
    }
    made.command("dags", "reserialize")

    def start(*words):
        return Process([AIRFLOW / "airflow", *words], tmp_path, os.environ | made.env)

    server = start("api-server", "--host", "127.0.0.1", "--port", port, "--workers", 1, "--apps", "execution")
    made.scheduler = start("scheduler", "--skip-serve-logs")
    try:
        server.wait_for(lambda: "Application startup complete" in server.log)
        yield made
    finally:
        for process in (made.scheduler, server):
            process.kill()


def finished(airflow, *days):
    """Waits for the runs of these days. Gives each of their tasks' state and number of tries."""
    for day in days:
        ended = "SELECT 1 FROM dag_run WHERE date(logical_date) = ? AND state IN ('success', 'failed')"
        airflow.scheduler.wait_for(lambda: airflow.query(ended, name_of(day)))  # noqa: B023 (called at once)
    tasks = {(day, task): (state, tries) for day, task, state, tries in airflow.query(RUNS)}
    return [[tasks[name_of(day), task] for task in ("evaluate", "judge")] for day in days]


def stored(airflow):
    table = pd.read_parquet(airflow.home / "spark_eval/periods/metrics").sort_values("period")
    table = table.query("metric == 'roc_auc' and slice == 'overall'")
    return list(zip(table["value"], table["provisional"], strict=True))


def auc_of(day):
    own = ROWS[ROWS["day"] == day]
    return pytest.approx(roc_auc_score(own["late"], own["p_boosted"]))


def test_a_backfill_with_a_retry_and_an_alarm_and_then_late_labels(airflow):
    def put(name, rows):
        shutil.rmtree(airflow.home / name, ignore_errors=True)
        (airflow.home / name).mkdir()
        rows.to_parquet(airflow.home / name / "rows.parquet", coerce_timestamps="us", index=False)

    def backfill(first, last):
        days = ["--from-date", name_of(first), "--to-date", name_of(last)]
        airflow.command(
            "backfill", "create", "--dag-id", "monitor_model", *days, "--reprocess-behavior", "completed"
        )

    put("predictions", ROWS.drop(columns="late"))
    # The first labels to come are of the rows that the model got wrong.
    is_wrong = (ROWS["p_boosted"] > 0.5) != ROWS["late"]
    put("labels", ROWS[(ROWS["day"] < WAITING) | is_wrong][["id", "late"]])
    airflow.lose.touch()
    backfill(BROKEN, WAITING)
    # A paused DAG runs no backfill. Once it is not, it also runs for yesterday.
    airflow.command("dags", "unpause", "monitor_model", "--yes")
    runs = finished(airflow, BROKEN, GOOD, WAITING, YESTERDAY)
    assert sorted(evaluate for evaluate, _ in runs) == [("success", 1)] * 3 + [("success", 2)]
    assert [judge for _, judge in runs[:2]] == [("failed", 1), ("success", 1)]
    logs = "".join(log.read_text() for log in airflow.home.glob("logs/**/task_id=judge/*.log"))
    assert f"Alarm for boosted. Fails 'roc_auc >= 0.6' in {name_of(BROKEN)}" in logs
    assert stored(airflow)[:4] == [(auc_of(BROKEN), False), (auc_of(GOOD), False), (0, True), (0, True)]

    put("labels", ROWS[(ROWS["day"] < YESTERDAY) | is_wrong][["id", "late"]])
    airflow.scheduler.wait_for(lambda: airflow.query("SELECT 1 FROM backfill WHERE completed_at IS NOT NULL"))
    backfill(YESTERDAY, YESTERDAY)
    ((evaluate, judge),) = finished(airflow, YESTERDAY)
    assert (evaluate[0], judge[0]) == ("success", "success")
    assert [value for value, _ in stored(airflow)[:4]] == [auc_of(BROKEN), auc_of(GOOD), auc_of(WAITING), 0]
