"""A regression model's curves: the histogram of residuals, and the mean residual along the predictions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.core.arrow import collect_arrow
from spark_eval.core.columns import literal
from spark_eval.core.fingerprints import require_same_rows
from spark_eval.engine.cells import Cells
from spark_eval.engine.groups import Groups
from spark_eval.engine.measures import Weight
from spark_eval.engine.rows import Rows
from spark_eval.engine.sorted_pass import fingerprint, groups_by_hash

HISTOGRAM_BINS, PREDICTION_BINS = 40, 20
_TAIL = 0.005  # the share of rows at each end that joins the outermost bin
_SAMPLE = 200_000


def residual_bins(
    rows: Rows, cells: Cells, groups: Groups, slicings: Sequence[int], weight: Weight
) -> Iterator[tuple[int, str, np.ndarray]]:
    """Model, curve and its points: group, the bin's upper edge, x and y."""
    expected = fingerprint(rows, cells)
    df = _by_model(rows)
    # One scale for all models, so that their histograms can be laid over each other.
    inner = ", ".join(f"{i / PREDICTION_BINS}D" for i in range(1, PREDICTION_BINS))
    quantiles = [
        f"percentile_approx(residual, array({_TAIL}D, {1 - _TAIL}D))",
        f"percentile_approx(predicted, array({inner}))",
    ]
    (low, high), cuts = (
        df.sample(fraction=min(1.0, _SAMPLE / expected[0]), seed=0).selectExpr(*quantiles).collect()[0]
    )
    low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
    width, cuts = (high - low) / HISTOGRAM_BINS, sorted(set(cuts))
    bins = [
        f"int(greatest(least((residual - {literal(low)}) / {literal(width)}, {HISTOGRAM_BINS - 1}), 0))",
        " + ".join(f"int(predicted > {literal(cut)})" for cut in cuts),
    ]
    hashes = [rows.group_hash(rows.slicings[slicing]) or "0L" for slicing in slicings]
    w = weight or "1D"
    sums = {
        "rows": "1L",
        "fingerprint": "fingerprint",
        "weight": w,
        "x": f"{w} * predicted",
        "y": f"{w} * residual",
    }
    binned = (
        df.selectExpr("*", f"posexplode(array({', '.join(hashes)})) AS (slicing, hash)")
        .selectExpr("*", f"posexplode(array({', '.join(bins)})) AS (curve, bin)")
        .groupBy("model", "slicing", "hash", "curve", "bin")
        .agg(*(F.expr(f"sum({sql}) AS {name}") for name, sql in sums.items()))
    )
    table = collect_arrow(binned).to_pandas()
    once = table[(table["slicing"] == 0) & (table["curve"] == 0) & (rows.long | (table["model"] == 0))]
    require_same_rows(expected, (int(once["rows"].sum()), int(once["fingerprint"].sum())))

    table["group"] = 0
    for slicing in slicings:
        known, owners = groups_by_hash(cells, groups, slicing)
        own = table["slicing"] == slicing
        table.loc[own, "group"] = owners[pd.Index(known).get_indexer(table.loc[own, "hash"])]
    for (model, curve), found in table.sort_values("bin").groupby(["model", "curve"]):
        group, place, mass = found["group"], found["bin"].to_numpy(), found["weight"]
        if curve == 0:
            share = mass / mass.groupby(group).transform("sum")
            edge = low + (place + 1) * width
            yield model, "residual_histogram", np.column_stack([group, edge, edge - width / 2, share])
        else:
            edge = np.array([*cuts, np.inf])[place]
            yield (
                model,
                "residual_vs_prediction",
                np.column_stack([group, edge, found["x"] / mass, found["y"] / mass]),
            )


def _by_model(rows: Rows) -> DataFrame:
    if rows.long:
        return rows.df.selectExpr(
            "*", *(f"{rows.of_own_model(name)} AS {name}" for name in ("predicted", "residual"))
        )
    structs = [
        f"struct({i} AS model, {own['predicted']} AS predicted, {own['residual']} AS residual)"
        for i, own in enumerate(rows.fields)
    ]
    return rows.df.selectExpr("*", f"inline(array({', '.join(structs)}))")
