"""What a read is asked for (the source, and the columns that the job needs), and what each format returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.credentials import secrets_in, without_credentials
from spark_eval.readers.options import Options
from spark_eval.readers.survey import Role, Survey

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
