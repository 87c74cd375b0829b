"""The sets of curves that a task can have, and how views speak of them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CurveSet:
    """The engine knows how to compute each set, and `reporting.figures` how to draw each curve."""

    names: tuple[str, ...]
    title: str
    noun: str
    lead: str  # `{on}` stands for the words that name the dataset
    needs_scores: bool = False


NO_CURVES = CurveSet((), "", "", "")
SCORE_CURVES = CurveSet(
    ("roc", "precision_recall", "calibration"),
    title="Curves",
    noun="curves of scores",
    lead="Each model's scores{on}, at every threshold.",
    needs_scores=True,
)
"""From the field `sorted`, and the task's positive rows."""
RESIDUAL_CURVES = CurveSet(
    ("residual_histogram", "residual_vs_prediction"),
    title="Residuals",
    noun="residual plots",
    lead="The label minus the prediction{on}: above zero, a model guessed too low.",
)
"""From the fields `predicted` and `residual`."""
