"""Cross-validation of Spark ML and scikit-learn estimators."""

from spark_eval.validation.procedure import cross_validate
from spark_eval.validation.result import CrossValidation

__all__ = ["CrossValidation", "cross_validate"]
