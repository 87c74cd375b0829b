"""SMOTE's arithmetic: new points between a point and its nearest neighbours."""

from __future__ import annotations

import numpy as np
import pandas as pd

_DISTANCES_AT_ONCE = 4_000_000


def interpolate(points: np.ndarray, new: np.ndarray, neighbors: int, rng: np.random.Generator) -> np.ndarray:
    """`new[i]` points for each `points[i]`, each on the way from it to one of its nearest neighbours."""
    origins = np.flatnonzero(new)
    nearest = _nearest(points, origins, min(neighbors, len(points) - 1))
    which = np.repeat(np.arange(len(origins)), new[origins])
    starts = points[origins[which]]
    ends = points[nearest[which, rng.integers(nearest.shape[1], size=len(which))]]
    return starts + rng.random((len(which), 1)) * (ends - starts)


def _nearest(points: np.ndarray, origins: np.ndarray, count: int) -> np.ndarray:
    # Centred, since the expanded square below cancels badly far from zero.
    centred = points - points.mean(axis=0)
    squares = (centred**2).sum(axis=1)
    nearest = np.empty((len(origins), count), dtype=np.intp)
    step = max(_DISTANCES_AT_ONCE // len(points), 1)
    for start in range(0, len(origins), step):
        some = origins[start : start + step]
        distances = squares - 2 * centred[some] @ centred.T
        distances[np.arange(len(some)), some] = np.inf
        nearest[start : start + step] = np.sort(np.argpartition(distances, count - 1)[:, :count])
    return nearest


def sample_block(block: pd.DataFrame, neighbors: int, salted: int) -> pd.DataFrame:
    """The new points for one block of one class, each with the id of the row that it starts from."""
    block = block.sort_values("id")
    ids, turn, turns = block["id"].to_numpy(), int(block["turn"].iloc[0]), int(block["turns"].iloc[0])
    new = (block["new"].to_numpy() + turn) // turns
    rng = np.random.default_rng([salted % 2**64, int(ids[0]) % 2**64, turn])
    points = interpolate(np.stack(block["point"].tolist()), new, neighbors, rng)
    return pd.DataFrame({"id": np.repeat(ids, new), "point": pd.Series(list(points), dtype=object)})
