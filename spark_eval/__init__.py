"""Which model should we ship, and how sure are we? Exact model evaluation on Spark."""

from spark_eval.errors import SparkEvalError, SparkEvalWarning
from spark_eval.evaluation.by_group import confusion_matrix, residuals
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.run import evaluate
from spark_eval.metrics import Metric
from spark_eval.reporting.document import report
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
from spark_eval.tuning.result import Tuning
from spark_eval.tuning.run import tune_threshold
from spark_eval.validation import CrossValidation, cross_validate
from spark_eval.version import __version__

__all__ = [
    "CrossValidation",
    "Diagnosis",
    "Evaluation",
    "Metric",
    "Run",
    "Selection",
    "SparkEvalError",
    "SparkEvalWarning",
    "SplitAudit",
    "Tuning",
    "__version__",
    "audit_split",
    "check_destination",
    "class_weights",
    "confusion_matrix",
    "cross_validate",
    "diagnose",
    "evaluate",
    "kfold",
    "leave_one_out",
    "log_to_mlflow",
    "rank_changes",
    "read_decision",
    "read_history",
    "read_results",
    "rebalance",
    "report",
    "residuals",
    "select",
    "split",
    "split_by_time",
    "time_folds",
    "tune_threshold",
    "write_results",
]
