"""The options that settle what a file leaves open. Their names are Spark's, where Spark has one."""

from __future__ import annotations

import codecs
import difflib
from collections.abc import Mapping

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import as_text

_FLAG = ("true", "false")
_CHOICES = {
    "decimalMark": (".", ","),
    "dateOrder": ("dmy", "mdy", "ymd"),
    "totalsRow": ("drop", "keep"),
    "header": _FLAG,
    "multiLine": _FLAG,
}
_FREE = ("delimiter", "encoding", "quote", "escape", "comment", "headerRow", "sheet", "nullValue")
_NAMES = {name.lower(): name for name in (*_CHOICES, *_FREE, "dateFormat", "timestampFormat")}
_NAMES |= {"sep": "delimiter", "charset": "encoding"}
# What people who know pandas or R will try.
_MISTAKEN = {
    "decimal": "decimalMark",
    "dayfirst": "dateOrder",
    "skiprows": "headerRow",
    "sheetname": "sheet",
    "navalues": "nullValue",
    "separator": "delimiter",
}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


class Options:
    """A source's options: the reader's own, by their documented names, and the rest for Spark."""

    def __init__(self, options: Mapping[str, object], section: str) -> None:
        self._section = section
        self._own: dict[str, str] = {}
        self.for_spark: dict[str, str] = {}
        for key, value in options.items():
            name = _NAMES.get(_folded(key))
            if name is None:
                self.for_spark[key] = as_text(value)
            elif name in self._own:
                raise SparkEvalError(f"{self.key(name)} is given twice, once as {key!r}. Keep one.")
            else:
                self._own[name] = as_text(value)

    def key(self, name: str) -> str:
        return f"{self._section}.options.{name}"

    def get(self, name: str) -> str | None:
        value = self._own.get(name)
        if value is None or name not in _CHOICES:
            return value
        if value.lower() not in _CHOICES[name]:
            raise SparkEvalError(f"{self.key(name)} must be one of {listing(_CHOICES[name])}, not {value!r}.")
        return value.lower()

    def character(self, name: str) -> str | None:
        value = self.get(name)
        if value is not None and len(value) > 1:
            raise SparkEvalError(f"{self.key(name)} must be one character, not {value!r}.")
        return value

    @property
    def delimiter(self) -> str | None:
        value = self.get("delimiter")
        if value == "":
            raise SparkEvalError(f"{self.key('delimiter')} is empty. Give a character, or 'tab'.")
        return value and _DELIMITERS.get(value.lower(), value)

    @property
    def encoding(self) -> str | None:
        """Python's name for the encoding that was given."""
        value = self.get("encoding")
        if value is None:
            return None
        try:
            "".encode(value)
        except LookupError:
            raise SparkEvalError(
                f"{self.key('encoding')} must be an encoding such as UTF-8 or windows-1252, not {value!r}."
            ) from None
        return codecs.lookup(value).name.removesuffix("-sig")

    @property
    def header_row(self) -> int | None:
        value = self.get("headerRow")
        if value is not None and not (value.isdecimal() and int(value) > 0):
            raise SparkEvalError(f"{self.key('headerRow')} must be a line number from 1, not {value!r}.")
        return int(value) if value else None

    def require_effective(self) -> None:
        """Spark ignores an option that it does not know, so a slip would change the result unseen."""
        for name in _CHOICES:
            self.get(name)
        for key, value in self.for_spark.items():
            folded = _folded(key)
            near = difflib.get_close_matches(folded, _NAMES, n=1, cutoff=0.85)
            if meant := _MISTAKEN.get(folded) or (near and _NAMES[near[0]]):
                raise SparkEvalError(f"there is no option {self.key(key)}. Did you mean {meant!r}?")
            if folded == "mode" and value.upper() != "FAILFAST":
                raise SparkEvalError(f"a malformed row is always an error, so remove {self.key(key)}.")
            if folded == "timezone":
                raise SparkEvalError(
                    f"{self.key(key)} would have no effect. Set spark.sql.session.timeZone instead."
                )


def _folded(key: str) -> str:
    return key.lower().replace("_", "")
