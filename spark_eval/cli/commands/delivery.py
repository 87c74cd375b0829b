"""Sends a finished run to the terminal, the store, the catalog, MLflow, a report and a summary file."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import spark_eval as se
from spark_eval.base import paths
from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError, require_report_packages, warn
from spark_eval.base.paths import local_path, require_writable, writable_file, write_atomically
from spark_eval.cli.config.sections import RunJob
from spark_eval.cli.console import DONE, NO_WINNER, Console
from spark_eval.cli.session import Session
from spark_eval.decisions.selection.decision import SETTLED
from spark_eval.readers.request import InputSource
from spark_eval.spark.progress import stage
from spark_eval.store import catalog
from spark_eval.store.files import ArrowFiles, SparkFiles, StoreError, StoreFiles
from spark_eval.store.layout import RECORDS, Root, new_run_id
from spark_eval.store.mlflow_log import check_tracking
from spark_eval.store.reading import read_trend
from spark_eval.store.run import Run, published_schemas
from spark_eval.views.terminal import render_text


class Delivery:
    """The constructor checks every destination that can be checked without Spark.

    `reads` are the job's inputs.
    """

    def __init__(
        self, job: RunJob, session: Session, console: Console, reads: Sequence[str | None] = ()
    ) -> None:
        self.job, self.session, self.console = job, session, console
        self.run_id = job.run_id or new_run_id()
        refuse_writing_into_inputs(
            reads, job.output.path if job.output else None, job.report, job.summary_json
        )
        self.report = None if job.report is None else check_report(job.report)
        self.summary = None if job.summary_json is None else writable_file(job.summary_json, "summary")
        if job.mlflow is not None:
            console.sources.append(InputSource(path=job.mlflow.tracking_uri))
            check_tracking(job.mlflow.tracking_uri)

    def stored_already(self) -> Run | None:
        """Check the store before the heavy work. Returns the stored run, if `if_exists` says to keep it."""
        output, spark = self.job.output, self.session.spark
        if output is None:
            return None
        if output.table is not None:
            catalog.check_tables(spark, output.table)
        local = paths.local_path(output.path) if self.session.shares_our_disk else None
        if local is not None:
            require_writable(local, "output")
            # `check_destination` writes a marker, and a job whose input turns out bad should leave nothing
            # behind.
            if not any((local / folder).exists() for folder in (RECORDS, *published_schemas())):
                return None
        if se.check_destination(spark, output.path, self.run_id, output.if_exists):
            return None
        self.console.tell(
            f"Run {self.run_id} is stored already, and if_exists is skip: showing the stored run."
        )
        return se.read_results(spark, output.path, self.run_id)

    def deliver(self, run: Run, shown: Sequence[str] = (), store: bool = True) -> int:
        """Returns the exit status. It prints first, so that a failing destination cannot lose the figures."""
        self.console.show(render_text(run.blocks(shown)))
        output, written = self.job.output, []
        if output is not None and store:
            self.session.start()
            se.write_results(output.path, run, if_exists=output.if_exists)
            written.append(f"Tables: {without_credentials(output.path)} (run {self.run_id})")
            if output.table is not None:
                names = catalog.write_tables(self.session.spark, output.table, output.path, self.run_id)
                written.append(f"Catalog: {', '.join(names)}")
        if self.job.mlflow is not None:
            stage("Logging to MLflow")
            logged = se.log_to_mlflow(run, run_id=self.run_id, **self.job.mlflow.keywords())
            written.append(f"MLflow: run {logged}")
        if self.report is not None:
            write_report(self.report, run, self.session, output.path if output else None, self.job)
            written.append(f"Report: {self.job.report}")
        if self.summary is not None:
            write_atomically(self.summary, json.dumps(self._summary(run), indent=2) + "\n", "summary")
        if written:
            self.console.show("\n".join(["", *written]))
        is_settled = run.selection is not None and run.selection.verdict in SETTLED
        return NO_WINNER if self.job.require_winner and not is_settled else DONE

    def _summary(self, run: Run) -> dict[str, Any]:
        output, tuning, diagnosis = self.job.output, run.tuning, run.diagnosis
        return {
            "run_id": self.run_id,
            "output": output and without_credentials(output.path),
            **(
                run.selection.summary()
                if run.selection
                else {"winner": None, "promote": False, "verdict": "nothing_to_decide"}
            ),
            "thresholds": tuning and {model: _for_json(value) for model, value in tuning.thresholds.items()},
            "bottleneck": diagnosis and diagnosis.bottleneck,
        }


def refuse_writing_into_inputs(
    reads: Sequence[str | None], output: str | None, report: str | None, summary: str | None
) -> None:
    for what, destination in (("output", output), ("report", report), ("summary", summary)):
        for source in reads if destination else ():
            paths.refuse_writing_into(source, str(destination), what)


def check_report(path: str) -> Path:
    require_report_packages()
    return writable_file(path, "report")


def write_report(file: Path, run: Run, session: Session, store: str | None, job: RunJob) -> None:
    stage("Writing the report")
    history = None
    try:
        if store is not None:
            with store_files(session, store) as files:
                history = read_trend(files)
    except SparkEvalError as error:
        warn(f"The report has no trend over runs. {error}")
    se.report(run, history=history, path=file, title=job.title, description=job.description)


def _for_json(threshold: float | None) -> float | str | None:
    """JSON has no infinity. Python's float() and JavaScript's Number() both read this spelling."""
    return threshold if threshold is None or math.isfinite(threshold) else json.dumps(threshold)


@contextmanager
def store_files(session: Session, store: str) -> Iterator[StoreFiles]:
    """A store's files.

    One on this machine's disk is read with pyarrow, since it is not worth starting Spark for.
    """
    root = Root.of(store)
    if local_path(root.path) is None or not session.would_start_locally:
        yield SparkFiles.of(session.spark, store)
        return
    try:
        yield ArrowFiles.of(root)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error).rstrip(". ")
        raise StoreError(f"{root} cannot be read: {cause}. Check the path and your access to it.") from None
