"""What both kinds of estimator share: their output columns, their errors, and running side by side."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from pyspark.sql import SparkSession

from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.progress import stage
from spark_eval.spark.sessions import in_callers_job_group

Answer = TypeVar("Answer")


def prediction_column(model: str) -> str:
    return f"{model}_prediction"


def score_column(model: str) -> str:
    return f"{model}_score"


def failed_fit(model: str, fold: str, reason: str) -> SparkEvalError:
    return SparkEvalError(f"Model {model!r} failed on fold {fold}: {reason}")


def run_all(spark: SparkSession, work: Mapping[str, Callable[[], Answer]], parallelism: int) -> list[Answer]:
    """Runs each piece as Spark jobs of its own, and announces it by its key when it ends."""
    with ThreadPoolExecutor(parallelism) as pool:
        futures = {pool.submit(in_callers_job_group(spark, piece)): name for name, piece in work.items()}
        try:
            for done, future in enumerate(as_completed(futures), start=1):
                future.result()
                stage(f"{futures[future]} ({done} of {len(work)})")
        finally:
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
