"""Which model should we ship, and how sure are we? Exact model evaluation on Spark."""

from spark_eval.errors import SparkEvalError, SparkEvalWarning
from spark_eval.version import __version__

__all__ = [
    "SparkEvalError",
    "SparkEvalWarning",
    "__version__",
]
