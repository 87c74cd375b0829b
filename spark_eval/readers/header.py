"""Finds the delimiter and the header among the first rows of a CSV file or a sheet, and matches
column names.
"""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from spark_eval.base.errors import SparkEvalError
from spark_eval.readers.request import Options
from spark_eval.spark.columns import name_folding

_INVISIBLE = re.compile("[\ufeff\u200b\0]")
CellsByLine = dict[int, list[str]]
"""Cells by line number."""
TOTALS_LABEL = r"(?i:(?:grand |sub)?totals?|sum|summe|gesamt(?:ergebnis)?|totale|totaal|total général):?"
_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")
_QUOTED_WORDS = re.compile(r'"[^"\n]*"(?: "[^"\n]*")+\r?\n')  # the header of R's write.table
_STAND_IN = "\x1f"


def tidy_name(name: str) -> str:
    return " ".join(_INVISIBLE.sub("", name).split())


def loose_name(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return re.sub("[ _]", "", tidy_name(unicodedata.normalize("NFKC", name)).casefold())


def matching_names(name: str, names: Sequence[str]) -> list[str]:
    """The `names` that `name` refers to: exactly, or ignoring case, or else ignoring spaces and underscores
    too.
    """
    for form in (str, lambda text: tidy_name(text).casefold(), loose_name):
        if matches := [other for other in names if form(other) == form(name)]:
            return matches
    return []


def distinct_names(header: Iterable[str]) -> tuple[list[str], frozenset[str]]:
    """A name for each column that Spark can tell from the others, and the set of names that were repeated."""
    names = [tidy_name(cell) or f"_c{index}" for index, cell in enumerate(header)]
    fold = name_folding(names)
    taken = set(map(fold, names))
    first: dict[str, str] = {}
    repeated = set()
    for index, name in enumerate(names):
        if fold(name) not in first:
            first[fold(name)] = name
            continue
        repeated.add(first[fold(name)])
        while fold(names[index]) in taken:
            names[index] += f"_{index}"
        taken.add(fold(names[index]))
    return names, frozenset(repeated)


@dataclass(frozen=True)
class HeaderLayout:
    """The column names, and where the header is."""

    header: list[str]
    """One cell per column, as typed. Blank where the column has no name."""
    titles: list[list[str]]
    """The rows above the header."""
    line: int
    """The header's line number, or 0 for none."""


def find_delimiter(text: str, wanted: Sequence[str], options: Options) -> tuple[str, CellsByLine]:
    """The delimiter that reveals most of the wanted columns. Ties go to the one with the most even rows."""
    declared = re.match(r'"?sep=(.)"?[,;\t]*\r?\n', text, re.IGNORECASE)
    given = options.delimiter or (declared and declared[1])
    candidates = [given] if given else [*_DELIMITERS, " "] if _QUOTED_WORDS.match(text) else _DELIMITERS
    tables = {delimiter: split_rows(text, delimiter, options) for delimiter in candidates}

    def fit(delimiter: str) -> tuple[int, bool, bool, int]:
        rows = [row for row in tables[delimiter].values() if not is_blank(row)]
        width, count = _usual_width(rows)
        # Decimal commas cut the rows of a semicolon file evenly too, but not its header.
        return count_wanted_names(rows, wanted), width > 1, count == len(rows), count

    best = max(tables, key=fit)
    return best, tables[best]


def split_rows(text: str, delimiter: str, options: Options) -> CellsByLine:
    quote, comment = options.character("quote"), options.character("comment")
    if len(delimiter) > 1:
        text, delimiter = text.replace(delimiter, _STAND_IN), _STAND_IN
    if delimiter in (quote or '"', "\n", "\r"):
        raise SparkEvalError(f"{options.key('delimiter')} cannot be {delimiter!r}.")
    lines = io.StringIO(text.replace("\0", ""), newline=None)
    reader = csv.reader(
        ("\n" if comment and line.startswith(comment) else line for line in lines),
        delimiter=delimiter,
        quotechar=quote or '"',
        quoting=csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL,
        skipinitialspace=delimiter != " ",
    )
    rows: CellsByLine = {}
    line = 1
    try:
        for row in reader:
            rows[line] = [cell.replace(_STAND_IN, " ") for cell in row]
            line = reader.line_num + 1
    except csv.Error:
        pass  # A cell too long for this parser ends the sample. Spark reads and checks every row.
    return rows


def find_layout(rows: CellsByLine, wanted: Sequence[str], options: Options) -> HeaderLayout:
    filled = {line: row for line, row in rows.items() if not is_blank(row)}
    if not filled:
        raise SparkEvalError("it is empty.")
    if options.get("header") == "false":
        return HeaderLayout([""] * len(next(iter(filled.values()))), [], 0)
    line = options.header_row or _header_line(filled, wanted, options)
    if line not in filled:
        raise SparkEvalError(f"{options.key('headerRow')} is {line}, but no header starts on that line.")
    header = filled[line]
    below = [row for number, row in filled.items() if number > line]
    width, _ = _usual_width(below)
    if width > len(header) and all(is_blank(row[len(header) :]) for row in below):
        header = header + [""] * (width - len(header))
    return HeaderLayout(header, [row for number, row in filled.items() if number < line], line)


def with_row_names(layout: HeaderLayout, rows: CellsByLine, text: str, delimiter: str) -> HeaderLayout:
    """Add a blank header cell for the row names that R's write.table puts at the start of each row."""
    below = [row for number, row in rows.items() if number > layout.line and not is_blank(row)]
    whole = below[:-1] or below  # The head may end within a row.
    if not (layout.line and whole) or any(len(row) != len(layout.header) + 1 for row in whole):
        return layout
    # A decimal comma adds a cell to every row too.
    may_be_decimals = delimiter == "," and not re.search(r'\n"|\d\.\d', text)
    if may_be_decimals or len({row[0] for row in below}) < len(below):
        return layout
    return replace(layout, header=["", *layout.header])


def count_wanted_names(rows: Sequence[list[str]], wanted: Sequence[str]) -> int:
    """How many of the wanted names the best of these rows holds."""
    names = {loose_name(name) for name in wanted}
    return max((len(names.intersection(map(loose_name, row))) for row in rows), default=0) if names else 0


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def totals_error(row: str, options: Options) -> SparkEvalError:
    return SparkEvalError(
        f"the last row{row} looks like a row of totals. Set {options.key('totalsRow')} to drop or keep."
    )


def _header_line(rows: CellsByLine, wanted: Sequence[str], options: Options) -> int:
    width, _ = _usual_width([_without_blank_end(row) for row in rows.values()])

    def fit(line: int) -> tuple[int, bool]:
        return count_wanted_names([rows[line]], wanted), len(_without_blank_end(rows[line])) >= width

    first = next(iter(rows))
    best = max(rows, key=fit)
    if not fit(best)[0] and any(map(_NUMBER.fullmatch, rows[best])):
        return first
    for line, row in rows.items():
        if line < best and len(row) >= width > 1 and all(row[:width]) and any(map(_NUMBER.fullmatch, row)):
            if fit(best)[0] <= 1 < len(wanted):
                # This is a value that happens to equal a name. The missing column is reported later.
                return first
            raise SparkEvalError(
                f"line {line} looks like data, but the header is on line {best}. Move the header to the "
                f"top, or set {options.key('headerRow')} to {best} to skip what is above it."
            )
    return best


def _usual_width(rows: Sequence[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, the larger on a tie, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))


def _without_blank_end(row: list[str]) -> list[str]:
    return row[: max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)]
