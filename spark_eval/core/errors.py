"""The one exception that users catch, and the wording that its messages share."""

from __future__ import annotations

import difflib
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
        return _fit_to_print(super().__str__())


class EmptyTable(SparkEvalError):
    """There are no rows, which is no fault in a period."""


class SparkEvalWarning(UserWarning):
    """The work was done, but something about it deserves a look."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("spark_eval."):
        frame, level = frame.f_back, level + 1
    warnings.warn(_fit_to_print(message), SparkEvalWarning, stacklevel=level)


def printable(text: str) -> str:
    """A name from the data must not move the cursor or start a line of its own."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _fit_to_print(message: str) -> str:
    """Messages quote values from the data, which may be of any length."""
    message = _LONG_QUOTE.sub(lambda found: _shortened(found[0], _LONGEST_VALUE), message)
    return printable_lines(_shortened(message, _LONGEST_MESSAGE))


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-most // 2 :]}"


def listing(values: Iterable[object], most: int = 12) -> str:
    """Values for a message, cut short when there are many: 'a', 'b' and 3 more."""
    items = list(values)
    shown = ", ".join(_shortened(repr(item), _LONGEST_VALUE) for item in items[:most]) or "none"
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def did_you_mean(name: object, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence with a leading space that names the nearest known name, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=likeness)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def unknown(kind: str, name: object, known: Iterable[str], hint: str | None = None) -> SparkEvalError:
    """The error for a name that is not there. It says what is. `hint` replaces that of `did_you_mean`."""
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
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def empty_table() -> EmptyTable:
    return EmptyTable("The table is empty: it has no rows. Check its path and any filter.")
