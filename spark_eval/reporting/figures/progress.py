"""A metric along the way: from stage to stage, and from run to run."""

from __future__ import annotations

import numpy as np

from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.metrics.directions import BETTER
from spark_eval.reporting.content.numbers import numbers
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.content.trend import Trend
from spark_eval.reporting.figures import canvas
from spark_eval.reporting.figures.canvas import BLUE, FAINT, INK, MUTED, ORANGE, TEXT, Chart, Look

_MOST_DATES = 6


def gaps_chart(diagnosis: Diagnosis) -> Chart:
    """A waterfall: each bar runs from the previous stage's value to this one's."""
    settings, rows = diagnosis.settings, diagnosis.frames["diagnosis"]
    stages = [rows["previous_stage"].iloc[0], *rows["stage"]]
    values = np.array([rows["previous_value"].iloc[0], *rows["value"]])
    figure, (axes,) = canvas.panels(1, height=140)
    for at, (stage, gap, text) in enumerate(
        zip(rows["stage"], rows["gap"], numbers(rows["gap"].abs()), strict=True), start=1
    ):
        if not np.isfinite(gap):
            continue
        is_bottleneck = stage == diagnosis.bottleneck
        color = ORANGE if is_bottleneck else FAINT if gap > 0 else BLUE
        before, after = values[at - 1 : at + 1]
        axes.fill_between([at - 0.22, at + 0.22], before, after, color=color, linewidth=0)
        axes.plot([at - 1.22, at + 0.22], [before, before], color=MUTED, linewidth=0.7)
        words = "no change" if gap == 0 else f"{text} {'worse' if gap > 0 else 'better'}"
        axes.annotate(
            ("bottleneck:\n" if is_bottleneck else "") + words,
            (at, max(before, after)),
            xytext=(0, 6),
            textcoords="offset points",
            ha="center",
            fontweight="bold" if is_bottleneck else "normal",
            **TEXT,
        )
    for at, value in enumerate(values):
        axes.plot([at - 0.22, at + 0.22], [value, value], color=INK, linewidth=2.2, solid_capstyle="butt")
    names = [f"{stage}: {value}" for stage, value in zip(stages, numbers(values), strict=True)]
    canvas.name_ticks(axes.xaxis, range(len(stages)), names)
    axes.xaxis.grid(False)
    axes.set_xlim(-0.5, len(stages) - 0.4)
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.25 * (high - low))  # room for the words
    whose = "" if settings.model is None else f" of {settings.model}"
    canvas.describe(axes, f"{settings.metric}{whose}", y=BETTER[settings.direction])
    return figure


def trend_chart(subject: Subject, found: Trend) -> Chart:
    standings, styles, runs = subject.standings, canvas.model_styles(subject.standings), found.runs
    models = [model for model in standings.top() if (found.points["model"] == model).any()]
    keys = [(standings.label(model), styles[model].of_line()) for model in models]
    is_marked = subject.run is not None and subject.run.run_id in runs.index
    this_run: Look = {"color": canvas.GRID, "linewidth": 9, "solid_capstyle": "butt", "zorder": 0}
    figure, (axes,) = canvas.panels(1, [*keys, *([("this run", this_run)] if is_marked else [])], height=160)
    places = np.arange(len(runs))
    for model in reversed(models):
        rows = found.points[found.points["model"] == model].drop_duplicates("run_id").set_index("run_id")
        value, lower, upper = rows.reindex(runs.index)[["value", "lower", "upper"]].to_numpy(dtype=float).T
        axes.fill_between(places, lower, upper, color=styles[model].color, alpha=0.12, linewidth=0)
        axes.plot(places, value, **styles[model].of_line(markersize=5.5 if len(runs) < 25 else 3.5))
    if subject.run is not None and is_marked:
        axes.axvline(runs.index.get_loc(subject.run.run_id), **this_run)
    ticks = places[:: -int(np.ceil(len(runs) / _MOST_DATES))][::-1]
    dates = runs.iloc[ticks].dt.strftime("%Y-%m-%d")
    dates = dates if dates.is_unique else runs.iloc[ticks].dt.strftime("%b %d %H:%M")
    canvas.name_ticks(axes.xaxis, ticks.tolist(), list(dates), color=MUTED)
    what = f"{subject.metric_name}{subject.on}" if subject.folds is None else f"mean {subject.metric_name}"
    canvas.describe(axes, what, "runs, by when they finished (UTC)", BETTER[subject.direction])
    return figure
