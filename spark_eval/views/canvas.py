"""The layout and style that all charts share. matplotlib is imported only when one is drawn.

Sizes are in points, and fixed, since matplotlib's own layout engines are slow.
"""

from __future__ import annotations

import io
import math
import re
import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from spark_eval.base.errors import printable
from spark_eval.base.wording import display_width, format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


WIDTH, FONT = 690.0, 9.5
INK, MUTED, FAINT, GRID = "#1a2330", "#566170", "#a3acb9", "#e6e9ee"
BLUE, ORANGE = "#0072b2", "#d55e00"
MplStyle = dict[str, Any]
"""Keywords for a matplotlib artist."""
TEXT: MplStyle = {"fontsize": FONT, "color": INK, "parse_math": False, "usetex": False}
_LABEL: MplStyle = TEXT | {"color": MUTED}
_ROW, _LEGEND_ROW = 21.0, 16.0
_UNITS = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")]
LegendEntry = tuple[str, MplStyle]


class Style(NamedTuple):
    color: str
    marker: str
    linestyle: Any

    def of_line(self, **changes: Any) -> MplStyle:
        return {**self._asdict(), "linewidth": 1.6, "markersize": 5.5, "markeredgewidth": 0, **changes}

    def of_points(self, **changes: Any) -> MplStyle:
        return self.of_line(**{"linestyle": "none", "markersize": 7.5, **changes})


# Okabe and Ito's colours. Each has its own marker and dashes too, for print in grey.
STYLES = [
    Style(BLUE, "o", "-"),
    Style(ORANGE, "s", (0, (4, 1.5))),
    Style("#009e73", "^", (0, (5, 1.2, 1, 1.2))),
    Style("#cc79a7", "v", (0, (2, 1))),
    Style("#e69f00", "P", (0, (8, 2))),
    Style("#56b4e9", "X", (0, (3, 1, 1, 1, 1, 1))),
]
BASELINE = Style("#3d4653", "D", (0, (1, 1.3)))
OTHER = Style(FAINT, "o", "-")


def text_width(text: str, size: float = FONT) -> float:
    """An estimate in points, a little above what common sans-serif fonts need."""
    return size * (
        0.6 * display_width(text) + sum(0.3 if c in "MWmw@%<=>+" else 0.1 * c.isupper() for c in text)
    )


def shorten_to(text: str, width: float) -> str:
    """The text on one line, cut in the middle if it is wider than `width`."""
    text = whole = printable(text)
    keep = min(len(whole), int(width)) // 2
    while text_width(text) > width and keep > 2:
        keep -= 1
        text = f"{whole[:keep]}…{whole[-keep:]}"
    return text


