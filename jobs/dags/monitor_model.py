"""Each day, evaluate that day and the ones whose labels were still to come, then judge the model's health.

The Airflow Variable `spark_eval_home` is the folder that holds jobs/ and dist/. See docs/airflow.md.
"""

from datetime import datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import dag, task
from airflow.timetables.interval import CronDataIntervalTimetable

ZONE = "UTC"  # in which a day begins, such as "Europe/Berlin"
HOME = "{{ var.value.spark_eval_home }}"
STORE_AND_DAY = {
    "output.path": "{{ params.store }}",
    "periods.since": "{{ local_day(dag_run, -1) }}",
    "periods.until": "{{ local_day(dag_run, 0) }}",
    "periods.time_zone": ZONE,
}


def local_day(dag_run: Any, offset: int) -> str:
    """Airflow gives an interval in UTC, and none to a manual run, which then takes the last whole day."""
    end = dag_run.data_interval_end or dag_run.run_after
    return str(end.astimezone(ZoneInfo(ZONE)).date() + timedelta(days=offset))


def monitor_job(name: str, settings: dict[str, str], **options: Any) -> SparkSubmitOperator:
    return SparkSubmitOperator(
        task_id=name,
        name=f"spark-eval {name}",
        conn_id="spark_default",  # define it: without it, the operator submits to YARN
        application=f"{HOME}/jobs/monitor.py",
        py_files=f"{HOME}/dist/spark_eval.zip",
        files=f"{HOME}/jobs/dags/monitor.yaml",
        application_args=["--config=monitor.yaml", *(f"--set={k}={v}" for k, v in settings.items())],
        durable=False,  # The operator's default refuses YARN's cluster mode.
        **options,
    )


@dag(
    # A plain "@daily" gives a run no interval in Airflow 3.
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone=ZONE),
    start_date=datetime(2024, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    params={
        "predictions": "/data/predictions",
        "labels": "/data/labels",
        "store": "/data/spark_eval/periods",
    },
    user_defined_macros={"local_day": local_day},
)
def monitor_model() -> None:
    rows = {"input.path": "{{ params.predictions }}", "truth.path": "{{ params.labels }}"}
    # Safe to retry and to backfill: a write replaces its own days, and no others.
    evaluate = monitor_job("evaluate", STORE_AND_DAY | rows, retries=2)
    # With no input the job only reads the store. It fails on an alarm, and so on a day that was not stored.
    judge = monitor_job(
        "judge", STORE_AND_DAY | {"require_healthy": "true"}, retries=0, trigger_rule="all_done"
    )

    @task(trigger_rule="one_failed", retries=0)
    def alert() -> None:
        """Put your own alert here. It raises, since Airflow takes a run's state from its last task."""
        raise RuntimeError(
            "The model has an alarm, or could not be evaluated: see the log of the failed task."
        )

    evaluate >> judge
    [evaluate, judge] >> alert()


monitor_model()
