"""Which watch a constraint gets."""

from __future__ import annotations

from spark_eval.decisions.constraints import Constraint
from spark_eval.monitoring.scene import Scene
from spark_eval.monitoring.watches.base import Watch
from spark_eval.monitoring.watches.counts import DriftWatch, RowsWatch
from spark_eval.monitoring.watches.metrics import MetricWatch
from spark_eval.monitoring.watches.subjects import is_on_drift, is_on_metric


def watch_of(constraint: Constraint, scene: Scene) -> Watch:
    if is_on_metric(constraint):
        return MetricWatch(constraint, scene)
    return DriftWatch(constraint, scene) if is_on_drift(constraint) else RowsWatch(constraint, scene)
