"""What a constraint over time is about, as far as its own words tell. A job asks before it has periods."""

from __future__ import annotations

from spark_eval.decisions.constraints import Constraint
from spark_eval.metrics.registry import OF_DRIFT, ROW_COUNTS


def is_on_metric(constraint: Constraint) -> bool:
    return constraint.metric.lower() not in (*ROW_COUNTS, *OF_DRIFT)


def is_on_drift(constraint: Constraint) -> bool:
    return constraint.metric.lower() in OF_DRIFT


def may_need_labels(constraint: Constraint) -> bool:
    return constraint.metric.lower() != "rows" and not is_on_drift(constraint)


def needs_reference(constraint: Constraint) -> bool:
    return constraint.against_reference or (constraint.metric.lower() == "psi" and bool(constraint.class_))
