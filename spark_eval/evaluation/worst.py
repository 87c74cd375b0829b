"""The slices on which a model does worst."""

from __future__ import annotations

import pandas as pd

from spark_eval.core.table_layout import TableLayout
from spark_eval.evaluation.slices import is_overall, overall_rows
from spark_eval.evaluation.tables import METRICS
from spark_eval.metrics.directions import merit, merit_bounds

# gap is how much worse than overall the slice is; sure_gap the same at the good end of its interval.
WORST_SLICES = TableLayout(
    {name: kind for name, kind in METRICS.kinds.items() if name != "note"}
    | {"overall": "number", "gap": "number", "sure_gap": "number", "note": "text"}
)


def worst_slices_among(rows: pd.DataFrame, direction: str, top: int | None) -> pd.DataFrame:
    """From the metrics table's rows for one metric and dataset."""
    overall = overall_rows(rows)[["model", "class", "value"]].rename(columns={"value": "overall"})
    found = rows[~is_overall(rows)].merge(overall, on=["model", "class"], how="left")
    own, whole = (merit(found[name].to_numpy(), direction) for name in ("value", "overall"))
    _, at_best = merit_bounds(found["lower"].to_numpy(), found["upper"].to_numpy(), direction)
    found = found.assign(gap=whole - own, sure_gap=whole - at_best)
    order = "sure_gap"
    if rows["lower"].isna().all():
        order, found = "gap", found.assign(note="it has no interval, so the gap may be noise")
    worst = found[found[order] > 0].sort_values(order, ascending=False, kind="stable")
    return WORST_SLICES.from_columns(worst.groupby("model", sort=False).head(top or len(worst)))