def wrap_label(text: str, width: float) -> list[str]:
    """Wrap a label on two lines if need be, since long names tend to differ in only one small part."""
    text = shorten_to(text, 1.8 * width)
    if text_width(text) <= width:
        return [text]
    breaks = [index + 1 for index, letter in enumerate(text) if letter in " _-/"]
    fitting = [
        position
        for position in breaks
        if max(text_width(text[:position]), text_width(text[position:])) <= width
    ]
    middle = min(fitting, key=lambda position: abs(2 * position - len(text)), default=len(text) // 2)
    return [text[:middle], text[middle:]]


def panels(
    count: int,
    keys: Sequence[LegendEntry] = (),
    *,
    height: float = 175,
    width: float = WIDTH,
    most_across: int = 3,
) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of `count` plots, under one legend."""
    across = min(count, most_across)
    cell, step = width / across, height + 64
    total = _legend_height(keys, width) + math.ceil(count / across) * step
    figure = _figure(width, total, keys)
    top = total - _legend_height(keys, width)
    corners = [(i % across * cell + 60, top - (i // across + 1) * step + 40) for i in range(count)]
    return figure, [_axes(figure, left, bottom, cell - 72, height) for left, bottom in corners]


def row_panels(
    labels: Sequence[str], notes: Sequence[Sequence[str]], keys: Sequence[LegendEntry] = ()
) -> tuple[Figure, list[Axes]]:
    """A figure of plots side by side, with a row for each label from y = 0 down.

    Each plot has a column of `notes` to its right.
    """
    lines = [wrap_label(label, 215) for label in labels]
    height = (_ROW + 7 * (max(map(len, lines)) - 1)) * len(labels) + 6
    figure = _figure(WIDTH, _legend_height(keys, WIDTH) + height + 64, keys)
    left = max(text_width(line) for label in lines for line in label) + 12
    margins = [max(map(text_width, column), default=0) + 24 for column in notes]
    width = (WIDTH - left - sum(margins)) / len(notes)
    plots = []
    for column, margin in zip(notes, margins, strict=True):
        axes = _axes(figure, left, 40, width, height)
        axes.set(ylim=(len(labels) - 0.4, -0.6), yticks=[])
        axes.spines["left"].set_visible(False)
        for row, note in enumerate(column):
            _beside(axes, 1 + 10 / width, row, note, ha="left", color=MUTED)
        plots.append(axes)
        left += width + margin
    for row, label in enumerate(lines):
        _beside(plots[0], -10 / width, row, "\n".join(label), ha="right", linespacing=1.05)
    return figure, plots


def label_axes(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    width, height = (size * 72 / axes.figure.dpi for size in (axes.bbox.width, axes.bbox.height))
    axes.set_title(shorten_to(title, width + 14), loc="left", y=1, pad=8, fontweight="bold", **TEXT)
    axes.set_xlabel(shorten_to(x, width + 60), **_LABEL)
    axes.set_ylabel(shorten_to(y, height + 50), **_LABEL)
    axes.xaxis.set_label_coords(0.5, -22 / height)
    ticks = _tick_labels(axes.get_yticks().tolist())
    axes.yaxis.set_label_coords(-min(48, max(map(text_width, ticks), default=0) + 10) / width, 0.5)


def with_footnote(figure: Figure, text: str) -> Figure:
    """Add a footnote, such as the positive class, to a figure that is shown without a page around it."""
    if text:
        look: MplStyle = _LABEL | {"fontsize": FONT - 2, "ha": "right", "va": "bottom"}
        figure.text(0.995, 0.002, shorten_to(text, figure.get_size_inches()[0] * 72), **look)
    return figure


def name_ticks(axis: Any, places: Sequence[float], names: Sequence[str], **keywords: Any) -> None:
    axis.set_ticks(places, names, **TEXT | keywords)


def _beside(axes: Axes, x: float, row: int, text: str, **keywords: Any) -> None:
    axes.text(x, row, text, transform=axes.get_yaxis_transform(), va="center", **TEXT | keywords)


def _figure(width: float, height: float, keys: Sequence[LegendEntry]) -> Figure:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    figure = Figure(figsize=(width / 72, height / 72), dpi=110, facecolor="white")
    figure.set_layout_engine("none")
    # Without this, a notebook draws a Figure only once pyplot has been used.
    vars(figure)["_repr_png_"] = partial(_png_of, figure)
    if keys:
        # Labels are set afterwards, since a legend drops those that start with an underscore.
        legend = figure.legend(
            [Line2D([], [], **line) for _, line in keys],
            ["-"] * len(keys),
            loc="upper left",
            ncols=_legend_columns(keys, width),
            frameon=False,
            fontsize=FONT,
            borderaxespad=0.1,
            handlelength=2.6,
            handletextpad=0.5,
            columnspacing=1.2,
            labelspacing=0.5,
        )
        for text, (label, _) in zip(legend.get_texts(), keys, strict=True):
            text.set(text=shorten_to(label, width - 50), **TEXT)
    return figure


def _legend_columns(keys: Sequence[LegendEntry], width: float) -> int:
    widths = [text_width(label) + 42 for label, _ in keys]
    return len(keys) if sum(widths) <= width else max(1, int(width // max(widths)))


def _legend_height(keys: Sequence[LegendEntry], width: float) -> float:
    return math.ceil(len(keys) / _legend_columns(keys, width)) * _LEGEND_ROW + 6 if keys else 0


def _axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    from matplotlib.ticker import MaxNLocator

    across, up = figure.get_size_inches() * 72
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up), facecolor="white")
    axes.set_axisbelow(True)
    axes.margins(0.08)
    axes.tick_params(length=0, pad=5, labelsize=FONT - 0.5, labelcolor=MUTED)
    axes.grid(True, color=GRID, linewidth=0.7, linestyle="-")
    for side, spine in axes.spines.items():
        spine.set(visible=side in ("left", "bottom"), color=FAINT, linewidth=0.7)
    x_ticks = min(6, max(2, int(width // 42)))
    for axis, ticks in ((axes.xaxis, x_ticks), (axes.yaxis, 5)):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(partial(_tick_label, axis))
    return axes


def _tick_label(axis: Any, value: float, position: int | None) -> str:
    return format_number(value, 6) if position is None else _tick_labels(axis.get_majorticklocs())[position]


def _tick_labels(values: Sequence[float]) -> list[str]:
    """Full values, with enough digits to tell them apart. matplotlib would put an offset in the corner."""
    largest = max(map(abs, values), default=0.0)
    size, suffix = next((unit for unit in _UNITS if max(unit[0], 1e4) <= largest < 1e15), (1.0, ""))
    # Zero may arrive with a rounding error.
    scaled = [value / size if abs(value) > 1e-9 * largest else 0.0 for value in values]
    digits = next((n for n in range(6, 16) if len({format_number(v, n) for v in scaled}) == len(scaled)), 6)
    return [format_number(value, digits) + suffix if value else "0" for value in scaled]


def _png_of(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def svg_of(figure: Figure, name: str) -> str:
    """What goes inside an `svg` element. Its ids derive from `name`, so charts can share a page."""
    from matplotlib import rc_context
    from matplotlib.text import Text

    image = io.StringIO()
    settings = {
        "svg.fonttype": "none",
        "svg.hashsalt": name,
        "font.sans-serif": ["DejaVu Sans"],
        "text.usetex": False,
    }
    for text in figure.findobj(Text):  # The user's own settings must not send a report through LaTeX.
        text.set_usetex(False)
    with rc_context(cast(Any, settings)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser's fonts draw the text.
        figure.savefig(image, format="svg")
    # matplotlib's style sheet would apply to the whole page, and every figure numbers its groups alike.
    shapes = image.getvalue().partition("</defs>")[2].rpartition("</svg>")[0]
    return re.sub(r'<g id="[\w.]+"', "<g", shapes)


def draw_estimates(axes: Axes, table: pd.DataFrame, styles: Sequence[Style], filled: Sequence[bool]) -> None:
    """Draw each row's value and interval on a line of `row_panels`. Rows not `filled` are hollow."""
    for row, (value, lower, upper) in enumerate(table[["value", "lower", "upper"]].to_numpy(dtype=float)):
        style = styles[row]
        if np.isfinite(lower + upper):
            axes.plot(
                [lower, upper],
                [row, row],
                color=style.color,
                linewidth=2 if filled[row] else 1.1,
                solid_capstyle="round",
            )
        if np.isfinite(value):
            axes.plot([value], [row], **style.of_points() if filled[row] else hollow(style))


def hollow(style: Style) -> MplStyle:
    return style.of_points(markerfacecolor="white", markeredgewidth=1.3, markersize=6.5)
