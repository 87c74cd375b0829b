"""`plot(kind)` of an evaluation, a cross-validation or a stored run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from spark_eval.base.arguments import one_of
from spark_eval.base.errors import SparkEvalError, require_choice
from spark_eval.evaluation.views.classes import confusion_chart, confusion_matrices
from spark_eval.evaluation.views.curves import CURVE_LABELS, curve_lines, curves_chart, gains_chart
from spark_eval.evaluation.views.leaderboard import leaderboard_chart, leads_over_baseline
from spark_eval.evaluation.views.profiles import axis_of, how_to_get, profiles_chart, profiles_of
from spark_eval.evaluation.views.slices import ranked_slices, slices_chart
from spark_eval.evaluation.views.view import AttachedResult, EvaluationView
from spark_eval.views.canvas import with_footnote

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_view(
    view: EvaluationView,
    kind: str,
    *,
    metric: str | None = None,
    model: str | None = None,
    dataset: Any = None,
    class_: Any = None,
) -> Figure:
    owners = {name: owner for owner in AttachedResult.kinds.values() for name in owner.plot_kinds}
    require_choice("kind", kind, [*_PLOTS, *owners, *CURVE_LABELS])
    view = view.asked_for(metric, model, dataset)
    if kind in CURVE_LABELS:
        return with_footnote(_curve(view, kind, class_), view.evaluation.settings.basis([]))
    if class_ is not None:
        raise SparkEvalError(
            "class_ picks a class's curve. For a class's metric, write metric='recall[cat]'."
        )
    if model is not None and kind not in ("slices", "confusion", "gains"):
        raise SparkEvalError(f"A {kind} plot is not of one chosen model. Leave model out.")
    if kind in _PLOTS:
        return with_footnote(_PLOTS[kind](view), view.evaluation.settings.basis([view.scope.metric]))
    if (result := view.attached.get(owners[kind].kind)) is None:
        raise SparkEvalError(
            f"This result has no {kind} to plot. Use {owners[kind].made_by}(...).plot({kind!r})."
        )
    return result._plot(kind, view)


def _curve(view: EvaluationView, kind: str, class_: Any) -> Figure:
    points, task = view.frame("curves"), view.task
    if kind not in task.curves.names:
        raise SparkEvalError(f"A {task.name} task has no {kind} plot.")
    points = points[points["curve"] == kind]
    if class_ is not None and not task.measures_each_class:
        raise SparkEvalError(f"A {task.name} task has one curve for each model. Leave class_ out.")
    if class_ is not None and len(points):
        class_ = view.evaluation.settings.class_named(class_)
        points = points[points["class"] == one_of("class", class_, list(points["class"].unique()))]
    lines = curve_lines(view, points, by_class=task.measures_each_class and class_ is None)
    if not lines:
        scores = "probabilities" if kind == "calibration" else "scores"
        needs = f" and {scores}" if task.curves.needs_scores else ""
        raise SparkEvalError(f"The result has no {kind} curve{view.on}. Evaluate with curves=True{needs}.")
    return curves_chart([kind], lines)


def _slices(view: EvaluationView) -> Figure:
    rows = ranked_slices(view).dropna(subset="value")
    if rows.empty:
        raise SparkEvalError(f"{view.metric_name} of model {view.model!r} is undefined in every slice.")
    return slices_chart(view, rows)


def _confusion(view: EvaluationView) -> Figure:
    if view.task.has_lists:
        raise SparkEvalError(f"A {view.task.name} task has no confusion matrix, since it predicts lists.")
    matrices = confusion_matrices(view, [view.model])
    if not matrices:
        raise SparkEvalError(f"Model {view.model!r} predicts no classes, so it has no confusion matrix.")
    return confusion_chart(matrices[0])


def _gains(view: EvaluationView) -> Figure:
    if not view.models_with_gains:
        view.evaluation.gains(view.model, view.dataset)  # raises an error that says what is missing
        raise SparkEvalError(f"No row is positive{view.on}, so there are no gains to plot.")
    return gains_chart(view, view.models_with_gains)


def _profiles(axis: str, view: EvaluationView) -> Figure:
    if axis_of(view) != axis:
        raise SparkEvalError(f"A {view.task.name} task has no {axis} plot.")
    if not (profiles := profiles_of(view)):
        raise SparkEvalError(f"The result has no metric over {axis}. {how_to_get(axis)}")
    return profiles_chart(view, profiles, axis)


_PLOTS: dict[str, Callable[[EvaluationView], Figure]] = {
    "leaderboard": lambda view: leaderboard_chart(view.leaderboard, leads_over_baseline(view)),
    "slices": _slices,
    "confusion": _confusion,
    "gains": _gains,
    "k": partial(_profiles, "k"),
    "horizon": partial(_profiles, "horizon"),
}
