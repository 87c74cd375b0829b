"""Choose again from a stored run, without reading its rows. What is not given stays as it was stored."""

from __future__ import annotations

import argparse
from typing import Any

from pydantic import Field

import spark_eval as se
from spark_eval.base.errors import SparkEvalError
from spark_eval.cli.commands.delivery import Delivery, store_files
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.flags import add_config_flags, add_flag, add_flags
from spark_eval.cli.config.loading import load_deciding_job, validate
from spark_eval.cli.config.sections import RunJob, SelectSection
from spark_eval.cli.console import Console
from spark_eval.cli.session import Session
from spark_eval.decisions.selection.selection import Selection
from spark_eval.store.files import SparkFiles
from spark_eval.store.reading import find_record
from spark_eval.store.run import Run, as_run, run_from_record

# The config of the job that stored the run may be passed again. These sections have already been applied.
_ALREADY_APPLIED = (
    "input",
    "truth",
    "history",
    "evaluate",
    "tune",
    "diagnose",
    "find_slices",
    "cross_validate",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_stored_run_flags(parser)
    add_flags(parser, "select", SelectSection)
    add_flags(parser, None, RunJob, but=["run_id"])
    parser.add_argument("--save", action="store_true", help="replace the run's stored decision with this one")


def add_stored_run_flags(parser: argparse.ArgumentParser) -> None:
    add_config_flags(parser)
    add_flag(parser, "STORE", ("output", "path"), Field(description="the folder that a job wrote its run to"))
    add_flag(
        parser, "--run-id", ("run_id",), Field(description="the run (default: the one that finished last)")
    )


def stored_run_job(document: Document) -> tuple[RunJob, str]:
    """The config of a command that starts from a stored run, and the store's path."""
    for section in _ALREADY_APPLIED:
        document.values.pop(section, None)
    job = validate(document, RunJob)
    if job.output is None:
        raise SparkEvalError("Give the folder that the run was written to, as the first argument.")
    return job, job.output.path


def read_run(session: Session, store: str, run_id: str | None) -> Run:
    with store_files(session, store) as files:
        return run_from_record(
            find_record(files, run_id), files.spark if isinstance(files, SparkFiles) else None
        )


def run(arguments: argparse.Namespace, session: Session, console: Console) -> int:
    job, store = stored_run_job(load_deciding_job(arguments, session))
    stored = read_run(session, store, job.run_id)
    given = job.select.keywords() if job.select else {}
    earlier = {} if stored.selection is None or arguments.config else _keywords_of(stored.selection)
    if given.keys() & {"maximize", "minimize"}:
        earlier |= {"maximize": None, "minimize": None}
    elif not earlier:
        raise SparkEvalError("Say what to choose by, with --maximize or --minimize.")
    if given.get("confident") and stored.cross_validation is not None:
        earlier.pop("dataset", None)  # which may be the mean over folds, and that has no interval
    if given.get("dataset") == earlier.get("confirm_on"):
        earlier.pop("confirm_on", None)
    selection = se.select(stored.result, **earlier | given)

    output = job.output and job.output.model_copy(update={"if_exists": "replace"})
    changes = {"run_id": stored.run_id, "output": output, "mlflow": job.mlflow if arguments.save else None}
    delivery = Delivery(job.model_copy(update=changes), session, console, [arguments.config])
    if arguments.save:
        delivery.stored_already()
    return delivery.deliver(as_run(stored, selection=selection), store=arguments.save)


def _keywords_of(selection: Selection) -> dict[str, Any]:
    settings = selection.settings
    kept = (
        "subject_to",
        "dataset",
        "facts",
        "baseline",
        "min_support",
        "min_improvement",
        "confirm_on",
        "accept_warnings",
    )
    keywords = {settings.goal: settings.objective, "confident": settings.confident_as_given}
    return keywords | {name: getattr(settings, name) for name in kept}
