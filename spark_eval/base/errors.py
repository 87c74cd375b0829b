"""The exception and the warning that users see, helpers for their messages, and errors for missing
packages.
"""

from __future__ import annotations

import difflib
import importlib.util
import inspect
import re
import warnings
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e]")
_LONG_QUOTE = re.compile(r"""(?<!\w)'[^']{1000,}'|"[^"]{1000,}\"""")
_LONGEST_VALUE, _LONGEST_MESSAGE = 120, 5_000


class SparkEvalError(ValueError):
    """Bad input or configuration. The message names the cause and the fix."""

    def __str__(self) -> str:
        return _safe_to_print(super().__str__())


class EmptyTable(SparkEvalError):
    """The table has no rows. `evaluate_periods` catches this, since a period may be empty."""


class SparkEvalWarning(UserWarning):
    """The call succeeded, but its input or its result looks suspicious."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("spark_eval."):
        frame, level = frame.f_back, level + 1
    warnings.warn(_safe_to_print(message), SparkEvalWarning, stacklevel=level)


def printable(text: str) -> str:
    """Escape control characters, so that a name from the data cannot move the cursor or start a line."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _safe_to_print(message: str) -> str:
    """Shorten and escape a message, since it may quote values of any length from the data."""
    message = _LONG_QUOTE.sub(lambda match: shortened(match[0], _LONGEST_VALUE), message)
    return printable_lines(shortened(message, _LONGEST_MESSAGE))


def shortened(text: str, most: int) -> str:
    """At most `most` characters.

    The middle is cut, since names that start alike tend to differ at the end.
    """
    half = most // 2 - 2
    return text if len(text) <= most else f"{text[:half]}...{text[-half:]}"


def listing(values: Iterable[object], most: int = 12) -> str:
    """Values for a message, cut short when there are many: 'a', 'b' and 3 more."""
    items = list(values)
    shown = ", ".join(shortened(repr(item), _LONGEST_VALUE) for item in items[:most]) or "none"
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def did_you_mean(name: object, known: Iterable[str], likeness: float = 0.6) -> str:
    """ " Did you mean 'x'?" for the closest known name, or "" if none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=likeness)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def unknown(kind: str, name: object, known: Iterable[str], hint: str | None = None) -> SparkEvalError:
    """The error for a name that does not exist. `hint` replaces the suggestion of `did_you_mean`."""
    names = list(known)
    hint = did_you_mean(name, names) if hint is None else hint
    return SparkEvalError(f"There is no {kind} {name!r}.{hint} Choose from: {listing(names, 50)}.")


def require_choice(keyword: str, value: object, choices: Iterable[str]) -> None:
    allowed = list(choices)
    if not isinstance(value, str) or value not in allowed:
        raise SparkEvalError(
            f"{keyword} must be one of {listing(allowed)}, not {value!r}.{did_you_mean(value, allowed)}"
        )


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """A count with its noun: "1 row" or "1,500 rows"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def empty_table() -> EmptyTable:
    return EmptyTable("The table is empty: it has no rows. Check its path and any filter.")


_DISTRIBUTIONS = {
    "yaml": "PyYAML",
    "charset_normalizer": "charset-normalizer",
    "jinja2": "Jinja2",
    "sklearn": "scikit-learn",
    "pydantic": "'pydantic>=2.5'",
}
_MISSING = re.compile(r"ModuleNotFoundError: No module named '(\w+)")


def require_package(module: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise SparkEvalError(
            f"{purpose} needs {module}, which this Python lacks: pip install {_distribution(module)}."
        )


def require_job_packages() -> None:
    for module in ("yaml", "pydantic"):
        require_package(module, "A spark-eval job")
    version = importlib.import_module("pydantic").VERSION
    if tuple(int(number) for number in re.findall(r"\d+", version)[:2]) < (2, 5):
        raise SparkEvalError(
            f"A spark-eval job needs a newer pydantic than {version}: pip install 'pydantic>=2.5'."
        )


def require_report_packages() -> None:
    for module in ("jinja2", "matplotlib"):
        require_package(module, "A report")


def missing_on_workers(error: Exception) -> SparkEvalError | None:
    """A clear error if `error` is a Spark task's failure to import a package, or else None."""
    match = _MISSING.search(str(error))
    return match and SparkEvalError(
        f"Spark's Python workers cannot import {match[1]}: pip install {_distribution(match[1])} on every "
        "node, or point PYSPARK_PYTHON at a Python that has it."
    )


def _distribution(module: str) -> str:
    return _DISTRIBUTIONS.get(module, module)
