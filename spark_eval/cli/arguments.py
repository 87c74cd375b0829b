"""The command line. A command is a module with `add_arguments` and `run`; its docstring is its help."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NoReturn

from spark_eval.base.errors import SparkEvalError, did_you_mean
from spark_eval.cli.commands import cross_validate, demo, evaluate, monitor, report, select, split
from spark_eval.version import __version__

_COMMANDS = {
    "demo": demo,
    "evaluate": evaluate,
    "select": select,
    "report": report,
    "monitor": monitor,
    "split": split,
    "cross-validate": cross_validate,
}
_SWITCH_VALUES = ("true", "false", "slices")
_STATUSES = (
    "Exit status: 0 done, 2 bad input or config, 3 no winner under --require-winner or an alarm under "
    "--require-healthy, 1 anything else."
)


class _ArgumentParser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A boolean flag consumes the next word only if that is one of its values, as in `--exact false`."""
        switches = {
            name: action
            for action in self._actions
            if action.const == "true"
            for name in action.option_strings
        }
        words = [
            f"{word}=true" if word in switches and not _is_value_of(switches[word], following) else word
            for word, following in zip_longest(args, args[1:], fillvalue="")
        ]
        return super().parse_known_args(words, namespace)

    def error(self, message: str) -> NoReturn:
        raise SparkEvalError(f"{message}. See {self.prog} --help.")


def _is_value_of(switch: argparse.Action, word: str) -> bool:
    is_for_a_model = switch.nargs == "*" and re.fullmatch(r"(?i)[^-].*=(true|false)|\{.*\}", word)
    return word.lower() in _SWITCH_VALUES or bool(is_for_a_model)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = _ArgumentParser(
        prog="spark-eval",
        description="Which model should we ship, and how sure are we? Start with: spark-eval demo",
        epilog=_STATUSES,
    )
    parser.add_argument("--version", action="version", version=f"spark-eval {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, module in _COMMANDS.items():
        # An abbreviated flag would stop working when a release adds one that starts alike.
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, epilog=_STATUSES, allow_abbrev=False
        )
        command.set_defaults(command=module, parser=command)
        command.add_argument("--verbose", action="store_true", help="show Spark's log and whole tracebacks")
        module.add_arguments(command)
    arguments, extra = parser.parse_known_args([_hyphenated(word) for word in argv] or ["--help"])
    if "command" not in arguments:
        parser.error(f"Name a command: {', '.join(_COMMANDS)}")
    if extra:
        _refuse(arguments.parser, extra)
    return arguments


def _hyphenated(word: str) -> str:
    """Turn --subject_to into --subject-to, since a Databricks task passes its parameters' names unchanged."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def _refuse(parser: argparse.ArgumentParser, extra: list[str]) -> NoReturn:
    # Only a flag's name is repeated, since a stray value may be a password.
    flag = next((word.partition("=")[0] for word in extra if word.startswith("--")), None)
    if flag is None:
        parser.error(
            "There are more arguments than the command takes. Put quotes around one that holds spaces, "
            "and mind that a switch, such as --logits, takes no column"
        )
    known = [name for action in parser._actions for name in action.option_strings]
    raise SparkEvalError(f"There is no flag {flag}.{did_you_mean(flag, known)} See {parser.prog} --help.")
