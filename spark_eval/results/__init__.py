"""The result store: finished runs as Parquet, on any filesystem that Spark reaches."""

from spark_eval.results.decision import read_decision
from spark_eval.results.history import read_history
from spark_eval.results.layout import new_run_id
from spark_eval.results.reading import read_results
from spark_eval.results.run import Run
from spark_eval.results.writing import check_destination, write_results

__all__ = [
    "Run",
    "check_destination",
    "new_run_id",
    "read_decision",
    "read_history",
    "read_results",
    "write_results",
]
