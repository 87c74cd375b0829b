"""report(): one HTML file that gives the decision and its evidence."""

from __future__ import annotations

import os
from pathlib import Path

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.errors import SparkEvalError, require_report_packages
from spark_eval.base.paths import driver_file, write_atomically
from spark_eval.views.html import PageHeading, render_cell, render_document
from spark_eval.views.result import Result, cannot_report


class Report(str):
    """The HTML of a report. A notebook shows the page rather than its source."""

    _cell: str

    def _repr_html_(self) -> str:
        return self._cell

    def __repr__(self) -> str:
        return f"<HTML report of {len(self):,} characters>"


def report(
    result: Result,
    selection: Result | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    history: DataFrame | pd.DataFrame | None = None,
    title: str | None = None,
    description: str | None = None,
    input: str | None = None,
    **attached: Result | None,
) -> Report:
    """One self-contained HTML page: the decision first, and then its evidence. No rows are read again.

    Args:
        result: An evaluation, a cross-validation or a stored run. A run brings its own selection,
            diagnosis, tuning and findings, unless others are given. What `monitor` gave, or a `Periods`,
            makes a report over time.
        selection: The choice that `select` made from this result. Without one, the models are only ranked.
        path: A file on the driver's disk to write the page to. Missing folders are made.
        history: What `read_history` gives. Adds the trend over stored runs.
        title, description: Your own words for the top of the page. They are shown as plain text.
        input: Where the rows came from, for the record. A job's run knows it already.
        **attached: Other results, each of which adds a section: `tuning`, `diagnosis` and `findings`.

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
    if isinstance(selection, str | os.PathLike):
        raise SparkEvalError("selection must come from select(), but is a path. Name the file with path=.")
    require_report_packages()
    if not isinstance(result, Result):
        raise cannot_report(result)
    given = {name: other for name, other in {"selection": selection, **attached}.items() if other is not None}
    content, heading = result._page(given, history, input), PageHeading(title, description)
    page = Report(render_document(content, heading))
    page._cell = render_cell([content.about, content.opening, *content.sections], heading)
    if file is not None:
        write_atomically(file, page, "report")
    return page


def _local_file(path: object) -> Path:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise SparkEvalError(f"path must name a file, such as 'report.html', not {path!r}.")
    return driver_file(text, "report")
