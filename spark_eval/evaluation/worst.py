"""The slices on which a model does worst."""

from __future__ import annotations

import numpy as np
import pandas as pd

from spark_eval.core.table_layout import TableLayout
from spark_eval.evaluation.slices import is_overall, overall_rows
from spark_eval.evaluation.tables import METRICS
from spark_eval.intervals.estimate import FEW_CLUSTERS, add_note
from spark_eval.intervals.widening import Level, widened
from spark_eval.metrics.directions import merit, merit_bounds
from spark_eval.statistics.arrays import Array

# gap is how much worse than overall the slice is; sure_gap the same at the good end of its interval.
# confirmed says that the gap stands when the interval is widened for the number of the model's slices.
WORST_SLICES = TableLayout(
    {name: kind for name, kind in METRICS.kinds.items() if name != "note"}
    | {"overall": "number", "gap": "number", "sure_gap": "number", "note": "text", "confirmed": "flag"}
)
UNTESTED = "untested: it has no interval, so the gap may be noise"


def worst_slices_among(
    rows: pd.DataFrame, direction: str, level: Level | None, top: int | None
) -> pd.DataFrame:
    """From the metrics table's rows for one metric and dataset."""
    overall = overall_rows(rows)[["model", "class", "value"]].rename(columns={"value": "overall"})
    found = rows[~is_overall(rows)].merge(overall, on=["model", "class"], how="left")
    own, whole = (merit(found[name].to_numpy(), direction) for name in ("value", "overall"))
    _, at_best = merit_bounds(found["lower"].to_numpy(), found["upper"].to_numpy(), direction)
    gap, sure_gap, notes = whole - own, whole - at_best, found["note"].to_numpy(dtype=object, copy=True)
    is_untested = np.isnan(sure_gap)
    add_note(notes, is_untested, UNTESTED)
    confirmed = _confirmed(found, sure_gap > 0, direction, level)
    found = found.assign(gap=gap, sure_gap=sure_gap, note=notes, confirmed=confirmed)
    size = np.where(is_untested, gap, sure_gap)
    order = np.lexsort((-size, is_untested, ~confirmed))
    worst = found.iloc[order[size[order] > 0]]
    return WORST_SLICES.from_columns(worst.groupby("model", sort=False).head(top or len(worst)))


def has_few_clusters(rows: pd.DataFrame) -> Array:
    """Such an interval is too rough to be stretched far, so it confirms nothing."""
    return np.array([FEW_CLUSTERS in (note or "") for note in rows["note"]], dtype=bool)


def _confirmed(found: pd.DataFrame, stands_out: Array, direction: str, level: Level | None) -> Array:
    confirmed = np.zeros(len(found), dtype=bool)
    at = np.flatnonzero(stands_out & ~has_few_clusters(found))
    if level is not None and len(at):
        tested = found["lower"].notna().groupby(found["model"]).transform("sum").to_numpy()[at]
        value, lower, upper, rows, overall = (
            found[name].to_numpy(dtype=float)[at] for name in ("value", "lower", "upper", "rows", "overall")
        )
        lower, upper = widened(value, [lower, upper], rows, tested, level)
        confirmed[at] = merit_bounds(lower, upper, direction)[1] < merit(overall, direction)
    return confirmed
