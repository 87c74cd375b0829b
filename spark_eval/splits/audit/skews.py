"""Whether parts differ by more than a random split would make them. NumPy and SciPy only."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from spark_eval.base.errors import listing
from spark_eval.splits.audit.split_audit import FAILED, PASSED, Finding, finding

# A difference counts if it is both this unlikely by chance, over all comparisons, and large enough to matter.
_CHANCE = 0.001
_RELATIVE_SHARE = 0.1
_SEPARATION = 0.4


def missing_classes(label: str, counts: np.ndarray, classes: Sequence[str], parts: Sequence[str]) -> Finding:
    """`counts` has a row per class and a column per part."""
    absent = [
        f"{part!r} has no row of class "
        f"{listing([classes[int(index)] for index in np.flatnonzero(column == 0)], 5)}"
        for part, column in zip(parts, counts.T, strict=True)
        if not column.all()
    ]
    if not absent:
        return finding("missing_class", label, PASSED, 0, "Every class is in every part.")
    detail = f"{'; '.join(absent[:5])}. Stratify by {label!r}, or merge rare classes."
    return finding("missing_class", label, FAILED, int((counts == 0).sum()), detail)


def class_shares(label: str, counts: np.ndarray, classes: Sequence[str], parts: Sequence[str]) -> Finding:
    from scipy.stats import hypergeom

    total, of_class, of_part = counts.sum(), counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    inside, outside = counts / of_part, (of_class - counts) / (total - of_part)
    gaps = np.abs(inside - outside)
    suspects = np.argwhere(gaps > _RELATIVE_SHARE * of_class / total)
    for class_index, part in sorted(
        suspects.tolist(), key=lambda cell: (-gaps[tuple(cell)], of_part[cell[1]])
    ):
        count, expected = counts[class_index, part], of_class[class_index, 0] * of_part[part] / total
        if (count - expected) ** 2 < expected * (1 - of_part[part] / total):
            continue  # nowhere near significant, and the exact tail is slow
        drawn = (total, of_class[class_index, 0], of_part[part])
        tail = hypergeom.cdf(count, *drawn) if count < expected else hypergeom.sf(count - 1, *drawn)
        if 2 * tail * counts.size < _CHANCE:
            detail = (
                f"Class {classes[class_index]!r} is {100 * inside[class_index, part]:.3g}% of "
                f"{parts[part]!r} but {100 * outside[class_index, part]:.3g}% of the other rows."
            )
            return finding("class_shares", label, FAILED, gaps[class_index, part], detail)
    return finding(
        "class_shares", label, PASSED, gaps.max(), "No class's share differs notably between parts."
    )


def follows_order(name: str, ranks: np.ndarray, part_of: np.ndarray, parts: Sequence[str]) -> Finding:
    """Compares each part's ranks with the others' by the Kolmogorov-Smirnov distance."""
    from scipy.stats import ks_2samp

    widest, ordered_parts = 0.0, []
    for index, part in enumerate(parts):
        inside, outside = ranks[part_of == index], ranks[part_of != index]
        if len(inside) and len(outside):
            test = ks_2samp(inside, outside, method="exact" if len(ranks) <= 200 else "asymp")
            widest = max(widest, test.statistic)
            if test.statistic >= _SEPARATION and test.pvalue * len(parts) < _CHANCE:
                ordered_parts.append(
                    (test.statistic, part, "high" if inside.mean() > outside.mean() else "low")
                )
    if not ordered_parts:
        return finding("order", name, PASSED, widest, "The parts do not follow its order.")
    distance, part, side = max(ordered_parts, key=lambda entry: entry[0])
    detail = f"The split follows its order: {part!r} has the {side} values, so it is not a random sample."
    return finding("order", name, FAILED, distance, detail)
