"""A figure as a block of the page."""

from __future__ import annotations

from dataclasses import dataclass

from matplotlib.figure import Figure

from spark_eval.reporting.figures import svg_shapes


@dataclass(frozen=True)
class Picture:
    shapes: str  # SVG, with its text escaped already
    width: float
    height: float
    description: str
    caption: str = ""

    @classmethod
    def of(cls, figure: Figure, description: str, caption: str = "") -> Picture:
        return cls(*svg_shapes(figure), description, caption)
