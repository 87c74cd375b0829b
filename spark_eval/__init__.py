"""Which model should we ship, and how sure are we? Exact model evaluation on Spark."""

from spark_eval.errors import SparkEvalError, SparkEvalWarning
from spark_eval.results import (
    Run,
    check_destination,
    read_decision,
    read_history,
    read_results,
    write_results,
)
from spark_eval.results.mlflow_log import log_to_mlflow
from spark_eval.sampling import (
    SplitAudit,
    audit_split,
    class_weights,
    kfold,
    leave_one_out,
    rebalance,
    split,
    split_by_time,
    time_folds,
)
from spark_eval.selection import Diagnosis, Selection, diagnose, rank_changes, select
from spark_eval.version import __version__

__all__ = [
    "Diagnosis",
    "Run",
    "Selection",
    "SparkEvalError",
    "SparkEvalWarning",
    "SplitAudit",
    "__version__",
    "audit_split",
    "check_destination",
    "class_weights",
    "diagnose",
    "kfold",
    "leave_one_out",
    "log_to_mlflow",
    "rank_changes",
    "read_decision",
    "read_history",
    "read_results",
    "rebalance",
    "select",
    "split",
    "split_by_time",
    "time_folds",
    "write_results",
]
