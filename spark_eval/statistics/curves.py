"""The points of a model's curves. They are thinned, so no metric is ever taken from them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.statistics.arrays import Array
from spark_eval.statistics.cells import GROUP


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
    curve = np.repeat(np.arange(len(curves)), [len(one.x) for one in curves])
    group, threshold, x, y = (
        np.concatenate([np.zeros(0), *(getattr(one, name) for one in curves)])
        for name in ("group", "threshold", "x", "y")
    )
    order = np.argsort(group, kind="stable")
    order = order[~np.isnan(x + y)[order]]
    return pa.table(
        {
            GROUP: group[order].astype(np.int64),
            "curve": pa.array([one.name for one in curves], pa.string()).take(curve[order]),
            "class": pa.array([one.class_ for one in curves], pa.string()).take(curve[order]),
            "threshold": threshold[order],
            "x": x[order],
            "y": y[order],
        }
    )
