"""Each day, evaluate that day and the ones whose labels were still to come, then judge the model's health.

The Airflow Variable `spark_eval_home` is the folder that holds jobs/ and dist/. See docs/airflow.md.
"""

from datetime import datetime, timezone
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import dag
from airflow.timetables.interval import CronDataIntervalTimetable

HOME = "{{ var.value.spark_eval_home }}"
STORE_AND_DAY = {
    "output.path": "{{ params.store }}",
    "periods.since": "{{ data_interval_start | ds }}",
    "periods.until": "{{ data_interval_end | ds }}",
}


def monitor_job(name: str, settings: dict[str, str], **options: Any) -> SparkSubmitOperator:
    return SparkSubmitOperator(
        task_id=name,
        name=f"spark-eval {name}",
        conn_id="spark_default",  # define it: without it, the operator submits to YARN
        application=f"{HOME}/jobs/monitor.py",
        py_files=f"{HOME}/dist/spark_eval.zip",
        files=f"{HOME}/jobs/dags/monitor.yaml",
        application_args=["--config=monitor.yaml", *(f"--set={k}={v}" for k, v in settings.items())],
        **options,
    )


@dag(
    # A plain "@daily" gives a run no interval in Airflow 3.
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2024, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    params={
        "predictions": "/data/predictions",
        "labels": "/data/labels",
        "store": "/data/spark_eval/periods",
    },
)
def monitor_model() -> None:
    rows = {"input.path": "{{ params.predictions }}", "truth.path": "{{ params.labels }}"}
    # Safe to retry and to backfill: a write replaces its own days, and no others.
    evaluate = monitor_job("evaluate", STORE_AND_DAY | rows, retries=2)
    # With no input the job only reads the store. An alarm fails this task, so put your alert on its failure.
    judge = monitor_job("judge", STORE_AND_DAY | {"require_healthy": "true"}, retries=0)
    evaluate >> judge


monitor_model()
