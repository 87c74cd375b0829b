"""Tables and paragraphs in plain text."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable, Sequence

from spark_eval.core.errors import printable
from spark_eval.reporting.content.blocks import Column
from spark_eval.reporting.content.phrases import cells_wide

_GAP = "  "
_LONGEST_LABEL = 48


def width() -> int:
    return min(max(shutil.get_terminal_size((100, 0)).columns, 60), 140)


def table(labels: Sequence[Column], values: Sequence[Column], longest_label: int = _LONGEST_LABEL) -> str:
    """Labels on the left and values on the right. Values that do not fit go on in a block below."""
    left = [
        _padded([_shortened(text, longest_label) for text in _texts(column)], "left") for column in labels
    ]
    blocks = [left]
    for texts in map(_texts, values):
        column = _padded([printable(text) for text in texts], "right")
        used = sum(cells_wide(other[0]) + len(_GAP) for other in blocks[-1])
        if len(blocks[-1]) > len(left) and used + cells_wide(column[0]) > width():
            blocks.append(left)
        blocks[-1] = [*blocks[-1], column]
    return "\n\n".join(
        "\n".join(_GAP.join(row).rstrip() for row in zip(*block, strict=True)) for block in blocks
    )


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text),
        width(),
        initial_indent=indent,
        subsequent_indent=indent + _GAP,
        break_long_words=False,
        break_on_hyphens=False,
    )


def notes(texts: Iterable[str], most: int = 8) -> str:
    unique = list(dict.fromkeys(texts))
    shown = [paragraph(f"Note: {text}") for text in unique[:most]]
    return lines(*shown, not_shown(len(unique) - most, "notes"))


def not_shown(count: int, things: str) -> str:
    return f"({things} not shown: {count:,})" if count > 0 else ""


def lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def sections(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _texts(column: Column) -> list[str]:
    return [column.head, *(cell.text for cell in column.cells)]


def _shortened(text: str, longest: int) -> str:
    """Cut from the middle, since names that start alike tend to differ at the end."""
    text, half = printable(text), longest // 2 - 2
    return text if len(text) <= longest else f"{text[:half]}...{text[-half:]}"


def _padded(cells: list[str], side: str) -> list[str]:
    widest = max(map(cells_wide, cells))
    spaces = [" " * (widest - cells_wide(cell)) for cell in cells]
    return [cell + pad if side == "left" else pad + cell for cell, pad in zip(cells, spaces, strict=True)]
