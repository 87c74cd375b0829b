"""Where a model is weak: against its own overall value, and against the baseline."""

from __future__ import annotations

import numpy as np
import pandas as pd

from spark_eval.evaluation.evidence import level_of
from spark_eval.evaluation.result import worst_slices_frame
from spark_eval.evaluation.settings import Settings
from spark_eval.evaluation.slices import is_overall
from spark_eval.evaluation.worst import has_few_clusters
from spark_eval.intervals.widening import widened_difference
from spark_eval.metrics.directions import HIGHER, LOWER, NEITHER, merit, merit_bounds
from spark_eval.reporting.content.subject import Subject

_PLACE = ["slice_columns", "slice_values"]


def ranked_slices(subject: Subject) -> pd.DataFrame:
    """Every slice: those that `worst_slices` lists, in its order, and then the rest from the worst.

    `weak` ones are confirmed to be worse than overall, and `untested` ones are worse with no interval.
    `overall` is the model's own value, and `baseline` the baseline's in that slice.
    """
    evaluation, metric = subject.evaluation, subject.scope.metric
    direction = HIGHER if subject.direction == NEITHER else subject.direction
    listed = subject.of_metric(
        worst_slices_frame(evaluation, metric, subject.model, subject.dataset, None, direction)
    )
    listed = listed if subject.has_worse_slices else listed.iloc[:0]
    rows = subject.of_metric(evaluation.rows(metric, subject.model, subject.dataset))
    is_slice = ~is_overall(rows)
    rows = rows[is_slice].assign(overall=rows.loc[~is_slice, "value"].max())
    order = _looked_up(rows, listed.assign(value=np.arange(len(listed))))
    rows = rows.assign(
        weak=order < listed["confirmed"].sum(),
        untested=~np.isnan(order) & rows["lower"].isna(),
        baseline=_baseline_values(subject, rows),
    )
    return rows.iloc[np.lexsort((merit(rows["value"].to_numpy(), direction), order))]


def in_natural_order(rows: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Bins and periods swap places among themselves, to stand in the order of the index."""
    positions, slicings = np.arange(len(rows)), rows["slice_columns"].tolist()
    for slicing in {one for one in slicings if settings.derived_slices.keys() & set(one)}:
        own = np.flatnonzero([one == slicing for one in slicings])
        positions[own] = own[np.argsort(rows.index[own])]
    return rows.iloc[positions]


def setbacks(subject: Subject) -> pd.DataFrame:
    """The slices where the model is worse than the baseline, allowing for their number; the surest first."""
    evaluation, baseline = subject.evaluation, subject.standings.baseline
    rows = subject.of_metric(evaluation.frames["comparison"])
    rows = rows[(rows["model"] == subject.model) & (rows["dataset"] == subject.dataset) & ~is_overall(rows)]
    measured = evaluation.frames["metrics"].loc[rows.index]
    rows = rows.assign(rows=measured["rows"], baseline=rows["value"] - rows["difference"])
    level = level_of(evaluation.settings, evaluation.frames, subject.scope.metric, subject.dataset)
    # Slices are paired only with the evaluation's own baseline, and by signed values.
    if level is None or baseline != evaluation.settings.baseline or subject.direction not in (HIGHER, LOWER):
        return rows.iloc[:0]
    lower, upper, sizes = (rows[name].to_numpy(dtype=float) for name in ("lower", "upper", "rows"))
    lower, upper = widened_difference(lower, upper, sizes, rows["lower"].count(), level)
    good_end = merit_bounds(lower, upper, subject.direction)[1]
    is_worse = (good_end < 0) & ~has_few_clusters(measured)
    return rows[is_worse].iloc[np.argsort(good_end[is_worse], kind="stable")]


def _baseline_values(subject: Subject, slices: pd.DataFrame) -> np.ndarray:
    baseline = subject.standings.baseline
    if baseline in (None, subject.model):
        return np.full(len(slices), np.nan)
    theirs = subject.evaluation.rows(subject.scope.metric, baseline, subject.dataset)
    return _looked_up(slices, subject.of_metric(theirs))


def _looked_up(slices: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """By columns and values, since two slices may share a readable name."""
    return np.asarray(slices[_PLACE].merge(others, on=_PLACE, how="left")["value"], dtype=float)
