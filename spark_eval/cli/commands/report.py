"""Write the HTML report of a stored run."""

from __future__ import annotations

import argparse

from pydantic import Field

from spark_eval.base import paths
from spark_eval.cli.commands.delivery import check_report, write_report
from spark_eval.cli.commands.select import add_stored_run_flags, read_run, stored_run_job
from spark_eval.cli.config.flags import add_flag
from spark_eval.cli.config.loading import load_document
from spark_eval.cli.config.sections import RunJob
from spark_eval.cli.console import DONE, Console
from spark_eval.cli.session import Session

_DEFAULT = "report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_stored_run_flags(parser)
    add_flag(parser, "--report", ("report",), Field(description=f"the file to write (default: {_DEFAULT})"))
    for key in ("title", "description"):
        add_flag(parser, f"--{key}", (key,), RunJob.model_fields[key])


def run(arguments: argparse.Namespace, session: Session, console: Console) -> int:
    job, store = stored_run_job(load_document(arguments, session))
    name = job.report or _DEFAULT
    paths.refuse_writing_into(arguments.config, name, "report")
    file = check_report(name)
    stored = read_run(session, store, job.run_id)
    write_report(file, stored, session, store, job)
    console.show(f"Report: {name} (run {stored.run_id})")
    return DONE
