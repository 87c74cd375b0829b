"""Warnings about the classes, and about how a multiclass model uses them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from spark_eval.base.wording import join_and
from spark_eval.statistics.arrays import Array, distinct_combinations
from spark_eval.statistics.measures import Term

NOT_THE_BEST = Term("predicted_not_the_best", "{predicts_lower_score}", "count")
# A model's own class thresholds, or a calibration, may overrule the highest score now and then.
_MAX_OVERRULED = 0.1
LOGIT_OUTSIDE = Term("logit_outside_0_to_1", "{logit} NOT BETWEEN 0 AND 1", "count")
_MIN_LOGITS = 20


def logits_note(model: str, outside: float, rows: float) -> str | None:
    if outside or rows < _MIN_LOGITS:
        return None
    return (
        f"Model {model!r} has logits=True, but its scores lie in 0 to 1. If they are probabilities already, "
        "leave logits out."
    )


def overruled_note(model: str, overruled: float, rows: float) -> str | None:
    if overruled <= _MAX_OVERRULED * rows:
        return None
    return (
        f"The scores and the predictions of model {model!r} disagree: in {overruled:,.0f} of "
        f"{rows:,.0f} rows it does not predict the class with the highest score. Check that classes= has the "
        "order of its scores."
    )


def confusion_notes(
    model: str, classes: Sequence[str], actual: Array, predicted: Array, rows: Array
) -> Iterator[str]:
    """Warn if a model's classes look permuted. The arrays are the cells of its confusion matrix."""
    if not len(rows):
        return
    if not np.isin(actual, predicted).any():
        yield no_common_class_note(
            model, *([classes[index] for index in np.unique(side)] for side in (actual, predicted))
        )
    elif swapped := swapped_classes(actual, predicted, rows):
        pairs = [f"{classes[true]} as {classes[other]}" for true, other in swapped.items()][:4]
        yield (
            f"Model {model!r} looks reversed, or has its classes in another order: it mostly predicts "
            f"{join_and(pairs)}. Give the order of its indices or scores in classes=, or check which "
            "column stands for which class."
        )


def no_common_class_note(model: str, actual: Sequence[str], predicted: Sequence[str]) -> str:
    ours, theirs = (
        ", ".join(side[:4]) + (" and more" if len(side) > 4 else "") for side in (actual, predicted)
    )
    return (
        f"The labels and the predictions of model {model!r} have no class in common, so no predicted "
        f"class is right. The labels hold {ours}, and the predictions {theirs}. Spell them alike, or for "
        "indices pass classes=."
    )


def swapped_classes(actual: Array, predicted: Array, rows: Array) -> dict[int, int]:
    """{actual: predicted} for classes that are mostly predicted as each other, if undoing that gains much."""
    first, into = distinct_combinations([actual, predicted])
    cells = zip(actual[first].tolist(), predicted[first].tolist(), strict=True)
    counts = dict(zip(cells, np.bincount(into, rows).tolist(), strict=True))
    usual = dict(sorted(counts, key=lambda cell: (counts[cell], cell[0] == cell[1])))
    shifted = _shifted(usual, counts)
    moved, kept = sum(map(counts.__getitem__, shifted.items())), sum(counts.get((c, c), 0) for c in shifted)
    is_sure = moved - kept >= 3 * math.sqrt(moved + kept) and moved - kept >= 0.1 * rows.sum()
    is_most_rows = moved >= max(4, 0.5 * rows.sum())
    return dict(sorted(shifted.items())) if moved >= 2 * kept and (is_sure or is_most_rows) else {}


def _shifted(usual: Mapping[int, int], counts: Mapping[tuple[int, int], float]) -> dict[int, int]:
    """The entries of `usual` that form a chain or a cycle, and not just a weak model's bias to one class."""
    chiefly_from = {other: true for true, other in sorted(usual.items(), key=counts.__getitem__)}
    chain = {true: other for other, true in chiefly_from.items() if true != other}
    has_most_rows = 2 * sum(map(counts.__getitem__, chain.items())) >= sum(counts.values())
    if len(chiefly_from) == len(usual) or (len(chain) > 1 and has_most_rows):
        return chain  # as when all indices are off by one
    circles = {true: other for true, other in usual.items() if true != other}
    while outside := circles.keys() - set(circles.values()):
        circles = {true: other for true, other in circles.items() if true not in outside}
    return circles
