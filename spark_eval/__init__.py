"""Which model should we ship, and how sure are we? Exact model evaluation on Spark.

The functions' examples use this table. `spark` is a session, and `folder` the path of an empty folder.

>>> import spark_eval as se
>>> df = spark.createDataFrame(
...     [
...         (1, "DE", 1, 0.7, 0.9),
...         (2, "DE", 1, 0.4, 0.8),
...         (3, "FR", 1, 0.6, 0.6),
...         (4, "FR", 1, 0.2, 0.3),
...         (5, "DE", 0, 0.6, 0.5),
...         (6, "FR", 0, 0.5, 0.4),
...         (7, "DE", 0, 0.3, 0.2),
...         (8, "FR", 0, 0.1, 0.1),
...     ],
...     ["id", "country", "label", "old", "new"],
... )
"""

from spark_eval.base.errors import SparkEvalError, SparkEvalWarning
from spark_eval.cross_validation.cross_validate import cross_validate
from spark_eval.cross_validation.cross_validation import CrossValidation
from spark_eval.decisions.diagnosis.diagnose import diagnose
from spark_eval.decisions.diagnosis.diagnosis import Diagnosis
from spark_eval.decisions.selection.rank_changes import rank_changes
from spark_eval.decisions.selection.select import select
from spark_eval.decisions.selection.selection import Selection
from spark_eval.decisions.thresholds.tune import tune_threshold
from spark_eval.decisions.thresholds.tuning import Tuning
from spark_eval.error_analysis.find_slices import find_slices
from spark_eval.error_analysis.findings import Findings
from spark_eval.error_analysis.worst_rows import worst_rows
from spark_eval.evaluation.by_group import confusion_matrix, residuals
from spark_eval.evaluation.disparity import Disparity
from spark_eval.evaluation.evaluate import evaluate
from spark_eval.evaluation.result import Evaluation
from spark_eval.metrics.custom import Metric
from spark_eval.monitoring.evaluate_periods import evaluate_periods
from spark_eval.monitoring.health import Health
from spark_eval.monitoring.monitor import monitor
from spark_eval.monitoring.periods import Periods
from spark_eval.spec.slices import Slice
from spark_eval.splits.audit.checks import audit_split
from spark_eval.splits.audit.split_audit import SplitAudit
from spark_eval.splits.random_splits import kfold, leave_one_out, split
from spark_eval.splits.rebalancing import class_weights, rebalance
from spark_eval.splits.time_splits import split_by_time, time_folds
from spark_eval.store.mlflow_log import log_to_mlflow
from spark_eval.store.periods.reading import read_periods
from spark_eval.store.periods.writing import write_periods
from spark_eval.store.reading import read_decision, read_history, read_results
from spark_eval.store.run import Run
from spark_eval.store.writing import check_destination, write_results
from spark_eval.version import __version__
from spark_eval.views.report import report

__all__ = [
    "CrossValidation",
    "Diagnosis",
    "Disparity",
    "Evaluation",
    "Findings",
    "Health",
    "Metric",
    "Periods",
    "Run",
    "Selection",
    "Slice",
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
    "evaluate_periods",
    "find_slices",
    "kfold",
    "leave_one_out",
    "log_to_mlflow",
    "monitor",
    "rank_changes",
    "read_decision",
    "read_history",
    "read_periods",
    "read_results",
    "rebalance",
    "report",
    "residuals",
    "select",
    "split",
    "split_by_time",
    "time_folds",
    "tune_threshold",
    "worst_rows",
    "write_periods",
    "write_results",
]
