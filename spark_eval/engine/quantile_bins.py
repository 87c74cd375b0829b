"""The edges of bins of about equal size. They come from counts, so the partitioning cannot move them."""

from __future__ import annotations

import math
from decimal import ROUND_FLOOR, Decimal

import numpy as np
import pandas as pd
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.spark.arrow import collect_arrow
from spark_eval.spark.columns import literal
from spark_eval.spark.progress import begin_pass
from spark_eval.tasks.base.assumptions import Learned, Topic
from spark_eval.tasks.base.inputs import SourceColumns, not_finite
from spark_eval.tasks.base.slices import Slice
from spark_eval.tasks.base.spec import Spec

_DIGITS = 4  # values are counted by so many of their first digits
_TOLERANCE = 0.1  # of a bin's size: how far an edge may be from its quantile for want of digits
_MOST_PASSES = 5  # each tells four more digits apart, and a double has 17


def edges_topic(part: Slice) -> Topic:
    return ("edges", f"{part.bins} of {part.column}")


def find_quantile_edges(source: SourceColumns, spec: Spec) -> Learned:
    """For the slices whose edges are not yet known, in one pass over all rows.

    Only values that differ in late digits, as times in seconds do, take more.
    """
    pending = [one for one in spec.derived_slices if isinstance(one.bins, int)]
    pending = [one for one in pending if edges_topic(one) not in source.learned]
    centres, found = dict.fromkeys(pending, 0.0), {}
    for remaining in reversed(range(_MOST_PASSES)):
        if not centres:
            break
        begin_pass("Finding the quantiles")
        counted = _counted(source, centres)
        for position, part in enumerate(list(centres)):
            cells = counted[counted["pos"] == position].sort_values("least")
            bins = int(part.bins)  # type: ignore[arg-type]
            crowded = cells[(cells["least"] < cells["largest"]) & _holds_an_edge(cells["rows"], bins)]
            if remaining and (crowded["rows"] > max(_TOLERANCE * cells["rows"].sum() / bins, 1)).any():
                centres[part] = float(crowded.sort_values("rows")["least"].iloc[-1])
            else:
                is_single = isinstance(source.take(part.column, "slices").type, T.FloatType)
                found[edges_topic(part)] = _edges(cells, bins, is_single)
                del centres[part]
    return found


def _counted(source: SourceColumns, centres: dict[Slice, float]) -> pd.DataFrame:
    """A row per slice and cell, with its `rows` and its `least` and `largest` value."""
    values = ", ".join(source.take(part.column, "slices").as_double() for part in centres)
    rows = source.select().selectExpr(f"posexplode(array({values}))").where(f"NOT {not_finite('col')}")
    # Multiplying by an exact power of ten keeps 0.3 at 3000, where dividing by 0.0001 would not.
    digits = "floor(IF(exponent < 0, distance * power, distance / power))"
    rows = (
        rows.selectExpr("*", f"col - array({', '.join(map(literal, centres.values()))})[pos] AS distance")
        .selectExpr("*", f"int(floor(log10(greatest(abs(distance), 1e-300D)))) - {_DIGITS - 1} AS exponent")
        .selectExpr("*", "pow(10, abs(exponent)) AS power")
    )
    cells = rows.groupBy("pos", "exponent", F.expr(f"{digits} AS digits")).agg(
        F.count(F.lit(1)).alias("rows"), F.min("col").alias("least"), F.max("col").alias("largest")
    )
    return collect_arrow(cells.drop("exponent", "digits")).to_pandas()


def _holds_an_edge(rows: pd.Series, bins: int) -> pd.Series:
    after = rows.cumsum() * bins / rows.sum()
    return np.ceil(after) - 1 > np.floor(after - rows * bins / rows.sum())


def _edges(cells: pd.DataFrame, bins: int, is_single: bool) -> tuple[float, ...]:
    """Each lies in the gap between cells that is nearest its quantile, so equal values stay together."""
    below = cells["rows"].cumsum().to_numpy()
    if len(below) < 2:
        return ()
    ranks = np.arange(1, bins) * below[-1] / bins
    gaps = np.unique(np.searchsorted((below[:-2] + below[1:-1]) / 2, ranks))
    ends = [cells["largest"].to_numpy()[gaps], cells["least"].to_numpy()[gaps + 1]]
    if is_single:  # as the user sees them
        ends = [values.astype(np.float32).astype(str).astype(float) for values in ends]
    return tuple(_roundest(float(low), float(high)) for low, high in zip(*ends, strict=True))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    exact = Decimal(repr(high))
    for exponent in range(math.floor(math.log10(abs(high))), int(exact.as_tuple().exponent), -1):
        rounded = float(exact.quantize(Decimal(1).scaleb(exponent), ROUND_FLOOR))
        if rounded > low:
            return rounded
    return high
