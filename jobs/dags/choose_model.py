"""Split held-out predictions, evaluate the models, then promote the winner or keep the model in use.

The Airflow Variable `spark_eval_home` is the folder that holds jobs/ and dist/. See docs/airflow.md.
"""

import re
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import dag, task

HOME = "{{ var.value.spark_eval_home }}"
# A folder for each DAG run. A run id holds colons, which Spark's paths cannot.
PARTS = "{{ params.output }}/parts/{{ run_id | folder_name }}"
STORE = "{{ params.output }}/runs"


def folder_name(run_id: str) -> str:
    return "run-" + re.sub(r"[^A-Za-z0-9.-]", lambda found: f"_{ord(found[0]):x}_", run_id)


def spark_job(name: str, settings: dict[str, str]) -> SparkSubmitOperator:
    return SparkSubmitOperator(
        task_id=name,
        name=f"spark-eval {name}",
        conn_id="spark_default",  # define it: without it, the operator submits to YARN
        application=f"{HOME}/jobs/{name}.py",
        py_files=f"{HOME}/dist/spark_eval.zip",
        files=f"{HOME}/jobs/dags/{name}.yaml",
        application_args=[f"--config={name}.yaml", *(f"--set={k}={v}" for k, v in settings.items())],
        durable=False,  # The operator's default refuses YARN's cluster mode.
    )


@dag(
    schedule=None,
    # The jobs are safe to retry: each replaces what its earlier attempt wrote.
    default_args={"retries": 1},
    params={
        "predictions": "/data/flights.parquet",
        "output": "/data/spark_eval",
        "subject_to": ["latency_ms < 10"],
    },
    user_defined_filters={"folder_name": folder_name},
)
def choose_model() -> None:
    split = spark_job("split", {"input.path": "{{ params.predictions }}", "output.path": PARTS})
    evaluate = spark_job(
        "evaluate",
        {
            "input.path": PARTS,
            "select.subject_to": "{{ params.subject_to | tojson }}",
            "output.path": STORE,
            "run_id": "{{ run_id }}",
        },
    )

    @task
    def read_decision(store: str, stored_as: str) -> dict[str, Any]:
        import spark_eval as se  # here, to keep the parsing of this file quick

        # By id, never "the newest": if the job died unnoticed, this fails, and no older decision is used.
        return se.read_decision(store, stored_as)

    @task.branch
    def decide(decision: dict[str, Any]) -> str:
        # True only for the verdict "ship", which takes a test that was run and passed.
        return "promote" if decision["promote"] else "keep"

    @task
    def promote(decision: dict[str, Any]) -> str:
        """Put your own release step here, such as moving an alias in a model registry."""
        print(decision["reason"])
        return decision["winner"]

    @task
    def keep(decision: dict[str, Any]) -> str:
        print(decision["reason"])
        return decision["baseline"]

    decision = read_decision(STORE, "{{ run_id }}")
    split >> evaluate >> decision
    decide(decision) >> [promote(decision), keep(decision)]


choose_model()
