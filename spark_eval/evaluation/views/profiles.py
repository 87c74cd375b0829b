"""Profiles: a metric plotted against the k of a ranking, or against the horizon of a forecast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from spark_eval.base.wording import format_confidence, join_and, join_words, text_if
from spark_eval.evaluation.views.view import EvaluationView
from spark_eval.metrics.forecast import nominal_coverage
from spark_eval.metrics.ranking import kind_and_k
from spark_eval.metrics.registry import RANKING
from spark_eval.views import canvas
from spark_eval.views.blocks import Picture, Section, not_shown
from spark_eval.views.canvas import MUTED, MplStyle

if TYPE_CHECKING:
    from matplotlib.figure import Figure


K = "k"
_MAX_PROFILES = 3
_NOMINAL: MplStyle = {"color": MUTED, "linewidth": 0.9, "linestyle": "-", "zorder": 1}
_MAX_MARKERS = 15  # points of a line


class Profile(NamedTuple):
    title: str
    points: pd.DataFrame  # rows of the metrics table, sorted by an added column `x`
    nominal: float | None = None  # the promised value, for the coverage of a forecast interval


def axis_of(view: EvaluationView) -> str | None:
    """ "k" or "horizon", or None for a task that has no profiles."""
    return K if RANKING in view.task.metric_sets else view.task.ordered_slice


def how_to_get(axis: str) -> str:
    alternative = "metrics at several k" if axis == K else f"slices=[{axis!r}]"
    return f"Evaluate with curves=True, or with {alternative}."


def profiles_of(view: EvaluationView) -> list[Profile]:
    """The profiles that have at least two points. That of the shown metric comes first."""
    axis = axis_of(view)
    profiles = [] if axis is None else _over_k(view) if axis == K else _over_slices(view, axis)
    drawn = [
        profile._replace(points=profile.points.dropna(subset=["x", "value"]).sort_values("x"))
        for profile in profiles
    ]
    return [profile for profile in drawn if profile.points["x"].nunique() > 1]


def _over_k(view: EvaluationView) -> list[Profile]:
    settings, rows = view.evaluation.settings, view.scores
    names = [name for name in (view.scope.metric, *settings.directions) if name not in settings.own_metrics]
    parts = {name: parsed for name in names if (parsed := kind_and_k(name))}
    profiles = []
    for kind in dict.fromkeys(kind for kind, _ in parts.values()):
        ks = {name: k for name, (metric_kind, k) in parts.items() if metric_kind == kind}
        profiles.append(Profile(f"{kind} at k", rows.assign(x=rows["metric"].map(ks))))
    return profiles


def _over_slices(view: EvaluationView, column: str) -> list[Profile]:
    """The profiles over the slices of one column. Those of coverage come right after the shown metric's."""
    settings, rows = view.evaluation.settings, view.evaluation.frames["metrics"]
    is_along = [
        [name.lower() for name in slice_columns] == [column] for slice_columns in rows["slice_columns"]
    ]
    rows = rows[(rows["dataset"] == view.dataset) & pd.Series(is_along, rows.index, bool)]
    rows = rows.assign(x=pd.to_numeric([values[0] for values in rows["slice_values"]], errors="coerce"))
    nominal = {
        name: nominal_coverage(name) for name in settings.directions if name not in settings.own_metrics
    }
    names = [view.scope.metric, *(name for name, level in nominal.items() if level), *settings.directions]
    return [Profile(name, rows[rows["metric"] == name], nominal.get(name)) for name in dict.fromkeys(names)]


def profiles_chart(view: EvaluationView, profiles: Sequence[Profile], axis: str) -> Figure:
    leaderboard, styles, shown = (
        view.leaderboard,
        view.leaderboard.styles,
        profiles[:_MAX_PROFILES],
    )
    models = leaderboard.top()
    keys = [(leaderboard.label(model), styles[model].of_line()) for model in models]
    if any(profile.nominal for profile in shown):
        keys.append(("promised coverage", _NOMINAL))
    figure, plots = canvas.panels(len(shown), keys, height=165)
    for axes, profile in zip(plots, shown, strict=True):
        for model in reversed(models):
            points = profile.points[profile.points["model"] == model]
            x, value, lower, upper = points[["x", "value", "lower", "upper"]].to_numpy(dtype=float).T
            axes.fill_between(x, lower, upper, color=styles[model].color, alpha=0.12, linewidth=0)
            axes.plot(x, value, **styles[model].of_line(markersize=4.5 if len(x) <= _MAX_MARKERS else 0))
        if profile.nominal:
            axes.axhline(profile.nominal, **_NOMINAL)
        axes.locator_params("x", nbins=5, steps=[1, 2, 5, 10], integer=True)
        canvas.label_axes(axes, profile.title, axis)
    return figure


def profiles_section(view: EvaluationView) -> Section | None:
    axis, profiles = axis_of(view), profiles_of(view)
    if axis is None:
        return None
    if not profiles:
        return Section(
            f"By {axis}", [], f"No metric was computed at more than one {axis}. {how_to_get(axis)}"
        )
    shown, confidence = profiles[:_MAX_PROFILES], view.evaluation.settings.confidence
    has_bands = confidence is not None and any(profile.points["lower"].notna().any() for profile in shown)
    caption = join_words(
        text_if(
            has_bands,
            f"Bands are {format_confidence(confidence or 0)} intervals, each for its own {axis} alone.",
        ),
        not_shown(len(profiles) - len(shown), "metric"),
        not_shown(len(view.leaderboard.models) - len(view.leaderboard.top()), "model"),
    )
    description = f"{join_and([profile.title for profile in shown])} by {axis}"
    picture = Picture(profiles_chart(view, shown, axis), description, caption)
    return Section(f"By {axis}", [picture], f"Each model's metrics{view.on}, as {axis} grows.")
