"""The stored points of curves and of gains. Curves are thinned, so no metric is ever computed from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import GROUP

GAINS_COLUMNS = ("share", "lowest_score", "rows", "positives")
"""The columns beside GROUP. `rows` and `positives` are cumulative, from the top score down to `share`."""
BINS_OVERALL = (*range(1, 21), 25, 50, 100)
BINS_OF_SLICES = (1, 2, 4, 5, 10, 20)


class Curve(NamedTuple):
    """One kind of curve for every group, with an entry per point in the order in which they are drawn."""

    name: str
    group: Array
    threshold: Array
    x: Array
    y: Array
    class_: str | None = None


def curves_table(curves: Sequence[Curve]) -> pa.Table:
    """GROUP, curve, class, threshold, x and y, in order of group. Undefined points are left out."""
    curve_of_point = np.repeat(np.arange(len(curves)), [len(curve.x) for curve in curves])
    group, threshold, x, y = (
        np.concatenate([np.zeros(0), *(getattr(curve, name) for curve in curves)])
        for name in ("group", "threshold", "x", "y")
    )
    order = np.argsort(group, kind="stable")
    order = order[~np.isnan(x + y)[order]]
    return pa.table(
        {
            GROUP: group[order].astype(np.int64),
            "curve": pa.array([curve.name for curve in curves], pa.string()).take(curve_of_point[order]),
            "class": pa.array([curve.class_ for curve in curves], pa.string()).take(curve_of_point[order]),
            "threshold": threshold[order],
            "x": x[order],
            "y": y[order],
        }
    )


def bin_ends(bins: Iterable[int]) -> Array:
    """The shares of the rows at which bins end, for each of these numbers of equal bins."""
    return np.unique(np.concatenate([np.arange(1, count + 1) / count for count in bins]))


SHARES_OVERALL, SHARES_OF_SLICES = bin_ends(BINS_OVERALL), bin_ends(BINS_OF_SLICES)
