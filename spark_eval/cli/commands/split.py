"""Split a table into parts or folds, and write it as Parquet with a folder for each."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable
from typing import Any

import spark_eval as se
from spark_eval.base import paths
from spark_eval.base.credentials import without_credentials
from spark_eval.base.errors import SparkEvalError
from spark_eval.cli.commands.tables import read_input
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import add_flags, add_input_and_output
from spark_eval.cli.config.loading import load_document, validate
from spark_eval.cli.config.sections import SplitJob, SplitOutputSection, SplitSection
from spark_eval.cli.console import DONE, Console
from spark_eval.cli.session import Session
from spark_eval.readers.request import Needs
from spark_eval.spark.columns import column_names
from spark_eval.store.splits.folder import SplitFolder
from spark_eval.store.splits.writing import split_and_write, summary_table
from spark_eval.views.terminal import render_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_and_output(parser, SplitOutputSection)
    add_flags(parser, "split", SplitSection)


def run(arguments: argparse.Namespace, session: Session, console: Console) -> int:
    document = load_document(arguments, session)
    document.values["split"] = document.values.get("split") or {}
    job = validate(document, SplitJob)
    console.sources.append(job.input.source)
    method, keywords = _method(document, job.split)
    folder, summary = None, None
    if job.output is not None:
        _refuse_overlap(job.input.path, job.output.path)
        folder = SplitFolder(session.spark, job.output.path, session.shares_our_disk)
        summary = folder.summary() if job.output.if_exists in ("error", "skip") else None
        if summary is None:
            folder.check()
        elif job.output.if_exists == "error":
            raise SparkEvalError(
                f"{folder.files.root} holds a finished split. "
                "Choose another path, or set if_exists to replace."
            )
        else:
            console.tell("The split is there already, and if_exists is skip: showing the stored one.")
    if summary is None:
        df = read_input(session, job.input, _needs(job.split))
        replaces = bool(job.output and job.output.if_exists == "replace")
        summary = split_and_write(df, method, keywords, job.split.label, folder, replaces)
    console.show(render_text([summary_table(summary)]))
    where = (
        "Nothing was written: give --output."
        if job.output is None
        else f"Rows: {without_credentials(job.output.path)}"
    )
    console.show(f"\n{where}")
    return DONE


def _method(document: Document, section: SplitSection) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The split function that the section's keys call for, and its keywords."""
    method: Callable[..., Any]
    keywords = section.keywords("label")
    if section.folds == "loo":
        method = se.leave_one_out
        del keywords["folds"]
    elif section.time is None:
        method = se.split if section.folds is None else se.kfold
    elif section.folds is None and section.window is None and section.horizon is None:
        method = se.split_by_time
    else:
        method = se.time_folds
    for name in keywords:
        if name not in ("output_column", *inspect.signature(method).parameters):
            raise document.error(
                ("split", name),
                f"the other keys ask for {method.__name__}, which takes no {name}. Remove it.",
            )
    return method, keywords


def _refuse_overlap(source: str | None, output: str) -> None:
    paths.refuse_writing_into(source, output, "output")
    if source is not None and paths.is_within(source, output):
        raise SparkEvalError(
            f"The input {source} lies inside the output {output}. Choose an output elsewhere."
        )


def _needs(section: SplitSection) -> Needs:
    return Needs(
        classes=column_names(section.stratify, section.label),
        times=column_names(section.time),
        texts=column_names(section.key, section.group),
        keep_others=True,
    )
