"""Splits, folds, rebalancing and the audit of a split."""

from spark_eval.sampling.audit import audit_split
from spark_eval.sampling.findings import SplitAudit
from spark_eval.sampling.imbalance import class_weights, rebalance
from spark_eval.sampling.random_splits import kfold, leave_one_out, split
from spark_eval.sampling.time_splits import split_by_time, time_folds

__all__ = [
    "SplitAudit",
    "audit_split",
    "class_weights",
    "kfold",
    "leave_one_out",
    "rebalance",
    "split",
    "split_by_time",
    "time_folds",
]
