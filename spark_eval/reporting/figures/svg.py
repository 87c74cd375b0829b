"""A figure as SVG that can stand in a page beside others: real text, and no ids or style sheet."""

from __future__ import annotations

import io
import re
from typing import Any

from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from spark_eval.reporting.figures.canvas import text_width

_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_PRELUDE = re.compile(r"\A.*?</style>\s*</defs>", re.DOTALL)
_GEOMETRY = re.compile(r'<path d="[^"]*"')
_SPARE_DIGITS = re.compile(r"(?<=\.\d\d)\d+")


class _Renderer(RendererSVG):
    """The browser sets the text, so every script shows. matplotlib has only a global setting for that."""

    # These write each shape in place, where RendererSVG would define it once under an id.
    draw_markers = RendererBase.draw_markers
    draw_path_collection = RendererBase.draw_path_collection
    open_group = RendererBase.open_group
    close_group = RendererBase.close_group

    def draw_path(self, gc: Any, *arguments: Any, **keywords: Any) -> None:
        # A clip needs an id too, and no figure draws beyond its axes.
        gc.set_clip_rectangle(None)
        gc.set_clip_path(None)
        super().draw_path(gc, *arguments, **keywords)

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return text_width(s, size), size, 0.22 * size

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        size = prop.get_size_in_points()
        anchor, share = _ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        attributes = {
            "transform": f"translate({x:.1f} {y:.1f})" + (f" rotate({-angle:g})" if angle else ""),
            "x": f"{share * text_width(s, size):.1f}",
            "text-anchor": anchor,
            "font-size": f"{size:g}",
            "font-weight": "600" if prop.get_weight() == "bold" else "400",
            "fill": to_hex(gc.get_rgb()),
        }
        self.writer.element("text", s, attrib=attributes)

    def draw_tex(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, *, mtext: Any = None
    ) -> None:
        self.draw_text(gc, x, y, s, prop, angle, mtext=mtext)


def svg_shapes(figure: Figure) -> tuple[str, float, float]:
    """What goes inside an `svg` element, and its width and height in points."""
    figure.set_dpi(72)
    width, height = figure.bbox.size
    written = io.StringIO()
    renderer = _Renderer(width, height, written)
    figure.draw(renderer)
    renderer.finalize()
    shapes = _PRELUDE.sub("", written.getvalue()).rpartition("</svg>")[0]
    shapes = _GEOMETRY.sub(lambda path: _SPARE_DIGITS.sub("", path[0]).replace("\n", ""), shapes)
    return shapes, width, height
