"""Split a table into parts or folds, and write it as Parquet with a folder for each."""

from __future__ import annotations

import argparse
import inspect
import time
from collections.abc import Callable
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import spark_eval as se
from spark_eval.cli.commands import common_flags
from spark_eval.cli.commands.inputs import column_names, read_input
from spark_eval.cli.commands.split_tally import PartCounter
from spark_eval.cli.config import load_document
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import add_flags
from spark_eval.cli.config.jobs import SplitJob
from spark_eval.cli.config.sections import SplitOutputSection, SplitSection
from spark_eval.cli.config.validation import validate
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.cli.status import DONE
from spark_eval.core import paths
from spark_eval.core.arguments import require_new_column
from spark_eval.core.columns import column, has_column
from spark_eval.core.credentials import without_credentials
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.progress import stage
from spark_eval.readers import Needs
from spark_eval.reporting.text import split_text
from spark_eval.splits.time_splits import labelled_pair
from spark_eval.store.folder_lock import locked
from spark_eval.store.split_folder import SplitFolder

# How long a job may write before one on another machine takes it for killed.
_SHORTEST_LEASE, _LEASE_IN_PLANNING_TIMES = 120, 10
_UNSTABLE = (
    "The input gave different rows when it was read again, so the split would not be exact. Store it first "
    "if it holds rand(), limit or the current time, or is being written to."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common_flags.add_input_and_output(parser, SplitOutputSection)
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
        summary = _split(
            df, job.split, method, keywords, folder, bool(job.output and job.output.if_exists == "replace")
        )
    console.show(split_text(summary))
    where = (
        "Nothing was written: give --output."
        if job.output is None
        else f"Rows: {without_credentials(job.output.path)}"
    )
    console.show(f"\n{where}")
    return DONE


def _method(document: Document, section: SplitSection) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The function that the keys call for, and its keywords."""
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
        keywords.pop("output_column", None)
    for name in keywords:
        if name not in inspect.signature(method).parameters:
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


def _split(
    df: DataFrame,
    section: SplitSection,
    method: Callable[..., Any],
    keywords: dict[str, Any],
    folder: SplitFolder | None,
    replaces: bool,
) -> list[dict[str, Any]]:
    """The split functions read the input again for each pass, so every pass is held against the first."""
    started, version = time.monotonic(), [] if folder is None else folder.version
    counter = PartCounter.of(df, section)
    stage("Splitting")
    first = counter.tally(df, by={}).total
    if method is se.time_folds:
        by = {"fold": "fold", "split": section.output_column or "split"}
        for name in by.values():
            require_new_column(df.schema, name)
        rows = _stacked(method(df, **keywords), by["split"])
    else:
        rows = method(df, **keywords)
        kind = "split" if section.folds is None else "fold"
        by = {kind: section.output_column or kind}
    planned = counter.tally(rows, by)
    # Time folds repeat some rows and leave others out.
    if first != (counter.tally(df, by={}) if method is se.time_folds else planned).total:
        raise SparkEvalError(_UNSTABLE)
    summary = planned.summary(order=section.parts if isinstance(section.parts, dict | list) else ())
    if folder is not None:
        lease = max(_SHORTEST_LEASE, _LEASE_IN_PLANNING_TIMES * (time.monotonic() - started))
        with locked(folder.files, lease) as lock:
            if folder.version and folder.version != version:
                raise _rival(folder)
            if not replaces and folder.summary() is not None:
                columns = [*_identity(df, section), *by.values()]
                folder.files.reading(lambda: _require_same_parts(folder, rows, columns))
            stage(f"Writing {folder.files.root}")
            folder.withdraw()
            folder.claim()
            folder.write_rows(rows, list(by.values()))
            written = folder.files.reading(lambda: counter.tally(folder.read_rows(rows.schema), by))
            if not lock.is_held:  # Our rows may have landed among those of the job that took over.
                folder.withdraw_summary()
                raise _rival(folder)
            if written != planned:
                folder.withdraw()
                raise SparkEvalError(_UNSTABLE)
            folder.finish(summary)
    return summary


def _identity(df: DataFrame, section: SplitSection) -> list[str]:
    """The columns that decide a row's part, but for its stratum."""
    if section.time is not None and section.last is None:
        return [section.time]
    return column_names(section.key, section.group, section.time) or df.columns


def _require_same_parts(folder: SplitFolder, rows: DataFrame, columns: list[str]) -> None:
    """Models were fitted on the stored training part, so none of its rows may move or go. More may come."""
    stored, changed = folder.read_rows(), "has other columns"
    if all(has_column(stored.schema, name) for name in columns):
        # As text, since a CSV file's key equals the same one in Parquet, and folder names have no type.
        was, now = (
            table.select(*(column(name).cast("string") for name in columns)) for table in (stored, rows)
        )
        if not (moved := was.subtract(now).count()):
            return
        changed = f"differs: {moved:,} of its values of {listing(columns[:-1], 4)} would move or go"
    raise SparkEvalError(
        f"{folder.files.root} holds a finished split that {changed}. A model that was fitted on it would be "
        "tested on its own training rows. Choose another path, or set if_exists to replace."
    )


def _rival(folder: SplitFolder) -> SparkEvalError:
    return SparkEvalError(
        f"Another split job wrote to {folder.files.root} while this one ran. Give each its own folder."
    )


def _stacked(folds: list[tuple[DataFrame, DataFrame]], name: str) -> DataFrame:
    parts = [labelled_pair(*pair, name).withColumn("fold", F.lit(fold)) for fold, pair in enumerate(folds)]
    return reduce(lambda above, below: above.union(below), parts)
