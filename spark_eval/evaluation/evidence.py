"""What stands behind the rows of the metrics table: their support, and how their intervals were made."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from spark_eval.evaluation.settings import Settings
from spark_eval.intervals.widening import Level
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.manifest import BUCKETS

Frames = Mapping[str, pd.DataFrame]


def support_of(settings: Settings, frames: Frames, rows: pd.DataFrame) -> Array:
    """What `min_support` counts, for rows of one metric and dataset: the actual positives, or else the rows.

    Precision's own support is the predicted positives, which a model could change.
    """
    classes = [settings.positive if class_ is None else class_ for class_ in rows["class"]]
    if rows.empty or rows["metric"].iloc[0] not in settings.rests_on_positives or None in classes:
        return rows["rows"].to_numpy(dtype=float, na_value=np.nan)
    counts = _actual_counts(frames["confusion"], rows["dataset"].iloc[0])
    if not counts:
        return rows["support"].to_numpy(dtype=float, na_value=np.nan)
    keys = zip(rows["slice_columns"], rows["slice_values"], classes, strict=True)
    return np.array([counts.get(key, 0) for key in keys], dtype=float)


def _actual_counts(cells: pd.DataFrame, dataset: str) -> dict[tuple[object, ...], int]:
    """By slice and class. In long input the models may differ, and the most counts."""
    cells = cells[cells["dataset"].to_numpy() == dataset]
    by_model: dict[tuple[object, ...], int] = {}
    keys = zip(*(cells[name] for name in ("model", "slice_columns", "slice_values", "actual")), strict=True)
    for key, count in zip(keys, cells["count"].tolist(), strict=True):
        by_model[key] = by_model.get(key, 0) + count
    counts: dict[tuple[object, ...], int] = {}
    for key, count in by_model.items():
        counts[key[1:]] = max(counts.get(key[1:], 0), count)
    return counts


def level_of(settings: Settings, frames: Frames, metric: str, dataset: str) -> Level | None:
    """None for a result with no intervals."""
    if settings.confidence is None:
        return None
    stored = frames["replicates"]
    own = stored["replicates"][
        (stored["metric"].to_numpy() == metric) & (stored["dataset"].to_numpy() == dataset)
    ]
    filled = max((int(pd.notna(list(values)).sum()) for values in own.head(3)), default=0)
    return Level(settings.confidence, settings.built_in(metric), filled or BUCKETS)
