"""The slices that a search found: how large each is, against how much worse."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from spark_eval.error_analysis.result import Findings
from spark_eval.reporting.content.findings import whose_metric
from spark_eval.reporting.figures import canvas
from spark_eval.reporting.figures.canvas import BLUE, FAINT, MUTED, STYLES, TEXT, Chart, Key

_MOST_NAMED = 10
_SHARES = [step * 10.0**power for power in range(-12, 1) for step in (1, 2, 5)]


def findings_chart(found: Findings) -> Chart:
    rows, against = found.frames["findings"], found.settings.against
    named = enumerate(rows["slice"].head(_MOST_NAMED), start=1)
    keys: list[Key] = [(f"{place}. {name}", {"linestyle": "none"}) for place, name in named]
    figure, (axes,) = canvas.panels(1, keys)
    axes.axhline(0, color=FAINT, linewidth=0.7)
    axes.vlines(rows["share"], rows["lower"], rows["upper"], color=BLUE, linewidth=1.2)
    axes.plot(rows["share"], rows["gap"], **STYLES[0].of_points())
    least, most = rows["share"].min() / 5, min(rows["share"].max() * 2, 1)
    ticks = [share for share in _SHARES if least <= share <= most]
    ticks = ticks[:: 3 if len(ticks) > 10 else 1]
    axes.set(xscale="log", xlim=(least, most * 1.1))
    axes.xaxis.set_minor_locator(NullLocator())
    canvas.name_ticks(axes.xaxis, ticks, [f"{share * 100:g}%" for share in ticks], color=MUTED)
    canvas.describe(axes, whose_metric(found), "share of the rows", f"worse than {against or 'elsewhere'} by")
    _number_points(axes, list(zip(rows["share"], rows["gap"], strict=True)))
    return figure


def _number_points(axes: Axes, points: list[tuple[float, float]]) -> None:
    """Points that lie close together share a label. The axes must have their limits by now."""
    axes.get_ylim()  # which brings the scale up to date
    places = axes.transData.transform(points) * 72 / axes.figure.dpi
    numbers: dict[int, list[str]] = {}
    for at, (x, y) in enumerate(places):
        near = (one for one in numbers if abs(places[one][0] - x) < 40 and abs(places[one][1] - y) < 12)
        numbers.setdefault(next(near, at), []).append(str(at + 1))
    for at, own in numbers.items():
        axes.annotate(
            ", ".join(own), points[at], xytext=(6, 0), textcoords="offset points", va="center", **TEXT
        )
