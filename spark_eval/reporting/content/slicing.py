"""Where a model is weak: against its own overall value, and against the baseline."""

from __future__ import annotations

import numpy as np
import pandas as pd

from spark_eval.evaluation.result import worst_slices_frame
from spark_eval.evaluation.slices import is_overall
from spark_eval.metrics.directions import HIGHER, ZERO, merit
from spark_eval.reporting.content.subject import Subject

_PLACE = ["slice_columns", "slice_values"]


def ranked_slices(subject: Subject) -> pd.DataFrame:
    """Every slice: those that are `weak`, as `worst_slices` orders them, and then the rest from the worst.

    `overall` is the model's own value, and `baseline` the baseline's in that slice.
    """
    evaluation, metric = subject.evaluation, subject.scope.metric
    weak = subject.of_metric(worst_slices_frame(evaluation, metric, subject.model, subject.dataset, None))
    rows = subject.of_metric(evaluation.rows(metric, subject.model, subject.dataset))
    is_slice = ~is_overall(rows)
    rows = rows[is_slice].assign(overall=rows.loc[~is_slice, "value"].max())
    order = _looked_up(rows, weak.assign(value=np.arange(len(weak))))
    rows = rows.assign(weak=~np.isnan(order), baseline=_baseline_values(subject, rows))
    return rows.iloc[np.lexsort((merit(rows["value"].to_numpy(), subject.direction), order))]


def setbacks(subject: Subject) -> pd.DataFrame:
    """The slices where the model is worse than the baseline beyond noise, the surest first."""
    frames, baseline = subject.evaluation.frames, subject.standings.baseline
    rows = subject.of_metric(frames["comparison"])
    rows = rows[(rows["model"] == subject.model) & (rows["dataset"] == subject.dataset)]
    good_end = merit(rows["upper" if subject.direction == HIGHER else "lower"].to_numpy(), subject.direction)
    # Slices are paired only with the evaluation's own baseline, and by signed values.
    is_paired = baseline == subject.evaluation.settings.baseline and subject.direction != ZERO
    is_worse = (good_end < 0) & ~is_overall(rows) & is_paired
    rows = rows[is_worse].iloc[np.argsort(good_end[is_worse], kind="stable")]
    return rows.assign(
        rows=frames["metrics"].loc[rows.index, "rows"], baseline=rows["value"] - rows["difference"]
    )


def _baseline_values(subject: Subject, slices: pd.DataFrame) -> np.ndarray:
    baseline = subject.standings.baseline
    if baseline in (None, subject.model):
        return np.full(len(slices), np.nan)
    theirs = subject.evaluation.rows(subject.scope.metric, baseline, subject.dataset)
    return _looked_up(slices, subject.of_metric(theirs))


def _looked_up(slices: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """By columns and values, since two slices may share a readable name."""
    return np.asarray(slices[_PLACE].merge(others, on=_PLACE, how="left")["value"], dtype=float)
