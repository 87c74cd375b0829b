"""The warning that a multilabel model's entries stand for other classes than the call says."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.base.classes import Class, ClassSpace
from spark_eval.base.wording import join_and
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.tasks.multilabel.rollup import SetRollup

_SAMPLE_ROWS, _MAX_SUSPECTS = 10_000, 200
_AT_CHANCE, _STRONG = 0.1, 0.4  # correlations of a true class with a predicted one


def class_order_note(model: str, rollup: SetRollup, pairs: DataFrame, space: ClassSpace) -> str | None:
    """`pairs` has each row's true and predicted classes. It is read only if several classes are at chance."""
    counts = rollup.population(None).whole()
    tp, true, flagged, rows = (
        part.sum(axis=0) for part in (counts.tp, counts.positives, counts.flagged, counts.total)
    )
    is_at_chance = _correlation(tp, true, flagged, rows) < _AT_CHANCE
    suspects = [rollup.classes[at] for at in np.argsort(-true)[:_MAX_SUSPECTS] if is_at_chance[at]]
    if len(suspects) < 2:
        return None
    swapped = _swapped(pairs.limit(_SAMPLE_ROWS).collect(), suspects)
    if len(swapped) < 2:
        return None
    shown = [f"{space.shown(actual)} as {space.shown(other)}" for actual, other in swapped[:4]]
    return (
        f"Model {model!r} seems to have its classes in another order: it mostly predicts {join_and(shown)}. "
        "Give the order of its entries in classes=."
    )


def _correlation(both: Array, true: Array, flagged: Array, rows: Array | int) -> Array:
    """Matthews' correlation from these counts. NaN for a class that is always or never true, or predicted."""
    return ratio(rows * both - true * flagged, np.sqrt(true * (rows - true) * flagged * (rows - flagged)))


def _swapped(sample: Sequence[Sequence[list[Class]]], classes: Sequence[Class]) -> list[tuple[Class, Class]]:
    """The pairs of a true class and another class whose predictions follow it, beyond chance."""
    from scipy.optimize import linear_sum_assignment

    true, flagged = (
        np.array([[c in row[side] for c in classes] for row in sample], float) for side in (0, 1)
    )
    matrix = np.nan_to_num(_correlation(true.T @ flagged, true.sum(0)[:, None], flagged.sum(0), len(sample)))
    # Rows times a squared correlation is chi-squared, and the best of many pairs is taken.
    least = max(_STRONG, math.sqrt((6 + 4 * math.log(len(classes))) / len(sample)))
    best = zip(*linear_sum_assignment(matrix, maximize=True), strict=True)
    return [
        (classes[row], classes[column])
        for row, column in best
        if row != column and matrix[row, column] >= least
    ]
