"""SMOTE's arithmetic. It runs in Python workers, so it is shipped by value and needs only NumPy."""

from __future__ import annotations

import numpy as np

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
