"""Everywhere that a finished run goes: the terminal, the store, the catalog, MLflow, a report, a summary."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import spark_eval as se
from spark_eval.cli.commands.stored_runs import read_trend
from spark_eval.cli.config.jobs import RunJob
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.cli.status import DONE, NO_WINNER
from spark_eval.core import paths
from spark_eval.core.credentials import without_credentials
from spark_eval.core.dependencies import require_report_packages
from spark_eval.core.errors import SparkEvalError, warn
from spark_eval.core.local_files import require_writable, writable_file, write_whole
from spark_eval.core.progress import stage
from spark_eval.cross_validation.fold_results import CrossValidated, StoredFolds
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.selection.verdicts import SETTLED
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.error_analysis.result import Findings
from spark_eval.evaluation.result import Evaluation
from spark_eval.readers import InputSource
from spark_eval.reporting.text import run_text
from spark_eval.store import catalog
from spark_eval.store.files import SparkFiles
from spark_eval.store.layout import RECORDS, new_run_id
from spark_eval.store.mlflow_log import check_tracking, log_to_mlflow
from spark_eval.store.reading import read_results
from spark_eval.store.run import PUBLISHED, Run, to_record
from spark_eval.store.writing import check_destination, write_record


@dataclass(frozen=True)
class Outcome:
    result: Evaluation | CrossValidated
    selection: Selection | None = None
    tuning: Tuning | None = None
    diagnosis: Diagnosis | None = None
    findings: Findings | None = None
    finished_at: datetime | None = None  # of a run that was stored before

    @classmethod
    def of(cls, run: Run) -> Outcome:
        return cls(run.result, run.selection, run.tuning, run.diagnosis, run.findings, run.finished_at)

    def as_run(self, run_id: str) -> Run:
        time, result = self.finished_at or datetime.now(timezone.utc), self.result
        if isinstance(result, Evaluation):
            return Run(run_id, time, result, **self.extras)
        folds = StoredFolds(result.evaluation, result.pooled, result.frames, result.headline, result.notes)
        return Run(run_id, time, result.evaluation, **self.extras, cross_validation=folds)

    @property
    def extras(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("selection", "tuning", "diagnosis", "findings")}


class Delivery:
    """Making one checks every destination that can be checked without Spark. `reads` are the job's inputs."""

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

    def stored_already(self) -> Outcome | None:
        """Check the store before the heavy work. Gives the stored run, if that is to be kept."""
        output, spark = self.job.output, self.session.spark
        if output is None:
            return None
        if output.table is not None:
            catalog.check_tables(spark, output.table)
        local = paths.local_path(output.path) if self.session.shares_our_disk else None
        if local is not None:
            require_writable(local, "output")
            # The store's own check leaves a marker, and input that turns out bad should leave nothing.
            if not any((local / folder).exists() for folder in (RECORDS, *PUBLISHED)):
                return None
        if check_destination(spark, output.path, self.run_id, output.if_exists):
            return None
        self.console.tell(
            f"Run {self.run_id} is stored already, and if_exists is skip: showing the stored run."
        )
        return Outcome.of(read_results(spark, output.path, self.run_id))

    def deliver(self, outcome: Outcome, shown: Sequence[str] = (), store: bool = True) -> int:
        """The figures come first, so that a failing destination cannot lose them. The summary comes last."""
        self.console.show(run_text(outcome.result, **outcome.extras, shown=tuple(shown)))
        output, written = self.job.output, []
        if output is not None and store:
            record = to_record(self.run_id, outcome.result, outcome.finished_at, **outcome.extras)
            write_record(SparkFiles.of(self.session.spark, output.path), record, output.if_exists)
            written.append(f"Tables: {without_credentials(output.path)} (run {self.run_id})")
            if output.table is not None:
                names = catalog.write_tables(self.session.spark, output.table, output.path, self.run_id)
                written.append(f"Catalog: {', '.join(names)}")
        if self.job.mlflow is not None:
            stage("Logging to MLflow")
            logged = log_to_mlflow(
                outcome.result, **outcome.extras, run_id=self.run_id, **self.job.mlflow.keywords()
            )
            written.append(f"MLflow: run {logged}")
        if self.report is not None:
            write_report(
                self.report,
                outcome.as_run(self.run_id),
                self.session,
                output.path if output else None,
                self.job,
            )
            written.append(f"Report: {self.job.report}")
        if self.summary is not None:
            write_whole(self.summary, json.dumps(self._summary(outcome), indent=2) + "\n", "summary")
        if written:
            self.console.show("\n".join(["", *written]))
        is_settled = outcome.selection is not None and outcome.selection.verdict in SETTLED
        return NO_WINNER if self.job.require_winner and not is_settled else DONE

    def _summary(self, outcome: Outcome) -> dict[str, Any]:
        output, tuning, diagnosis = self.job.output, outcome.tuning, outcome.diagnosis
        return {
            "run_id": self.run_id,
            "output": output and without_credentials(output.path),
            **(
                outcome.selection.summary()
                if outcome.selection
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
        history = None if store is None else read_trend(session, store)
    except SparkEvalError as error:
        warn(f"The report has no trend over runs. {error}")
    se.report(run, history=history, path=file, title=job.title, description=job.description)


def _for_json(threshold: float | None) -> float | str | None:
    """JSON has no infinity. Python's float() and JavaScript's Number() both read this spelling."""
    return threshold if threshold is None or math.isfinite(threshold) else json.dumps(threshold)
