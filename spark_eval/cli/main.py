"""The entry point of the `spark-eval` command, the spark-submit launchers and Databricks' wheel tasks."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import closing

from spark_eval.base.errors import SparkEvalError, missing_on_workers, require_job_packages
from spark_eval.cli.console import BAD_INPUT, DONE, FAILED, INTERRUPTED, Console
from spark_eval.cli.session import Session
from spark_eval.spark.exceptions import SPARK_ERRORS


def main(argv: Sequence[str] | None = None) -> None:
    """Returns on success, because even `sys.exit(0)` fails a Databricks task.

    Otherwise it raises SystemExit.
    """
    status = run(sys.argv[1:] if argv is None else argv)
    if status != DONE:
        raise SystemExit(status)


def run(argv: Sequence[str]) -> int:
    """Run a command, and give its exit status."""
    console = Console()
    try:
        with console.listening():
            return _dispatch(argv, console)
    except SystemExit as leaving:  # argparse exits this way after --help
        return int(leaving.code or DONE)
    except KeyboardInterrupt:
        console.tell("Interrupted.")
        return INTERRUPTED
    except Exception as error:
        refusal = error if isinstance(error, SparkEvalError) else missing_on_workers(error)
        if refusal is None:
            console.failure(error)
            return FAILED
        console.tell(f"Error: {refusal}")
        return BAD_INPUT


def _dispatch(argv: Sequence[str], console: Console) -> int:
    require_job_packages()
    from spark_eval.cli.arguments import parse_arguments

    arguments = parse_arguments(argv)
    console.verbose = arguments.verbose
    with closing(Session(arguments.verbose)) as session:
        try:
            return int(arguments.command.run(arguments, session, console))
        except SPARK_ERRORS:
            for find_cause in session.after_failure:
                find_cause()
            raise
