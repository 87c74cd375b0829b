"""Tests a plan's assumptions against what its scan saw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from spark_eval.engine.scan import Scan
from spark_eval.statistics.measures import Measure, Moments
from spark_eval.tasks.base.assumptions import Assumption, Evidence, Learned, Topic

# Past this ratio of values' size to their range, a variance keeps fewer than ten digits.
_FAR_FROM_ZERO = 1e5


def learn_from(
    scan: Scan, assumptions: Sequence[Assumption], measures: Sequence[Sequence[Measure]]
) -> Learned:
    """What is true in place of each assumption that failed. `measures` are each model's."""
    learned: dict[Topic, Any] = {}
    for assumption in assumptions:
        if assumption.topic not in learned:
            found = assumption.revise(_evidence(scan, assumption.model))
            if found is not None:
                learned[assumption.topic] = found
    return learned or dict(_centres(scan, measures))


def _evidence(scan: Scan, model: int | None) -> Evidence:
    if model is None or not scan.rows.manifest.is_long:
        return Evidence(scan.table, scan.columns, lambda: scan.rows.df)

    def own_rows() -> DataFrame:
        return scan.rows.df.where(f"model = {model}")

    return Evidence(scan.where(scan.key("model") == model).table, scan.columns, own_rows)


def centre_topic(measure: Measure) -> Topic:
    return ("centre", measure.term.name)


def _centres(scan: Scan, measures: Sequence[Sequence[Measure]]) -> Iterator[tuple[Topic, float]]:
    """For a variance of values that lie close together and far from zero: a value amid them."""
    extremes: dict[Topic, dict[str, None]] = {}
    for model, own in enumerate(measures):
        for measure in own:
            if measure.term.rule == "moments" and not measure.centre:
                parts = dict(zip(Moments._fields, scan.aggregates(measure, model), strict=True))
                extremes.setdefault(centre_topic(measure), {}).update(
                    dict.fromkeys([parts["least"], parts["largest"]])
                )
    for topic, aggregates in extremes.items():
        valid = scan.where(scan.key("fault") == 0)
        ends = [pc.min_max(valid.result(sql)).as_py().values() for sql in aggregates]
        values = np.array([value for pair in ends for value in pair if value is not None], dtype=float)
        if len(values) and 0 < _FAR_FROM_ZERO * np.ptp(values) < np.abs(values).min():
            yield topic, float(values.min() + np.ptp(values) / 2)
