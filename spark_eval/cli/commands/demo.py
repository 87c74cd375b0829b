"""Compare four real models of late flights, on data that ships with the package."""

from __future__ import annotations

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module, resources
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from spark_eval.base.paths import local_path
from spark_eval.cli.commands.delivery import Delivery
from spark_eval.cli.commands.evaluate import evaluate, plan_job
from spark_eval.cli.commands.tables import Tables, spec_of
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.loading import validate
from spark_eval.cli.config.sections import EvaluateJob
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.readers.read_table import read_table
from spark_eval.readers.request import InputSource, Needs
from spark_eval.spark.frames import from_arrow
from spark_eval.spark.sessions import in_callers_job_group

# A job this short gains nothing from the JVM's optimizing compiler, or from planning each stage again.
SHORT_JOB = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
}
_FEW_FALSE_ALARMS = "false_positive_rate <= 0.1"
_FEATURES = ["carrier", "origin", "hour", "distance", "humidity", "airport_delay"]
_DATA = resources.files("spark_eval") / "data"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", default="out/demo", help="the folder to write to (default: out/demo)")


def config(output: str) -> dict[str, Any]:
    """The same as conf/flights.yaml, which an installed package does not have."""
    facts = json.loads((_DATA / "flights_latency.json").read_text(encoding="utf-8"))["facts"]
    return {
        "input": {"path": "spark_eval/data/flights.parquet"},
        "evaluate": {
            "task": "binary",
            "label": "late",
            "scores": {model: f"p_{model}" for model in facts},
            "key": "id",
            "dataset_column": "split",
            "slices": ["carrier", "origin"],
            "baseline": "schedule",
            "time": "time",
        },
        "tune": {"maximize": "recall", "subject_to": [_FEW_FALSE_ALARMS], "dataset": "dev"},
        "select": {
            "maximize": "recall",
            "subject_to": [_FEW_FALSE_ALARMS, "latency_ms < 10"],
            "dataset": "dev",
            "facts": facts,
            "confirm_on": "test",
        },
        "diagnose": {"metric": "roc_auc"},
        "find_slices": {"features": _FEATURES},
        "output": {"path": output},
        "title": "Which model should warn of late flights?",
    }


def run(arguments: argparse.Namespace, session: Session, console: Console) -> int:
    folder = local_path(arguments.output)
    report = None if folder is None else str(folder / "report.html")
    document = Document(config(arguments.output) | {"run_id": "demo", "report": report})
    job = validate(document, EvaluateJob)
    plan = plan_job(document, job)
    delivery = Delivery(job, session, console)
    spark = session.start(SHORT_JOB)
    delivery.stored_already()
    with resources.as_file(_DATA / "flights.parquet") as file, ThreadPoolExecutor() as meanwhile:
        meanwhile.submit(in_callers_job_group(spark, partial(_warm_up, spark)))
        spec = spec_of(session, job, plan.keywords())
        finished = evaluate(job, plan, spec, partial(_read, session, file), delivery.run_id)
    console.show("Will a flight from New York be 15 minutes late or more? Real flights of 2013.")
    return delivery.deliver(finished, shown=plan.named)


def _warm_up(spark: SparkSession) -> None:
    """Load a Python worker and matplotlib, which take seconds, while the first passes leave a core idle.

    A failure here is ignored. The step that needs them fails too, and explains why.
    """
    spark.range(0, 2, 1, 2).mapInPandas(lambda batches: batches, "id long").collect()
    import_module("matplotlib.figure")


def _read(session: Session, file: Path, needs: Needs) -> Tables:
    if session.shares_our_disk:
        return {"df": read_table(session.spark, InputSource(path=str(file)), needs)}
    table = pq.read_table(file, columns=[*needs.names, *(needs.features or ())])
    return {"df": from_arrow(session.spark, table, from_arrow_schema(table.schema))}
