"""Where a table is, and which of its columns a job will use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from spark_eval.base.credentials import secrets_in, without_credentials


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
    """SQL of the user's. The columns that it mentions are read, and typed as for a filter."""
    keep_others: bool = False
    """Whether the columns not named here are kept as well."""
    features: Sequence[str] | None = ()
    """Columns that are typed as for a filter, if the source has them. None stands for all others."""
    classes_may_be_lists: bool = False
    """Whether ['cat'] and [0, 1, 0] are read as lists, and not as the names of classes."""
    time_zone: str | None = None
    """Of the times in text that name none. By default, the session's."""

    def __add__(self, other: Needs) -> Needs:
        """The columns of both, with the other's switches."""
        roles = ("numbers", "classes", "lists", "times", "texts", "expressions")
        both: dict[str, Any] = {role: [*getattr(other, role), *getattr(self, role)] for role in roles}
        return replace(other, **both)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.numbers, *self.classes, *self.lists, *self.times, *self.texts]))


def redact(text: str, sources: Sequence[InputSource]) -> str:
    """The text without the credentials of these sources, or any that a URL in it carries."""
    return without_credentials(
        text, {secret for source in sources for secret in secrets_in(source.path, source.options)}
    )
