"""What a view is made of. `html` has a macro for each kind of block, and `text` lays out columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from spark_eval.reporting.content.numbers import Scale

GOOD, BAD, DOUBT, PLAIN = "good", "bad", "doubt", "plain"
_MOST_NOTES = 12


class Cell(NamedTuple):
    """`kind` is name, text, number or best, or else the tone of a badge. `detail` goes underneath."""

    text: str
    kind: str = "number"
    detail: str = ""


class Column(NamedTuple):
    head: str
    cells: Sequence[Cell]
    detail: str = ""


class Card(NamedTuple):
    title: str
    name: str
    figure: str
    detail: str = ""
    badge: Cell | None = None


class Heading(NamedTuple):
    """The user's own words above a report."""

    title: str | None
    description: str | None


@dataclass(frozen=True)
class Table:
    """The first column names the rows."""

    columns: Sequence[Column]
    title: str = ""
    caption: str = ""
    marked: int | None = None  # the row that stands out


@dataclass(frozen=True)
class Folded:
    """Blocks that open on a click."""

    title: str
    blocks: Sequence[object]


@dataclass(frozen=True)
class Remark:
    text: str
    title: str = ""


@dataclass(frozen=True)
class Notes:
    texts: Sequence[str]

    @classmethod
    def of(cls, texts: Iterable[str]) -> Notes:
        unique = list(dict.fromkeys(texts))
        more = left_out(len(unique) - _MOST_NOTES, "note")
        return cls([*unique[:_MOST_NOTES], *filter(None, [more])])


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[object]
    lead: str = ""


def names(head: str, texts: Iterable[str], kind: str = "name") -> Column:
    return Column(head, [Cell(text, kind) for text in texts])


def figures(head: str, texts: Iterable[str]) -> Column:
    return names(head, texts, "number")


def estimated(head: str, rows: pd.DataFrame, value: str = "value", signed: bool = False) -> Column:
    """Values over their interval, or over their standard deviation, if the rows have either."""
    scale, cells = Scale.of(rows[value], signed), []
    for number, lower, upper, std in rows.reindex(columns=[value, "lower", "upper", "std"]).to_numpy(float):
        detail = between(scale, lower, upper) if pd.isna(std) else f"± {scale.number(std)}"
        cells.append(Cell(scale.number(number), "number", "" if pd.isna(number) else detail))
    return Column(head, cells)


def between(scale: Scale, lower: float | None, upper: float | None) -> str:
    return "" if pd.isna(lower) or pd.isna(upper) else f"{scale.number(lower)} to {scale.number(upper)}"


def left_out(count: int, noun: str, plural: str = "") -> str:
    if count <= 0:
        return ""
    return (
        f"1 more {noun} is not shown."
        if count == 1
        else f"{count:,} more {plural or noun + 's'} are not shown."
    )
