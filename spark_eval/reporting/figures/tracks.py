"""Values over periods, with interval bands and limits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spark_eval.core.errors import SparkEvalError, require_choice
from spark_eval.core.names import find_name
from spark_eval.monitoring.periods import Periods
from spark_eval.reporting.content.health import basis_of_periods
from spark_eval.reporting.content.tracks import (
    Timeline,
    Track,
    drift_table,
    drift_track,
    metric_track,
    rows_track,
)
from spark_eval.reporting.figures import canvas
from spark_eval.reporting.figures.canvas import FAINT, GRID, INK, MUTED, ORANGE, STYLES, Chart, Key, Look

_LIMIT: Look = {"color": INK, "linewidth": 1.2, "linestyle": (0, (4, 2))}
_FAILURE: Look = {"color": ORANGE, "marker": "X", "markersize": 9, "markeredgewidth": 0, "linestyle": "none"}
_PROVISIONAL: Look = {"color": GRID, "linewidth": 9, "solid_capstyle": "butt"}
_OTHERS: Look = {"color": FAINT, "linewidth": 0.6, "alpha": 0.7}
_OPTIONS = {"trend": ("metric", "model"), "rows": ("model",), "drift": ("reference", "model")}


def tracks_chart(timeline: Timeline, tracks: Sequence[Track], most_across: int = 2) -> Chart:
    """Tracks side by side share a legend, so they must have the same lines."""
    keys: list[Key] = [
        (label, style.of_line()) for label, style in zip(tracks[0].lines, STYLES, strict=False)
    ]
    extras = [
        ("the others", _OTHERS, any(track.faint for track in tracks)),
        ("limit", _LIMIT, any(track.limit is not None for track in tracks)),
        ("fails", _FAILURE, any(track.failures for track in tracks)),
        ("provisional", _PROVISIONAL, any(window.provisional for window in timeline.windows)),
    ]
    keys += [(label, look) for label, look, is_drawn in extras if is_drawn]
    figure, plots = canvas.panels(len(tracks), keys, height=120, most_across=most_across)
    for axes, track in zip(plots, tracks, strict=True):
        _draw(axes, timeline, track)
        _date_ticks(axes, timeline, 6 if len(tracks) == 1 else 3)
        canvas.describe(axes, track.title)
    return figure


def _draw(axes: Axes, timeline: Timeline, track: Track) -> None:
    names, places = timeline.names, np.arange(len(timeline.windows))

    def column(line: pd.DataFrame, name: str) -> np.ndarray:
        return line.reindex(index=names, columns=[name])[name].to_numpy(dtype=float, na_value=np.nan)

    for at in (at for at, window in enumerate(timeline.windows) if window.provisional):
        axes.axvspan(at - 0.5, at + 0.5, color=GRID, linewidth=0, zorder=0)
    for line in track.faint:
        axes.plot(places, column(line, "value"), **_OTHERS)
    for line, style in list(zip(track.lines.values(), STYLES, strict=False))[::-1]:
        lower, upper = column(line, "lower"), column(line, "upper")
        axes.fill_between(places, lower, upper, color=style.color, alpha=0.15, linewidth=0)
        is_alone = np.isnan(np.append(lower[1:], np.nan)) & np.isnan(np.append(np.nan, lower[:-1]))
        axes.vlines(
            places[is_alone], lower[is_alone], upper[is_alone], color=style.color, alpha=0.3, linewidth=3
        )
        axes.plot(places, column(line, "value"), **style.of_line(markersize=4.5 if len(names) < 40 else 2.5))
    if track.limit is not None:
        limit = column(track.limit.to_frame("limit"), "limit")
        axes.plot(np.repeat(places, 2) + np.tile([-0.5, 0.5], len(places)), np.repeat(limit, 2), **_LIMIT)
    if failed := [names.index(period) for period in track.failures if period in names]:
        axes.plot(failed, column(next(iter(track.lines.values())), "value")[failed], **_FAILURE)
    axes.set_xlim(-0.7, len(names) - 0.3)
    if track.from_zero:
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])


def _date_ticks(axes: Axes, timeline: Timeline, most: int) -> None:
    count = len(timeline.windows)
    step = math.ceil(count / most)
    ticks = list(range(count - 1 - step // 3, -1, -step))[::-1]
    names = [timeline.names[at] for at in ticks]
    canvas.name_ticks(axes.xaxis, ticks, [name[5:16] if " " in name else name for name in names], color=MUTED)


def plot_periods(periods: Periods, kind: str, **options: Any) -> Figure:
    require_choice("For periods, kind", kind, _OPTIONS)
    for name in options.keys() - _OPTIONS[kind]:
        raise SparkEvalError(f"A {kind} plot takes {' and '.join(_OPTIONS[kind])}, and no {name}.")
    timeline, model = Timeline.of(periods), options.get("model")
    if kind == "trend":
        track = metric_track(timeline, options.get("metric"), model)
    elif kind == "rows":
        track = rows_track(timeline, None if model is None else find_name("model", model, periods.models))
    else:
        track = drift_track(drift_table(timeline, options.get("reference"), model))
    return canvas.with_footnote(tracks_chart(timeline, [track]), ", ".join(basis_of_periods(timeline)))
