"""Results as plain text, for `show()` and the jobs."""

from spark_eval.reporting.text.decisions import (
    cross_validation_text,
    diagnosis_text,
    selection_text,
    tuning_text,
)
from spark_eval.reporting.text.scores import evaluation_text

__all__ = ["cross_validation_text", "diagnosis_text", "evaluation_text", "selection_text", "tuning_text"]
