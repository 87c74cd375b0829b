"""What a constraint over time is about, as far as its own words tell. A job asks before it has periods."""

from __future__ import annotations

from collections.abc import Iterable

from spark_eval.core.names import spelled_as
from spark_eval.decisions.constraints import Constraint

ROW_COUNTS, OF_DRIFT = ("rows", "labelled", "labelled_share"), ("psi", "null_share")


def is_on_metric(constraint: Constraint, metrics: Iterable[str]) -> bool:
    """A user's own metric keeps its name, even if that is `rows`."""
    is_counted = constraint.metric.lower() in (*ROW_COUNTS, *OF_DRIFT)
    return not is_counted or spelled_as(constraint.metric, metrics) is not None


def is_on_drift(constraint: Constraint) -> bool:
    return constraint.metric.lower() in OF_DRIFT


def may_need_labels(constraint: Constraint) -> bool:
    return constraint.metric.lower() != "rows" and not is_on_drift(constraint)


def needs_reference(constraint: Constraint) -> bool:
    return constraint.against_reference or (constraint.metric.lower() == "psi" and bool(constraint.class_))
