"""report(): one HTML file that gives the decision and its evidence."""

from __future__ import annotations

import os
from pathlib import Path

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.core.dependencies import require_report_packages
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.local_files import driver_file, write_whole
from spark_eval.cross_validation.fold_results import CrossValidated
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.error_analysis.result import Findings
from spark_eval.evaluation.result import Evaluation
from spark_eval.monitoring.health import Health
from spark_eval.monitoring.periods import Periods
from spark_eval.reporting.content.blocks import Heading
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.html import page_and_cell, page_over_time
from spark_eval.store.run import Run


class Report(str):
    """The HTML of a report. A notebook shows the page rather than its source."""

    _cell: str

    def _repr_html_(self) -> str:
        return self._cell

    def __repr__(self) -> str:
        return f"<HTML report of {len(self):,} characters>"


def report(
    result: Evaluation | CrossValidated | Run | Health | Periods,
    selection: Selection | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    diagnosis: Diagnosis | None = None,
    tuning: Tuning | None = None,
    findings: Findings | None = None,
    history: DataFrame | pd.DataFrame | None = None,
    title: str | None = None,
    description: str | None = None,
    input: str | None = None,
) -> Report:
    """One self-contained HTML page: the decision first, and then its evidence. No rows are read again.

    Args:
        result: An evaluation, a cross-validation or a stored run. A run brings its own selection,
            diagnosis, tuning and findings, unless others are given. What `monitor` gave, or a `Periods`,
            makes a report over time.
        selection: The choice that `select` made from this result. Without one, the models are only ranked.
        path: A file on the driver's disk to write the page to. Missing folders are made.
        diagnosis: Adds the chain of gaps, with its remedy.
        tuning: Adds the tuned thresholds.
        findings: Adds the slices that `find_slices` found.
        history: What `read_history` gives. Adds the trend over stored runs.
        title, description: Your own words for the top of the page. They are shown as plain text.
        input: Where the rows came from, for the record. A job's run knows it already.

    Returns:
        The page, as a string that a notebook displays.

    Raises:
        SparkEvalError: If the selection is of another result, or the file cannot be written.

    Example:
        >>> result = se.evaluate(df, task="binary", scores=["old", "new"])
        >>> page = se.report(result, se.select(result, maximize="f1"), f"{folder}/report.html")
        >>> "new is ahead, but not tested" in page
        True
    """
    file = None if path is None else _local_file(path)
    for keyword, text in (("title", title), ("description", description), ("input", input)):
        if not isinstance(text, str | None):
            raise SparkEvalError(f"{keyword} must be text, not {text!r}.")
    require_report_packages()
    heading = Heading(title, description)
    if isinstance(result, Health | Periods):
        if any(extra is not None for extra in (selection, diagnosis, tuning, findings, history)):
            raise SparkEvalError(
                "A report over time takes no selection, diagnosis, tuning, findings or history. "
                "For a model's health, write report(health, path=...)."
            )
        document, cell = page_over_time(result, heading, input)
    else:
        subject = Subject.of(
            result, selection=selection, diagnosis=diagnosis, tuning=tuning, findings=findings
        )
        document, cell = page_and_cell(subject, history, heading, input)
    page = Report(document)
    page._cell = cell
    if file is not None:
        write_whole(file, page, "report")
    return page


def _local_file(path: object) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise SparkEvalError(f"path must name a file, such as 'report.html', not {path!r}.")
    return driver_file(text, "report")
