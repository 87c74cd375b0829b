"""What a read is asked for (the source, its options and the job's columns), and what each format returns."""

from __future__ import annotations

import codecs
import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.credentials import secrets_in, without_credentials
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import as_text
from spark_eval.readers.survey import Role, Survey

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
_NAMES["listseparator"] = "list_separator"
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
        return self._separator("delimiter", "Give a character, or 'tab'.")

    @property
    def list_separator(self) -> str | None:
        return self._separator("list_separator", "Give a text such as '|', or 'space'.")

    def _separator(self, name: str, fix: str) -> str | None:
        value = self.get(name)
        if value == "":
            raise SparkEvalError(f"{self.key(name)} is empty. {fix}")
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


FILE = "__spark_eval_file"
"""The column that holds the path of each row's file."""


@dataclass(frozen=True, repr=False)
class InputSource:
    """A path, a catalog table, or a format such as jdbc whose options say where the rows are."""

    path: str | None = None
    table: str | None = None
    format: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    filter: str | None = None

    def describe(self) -> str:
        """The source in a few words, safe to print or store."""
        if self.table:
            return f"table {self.table}"
        return redact(self.path, [self]) if self.path else f"the {self.format or 'unnamed'} source"

    def __repr__(self) -> str:
        return f"<Source {self.describe()}>"


@dataclass(frozen=True)
class Needs:
    """The columns that a job will use, by role. A column may have several roles."""

    numbers: Sequence[str] = ()
    """Scores, weights and regression labels. A score may also be a list or a map."""
    classes: Sequence[str] = ()
    """Labels and hard predictions."""
    lists: Sequence[str] = ()
    """Lists of items or classes, perhaps each with a number. A column of plain numbers stays one."""
    times: Sequence[str] = ()
    texts: Sequence[str] = ()
    """Slices, keys, datasets and models, which stay as typed."""
    expressions: Sequence[str] = ()
    """The user's SQL. The columns that it mentions are read, and typed as for a filter."""
    keep_others: bool = False
    """Whether the columns not named here are kept as well."""
    features: Sequence[str] | None = ()
    """Columns that are typed as for a filter, if the source has them. None stands for all others."""
    classes_may_be_lists: bool = False
    """Whether ['cat'] and [0, 1, 0] are read as lists, and not as the names of classes."""
    late_labels: Sequence[str] = ()
    """Labels that may still be to come, so that an empty cell need not be an empty list."""
    time_zone: str | None = None
    """The zone of times in text that name none. By default, the session's."""

    def __add__(self, other: Needs) -> Needs:
        """The columns of both, with the flags of `other`."""
        roles = ("numbers", "classes", "lists", "times", "texts", "expressions")
        both: dict[str, Any] = {role: [*getattr(other, role), *getattr(self, role)] for role in roles}
        return replace(other, **both)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.numbers, *self.classes, *self.lists, *self.times, *self.texts]))


def roles_of(needs: Needs, untyped: bool) -> Iterator[tuple[str, Role]]:
    """Each needed column with its role. If a column comes more than once, its last role counts."""
    # In a typed source, text stays text unless it is needed as a number, a time or a list.
    of_classes = Role.CLASS_OR_LIST if needs.classes_may_be_lists else Role.CLASS
    by_role = {Role.TEXT: needs.texts, of_classes: needs.classes} if untyped else {}
    by_role |= {Role.TIME: needs.times, Role.NUMBER: needs.numbers, Role.IDS: needs.lists}
    return ((name, role) for role, names in by_role.items() for name in names)


def redact(text: str, sources: Sequence[InputSource]) -> str:
    """The text without the credentials of these sources, or any that a URL in it carries."""
    return without_credentials(
        text, {secret for source in sources for secret in secrets_in(source.path, source.options)}
    )


@dataclass(frozen=True)
class ReadRequest:
    spark: SparkSession
    source: InputSource
    needs: Needs
    section: str
    options: Options

    def within(self, file: str | None) -> str:
        """ " in FILE" for a message, or "" if the source is that one file."""
        name = unquote(file or "")
        is_the_source = name.rpartition("/")[2] == (self.source.path or "").rpartition("/")[2]
        return "" if is_the_source or not name else f" in {name.removeprefix('file:').replace('///', '/')}"


@dataclass(frozen=True)
class RawTable:
    """Rows under the source's own column names, and perhaps with the column FILE."""

    df: DataFrame
    untyped: bool = False
    """Whether a text column may stand for any type, as in CSV."""
    points_may_group: bool = False
    """Whether the file seems to come from a locale in which 1.234 means 1234."""
    repeated: frozenset[str] = frozenset()
    """Names that the header has more than once."""
    has_header: bool = False
    """Whether the names come from a row that had to be found."""
    surveyed: Mapping[tuple[str, Role], Survey] = field(default_factory=dict)
    """The value formats that the reader has already seen in some columns, in exactly these rows."""

    @property
    def names(self) -> list[str]:
        return [name for name in self.df.columns if name != FILE]
