"""Content as plain text, for `show()` and the jobs."""

from spark_eval.reporting.text.decisions import (
    cross_validation_text,
    diagnosis_text,
    disparity_text,
    selection_text,
    tuning_text,
)
from spark_eval.reporting.text.findings import findings_text
from spark_eval.reporting.text.over_time import health_text, periods_text
from spark_eval.reporting.text.parts import split_text
from spark_eval.reporting.text.run import run_text
from spark_eval.reporting.text.scores import evaluation_text

__all__ = [
    "cross_validation_text",
    "diagnosis_text",
    "disparity_text",
    "evaluation_text",
    "findings_text",
    "health_text",
    "periods_text",
    "run_text",
    "selection_text",
    "split_text",
    "tuning_text",
]
