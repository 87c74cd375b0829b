"""The gains table: the rows in bins by score, and the positives that each holds."""

from __future__ import annotations

import numpy as np
import pandas as pd

from spark_eval.core.arguments import whole_number
from spark_eval.core.errors import SparkEvalError
from spark_eval.statistics.arrays import ratio
from spark_eval.statistics.gains import BINS_OF_SLICES, BINS_OVERALL, bin_ends


def gains_in_bins(points: pd.DataFrame, bins: object) -> pd.DataFrame:
    """`points` are one model's and slice's, from the table `gains`."""
    count, is_slice = whole_number("bins", bins, 1), bool(points["slice_columns"].iloc[0])
    if count not in (BINS_OF_SLICES if is_slice else BINS_OVERALL):
        choices = "1, 2, 4, 5, 10 or 20 for a slice" if is_slice else "from 1 to 20, or 25, 50 or 100"
        raise SparkEvalError(f"bins must be {choices}, not {count}: a result keeps only those cuts.")
    ends = points.set_index("share").loc[bin_ends([count])]
    depth, found = ends["rows"].to_numpy(), ends["positives"].to_numpy()
    rows, positives = np.diff(depth, prepend=0), np.maximum(np.diff(found, prepend=0), 0)
    base_rate = ratio(found[-1], depth[-1])
    return pd.DataFrame(
        {
            "bin": np.arange(1, count + 1),
            "rows": rows,
            "lowest_score": ends["lowest_score"].to_numpy(),
            "positives": positives,
            "precision": ratio(positives, rows),
            "cumulative_recall": ratio(found, found[-1]),
            "lift": ratio(ratio(positives, rows), base_rate),
            "cumulative_lift": ratio(ratio(found, depth), base_rate),
        }
    )
