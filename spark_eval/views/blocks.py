"""The blocks that describe a result, whatever the medium. `terminal.py` and `html.py` render them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from spark_eval.base.errors import counted
from spark_eval.base.wording import join_words, text_if
from spark_eval.views import canvas
from spark_eval.views.numbers import NumberFormat

if TYPE_CHECKING:
    from matplotlib.figure import Figure


GOOD, BAD, DOUBT, PLAIN = "good", "bad", "doubt", "plain"
"""The tones of a badge."""
Block = object
"""One of the dataclasses below."""


class Cell(NamedTuple):
    """`kind` is name, text, number or best, or else a badge's tone. A page shows `detail` under the text."""

    text: str
    kind: str = "number"
    detail: str = ""
    interval: tuple[str, str] | None = None


class TableColumn(NamedTuple):
    head: str
    cells: Sequence[Cell]
    detail: str = ""
    is_prose: bool = False  # too wide for a terminal, which leaves it out


class Card(NamedTuple):
    """A key figure at the top of a report."""

    title: str
    name: str
    figure: str
    detail: str = ""
    badge: Cell | None = None


class Headline(NamedTuple):
    """A sentence in three parts, so that a page can set the model's name apart."""

    before: str
    model: str = ""
    after: str = ""

    def __str__(self) -> str:
        return join_words(*self)


@dataclass(frozen=True)
class Table:
    columns: Sequence[TableColumn]
    title: str = ""
    caption: str = ""
    marked: int | None = None  # the row to highlight
    labels: int = 1  # how many of the first columns name the rows
    has_numbered_labels: bool = False  # they start with "1. ", and would change their meaning if cut short

    def split(self, across: int = 6) -> list[Table]:
        """For a page: tables of about equal width, each with at most `across` columns of values."""
        label, *values = self.columns
        parts = np.array_split(np.arange(len(values)), max(1, math.ceil(len(values) / across)))
        return [
            Table(
                [label, *(values[index] for index in part)],
                text_if(part is parts[0], self.title),
                text_if(part is parts[-1], self.caption),
            )
            for part in parts
            if len(part)
        ]


@dataclass(frozen=True)
class Paragraph:
    text: str
    title: str = ""
    is_indented: bool = False


@dataclass(frozen=True)
class Notes:
    texts: Sequence[str]

    def first(self, most: int) -> tuple[list[str], str]:
        """The first distinct notes, and a sentence on how many more there are."""
        distinct = list(dict.fromkeys(filter(None, self.texts)))
        return distinct[:most], not_shown(len(distinct) - most, "note")


@dataclass(frozen=True)
class Group:
    """Blocks that belong together. A terminal puts no blank line between them."""

    blocks: Sequence[Block]


@dataclass(frozen=True)
class Folded:
    """Blocks that open on a click. A terminal leaves them out."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class About:
    """A few phrases on what was evaluated, for the top of a page."""

    phrases: Sequence[str]


@dataclass(frozen=True)
class Picture:
    """A chart on a page. A terminal leaves it out."""

    figure: Figure
    description: str
    caption: str = ""

    @cached_property
    def svg(self) -> str:
        return canvas.svg_of(self.figure, self.description)


@dataclass(frozen=True)
class Opening:
    """The first screen of a page: the answer, and how sure it is.

    `sureness` and `confirmation` are badges.
    """

    headline: Headline
    tone: str
    reason: str
    goal: str = ""
    constraints: Sequence[str] = ()
    rules: Sequence[str] = ()
    sureness: Cell | None = None
    confirmation: Cell | None = None
    limits: Table | None = None
    cards: Sequence[Card] = ()
    table: Table | None = None
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    lead: str = ""


class Page(NamedTuple):
    """The content of a report."""

    about: About
    opening: Opening
    sections: Sequence[Section]


def name_column(head: str, texts: Iterable[str], kind: str = "name") -> TableColumn:
    return TableColumn(head, [Cell(text, kind) for text in texts])


def number_column(head: str, texts: Iterable[str]) -> TableColumn:
    return name_column(head, texts, "number")


def estimate_column(
    head: str, rows: pd.DataFrame, value: str = "value", signed: bool = False, precise: bool = False
) -> TableColumn:
    """The rows' values, each with its interval (`lower` and `upper`) or its `std`, if it has either.

    Beside an interval more than three digits are mostly noise, so they are added only if `precise`.
    """
    table = rows.reindex(columns=[value, "lower", "upper", "std"]).to_numpy(float)
    has_intervals = not np.isnan(table[:, 1]).all()
    style, cells = NumberFormat.of(rows[value], signed, extra=0 if has_intervals and not precise else 2), []
    for number, lower, upper, std in table:
        interval = (
            None if np.isnan([number, lower, upper]).any() else (style.number(lower), style.number(upper))
        )
        spread = text_if(not np.isnan(number + std), f"± {style.number(std)}")
        cells.append(Cell(style.number(number), "number", spread, interval))
    return TableColumn(head, cells)


def not_shown(count: int, noun: str, plural: str = "") -> str:
    """A sentence on how many things were left out, or "" if none were."""
    return text_if(
        count > 0, counted(count, f"more {noun} is", f"more {plural or noun + 's'} are") + " not shown."
    )


def pairs_table(entries: Mapping[str, str]) -> Table:
    """A table of names and their texts, without heads. Entries with no text are left out."""
    filled = {name: text for name, text in entries.items() if text}
    return Table([name_column("", filled), name_column("", filled.values(), "text")])


@dataclass(frozen=True)
class ConfusionMatrix:
    """Rows are actual classes and columns predicted ones. The classes `not_shown` share the last of each."""

    model: str
    labels: list[str]
    counts: np.ndarray
    left_out: int

    @property
    def shares(self) -> np.ndarray:
        """Each cell's share of its actual class.

        NaN for the cell that mixes the hits and mistakes of those left out.
        """
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        if self.left_out:
            shares[-1, -1] = np.nan
        return np.asarray(shares)


@dataclass(frozen=True)
class ConfusionMatrices:
    matrices: list[ConfusionMatrix]
    caption: str


def reasons_by_model(reasons: Mapping[str, str], most: int = 10) -> Group:
    lines = [Paragraph(reason, model, is_indented=True) for model, reason in reasons.items()]
    return Group([*lines[:most], Paragraph(not_shown(len(lines) - most, "reason"))])
