"""Renders blocks as plain text, for `show()` and the jobs."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable

from spark_eval.base.errors import printable, printable_lines, shortened
from spark_eval.base.wording import display_width, text_if
from spark_eval.views.blocks import Block, Group, Notes, Paragraph, Table, TableColumn

_GAP = "  "
_LONGEST_LABEL = 48
_MAX_NOTES = 8


def render_text(blocks: Iterable[Block]) -> str:
    return printable_lines("\n\n".join(filter(None, map(_text_of, blocks))))


def _text_of(block: Block) -> str:
    """Empty for the blocks that only a page can show."""
    if isinstance(block, Paragraph):
        return _wrap(text_if(block.title, f"{block.title}: ") + block.text, text_if(block.is_indented, _GAP))
    if isinstance(block, Table):
        return _lines(_wrap(block.title), _table_text(block), _wrap(block.caption))
    if isinstance(block, Notes):
        texts, more = block.first(_MAX_NOTES)
        return _lines(*(_wrap(f"Note: {text}") for text in texts), more)
    return _lines(*map(_text_of, block.blocks)) if isinstance(block, Group) else ""


def _table_text(table: Table) -> str:
    labels = [_texts(column) for column in table.columns[: table.labels]]
    values = [_texts(column) for column in table.columns[table.labels :] if not column.is_prose]
    if not table.has_numbered_labels:
        return _aligned([[shortened(text, _LONGEST_LABEL) for text in texts] for texts in labels], values)
    text = _aligned(labels, values)
    if "\n\n" not in text and max(map(len, text.splitlines())) <= _width():
        return text
    head, *names = labels[0]  # They are too long, so they go above the table, which keeps their numbers.
    return _lines(*map(_wrap, names), _aligned([[head, *(name.partition(" ")[0] for name in names)]], values))


def _aligned(labels: list[list[str]], values: list[list[str]]) -> str:
    """Labels on the left and values on the right. Values that do not fit continue in another table below."""
    left = [_padded(texts, "left") for texts in labels]
    tables = [left]
    for column in (_padded(texts, "right") for texts in values):
        used = sum(display_width(other[0]) + len(_GAP) for other in tables[-1])
        if len(tables[-1]) > len(left) and used + display_width(column[0]) > _width():
            tables.append(left)
        tables[-1] = [*tables[-1], column]
    return "\n\n".join(
        "\n".join(_GAP.join(row).rstrip() for row in zip(*table, strict=True)) for table in tables
    )


def _texts(column: TableColumn) -> list[str]:
    cells = [
        cell.text + (" [{}, {}]".format(*cell.interval) if cell.interval else "") for cell in column.cells
    ]
    return [printable(text) for text in (column.head, *cells)]


def _padded(texts: list[str], side: str) -> list[str]:
    widest = max(map(display_width, texts))
    spaces = [" " * (widest - display_width(text)) for text in texts]
    return [text + pad if side == "left" else pad + text for text, pad in zip(texts, spaces, strict=True)]


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _width(),
        initial_indent=indent,
        subsequent_indent=indent + _GAP,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def _width() -> int:
    return min(max(shutil.get_terminal_size((100, 0)).columns, 60), 140)
