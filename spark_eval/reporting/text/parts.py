"""The parts of a split: their sizes and class shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from spark_eval.reporting.content.blocks import figures, names
from spark_eval.reporting.content.numbers import counts, percent
from spark_eval.reporting.text import layout

_MOST_PARTS = 20
_MOST_CLASSES = 8


def split_text(summary: Sequence[Mapping[str, Any]]) -> str:
    """From rows of `fold`, `split`, `class` (as far as they apply), `rows` and `share`."""
    kinds = [name for name in ("fold", "split") if name in summary[0]]
    sizes: Counter[tuple[str, ...]] = Counter()
    classes: Counter[str | None] = Counter()
    shares = {}
    for row in summary:
        part = tuple(str(row[name]) for name in kinds)
        sizes[part] += row["rows"]
        if "class" in row:
            classes[row["class"]] += row["rows"]
            shares[part, row["class"]] = row["share"]
    parts = list(sizes)[:_MOST_PARTS]
    columns = [figures("rows", counts(sizes[part] for part in parts))]
    if len(kinds) == 1:  # time folds overlap, so they have no shares of a whole
        columns.append(figures("of all", [percent(sizes[part] / sizes.total()) for part in parts]))
    for name, _ in classes.most_common(_MOST_CLASSES):
        cells = [percent(shares.get((part, name), 0)) for part in parts]
        columns.append(figures(f"class {'null' if name is None else name}", cells))
    return layout.lines(
        layout.table([names(name, [part[at] for part in parts]) for at, name in enumerate(kinds)], columns),
        layout.not_shown(len(sizes) - _MOST_PARTS, "parts"),
        layout.not_shown(len(classes) - _MOST_CLASSES, "classes"),
    )
